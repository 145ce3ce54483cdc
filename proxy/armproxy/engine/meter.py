"""Plain counters behind `/metrics`. They are on the path of every call, so they take no lock."""

from bisect import bisect_left
from collections import Counter

from armproxy.audit import records
from armproxy.engine.exchange import Exchange

LATENCY_BOUNDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60)
WAITS = ("queue", "retry", "throttling")
_METHODS = frozenset({"GET", "HEAD", "OPTIONS", "PUT", "PATCH", "POST", "DELETE"})


class Meter:
    def __init__(self) -> None:
        self.calls: dict[tuple[str, str, int], int] = {}
        """By service, method and status, which is 0 where the client got none."""
        self.latencies = [0] * (len(LATENCY_BOUNDS) + 1)
        self.latency = 0.0
        self.waits = dict.fromkeys(WAITS, 0)
        self.waited = dict.fromkeys(WAITS, 0.0)
        self.throttled = 0
        self.decisions = Counter[tuple[str, str, bool]]()
        self.operations = Counter[str]()
        self.rule_errors = Counter[str]()
        self.reloads = Counter[bool]()

    def count_call(self, exchange: Exchange, status: int, now: float) -> None:
        request = exchange.original
        key = request.service, request.method if request.method in _METHODS else "other", status
        self.calls[key] = self.calls.get(key, 0) + 1
        added = now - exchange.arrived - exchange.upstream
        self.throttled += exchange.throttled
        if exchange.touched:
            waits = exchange.queued, exchange.paused, exchange.throttle_wait
            for kind, seconds in zip(WAITS, waits, strict=True):
                self.waits[kind] += seconds > 0
                self.waited[kind] += seconds
            added -= sum(waits)
        self.latency += added
        self.latencies[bisect_left(LATENCY_BOUNDS, added)] += 1

    def count_record(self, record: records.AnyRecord, size: int) -> None:
        if type(record) is records.Request:
            return
        if isinstance(record, records.Decision):
            self.decisions[record.rule, record.decision, record.applied] += 1
        elif isinstance(record, records.Operation):
            self.operations[record.outcome] += 1
        elif isinstance(record, records.RuleError):
            self.rule_errors[record.rule] += 1
        elif isinstance(record, records.Reload):
            self.reloads[record.applied] += 1
