"""What the core is handed: a client, a way to send, a clock, and a place for records."""

import asyncio
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Literal, Protocol

from armproxy.protocol.messages import Request, Response

_CATCH_UP = 0.005
_CLOSING_TURNS = 4
LONG_PAUSE = 1.0
"""Seconds from which a pause of the whole process is more than jitter."""


@dataclass
class Client:
    """One connection from a client."""

    address: tuple[str, int] | None = None
    left: asyncio.Future[None] = field(default_factory=asyncio.Future)
    label: str | None = None
    """The job that it says it belongs to."""
    is_read_only: bool = False
    """Whether that job has asked to have its writes refused."""


class Clock:
    """Tests and the demo put in a clock that skips waits."""

    def now(self) -> float:
        """Seconds since the epoch."""
        return time.time()

    def monotonic(self) -> float:
        """Seconds that never jump. Every budget and every expiry counts in these."""
        return time.monotonic()

    def real_work(self) -> AbstractContextManager[None]:
        """Surrounds work in another process, which a clock that skips waits has to wait for."""
        return nullcontext()

    async def catch_up(self) -> None:
        """Let the loop read its sockets. After a pause, timers fire before a close is seen."""
        while True:
            began = time.monotonic()
            await asyncio.sleep(_CATCH_UP)
            for _ in range(_CLOSING_TURNS):
                await asyncio.sleep(0)
            if time.monotonic() - began < LONG_PAUSE:
                return

    def alarm(self, seconds: float) -> asyncio.Future[None]:
        """A future that is done after `seconds`. Cancel it when it is no longer needed."""
        return asyncio.ensure_future(asyncio.sleep(seconds))


class Sink(Protocol):
    def write(self, line: bytes) -> None:
        """Hand whole lines to the operating system, or raise OSError.

        BlockingIOError means not yet: the same bytes are offered again later.
        """

    def close(self) -> None: ...


Level = Literal["debug", "info", "warning", "error"]


class Say(Protocol):
    def __call__(self, text: str, /, level: Level = "info", **fields: object) -> None:
        """Tell the user. It never blocks or raises. `fields` are bound to the line."""


class SendError(Exception):
    """Azure gave no reply. The message holds nothing from the request but its host."""

    code = "ArmproxySendFailed"


class UnreachableError(SendError):
    """Nothing was sent, and another try may work."""

    code = "ArmproxyUpstreamUnreachable"


class MisconfiguredError(SendError):
    """Nothing was sent, and another try would fail the same way."""

    code = "ArmproxyUpstreamMisconfigured"


class LostError(SendError):
    """The request may have reached Azure."""

    code = "ArmproxyUpstreamLost"
    head: Response | None = None
    """The status and headers, if only the body was lost."""


class BodyTooLargeError(SendError):
    """A streamed body outgrew the limit, so Azure never got its end."""

    code = "RequestEntityTooLarge"


class AbandonedError(SendError):
    """The client left before its request was sent in full."""

    code = "ArmproxyClientLeft"


class Send(Protocol):
    async def __call__(
        self,
        request: Request,
        hold: Callable[[int], bool] | None = None,
        abandoned: Callable[[], bool] | None = None,
    ) -> Response:
        """Send a request, a write at most once, or raise SendError.

        `hold` says from the status whether to read the body whole; the default is yes.
        `abandoned` is asked at the last moment before the first byte leaves.
        """
