"""Merges every version of a type's body into one tree of fields.

The newest version that has a field decides what it is, since older ones often lack the marks.
A field that is left out of the tree is unknown, and so counts as writable.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from armproxy.protocol.catalog.fields import OWN_FLAGS, Flag
from scripts.catalog.definitions import Body, Member, Shape

_MAX_DEPTH = 6
# The definitions mark only about half of their secrets.
_SECRET_NAME = re.compile(
    r".*(password|passphrase|secret|connectionstring|token|sasur[il]"
    r"|(access|account|api|auth|license|master|primary|private|secondary|shared|storage)key)"
    r"|protectedsettings|customdata|securevalue",
    re.IGNORECASE,
)


class _Dated(NamedTuple):
    version: str
    member: Member


def fields_of(bodies: Sequence[Body], held: frozenset[str]) -> dict[str, Any]:
    """`held` names the lists of children, whose entries are spelled out where links are not."""
    return _tree({body.shape: body.version for body in bodies}, held, ())


def children_of(parent: str, bodies: Sequence[Body], types: set[str]) -> dict[str, str]:
    """For each type of child that the body holds, the name of its list in `properties`."""
    holder = _members({body.shape: body.version for body in bodies}).get("properties")
    if holder is None or Flag.READ_ONLY in _flags(holder):
        return {}
    lists = _members({body.shape.properties: body.version for body in bodies})
    children: dict[str, str] = {}
    for versions in lists.values():
        flags = _flags(versions)
        if Flag.LIST not in flags or Flag.READ_ONLY in flags:
            continue
        name = versions[0].member.name
        for child in _possible_children(parent, versions):
            if child in types and child.rpartition("/")[0] == parent:
                children.setdefault(child.rpartition("/")[2], name)
    return dict(sorted(children.items()))


def _possible_children(parent: str, versions: list[_Dated]) -> Iterator[str]:
    """A list has the name of its children's type, or their shape."""
    for _, member in versions:
        if member.shape:
            yield f"{parent}/{member.name.lower()}"
            yield from sorted(member.shape.properties.body_of)


def _tree(shapes: dict[Shape, str], held: frozenset[str], above: tuple[Shape, ...]) -> Any:
    tree = {}
    is_shallow = len(above) < _MAX_DEPTH
    for versions in _members(shapes).values():
        name, flags = versions[0].member.name, _flags(versions)
        inner = {
            member.shape: version
            for version, member in reversed(versions)
            if member.shape and member.shape not in above
        }
        is_link = name not in held and any(map(_is_another_resource, inner))
        is_leaf = Flag.READ_ONLY in flags or is_link or not is_shallow
        members = {} if is_leaf else _tree(inner, held, (*above, next(iter(shapes))))
        tree[name] = {OWN_FLAGS: flags, **members} if flags and members else members or flags
    return tree


def _is_another_resource(shape: Shape) -> bool:
    return bool(shape.member("id") and shape.properties.body_of)


def _members(shapes: dict[Shape, str]) -> dict[str, list[_Dated]]:
    """Each name's definitions, the newest first."""
    members: dict[str, list[_Dated]] = {}
    for shape, version in sorted(shapes.items(), key=lambda one: one[1], reverse=True):
        for member in shape.members:
            members.setdefault(member.name.lower(), []).append(_Dated(version, member))
    return dict(sorted(members.items()))


def _flags(versions: list[_Dated]) -> str:
    """One version can define a field twice: for the request, and for the reply."""
    newest = [member for version, member in versions if version == versions[0].version]
    flags = {flag for member in newest for flag in member.flags}
    if not all(Flag.READ_ONLY in member.flags for member in newest):
        flags.discard(Flag.READ_ONLY)
    is_marked = any(Flag.SECRET in member.flags for _, member in versions)
    if is_marked or _SECRET_NAME.fullmatch(newest[0].name):
        flags.add(Flag.SECRET)
    return "".join(sorted(flags))
