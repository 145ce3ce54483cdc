"""Spaces calls out while one of Azure's buckets is low or empty, for all the proxy's clients.

A bucket has a gate only from the first sign of strain until it has recovered, so that every other
call costs one look at its reply.
"""

import asyncio
from collections import deque
from dataclasses import dataclass, field

from armproxy.api import Queue, Request, Response, Rule
from armproxy.engine.exchange import Exchange
from armproxy.engine.recorder import Recorder
from armproxy.ports import Clock
from armproxy.protocol import throttling
from armproxy.protocol.throttling import Bucket

LOW = 64
"""Below this count a bucket gets its gate. It must cover the calls that are in flight."""
RESERVE = 5
"""Calls that are left in a bucket, for the proxy's lookups and for other users of the identity."""
MAX_GATES = 1000
_IDLE = 60
_DEFAULT_PAUSE = 1
_SLOWEST, _FASTEST = 0.2, 200.0
_PROBING, _CREEPING = 1.015, 1.001
_CALM, _DOUBLING = 10, 5
"""After that many seconds with no 429, a guessed rate doubles in that many."""
_REASON = "Azure's limit on the rate of these calls is used up, or nearly."


@dataclass(eq=False)
class Gate:
    """A model of one bucket. Each count that Azure gives corrects it."""

    rate: float
    level: float
    """The calls that could go at the time `at`."""
    at: float
    paused_until: float = 0
    sent: int = 0
    counted: int = 0
    """The number of the call whose reply gave the latest count."""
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

    def available(self, now: float) -> float:
        # Without counts nothing tells how full it has become, so it allows no burst.
        most = LOW if self.has_counts else max(self.rate, 1)
        return min(self.level + max(now - self.at, 0) * self.rate, max(most, self.level))

    def delay(self, now: float) -> float:
        return max(self.paused_until - now, 0) + max(1 - self.available(now), 0) / self.rate

    def take(self, now: float) -> tuple[int, float]:
        """Gives the call's number and its time."""
        self.had_slack |= self.level + (now - self.at) * self.rate > self.rate + 2
        self.level, self.at, self.sent = self.available(now) - 1, max(now, self.at), self.sent + 1
        return self.sent, now

    def count(self, remaining: int, ticket: tuple[int, float] | None, now: float) -> None:
        self.has_counts = True
        if ticket is None:  # It left before there was a gate, so it is older than the model.
            self.level, self.at = min(self.available(now), remaining - RESERVE), max(now, self.at)
        elif ticket[0] > self.counted and now >= self.paused_until:
            self.counted, self.at = ticket
            self.level = remaining - RESERVE - (self.sent - self.counted)

    def succeed(self, now: float) -> None:
        """Without counts, the only way to learn the refill is to go a little faster each time."""
        self.passed += 1
        if not self.has_counts:
            is_calm = now > self.paused_until + _CALM
            self.rate *= max(self.growth, 2 ** (is_calm / (_DOUBLING * self.rate)))

    def run_dry(self, now: float, pause: float) -> None:
        # The refusals of the calls that were in flight together are one event.
        if now >= self.paused_until:
            # What has passed measures the refill only if callers took all that they could.
            if self.empty_at is not None and now > self.empty_at and not self.had_slack:
                measured = min(self.passed / (now - self.empty_at), self.rate)
                self.rate, self.growth = max(measured, self.rate / 4, _SLOWEST), _CREEPING
            self.empty_at, self.passed, self.had_slack = now, 0, False
        self.paused_until = max(self.paused_until, now + pause)
        self.level, self.at = 1, self.paused_until

    def wake(self) -> None:
        if self.waiting and not self.waiting[0].done():
            self.waiting[0].set_result(None)


