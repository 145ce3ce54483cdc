"""The writes that are open or ended lately, and the last read of each target.

Events are ordered by the ticks of a counter, since two can happen at the same time.
"""

import asyncio
import itertools
import math
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from armproxy.api import Memory, Request, ResourceId, Response
from armproxy.engine.writes.changes import MAX_BODY_BYTES, Change, target_of
from armproxy.engine.writes.index import ByFamily
from armproxy.engine.writes.queues import Queues

RECENT = 120
"""Seconds within which a client writes after its read."""
UNSETTLED = 600
"""Seconds for which Azure may still serve what was deleted, or work on a write that was lost."""
DELETION_KEPT = 1800
MAX_READS = 1000
MAX_LOST = 10_000
MAX_ENDED_BYTES = 8 * 2**20
_ENTRY_BYTES = 1000


class State(Enum):
    UNSENT = auto()
    SENT = auto()
    REFUSED = auto()
    """Azure refused it, and it waits to be sent again."""
    RUNNING = auto()
    DONE = auto()
    """It took effect, or some of it may have."""
    LOST = auto()
    """Nobody knows whether it took effect, or whether it is still running."""
    VOID = auto()
    """It changed nothing."""


@dataclass(eq=False, slots=True)
class Write:
    change: Change
    caller: str
    arrived: int
    owner: Any
    """Its exchange, until it ends."""
    last_read: Response | None
    """Its target as it was last read, before this write."""
    reader: str
    """The caller that made that read."""
    state: State = State.UNSENT
    ended: float = math.inf
    ended_at: float = math.inf
    keys: Mapping[str, bool] = field(default_factory=dict)
    """Its queue keys, each with whether it waits for that one."""
    refusal: Response | None = None
    """Azure's last, if it is to be sent again."""
    met_busy: bool = False
    first_read: Response | None = None
    """Its target when its wait began."""
    is_hurried: bool = False
    """An overlapping write has arrived, so it waits for nothing more."""
    timers: list[asyncio.Timeout] = field(default_factory=list)
    """Each ends a wait that it is in."""

    def hurry(self) -> None:
        for timer in () if self.is_hurried else self.timers:
            timer.reschedule(0)
        self.is_hurried = True

    @property
    def creates(self) -> bool:
        is_absent = self.last_read is not None and self.last_read.status == 404
        return is_absent and self.change.method == "PUT"

    def overlaps(self, other: "Write") -> bool:
        # A rule that has looked an alias up gives both writes the same key.
        are_apart = self.keys and other.keys and self.keys.keys().isdisjoint(other.keys)
        is_alias = not are_apart and self.change.may_be_alias_of(other.change)
        return other is not self and self.change.overlaps(other.change, is_alias=is_alias)


