"""Collections that stay small however long the log is."""

from collections import deque
from collections.abc import Iterator
from typing import Generic, TypeVar

from armproxy.reports import model

Item = TypeVar("Item")

MAX_GROUPS = 1000
OTHER = "(other)"
_MAX_SPANS = 1000


class Latest(Generic[Item]):
    """A log grows at its end, so the last entries are the ones that a reader wants."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._seen = 0
        self._timed: deque[tuple[float, Item]] = deque(maxlen=limit)

    def add(self, time: float, item: Item) -> None:
        """A call that waited for a later try comes late, and must not push out newer ones."""
        self._seen += 1
        if self._seen <= self._limit or time >= self._timed[0][0]:
            self._timed.append((time, item))

    def drain(self) -> Iterator[Item]:
        while self._timed:
            yield self._timed.popleft()[1]

    @property
    def left_out(self) -> int:
        return max(self._seen - self._limit, 0)


class Spans:
    """For how long at least one of many waits was going on, since clients wait side by side."""

    def __init__(self) -> None:
        self._spans: list[tuple[float, float]] = []
        self._earlier = 0.0

    def add(self, start: float, end: float) -> None:
        self._spans.append((start, max(start, end)))
        if len(self._spans) > 2 * _MAX_SPANS:
            self._merge()

    def seconds(self) -> float:
        self._merge()
        return round(self._earlier + sum(end - start for start, end in self._spans), 3)

    def _merge(self) -> None:
        merged: list[tuple[float, float]] = []
        for start, end in sorted(self._spans):
            if merged and start <= merged[-1][1]:
                merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
            else:
                merged.append((start, end))
        self._earlier += sum(end - start for start, end in merged[:-_MAX_SPANS])
        self._spans = merged[-_MAX_SPANS:]


class TimeByName:
    def __init__(self) -> None:
        self._rows: dict[str, model.TimeSpent] = {}
        """By name in lower case."""

    def add(self, name: str, seconds: float) -> None:
        row = self._rows.get(name.lower())
        if row is None:
            name = name if len(self._rows) < MAX_GROUPS else OTHER
            row = self._rows.setdefault(name.lower(), model.TimeSpent(name))
        row.calls += 1
        row.seconds += seconds
        if seconds > row.longest_seconds:
            row.longest_seconds = seconds

    def longest_first(self) -> list[model.TimeSpent]:
        return [
            model.TimeSpent(r.name, r.calls, round(r.seconds, 3), round(r.longest_seconds, 3))
            for r in sorted(self._rows.values(), key=lambda row: -row.seconds)
        ]