class Pacer:
    def __init__(self, recorder: Recorder, clock: Clock) -> None:
        self.gates: dict[Bucket, Gate] = {}
        self.rule: Rule | None = None
        self._recorder, self._clock = recorder, clock

    def use(self, rule: Rule | None) -> None:
        """The one on whose record calls wait. With none, no call does."""
        self.rule = rule
        if rule is None:
            self.gates.clear()

    def is_strained(self, request: Request) -> bool:
        now = self._clock.monotonic()
        return any(gate.waiting or gate.delay(now) for gate in self._gates_of(request))

    async def admit(self, exchange: Exchange) -> None:
        """Wait for its turn, unless that is too far off. Raises ClientLeft."""
        if (rule := self.rule) is None:
            return
        clock, deadline = self._clock, exchange.deadline(rule.pacing)
        for gate in self._gates_of(exchange.original):
            began = clock.monotonic()
            delay = gate.delay(began) + len(gate.waiting) / gate.rate
            if delay and began + delay < deadline and await self._may_hold(rule, exchange):
                exchange.waits_for = "Azure's rate limit"
                try:
                    await self._wait_at(gate, exchange, deadline)
                finally:
                    exchange.waits_for = ""
                    exchange.throttle_wait += clock.monotonic() - began
            exchange.tickets += ((gate, gate.take(clock.monotonic())),)
            gate.wake()

    def observe(self, exchange: Exchange, request: Request, response: Response) -> None:
        remaining = throttling.remaining(request, response)
        if not (
            self.gates or response.status == 429 or (remaining is not None and remaining < LOW)
        ):
            return
        now, tickets, exchange.tickets = self._clock.monotonic(), dict(exchange.tickets), ()
        buckets = throttling.buckets_of(request)
        if throttling.is_throttling(response):
            gate = self._gate(throttling.bucket_named(request, response), 0, now)
            gate.run_dry(now, response.retry_after or _DEFAULT_PAUSE)
            gate.refused.update([request.key] * (len(gate.refused) < 2))
            return
        if remaining is not None and (remaining < LOW or buckets[0] in self.gates):
            gate = self._gate(buckets[0], remaining - RESERVE, now)
            gate.count(remaining, tickets.get(gate), now)
        for bucket in buckets:
            if (known := self.gates.get(bucket)) and known in tickets:
                known.succeed(now)
                known.wake()
                has_recovered = known.level > 2 * LOW if known.has_counts else known.rate > _FASTEST
                if has_recovered and not known.waiting:
                    del self.gates[bucket]

    async def _may_hold(self, rule: Rule, exchange: Exchange) -> bool:
        if exchange.original.stream:  # Behind an unread body, a client's leaving goes unseen.
            return False
        # The record of a retry, or of an earlier wait, covers this wait too.
        if rule.id in exchange.repairers:
            return True
        return await self._recorder.decision(rule.id, Queue("", _REASON), exchange)

    async def _wait_at(self, gate: Gate, exchange: Exchange, deadline: float) -> None:
        """First come, first served. Only the first in line watches the time."""
        waiting, turn = gate.waiting, asyncio.Future[None]()
        waiting.append(turn)
        try:
            while (now := self._clock.monotonic()) < deadline:
                delay = gate.delay(now) if waiting[0] is turn else deadline - now
                if delay < 1e-6 or gate.paused_until > deadline:
                    return
                await exchange.wait(self._clock, min(delay, deadline - now), turn)
                if turn.done():
                    place, turn = waiting.index(turn), asyncio.Future[None]()
                    waiting[place] = turn
        finally:
            waiting.remove(turn)
            gate.wake()

    def _gates_of(self, request: Request) -> list[Gate]:
        now = self._clock.monotonic()
        found = []
        for bucket in throttling.buckets_of(request) if self.gates else ():
            gate = self.gates.get(bucket)
            if gate and now > gate.at + _IDLE and not gate.waiting:
                del self.gates[bucket]
            elif gate and (
                bucket.is_for_all or len(gate.refused) > 1 or request.key in gate.refused
            ):
                found.append(gate)
        return found

    def _gate(self, bucket: Bucket, level: float, now: float) -> Gate:
        if bucket not in self.gates:
            if len(self.gates) >= MAX_GATES:
                del self.gates[min(self.gates, key=lambda one: self.gates[one].at)]
            self.gates[bucket] = Gate(bucket.refill, level, now)
        return self.gates[bucket]
