"""A model of one of Azure's token buckets. No I/O, and time comes from the caller.

Azure tells what is left in a bucket only now and then, and never how fast it refills. So the model
counts calls itself, and each reply corrects it.
"""

import asyncio
from collections import deque
from dataclasses import dataclass, field

from armproxy.api import Response

LOW = 64
"""Below this count the proxy's own calls stop. It must cover the calls that are in flight."""
RESERVE = 5
"""Calls that are left in a bucket for other users of the identity."""
_SLOWEST, _FASTEST = 0.2, 200.0
_PROBING, _CREEPING = 1.015, 1.001
_CALM, _DOUBLING = 10, 5
"""After that many seconds with no 429, a guessed rate doubles in that many."""


@dataclass(eq=False)
class BucketModel:
    rate: float
    level: float
    """The calls that could go at the time `at`."""
    at: float
    paused_at: float = 0
    paused_until: float = 0
    refusal: Response | None = None
    """The 429 that began the pause."""
    taken: int = 0
    counted_at: float = 0
    """When the call left whose reply gave the latest count."""
    has_counts: bool = False
    empty_at: float | None = None
    passed: int = 0
    """The calls that have passed since it was empty."""
    had_slack: bool = False
    """Whether callers have asked for less than it allowed, since it was empty."""
    growth: float = _PROBING
    refused: set[str] = field(default_factory=set)
    """The first two paths that got a 429."""
    waiting: deque[asyncio.Future[None]] = field(default_factory=deque)

    @property
    def size(self) -> float:
        # Without counts nothing tells how full it has become, so it allows no burst.
        return LOW if self.has_counts else max(self.rate, 1)

    @property
    def has_recovered(self) -> bool:
        is_ample = self.level > 2 * LOW if self.has_counts else self.rate > _FASTEST
        return is_ample and not self.waiting

    def available(self, now: float) -> float:
        refilled = self.level + max(now - self.at, 0) * self.rate
        return min(refilled, max(self.size, self.level))

    def delay(self, now: float) -> float:
        """Seconds until the next call may go."""
        return max(self.paused_until - now, 0) + max(1 - self.available(now), 0) / self.rate

    def has_room(self, now: float) -> bool:
        """Whether clients leave so much of it unused that a call of the proxy harms nobody."""
        return not self.waiting and now >= self.paused_until and self.available(now) >= self.size

    def take(self, now: float) -> None:
        self.had_slack |= self.level + (now - self.at) * self.rate > self.rate + 2
        self.level, self.at = self.available(now) - 1, max(now, self.at)
        self.taken += 1

    def count(self, remaining: int, sent_at: float, taken_then: int | None, now: float) -> None:
        """`taken_then` is `taken` as the call left, or None if that was before this model."""
        self.has_counts = True
        if taken_then is None:
            self.level, self.at = min(self.available(now), remaining - RESERVE), max(now, self.at)
        elif sent_at >= self.counted_at and now >= self.paused_until:
            self.counted_at = self.at = sent_at
            self.level = remaining - RESERVE - (self.taken - taken_then)

    def succeed(self, sent_at: float, now: float) -> None:
        self.passed += 1
        # A call that left before the refusal came says nothing about the pause.
        if sent_at >= self.paused_at and now < self.paused_until:
            self.paused_until = self.at = now
            self.level, self.empty_at = 1, None
        # Without counts, the only way to learn the refill is to go a little faster each time.
        if not self.has_counts:
            is_calm = now > self.paused_until + _CALM
            self.rate *= max(self.growth, 2 ** (is_calm / (_DOUBLING * self.rate)))

    def run_dry(self, refusal: Response, pause: float, sent_at: float, now: float) -> None:
        if now >= self.paused_until:
            self._measure_refill(now)
        # The refusals of calls that were in flight together are one event. A later one is news.
        if sent_at > self.paused_at or now + pause > self.paused_until:
            self.paused_at, self.paused_until, self.refusal = now, now + pause, refusal
        self.level, self.at = 1, self.paused_until

    def wake(self) -> None:
        if self.waiting and not self.waiting[0].done():
            self.waiting[0].set_result(None)

    def _measure_refill(self, now: float) -> None:
        # What has passed measures the refill only if callers took all that they could.
        if self.empty_at is not None and now > self.empty_at and not self.had_slack:
            measured = min(self.passed / (now - self.empty_at), self.rate)
            self.rate, self.growth = max(measured, self.rate / 4, _SLOWEST), _CREEPING
        self.empty_at, self.passed, self.had_slack = now, 0, False
