"""The reads that the proxy makes for a caller. They bypass rules, queues and the tracker.

They count against the caller's rate limit, so there are two ways to send one. Most can be spared:
without one, a repair is lost. Those go only while there is room. But a write that a guard checks
cannot go without its read, which therefore waits out throttling as the write itself would.
"""

import random
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from itertools import count
from typing import Any

from armproxy.api import LookupFailedError, Request, Response, is_throttling
from armproxy.engine.rate_limits import RateLimits, Wait
from armproxy.interfaces import Clock, SendError
from armproxy.protocol.lookups import lookup_for

PASSING = frozenset({408, 429, 500, 502, 503, 504})
_PAUSES = (1, 2, 4)
_LONGEST_PAUSE = 10

Fetch = Callable[[Request], Awaitable[Response]]


async def look_up(
    send: Fetch,
    sleep: Callable[[float], Awaitable[None]],
    origin: Request,
    url: str,
    again_on: Collection[int] = (),
    body: Any = None,
) -> Response:
    """A GET, or with a body a POST that only reads. Raises LookupFailedError.

    With `again_on`, those statuses, a missing reply and a want of room get a few more tries.
    """
    request = lookup_for(origin, url, "GET" if body is None else "POST", body)
    if request is None:
        raise LookupFailedError("A link leads away from the service that the token is for.")
    for pause in _PAUSES if again_on else ():
        try:
            response = await _fetch(send, request)
        except LookupFailedError as error:
            if error.response:  # `send` has waited as long as it could.
                raise
            await sleep(pause)
            continue
        asked = response.retry_after or 0
        if response.status not in again_on or asked > _LONGEST_PAUSE:
            return response
        await sleep(max(pause, asked))
    return await _fetch(send, request)


async def send_if_room(limits: RateLimits, lookup: Request) -> Response:
    if not limits.take_room(lookup, is_awaited=True):
        raise LookupFailedError("A lookup was left out, to spare the caller's rate limit.")
    return await limits.send(lookup)


@dataclass
class EssentialLookup:
    """Sends a lookup without which its client's call would be refused."""

    limits: RateLimits
    clock: Clock
    wait: Wait
    deadline: float
    may_go_on: Callable[[], bool]
    """Whether the client's call may still be sent, now that it has waited."""

    async def send(self, lookup: Request) -> Response:
        """Raises LookupFailedError with Azure's 429 when the wait cannot be borne."""
        deadline = min(self.deadline, self.limits.end_of_waiting(lookup))
        refusal = None
        for tries in count():
            refusal = await self._take_turn(lookup, deadline) or refusal
            response = await self.limits.send(lookup)
            if not is_throttling(response):
                break
            refusal = response
            backoff = min(2**tries, _LONGEST_PAUSE) * (1 + random.random() / 4)
            pause = refusal.retry_after or backoff
            if self.clock.monotonic() + pause > deadline:
                raise _throttled(refusal)
            await self.wait(pause)
        if refusal and not self.may_go_on():
            raise _throttled(refusal)
        return response

    async def _take_turn(self, lookup: Request, deadline: float) -> Response | None:
        """Gives the 429 whose pause it sat out, if any."""
        refusal = None
        for model in self.limits.models_of(lookup):
            if self.limits.delay(model, deadline):
                refusal = model.refusal or refusal
                await self.limits.wait_for_turn(model, self.wait, deadline)
            model.take(self.clock.monotonic())
            model.wake()
        return refusal


def _throttled(refusal: Response) -> LookupFailedError:
    return LookupFailedError("Azure keeps answering the read with 429.", refusal)


async def _fetch(send: Fetch, request: Request) -> Response:
    try:
        response = await send(request)
    except SendError as error:
        raise LookupFailedError(str(error)) from None
    if response.stream:
        response.stream.close()
        raise LookupFailedError("Azure's reply is too large to read.")
    return response
