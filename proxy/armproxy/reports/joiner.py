"""Puts the records of one call together, in bounded memory."""

from collections import OrderedDict
from collections.abc import Callable

from armproxy.audit.records import CallRecord, Decision, Operation, Request
from armproxy.reports.calls import Call, throttled_in
from armproxy.reports.setbacks import WORKED, Setbacks

RECENT_BYTES = 2**17
"""How much of the log a finished call waits for more of its records."""
OPEN_BYTES = 8 * 2**20
"""How many bytes of records the calls that have not ended may have between them."""


class Joiner:
    """Hands each call to `finished` once no more of its records are expected."""

    def __init__(self, finished: Callable[[Call], None]) -> None:
        self.split = 0
        """Calls that were handed over before their end, for want of room."""
        self._finished = finished
        self._setbacks = Setbacks(finished)
        self._troubled = self._setbacks.last_tries
        # Calls are retired a batch at a time, which is much quicker than one by one.
        self._new: dict[str, Call] = {}
        self._old: dict[str, Call] = {}
        self._new_bytes = 0
        self._open: OrderedDict[str, Call] = OrderedDict()
        self._open_bytes = 0

    def add(self, record: CallRecord, size: int) -> None:
        key = record.operation or record.exchange
        call = self._new.get(key) or self._old.get(key)
        if type(record) is Request:
            if key != record.exchange:  # A poll. The operation's own record says how it went.
                if call := call or self._open.get(key) or self._setbacks.held.get(key):
                    call.throttled += throttled_in(record)
                    call.throttled_polls_ms += record.throttled_ms or 0
                return
            is_alone = not (call or record.operation or key in self._open)
            # Only a DELETE that looked finished can turn out to be an operation.
            if is_alone and record.method != "DELETE":
                call = Call(record, [], size)
                call.answer(record)
                if call.outcome == "succeeded" and record.path not in self._troubled:
                    self._finished(call)
                else:
                    self._setbacks.note_end(call)
                    self._retire(key, call)
                return
            call = call or self._renew(key, record)
            call.answer(record)
            if not call.is_open:
                self._setbacks.note_end(call)
        else:
            call = call or self._renew(key, record)
            if type(record) is Operation:
                call.end(record)
                self._setbacks.note_end(call)
            elif type(record) is Decision:
                call.decide(record)
        call.size += size
        self._new_bytes += size
        if self._new_bytes > RECENT_BYTES:
            self._retire_batch()

    def _renew(self, key: str, record: CallRecord) -> Call:
        if call := self._open.pop(key, None):
            self._open_bytes -= call.size
        else:
            call = self._setbacks.take(key) if key in self._setbacks.held else Call(record, [])
        self._new[key] = call
        return call

    def _retire(self, key: str, call: Call) -> None:
        if call.tries or call.outcome not in WORKED:
            self._setbacks.hold(key, call)
        else:
            self._finished(call)

    def _retire_batch(self) -> None:
        for key, call in self._old.items():
            if call.is_open:
                self._open[key] = call
                self._open_bytes += call.size
            else:
                self._retire(key, call)
        self._old, self._new, self._new_bytes = self._new, {}, 0
        while self._open_bytes > OPEN_BYTES:
            _, call = self._open.popitem(last=False)
            self._open_bytes -= call.size
            self.split += 1
            self._finished(call)

    def close(self) -> None:
        for calls in (self._open, self._old, self._new):
            for key, call in calls.items():
                self._retire(key, call)
        self._setbacks.close()
