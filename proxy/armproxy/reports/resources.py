"""What the writes that worked did to each resource. Those that changed nothing are left out."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import NamedTuple

from msgspec import UNSET

from armproxy.api import GraphPath, Request, effects
from armproxy.audit import records
from armproxy.protocol.paths import path_key
from armproxy.protocol.templates import DEPLOYMENTS
from armproxy.reports import model
from armproxy.stacks.project import in_unit


class Written(NamedTuple):
    request: records.Request
    seconds: float


def resources_of(
    writes: Iterable[Written], addresses: Mapping[str, records.Address]
) -> list[model.Resource]:
    """All writes at one address count as one resource."""
    found: dict[tuple[str, str], model.Resource] = {}
    for request, seconds in sorted(writes, key=_order):
        if not (new := _effect_of(request)):
            continue
        new.seconds = seconds
        known = addresses.get(request.created or request.path)
        if known and known.address:
            new.address = address_in(known)
            if known.changed and new.change in ("written", "changed"):
                new.change, new.properties = "changed", list(known.changed)
        key = new.run, new.address or path_key(new.path)
        found[key] = _then(found[key], new) if key in found else new
    return list(found.values())


def _order(write: Written) -> tuple[datetime, int, str]:
    return write.request.time, len(write.request.exchange), write.request.exchange


def address_in(record: records.Address) -> str:
    return in_unit(record.address or "", record.unit)


def _effect_of(record: records.Request) -> model.Resource | None:
    call = Request(record.method, record.path)
    if record.changed == () or effects.only_reads(call):
        return None
    effect = model.Resource(record.run, "changed", record.path, list(record.changed or ()), 0)
    graph = GraphPath.parse(record.path)
    if record.created:
        effect.change, effect.path = "created", record.created
    elif graph and "$ref" in graph.rest:
        effect.path = f"/{graph.version}/{graph.collection}/{graph.key}"
        effect.properties = [graph.rest[0]]
    elif record.method == "POST":
        effect.path, _, action = record.path.rstrip("/").rpartition("/")
        effect.properties = [f"by {action}"]
    elif record.method == "DELETE":
        effect.change = "deleted"
    elif call.type == DEPLOYMENTS:
        effect.change, effect.properties = "deployed", []
    elif record.creates or (record.changed is UNSET and record.status == 201):
        effect.change = "created"
    elif record.method == "PUT" and record.changed is UNSET:
        effect.change = "written"
    return effect


def _then(first: model.Resource, later: model.Resource) -> model.Resource:
    """To create or delete one of the tool's resources can take writes to several of its parts."""
    is_part = path_key(later.path).startswith(path_key(first.path) + "/")
    if {first.change, later.change} == {"created", "deleted"} and not is_part:
        is_same = path_key(first.path) == path_key(later.path)
        first.change = "deleted" if is_same and later.change == "deleted" else "replaced"
    elif later.change == "deleted" and not is_part:
        first.change, first.path = "deleted", later.path
    elif first.change == "written":
        first.change = later.change
    is_update = first.change == "changed"
    first.properties = sorted({*first.properties, *later.properties}) if is_update else []
    first.seconds = round(first.seconds + later.seconds, 3)
    return first
