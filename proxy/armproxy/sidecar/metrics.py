"""`GET /metrics`. Every label has a few values, and none comes from a request's path."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any, get_args

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from armproxy.audit.records import Outcome
from armproxy.engine.meter import LATENCY_BOUNDS, Meter
from armproxy.sidecar.status import Status

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


def exposition(meter: Meter, status: Status) -> bytes:
    registry = CollectorRegistry()
    registry.register(_Collector(meter, status))
    ProcessCollector(registry=registry)
    return generate_latest(registry)


class _Collector(Collector):
    def __init__(self, meter: Meter, status: Status) -> None:
        self._meter, self._status = meter, status

    def collect(self) -> Iterator[Metric]:
        meter, status = self._meter, self._status
        calls = {(*key[:2], key[2] or "none"): count for key, count in meter.calls.items()}
        yield _counter("requests", "Calls of clients.", ("service", "method", "status"), calls)
        labels = ("rule", "decision", "applied")
        decisions = {(*key[:2], _word(key[2])): n for key, n in meter.decisions.items()}
        yield _counter("decisions", "Decisions of rules.", labels, decisions)
        # A counter that first appears with its first event shows no increase, so these start at 0.
        outcomes = {(outcome,): meter.operations[outcome] for outcome in get_args(Outcome)}
        yield _counter("operations", "Long-running operations that ended.", ["outcome"], outcomes)
        errors = {(rule,): meter.rule_errors[rule] for rule in (*status.rules, *meter.rule_errors)}
        yield _counter("rule_errors", "Times that a rule raised or timed out.", ["rule"], errors)
        reloads = {(_word(applied),): meter.reloads[applied] for applied in (True, False)}
        yield _counter("reloads", "Reloads of the settings.", ["applied"], reloads)
        for name, text, values in (
            ("waits", "Calls that waited in the proxy.", meter.waits),
            ("wait_seconds", "Time that calls waited in the proxy.", meter.waited),
        ):
            yield _counter(name, text, ["kind"], {(kind,): n for kind, n in values.items()})
        yield _counter("throttled", "429s from Azure's rate limits.", (), {(): meter.throttled})
        yield _counter("audit_failures", "Records that were lost.", (), {(): status.lost_records})
        for name, text, value in (
            ("waiting_writes", "Writes that wait now.", status.waiting_count),
            ("open_operations", "Operations that have not ended.", status.operation_count),
            ("ca_expiry_timestamp_seconds", "When the CA expires.", status.ca_expires.timestamp()),
        ):
            yield GaugeMetricFamily(f"armproxy_{name}", text, value)
        bounds = [*map(str, LATENCY_BOUNDS), "+Inf"]
        yield HistogramMetricFamily(
            "armproxy_added_latency_seconds",
            "A call's time in the engine, without Azure's time and the waits.",
            list(zip(bounds, accumulate(meter.latencies), strict=True)),
            meter.latency,
        )


def _word(truth: bool) -> str:
    return str(truth).lower()


def _counter(name: str, text: str, labels: Sequence[str], values: Mapping[Any, float]) -> Metric:
    family = CounterMetricFamily(f"armproxy_{name}", text, labels=labels)
    for key, value in values.items():
        family.add_metric([str(part) for part in key], value)
    return family
