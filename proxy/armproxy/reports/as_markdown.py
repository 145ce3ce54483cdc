"""The report for a job summary or a pull request."""

import re
from collections.abc import Iterable, Iterator, Sequence

from armproxy.protocol.text import one_line, shortened
from armproxy.reports import account, model, wording
from armproxy.reports.wording import duration, stamp

# A backtick, bar or backslash would end a code span or a table cell, so each stands alone.
_PIECE = re.compile(r"[`|\\]|[^\s`|\\]+")
_ENTITIES = {"`": "&#96;", "|": "&#124;", "\\": "&#92;"}
# Addresses, mentions, references, emoji and formulas are found after escapes have been undone.
# Only a code span keeps them as text, and it adds nothing to what a reader copies.
_COMES_ALIVE = re.compile(
    r"[@$]|//|[#!]\d|gh-\d|www\.|\.\w|:[\w+-]|(?<![\w-])[0-9a-f]{7,40}(?![\w-])", re.IGNORECASE
)
_DECIMAL = re.compile(r"\(?\d+\.\d+[,.)]?")
_INLINE_MARK = re.compile(r"[*_~\[\]#{}]")
_BLOCK_MARK = re.compile(r"^(?:\d+(?=[.)](?: |$))|(?=[-+=:]))")
_HTML = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


Row = Sequence[str | list[str]]
"""A cell is one line of plain text, or several."""

_TIME = ("Calls", "Total", "Longest")
_DECISION = ("Time (UTC)", "Rule", "Call", "Why")


def markdown_text(text: str) -> str:
    """`text` on one line, as a table cell or a paragraph that GitHub or Azure Pipelines shows
    as it is: no link, image, HTML, mention or emphasis comes alive."""
    escaped = _PIECE.sub(_inert, one_line(text).strip())
    return _BLOCK_MARK.sub(r"\g<0>\\", escaped)


def _inert(found: re.Match[str]) -> str:
    piece = found[0]
    if piece in _ENTITIES:
        return _ENTITIES[piece]
    if _COMES_ALIVE.search(piece) and not _DECIMAL.fullmatch(piece):
        return f"`{piece}`"
    return _INLINE_MARK.sub(r"\\\g<0>", piece).translate(_HTML)


def render(report: model.Report) -> Iterator[str]:
    yield "# armproxy report\n"
    for paragraph in (
        report.verdict,
        wording.conditions(report),
        f"{wording.period(report)}, from {wording.source(report)}",
        f"Only: {wording.filters(report)}" if report.filters else "",
        wording.headline(report.totals),
        " ".join(account.waits(report.totals)),
        wording.left_out(report, "joins"),
    ):
        yield from _paragraph(paragraph)
    for section in account.sections(report):
        yield f"\n## {section.title}\n"
        yield from section_blocks(section)
    for title, name, head, rows in _tables(report):
        if rows:
            yield f"\n## {title}\n\n"
            yield from (_row(head), "|---" * len(head) + "|\n", *map(_row, rows))
            yield from _paragraph(wording.left_out(report, name))


def section_blocks(section: account.Section, most_text: int = 10_000) -> Iterator[str]:
    def shown(text: str) -> str:
        return markdown_text(shortened(text, most_text))

    yield "\n"
    for item in section.items:
        yield f"- {shown(item.headline)}\n"
        yield from (f"  - {label}: {shown(text)}\n" for label, text in item.details)
    yield from _paragraph(section.footer)


def _paragraph(text: str) -> Iterable[str]:
    return [f"\n{markdown_text(text)}\n"] if text else []


def _row(cells: Row) -> str:
    lines = ([cell] if isinstance(cell, str) else cell for cell in cells)
    shown = ("<br>".join(markdown_text(line) for line in cell if line) for cell in lines)
    return f"| {' | '.join(shown)} |\n"


def _tables(report: model.Report) -> Iterator[tuple[str, str, Row, list[Row]]]:
    rows: list[Row] = [(row.rule, wording.verb(row), f"{row.count:,}") for row in report.by_rule]
    yield "Decisions by rule", "by_rule", ("Rule", "Decision", "Count"), rows
    rows = [(*_decision(one), list(wording.edits(one))) for one in report.changes]
    yield "What the proxy changed", "changes", (*_DECISION, "Paths"), rows
    yield "Notes", "notes", _DECISION, [_decision(one) for one in report.notes]
    rows = [(stamp(e.time), e.rule, f"{e.method} {e.path}", e.message) for e in report.rule_errors]
    yield "Rules that broke", "rule_errors", _DECISION, rows
    yield "Time by type", "time_by_type", ("Type", *_TIME), _time(report.time_by_type)
    title = "Time until the reply, for calls that a rule delayed"
    yield title, "", ("Rule", *_TIME), _time(report.time_held_by_rule)
    rows = [(duration(call.seconds), _call(call)) for call in report.slowest]
    yield "Slowest calls", "slowest", ("Time", "Call"), rows
    yield "Runs", "runs", ("Run", "Facts"), [(r.id, wording.run_facts(r)) for r in report.runs]
    rows = [(one.log, str(one.line), one.fault) for one in report.skipped]
    yield "Skipped lines", "skipped", ("Log", "Line", "Fault"), rows


def _call(call: model.Call | model.Decision) -> str:
    return f"{wording.call_of(call)} ({call.outcome})"


def _decision(one: model.Decision) -> Row:
    why = [one.reason, one.quote or "", one.details or ""]
    return stamp(one.time), [one.rule, wording.act(one)], _call(one), why


def _time(rows: list[model.TimeSpent]) -> list[Row]:
    return [
        (row.name, f"{row.calls:,}", duration(row.seconds), duration(row.longest_seconds))
        for row in rows
    ]