class Writes:
    def __init__(self, now: Callable[[], float]) -> None:
        """`now` is monotonic."""
        self._now = now
        self.tick = itertools.count(1).__next__
        self.queues: Queues[Write] = Queues(order=lambda write: write.arrived)
        self.open: ByFamily[Write] = ByFamily()
        self.held: dict[Write, asyncio.Future[None]] = {}
        """Those that wait before their first send, each with a future for their leaving."""
        self._ended: deque[tuple[Write, int]] = deque()
        self._ended_bytes = 0
        self._forgotten: float = 0
        self._lost: ByFamily[Write] = ByFamily()
        self._deleted = Memory(now)
        self._reads = Memory(now, MAX_READS)

    def __len__(self) -> int:
        """How many writes and keys are open."""
        return len(self.open) + len(self.queues)

    def note_read(self, request: Request, response: Response) -> None:
        is_whole = request.method == "GET" and "select=" not in request.target
        if is_whole and response.status in (200, 404):
            is_kept = response.ok and len(response.body) <= MAX_BODY_BYTES
            kept = Response(response.status, body=response.content if is_kept else b"")
            self._reads.set(target_of(request), (kept, request.caller.key), UNSETTLED)

    # A write's life: UNSENT, then SENT and REFUSED in turns, perhaps RUNNING, and then an end.

    def arrive(self, request: Request, owner: Any) -> Write:
        change = Change(request)
        last_read = self._reads.get(change.target, (None, ""))
        write = Write(change, request.caller.key, self.tick(), owner, *last_read)
        self.open.add(write, write.change.family)
        return write

    @asynccontextmanager
    async def hold(self, write: Write | None) -> AsyncIterator[None]:
        """For a wait before its first send, which ends with no error when the write is hurried."""
        if write is None or write.refusal:
            yield
            return
        if write not in self.held or self.held[write].done():
            self.held[write] = asyncio.Future()
        try:
            async with asyncio.timeout(0 if write.is_hurried else None) as timer:
                write.timers.append(timer)
                yield
        except TimeoutError:
            if not timer.expired():
                raise
        finally:
            write.timers.remove(timer)

    def let_pass(self, write: Write) -> None:
        """Its wait cannot be cut short, and a later write that waited for it would be late too."""
        if (leaving := self.held.get(write)) and not leaving.done():
            leaving.set_result(None)

    def send(self, write: Write, request: Request) -> None:
        if request is not write.change.request:
            write.change = Change(request)
            self.open.add(write, write.change.family)
        write.state = State.SENT
        write.last_read, write.reader = self._reads.get(write.change.target, (None, ""))
        self._leave(write)

    def retry(self, write: Write) -> None:
        write.state = State.REFUSED
        self.queues.release(write)

    def accept(self, write: Write, owner: Any) -> None:
        """Azure has begun an operation. After a DELETE, that can show only once it looked done."""
        write.state, write.owner = State.RUNNING, owner
        self.open.add(write, write.change.family)
        self._let_go(write)

    def close(self, write: Write, reply: Response | None, *, lost: bool) -> None:
        """Its client is about to be answered. `reply` is Azure's to the last send, if any."""
        is_unclear = reply is not None and (reply.status >= 500 or reply.status == 408)
        if write.state is State.UNSENT:
            self.end(write, State.VOID)
        elif write.state not in (State.SENT, State.REFUSED):
            return
        elif lost or is_unclear:
            self.end(write, State.LOST)
        else:
            self.end(write, State.DONE if reply and reply.ok else State.VOID)

    def end(self, write: Write, state: State) -> None:
        self.open.discard(write)
        write.state, write.owner = state, None
        write.ended, write.ended_at = self.tick(), self._now()
        self._leave(write)
        self.queues.release(write)
        if state is State.VOID:
            return
        self._let_go(write)
        if state is State.LOST:
            self._lost.add(write, write.change.family)
            self._forget_lost()
        if write.change.method == "DELETE":
            self._deleted.set(write.change.target, write.ended_at, DELETION_KEPT)
        size = _ENTRY_BYTES + len(write.change.request.body)
        size += len(write.last_read.body) if write.last_read else 0
        self._ended.append((write, size))
        self._ended_bytes += size
        while self._ended_bytes > MAX_ENDED_BYTES:
            oldest, size = self._ended.popleft()
            self._ended_bytes, self._forgotten = self._ended_bytes - size, oldest.ended

    def _forget_lost(self) -> None:
        while oldest := next(iter(self._lost), None):
            if len(self._lost) <= MAX_LOST and self._now() < oldest.ended_at + UNSETTLED:
                return
            self._lost.discard(oldest)

    def _leave(self, write: Write) -> None:
        self.let_pass(write)
        self.held.pop(write, None)

    def _let_go(self, write: Write) -> None:
        write.change.shed()
        write.refusal = write.first_read = None
        if write.change.method != "POST":
            self._reads.pop(write.change.target)

    # Which writes there have been. With a `family`, those that cannot overlap it may be left out.

    def since(self, tick: float, family: str = "") -> Iterator[Write]:
        """Those that are open, and then those that ended after `tick`, the newest first."""
        ended = itertools.takewhile(lambda write: write.ended > tick, self._newest_first())
        return itertools.chain(self.open.near(family), ended)

    def recent(self) -> Iterator[Write]:
        oldest = self._now() - RECENT
        return itertools.takewhile(lambda write: write.ended_at > oldest, self._newest_first())

    def lost(self, family: str = "") -> list[Write]:
        self._forget_lost()
        return list(self._lost.near(family))

    def has_forgotten_since(self, tick: int) -> bool:
        return self._forgotten > tick

    def _newest_first(self) -> Iterator[Write]:
        return (write for write, _ in reversed(self._ended))

    # Whether a read can be believed.

    def is_unsettled(self, resource: ResourceId, asking: Write | None, since: int) -> bool:
        """Whether a read of it, made after the tick `since`, may be out of date."""
        age = self.deletion_age(resource)
        if (age is not None and age < UNSETTLED) or self.has_forgotten_since(since):
            return True
        lineage = {ancestor.key for ancestor in resource.lineage()}
        others = (other for other in (*self.since(since), *self.lost()) if other is not asking)
        return any(other.change.changes_any(lineage) for other in others)

    def deletion_age(self, resource: ResourceId) -> float | None:
        """Seconds since it or an ancestor was last deleted, which is 0 while that goes on."""
        lineage = {ancestor.key for ancestor in resource.lineage()}
        for write in self.open:
            if write.change.method == "DELETE" and write.change.target in lineage:
                return 0
        times = [at for key in lineage if (at := self._deleted.get(key)) is not None]
        return self._now() - max(times) if times else None
