"""Has Azure evaluate the template, and reads the PIM requests out of its answer."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from armproxy import ResourceId, Response, text_at, value_at
from armproxy_rules.pim.access import KINDS, Access, Kind, mentions_pim, scope_at, scope_of
from armproxy_rules.pim.documents import REMOVE, Intent, Removal, read_intent, request_type
from armproxy_rules.pim.repeats import Authorship, unused_name
from armproxy_rules.pim.templates import Declaration
from armproxy_rules.tables import guid
from armproxy_rules.templates.expressions import is_expression, parse, type_in
from armproxy_rules.templates.modules import DEPLOYMENTS, UntouchableError, list_at
from armproxy_rules.templates.what_if import skips_a_module

_EVALUATED = ("create", "deploy", "modify", "nochange")
_MODULE = re.compile(rf"{re.escape(DEPLOYMENTS)}\b")


@dataclass(frozen=True)
class Planned:
    """One PIM request that the deployment will make."""

    kind: Kind
    resource: ResourceId
    name: str
    properties: Any
    in_new_scope: bool
    may_repeat: bool = False
    """Whether `properties` may hold a value of the stored request that the template leaves out."""

    @property
    def intent(self) -> Intent | None:
        return read_intent(self.resource, self.properties)

    @property
    def removal(self) -> Removal | None:
        """Also for a request whose type is not known before the deployment runs."""
        asked = request_type(self.properties)
        if asked in ("", REMOVE) or is_expression(asked):
            return Removal(
                Access.of(self.kind, scope_of(self.resource), self.properties), self.name
            )
        return None


def planned_requests(reply: Response, declared: Sequence[Declaration]) -> list[Planned]:
    """Raises UntouchableError unless the answer shows every PIM request of the deployment."""
    changes = reply.get("/properties/changes")
    succeeded = reply.status == 200 and reply.text("/status").lower() == "succeeded"
    if not succeeded or reply.get("/error") or not isinstance(changes, list):
        raise UntouchableError(f"whatIf failed (HTTP {reply.status})")
    if skips_a_module(reply):
        raise UntouchableError("whatIf skipped a module")
    if any(map(_may_hold_pim, list_at(reply.json, "/properties/potentialChanges"))):
        raise UntouchableError("whatIf cannot tell whether a PIM request will be made")

    created = {
        text_at(change, "/resourceId").lower()
        for change in changes
        if text_at(change, "/changeType").lower() == "create"
    }
    authorship = {kind: Authorship(declared, kind) for kind in Kind}
    planned = []
    for change in filter(_may_hold_pim, changes):
        resource = scope_at(text_at(change, "/resourceId"))
        if text_at(change, "/changeType").lower() not in _EVALUATED or resource is None:
            raise UntouchableError("whatIf cannot work out a module or a PIM request's name")
        if kind := KINDS.get(resource.type.lower()):
            if not (name := guid(resource.name or "")):
                raise UntouchableError("a PIM request's name is not a GUID")
            is_new = any(above.key in created for above in scope_of(resource).lineage())
            properties = authorship[kind].own_part(value_at(change, "/after/properties"))
            may_repeat = authorship[kind].may_repeat(change)
            planned.append(Planned(kind, resource, name, properties, is_new, may_repeat))
    _check_nothing_dropped(planned, declared)
    return planned


def without_repeats(planned: Sequence[Planned], renamed: Sequence[Planned]) -> list[Planned]:
    """`renamed` is the answer for the same template with unused names."""
    twins = {(one.kind, scope_of(one.resource).key, one.name): one for one in renamed}
    found = []
    for one in planned:
        twin = twins.get((one.kind, scope_of(one.resource).key, unused_name(one.name)))
        if not one.may_repeat:
            found.append(one)
        elif twin and not twin.may_repeat:
            found.append(replace(one, properties=twin.properties, may_repeat=False))
        else:
            raise UntouchableError("whatIf mixes what a PIM request asks for with what is stored")
    return found


def _may_hold_pim(change: Any) -> bool:
    """By the row's own type. Its name, or the expression left of its ID, can mention another."""
    resource_id = text_at(change, "/resourceId").lower()
    if is_expression(resource_id):
        expression = parse(resource_id)
        written = type_in(expression.root) if expression else None
        kind = written.text if written else resource_id
    else:
        resource = scope_at(resource_id)
        kind = resource.type.lower() if resource else resource_id
    return not kind or mentions_pim(kind) or _MODULE.search(kind) is not None


def _check_nothing_dropped(planned: Sequence[Planned], declared: Sequence[Declaration]) -> None:
    """whatIf drops what it takes for noise, and an absent expiration would read as permanent."""
    for kind in Kind:
        written = [value_at(d.resource, "/properties") for d in declared if d.kind is kind]
        shown = [one.properties for one in planned if one.kind is kind]
        if shown and _seems_dropped(written, shown):
            raise UntouchableError("whatIf left out a part of a PIM request")


def _seems_dropped(written: Sequence[Any], shown: Sequence[Any]) -> bool:
    """Nothing ties a request to its declaration, so the two lists are compared as wholes."""
    for path in ("/scheduleInfo/expiration", "/condition"):
        values = [value_at(properties, path) for properties in written]
        literal = [bool(value) and not is_expression(value) for value in values]
        kept = [bool(value_at(properties, path)) for properties in shown]
        lacks_some = all(literal) and not all(kept)
        lacks_all = any(literal) and not any(kept)
        if lacks_some or lacks_all:
            return True
    paths = ("", "/scheduleInfo", "/scheduleInfo/expiration")
    computed = any(is_expression(value_at(one, path)) for one in written for path in paths)
    return computed and not any(value_at(one, "/scheduleInfo") for one in shown)
