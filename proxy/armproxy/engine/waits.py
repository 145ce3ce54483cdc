"""Carries out the waits and lookups on which `Writes` decides whether a write may go."""

import asyncio
import math
from contextlib import suppress
from functools import partial

from armproxy.api import LookupFailedError, Queue, Request, Response, Retry, is_throttling
from armproxy.engine.context import Facilities
from armproxy.engine.exchange import Exchange
from armproxy.engine.lookups import PASSING, look_up
from armproxy.engine.writes import ABSENT, Body, Event, Footprint, Patience, Risk, State, Write
from armproxy.operations.follower import Follower

GRACE = 20
"""Seconds for each step in which a write past its budget runs out of patience."""
_CHECK_INTERVAL = 1.0
_VERDICT_INTERVAL = 0.1
_MAX_TARGET_BYTES = 2 * 2**20
_UNREADABLE = "its target could not be read, to see whether somebody else has changed it"


class Waits:
    def __init__(self, shared: Facilities, follower: Follower) -> None:
        self._writes = shared.writes
        self._fetch = shared.fetch
        self._clock = shared.clock
        self._follower = follower

    def may_hold(self, write: Write, queue: Queue) -> bool:
        """A write that would undo another goes at once, and gets the conflict that is its due."""
        is_safe = self._writes.conflict(write, write.footprint, Risk.STALE) is None
        return is_safe or queue.refuse_when_late

    async def for_turn(self, exchange: Exchange, write: Write, queue: Queue) -> bool:
        """Wait for the write's keys, and say whether they came in time. Raises ClientLeft."""
        writes, clock = self._writes, self._clock
        if not writes.blockers(write):
            return True
        turn, began = asyncio.Future[None](), clock.monotonic()
        writes.enqueue(write, lambda: turn.set_result(None))
        try:
            if queue.recheck and await self._note_target(exchange, write, after_refusal=False):
                return True
            write.risk = max(write.risk, Risk.CONCURRENT if queue.refuse_when_late else Risk.STALE)
            while not turn.done():
                left = exchange.deadline(queue.budget + GRACE * (write.patience - Patience.ALL))
                left -= clock.monotonic()
                if left > 0:
                    self._watch_holders(write)
                    await exchange.wait(clock, min(left, _CHECK_INTERVAL), turn)
                elif queue.refuse_when_late:
                    return False
                else:
                    writes.lose_patience(write)
            return write.patience is Patience.ALL
        finally:
            exchange.queued += clock.monotonic() - began
            if write.state is State.QUEUED:
                writes.step(write, Event.RESUME)

    async def between_tries(self, exchange: Exchange, seconds: float, refusal: Response) -> None:
        """Raises ClientLeft."""
        began = self._clock.monotonic()
        try:
            await exchange.wait(self._clock, seconds)
        finally:
            exchange.waits_for = ""
            if is_throttling(refusal):
                exchange.throttle_wait += self._clock.monotonic() - began
            else:
                exchange.paused += self._clock.monotonic() - began

    async def why_not_resend(
        self, exchange: Exchange, write: Write, retry: Retry, refusal: Response
    ) -> str | None:
        """How sending it again could undo another write."""
        risk = self._writes.risk_of_resending(refusal)
        if conflict := self._writes.conflict(write, write.footprint, risk, in_flight=False):
            return conflict.reason
        return (
            await self._note_target(exchange, write, after_refusal=True) if retry.recheck else None
        )

    async def why_not_send(self, exchange: Exchange, write: Write, request: Request) -> str | None:
        """The last check. On None the request must be sent with no other await first."""
        writes, clock = self._writes, self._clock
        footprint = write.footprint if request is exchange.original else Footprint(request)
        if write.target_before and write.risk >= Risk.CONCURRENT:
            stored = await self._read_target(exchange)
            if stored is None:
                return _UNREADABLE
            if footprint.overwrites_change(write.target_before, stored):
                conflict = writes.conflict(write, footprint, write.risk)
                return conflict.reason if conflict else "its target has changed while it waited"
        if write.risk > Risk.OVERTAKEN:
            await clock.catch_up()
        deadline = min(clock.monotonic() + GRACE, exchange.deadline(math.inf))
        while conflict := writes.conflict(write, footprint, write.risk):
            # A write that is still in flight may yet be refused, and then nothing is at stake.
            is_certain = writes.conflict(write, footprint, write.risk, in_flight=False)
            if is_certain or clock.monotonic() >= deadline:
                return conflict.reason
            await exchange.wait(clock, _VERDICT_INTERVAL)
        return writes.why_yield(write) if exchange.attempt > 1 else None

    def _watch_holders(self, write: Write) -> None:
        """Some clients never poll, and a key is held until the operation's end is seen."""
        for holder in self._writes.blockers(write):
            if operation := holder.owner.operation:
                self._follower.poll_if_due(operation)
                if self._follower.has_lost(operation):
                    self._writes.release(holder)

    async def _note_target(
        self, exchange: Exchange, write: Write, *, after_refusal: bool
    ) -> str | None:
        """Read the target before a wait, since others may write past the proxy. Gives any doubt."""
        if not write.footprint.replaces_content:
            return None
        stored = await self._read_target(exchange)
        if stored is None:
            return _UNREADABLE
        is_explained = any(one.state is State.RUNNING for one in self._writes.blockers(write))
        if doubt := write.footprint.doubt_about(
            stored, after_refusal=after_refusal, is_explained=is_explained
        ):
            return doubt
        write.target_before = write.target_before or stored
        return None

    async def _read_target(self, exchange: Exchange) -> Body | None:
        request, sleep = exchange.original, partial(exchange.wait, self._clock)
        with suppress(LookupFailedError):
            stored = await look_up(self._fetch, sleep, request, request.target, PASSING)
            if stored.status == 404:
                return ABSENT
            if stored.status == 200:
                return Body.of(stored, _MAX_TARGET_BYTES)
        return None
