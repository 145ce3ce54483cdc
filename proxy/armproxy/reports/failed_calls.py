"""Keeps a call that did not succeed until it is known whether a later try of it worked.

Clients retry much by themselves. A failure that a later try cured is no cause of a failed run, and
must not be shown as one.
"""

from collections import OrderedDict
from collections.abc import Callable, Hashable

from armproxy.reports.calls import Call, Tries

HELD_BYTES = 2 * 2**20
"""How many bytes of records the calls that wait for a later try may have between them."""
WORKED = ("succeeded", "absent")


class FailedCalls:
    def __init__(self, finished: Callable[[Call], None]) -> None:
        self.held: OrderedDict[str, Call] = OrderedDict()
        self._finished = finished
        self._held_bytes = 0
        self.last_tries: dict[str, dict[Hashable, Call]] = {}
        """By path, which rules out most calls at once."""

    def note_end(self, call: Call) -> None:
        """Call it in the log's order, as soon as a call has an outcome."""
        on_path = self.last_tries.get(call.first.path)
        has_worked = call.outcome in WORKED
        if call.tries or not call.request:
            return
        if has_worked and not on_path:
            return
        identity, start = _identity(call), call.span()[0]
        earlier = on_path.get(identity) if on_path else None
        if earlier and earlier.tries and _can_be_repeat(call, earlier):
            self._forget(earlier)
            earlier.repeated_at, tries = start, earlier.tries
            tries.count += 1
            if has_worked:
                tries.worked_at = start
            else:
                call.tries, earlier.is_superseded = tries, _adds_nothing(earlier, call)
        if not has_worked:
            call.tries = call.tries or Tries(start, 1)
            self.last_tries.setdefault(call.first.path, {})[identity] = call

    def hold(self, key: str, call: Call) -> None:
        if key in self.held:
            self._release(self.take(key))
        self.held[key] = call
        self._held_bytes += call.size
        while self._held_bytes > HELD_BYTES:
            self._release(self.take(next(iter(self.held))))

    def take(self, key: str) -> Call:
        call = self.held.pop(key)
        self._held_bytes -= call.size
        return call

    def end_runs(self, runs: set[str]) -> None:
        """A later try counts only within a run, so none will come for these."""
        for key in [key for key, call in self.held.items() if call.first.run in runs]:
            self._release(self.take(key))

    def close(self) -> None:
        while self.held:
            self._release(self.take(next(iter(self.held))))

    def _release(self, call: Call) -> None:
        self._forget(call)
        if call.tries and call.tries.worked_at is not None:
            call.outcome = "recovered"
            call.is_superseded = call.repeated_at != call.tries.worked_at
        self._finished(call)

    def _forget(self, call: Call) -> None:
        on_path, identity = self.last_tries.get(call.first.path, {}), _identity(call)
        if on_path.get(identity) is call:
            del on_path[identity]
            if not on_path:
                del self.last_tries[call.first.path]


def _identity(call: Call) -> Hashable:
    """Another body on the same path is another change, as when two resources edit one subnet."""
    request = call.request
    return request and (
        request.run,
        request.label,
        request.method,
        request.fingerprint or request.object_id,
    )


def _can_be_repeat(call: Call, earlier: Call) -> bool:
    """The first release wrote no fingerprint, and each POST to Graph can be for a new object."""
    assert call.request
    makes_new = call.request.method == "POST" and call.request.path.startswith(("/v1.0/", "/beta/"))
    return bool(call.request.fingerprint or earlier.throttled or not makes_new)


def _adds_nothing(earlier: Call, later: Call) -> bool:
    assert later.request
    codes = {call.error and call.error.code for call in (earlier, later)}
    was_only_throttled = earlier.throttled and not earlier.operation
    return bool(was_only_throttled or (later.request.fingerprint and len(codes) == 1))
