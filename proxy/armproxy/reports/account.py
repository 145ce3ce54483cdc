"""The one account of a run: what ended it, what failed and why, what recovered, and what to do.

The terminal, the job summary and every format of a report show these words.
"""

import re
import shlex
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from armproxy.protocol.messages import READ_METHODS
from armproxy.reports import model, wording
from armproxy.reports.wording import counted, duration

_SIMULATED = "SIMULATED: nothing reached Azure."
_RESOURCES_IN_BRIEF = 10
"""Times the limit of another section, since each takes one line."""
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
    if run:
        said += [_ending(run, is_one_of_many=len(report.runs) > 1), *_refused_plans(run)]
    return " ".join(filter(None, [*said, *_causes(report, run)]))


def tone(report: model.Report) -> str:
    """The colour of the verdict. A tool can put up with a failed call, and succeed."""
    run = report.runs[-1] if report.runs else model.Run("")
    if run.has_failed or any(plan.applied for plan in run.refused_plans):
        return "failed"
    has_trouble = bool(report.failures or report.orphans)
    if run.has_succeeded:
        return "canceled" if has_trouble else "succeeded"
    return "failed" if has_trouble else "unknown"


def _ending(run: model.Run, *, is_one_of_many: bool) -> str:
    if run.stop is None:
        return f"The {'last ' * is_one_of_many}run has no end: it was killed, or is still going."
    command = "The last run's command" if is_one_of_many else "The command"
    if run.exit_code is None or any(plan.applied for plan in run.refused_plans):
        return ""
    if run.plan_has_changes:
        return f"{command} succeeded, and its plan has changes."
    if run.exit_code and run.interrupted:
        return f"{command} was interrupted (exit code {run.exit_code})."
    return f"{command} exited with {run.exit_code}." if run.exit_code else f"{command} succeeded."


def _refused_plans(run: model.Run) -> Iterator[str]:
    for plan in run.refused_plans:
        verb = "refused" if plan.applied else "would have refused"
        why = (
            f"would destroy {wording.listed(plan.addresses)}"
            if plan.addresses
            else "it cannot read"
        )
        yield f"The guard {plan.rule} {verb} a plan that {why}."


def _causes(report: model.Report, run: model.Run | None) -> Iterator[str]:
    late = [call for call in timeouts(report) if run is None or call.run == run.id]
    failures = [call for call in _failures(report) if run is None or call.run == run.id]
    orphans = [one for one in report.orphans if run is None or one.run == run.id]
    is_explained = late or (run and (run.interrupted or run.refused_plans))
    if late:
        names = list(dict.fromkeys(map(wording.name, late)))
        # A sidecar does not see a job being cancelled.
        how = "timed out" if run and run.has_failed else "timed out or was stopped"
        yield f"The client {how} on {wording.listed(names)}."
    if failures:
        count = len(failures) + report.left_out.get("failures", 0)
        yield f"{count:,} calls did not succeed, among them:" if count > 1 else ""
        yield _last_failure(failures)
    elif orphans and not (run and run.simulated):
        created = wording.listed(list(map(wording.name, orphans)))
        yield f"Azure went on to create {created}, which the state lacks."
    elif run and run.has_failed and not is_explained:
        yield "No call to Azure stayed failed (a 404 does not count), so see its own output."


def timeouts(report: model.Report) -> list[model.Call]:
    """A client that succeeded had no need to wait, and one that was interrupted had no choice."""
    excused = {run.id for run in report.runs if run.has_succeeded or run.interrupted}
    return [call for call in report.abandoned if call.run not in excused]


def _failures(report: model.Report) -> list[model.Call]:
    """Without those of which nothing is known but that they timed out."""
    late = {call.exchange for call in timeouts(report) if call.outcome == "unknown"}
    return [call for call in report.failures if call.exchange not in late]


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
    # An assignment's name is random, and it is no place for a permission.
    own = re.split("/providers/microsoft.authorization/", denial.scope or "", flags=re.IGNORECASE)
    scope = " ".join(filter(None, (place, own[0])))
    return f"{denial.action} on {scope}" if scope else denial.action


