"""When a write may wait, or be sent again.

A body is built from what its client read earlier, so one that lands late can undo a change that
was made meanwhile. A write may therefore wait only while all four of these hold:

1. No other write overlaps it: none since it arrived, and none that was open then.
2. Its target is at rest, and is the same as when the wait began.
3. After a busy refusal, it removes no stored entry.
4. It is not an action whose identical twin has an unknown outcome.

The test is made when the wait begins and again before each send, whichever rule asked for the wait.
Doubt costs a repair and never a refusal: the write is sent at once, or gets Azure's own error.

Each clause gives the reason why it fails, in words that are safe to log, or None.
"""

from armproxy.api import Request, Response, effects
from armproxy.engine.writes.table import State, Write, Writes

_SHOWS_NOTHING = (400, 403, 404, 405)
"""Statuses of a read that will not change by asking again. Not every target has a GET."""


def against_other_writes(write: Write, request: Request, writes: Writes) -> str | None:
    """The clauses that need no read."""
    if effects.only_reads(request):
        return None
    overlap = None if effects.has_etag(request) else overlapping_write(write, writes)
    return overlap or unknown_twin(write, writes)


def needs_read(request: Request) -> bool:
    """Azure itself checks an ETag, and what replaces nothing can undo nothing."""
    is_harmless = effects.only_reads(request) or effects.replaces_nothing(request)
    return not (is_harmless or effects.has_etag(request))


def against_target(write: Write, request: Request, stored: Response | None) -> str | None:
    """The clauses that need a read. `stored` is the latest, or None if it failed."""
    if stored is None or stored.status not in (200, *_SHOWS_NOTHING):
        return "its target could not be read, to see whether somebody else is changing it"
    return unsteady_target(write, request, stored) or removed_entry(write, request, stored)


def overlapping_write(write: Write, writes: Writes) -> str | None:
    """Clause 1."""
    if writes.has_forgotten_since(write.arrived):
        return "too many writes have passed meanwhile to check them all"
    # The sender may not have seen a recent change of another identity either.
    strangers = (other for other in writes.recent() if other.caller != write.caller)
    family = write.change.family
    for other in (*writes.since(write.arrived, family), *writes.lost(family), *strangers):
        if write.overlaps(other) and not (_gives_way(other, write) or _is_awaited(other, write)):
            which = "a later write" if other.arrived > write.arrived else "another write"
            return f"it could undo {which} to the same resource ({other.change})"
    return None


def unsteady_target(write: Write, request: Request, stored: Response) -> str | None:
    """Clause 2. A read during an operation already shows its change, so a second cannot tell."""
    if stored.ok and not effects.is_at_rest(stored.json):
        return "another operation is changing its target"
    if write.first_read and write.first_read.ok and stored.status not in (200, 404):
        return "its target can no longer be read"
    return changed_target(write, request, stored)


def changed_target(write: Write, request: Request, stored: Response) -> str | None:
    """The part of clause 2 that is no doubt: two reads show a change that it would undo."""
    first = write.first_read or stored
    if first.ok and stored.ok:
        is_changed = bool(effects.changed_fields(request, first.json, stored.json))
        return "its target has changed while it waited" if is_changed else None
    # Only a PUT can bring back what has gone.
    if first.ok and stored.status == 404 and request.method == "PUT":
        return "its target was deleted while it waited"
    # A write that was itself answered with 404 has waited for just this.
    was_awaited = request.method != "PUT" and write.refusal and write.refusal.status == 404
    if first.status == 404 and stored.ok and not was_awaited:
        return "somebody else made its target while it waited"
    return None


def removed_entry(write: Write, request: Request, stored: Response) -> str | None:
    """Clause 3. The write that made Azure busy may have landed before the first read."""
    if not (write.met_busy and stored.ok):
        return None
    is_known = effects.is_known_type(request.type or "")
    for removal in effects.removed_entries(request, stored.json):
        if removal.is_sure or not is_known:
            return "it would remove an entry that the other write may just have added"
    return None


def unknown_twin(write: Write, writes: Writes) -> str | None:
    """Clause 4. The client's repeat is refused as busy just because its first try is running."""
    if any(write.change.is_twin_of(other.change) for other in writes.lost(write.change.family)):
        return "the same action was sent before, and may have run"
    return None


def _gives_way(other: Write, write: Write) -> bool:
    """A refused write has had no effect, and of two that were refused the later one goes."""
    return other.state is State.REFUSED and other.arrived < write.arrived


def _is_awaited(other: Write, write: Write) -> bool:
    """Azure said that the parent is not there yet, and the other write is making it."""
    is_above = write.change.target.startswith(f"{other.change.target}/")
    is_missing = write.refusal is not None and write.refusal.status == 404
    return is_missing and is_above and other.change.method == "PUT"
