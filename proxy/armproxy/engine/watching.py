"""Holds a client's poll of a watched operation, polls in its place, and answers at the end.

Each extra poll is the held request itself, so none is made for a client that has gone.
"""

import asyncio
from collections.abc import Callable
from weakref import WeakKeyDictionary

from armproxy.api import Request, Response
from armproxy.engine.exchange import Exchange
from armproxy.interfaces import Clock, Send, SendError
from armproxy.operations.readings import Source
from armproxy.operations.tracker import Tracked, Tracker
from armproxy.operations.watch import WatchState, identity_of, is_running

MAX_HOLD = 25
"""Well under the shortest time-out of a client whose polls are held, which is 100 s."""


class Watching:
    def __init__(
        self,
        tracker: Tracker[Exchange],
        send: Send,
        clock: Clock,
        take_room: Callable[[Request], bool],
    ) -> None:
        self._tracker, self._send, self._clock = tracker, send, clock
        self._take_room = take_room
        self._ends: WeakKeyDictionary[WatchState, asyncio.Future[None]] = WeakKeyDictionary()
        self._is_stopping = False

    def wake(self, watch: WatchState) -> None:
        if end := self._ends.pop(watch, None):
            end.set_result(None)

    def release(self) -> None:
        """Answer every held poll now, and hold no more."""
        self._is_stopping = True
        for watch in list(self._ends):
            self.wake(watch)

    async def poll(
        self, exchange: Exchange, poll: Request, operation: Tracked[Exchange], source: Source
    ) -> Response:
        """The tracker has seen the reply that this gives. Raises ClientLeft and SendError."""
        watch = operation.owner.watch
        assert watch
        watch.waiters += 1
        try:
            return await _Held(self, exchange, poll, operation, source, watch).answer()
        finally:
            watch.waiters -= 1
            if operation.outcome and not watch.waiters:
                watch.latest = None

    async def ask(self, held: "_Held") -> Response:
        watch, now = held.watch, self._clock.monotonic
        watch.note_poll(now())
        reply = await self._send(held.poll, None, held.exchange.client.left.done)
        held.exchange.times.throttled_replies += reply.status == 429
        was_open = held.operation.outcome is None
        self._tracker.observe(held.operation, held.source, reply, now(), held.poll)
        if (was_open and held.operation.outcome) or held.is_running(reply):
            watch.latest = None if reply.stream else (identity_of(held.poll), now(), reply)
        watch.heed(reply)
        return reply

    async def sleep(self, held: "_Held", until: float) -> bool:
        """Whether to go on holding."""
        if not (self._is_stopping or held.operation.outcome):
            end = self._ends.setdefault(held.watch, asyncio.Future())
            await held.exchange.wait(self._clock, max(until - self.now(), 0), end)
        return not (self._is_stopping or held.operation.outcome)

    def now(self) -> float:
        return self._clock.monotonic()

    def may_poll(self, held: "_Held") -> bool:
        """If not, the watch's next poll is put off."""
        if self.now() >= held.watch.due or self._take_room(held.poll):
            return True
        held.watch.put_off(self.now())
        return False


class _Held:
    """One poll of one client."""

    def __init__(
        self,
        watching: Watching,
        exchange: Exchange,
        poll: Request,
        operation: Tracked[Exchange],
        source: Source,
        watch: WatchState,
    ) -> None:
        self._watching, self.exchange, self.poll = watching, exchange, poll
        self.operation, self.source, self.watch = operation, source, watch

    def is_running(self, reply: Response) -> bool:
        operation = self.operation
        return not operation.outcome and is_running(
            operation.request, self.poll, self.source, reply
        )

    async def answer(self) -> Response:
        watching, watch = self._watching, self.watch
        running = self._shared(watch.interval(watching.now())) or await self._own_poll()
        if not self.is_running(running):
            return self._hand_over(running)
        deadline = self.exchange.deadline(MAX_HOLD)
        while not watch.is_off and watching.now() < deadline:
            if not await watching.sleep(self, min(watch.next_poll, deadline)):
                break
            if watching.now() < watch.next_poll or watch.is_off or not watching.may_poll(self):
                continue
            reply = await self._extra_poll()
            if reply and self.is_running(reply):
                running = reply
            elif reply and (reply.ok or self.operation.outcome):
                return self._hand_over(reply)
            else:
                # If the fault lasts, the client must meet it about when it would have.
                deadline = min(deadline, self.exchange.arrived + watch.natural)
        if self.operation.outcome and (last := await self._last_reply()):
            return last
        return watch.for_client(running, watching.now())

    def _hand_over(self, reply: Response) -> Response:
        """In a state that the proxy does not know, the client goes on at its own pace."""
        if self.operation.outcome or not reply.ok:
            return reply
        self.watch.is_off = True
        return self.watch.for_client(reply, self._watching.now())

    def _shared(self, seconds: float) -> Response | None:
        identity, time, reply = self.watch.latest or (None, 0.0, None)
        is_fresh = self._watching.now() - time < seconds and not self.watch.is_off
        return reply if is_fresh and identity == identity_of(self.poll) else None

    async def _own_poll(self) -> Response:
        """A fault counts only from the time at which the client would have polled."""
        watching, watch = self._watching, self.watch
        due = min(watch.hurried + watch.natural, self.exchange.deadline(MAX_HOLD))
        while watching.now() < due and not self.operation.outcome:
            reply = await self._extra_poll() if watching.may_poll(self) else None
            if reply and (reply.ok or reply.status == 401 or self.operation.outcome):
                return reply
            if not await watching.sleep(self, due if watch.is_off else min(watch.next_poll, due)):
                break
        return await watching.ask(self)

    async def _extra_poll(self) -> Response | None:
        try:
            reply = await self._watching.ask(self)
        except SendError:
            return None
        if reply.stream and not (reply.ok or self.operation.outcome):
            reply.stream.close()
        return reply

    async def _last_reply(self) -> Response | None:
        """Another poll saw the end. A client with another token gets Azure's word for itself."""
        identity, _, last = self.watch.latest or (None, 0.0, None)
        ended = last and not is_running(self.operation.request, self.poll, self.source, last)
        if ended and identity == identity_of(self.poll):
            return last
        reply = await self._extra_poll()
        is_as_before = reply and last and reply.status == last.status
        return reply if reply and (reply.ok or is_as_before) else None