def sections(report: model.Report, most: int | None = None) -> list[Section]:
    """With `most`, it is in brief: that many items in each section, and fewer details."""
    is_brief = most is not None
    # Nothing can be imported from a simulation.
    is_real = not any(run.simulated for run in report.runs)
    orphaned = {
        orphan.path
        for orphan in (report.orphans if is_real else (*report.failures, *report.abandoned))
    }
    doubtful = {call.path for call in report.failures}
    failures = [_failure(call, is_brief, call.path in orphaned) for call in _failures(report)]
    if tone(report) == "canceled":
        failures = [replace(item, tone="canceled") for item in failures]
    late = [_timeout(call, call.path in orphaned) for call in timeouts(report)]
    orphans = [_orphan(one, one.path in doubtful) for one in report.orphans if is_real]
    found = [
        Section("denials", "Missing permissions", list(_denials(report.denials, is_brief))),
        Section("failures", "What failed", failures),
        Section("abandoned", "What timed out", late),
        Section("orphans", "Missing from the state", orphans),
        Section(
            "resources",
            _changes_title(report),
            list(map(_change, report.resources)),
            needs_attention=False,
        ),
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
        is_terse = section.name in ("resources", "abandoned")
        items = items[-most * (_RESOURCES_IN_BRIEF if is_terse else 1) :]
        more = len(section.items) - len(items) + report.left_out.get(section.name, 0)
        command = _command("report", report, f"--run={report.runs[-1].id}" if report.runs else "")
        footer = f"And {more:,} more. To see them, run: {command}" if more else ""
    if section.name == "orphans":
        folders = {one.folder for one in report.orphans}
        folder = folders.pop() if len(folders) == 1 else None
        command = _command("imports", report, f"--chdir={folder}" if folder else "")
        what = (
            "`pulumi import` commands" if report.orphans[-1].tool == "pulumi" else "import blocks"
        )
        footer = f"{footer} For their {what}, run: {command}".strip()
    return replace(section, items=items, footer=footer)


def _command(name: str, report: model.Report, flag: str) -> str:
    logs = report.logs if len(report.logs) == 1 and report.logs != ["standard input"] else ["LOG"]
    return shlex.join(["armproxy", name, *filter(None, [flag]), *logs])


def _denials(denials: list[model.Denied], is_brief: bool) -> Iterator[Item]:
    grouped: dict[tuple[str, str | None], list[model.Denied]] = {}
    for denial in denials:
        grouped.setdefault((denial.action.lower(), denial.caller), []).append(denial)
    for (_, caller), group in grouped.items():
        places = (("linked" if one.linked else "scope", one.grant_at or "") for one in group)
        scopes = [place for place in dict.fromkeys(places) if place[1]]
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
    details += _next_step(call, is_orphan)
    details += [("job", call.label)] if call.label else []
    details += [] if is_brief else [("began", wording.stamp(call.start))]
    details += filter(None, [wording.support_id(call)])
    headline = f"{call.outcome} after {duration(call.seconds)}{tries}: {wording.name(call)}"
    return Item(headline, details, call.outcome)


def _next_step(call: model.Call, is_orphan: bool) -> list[tuple[str, str]]:
    if call.address or is_orphan:
        return []
    advice = "If the state lacks it, `armproxy imports` says how to import it."
    return [("next", advice)] if call.creates and call.outcome == "unknown" else []


def _timeout(call: model.Call, is_orphan: bool) -> Item:
    end = "Its end was not seen" if call.outcome == "unknown" else f"In Azure it {call.outcome}"
    headline = f"timed out: {call.method} {wording.name(call)}. {end}."
    return Item(headline, _next_step(call, is_orphan), "canceled")


def _changes_title(report: model.Report) -> str:
    counts = Counter(one.change for one in report.resources)
    return f"What changed: {', '.join(f'{count:,} {change}' for change, count in counts.items())}"


def _change(one: model.Resource) -> Item:
    properties = f": {', '.join(one.properties)}" if one.properties else ""
    headline = f"{one.change} {wording.name(one)}{properties} ({duration(one.seconds)})"
    return Item(headline, tone="plain")


def _orphan(orphan: model.Orphan, is_doubtful: bool) -> Item:
    headline = f"{'perhaps ' * is_doubtful}created: {wording.name(orphan)}"
    return Item(headline, [("path", orphan.path)], "canceled")


def _recovery(call: model.Call, is_brief: bool) -> Item:
    helper = "the client" if call.outcome == "recovered" else ", ".join(call.recovered_by)
    error = call.code or (f"status {call.status}" if call.outcome == "recovered" else "")
    facts = [error, counted(call.tries, "try", "tries"), duration(call.recovered_after or 0)]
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
    awaited = (call for call in report.slowest if call.polls is not None or call.seconds >= 1)
    slowest = list(awaited)[:_SLOWEST_IN_BRIEF]
    lines = waits(report.totals)
    lines += (f"{duration(c.seconds)} for {c.method} {wording.name(c)}" for c in slowest)
    items = [Item(line) for line in lines]
    return [Section("time", "Where the time went", items, needs_attention=False)] if items else []
