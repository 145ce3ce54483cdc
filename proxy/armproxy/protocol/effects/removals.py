"""What a PUT or PATCH takes away from the stored resource: entries of lists and maps, and links.

A list that is sent replaces the stored one. A field that is left out is another matter: most
services keep it, so it is known to be wiped only where the catalog's review says so.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from dataclasses import field as member
from typing import Any

from armproxy.protocol import catalog
from armproxy.protocol.catalog.fields import Field
from armproxy.protocol.effects.actions import has_etag
from armproxy.protocol.effects.bodies import Path, is_id, writable
from armproxy.protocol.effects.entries import name_of, pair_up
from armproxy.protocol.effects.types import WipedField, is_known_type, wiped_fields
from armproxy.protocol.messages import Request
from armproxy.protocol.pointers import pointer, text_at, value_at

_ABSENT: Any = object()


@dataclass(frozen=True)
class Omission:
    """A field that a PUT wipes by leaving it out, and that sending `stored` at `at` would keep."""

    at: str
    path: Path
    stored: Any = member(repr=False)
    holds_secret: bool


@dataclass(frozen=True)
class Removal:
    """One stored entry or link that a write takes away. Its path holds names, and no value."""

    path: Path
    """A list's entry stands by its name, or by its index if it has none."""
    left_out: str | None = None
    """The JSON Pointer at which the body has nothing, or null. None if it has another value."""
    is_sure: bool = True
    """False where it is only left out, and no source says that Azure then removes it."""
    link: str = ""
    """For an association, as of a subnet with a security group, the ID of the other end."""
    child: Path = ()
    """The type and name, below the write's target, of the child resource that it is or is in."""
    is_child: bool = False
    omission: Omission | None = member(default=None, compare=False)
    grants_access: bool = False

    def __str__(self) -> str:
        steps = [step for step in self.path if step.lower() != "properties"]
        return ("the link " if self.link else "") + "/".join(steps)


def can_remove(request: Request) -> bool:
    """Whether `removed_entries` can find anything, so that the target is worth a read."""
    if request.method not in ("PUT", "PATCH") or request.headers.get("If-None-Match") == "*":
        return False
    # It brings a deleted resource back as it was, whatever else the body says.
    if request.text("/properties/createMode").lower() == "recover":
        return False
    if request.method == "PUT" or not isinstance(request.document, Mapping):
        return True
    return "tags" in map(str.lower, request.document) or _replaces_entries(request.document)


def can_drop_children(request: Request) -> bool:
    """The same for `dropped_children`."""
    if not can_remove(request):
        return False
    properties = request.get("/properties")
    members = properties.values() if isinstance(properties, Mapping) else ()
    # A type that the catalog lacks can hold children too. They show by their IDs.
    sends_list = any(isinstance(member, list) for member in members)
    if sends_list or not isinstance(request.document, Mapping):
        return True
    if request.method == "PATCH":
        return _replaces_entries(properties or {})
    return any(at != "/tags" for at in wiped_fields(request.type or "", request.api_version))


def replaces_collection(request: Request) -> bool:
    """Whether it has no ETag, and sets a whole list to which other calls add entries."""
    if has_etag(request) or not can_remove(request):
        return False
    kind = request.type or ""
    if request.graph:
        return _replaces_entries(request.document) or request.document is None
    if kind in catalog.reviewed("runs_templates"):
        return True
    if not is_known_type(kind):
        return can_drop_children(request)
    wiped = (at for at, one in wiped_fields(kind, request.api_version).items() if not one.is_link)
    if request.method == "PUT" and any(at != "/tags" for at in wiped):
        return True
    lists = catalog.type_of(kind).children.values()
    sent = (request.get(pointer("properties", name), _ABSENT) for name in lists)
    return any(request.document is None or one is not _ABSENT for one in sent)


def can_detach(resource_type: str) -> bool:
    """Whether a write of this type can end an association, its own or a child's."""
    children = catalog.type_of(resource_type).children
    holders = [resource_type, *(f"{resource_type}/{segment}" for segment in children)]
    return any(field.is_link for one in holders for field in wiped_fields(one, None).values())


def dropped_children(request: Request, stored: Any) -> list[Removal]:
    """The child resources that the write is known to delete, and the associations that it ends."""
    removals = removed_entries(request, stored)
    return [one for one in removals if one.is_sure and (one.is_child or one.link)]


def removed_entries(request: Request, stored: Any) -> list[Removal]:
    """A body that cannot be read is taken to remove everything."""
    if not can_remove(request):
        return []
    is_readable = isinstance(request.document, Mapping)
    walk = _Walk(request, request.type or "", merges=request.method == "PATCH" and is_readable)
    sent = request.document if is_readable else {}
    found = list(walk.removals(sent, stored, catalog.body_of(request.type)))
    return found if is_readable else [replace(one, is_sure=True) for one in found]


def _replaces_entries(value: Any) -> bool:
    if isinstance(value, Mapping):
        return any(map(_replaces_entries, value.values()))
    return value is None or isinstance(value, list) or is_id(value)


