"""Collections that stay small however long the log is."""

from bisect import bisect
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Generic, TypeVar

from armproxy.reports import model

Item = TypeVar("Item")

MAX_GROUPS = 1000
OTHER = "(other)"
_MAX_SPANS = 1000
_SPARE = 16


class Latest(Generic[Item]):
    """The items with the latest times, in whatever order they come."""

    def __init__(self, limit: int) -> None:
        self.count = 0
        self._limit = limit
        self._since = datetime.min.replace(tzinfo=UTC)
        self._times: list[datetime] = []
        self._items: list[Item] = []

    def add(self, time: datetime, item: Item) -> None:
        self.count += 1
        if time >= self._since:
            place = bisect(self._times, time)
            self._times.insert(place, time)
            self._items.insert(place, item)
            if len(self._times) > self._limit + _SPARE:
                self._trim()
                self._since = self._times[0]

    def add_all(self, times: Sequence[datetime], items: Iterator[Item]) -> None:
        """The items are made only if one of them may be kept."""
        if max(times) < self._since:
            self.count += len(times)
            return
        for time, item in zip(times, items, strict=True):
            self.add(time, item)

    def _trim(self) -> None:
        del self._times[: -self._limit], self._items[: -self._limit]

    def drain(self) -> Iterator[Item]:
        """Oldest first. Each is let go as it is given, to make room for what is made of it."""
        self._trim()
        self._items.reverse()
        while self._items:
            yield self._items.pop()

    @property
    def left_out(self) -> int:
        return self.count - min(len(self._times), self._limit)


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
