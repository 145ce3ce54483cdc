"""Makes the reads that the rule in `writes/rule.py` needs, and does the waiting.

A write that Azure has refused can always fall back on that refusal. One that waits before its first
send cannot, so it is *held*: when an overlapping write arrives, it leaves at once, ahead of it.
"""

import asyncio
import random
from contextlib import suppress
from dataclasses import replace
from functools import partial

from armproxy.api import LookupFailedError, Queue, Request, Response, Retry, effects, is_throttling
from armproxy.engine.context import Shared
from armproxy.engine.exchange import Exchange
from armproxy.engine.lookups import PASSING, look_up
from armproxy.engine.writes import Write, rule
from armproxy.operations.follower import Follower

_FIRST_BACKOFF = 1.0
_LONGEST_BACKOFF = 15.0
_JITTER = 0.25


_CHECK_INTERVAL = 1.0
_POLL_INTERVAL = 2.0
"""For an operation whose end a write waits for, whatever its Retry-After."""
_LONGEST_GIVING_WAY = 1.0


class Waits:
    def __init__(self, shared: Shared, follower: Follower) -> None:
        self._writes = shared.writes
        self._fetch = shared.fetch
        self._clock = shared.clock
        self._follower = follower

    async def give_way(self, exchange: Exchange, write: Write) -> None:
        """Lets the held writes that it overlaps go first. Raises ClientLeft."""
        for earlier, leaving in list(self._writes.held.items()):
            if write.overlaps(earlier):
                earlier.hurry()
                await exchange.wait(self._clock, _LONGEST_GIVING_WAY, leaving)

    async def may_queue(self, exchange: Exchange, write: Write, queue: Queue) -> bool:
        """Whether it may wait for its turn, before its first send."""
        request = exchange.original
        if write.is_hurried or rule.against_other_writes(write, request, self._writes):
            return False
        write.met_busy, why = queue.recheck, None
        async with self._writes.hold(write):
            why = await self._check_target(exchange, write, request)
        write.met_busy = False
        if why:
            write.first_read = None
        return not (why or write.is_hurried)

    def may_pace(self, write: Write, request: Request) -> bool:
        """Whether it may wait for a rate limit before its first send. No read is made for that."""
        if write.is_hurried or (rule.needs_read(request) and not write.creates):
            return False
        if rule.against_other_writes(write, request, self._writes):
            return False
        write.first_read = write.first_read or (write.last_read if write.creates else None)
        return True

    async def why_not_resend(
        self, exchange: Exchange, write: Write, request: Request, retry: Retry, refusal: Response
    ) -> str | None:
        # Neither throttling nor an object that is too new is a sign of another write.
        is_unrelated = refusal.status in (403, 404) or is_throttling(refusal)
        met_busy = write.met_busy or retry.recheck or not is_unrelated
        # A rewrite is made afresh for the next try, so what it removes can be judged only then.
        write.met_busy = met_busy and request is exchange.original
        write.refusal, request = refusal, _as_judged(exchange, request)
        self._writes.retry(write)
        why = rule.against_other_writes(write, request, self._writes)
        if not (why or write.first_read):
            why = await self._check_target(exchange, write, request)
        write.met_busy = met_busy
        return why

    async def why_not_send(self, exchange: Exchange, write: Write, request: Request) -> str | None:
        """The last check after a wait. On None it must be sent with no other await first."""
        why, request = None, _as_judged(exchange, request)
        if write.refusal:
            why = rule.against_other_writes(write, request, self._writes)
            why = why or await self._check_target(exchange, write, request)
        elif write.first_read:
            # It has no refusal to fall back on, so only a change that shows can stop it.
            async with self._writes.hold(write):
                stored = await self._read_target(exchange)
                why = rule.changed_target(write, request, stored) if stored else None
        await self._clock.catch_up()
        if write.refusal:
            why = why or rule.against_other_writes(write, request, self._writes)
        return why

    async def for_turn(
        self, exchange: Exchange, write: Write, queue: Queue, can_leave: bool
    ) -> bool:
        """Wait for the write's keys, and say whether it was not in vain. Raises ClientLeft.

        With `can_leave`, the wait also ends when an overlapping write arrives.
        """
        queues, clock = self._writes.queues, self._clock
        if not queues.blockers(write):
            return True
        turn, began = asyncio.Future[None](), clock.monotonic()
        queues.waiting[write] = lambda: turn.set_result(None)
        try:
            async with self._writes.hold(write if can_leave else None):
                while not turn.done():
                    left = exchange.deadline(queue.budget) - clock.monotonic()
                    if left <= 0:
                        return False
                    self._watch_holders(write)
                    await exchange.wait(clock, min(left, _CHECK_INTERVAL), turn)
            return True
        finally:
            exchange.times.queued += clock.monotonic() - began
            queues.waiting.pop(write, None)

    async def between_tries(self, exchange: Exchange, seconds: float, refusal: Response) -> None:
        """Raises ClientLeft."""
        began = self._clock.monotonic()
        try:
            await exchange.wait(self._clock, seconds)
        finally:
            exchange.times.waiting_for = ""
            if is_throttling(refusal):
                exchange.times.throttled += self._clock.monotonic() - began
            else:
                exchange.times.between_tries += self._clock.monotonic() - began

    def _watch_holders(self, write: Write) -> None:
        """Some clients never poll, and a key is held until the operation's end is seen."""
        for holder in self._writes.queues.blockers(write):
            if operation := holder.owner.operation:
                self._follower.poll_if_due(operation, every=_POLL_INTERVAL)
                if self._follower.has_lost(operation):
                    self._writes.queues.release(holder)

    async def _check_target(self, exchange: Exchange, write: Write, request: Request) -> str | None:
        if not rule.needs_read(request):
            return None
        stored = await self._read_target(exchange, is_patient=write.first_read is not None)
        # With no room for a first read, the 404 that the client itself got serves as well.
        if stored is None and write.first_read is None and write.creates:
            stored = write.last_read
        why = rule.against_target(write, request, stored)
        # The first read that shows the target is the one to compare with.
        is_there = stored is not None and stored.ok
        if write.first_read is None or (is_there and not write.first_read.ok):
            write.first_read = stored
        return why

    async def _read_target(
        self, exchange: Exchange, *, is_patient: bool = False
    ) -> Response | None:
        """A first read is not patient, since a late one would miss what it is meant to see."""
        request, sleep = exchange.original, partial(exchange.wait, self._clock)
        path, mark, query = request.target.partition("?")
        if effects.action_of(request):
            path = path.rstrip("/").rpartition("/")[0]
        with suppress(LookupFailedError):
            again_on = PASSING if is_patient else ()
            return await look_up(self._fetch, sleep, request, path + mark + query, again_on)
        return None


