"""Merges what all the sources say into one entry for each type."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec

from armproxy.protocol.catalog import ResourceType
from armproxy.protocol.catalog.fields import OWN_FLAGS
from scripts.catalog import actions
from scripts.catalog.definitions import Body, Post
from scripts.catalog.fields import children_of, fields_of

# Such as `managedResourceGroupId` and `managedResourceGroupConfiguration/name`.
_OWNED_GROUP = re.compile(
    r"/properties(/platform)?/(aks)?(managed|node|infra|infrastructure)ResourceGroup"
    r"(Id|Name|/resourceId|Configuration/name)?",
    re.IGNORECASE,
)


def merge(definitions: Iterable[Body | Post]) -> dict[str, ResourceType]:
    bodies: dict[str, list[Body]] = {}
    posts: dict[str, list[Post]] = {}
    for one in definitions:
        if isinstance(one, Body):
            bodies.setdefault(one.type.lower(), []).append(one)
            one.shape.properties.body_of.add(one.type.lower())
        else:
            posts.setdefault(one.type.lower(), []).append(one)
    known = set(bodies)
    return {
        name: _entry(bodies.get(name, []), posts.get(name, []), known)
        for name in sorted({*bodies, *posts})
    }


def as_json(types: dict[str, ResourceType]) -> bytes:
    """One type to a line, so that a refresh can be reviewed as a diff."""
    lines = (msgspec.json.encode({name: entry})[1:-1] for name, entry in types.items())
    return b"{\n" + b",\n".join(lines) + b"\n}\n"


def by_action(posts: Iterable[Post]) -> dict[str, list[Post]]:
    grouped: dict[str, list[Post]] = {}
    for post in posts:
        grouped.setdefault(post.action.lower(), []).append(post)
    return dict(sorted(grouped.items()))


def _entry(bodies: Sequence[Body], posts: Sequence[Post], known: set[str]) -> ResourceType:
    bodies = sorted(bodies, key=_rank, reverse=True)
    name = (bodies or posts)[0].type
    children = children_of(name.lower(), bodies, known)
    fields = fields_of(bodies, held=frozenset(children.values()))
    verdicts = {action: actions.reads(some) for action, some in by_action(posts).items()}
    return ResourceType(
        name=name,
        version=bodies[0].version if bodies else "",
        statuses=next((body.statuses for body in bodies if body.statuses), ()),
        reads=tuple(action for action, reads in verdicts.items() if reads),
        writes=tuple(action for action, reads in verdicts.items() if not reads),
        children=children,
        owned_groups=tuple(filter(_OWNED_GROUP.fullmatch, _plain_fields(fields))),
        fields=fields,
    )


def _rank(body: Body) -> tuple[bool, str]:
    """A stable version is a date with nothing after it."""
    return len(body.version) == len("2024-01-01"), body.version


def _plain_fields(tree: dict[str, Any], above: str = "") -> Iterator[str]:
    for name, member in tree.items():
        if isinstance(member, dict):
            yield from _plain_fields(member, f"{above}/{name}")
        elif name != OWN_FLAGS:
            yield f"{above}/{name}"
