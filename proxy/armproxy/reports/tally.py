"""Counts every call that the filters pick, and keeps a bounded number of them to show."""

import heapq
import itertools
import math
from collections import Counter
from datetime import datetime
from operator import attrgetter
from typing import Any

from msgspec.structs import replace

from armproxy.audit.records import CallRecord, Request
from armproxy.reports import entries, model, reading
from armproxy.reports.bounded import MAX_GROUPS, OTHER, Latest, Spans, TimeByName
from armproxy.reports.calls import Call, Repeated, seconds_of
from armproxy.reports.failed_calls import WORKED
from armproxy.reports.filters import Filters
from armproxy.reports.resources import Written

MAX_WRITES = 5000
_SLOWEST = 10
_TYPES_SHOWN = 15
_DECISIONS_KEPT = 8
_START = attrgetter("start")
_PATH, _TIME = attrgetter("path"), attrgetter("time")
_HOLDS = ("queue", "retry")

_Decided = tuple[Repeated, tuple[str, str], model.Outcome]


class Tally:
    def __init__(self, filters: Filters, limit: int, rows: int) -> None:
        self.totals = model.Totals()
        self._filters = filters
        self._start, self._end = math.inf, -math.inf
        self._outcomes, self._operation_outcomes = Counter[str](), Counter[str]()
        self._by_rule: dict[tuple[str, str, bool], int] = {}
        self._by_type, self._held = TimeByName(), TimeByName()
        self._throttled, self._queued, self._paused = Spans(), Spans(), Spans()
        self._slowest: list[tuple[float, int, Call]] = []
        self._denials: dict[tuple[str, str, str | None], model.Denied] = {}
        self._denials_left_out = 0
        self._limit = limit
        self._changes, self._notes = Latest[_Decided](limit), Latest[_Decided](limit)
        self._failures, self._recovered = Latest[Call](limit), Latest[Call](limit)
        self._timeline, self._abandoned = Latest[Call](limit), Latest[Call](limit)
        self.writes = Latest[Written](MAX_WRITES)
        self._rows, self._has_rows = Latest[entries.BareRow](rows), bool(rows)
        self._lists: dict[str, Latest[Any]] = {
            "changes": self._changes,
            "notes": self._notes,
            "failures": self._failures,
            "recovered": self._recovered,
            "abandoned": self._abandoned,
            "resources": self.writes,
            "timeline": self._timeline,
            "calls": self._rows,
        }

    def count(self, calls: list[Call]) -> None:
        """A short loop for each figure runs faster than one long step for each call."""
        if self._filters.given:
            calls = list(filter(self._filters.covers_call, calls))
        if not calls:
            return
        subjects = [call.subject for call in calls]
        ends = list(map(_TIME, subjects))
        self._count_time(calls, subjects, ends)
        self._count_outcomes(calls)
        for call, end in zip(calls, ends, strict=True):
            held = call.decisions and self._count_decisions(call, end)
            if call.operation or held:
                self._timeline.add(end, call)
            if call.outcome == "succeeded" and call.request and call.request.method != "GET":
                self.writes.add(end, Written(call.request, round(call.span()[1], 3)))
            if call.is_abandoned:
                self._abandoned.add(end, call)
            if call.outcome not in WORKED:
                self._count_failure(call, end)
            if call.request and _has_waited(call, call.request):
                self._count_waits(call, call.request)
        if self._has_rows:
            self._rows.add_all(ends, map(entries.bare_row, calls))

    def _count_time(
        self, calls: list[Call], subjects: list[CallRecord], ends: list[datetime]
    ) -> None:
        durations = seconds_of(subjects)
        first_end, longest = min(ends), max(durations)
        self._end = max(self._end, max(ends).timestamp())
        if first_end.timestamp() - longest < self._start:
            self._start = min(self._start, *(call.span()[0] for call in calls))
        for kind, seconds in zip(map(_kind_of, map(_PATH, subjects)), durations, strict=True):
            self._by_type.add(kind, seconds)
        slowest = self._slowest
        if len(slowest) < _SLOWEST or longest > slowest[0][0]:
            for timed in zip(durations, itertools.count(self.totals.calls), calls):
                if len(slowest) < _SLOWEST:
                    heapq.heappush(slowest, timed)
                elif timed[0] > slowest[0][0]:
                    heapq.heapreplace(slowest, timed)

    def _count_outcomes(self, calls: list[Call]) -> None:
        operations = [call.operation for call in calls if call.operation]
        self.totals.calls += len(calls)
        self.totals.operations += len(operations)
        self.totals.saved_seconds += sum([one.saved_ms or 0 for one in operations]) / 1000
        self._outcomes.update([call.outcome for call in calls])
        self._operation_outcomes.update([one.outcome for one in operations])

    def _count_failure(self, call: Call, end: datetime) -> None:
        if call.is_superseded:
            return
        if call.outcome == "recovered":
            self._recovered.add(end, call)
            return
        self._failures.add(end, call)
        caller = call.request.object_id if call.request else None
        for denial in entries.denials_of(call):
            key = denial.action.lower(), (denial.scope or "").lower(), caller
            if key not in self._denials:
                self._denials[key] = model.Denied(
                    denial.action,
                    denial.scope,
                    denial.linked,
                    caller,
                    0,
                    entries.scope_to_grant(call, denial),
                )
            self._denials[key].calls += 1
            if len(self._denials) > self._limit:
                del self._denials[next(iter(self._denials))]
                self._denials_left_out += 1

    def _count_waits(self, call: Call, request: Request) -> None:
        start, _ = call.span()
        replied = start + request.duration_ms / 1000
        self.totals.throttled += call.throttled
        if call.throttled and request.status == 429:
            self._throttled.add(start, call.repeated_at or replied)
        if request.throttled_ms:
            self._throttled.add(replied - request.throttled_ms / 1000, replied)
        if call.throttled_polls_ms:
            self._throttled.add(replied, replied + call.throttled_polls_ms / 1000)
        if request.queued_ms:
            self._queued.add(start, start + request.queued_ms / 1000)
        if request.retry_wait_ms:
            self._paused.add(replied - request.retry_wait_ms / 1000, replied)

    def _count_decisions(self, call: Call, end: datetime) -> bool:
        """Whether a rule made the call wait."""
        totals, wanted, subject = self.totals, self._filters.rules, call.subject
        holders, was_rescued = set(), False
        for seen in call.decisions:
            record = seen.decision
            if wanted and record.rule not in wanted:
                continue
            key = (record.rule, record.decision, record.applied)
            if key not in self._by_rule and len(self._by_rule) >= MAX_GROUPS:
                key = (OTHER, OTHER, record.applied)
            self._by_rule[key] = self._by_rule.get(key, 0) + seen.times
            kept = (seen, (subject.method, subject.path), call.outcome)
            if record.decision == "note":
                totals.notes += seen.times
                self._notes.add(end, kept)
                continue
            self._changes.add(end, kept)
            if not record.applied:
                totals.changes_not_applied += seen.times
                continue
            totals.changes += seen.times
            was_rescued |= entries.overcomes_error(record)
            if record.decision in _HOLDS:
                holders.add(record.rule)
        for rule in holders:
            self._held.add(rule, max(call.request.duration_ms, 0) / 1000 if call.request else 0)
        if was_rescued and call.outcome in WORKED:
            self._recovered.add(end, call)
        # The call itself may be kept, and its notes come last.
        del call.decisions[:-_DECISIONS_KEPT]
        if call.size > reading.SMALL_LINE_BYTES:
            call.decisions = [Repeated(replace(one.decision, changes=())) for one in call.decisions]
        return bool(holders)

    def report(self) -> model.Report:
        """The part of a report that is about calls."""
        totals, by_type = self.totals, self._by_type.longest_first()
        totals.outcomes = dict(self._outcomes)
        totals.operation_outcomes = dict(self._operation_outcomes)
        totals.throttled_seconds = self._throttled.seconds()
        totals.saved_seconds = round(totals.saved_seconds, 3)
        totals.queued_seconds = self._queued.seconds()
        totals.retry_wait_seconds = self._paused.seconds()
        changes, notes = (
            sorted((entries.decision_entry(*one) for one in kept.drain()), key=lambda d: d.time)
            for kept in (self._changes, self._notes)
        )
        failures, abandoned, recovered, timeline = (
            sorted(map(entries.call_entry, kept.drain()), key=_START)
            for kept in (self._failures, self._abandoned, self._recovered, self._timeline)
        )
        return model.Report(
            start=entries.moment(self._start) if totals.calls else None,
            end=entries.moment(self._end) if totals.calls else None,
            totals=totals,
            by_rule=[model.RuleCount(*key, count) for key, count in sorted(self._by_rule.items())],
            changes=changes,
            notes=notes,
            denials=list(self._denials.values()),
            failures=failures,
            abandoned=abandoned,
            recovered=recovered,
            time_by_type=by_type[:_TYPES_SHOWN],
            time_held_by_rule=self._held.longest_first(),
            slowest=[entries.call_entry(one[2]) for one in sorted(self._slowest, reverse=True)],
            timeline=timeline,
            calls=sorted(map(entries.row_entry, self._rows.drain()), key=_START),
            left_out={name: kept.left_out for name, kept in self._lists.items()}
            | {"denials": self._denials_left_out, "time_by_type": len(by_type[_TYPES_SHOWN:])},
        )


def _has_waited(call: Call, request: Request) -> bool:
    return any((call.throttled, request.throttled_ms, request.queued_ms, request.retry_wait_ms))


def _kind_of(path: str) -> str:
    """A resource's type, with an action's name after it. ResourceId is too slow for this loop."""
    _, providers, tail = path.rpartition("/providers/")
    if not providers:
        _, providers, tail = path.lower().rpartition("/providers/")
    segments = tail.strip("/").split("/")
    if providers:
        del segments[2::2]
        return "/".join(segments)
    if segments[0] in ("v1.0", "beta"):
        return "graph/" + "/".join(segment.partition("(")[0] for segment in segments[1::2])
    return "/".join(segments[::2])
