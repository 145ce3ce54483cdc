"""Whether a write would undo another, judged by what its sender can have seen."""

from collections.abc import Iterable, Iterator
from enum import Enum, auto

from armproxy.api import Conflict
from armproxy.engine.writes.life import ENDED, UNSENT, Risk, State, Write
from armproxy.engine.writes.overwrites import ABSENT, WHOLE_COLLECTION, Footprint

SOON = 120
"""Seconds within which a client writes after its read, repeats a write, or polls a deletion."""
AT_ONCE = 15
"""Seconds within which a client writes what it has read, unless it has had to wait."""
READS_KEPT = 15
MAX_COMPARED = 100
_LOOK_BACK = 3
LATER_WRITE = "a later write to the same resource has arrived"


class _Standing(Enum):
    """How another write stands to the one at hand."""

    UNSEEN = auto()
    """The sender cannot have known how it ended, so none of its change may be replaced."""
    DOUBTFUL = auto()
    """The sender may have known, so only putting back what it changed is a sign of an old body."""


def first(
    write: Write,
    footprint: Footprint,
    risk: Risk,
    near: Iterable[Write],
    now: float,
    *,
    in_flight: bool,
) -> Conflict | None:
    """`near` has the open writes, and then the ended ones from the newest to the oldest."""
    others = (
        (other, standing)
        for other in _lasting(near)
        if not (footprint.method == other.footprint.method == "DELETE")
        if other.state not in UNSENT and (in_flight or other.state is not State.SENT)
        if (standing := _standing(write, other, risk, now))
    )
    landed: list[Footprint] = []
    for compared, (other, standing) in enumerate(others):
        if _has_seen(write, footprint, other):
            continue
        is_too_many = compared > MAX_COMPARED
        if standing is _Standing.UNSEEN:
            undoes = is_too_many or overwrites(write, footprint, other)
        else:
            undoes = not is_too_many and _reverts(write, footprint, other, landed[-_LOOK_BACK:])
        if undoes:
            before = other.before.document if other.before else None
            return Conflict(_why(write, footprint, other), other.footprint.document, before)
        if other.state is State.DONE:
            landed.append(other.footprint)
    return None


def _standing(write: Write, other: Write, risk: Risk, now: float) -> _Standing | None:
    """None when the proxy has no part in what the one does to the other."""
    mine, theirs = write.footprint, other.footprint
    # An action is built from no read, and a DELETE asks for all to go, whatever was read.
    if mine.method == "POST" or (mine.method == "DELETE" and theirs.method == "POST"):
        return _Standing.UNSEEN if other.arrived > write.arrived else None
    is_open = other.ended > write.arrived
    if other.sent > write.arrived or (is_open and risk >= Risk.CONCURRENT):
        return _Standing.UNSEEN
    if is_open and risk is Risk.DELAYED and other.state in ENDED:
        return _Standing.UNSEEN
    if mine.method == "DELETE":
        return None
    is_own, age = other.caller == write.caller, now - other.ended_at
    read_before = bool(write.reads) and write.reads[-1] < other.ended
    if risk is Risk.STALE and read_before and not is_own:
        return _Standing.UNSEEN
    if other.risk > Risk.OVERTAKEN and age < SOON and (standing := _by_reads(write, other, age)):
        return standing
    return _Standing.DOUBTFUL if risk is Risk.STALE and (read_before or age < SOON) else None


def _is_alias(write: Write, footprint: Footprint, other: Write) -> bool:
    """Graph names an object by its ID or by another key, and only a shared queue key links them."""
    mine, theirs = footprint, other.footprint
    name_objects = mine.target.startswith("graph") and theirs.target.startswith("graph")
    if not (name_objects and mine.type == theirs.type):
        return False
    if mine.target.partition("/")[0] == theirs.target.partition("/")[0]:
        return False
    return not (write.keys and other.keys) or not write.keys.keys().isdisjoint(other.keys)


def is_near(write: Write, footprint: Footprint, other: Write) -> bool:
    mine, theirs = footprint.target, other.footprint.target
    return mine.startswith(theirs) or theirs.startswith(mine) or _is_alias(write, footprint, other)


