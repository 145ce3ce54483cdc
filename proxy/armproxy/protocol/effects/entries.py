"""Which entry of a stored list is which entry of a sent one."""

from collections.abc import Iterator, Mapping
from typing import Any

from armproxy.protocol.pointers import text_at

# Graph's lists name their entries by the last three.
_NAMES = ("/name", "/keyId", "/appId", "/resourceAppId")

Place = tuple[str | int, ...]


def name_of(entry: Any) -> str:
    """Empty for an entry that has no name or ID."""
    # An access policy has no name, and a principal can have one for each application.
    if principal := text_at(entry, "/objectId"):
        return "/".join(filter(None, (principal, text_at(entry, "/applicationId"))))
    names = (text_at(entry, key) for key in _NAMES)
    return next(filter(None, names), "") or text_at(entry, "/id").rpartition("/")[2]


def pair_up(sent: list[Any], stored: list[Any]) -> dict[int, int]:
    """For each stored entry that the sent list still has, its index in both."""
    # Azure fills in defaults, so nameless entries are told apart by what all sent ones state.
    stated = [set(dict(_values(entry))) for entry in sent if not name_of(entry)]
    places = sorted(set.intersection(*stated), key=str) if stated else []

    def keys(entry: Any) -> list[Any]:
        own_id, values = text_at(entry, "/id").lower(), dict(_values(entry))
        by_values = [tuple(values.get(place) for place in places)] if stated else []
        # Two links can end in one name, so a link is known by its whole ID.
        is_link = own_id.startswith("/") and not text_at(entry, "/name")
        by_name = [] if is_link else [name_of(entry).lower()]
        return list(filter(None, [own_id, *by_name])) or by_values

    unpaired: dict[Any, list[int]] = {}
    for index, entry in reversed(list(enumerate(sent))):
        for key in keys(entry):
            unpaired.setdefault(key, []).append(index)
    pairs = {}
    for index, entry in enumerate(stored):
        if found := next((unpaired[key] for key in keys(entry) if unpaired.get(key)), None):
            pairs[index] = found.pop()
    return pairs


def _values(value: Any, at: Place = ()) -> Iterator[tuple[Place, str]]:
    """Each plain value that is not inside a further list, without its case."""
    if isinstance(value, Mapping):
        for name, member in value.items():
            yield from _values(member, (*at, name.lower()))
    elif not isinstance(value, list):
        yield at, str(value).lower()
