"""New management groups, which refuse their own creator until access has reached them.

Any other resource has its parent in its ID and inherits access at once, so its 403 is permanent.
"""

import re
from dataclasses import replace

from armproxy import Context, Request, ResourceId, Response
from armproxy_rules.replication.recent import Creation, RecentCreations, lineage_of
from armproxy_rules.tables import messages_of, parsed_id

MANAGEMENT_GROUPS = "microsoft.management/managementgroups"
_NO_ACCESS = frozenset({"authorizationfailed", "linkedauthorizationfailed", "forbidden"})
_SCOPE = re.compile(r"scope(?:\(s\))? '(/[^',]*)")


def name_of(key: str) -> str:
    """Apart from the resource's own name, which an update renews too."""
    return f"scope {key}"


def record_read(read: Request, recent: RecentCreations) -> None:
    recent.add([f"read {read.key}"], Creation(recent.now(), lineage_of(read.key)))


def record_put(put: Request, creation: Creation, recent: RecentCreations, context: Context) -> None:
    """Called when the PUT is accepted and again when it ends. An update makes nothing new."""
    if context.scratch.setdefault("new scope", not recent.known(f"read {put.key}")):
        recent.add([name_of(put.key)], replace(creation, monitor=""))


def denied(request: Request, response: Response, recent: RecentCreations) -> Creation | None:
    """The new management group at or below which Azure refused this call."""
    if response.error is None:
        return None
    said = messages_of(response)
    scope: ResourceId | None = request.resource
    if not response.error.codes.isdisjoint(_NO_ACCESS):
        # A linked check names the scope that it allowed first, and the one that it denied last.
        if quoted := _SCOPE.findall(said):
            scope = parsed_id(quoted[-1])
    elif not ("out of scope" in said and "hierarchy" in said):
        return None
    groups = (a for a in scope.lineage() if a.type.lower() == MANAGEMENT_GROUPS) if scope else ()
    return next(filter(None, (recent.new(name_of(group.key)) for group in groups)), None)
