"""One call from a client, from its arrival to the end of its operation."""

import asyncio
import math
import re
from dataclasses import dataclass, field, replace
from typing import Any

from armproxy.api import Operation, Request, Response, Rule
from armproxy.engine.writes import Write
from armproxy.interfaces import Client, Clock
from armproxy.operations.tracker import Tracked
from armproxy.operations.watch import WatchState

TOKEN_MARGIN = 30
"""A wait ends this many seconds before the caller's token does."""
DOTNET_LIMIT = 90
"""The .NET SDK and Az PowerShell give up on a reply after 100 seconds."""
_DOTNET = re.compile(r"azsdk-net-|AzurePowershell|\bFxVersion/|\bAz\.\w+/", re.IGNORECASE)


def is_large(request: Request, limit: int = 32 * 2**10) -> bool:
    """Whether other clients would feel work on its body. A compressed one can be of any size."""
    return len(request.body) > limit or "Content-Encoding" in request.headers


class ClientLeft(BaseException):
    """Unwinds a wait whose client has gone. It is no Exception, so that no rule catches it."""


@dataclass(slots=True)
class Times:
    """Where a call's seconds went. Each part adds its own."""

    upstream: float = 0
    queued: float = 0
    between_tries: float = 0
    throttled: float = 0
    saved: float = 0
    """By how much a watch shortened the client's wait."""
    throttled_replies: int = 0
    waiting_for: str = ""
    """Set while it waits for another try, or for a rate limit."""


@dataclass(slots=True)
class Decided:
    """What the rules have done about a call."""

    anything: bool = False
    repairers: tuple[str, ...] = ()
    """The rules whose decisions took effect, notes aside."""
    notes: list[str] = field(default_factory=list)
    lookups: tuple[tuple[Rule, Request], ...] = ()
    lost_record: bool = False
    scratch: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Each rule's own."""


@dataclass(eq=False, slots=True)
class Exchange:
    # Set once, on arrival.
    id: str
    original: Request
    client: Client
    arrived: float
    """On the monotonic clock."""
    arrived_on_wall: float
    tick: int
    """Its place among the events that `Writes` orders."""
    first_attempt: Request | None = None
    """The failed deployment that this one is sent in place of."""
    write: Write | None = None
    times: Times = field(default_factory=Times)
    decided: Decided = field(default_factory=Decided)

    # Set by the pipeline, for each try.
    attempt: int = 1
    sent: Request | None = None
    """The request as it last went to Azure."""
    reply: Response | None = None
    """Azure's reply to that, until the client is answered."""

    # Set once, when Azure has replied.
    operation: "Tracked[Exchange] | None" = None
    """The one that this call began, or polls."""
    watch: WatchState | None = None
    is_stray_poll: bool = False
    """Whether it polls an operation whose write is no longer known."""
    correlation_id: str | None = None
    answered: bool = False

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
        return [
            one
            for rule, one in self.decided.lookups
            if rule.protective or rule.id in self.decided.repairers
        ]

    def finish(self) -> list[str]:
        """The client is being answered. Gives its notes, and for a poll those of the write."""
        owner = self.operation.owner if self.operation else self
        self.answered, self.reply, self.decided.lookups = True, None, ()
        return self.decided.notes if owner is self else owner.decided.notes + self.decided.notes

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
        tracked.read_with_credential,
    )
