"""Tells what a template asks for from what whatIf repeats of a request that Azure has stored.

whatIf fills what the template leaves out with the stored request's values. Read as it is, a request
whose expiration was taken out would seem to ask for the old one, and would be skipped.
"""

import uuid
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import Any

from armproxy import text_at, thaw, value_at
from armproxy_rules.pim.access import KINDS, Kind, mentions_pim
from armproxy_rules.pim.templates import Declaration
from armproxy_rules.templates.expressions import depth_of, is_expression
from armproxy_rules.templates.modules import list_at, modules_in, type_of
from armproxy_rules.templates.skips import lowered_name

_OPTIONAL = ("/condition", "/scheduleInfo/startDateTime", "/scheduleInfo/expiration")
# A null here is refused or changes no access, so an expression counts as a value.
_OTHERS = (
    *("/justification", "/ticketInfo"),
    *("/principalId", "/roleDefinitionId", "/requestType"),
    *(f"/scheduleInfo/expiration/{name}" for name in ("type", "duration", "endDateTime")),
)
_GUID_NAMESPACE = uuid.UUID("11fb06fb-712d-4ddd-98c7-e71bbd588830")


class _Written(Enum):
    NEVER = auto()
    MAYBE = auto()
    ALWAYS = auto()


class Authorship:
    """Which properties the declarations of one kind set. Nothing ties a request to just one."""

    def __init__(self, declared: Sequence[Declaration], kind: Kind) -> None:
        bodies = [value_at(d.resource, "/properties") for d in declared if d.kind is kind]
        found = {path: {_written(b, path) for b in bodies} for path in (*_OPTIONAL, *_OTHERS)}
        self.unset = [path for path in found if found[path] == {_Written.NEVER}]
        self.doubtful = [
            path for path in _OPTIONAL if _Written.MAYBE in found[path] or len(found[path]) > 1
        ]

    def own_part(self, properties: Any) -> Any:
        """Without the properties that no declaration sets."""
        own = thaw(properties)
        for above, _, name in (path.rpartition("/") for path in self.unset):
            if isinstance(parent := value_at(own, above), dict):
                for key in [key for key in parent if key.lower() == name.lower()]:
                    del parent[key]
        return own

    def may_repeat(self, change: Any) -> bool:
        if text_at(change, "/changeType").lower() == "create":
            return False
        before, after = (value_at(change, f"/{side}/properties") for side in ("before", "after"))
        shown = {path: value for path in self.doubtful if (value := value_at(after, path))}
        return any(before is None or value_at(before, path) == shown[path] for path in shown)


def _written(properties: Any, path: str) -> _Written:
    value = properties
    for key in path.split("/")[1:]:
        if isinstance(value, Mapping):
            value = value_at(value, f"/{key}")
    if is_expression(value):
        return _Written.MAYBE
    return _Written.NEVER if value is None else _Written.ALWAYS


def unused_name(name: str) -> str:
    """What `guid(name)` gives in a template."""
    return str(uuid.uuid5(_GUID_NAMESPACE, name))


def with_unused_names(template: Any) -> Any:
    """A copy for whatIf alone, in which no request has a stored one that could be repeated."""
    renamed = thaw(template)
    for module in modules_in(renamed):
        old_names = set()
        for _, resource in module.resources:
            if type_of(resource) in KINDS and not value_at(resource, "/existing"):
                name = text_at(resource, "/name")
                old_names.add(name.lower())
                key = next((key for key in resource if key.lower() == "name"), "name")
                resource[key] = f"{'[' * max(1, depth_of(name))}guid({lowered_name(resource)})]"
        for _, resource in module.resources if old_names else ():
            # ARM refuses a dependency on a name that the template does not have.
            needs = list_at(resource, "/dependsOn")
            needs[:] = [
                need
                for need in needs
                if not (isinstance(need, str) and (need.lower() in old_names or mentions_pim(need)))
            ]
    return renamed
