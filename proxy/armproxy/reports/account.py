"""The one account of a run: what ended it, what failed and why, what recovered, and what to do.

The terminal, the job summary and every format of a report show these words.
"""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from armproxy.protocol.messages import READ_METHODS
from armproxy.reports import model, wording
from armproxy.reports.wording import counted, duration

_INTERRUPTED = (129, 130, 137, 143)
_SIMULATED = "SIMULATED: nothing reached Azure."
_SCOPES_IN_BRIEF = 3
_CAUSES_IN_BRIEF = 3
_SLOWEST_IN_BRIEF = 3


@dataclass(frozen=True)
class Item:
    """Neither a headline nor a label starts with text from the log, which a runner might obey."""

    headline: str
    details: list[tuple[str, str]] = field(default_factory=list)
    """Each is a label and its text."""
    tone: str = "failed"


@dataclass(frozen=True)
class Section:
    name: str
    title: str
    items: list[Item]
    footer: str = ""
    needs_attention: bool = True


def verdict(report: model.Report) -> str:
    """How the last run ended. That is left out if filters have hidden a part of it."""
    said = [_SIMULATED] if any(run.simulated for run in report.runs) else []
    if report.filters.keys() - {"run", "label"}:
        return "".join(said)
    run = report.runs[-1] if report.runs else None
    failures = [call for call in report.failures if run is None or call.run == run.id]
    orphans = [one for one in report.orphans if run is None or one.run == run.id]
    said += [_ending(run, is_one_of_many=len(report.runs) > 1)] if run else []
    if failures:
        said.append(_last_failure(failures))
    elif orphans:
        said.append(f"Azure went on to create {wording.name(orphans[-1])}, which the state lacks.")
    elif run and run.exit_code and run.exit_code not in _INTERRUPTED:
        said.append("No call to Azure stayed failed (a 404 does not count), so see its own output.")
    return " ".join(filter(None, said))


def _ending(run: model.Run, *, is_one_of_many: bool) -> str:
    if run.stop is None:
        return f"The {'last ' * is_one_of_many}run has no end: it was killed, or is still going."
    command = "The last run's command" if is_one_of_many else "The command"
    if run.exit_code in _INTERRUPTED:
        return f"{command} was interrupted (exit code {run.exit_code})."
    if run.exit_code is None:
        return ""
    return f"{command} exited with {run.exit_code}." if run.exit_code else f"{command} succeeded."


def _last_failure(failures: list[model.Call]) -> str:
    call = max(failures, key=_weight)
    subject = f"{call.method} {wording.name(call)}"
    if call.denials:
        lacks = f"the caller lacks {_lack(call.denials[0])}."
        if call.outcome == "unknown":
            return f"Azure denied the polls of {subject}, which may have finished: {lacks}"
        return f"Azure denied {subject}: {lacks}"
    if call.outcome == "unknown":
        return f"The end of {subject} was not seen, and Azure may have gone on with it."
    ended = "was canceled" if call.outcome == "canceled" else "failed"
    return f"{subject} {ended}: {wording.cause(wording.causes(call)[0]).rstrip('.')}."


def _weight(call: model.Call) -> tuple[bool, bool, datetime]:
    """Tools put up with many a failed read. An unseen end is dated when the proxy gave up."""
    is_grave = call.method not in READ_METHODS or bool(call.denials)
    return is_grave, call.outcome != "unknown", call.start + timedelta(seconds=call.seconds)


def _lack(denial: model.Denial) -> str:
    place = "the linked resource" if denial.linked else ""
    scope = " ".join(filter(None, (place, denial.scope)))
    return f"{denial.action} on {scope}" if scope else denial.action


def sections(report: model.Report, most: int | None = None) -> list[Section]:
    """With `most`, it is in brief: that many items in each section, and fewer details."""
    is_brief = most is not None
    orphaned = {orphan.path for orphan in report.orphans}
    doubtful = {call.path for call in report.failures}
    failures = [_failure(call, is_brief, call.path in orphaned) for call in report.failures]
    orphans = [_orphan(one, one.path in doubtful) for one in report.orphans]
    found = [
        Section("denials", "Missing permissions", list(_denials(report.denials, is_brief))),
        Section("failures", "What failed", failures),
        Section("orphans", "Missing from the state", orphans),
        Section(
            "recovered",
            "What recovered",
            [_recovery(call, is_brief) for call in report.recovered],
            needs_attention=False,
        ),
    ]
    return [_with_footer(section, report, most) for section in found if section.items]


