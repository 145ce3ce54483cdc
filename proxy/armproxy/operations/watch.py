"""The pace at which a watched operation is polled, and the waiting that this saves. No I/O."""

import math
import re
from collections.abc import Hashable
from dataclasses import dataclass, replace

from armproxy.api import Request, Response
from armproxy.operations import addresses, readings
from armproxy.operations.readings import Source
from armproxy.protocol.throttling import RETRY_HEADERS, asks_to_wait

CLIENT_WAIT = 1
"""What a client is told to wait. With 0, azurerm would not sleep at all."""
_PYTHON_SDK = re.compile("azsdk-python|azurecli", re.IGNORECASE)
_UNDER_WAY = re.compile(r"inprogress|notstarted|accepted|queued|\w+ing")


@dataclass(eq=False)
class WatchState:
    began: float
    natural: float
    """Seconds between the client's polls if there were no proxy."""
    overrides: bool
    """Whether it may poll sooner than Azure asks."""
    hurried: float
    """When a client was last told to come back early."""
    due: float
    """When the client would poll next if there were no proxy."""
    lead: float = 0
    """How long before that the last poll was made."""
    next_poll: float = 0
    is_off: bool = False
    latest: tuple[Hashable, float, Response] | None = None
    """The last reply that can be shared, with whose poll it answers and its time."""
    waiters: int = 0

    @classmethod
    def of(cls, write: Request, reply: Response, now: float, *, overrides: bool) -> "WatchState":
        own = 30 if _PYTHON_SDK.search(write.headers.get("User-Agent")) else 10
        natural = reply.retry_after or own
        return cls(now, natural, overrides, now, now + natural)

    def interval(self, now: float) -> float:
        """Compute allows 45 polls and then 15 a minute. This makes 19, and then 12 a minute."""
        age = now - self.began
        return min(max(age / 4, 1), max(age / 24, 5), 10)

    def note_poll(self, now: float) -> None:
        self.lead = max(self.due - now, 0)
        if now >= self.due:
            self.due += ((now - self.due) // self.natural + 1) * self.natural
        self.put_off(now)

    def put_off(self, now: float) -> None:
        """Never past the client's own time, or it would be better off with no proxy."""
        self.next_poll = min(now + self.interval(now), self.due)

    def heed(self, reply: Response) -> None:
        if reply.status == 429 or (asks_to_wait(reply) and not self.overrides):
            self.is_off = True
        if reply.ok:
            self.natural = reply.retry_after or self.natural

    def for_client(self, running: Response, now: float) -> Response:
        """azurerm keeps the first wait that it was given, so a watch that is off undoes that."""
        if self.is_off:
            return running if running.retry_after == self.natural else _wait(running, self.natural)
        self.hurried = now
        return _wait(running, CLIENT_WAIT)

    def saved(self) -> float:
        """How much later the client would have seen the end."""
        return self.lead if self.waiters else 0


def identity_of(poll: Request) -> Hashable:
    """Polls share a reply only if Azure would have given each the same."""
    return poll.target, *map(poll.headers.get, ("Authorization", "Accept-Encoding"))


def is_running(write: Request, poll: Request, source: Source, reply: Response) -> bool:
    """Only what every client takes for "go on polling here". Anything else is its business."""
    if reply.stream or not reply.ok:
        return False
    if source is Source.STATUS:
        return bool(_UNDER_WAY.fullmatch(reply.text("/status").lower()))
    places = (reply.headers.get("Location") or poll.target, poll.target)
    has_moved = len({addresses.address_of(write, url) for url in places}) > 1
    return reply.status == 202 and not has_moved and not readings.failure_in(write, reply)


def _wait(reply: Response, seconds: float) -> Response:
    headers = reply.headers.without(*RETRY_HEADERS[1:])
    return replace(reply, headers=headers.with_value(RETRY_HEADERS[0], str(math.ceil(seconds))))
