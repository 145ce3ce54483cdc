"""HTTP headers that keep their order, their spelling and their bytes."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache

RawHeaders = tuple[tuple[bytes, bytes], ...]

_NAME = re.compile(r"[!#$%&'*+\-.^_`|~0-9A-Za-z]+")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


def _encoded(name: str, value: str) -> tuple[bytes, bytes]:
    if not _NAME.fullmatch(name) or _CONTROL.search(value):
        raise ValueError(f"The header {name!r} has a character that HTTP forbids.")
    return name.encode(), value.encode("latin-1")


@lru_cache(maxsize=256)
def _key(name: str) -> bytes:
    return name.lower().encode()


class Headers:
    """Immutable. Names match without case, and `get` gives the first of a repeated header."""

    __slots__ = ("_first", "raw")

    def __init__(self, raw: RawHeaders = ()) -> None:
        self.raw = raw
        self._first = {name.lower(): value for name, value in reversed(raw)}

    @classmethod
    def of(cls, headers: Mapping[str, str] | Iterable[tuple[str, str]]) -> "Headers":
        """Raises ValueError for a character that HTTP forbids."""
        pairs = headers.items() if isinstance(headers, Mapping) else headers
        return cls(tuple(_encoded(name, value) for name, value in pairs))

    def get(self, name: str, default: str = "") -> str:
        """The first value of the header, or `default`."""
        value = self._first.get(_key(name))
        return default if value is None else value.decode("latin-1")

    def __contains__(self, name: str) -> bool:
        return _key(name) in self._first

    def __iter__(self) -> Iterator[tuple[str, str]]:
        return ((name.decode("latin-1"), value.decode("latin-1")) for name, value in self.raw)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Headers) and self.raw == other.raw

    def __hash__(self) -> int:
        return hash(self.raw)

    def __repr__(self) -> str:
        return f"Headers({[name for name, _ in self]})"

    def without(self, *names: str) -> "Headers":
        """A copy without these headers."""
        return self.without_raw(frozenset(map(_key, names)))

    def without_raw(self, lowered: frozenset[bytes]) -> "Headers":
        """`without` for names that are bytes in lower case already."""
        if lowered.isdisjoint(self._first):
            return self
        # Every message comes here, so the index is copied rather than built again.
        kept = Headers.__new__(Headers)
        kept.raw = tuple([pair for pair in self.raw if pair[0].lower() not in lowered])
        kept._first = self._first.copy()
        for name in lowered.intersection(self._first):
            del kept._first[name]
        return kept

    def with_value(self, name: str, value: str) -> "Headers":
        """A copy with the header replaced where it stands, or else added at the end."""
        raw_name, raw_value = _encoded(name, value)
        lowered = raw_name.lower()
        if lowered not in self._first:
            return Headers((*self.raw, (raw_name, raw_value)))
        return Headers(tuple((n, raw_value if n.lower() == lowered else v) for n, v in self.raw))
