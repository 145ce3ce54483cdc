"""Whether a call only reads, replaces nothing, or deletes by a POST."""

import re
from fnmatch import fnmatchcase

from armproxy.protocol import catalog
from armproxy.protocol.messages import Request

_READING_NAME = re.compile(
    "list|get|check|validate|query|search|preview|calculate|fetch|retrieve|summarize|whatif"
    "|show|find|count|view"
)
_DELETING_NAME = re.compile("(?!un|restore|recover).*(delete|remove|purge|reimage|deprovision)")


def action_of(request: Request) -> str:
    """A POST's action in lower case. Empty where the last segment is a resource's name."""
    if request.method != "POST":
        return ""
    if graph := request.graph:
        steps = [graph.key or "", *graph.rest]
        is_action = len(steps) <= 2 or graph.collection == "directory"
        return steps[-1].removeprefix("microsoft.graph.") if is_action else ""
    return (request.resource.action or "").lower() if request.resource else ""


def is_named_like_a_read(action: str) -> bool:
    """A hint and no more, since `checkinManifest` writes."""
    return bool(_READING_NAME.match(action.lower()))


def only_reads(request: Request) -> bool:
    """Whether it is known to change nothing: a GET, or a POST such as `listKeys`."""
    if request.method != "POST":
        return not request.is_write
    if request.graph:
        return action_of(request) in catalog.reviewed("graph_reads")
    for owner, action in _catalog_keys(request):
        if (verdict := _reads(owner, action)) is not None:
            return verdict
    conventions = catalog.reviewed("reads_of_any_type")
    return any(fnmatchcase(action_of(request), pattern) for pattern in conventions)


def replaces_nothing(request: Request) -> bool:
    """Whether it makes something new, or acts on one entry and leaves the others alone."""
    if graph := request.graph:
        is_new_object = graph.key is None
        is_new_link = graph.rest[-1:] == ("$ref",)
        is_one_entry = bool(list_edited_by(request))
        return request.method == "POST" and (is_new_object or is_new_link or is_one_entry)
    if request.method != "PUT" or not request.resource:
        return False
    if request.headers.get("If-None-Match") == "*":
        return True
    return bool(list_edited_by(request)) and (request.resource.name or "").lower() == "add"


def list_edited_by(request: Request) -> str:
    """For a call such as `addKey`, the list in its owner's body, in lower case. Else empty."""
    key = action_of(request) if request.graph else request.type
    found = catalog.reviewed("edits_entries").get(key or "")
    return found["list"].lower() if found else ""


def has_etag(request: Request) -> bool:
    """Whether Azure refuses it once its target has changed. `If-Match: *` asks for nothing."""
    return request.headers.get("If-Match").strip('" ') not in ("", "*")


def deletes_by_action(request: Request) -> bool:
    """Whether it is a POST that deletes a part of its target, or the resources in its body."""
    action = action_of(request)
    if not _DELETING_NAME.match(action) or only_reads(request):
        return False
    return f"{request.type}/{action}" not in catalog.reviewed("deletes_nothing")


def _catalog_keys(request: Request) -> list[tuple[str, str]]:
    """The type and action under which the catalog may list a POST."""
    if not (resource := request.resource):
        return []
    if resource.action:
        return [((resource.type or resource.namespace).lower(), resource.action.lower())]
    if not resource.name:
        return []
    owner = "/".join((resource.namespace, *resource.types[:-1])).lower()
    return [(owner, f"{resource.types[-1]}/{name}".lower()) for name in (resource.name, "*")]


def _reads(owner: str, action: str) -> bool | None:
    """None for an action that is not listed."""
    if f"{owner}/{action}" in catalog.reviewed("writes"):
        return False
    if f"{owner}/{action}" in catalog.reviewed("reads"):
        return True
    known = catalog.type_of(owner)
    if action in known.writes:
        return False
    return True if action in known.reads else None
