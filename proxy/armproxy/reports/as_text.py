"""The report for a terminal. No line starts with text from the log, which a runner might obey."""

from collections.abc import Iterable, Iterator

from armproxy.reports import account, model, wording
from armproxy.reports.wording import counted, duration, stamp


def render(report: model.Report) -> Iterator[str]:
    return (line + "\n" for line in _lines(report))


def _lines(report: model.Report) -> Iterator[str]:
    yield from filter(None, [report.verdict and f"armproxy: {report.verdict}"])
    yield f"armproxy report: {wording.period(report)}, from {wording.source(report)}"
    if report.filters:
        yield f"Only: {wording.filters(report)}"
    yield wording.headline(report.totals)
    yield from filter(None, [wording.conditions(report)])
    yield from filter(None, [wording.left_out(report, "joins")])
    for section in account.sections(report):
        yield from ("", *section_lines(section))
    for title, name, lines in (
        ("Decisions by rule", "by_rule", _by_rule(report.by_rule)),
        ("What the proxy changed", "changes", _decisions(report.changes)),
        ("Notes", "notes", _decisions(report.notes)),
        ("Rules that broke", "rule_errors", _rule_errors(report.rule_errors)),
        ("Waits", "", account.waits(report.totals)),
        ("Time by type", "time_by_type", _time_spent(report.time_by_type)),
        (
            "Time until the reply, for calls that a rule delayed",
            "",
            _time_spent(report.time_held_by_rule),
        ),
        ("Slowest calls", "slowest", _slowest(report.slowest)),
        ("Runs", "runs", (f"run {run.id}: {wording.run_facts(run)}" for run in report.runs)),
        ("Skipped lines", "skipped", _skipped(report.skipped)),
    ):
        if body := list(filter(None, [*lines, wording.left_out(report, name)])):
            yield from ("", title, *(f"  {line}" for line in body))


def section_lines(section: account.Section) -> Iterator[str]:
    """Nothing is wrapped, so that an ID or a command can be copied."""
    yield section.title
    for item in section.items:
        yield f"  {item.headline}"
        yield from (f"    {label:<7} {text}" for label, text in item.details)
    yield from [f"  {section.footer}"] if section.footer else ()


def _by_rule(rows: Iterable[model.RuleCount]) -> Iterator[str]:
    return (f"{row.count:>7,}  {row.rule}: {wording.verb(row)}" for row in rows)


def _decisions(decisions: Iterable[model.Decision]) -> Iterator[str]:
    for one in decisions:
        yield f"{stamp(one.time)}  {one.rule}: {wording.act(one)}"
        yield f"  call    {wording.call_of(one)} ({one.outcome})"
        yield f"  why     {one.reason}"
        yield from [f"  quote   {one.quote}"] if one.quote else ()
        yield from (f"  change  {edit}" for edit in wording.edits(one))
        yield from [f"  detail  {one.details}"] if one.details else ()


def _rule_errors(errors: Iterable[model.RuleError]) -> Iterator[str]:
    for error in errors:
        yield f"{stamp(error.time)}  {error.rule}: {error.message}"
        yield from [f"  call    {error.method} {error.path}"] if error.path else ()


def _time_spent(rows: Iterable[model.TimeSpent]) -> Iterator[str]:
    for row in rows:
        facts = f"{counted(row.calls, 'call')}, longest {duration(row.longest_seconds)}"
        yield f"{duration(row.seconds):>12}  {row.name} ({facts})"


def _slowest(calls: Iterable[model.Call]) -> Iterator[str]:
    for call in calls:
        yield f"{duration(call.seconds):>12}  {wording.call_of(call)} ({call.outcome})"


def _skipped(lines: Iterable[model.Skipped]) -> Iterator[str]:
    return (f"line {one.line} of {one.log}: {one.fault}" for one in lines)
