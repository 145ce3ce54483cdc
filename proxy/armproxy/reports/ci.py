"""What a run has to tell a CI service, whichever that is."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from armproxy.protocol.text import one_line, shortened
from armproxy.reports import account, as_markdown, as_text, summary, wording
from armproxy.reports.as_markdown import markdown_text
from armproxy.reports.summary import call_of

if TYPE_CHECKING:
    from armproxy.reports.summary import Ending

# GitHub drops a whole summary of over 1 MiB. With these, even one full of escapes fits.
MAX_ROWS = 25
_MOST_ITEMS = 10
_MAX_TEXT = 600
_MAX_FINDINGS = 20
_MAX_FINDING_TEXT = 4000

Level = Literal["error", "warning", "notice"]


@dataclass(frozen=True)
class Annotation:
    level: Level
    text: str


@dataclass(frozen=True)
class Report:
    failed: bool
    markdown: str
    annotations: list[Annotation]
    v: Literal[1] = 1


def report_of(ending: "Ending", failed: bool) -> Report:
    """`failed` is whether the step fails. One that passes gets no error annotation."""
    return Report(failed, _markdown(ending), _annotations(ending, "error" if failed else "warning"))


def _annotations(ending: "Ending", failure: Level) -> list[Annotation]:
    found: list[tuple[Level, str]] = [
        (failure if finding.fails_run else "warning", finding.text) for finding in ending.findings
    ]
    report = ending.report
    refused = {one.exchange for one in report.changes if one.decision == "refuse" and one.applied}
    late = {call.exchange for call in account.timeouts(report) if call.outcome == "unknown"}
    for call in reversed([call for call in report.failures if call.exchange not in refused]):
        if call.exchange not in late:
            level = "warning" if call.outcome == "unknown" else failure
            found.append((level, summary.describe_operation(call)))
    found += ((failure, f"timed out: {call_of(call)}") for call in account.timeouts(report))
    orphans = (one for one in account.sections(report, MAX_ROWS) if one.name == "orphans")
    found += (("warning", "\n".join(as_text.section_lines(section))) for section in orphans)
    for one in (*report.changes, *report.notes):
        if one.decision == "refuse" and one.applied:
            found.append((failure, summary.describe_decision(one)))
        elif one.decision not in ("queue", "watch"):
            found.append(
                ("warning" if one.decision == "note" else "notice", summary.describe_decision(one))
            )
    found += (("warning", summary.describe_rule_error(error)) for error in report.rule_errors)
    return [
        Annotation(level, "\n".join(_lines(text))) for level, text in dict.fromkeys(found) if text
    ]


def _lines(text: str) -> list[str]:
    return [one_line(line) for line in shortened(text, _MAX_FINDING_TEXT).split("\n")]


def _markdown(ending: "Ending") -> str:
    report, totals = ending.report, ending.report.totals
    verdict = report.verdict if summary.needs_attention(report) else ""
    opening = (verdict, summary.counts(report, ending.calls))
    blocks = ["### armproxy", *(markdown_text(line) for line in opening if line)]
    for section in (*account.sections(report, _MOST_ITEMS), *account.time_in_brief(report)):
        most_text = _MAX_TEXT if len(section.items) <= _MOST_ITEMS else _MAX_TEXT // 3
        body = "".join(as_markdown.section_blocks(section, most_text)).strip("\n")
        blocks += (f"#### {section.title}", body)
    blocks += (_verbatim(finding.text) for finding in ending.findings[:_MAX_FINDINGS])
    decisions = sorted((*report.changes, *report.notes), key=lambda one: one.time)
    blocks += _table(
        "Decisions",
        ("Rule", "Decision", "Call", "Reason", "Changed paths"),
        [
            (d.rule, wording.act(d), call_of(d), summary.reason_of(d), ", ".join(wording.edits(d)))
            for d in decisions
        ],
        len(decisions) + sum(report.left_out.get(name, 0) for name in ("changes", "notes")),
    )
    blocks += _table(
        "Rules that failed and were skipped",
        ("Rule", "Call", "Error"),
        [(error.rule, call_of(error), error.message) for error in report.rule_errors],
        totals.rule_errors,
    )
    return "\n\n".join(blocks) + "\n"


def _verbatim(text: str) -> str:
    """An indented code block, which keeps an import block's lines and which no text can close."""
    return "\n".join(f"    {line}" for line in _lines(text))


def _table(
    title: str, columns: Sequence[str], rows: Sequence[Sequence[str | None]], total: int
) -> list[str]:
    if not total:
        return []
    rows = rows[:MAX_ROWS]
    cells = ([markdown_text(shortened(cell or "", _MAX_TEXT)) for cell in row] for row in rows)
    lines = [_row(columns), _row("---" for _ in columns), *map(_row, cells)]
    rest = [f"And {total - len(rows)} more, in the audit log."] if total > len(rows) else []
    return [f"#### {title}", "\n".join(lines), *rest]


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"
