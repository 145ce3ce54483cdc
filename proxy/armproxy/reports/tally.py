"""Counts every call that the filters pick, and keeps a bounded number of them to show."""

import heapq
import math
from operator import attrgetter

from msgspec.structs import replace

from armproxy.audit.records import CallRecord, Request
from armproxy.reports import entries, model, reading
from armproxy.reports.bounded import MAX_GROUPS, OTHER, Latest, Spans, TimeByName
from armproxy.reports.calls import Call, Repeated
from armproxy.reports.filters import Filters
from armproxy.reports.setbacks import WORKED

_SLOWEST = 10
_TYPES_SHOWN = 15
_DECISIONS_KEPT = 8
_START = attrgetter("start")
_HOLDS = ("queue", "retry")

_Decided = tuple[Repeated, tuple[str, str], model.Outcome]


class Tally:
    def __init__(self, filters: Filters, limit: int, rows: int) -> None:
        self.totals = model.Totals()
        self._filters = filters
        self._start, self._end = math.inf, -math.inf
        self._by_rule: dict[tuple[str, str, bool], int] = {}
        self._by_type, self._held = TimeByName(), TimeByName()
        self._throttled, self._queued, self._paused = Spans(), Spans(), Spans()
        self._slowest: list[tuple[float, int, Call]] = []
        self._denials: dict[tuple[str, str, str | None], model.Denied] = {}
        self._denials_left_out = 0
        self._limit = limit
        self._changes, self._notes = Latest[_Decided](limit), Latest[_Decided](limit)
        self._failures, self._recovered = Latest[Call](limit), Latest[Call](limit)
        self._timeline = Latest[Call](limit)
        self._rows = Latest[entries.BareRow](rows) if rows else None

    def count(self, call: Call) -> None:
        request = call.request
        subject = call.operation or request or call.first
        start, seconds = call.span()
        end, outcome, filters, totals = start + seconds, call.outcome, self._filters, self.totals
        if filters.given and not (
            filters.covers(subject, start, end)
            and (not filters.outcomes or outcome in filters.outcomes)
            and (not filters.rules or any(s.decision.rule in filters.rules for s in call.decisions))
            and filters.covers_path(subject.path)
        ):
            return
        totals.calls += 1
        totals.outcomes[outcome] = totals.outcomes.get(outcome, 0) + 1
        if start < self._start:
            self._start = start
        if end > self._end:
            self._end = end
        self._by_type.add(_kind_of(subject.path), seconds)
        held = call.decisions and self._count_decisions(call, subject, end)
        if call.operation:
            totals.operations += 1
            ended = call.operation.outcome
            if call.operation.saved_ms:
                totals.saved_seconds += call.operation.saved_ms / 1000
            totals.operation_outcomes[ended] = totals.operation_outcomes.get(ended, 0) + 1
        if call.operation or held:
            self._timeline.add(end, call)
        if outcome not in WORKED:
            self._count_setback(call, end)
        if request and (
            call.throttled or request.throttled_ms or request.queued_ms or request.retry_wait_ms
        ):
            self._count_waits(call, request, start)
        if self._rows:
            self._rows.add(end, entries.bare_row(call, subject, start, seconds))
        if len(self._slowest) < _SLOWEST:
            heapq.heappush(self._slowest, (seconds, totals.calls, call))
        elif seconds > self._slowest[0][0]:
            heapq.heapreplace(self._slowest, (seconds, totals.calls, call))

    def _count_setback(self, call: Call, end: float) -> None:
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
                    denial.action, denial.scope, denial.linked, caller
                )
            self._denials[key].calls += 1
            if len(self._denials) > self._limit:
                del self._denials[next(iter(self._denials))]
                self._denials_left_out += 1

    def _count_waits(self, call: Call, request: Request, start: float) -> None:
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

    def _count_decisions(self, call: Call, subject: CallRecord, end: float) -> bool:
        """Whether a rule made the call wait."""
        totals, wanted = self.totals, self._filters.rules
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
        totals.throttled_seconds = self._throttled.seconds()
        totals.saved_seconds = round(totals.saved_seconds, 3)
        totals.queued_seconds = self._queued.seconds()
        totals.retry_wait_seconds = self._paused.seconds()
        changes, notes = (
            sorted((entries.decision_entry(*one) for one in kept.drain()), key=lambda d: d.time)
            for kept in (self._changes, self._notes)
        )
        failures, recovered, timeline = (
            sorted(map(entries.call_entry, kept.drain()), key=_START)
            for kept in (self._failures, self._recovered, self._timeline)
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
            recovered=recovered,
            time_by_type=by_type[:_TYPES_SHOWN],
            time_held_by_rule=self._held.longest_first(),
            slowest=[entries.call_entry(one[2]) for one in sorted(self._slowest, reverse=True)],
            timeline=timeline,
            calls=sorted(
                map(entries.row_entry, self._rows.drain() if self._rows else ()), key=_START
            ),
            left_out={
                "changes": self._changes.left_out,
                "notes": self._notes.left_out,
                "denials": self._denials_left_out,
                "failures": self._failures.left_out,
                "recovered": self._recovered.left_out,
                "timeline": self._timeline.left_out,
                "calls": self._rows.left_out if self._rows else 0,
                "time_by_type": len(by_type[_TYPES_SHOWN:]),
            },
        )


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
