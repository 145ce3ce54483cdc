"""Which fields a write replaces, and whether two bodies agree in those that a user can set.

Lists are compared in order. Azure may have reordered one for no reason, but taking that for a
difference only costs a repair.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from armproxy.protocol import catalog, pointers
from armproxy.protocol.catalog.fields import Field
from armproxy.protocol.messages import Request
from armproxy.protocol.pointers import pointer, text_at, value_at

Path = tuple[str, ...]

_AT_REST = ("", "succeeded", "failed", "canceled", "cancelled")


def replaced_fields(request: Request) -> set[Path]:
    """The places that a write sets whole, in lower case. The empty path is the whole resource."""
    if request.method != "PATCH" or not isinstance(request.document, Mapping):
        return {()}
    # A PATCH merges objects, but ARM replaces tags whole.
    return {path[:1] if path[0] == "tags" else path for path in _leaves(request.document, ())}


def child_field(parent_type: str, child_segment: str) -> Path:
    """Where the parent's body can hold its children of this type, in lower case."""
    key = f"{parent_type}/{child_segment}".lower()
    if reviewed := catalog.reviewed("children").get(key):
        return ("properties", reviewed["field"].lower())
    parent = catalog.type_of(parent_type)
    if not parent.name:
        return ("properties",)
    return ("properties", parent.children.get(child_segment.lower(), child_segment).lower())


def changed_fields(request: Request, before: Any, after: Any) -> list[str]:
    """Pointers to the writable fields that the write replaces, and that two reads differ in."""
    body = catalog.body_of(request.type)
    old, new = writable(before, body), writable(after, body)
    return [
        change.path
        for place in sorted(pointer(*path) for path in replaced_fields(request))
        for change in pointers.differences(value_at(old, place), value_at(new, place), place)
        # A DELETE cannot bring back what has been removed, such as the link from its blocker.
        if not (request.method == "DELETE" and change.op == "remove")
    ]


def differences(request: Request, stored: Any) -> list[str]:
    """Pointers to the writable values in the body that `stored` does not show.

    A secret is never shown. What the body leaves out is not compared: see `removed_entries`.
    """
    if not isinstance(request.document, Mapping):
        return [""]
    body = catalog.body_of(request.type)
    return list(_unequal(request.document, stored, body, ""))


def is_read_only(resource_type: str, at: str) -> bool:
    """Whether Azure alone sets the field at this pointer. False for one that is unknown."""
    return _field_at(resource_type, at).is_read_only


def is_secret(resource_type: str, at: str) -> bool:
    """Whether a read may hide or mask the field at this pointer."""
    return _field_at(resource_type, at).is_secret


def is_at_rest(stored: Any) -> bool:
    """Whether no operation shows on the resource, or on a child in its body."""
    properties = value_at(stored, "/properties")
    members = properties.values() if isinstance(properties, Mapping) else ()
    children = [entry for member in members if isinstance(member, list) for entry in member]
    states = (text_at(one, "/properties/provisioningState") for one in (stored, *children))
    return all(state.lower() in _AT_REST for state in states)


def writable(value: Any, field: Field) -> Any:
    """A value without what Azure sets itself, and without members that are null or empty."""
    if isinstance(value, list):
        return [writable(entry, field.entry) for entry in value]
    if not isinstance(value, Mapping):
        return value
    kept = {}
    for name, member in value.items():
        inner = field.member(name)
        if inner.is_read_only:
            continue
        member = writable(member, inner)
        # A map's key counts by itself, as an identity's ID does in `userAssignedIdentities`.
        if field.is_map or not is_empty(member):
            kept[name] = member
    return kept


def is_empty(value: Any) -> bool:
    return value is None or (isinstance(value, list | Mapping) and not value)


def is_id(value: Any) -> bool:
    """Whether it is the ID of an ARM resource."""
    return isinstance(value, str) and value.lower().startswith(("/subscriptions/", "/providers/"))


def ids_in(value: Any) -> Iterator[str]:
    """Every ID of an ARM resource that a body holds."""
    if isinstance(value, Mapping | list):
        for member in value.values() if isinstance(value, Mapping) else value:
            yield from ids_in(member)
    elif is_id(value):
        yield value


def _field_at(resource_type: str, at: str) -> Field:
    field = catalog.body_of(resource_type)
    for step in at.split("/")[1:]:
        field = field.entry if field.is_list else field.member(step)
    return field


def _leaves(document: Mapping[str, Any], above: Path) -> Iterator[Path]:
    for name, value in document.items():
        if isinstance(value, Mapping) and value:
            yield from _leaves(value, (*above, name.lower()))
        else:
            yield (*above, name.lower())


def _unequal(sent: Any, stored: Any, field: Field, at: str) -> Iterator[str]:
    are_both_empty = is_empty(sent) and is_empty(stored)
    if field.is_read_only or sent is None or are_both_empty:
        return
    if isinstance(sent, Mapping):
        if not isinstance(stored, Mapping | None):
            yield at
            return
        for name, value in sent.items():
            place = at + pointer(name)
            if field.is_map and not _has_key(stored or {}, name):
                yield place
            else:
                held = value_at(stored, pointer(name))
                yield from _unequal(value, held, field.member(name), place)
    elif isinstance(sent, list):
        if not isinstance(stored, list) or len(sent) != len(stored):
            yield at
            return
        for index, entry in enumerate(sent):
            yield from _unequal(entry, stored[index], field.entry, f"{at}/{index}")
    else:
        is_hidden = field.is_secret and isinstance(sent, str)
        if is_hidden or any(pointers.differences(_comparable(sent, at), _comparable(stored, at))):
            yield at


def _has_key(stored: Mapping[str, Any], name: str) -> bool:
    """A user's own key can mind its case, as an app setting does on Linux."""
    return name in stored or (is_id(name) and name.lower() in map(str.lower, stored))


def _comparable(value: Any, at: str) -> Any:
    """Azure gives back IDs in another case, and a region as "West Europe" or "westeurope"."""
    if at.lower() == "/location" and isinstance(value, str):
        return value.replace(" ", "").lower()
    return value.lower() if is_id(value) else value
