"""Polls the operations that no client is polling.

These polls count against the caller's rate limit, and the log can do without them. So each needs
room in that limit, the operation that was polled longest ago goes first, and the gaps grow.
"""

import asyncio
import math
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from armproxy.api import Request, Response, Service
from armproxy.interfaces import Clock, Send, SendError
from armproxy.operations.tracker import Tracked, Tracker
from armproxy.protocol.lookups import lookup_for

TokenSource = Callable[[str], Awaitable[str | None]]
"""Gives the proxy's own token for an ARM host, or None."""

GRACE = 60
"""Seconds past `Retry-After` after which a client counts as gone."""
_SWEEP_INTERVAL = 5
_POLL_TIME_LIMIT = 20
_PARALLEL_POLLS = 16
_LONGEST_BACKOFF = 60


class _NoRoomError(Exception):
    pass


class Follower:
    def __init__(
        self,
        tracker: Tracker[Any],
        send: Send,
        clock: Clock,
        own_token: TokenSource | None,
        take_room: Callable[[Request, bool], bool] = lambda poll, is_awaited: True,
    ) -> None:
        self._take_room = take_room
        self._tracker = tracker
        self._send = send
        self._clock = clock
        self._own_token = own_token
        self._polls: dict[Tracked[Any], asyncio.Task[None]] = {}
        self._slots = asyncio.Semaphore(_PARALLEL_POLLS)
        # The poller whose token Azure refused. A client's later poll brings a new one.
        self._refused: dict[Tracked[Any], Request] = {}

    def forget(self, operation: Tracked[Any]) -> None:
        self._refused.pop(operation, None)

    def poll_if_due(self, operation: Tracked[Any], every: float = math.inf) -> None:
        """For one whose end a write waits for. `every` shortens the gap that Azure asked for."""
        if self._clock.monotonic() >= operation.polled + min(operation.interval, every):
            self._start(operation, is_awaited=True)

    def has_lost(self, operation: Tracked[Any]) -> bool:
        """Whether nothing has been heard of it for so long that its end may never be seen."""
        silent = self._clock.monotonic() - operation.heard > operation.interval + GRACE
        return silent and (operation not in self._polls or operation.polled > operation.heard)

    async def sweep_forever(self) -> None:
        while True:
            await self._clock.alarm(_SWEEP_INTERVAL)
            now = self._clock.monotonic()
            self._tracker.expire(now)
            left = (o for o in self._tracker.open if now - o.client_polled > o.interval + GRACE)
            self._start_all(operation for operation in left if now >= _next_poll(operation))

    async def finish(self, seconds: float) -> None:
        """Poll every open operation at once, then as each is due for up to `seconds`."""
        now = self._clock.monotonic
        deadline = now() + seconds
        self._start_all(self._tracker.open)
        while True:
            if self._polls:
                await asyncio.wait(self._polls.values(), timeout=_POLL_TIME_LIMIT)
            if self._polls and now() < deadline:
                continue
            pending = [o for o in self._tracker.open if self._can_poll(o) and o not in self._polls]
            due = min((_next_poll(o, deadline) for o in pending), default=math.inf)
            if due > deadline or now() >= deadline:
                return
            # One that is overdue found no room in the rate limit, which takes time to refill.
            await self._clock.alarm(min(due if due > now() else now() + 1, deadline) - now())
            self._start_all(o for o in pending if now() >= _next_poll(o, deadline))

    def stop(self) -> None:
        for task in self._polls.values():
            task.cancel()

    def _poll_request(self, operation: Tracked[Any]) -> Request | None:
        url = operation.urls[operation.best_source]
        graph = operation.request.graph
        if graph and url.startswith("/") and not url.startswith(("/v1.0/", "/beta/")):
            url = f"/{graph.version}{url}"
        return lookup_for(operation.poller, url)

    def _can_poll(self, operation: Tracked[Any]) -> bool:
        refused = self._refused.get(operation) is operation.poller
        has_token = not refused or self._own_token_serves(operation)
        return has_token and self._poll_request(operation) is not None

    def _own_token_serves(self, operation: Tracked[Any]) -> bool:
        return self._own_token is not None and operation.request.service is Service.ARM

    def _start_all(self, operations: Iterable[Tracked[Any]]) -> None:
        for operation in sorted(operations, key=lambda one: one.polled):
            self._start(operation)

    def _start(self, operation: Tracked[Any], *, is_awaited: bool = False) -> None:
        if operation.outcome is None and operation not in self._polls and self._can_poll(operation):
            task = self._polls[operation] = asyncio.create_task(self._poll(operation, is_awaited))
            task.add_done_callback(lambda _: self._polls.pop(operation))

    async def _poll(self, operation: Tracked[Any], is_awaited: bool) -> None:
        source = operation.best_source
        try:
            response = await self._fetch(operation, is_awaited)
        except _NoRoomError:
            return
        except (SendError, TimeoutError):
            response = None
        operation.polled = self._clock.monotonic()
        if response:
            if response.stream:
                response.stream.close()
            self._tracker.observe(operation, source, response, self._clock.monotonic())

    async def _fetch(self, operation: Tracked[Any], is_awaited: bool) -> Response | None:
        poller, request = operation.poller, self._poll_request(operation)
        if request is None:
            return None
        response = None
        if self._refused.get(operation) is not poller:
            response = await self._send_in_turn(request, is_awaited)
            if response.status != 401 or operation.outcome:
                return response
            self._refused[operation] = poller
        if self._own_token and self._own_token_serves(operation):
            # Outside the slots, so that a slow login holds up no other poll.
            token = await asyncio.wait_for(self._own_token(request.host), _POLL_TIME_LIMIT)
            if token:
                operation.read_with_credential = True
                return await self._send_in_turn(
                    request.with_header("Authorization", f"Bearer {token}"), is_awaited
                )
        return response

    async def _send_in_turn(self, request: Request, is_awaited: bool) -> Response:
        async with self._slots, asyncio.timeout(_POLL_TIME_LIMIT):
            # Asked only now, when the replies to the polls before it have told what is left.
            if not self._take_room(request, is_awaited):
                raise _NoRoomError
            return await self._send(request)


def _next_poll(operation: Tracked[Any], last_chance: float = math.inf) -> float:
    """The gap is a quarter of the time for which it has been followed, or Retry-After if longer."""
    backoff = min((operation.polled - operation.client_polled) / 4, _LONGEST_BACKOFF)
    return max(operation.polled + operation.interval, min(operation.polled + backoff, last_chance))
