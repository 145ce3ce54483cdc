"""The table of all writes: their transitions, queue keys and the reads that they rest on."""

import itertools
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from armproxy.api import Conflict, Memory, Request, ResourceId, Response, is_throttling
from armproxy.engine.writes import conflicts
from armproxy.engine.writes.conflicts import (
    LATER_WRITE,
    MAX_COMPARED,
    READS_KEPT,
    SOON,
    is_near,
    overwrites,
)
from armproxy.engine.writes.life import (
    ENDED,
    HOLDING,
    TRANSITIONS,
    UNSENT,
    Event,
    Patience,
    Risk,
    State,
    Write,
)
from armproxy.engine.writes.overwrites import (
    ABSENT,
    Body,
    Footprint,
    root_of,
    target_of,
)
from armproxy.ports import LONG_PAUSE

UNSETTLED = 600
"""Seconds for which Azure may still serve what was deleted, or work on a write that was lost."""
DELETION_KEPT = 1800
READ_KEPT = 600
MAX_READS = 1000
MAX_READ_BYTES = 32 * 2**10
MAX_RUNNING_BYTES = 64 * 2**20
MAX_ENDED_BYTES = 8 * 2**20
_NOTICEABLE = 0.05
_ENTRY_BYTES = 1000


@dataclass(slots=True)
class _Reading:
    """The latest reads of one target."""

    body: Body | None = None
    """None when it is not known, or a write has outdated it."""
    latest: tuple[int, Body] | None = None
    """The last that a client saw, and when that read began."""
    by_caller: dict[str, tuple[tuple[int, ...], bool]] = field(default_factory=dict)
    """When each caller's last few reads began, and whether the target then existed."""


