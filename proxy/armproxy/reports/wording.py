"""The phrases that the text, Markdown and HTML reports share."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from urllib.parse import unquote

from armproxy.protocol.text import one_line
from armproxy.reports import model

_LEFT_OUT = {
    "changes": ("earlier change", True),
    "notes": ("earlier note", True),
    "failures": ("earlier failure", True),
    "abandoned": ("earlier call", True),
    "resources": ("earlier write", False),
    "denials": ("earlier denial", True),
    "orphans": ("earlier resource", True),
    "recovered": ("earlier call", True),
    "timeline": ("earlier row", True),
    "calls": ("earlier call", False),
    "rule_errors": ("earlier rule error", True),
    "time_by_type": ("quicker type", False),
    "runs": ("earlier run", False),
    "skipped": ("more skipped line", False),
}


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes} min {rest:02} s"
    return f"{minutes // 60:,} h {minutes % 60:02} min"


def stamp(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S}"


def short_name(path: str) -> str:
    """The end of a path, which is what tells one resource from another."""
    segments = one_line(unquote(path)).strip("/").split("/")
    return "/".join(segments[-2:])


def name(entry: model.Call | model.Decision | model.Row | model.Orphan | model.Resource) -> str:
    """What its user calls it."""
    return entry.address or short_name(entry.path)


def call_of(entry: model.Call | model.Decision) -> str:
    return " ".join(
        filter(None, (entry.method, entry.path, entry.address and f"= {entry.address}"))
    )


def period(report: model.Report) -> str:
    start, end = report.start, report.end
    if not (start and end):
        return "No call matches" if report.filters else "No call was recorded"
    last = f"{end:%H:%M:%S}" if start.date() == end.date() else stamp(end)
    return f"{stamp(start)} to {last} UTC"


def source(report: model.Report) -> str:
    logs = ", ".join(report.logs) if len(report.logs) < 4 else counted(len(report.logs), "log")
    return f"{counted(report.totals.records, 'record')} in {logs}"


def filters(report: model.Report) -> str:
    return "; ".join(f"{key} {' or '.join(values)}" for key, values in report.filters.items())


def headline(totals: model.Totals) -> str:
    outcomes = ", ".join(f"{count:,} {word}" for word, count in sorted(totals.outcomes.items()))
    parts = [counted(totals.calls, "recorded call") + (f" ({outcomes})" if outcomes else "")]
    parts.append(counted(totals.changes, "change"))
    if totals.changes_not_applied:
        parts.append(f"{totals.changes_not_applied:,} not applied")
    parts.append(counted(totals.notes, "note"))
    if totals.rule_errors:
        parts.append(counted(totals.rule_errors, "rule error"))
    return ", ".join(parts) + "."


def verb(decision: model.Decision | model.RuleCount) -> str:
    return decision.decision if decision.applied else f"would {decision.decision}"


def act(decision: model.Decision) -> str:
    return verb(decision) + (f" x {decision.times}" if decision.times > 1 else "")


def edits(decision: model.Decision) -> Iterator[str]:
    for edit in decision.changes:
        value = f" = {edit.value}" if edit.value else ""
        yield f"{edit.op} {edit.path or '(the whole body)'}{value}"
    if decision.changes_left_out:
        yield f"and {counted(decision.changes_left_out, 'more path')}"


def causes(call: model.Call) -> list[model.Cause]:
    if call.causes:
        return call.causes
    if call.outcome == "unknown":
        return [model.Cause(None, "Its end was not seen. Azure may have gone on with it.")]
    return [model.Cause(None, f"Azure gave no reason (status {call.status or 'unknown'}).")]


def cause(one: model.Cause) -> str:
    return ": ".join(filter(None, (one.code, one.message)))


def support_id(call: model.Call) -> tuple[str, str] | None:
    """What Azure's support asks for. Graph has no correlation ID."""
    if call.correlation_id:
        return "correlation ID", call.correlation_id
    return ("request ID", call.request_id) if call.request_id else None


def guard_words(run: model.Run) -> list[str]:
    words = {guard: "protected" if guard == "protect" else guard for guard in run.guards}
    return [word + " (NOT enforced)" * (guard in run.observing) for guard, word in words.items()]


def conditions(report: model.Report) -> str:
    """What the last run was held to, if anything."""
    run = report.runs[-1] if report.runs else model.Run("")
    words = guard_words(run)
    if run.mode == "observe":
        words.append("in observe mode")
    return f"The {'last ' * (len(report.runs) > 1)}run was {' and '.join(words)}." if words else ""


def listed(names: Sequence[str], most: int = 10) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def run_facts(run: model.Run) -> str:
    facts = [
        run.simulated and "SIMULATED",
        run.start and f"started {stamp(run.start)}",
        run.start and run.stop and duration(max((run.stop - run.start).total_seconds(), 0)),
        None if run.stop else "no stop record",
        run.mode and f"{run.mode} mode",
        *guard_words(run),
        run.ci_run and f"CI run {run.ci_run}",
        run.commit and f"commit {run.commit[:12]}",
        run.exit_code is not None and f"exit code {run.exit_code}",
    ]
    return ", ".join(fact for fact in facts if fact)


def left_out(report: model.Report, name: str) -> str:
    """Empty when the list is whole."""
    if not (count := report.left_out.get(name)):
        return ""
    if name == "joins":
        return (
            f"Too many calls were open at once: {count:,} are counted as unknown, "
            "and once more if their end came later."
        )
    noun, adjustable = _LEFT_OUT[name]
    advice = " Add a filter, or raise --limit." if adjustable else ""
    return f"Not shown: {counted(count, noun)}.{advice}"
