"""What goes with a resource when it is deleted, besides its children."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from armproxy.protocol import catalog
from armproxy.protocol.catalog.fields import Field
from armproxy.protocol.effects.actions import action_of
from armproxy.protocol.effects.bodies import is_id
from armproxy.protocol.messages import Request
from armproxy.protocol.pointers import text_at
from armproxy.protocol.resource_ids import ResourceId


class Purge(NamedTuple):
    """A soft-deleted resource stands under another type and ID than it had in life."""

    live_type: str
    """The last segment of its type in life."""
    live_id: str
    """The pointer to the ID that it had, in a read of the deleted one. Empty if there is none."""


class Host(NamedTuple):
    """A resource that is deleted with its last member, as a plan is with its last app."""

    type: str
    field: str
    """The pointer to its ID, in a read of the member."""
    members: str
    """The segment below its ID that lists them."""
    spared_by: str
    """The query parameter that keeps it, when it is `false`."""


def host_of(resource_type: str) -> Host | None:
    found = catalog.reviewed("hosts").get(resource_type.lower())
    return Host(*(found[name] for name in Host._fields)) if found else None


def host_emptied_by(request: Request) -> Host | None:
    """None unless the call would take a host with it, if its target is the last member."""
    host = host_of(request.type or "")
    if request.method != "DELETE" or not host:
        return None
    # Azure may take either of two values.
    query = parse_qsl(request.target.partition("?")[2].lower())
    choices = {value for name, value in query if name == host.spared_by.lower()}
    return None if choices == {"false"} else host


def other_addresses(resource: ResourceId) -> list[ResourceId]:
    """The same resource under its subscription and under the tenant, if its type has that."""
    if resource.type.lower() not in catalog.reviewed("same_at_every_scope"):
        return []
    above = (scope for scope in resource.lineage() if not scope.resource_group)
    return [resource._replace(scope=scope) for scope in above if scope is not resource]


def purge_by(request: Request) -> Purge | None:
    """None unless the call purges a soft-deleted resource."""
    is_final = request.method == "DELETE" or action_of(request) == "purge"
    if not (is_final and request.resource and request.resource.name):
        return None
    found = catalog.reviewed("purges").get(request.resource.types[-1].lower())
    return Purge(found["type"].lower(), found.get("id", "")) if found else None


@lru_cache(maxsize=256)
def may_own_others(resource_type: str) -> bool:
    """Whether `deleted_with` can find anything, so that the resource is worth a read."""
    return bool(_owned(resource_type)) or _has_delete_option(catalog.body_of(resource_type))


def deleted_with(resource: ResourceId, stored: Any) -> list[str]:
    """The IDs of its managed group, and of the disks and interfaces that it marks for deletion."""
    owned = [
        value if is_id(value) else form.format(subscription=resource.subscription, name=value)
        for at, form in _owned(resource.type).items()
        if (value := text_at(stored, at))
    ]
    return owned + list(filter(is_id, _marked_for_deletion(stored)))


def _owned(resource_type: str) -> dict[str, str]:
    """Each pointer to what it owns, with the ID's form for a value that is only a name."""
    group = "/subscriptions/{subscription}/resourceGroups/{name}"
    owned = dict.fromkeys(catalog.type_of(resource_type).owned_groups, group)
    if reviewed := catalog.reviewed("owners").get(resource_type.lower()):
        owned[reviewed["field"]] = reviewed.get("form", group)
    return owned


def _has_delete_option(field: Field) -> bool:
    return "deleteoption" in field.members or any(map(_has_delete_option, field.members.values()))


def _marked_for_deletion(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping):
        for part in value.values():
            yield from _marked(part)
    elif isinstance(value, list):
        for part in value:
            yield from _marked(part)


def _marked(part: Any) -> Iterator[str]:
    option = text_at(part, "/deleteOption") or text_at(part, "/properties/deleteOption")
    if option.lower() == "delete":
        yield text_at(part, "/managedDisk/id") or text_at(part, "/id")
    yield from _marked_for_deletion(part)
