"""Puts the records of one call together, in bounded memory.

A call's records lie apart in the log, and a log can be larger than memory. So a call is kept only
while more of its records can come, and is then handed on to be counted.
"""

from collections import OrderedDict
from collections.abc import Iterable

from armproxy.audit.records import AnyRecord, CallRecord, Decision, Operation, Request, Settled
from armproxy.reports.calls import Call, throttled_in
from armproxy.reports.failed_calls import WORKED, FailedCalls

RECENT_BYTES = 2**17
"""How much of the log a finished call waits for more of its records."""
OPEN_BYTES = 8 * 2**20
"""How many bytes of records the calls that have not ended may have between them."""
_MAX_STOPS = 1000
"""Only the records of calls retire a batch, and a log can hold any number of runs with none."""


class CallGrouper:
    """A call is finished once no more of its records are expected."""

    def __init__(self) -> None:
        self.split = 0
        """Calls that were handed over before their end, for want of room."""
        self._finished: list[Call] = []
        self._failed_calls = FailedCalls(self._finished.append)
        # Calls are retired a batch at a time, which is much quicker than one by one.
        self._new: dict[str, Call] = {}
        self._old: dict[str, Call] = {}
        self._new_bytes = 0
        self._new_stops: set[str] = set()
        self._old_stops: set[str] = set()
        self._open: OrderedDict[str, Call] = OrderedDict()
        self._open_bytes = 0

    def join(self, sized: Iterable[tuple[AnyRecord, int]]) -> list[AnyRecord]:
        """Takes the records of calls, each with its size, and gives the others back."""
        others: list[AnyRecord] = []
        new, old, failed_calls = self._new, self._old, self._failed_calls
        troubled, new_bytes = failed_calls.last_tries, self._new_bytes
        for record, size in sized:
            if type(record) is Request:
                key = record.operation or record.exchange
                call = new.get(key) or old.get(key)
                if key != record.exchange:  # A poll. The operation's own record says how it went.
                    if call := call or self._open.get(key) or failed_calls.held.get(key):
                        call.throttled += throttled_in(record)
                        call.throttled_polls_ms += record.throttled_ms or 0
                    continue
                is_alone = not (call or record.operation or record.settling or key in self._open)
                # Only a DELETE that looked finished can turn out to be an operation.
                if is_alone and record.method != "DELETE":
                    call = Call(record, [], size)
                    call.answer(record)
                    if call.outcome == "succeeded" and record.path not in troubled:
                        self._finished.append(call)
                    else:
                        failed_calls.note_end(call)
                        self._retire(key, call)
                    continue
                call = call or self._renew(key, record)
                call.answer(record)
                if not call.is_open:
                    failed_calls.note_end(call)
            elif isinstance(record, CallRecord):
                key = record.operation or record.exchange
                call = new.get(key) or old.get(key) or self._renew(key, record)
                if type(record) is Operation:
                    call.end(record)
                    failed_calls.note_end(call)
                elif type(record) is Settled:
                    call.settle(record)
                elif type(record) is Decision:
                    call.decide(record)
            else:
                others.append(record)
                continue
            call.size += size
            new_bytes += size
            if new_bytes > RECENT_BYTES:
                self._retire_batch()
                new, old, new_bytes = self._new, self._old, 0
        self._new_bytes = new_bytes
        return others

    def end_run(self, run: str) -> None:
        """Its failures need not wait for a later try, which makes room and saves time."""
        if len(self._new_stops) < _MAX_STOPS:
            self._new_stops.add(run)

    def take_finished(self) -> list[Call]:
        finished = self._finished.copy()
        self._finished.clear()
        return finished

    def _renew(self, key: str, record: CallRecord) -> Call:
        if call := self._open.pop(key, None):
            self._open_bytes -= call.size
        else:
            call = (
                self._failed_calls.take(key) if key in self._failed_calls.held else Call(record, [])
            )
        self._new[key] = call
        return call

    def _retire(self, key: str, call: Call) -> None:
        if call.tries or call.outcome not in WORKED:
            self._failed_calls.hold(key, call)
        else:
            self._finished.append(call)

    def _retire_batch(self) -> None:
        for key, call in self._old.items():
            if call.is_open or call.is_settling:
                self._open[key] = call
                self._open_bytes += call.size
            else:
                self._retire(key, call)
        if self._old_stops:  # The last calls of these runs have just been retired.
            self._failed_calls.end_runs(self._old_stops)
        self._old, self._new = self._new, {}
        self._old_stops, self._new_stops = self._new_stops, set()
        while self._open_bytes > OPEN_BYTES:
            _, call = self._open.popitem(last=False)
            self._open_bytes -= call.size
            self.split += call.is_open
            self._finished.append(call)

    def close(self) -> None:
        for calls in (self._open, self._old, self._new):
            for key, call in calls.items():
                self._retire(key, call)
        self._failed_calls.close()