def _as_judged(exchange: Exchange, request: Request) -> Request:
    """An ETag that a rule took from a fresh read says nothing of the client's own, older read."""
    if effects.has_etag(request) and not effects.has_etag(exchange.original):
        return replace(request, headers=request.headers.without("If-Match"))
    return request


def why_not_retry(
    retry: Retry, exchange: Exchange, sent: Request, response: Response, now: float
) -> str | None:
    """What forbids the retry, apart from other writes."""
    is_refusal = response.status >= 400 and response.error and response.error.codes
    if not (is_refusal or effects.only_reads(sent)):
        return "Azure did not refuse it with an error code"
    if exchange.original.stream:
        return "its body was too large to keep"
    left = exchange.deadline(retry.budget) - now
    if left <= 0 or _shortest(retry, response) > left:
        tries = f"{exchange.attempt} {'try' if exchange.attempt == 1 else 'tries'}"
        return f"its time ran out after {tries} in {now - exchange.arrived:.0f} s"
    return None


def retry_pause(retry: Retry, exchange: Exchange, response: Response, now: float) -> float:
    backoff = min(_FIRST_BACKOFF * 2 ** min(exchange.attempt - 1, 10), _LONGEST_BACKOFF)
    wanted = max(_shortest(retry, response), backoff) * (1 + random.random() * _JITTER)
    return float(max(min(wanted, exchange.deadline(retry.budget) - now), 0))


def _shortest(retry: Retry, response: Response) -> float:
    return max(response.retry_after or 0, retry.after or 0)
