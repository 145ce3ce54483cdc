"""What holds for a whole type."""

from collections.abc import Mapping
from functools import cache, lru_cache
from typing import NamedTuple

from armproxy.protocol import catalog


class WipedField(NamedTuple):
    is_link: bool
    """It is an association with another resource."""
    grants_access: bool
    denies: Mapping[str, str]
    """An entry that has this value at this pointer grants nothing."""
    holds_secret: bool
    needs: str
    """The pointer to an object without which the field means nothing."""


@lru_cache(maxsize=256)
def wiped_fields(resource_type: str, api_version: str | None) -> Mapping[str, WipedField]:
    """By their pointers, the fields that a PUT is known to wipe by leaving them out.

    With no version, also those that only old versions wipe.
    """
    wiped = catalog.reviewed("wiped")
    return {
        at: WipedField(
            entry.get("is_link", False),
            entry.get("grants_access", False),
            entry.get("denies", {}),
            entry.get("holds_secret", False),
            entry.get("needs", ""),
        )
        for at, entry in (wiped["*"] | wiped.get(resource_type.lower(), {})).items()
        if "before" not in entry or (api_version or "") < entry["before"]
    }


def is_known_type(resource_type: str) -> bool:
    return bool(catalog.type_of(resource_type).name)


def newest_version(resource_type: str) -> str:
    """An API version with which to read it. Empty where the type is unknown."""
    return catalog.type_of(resource_type).version


def accepted_statuses(resource_type: str) -> tuple[int, ...]:
    """Those that the type's clients accept for a PUT. Empty where that is unknown."""
    return catalog.type_of(resource_type).statuses


def parents_of(segment: str) -> frozenset[str] | None:
    """The segments that can stand above a type's last, as `virtualnetworks` does for `subnets`.

    None if no known type ends so.
    """
    parents = _parents().get(segment.lower())
    return None if parents is None else frozenset(parents)


@cache
def _parents() -> dict[str, set[str]]:
    parents: dict[str, set[str]] = {}
    for name in catalog.type_names():
        _, *segments = name.split("/")
        if segments:
            parents.setdefault(segments[-1], set()).update(segments[:-1])
    return parents
