"""What to send in place of a whole-object PATCH.

Everything that was asked for is sent as it was. An entry is added only if the application holds it
now and somebody owns it, or if it is one to keep although no state explains it.
"""

from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field
from typing import Any

from armproxy import with_value
from armproxy_rules.graph_application.entries import (
    COLLECTIONS,
    Contents,
    Entry,
    Values,
    contents_of,
    is_enabled,
)


@dataclass
class Merge:
    body: Any
    kept: dict[Entry, str | None] = field(default_factory=dict)
    """With the owner of each, or None for one that was kept because no state explains it."""
    switched_on: set[Entry] = field(default_factory=set)
    still_off: list[Entry] = field(default_factory=list)
    """Kept, but disabled by something other than this update."""
    unexplained: list[Entry] = field(default_factory=list)
    """Removed, although no state lists them."""
    explained: list[Entry] = field(default_factory=list)
    """Removed, and listed by the application's own resource."""


def merge(
    body: Mapping[str, Any],
    held: Contents,
    owners: Mapping[Entry, str],
    *,
    explained: Container[Entry] = (),
    switched_off: Container[Entry] = (),
    keep_unexplained: Callable[[Entry], bool] = lambda entry: False,
    api_version: str = "",
) -> Merge:
    result = Merge(body)
    for name, asked in contents_of(body).items():
        added: Values = {}
        for key, value in held.get(name, {}).items():
            entry = Entry(name, key)
            if key in asked:
                continue
            if entry not in owners and (entry in explained or not keep_unexplained(entry)):
                (result.explained if entry in explained else result.unexplained).append(entry)
                continue
            added[key], result.kept[entry] = value, owners.get(entry)
            if is_enabled(value):
                continue
            if entry in switched_off:
                added[key] = with_value(value, "/isEnabled", True)
                result.switched_on.add(entry)
            else:
                result.still_off.append(entry)
        if added:
            result.body = COLLECTIONS[name].extended(result.body, added, api_version)
    return result