@dataclass(frozen=True)
class _Walk:
    """One place in the stored resource, and how the write treats it."""

    request: Request
    type: str
    """Of the resource that holds this place, which can be a child in the body."""
    merges: bool
    path: Path = ()
    in_resource: str = ""
    """The pointer from the root of that resource, in lower case."""
    in_body: str = ""
    left_out: str | None = None
    is_sure: bool = True
    child: Path = ()
    omission: Omission | None = None

    def removals(self, sent: Any, stored: Any, field: Field) -> Iterator[Removal]:
        if isinstance(stored, list):
            yield from self._from_list(sent if isinstance(sent, list) else [], stored, field)
        elif self._wiped and self._wiped.is_link:
            link = text_at(stored, "/id")
            if link and text_at(sent, "/id").lower() != link.lower():
                yield replace(self._removal(), link=link)
        elif isinstance(stored, Mapping):
            yield from self._from_object(sent, stored, field)

    def _from_object(self, sent: Any, stored: Mapping[str, Any], field: Field) -> Iterator[Removal]:
        for name, held in stored.items():
            if not (field.is_map or isinstance(held, Mapping | list)):
                continue  # A plain value holds no entries.
            inner = field.member(name)
            asked = value_at(sent, pointer(name), _ABSENT)
            if inner.is_read_only or self._is_only_shown(name):
                continue
            if asked is _ABSENT and self.merges:
                continue
            below = self._member(name, asked, held)
            if field.is_map and (asked is _ABSENT or asked is None):
                yield replace(self, path=below.path)._removal()
            else:
                yield from below.removals(asked, held, inner)

    def _from_list(self, sent: list[Any], stored: list[Any], field: Field) -> Iterator[Removal]:
        pairs = pair_up(writable(sent, field), writable(stored, field))
        for index, held in enumerate(stored):
            below = self._entry(held, index, pairs.get(index))
            if index not in pairs:
                is_child, grants = below.child != self.child, self._grants_access(held)
                yield replace(below._removal(), is_child=is_child, grants_access=grants)
            elif not _is_only_a_reference(asked := sent[pairs[index]]):
                yield from below.removals(asked, held, field.entry)

    def _member(self, name: str, asked: Any, held: Any) -> "_Walk":
        in_resource, in_body = (at + pointer(name) for at in (self.in_resource, self.in_body))
        below = replace(
            self,
            path=(*self.path, name),
            in_resource=in_resource.lower(),
            in_body=in_body,
            merges=self.merges and asked is not None and in_resource.lower() != "/tags",
        )
        # A PATCH says what it means: null removes, and it is silent on the rest.
        if (asked is not _ABSENT and asked is not None) or self.request.method == "PATCH":
            return below
        # The versions that keep an absent field still take null for empty.
        if wiped := below._wiped_in(None if asked is None else self.request.api_version):
            can_keep = self.request.get(wiped.needs) is not None and self._is_in_body
            omission = Omission(in_body, below.path, held, wiped.holds_secret) if can_keep else None
            return replace(below, left_out=in_body, is_sure=True, omission=omission)
        return below if self.left_out else replace(below, left_out=in_body, is_sure=False)

    def _entry(self, held: Any, index: int, place_in_body: int | None) -> "_Walk":
        name = name_of(held) or str(index)
        in_body = f"{self.in_body}/{place_in_body}"
        below = replace(self, path=(*self.path, name), in_body=in_body, merges=False)
        if segment := self._child_segment(held):
            child = (*self.child, segment, name)
            return replace(below, type=f"{self.type}/{segment}", in_resource="", child=child)
        return replace(below, in_resource=f"{self.in_resource}/*")

    def _child_segment(self, entry: Any) -> str:
        """The last segment of the entry's type, if the entry is a child resource."""
        own_id = text_at(entry, "/id").lower()
        if own_id.startswith(f"{self.request.key}/"):
            return own_id.split("/")[-2]
        children = catalog.type_of(self.type).children
        holders = {f"/properties/{field.lower()}": segment for segment, field in children.items()}
        return holders.get(self.in_resource, "")

    @property
    def _wiped(self) -> WipedField | None:
        return self._wiped_in(None)

    def _wiped_in(self, api_version: str | None) -> WipedField | None:
        fields = wiped_fields(self.type, api_version)
        return next((one for at, one in fields.items() if at.lower() == self.in_resource), None)

    @property
    def _is_in_body(self) -> bool:
        """Whether a member can be put here. Objects that are missing on the way can be made."""
        steps = self.in_body.split("/")
        holders = (self.request.get("/".join(steps[: end + 1])) for end in range(len(steps)))
        return all(isinstance(holder, Mapping | list | None) for holder in holders)

    def _grants_access(self, entry: Any) -> bool:
        if not (self._wiped and self._wiped.grants_access):
            return False
        denials = self._wiped.denies.items()
        return not any(text_at(entry, at).lower() == value.lower() for at, value in denials)

    def _is_only_shown(self, name: str) -> bool:
        return self.in_resource == "/properties" and name.lower() in catalog.reviewed("only_shown")

    def _removal(self) -> Removal:
        return Removal(
            self.path, self.left_out, self.is_sure, child=self.child, omission=self.omission
        )


def _is_only_a_reference(entry: Any) -> bool:
    """An entry with nothing but an ID keeps that child as it is."""
    return isinstance(entry, Mapping) and [name.lower() for name in entry] == ["id"]