class Writes:
    def __init__(self, now: Callable[[], float]) -> None:
        """`now` is monotonic."""
        self._now = now
        self.tick = itertools.count(1).__next__
        self._last_sent = 0
        self._has_delayed = self._has_refused = False
        self._undecided: dict[Write, None] = {}
        self._running: dict[str, dict[Write, None]] = {}
        """By the root of their target, since there can be thousands."""
        self._running_bytes = 0
        self._ended: deque[Write] = deque()
        self._ended_bytes = 0
        self._holders: dict[str, list[Write]] = {}
        self._queued: dict[Write, Callable[[], None]] = {}
        self._reads = Memory(now, MAX_READS)
        self._deleted = Memory(now)
        self._lost = Memory(now)
        self._awaiting_repeat = Memory(now, 100)
        self._refused = Memory(now, 1000)
        self._lingering = Memory(now, 1000)

    def __len__(self) -> int:
        """How many writes and keys are open."""
        return len(self._undecided) + sum(map(len, self._running.values())) + len(self._holders)

    def unsent(self) -> list[Write]:
        return [write for write in self._undecided if write.state in UNSENT]

    # A write's life.

    def arrive(self, request: Request, owner: Any) -> Write:
        write = Write(Footprint(request), request.caller.key, self.tick(), owner)
        footprint = write.footprint
        if reading := self._reads.get(footprint.target):
            write.reads, write.is_update = reading.by_caller.get(write.caller, ((), False))
            write.latest_read = reading.latest
        if self._has_refused:
            write.told = self._refused.get(_identity(write), 0)
        lost: Write | None = self._awaiting_repeat.get(footprint.target)
        if lost and _identity(write) == _identity(lost):
            # The proxy's 502 caused this try, so it is as old as the first.
            write.arrived, write.reads, write.risk = lost.arrived, lost.reads, Risk.CONCURRENT
            self._awaiting_repeat.pop(footprint.target)
        if footprint.method != "POST":
            self._lingering.pop(footprint.target)
        self._undecided[write] = None
        return write

    def note_delay(self, write: Write, seconds: float, *, has_waited: bool) -> None:
        """It came this long ago. Unless it has waited, all other calls stood still with it."""
        if seconds > (_NOTICEABLE if has_waited else LONG_PAUSE):
            write.risk = max(write.risk, Risk.DELAYED)

    def note_refusal(self, write: Write) -> None:
        """No client repeats a 400 by itself, so a repeat of this write is meant."""
        self._has_refused = True
        self._refused.set(_identity(write), self.tick(), UNSETTLED)

    def send(self, write: Write, request: Request | None = None) -> None:
        """`request` is what goes to Azure, if a rule has rewritten it."""
        if request:
            write.footprint = Footprint(request)
        write.sent = self._last_sent = self.tick()
        self._has_delayed |= write.risk > Risk.OVERTAKEN
        if reading := self._reads.get(write.footprint.target):
            write.before = reading.body
        self.step(write, Event.SEND)

    def accept(self, write: Write, owner: Any) -> None:
        """Azure has begun an operation for it."""
        write.owner, write.ended, write.ended_at = owner, math.inf, math.inf
        self._undecided.pop(write, None)
        self._running.setdefault(root_of(write.footprint.target), {})[write] = None
        write.target_before = write.latest_read = None
        if self._running_bytes > MAX_RUNNING_BYTES:
            write.footprint.body = write.before = None
        self._running_bytes += _size(write)
        self._lingering.pop(write.footprint.target)
        self._outdate_reads(write)
        self.step(write, Event.ACCEPT)

    def retry(self, write: Write, refusal: Response) -> None:
        write.risk = max(write.risk, self.risk_of_resending(refusal))
        self.step(write, Event.RETRY)

    def close(self, write: Write, reply: Response | None, *, lost: bool) -> None:
        """Its client is about to be answered. `reply` is Azure's to the last send, if any."""
        if write.state in UNSENT:
            self.step(write, Event.DROP)
        elif write.state is not State.SENT:
            return
        elif lost or (reply and (reply.status >= 500 or reply.status == 408)):
            if lost and self.invites_repeat(write):
                self._awaiting_repeat.set(write.footprint.target, write, SOON)
            self.step(write, Event.LOSE)
        elif reply and reply.ok:
            is_deletion = write.footprint.method == "DELETE" and not write.footprint.is_graph
            if is_deletion and not self._is_followed(write):
                self._lingering.set(write.footprint.target, (write.caller, write.owner), SOON)
            self.step(write, Event.FINISH)
        else:
            self.step(write, Event.DROP)

    def step(self, write: Write, event: Event) -> None:
        """Raises KeyError for an event that cannot happen in the write's state."""
        was, state = write.state, TRANSITIONS[write.state, event]
        write.state = state
        if was is State.SENT:
            write.replied = math.inf if state is State.PAUSED else self.tick()
        if was is State.QUEUED:
            del self._queued[write]
        if state in ENDED:
            self._end(write)
        if write.holds_keys and state not in HOLDING:
            self.release(write)
        elif self._queued and (write.holds_keys or state in ENDED):
            self._admit_waiters()

    def _end(self, write: Write) -> None:
        if write in self._undecided:
            del self._undecided[write]
        else:
            root = root_of(write.footprint.target)
            self._running_bytes -= _size(write)
            del self._running[root][write]
            if not self._running[root]:
                del self._running[root]
        write.ended, write.ended_at = self.tick(), self._now()
        write.owner = write.target_before = write.latest_read = None
        write.forgotten = ()
        footprint = write.footprint
        if write.state is State.VOID or (footprint.action and footprint.only_reads):
            return
        self._outdate_reads(write)
        if write.state is State.LOST:
            self._lost.set(footprint.target, True, UNSETTLED)
        if footprint.method == "DELETE":
            self._deleted.set(footprint.target, write.ended_at, DELETION_KEPT)
        self._ended.append(write)
        write.size = _size(write)
        self._ended_bytes += write.size
        while self._ended_bytes > MAX_ENDED_BYTES:
            self._forget(self._ended.popleft())

    def _forget(self, old: Write) -> None:
        self._ended_bytes -= old.size
        for write in self._undecided:
            if write.arrived > old.ended:
                break
            if len(write.forgotten) <= MAX_COMPARED and is_near(write, write.footprint, old):
                write.forgotten += (old,)

    def _is_followed(self, write: Write) -> bool:
        """Whether a later write to its target is open."""
        target = write.footprint.target
        others = self._open_around(target)
        return any(one.arrived > write.arrived and one.footprint.target == target for one in others)

    def _open_around(self, target: str) -> Iterator[Write]:
        """Some open writes, among them all that are at, above or below the target."""
        roots = (root, "") if (root := root_of(target)) else self._running
        return itertools.chain(self._undecided, *(self._running.get(one, ()) for one in roots))

    def lingering_deletion(self, read: Request) -> Any:
        """The owner of a DELETE that looked finished, if this read may show it to be running."""
        if read.method != "GET":
            return None
        caller, owner = self._lingering.get(read.key, (None, None))
        return owner if caller == read.caller.key else None

    def invites_repeat(self, write: Write) -> bool:
        """Whether a client may be led to send a lost write again, as it does after a 5xx."""
        footprint = write.footprint
        if footprint.method == "DELETE":
            return True
        is_update = write.is_update or write.before not in (None, ABSENT)
        return footprint.method == "PUT" and not (is_update or footprint.replaces_collection)

    # Reads, from which clients build their writes.

    def note_read(self, request: Request, response: Response, began: int | None = None) -> None:
        """`began` is the tick at which a client's read arrived, and None for the proxy's own."""
        if response.status not in (200, 404):
            return
        target, exists = target_of(request), response.status == 200
        reading: _Reading = self._reads.get(target) or _Reading()
        if began and len(reading.by_caller) < MAX_READS:
            earlier, _ = reading.by_caller.get(request.caller.key, ((), False))
            reading.by_caller[request.caller.key] = ((*earlier[-READS_KEPT:], began), exists)
        if "select=" not in request.target:
            reading.body = Body.of(response, MAX_READ_BYTES) if exists else ABSENT
            if began and reading.body:
                reading.latest = (began, reading.body)
        self._reads.set(target, reading, READ_KEPT)

    def _outdate_reads(self, write: Write) -> None:
        if reading := self._reads.get(write.footprint.target):
            reading.body = None

    # Queue keys.

    def holders(self, key: str) -> list[Write]:
        return self._holders.get(key, [])

    def blockers(self, write: Write) -> dict[Write, str]:
        """The writes that it has to wait for, each with the key that it holds."""
        held = {
            holder: key
            for key, waits in write.keys.items()
            for holder in self.holders(key)
            if waits and holder is not write and _blocks(holder, write.patience)
        }
        awaited = next((key for key, waits in write.keys.items() if waits), None)
        if awaited is not None and write.sent and write.patience is Patience.ALL:
            # The later write may yet fail, and then this one can still go.
            return dict.fromkeys(self._successors(write), awaited) | held
        return held

    def enqueue(self, write: Write, on_turn: Callable[[], None]) -> None:
        """`on_turn` is called once it has been given its keys."""
        self.step(write, Event.QUEUE)
        self._queued[write] = on_turn

    def take_keys(self, write: Write) -> None:
        """A write that goes out of turn holds its keys too, so a key can have several holders."""
        if write.state is State.QUEUED:
            self.step(write, Event.RESUME)
        if not write.holds_keys:
            write.holds_keys = True
            for key in write.keys:
                self._holders.setdefault(key, []).append(write)

    def release(self, write: Write) -> None:
        if not write.holds_keys:
            return
        write.holds_keys = False
        for key in write.keys:
            self._holders[key].remove(write)
            if not self._holders[key]:
                del self._holders[key]
        self._admit_waiters()

    def lose_patience(self, write: Write) -> None:
        write.patience = Patience(write.patience + 1)
        self._admit_waiters()

    def _admit_waiters(self) -> None:
        for write, on_turn in sorted(self._queued.items(), key=lambda pair: pair[0].arrived):
            if not self.blockers(write):
                self.take_keys(write)
                on_turn()

    # What a write would undo.

    @staticmethod
    def risk_of_resending(refusal: Response) -> Risk:
        """Neither throttling nor an object that is too new is a sign of another write."""
        is_unrelated = refusal.status in (403, 404) or is_throttling(refusal)
        return Risk.CONCURRENT if is_unrelated else Risk.STALE

    def is_unopposed(self, write: Write) -> bool:
        """Whether `conflict` would surely find nothing. This is quick."""
        undelayed = write.risk is Risk.OVERTAKEN and self._last_sent < write.arrived
        return undelayed and not (write.reads and self._has_delayed)

    def conflict(
        self, write: Write, footprint: Footprint, risk: Risk, *, in_flight: bool = True
    ) -> Conflict | None:
        """What sending it now would undo. `in_flight` counts writes that Azure may yet refuse."""
        near = self._near(write, footprint, risk)
        return conflicts.first(write, footprint, risk, near, self._now(), in_flight=in_flight)

    def is_racing(self, write: Write) -> bool:
        """Whether a short delay could carry it past an open write, for which Azure refuses it now.

        The proxy learns late of an operation's end, so `conflict` would not see that happen.
        """
        target = write.footprint.target
        return write.risk < Risk.CONCURRENT and any(
            other is not write and f"{other.footprint.target}/".startswith(f"{target}/")
            for other in self._open_around(target)
        )

    def why_yield(self, write: Write) -> str | None:
        """A refused write gives way to a later one that would be refused if it were sent again."""
        return LATER_WRITE if self._successors(write) else None

    def _successors(self, write: Write) -> list[Write]:
        return [
            other
            for other in self._undecided
            if other.arrived > write.arrived
            and other.footprint.target == write.footprint.target
            and overwrites(other, other.footprint, write)
        ]

    def _near(self, write: Write, footprint: Footprint, risk: Risk) -> Iterator[Write]:
        """The writes at, above and below its target that are open, or ended lately."""
        since = min((*write.reads, write.arrived))
        oldest = self._now() - UNSETTLED if risk is Risk.STALE else math.inf
        ended: Iterable[Write] = itertools.takewhile(
            lambda other: other.ended > since or other.ended_at > oldest,
            reversed(self._ended),
        )
        for other in itertools.chain(
            self._open_around(footprint.target), ended, reversed(write.forgotten)
        ):
            if other is not write and is_near(write, footprint, other):
                yield other

    # Whether a read can be believed.

    def is_unsettled(self, resource: ResourceId, asking: Write | None, since: int) -> bool:
        """Whether a read of it, made after the tick `since`, may be out of date."""
        lineage = {ancestor.key for ancestor in resource.lineage()}
        ended = itertools.takewhile(lambda other: other.ended > since, reversed(self._ended))
        age = self.deletion_age(resource)
        return (
            (age is not None and age < UNSETTLED)
            or any(map(self._lost.get, lineage))
            or any(
                other is not asking and other.footprint.target in lineage
                for other in itertools.chain(
                    self._open_around(resource.key), ended, asking.forgotten if asking else ()
                )
            )
        )

    def deletion_age(self, resource: ResourceId) -> float | None:
        """Seconds since it or an ancestor was last deleted, which is 0 while that goes on."""
        lineage = {ancestor.key for ancestor in resource.lineage()}
        for write in self._open_around(resource.key):
            if write.footprint.method == "DELETE" and write.footprint.target in lineage:
                return 0
        times = [at for key in lineage if (at := self._deleted.get(key)) is not None]
        return self._now() - max(times) if times else None


def _size(write: Write) -> int:
    body, before = write.footprint.body or ABSENT, write.before or ABSENT
    return _ENTRY_BYTES + len(body.data) + len(before.data)


def _blocks(holder: Write, patience: Patience) -> bool:
    if holder.state is not State.RUNNING:
        return patience < Patience.NONE
    is_late = holder.patience > Patience.ALL
    return patience is Patience.ALL or (is_late and patience is Patience.LATECOMERS)


def _identity(write: Write) -> tuple[str, str, str, int]:
    return write.caller, write.footprint.method, write.footprint.target, hash(write.footprint.body)