def _with_footer(section: Section, report: model.Report, most: int | None) -> Section:
    items, footer = section.items, wording.left_out(report, section.name)
    if most is not None:
        items = items[-most:]
        more = len(section.items) - len(items) + report.left_out.get(section.name, 0)
        command = _command("report", report, f"--run={report.runs[-1].id}" if report.runs else "")
        footer = f"And {more:,} more. To see them, run: {command}" if more else ""
    if section.name == "orphans":
        folder = report.orphans[-1].folder
        command = _command("imports", report, f"--chdir={folder}" if folder else "")
        footer = f"{footer} For their import blocks, run: {command}".strip()
    return replace(section, items=items, footer=footer)


def _command(name: str, report: model.Report, flag: str) -> str:
    logs = report.logs if len(report.logs) == 1 and report.logs != ["standard input"] else ["LOG"]
    return shlex.join(["armproxy", name, *filter(None, [flag]), *logs])


def _denials(denials: list[model.Denied], is_brief: bool) -> Iterator[Item]:
    grouped: dict[tuple[str, str | None], list[model.Denied]] = {}
    for denial in denials:
        grouped.setdefault((denial.action.lower(), denial.caller), []).append(denial)
    for (_, caller), group in grouped.items():
        scopes = [("linked" if one.linked else "scope", one.scope) for one in group if one.scope]
        shown = scopes[:_SCOPES_IN_BRIEF] if is_brief else scopes
        more = [("and", counted(len(scopes) - len(shown), "more scope"))] * (shown != scopes)
        whom = [("caller", caller)] if caller else []
        yield Item(f"Grant {group[0].action}", [*shown, *more, *whom])


def _failure(call: model.Call, is_brief: bool, is_orphan: bool) -> Item:
    causes = [wording.cause(cause) for cause in wording.causes(call)]
    if is_brief:
        # The section above has what a denial's long message says.
        causes = [call.code] if call.denials and call.code else causes[:_CAUSES_IN_BRIEF]
    tries = f" and {counted(call.tries, 'try', 'tries')}" if call.tries > 1 else ""
    details = [("call", f"{call.method} {call.path}"), *(("cause", cause) for cause in causes)]
    details += (("lacks", _lack(denial)) for denial in (() if is_brief else call.denials))
    details += (("note", note) for note in call.notes)
    if call.creates and call.outcome == "unknown" and not (call.address or is_orphan):
        details.append(("next", "If Terraform's state lacks it, `armproxy imports` has its block."))
    details += [("job", call.label)] if call.label else []
    details += [] if is_brief else [("began", wording.stamp(call.start))]
    details += filter(None, [wording.support_id(call)])
    headline = f"{call.outcome} after {duration(call.seconds)}{tries}: {wording.name(call)}"
    return Item(headline, details, call.outcome)


def _orphan(orphan: model.Orphan, is_doubtful: bool) -> Item:
    headline = f"{'perhaps ' * is_doubtful}created: {wording.name(orphan)}"
    return Item(headline, [("path", orphan.path)], "canceled")


def _recovery(call: model.Call, is_brief: bool) -> Item:
    helper = "the client" if call.outcome == "recovered" else ", ".join(call.recovered_by)
    setback = call.code or (f"status {call.status}" if call.outcome == "recovered" else "")
    facts = [setback, counted(call.tries, "try", "tries"), duration(call.recovered_after or 0)]
    headline = f"by {helper}: {call.method} {wording.name(call)} ({', '.join(filter(None, facts))})"
    causes = [("cause", wording.cause(cause)) for cause in call.causes]
    details = [] if is_brief else [("call", f"{call.method} {call.path}"), *causes]
    return Item(headline, details, "recovered")


def waits(totals: model.Totals) -> list[str]:
    """Each is the time during which at least one call was waiting."""
    said = []
    if totals.throttled:
        calls, cost = counted(totals.throttled, "call"), duration(totals.throttled_seconds)
        said.append(f"Azure throttled {calls} (429), which cost {cost}.")
    elif totals.throttled_seconds:
        said.append(
            f"Staying within Azure's rate limits took {duration(totals.throttled_seconds)}."
        )
    if totals.saved_seconds:
        saved = duration(totals.saved_seconds)
        said.append(f"Quick polls saved about {saved} of waiting, summed over the operations.")
    if totals.queued_seconds:
        said.append(f"Writes waited in queues for {duration(totals.queued_seconds)}.")
    if totals.retry_wait_seconds:
        said.append(
            f"Calls waited for the proxy's retries for {duration(totals.retry_wait_seconds)}."
        )
    return said


def time_in_brief(report: model.Report) -> list[Section]:
    slowest = [call for call in report.slowest if call.polls is not None][:_SLOWEST_IN_BRIEF]
    lines = waits(report.totals)
    lines += (f"{duration(c.seconds)} for {c.method} {wording.name(c)}" for c in slowest)
    items = [Item(line) for line in lines]
    return [Section("time", "Where the time went", items, needs_attention=False)] if items else []
