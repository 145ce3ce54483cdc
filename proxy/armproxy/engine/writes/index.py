"""Finds the writes that could overlap one, since thousands of others can be open at once."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Generic, TypeVar

Entry = TypeVar("Entry")


class ByFamily(Generic[Entry]):
    """A set, oldest first. An entry with the family "" is near every other."""

    def __init__(self) -> None:
        self._family_of: OrderedDict[Entry, str] = OrderedDict()
        self._members: dict[str, dict[Entry, None]] = {}

    def __iter__(self) -> Iterator[Entry]:
        return iter(self._family_of)

    def __len__(self) -> int:
        return len(self._family_of)

    def add(self, entry: Entry, family: str) -> None:
        self.discard(entry)
        self._family_of[entry] = family
        self._members.setdefault(family, {})[entry] = None

    def discard(self, entry: Entry) -> None:
        if (family := self._family_of.pop(entry, None)) is not None:
            del self._members[family][entry]
            if not self._members[family]:
                del self._members[family]

    def near(self, family: str) -> Iterable[Entry]:
        if not family:
            return self
        return chain(self._members.get(family, ()), self._members.get("", ()))
