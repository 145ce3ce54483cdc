"""`GET /metrics`. Every label has a few values, and none comes from a request's path."""

from collections.abc import Iterator
from typing import get_args

import prometheus_client as prometheus
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from armproxy.audit import records
from armproxy.engine.exchange import Exchange
from armproxy.sidecar.status import Status

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_LATENCY_BOUNDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60)
_WAITS = ("queue", "retry", "throttling")
_METHODS = frozenset({"GET", "HEAD", "OPTIONS", "PUT", "PATCH", "POST", "DELETE"})


class Metrics:
    def __init__(self) -> None:
        prometheus.disable_created_metrics()  # type: ignore[no-untyped-call]
        self._registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=self._registry)
        counter = self._counter
        self._requests = counter("requests", "Calls of clients.", "service", "method", "status")
        self._decisions = counter("decisions", "Decisions of rules.", "rule", "decision", "applied")
        self._operations = counter("operations", "Long-running operations that ended.", "outcome")
        self._rule_errors = counter("rule_errors", "Times that a rule raised or timed out.", "rule")
        self._reloads = counter("reloads", "Reloads of the settings.", "applied")
        self._waits = counter("waits", "Calls that waited in the proxy.", "kind")
        self._waited = counter("wait_seconds", "Time that calls waited in the proxy.", "kind")
        self._throttled = counter("throttled", "429s from Azure's rate limits.")
        self._latency = prometheus.Histogram(
            "armproxy_added_latency_seconds",
            "A call's time in the engine, without Azure's time and the waits.",
            buckets=_LATENCY_BOUNDS,
            registry=self._registry,
        )

    def count_call(self, exchange: Exchange, status: int | None, now: float) -> None:
        request, times = exchange.original, exchange.times
        method = request.method if request.method in _METHODS else "other"
        self._requests.labels(request.service, method, status or "none").inc()
        if times.throttled_replies:
            self._throttled.inc(times.throttled_replies)
        waits = times.queued, times.between_tries, times.throttled
        for kind, seconds in zip(_WAITS, waits, strict=True):
            if seconds > 0:
                self._waits.labels(kind).inc()
                self._waited.labels(kind).inc(seconds)
        self._latency.observe(now - exchange.arrived - times.upstream - sum(waits))

    def count_record(self, record: records.AnyRecord, size: int) -> None:
        if isinstance(record, records.Decision):
            self._decisions.labels(record.rule, record.decision, str(record.applied).lower()).inc()
        elif isinstance(record, records.Operation):
            self._operations.labels(record.outcome).inc()
        elif isinstance(record, records.RuleError):
            self._rule_errors.labels(record.rule).inc()
        elif isinstance(record, records.Reload):
            self._reloads.labels(str(record.applied).lower()).inc()

    def page(self, status: Status) -> bytes:
        # A counter that first appears with its first event shows no increase, so these start at 0.
        for counter, values in (
            (self._operations, get_args(records.Outcome)),
            (self._rule_errors, status.rules),
            (self._reloads, ("true", "false")),
            (self._waits, _WAITS),
            (self._waited, _WAITS),
        ):
            for value in values:
                counter.labels(value)
        return prometheus.generate_latest(self._registry) + prometheus.generate_latest(_Now(status))

    def _counter(self, name: str, text: str, *labels: str) -> prometheus.Counter:
        return prometheus.Counter(f"armproxy_{name}", text, labels, registry=self._registry)


class _Now(Collector):
    """What the status has counted already."""

    def __init__(self, status: Status) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        status = self._status
        yield CounterMetricFamily("armproxy_audit_failures", "Lost records.", status.lost_records)
        for name, text, value in (
            ("waiting_writes", "Writes that wait now.", status.waiting_count),
            ("open_operations", "Operations that have not ended.", status.operation_count),
            ("ca_expiry_timestamp_seconds", "When the CA expires.", status.ca_expires.timestamp()),
        ):
            yield GaugeMetricFamily(f"armproxy_{name}", text, value)
