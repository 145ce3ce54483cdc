"""One call from a client, from its arrival to the end of its operation."""

import asyncio
import math
import re
from dataclasses import dataclass, field, replace
from typing import Any

from armproxy.api import Operation, Request, Response, Rule
from armproxy.engine.writes import Write
from armproxy.operations.tracker import Tracked
from armproxy.operations.watch import WatchState
from armproxy.ports import Client, Clock

TOKEN_MARGIN = 30
"""A wait ends this many seconds before the caller's token does."""
DOTNET_LIMIT = 90
"""The .NET SDK and Az PowerShell give up on a reply after 100 seconds."""
_DOTNET = re.compile(r"azsdk-net-|AzurePowershell|\bFxVersion/|\bAz\.\w+/", re.IGNORECASE)


class ClientLeft(BaseException):
    """Unwinds a wait whose client has gone. It is no Exception, so that no rule catches it."""


@dataclass(eq=False, slots=True)
class Exchange:
    id: str
    original: Request
    client: Client
    arrived: float
    """On the monotonic clock."""
    arrived_on_wall: float
    tick: int
    """Its place among the events that `Writes` orders."""
    write: Write | None = None
    first_attempt: Request | None = None
    """The failed deployment that this one is sent in place of."""
    attempt: int = 1
    sent: Request | None = None
    """The request as it last went to Azure."""
    reply: Response | None = None
    """Azure's reply to that, until the client is answered."""
    answered: bool = False
    touched: bool = False
    """Whether a rule decided anything."""
    repairers: tuple[str, ...] = ()
    """The rules whose decisions took effect, notes aside."""
    lookups: tuple[tuple[Rule, Request], ...] = ()
    upstream: float = 0
    """Seconds until Azure's replies."""
    waits_for: str = ""
    """Set while it waits for another try, or for a bucket."""
    throttled: int = 0
    throttle_wait: float = 0
    watch: WatchState | None = None
    saved: float = 0
    """Seconds by which its watch shortened the client's wait."""
    queued: float = 0
    """Seconds in queues."""
    paused: float = 0
    """Seconds between tries."""
    lost_record: bool = False
    is_stray_poll: bool = False
    """Whether it polls an operation whose write is no longer known."""
    correlation_id: str | None = None
    notes: list[str] = field(default_factory=list)
    scratch: dict[str, dict[str, Any]] = field(default_factory=dict)
    operation: "Tracked[Exchange] | None" = None
    """The one that this call began, or polls."""

    def quotable(self) -> set[Request]:
        """The requests from which Azure's reply can quote. Empty if one is no longer known."""
        write = self.operation.owner if self.operation else self
        if self.is_stray_poll or (self.operation and self.operation.body_dropped):
            return set()
        return {r for r in (self.original, self.sent, write.original, write.sent) if r}

    def began(self, operation: "Tracked[Exchange]") -> None:
        """From here on, keep only what the tracker's bound allows, and no parsed body."""
        self.operation = operation
        if self.original is self.sent:
            self.original = operation.request
        else:
            body = b"" if operation.body_dropped else self.original.body
            self.original = replace(self.original, body=body)
        self.sent = operation.request

    def needed_lookups(self) -> list[Request]:
        """Those without which the call would not have gone as it did."""
        return [one for rule, one in self.lookups if rule.protective or rule.id in self.repairers]

    def finish(self) -> list[str]:
        """The client is being answered. Gives its notes, and for a poll those of the write."""
        owner = self.operation.owner if self.operation else self
        self.answered, self.reply, self.lookups = True, None, ()
        return self.notes if owner is self else owner.notes + self.notes

    def let_go(self) -> None:
        """A write and its ended operation point at each other, which would keep both in memory."""
        if self.answered:
            self.operation = None

    def deadline(self, budget: float) -> float:
        """When a wait must end: with its budget, or before the token or the client gives out."""
        expires = self.original.caller.expires or math.inf
        is_dotnet = _DOTNET.search(self.original.headers.get("User-Agent"))
        token_left = expires - self.arrived_on_wall - TOKEN_MARGIN
        return self.arrived + min(budget, token_left, DOTNET_LIMIT if is_dotnet else math.inf)

    async def wait(self, clock: Clock, seconds: float, *wakers: asyncio.Future[None]) -> None:
        """Wait for the time to pass or a waker to finish. Raises ClientLeft."""
        alarm = clock.alarm(seconds)
        try:
            await asyncio.wait([alarm, self.client.left, *wakers], return_when="FIRST_COMPLETED")
        finally:
            alarm.cancel()
        if self.client.left.done():
            raise ClientLeft


def operation_of(tracked: Tracked[Exchange]) -> Operation:
    """As rules see it."""
    write = tracked.owner
    return Operation(
        tracked.request,
        tracked.outcome,
        tracked.error,
        write.original,
        write.first_attempt is not None,
    )