def overwrites(write: Write, footprint: Footprint, other: Write) -> bool:
    same = _is_alias(write, footprint, other)
    return footprint.overwrites(other.footprint, other.before, is_update=write.is_update, same=same)


def _by_reads(write: Write, delayed: Write, age: float) -> _Standing | None:
    """Whether the proxy, by delaying the other, may have kept its change from this one's read."""
    mine, theirs, reads = write.footprint, delayed.footprint, write.reads
    if not reads:
        return None
    was_held, is_at_once = delayed.risk >= Risk.CONCURRENT, age < AT_ONCE
    # A client that waits for a reply reads nothing, so these reads are another client's.
    meanwhile = [read for read in reads if delayed.arrived < read < delayed.replied]
    is_copy = not mine.is_comparable(theirs) and (mine.echoes_read or mine.replaces_collection)
    is_old = reads[-1] < delayed.ended and (is_copy or delayed.caller != write.caller)
    if reads[-1] in meanwhile or (is_old and (was_held or is_at_once)):
        return _Standing.UNSEEN
    # A write that comes while the other is open, with no read since, is likely another client's.
    is_unread = reads[-1] < delayed.arrived and write.arrived < delayed.ended
    may_be_old = reads[0] < delayed.ended and (was_held or is_unread or theirs.method == "DELETE")
    return _Standing.DOUBTFUL if is_at_once and (meanwhile or may_be_old) else None


def _lasting(newest_first: Iterable[Write]) -> Iterator[Write]:
    """Leaves out what a later deletion took away, and a deletion of what was made again."""
    deleted: tuple[str, ...] = ()
    made = set()
    for other in newest_first:
        method, target = other.footprint.method, other.footprint.target
        is_moot = f"{target}/".startswith(deleted) or (method == "DELETE" and target in made)
        if not (is_moot and other.state in ENDED):
            yield other
        if other.state is State.DONE and method == "DELETE":
            deleted += (f"{target}/",)
        elif other.state is State.DONE and method == "PUT":
            made.add(target)


def _has_seen(write: Write, footprint: Footprint, other: Write) -> bool:
    """Whether there is proof that its sender knew how the other ended."""
    read = write.latest_read
    has_all_reads = 0 < len(write.reads) <= READS_KEPT
    if (
        has_all_reads
        and other.ended < write.reads[0]
        and other.footprint.target == footprint.target
    ):
        return True
    is_built_since = read and other.ended < read[0] and footprint.has_version_of(read[1])
    return other.ended < write.told or bool(is_built_since)


def _reverts(write: Write, footprint: Footprint, other: Write, later: Iterable[Footprint]) -> bool:
    """Whether its body shows signs of having been built before the other ended."""
    theirs, read = other.footprint, write.latest_read
    if footprint.is_comparable(theirs) and other.before:
        return footprint.reverts(theirs, other.before, later)
    is_child = not footprint.is_graph and theirs.target.startswith(f"{footprint.target}/")
    parents = (one for one in later if is_child and one.target == footprint.target)
    if any(parent.overwrites(theirs, other.before, is_update=True) for parent in parents):
        return False  # The change is gone already.
    # A read of a parent need not show its children.
    shows_it = read and read[1] is not ABSENT and other.ended < read[0] and not is_child
    if read and shows_it and footprint.is_one_change_from(read[1]):
        return False
    was_read_before = bool(write.reads) and write.reads[0] < other.ended
    is_copy = footprint.echoes_read or footprint.is_graph or footprint.is_comparable(theirs)
    may_be_older = (was_read_before and (is_copy or is_child)) or (
        is_child and footprint.replaces_collection
    )
    return may_be_older and overwrites(write, footprint, other)


def _why(write: Write, footprint: Footprint, other: Write) -> str:
    theirs = other.footprint
    if theirs.target == footprint.target and other.arrived > write.arrived:
        why = LATER_WRITE
    elif footprint.replaces_collection:
        why = WHOLE_COLLECTION
    else:
        why = "it would undo another write to the same resource, which its sender may not have seen"
    return f"{why} ({theirs.method} {'/'.join(theirs.target.split('/')[-2:])})"
