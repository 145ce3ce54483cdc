"""What a run tells the person watching: a line as each thing happens, and its report in brief."""

from dataclasses import dataclass

from armproxy.api import Finding
from armproxy.audit import records
from armproxy.interfaces import Level, LostError, Say
from armproxy.reports import account, as_text, entries, model, wording
from armproxy.reports.aggregate import Aggregate
from armproxy.reports.calls import Call, Repeated
from armproxy.reports.filters import Filters
from armproxy.reports.reading import SMALL_LINE_BYTES, Batch
from armproxy.reports.wording import counted

_MOST_ITEMS = 5
_BATCH = 200
_WAITS = ("queue", "retry", "watch")
_WAITS_A_MINUTE = 10


class Summary:
    """Listens to the audit log, and makes of it what `armproxy report` would."""

    def __init__(self, say: Say, log: str = "-") -> None:
        self._say = say
        self._uncounted = Batch([], [])
        self._waits_said: dict[str, tuple[float, int]] = {}
        self._aggregate = Aggregate(Filters(), rows=0)
        self._aggregate.logs += [] if log == "-" else [log]

    def __call__(self, record: records.AnyRecord, size: int) -> None:
        if not self._is_routine(record) and (said := _announcement(record)):
            self._say(said[1], said[0], exchange=getattr(record, "exchange", None) or None)
        # In batches, the counting runs twice as fast, and it is on the path of every write.
        self._uncounted.add(record, size)
        if len(self._uncounted.records) >= _BATCH or size > SMALL_LINE_BYTES:
            self._count()

    def _count(self) -> None:
        batch, self._uncounted = self._uncounted, Batch([], [])
        self._aggregate.add_all(batch)

    def _is_routine(self, record: records.AnyRecord) -> bool:
        """A storm of waits would bury the command's own output. The summary counts them all."""
        if not isinstance(record, records.Decision) or record.decision not in _WAITS:
            return False
        minute = record.time.timestamp() // 60
        known, count = self._waits_said.get(record.rule, (minute, 0))
        self._waits_said[record.rule] = minute, (count := count + 1 if known == minute else 1)
        return record.decision == "watch" or count > _WAITS_A_MINUTE

    def report(self, stop: records.Stop | None = None) -> model.Report:
        """`stop` is not in the log yet, since its totals come from the report."""
        if stop:
            self._uncounted.add(stop, 0)
        self._count()
        return self._aggregate.report()


def _announcement(record: records.AnyRecord) -> tuple[Level, str] | None:
    if isinstance(record, records.Request):
        if record.error and record.error.code == LostError.code:
            lost = f"{record.error.message} Azure may have carried it out."
            return "warning", f"{record.method} {record.path}: {lost}"
    elif isinstance(record, records.Decision):
        subject = (record.method, record.path)
        entry = entries.decision_entry(Repeated(record), subject, "unknown")
        level: Level = "warning" if record.decision in ("note", "refuse") else "info"
        return level, describe_decision(entry)
    elif isinstance(record, records.RuleError):
        return "warning", describe_rule_error(entries.rule_error_entry(record))
    elif isinstance(record, records.Operation) and record.outcome in ("failed", "canceled"):
        call = Call(record, [])
        call.end(record)
        return "error", describe_operation(entries.call_entry(call))
    return None


def call_of(entry: model.Call | model.Decision | model.RuleError) -> str:
    if isinstance(entry, model.RuleError):
        return f"{entry.method} {entry.path}" if entry.path else "at start-up"
    return wording.call_of(entry)


def reason_of(decision: model.Decision) -> str:
    return " ".join(filter(None, (decision.reason, decision.quote)))


def cause_of(call: model.Call) -> str:
    """The innermost cause, which is the one that says what to fix."""
    return wording.cause(call.causes[0]) if call.causes else ""


def describe_decision(one: model.Decision) -> str:
    return f"{one.rule}: {wording.verb(one)} {call_of(one)}: {reason_of(one)}"


def describe_rule_error(error: model.RuleError) -> str:
    return f"{error.rule}: failed and was skipped, {call_of(error)}: {error.message}"


def describe_operation(call: model.Call) -> str:
    """Or the call itself, if it began none."""
    kind = "call" if call.polls is None else "operation"
    if call.outcome == "unknown":
        return f"{kind}'s end not seen: {call_of(call)}"
    return f"{kind} {call.outcome}: {call_of(call)}: {cause_of(call) or 'Azure gave no reason'}"


def decisions_in(totals: model.Totals) -> int:
    return totals.changes + totals.changes_not_applied + totals.notes


def needs_attention(report: model.Report) -> bool:
    has_bad_end = any(run.has_failed or run.refused_plans for run in report.runs)
    return bool(report.failures or report.orphans or has_bad_end)


def account_lines(report: model.Report) -> list[str]:
    """What needs attention, led by what ended the run. Empty after a run that went well."""
    if not needs_attention(report):
        return []
    urgent = (one for one in account.sections(report, _MOST_ITEMS) if one.needs_attention)
    return [report.verdict, *(line for one in urgent for line in as_text.section_lines(one))]


def counts(report: model.Report, calls: int) -> str:
    totals = report.totals
    parts = [counted(calls, "Azure call"), counted(decisions_in(totals), "decision")]
    if totals.operations:
        outcomes = ", ".join(f"{n} {outcome}" for outcome, n in totals.operation_outcomes.items())
        parts.append(f"{counted(totals.operations, 'operation')} ({outcomes})")
    if totals.rule_errors:
        parts.append(counted(totals.rule_errors, "rule error"))
    return f"{', '.join(parts)}. {wording.conditions(report)}".strip()


def lines(report: model.Report, calls: int) -> list[str]:
    """All the rest."""
    said = [counts(report, calls)]
    for row in report.by_rule:
        held_back = "" if row.applied else " (not applied)"
        said.append(f"{row.rule}: {row.count} x {row.decision}{held_back}")
    for section in (*account.sections(report, _MOST_ITEMS), *account.time_in_brief(report)):
        said += () if section.needs_attention else as_text.section_lines(section)
    return said


@dataclass(frozen=True)
class Ending:
    """How a proxy's life went."""

    calls: int
    report: model.Report
    findings: list[Finding]

    @property
    def account(self) -> list[str]:
        return account_lines(self.report)

    @property
    def lines(self) -> list[str]:
        return lines(self.report, self.calls)

    @property
    def failed(self) -> bool:
        return any(finding.fails_run for finding in self.findings)
