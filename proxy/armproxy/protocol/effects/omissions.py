"""What a PUT's body alone shows of what it could take away, and so whether to read its target."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from armproxy.protocol import catalog
from armproxy.protocol.effects.types import is_known_type, wiped_fields
from armproxy.protocol.messages import Request
from armproxy.protocol.pointers import pointer, text_at, value_at


class HiddenList(NamedTuple):
    """A list that a PUT replaces, and that only a POST shows, as an app's settings."""

    name: str
    url: str
    sent: frozenset[str]
    """The names of the entries in the PUT, in lower case."""

    def lacks(self, listed: Any) -> list[str]:
        """The names in the reply to that POST which the PUT does not have."""
        stored = value_at(listed, "/properties")
        names = stored if isinstance(stored, Mapping) else ()
        return [name for name in names if name.lower() not in self.sent]


def omitted_fields(put: Request) -> list[str]:
    """Pointers to the fields that it leaves out and that Azure then wipes, also in its children."""
    omitted = list(_omitted(put.document, put.type or "", put.api_version, ""))
    # Only a resource with a location has tags, and ARM refuses its PUT without one.
    return [
        at for at in omitted if not at.endswith("/tags") or (at == "/tags" and _is_tracked(put))
    ]


def could_wipe(put: Request) -> bool:
    return bool(omitted_fields(put))


def sends_list(put: Request) -> bool:
    """Whether it has a list that replaces a stored one, in a type that the catalog knows."""
    return is_known_type(put.type or "") and _has_list(put.get("/properties"))


def sends_children(put: Request) -> bool:
    """Whether it has a list that replaces child resources, or that Azure would wipe."""
    kind = put.type or ""
    held = (pointer("properties", name) for name in catalog.type_of(kind).children.values())
    return any(isinstance(put.get(at), list) for at in (*held, *wiped_fields(kind, None)))


def hidden_lists(put: Request) -> Iterator[HiddenList]:
    for name, entry in catalog.reviewed("hidden_lists").items():
        owner = next((one for one in _lineage(put) if one.type.lower() in entry["owners"]), None)
        at = owner and entry["written_at"].get(put.key.removeprefix(owner.key))
        if owner and at and (sent := _names_in(put.get(at))) is not None:
            url = f"{owner.path}/config/{name}/list?api-version={put.api_version}"
            yield HiddenList(entry["name"], url, sent)


def _lineage(put: Request) -> list[Any]:
    return list(put.resource.lineage())[:2] if put.resource else []


def _names_in(sent: Any) -> frozenset[str] | None:
    """None where the PUT does not set the list."""
    if isinstance(sent, list):
        return frozenset(text_at(entry, "/name").lower() for entry in sent)
    return frozenset(map(str.lower, sent)) if isinstance(sent, Mapping) else None


def _is_tracked(put: Request) -> bool:
    return put.get("/location") is not None


def _omitted(body: Any, kind: str, api_version: str | None, above: str) -> Iterator[str]:
    for at, field in wiped_fields(kind, None).items():
        is_wiped_if_absent = at in wiped_fields(kind, api_version)
        is_null = value_at(body, at, None if is_wiped_if_absent else "") is None
        if is_null and value_at(body, field.needs) is not None:
            yield above + at
    for segment, name in catalog.type_of(kind).children.items():
        entries = value_at(body, at := pointer("properties", name))
        for index, entry in enumerate(entries if isinstance(entries, list) else ()):
            yield from _omitted(entry, f"{kind}/{segment}", api_version, f"{above}{at}/{index}")


def _has_list(value: Any) -> bool:
    if isinstance(value, Mapping):
        return any(map(_has_list, value.values()))
    return isinstance(value, list)
