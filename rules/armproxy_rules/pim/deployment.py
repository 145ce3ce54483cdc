"""Rule `pim-deployment`.

Azure makes a template's requests itself, so they never pass the proxy. The rule asks whatIf which
ones there are, and has Azure skip those whose access is in place.
"""

import asyncio
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from msgspec import Meta

from armproxy import (
    AzureError,
    Context,
    Decision,
    Decisions,
    LookupFailedError,
    Match,
    Note,
    Request,
    Response,
    Rewrite,
    dumps,
)
from armproxy_rules.pim.access import REQUEST_WORDS, Kind, mentions_pim
from armproxy_rules.pim.comparison import State, Verdict
from armproxy_rules.pim.documents import ASSIGN, UPDATE, Schedule, request_type
from armproxy_rules.pim.lookups import LOOKUP_SECONDS, verdicts_on
from armproxy_rules.pim.references import Reading, reading_in, request_symbols
from armproxy_rules.pim.removals import REMOVAL_MATCHES, RemovalWatcher
from armproxy_rules.pim.repeats import Authorship, with_unused_names
from armproxy_rules.pim.stored import STORED_SECONDS, why_unreadable
from armproxy_rules.pim.templates import (
    Declaration,
    check_structure,
    declarations,
    may_grant,
    with_skips,
)
from armproxy_rules.pim.times import NEVER, ending, stamp
from armproxy_rules.pim.what_if import Planned, planned_requests, without_repeats
from armproxy_rules.templates import skips
from armproxy_rules.templates.exports import EXPORTS, is_export, without_edits
from armproxy_rules.templates.modules import (
    DEPLOYMENTS,
    STACKS,
    UntouchableError,
    template_in,
    with_template,
)
from armproxy_rules.templates.what_if import ask_what_if

_MAX_NOTES = 10
_PROGRESS_SECONDS = 15
_TIME_BESIDE_WHAT_IF = LOOKUP_SECONDS + STORED_SECONDS + 30
_LONGEST_DEPLOYMENT = 24 * 3600
_QUOTED = re.compile(r"['/]([\w-]++)")
_MAY_READ = "reference(), references() or list*() may read one of them"


@dataclass(frozen=True)
class Settings:
    what_if_seconds: Annotated[float, Meta(gt=0, le=900)] = 120
    """How long to wait for whatIf before the deployment is sent unchanged."""


@dataclass(frozen=True)
class _Survey:
    template: Any
    declared: Sequence[Declaration]
    reading: Reading
    symbols: set[str]
    renamed: Request | None
    """For a second whatIf, if the template's text does not tell which properties it sets."""


class PimDeployment(RemovalWatcher):
    """Deploying a Bicep file or template with a PIM request fails the second time.

    The rule asks the deployment's own whatIf which requests it will make, and gives those whose
    access is already in place a condition that skips them. It takes the edit out of exportTemplate
    replies again. Skipping renews nothing, and a request that differs from its grant still fails.
    PIM is Privileged Identity Management.
    """

    id = "pim-deployment"
    settings_type = Settings
    time_limit = Settings.what_if_seconds + _TIME_BESIDE_WHAT_IF
    match = (
        *REMOVAL_MATCHES,
        Match(methods={"PUT"}, types={DEPLOYMENTS, STACKS}, body_contains=REQUEST_WORDS),
        EXPORTS,
        Match(
            methods={"PUT"},
            types={DEPLOYMENTS, STACKS},
            error_codes={"Conflict", "RoleAssignmentExists", "DeploymentFailed", "InvalidTemplate"},
            polls=True,
        ),
    )

    def __init__(self, settings: Settings | None = None) -> None:
        super().__init__(settings)
        self.time_limit = self.settings.what_if_seconds + _TIME_BESIDE_WHAT_IF

    async def on_request(self, request: Request, context: Context) -> Decisions:
        await self.watch_request(request, context)
        if request.type not in (DEPLOYMENTS, STACKS) or not (
            request.resource and request.resource.name
        ):
            return None
        context.memory.pop(request.key)
        try:
            return await self._skip_satisfied(request, context)
        except (UntouchableError, LookupFailedError) as obstacle:
            return _untouched(str(obstacle))

    async def on_response(
        self, request: Request, response: Response, context: Context
    ) -> Decisions:
        self.watch_response(request, response, context)
        if is_export(request):
            return await without_edits(response)
        write = context.operation.request if context.operation else request
        is_duplicate = write.type in (DEPLOYMENTS, STACKS) and is_pim_duplicate(response.error)
        if is_duplicate and await asyncio.to_thread(_hides_its_requests, write):
            return _untouched("they are not written inline, as with a linked template or spec")
        if _mentions(response.error, context.memory.get(write.key, ())):
            return Note(
                "The error names a PIM request that was skipped because its access is in place. "
                "If the template reads that request, remove the read: it may find nothing."
            )
        return None

    async def _skip_satisfied(self, request: Request, context: Context) -> list[Decision]:
        survey = await asyncio.to_thread(_survey, request)
        if survey is None:
            return []
        planned = await self._plan(request, survey, context)
        removals = [removal for one in planned if (removal := one.removal)]
        self.remember(removals, context)

        asked = {
            index: intent
            for index, one in enumerate(planned)
            if not one.in_new_scope and (intent := one.intent)
        }
        found = await verdicts_on(list(asked.values()), context, planned=removals)
        verdicts = dict(zip(asked, found, strict=True))
        skipped, notes = _sorted_out([(one, verdicts.get(i)) for i, one in enumerate(planned)])
        if not skipped:
            return notes
        if survey.reading is Reading.STORED and (why := await why_unreadable(skipped, context)):
            return [*notes, _untouched(f"{_MAY_READ}, and {why}")]

        names = {kind: {one.name for one, _ in skipped if one.kind is kind} for kind in Kind}
        edited = await asyncio.to_thread(_edited, request, survey.template, names)
        if not context.observing:
            marks = {one.name for one, _ in skipped} | survey.symbols
            context.memory.set(request.key, marks, _LONGEST_DEPLOYMENT)
        verb = "Would skip" if context.observing else "Skipping"
        listed = []
        for one, schedule in skipped:
            end = schedule.end or NEVER
            held = f"the {schedule.access} is in place and {ending(end)}"
            context.progress(f"{verb} {one.name}: {held}.")
            listed.append(
                {"request": one.resource.path, "ends": None if end == NEVER else stamp(end)}
            )
        reason = (
            f"Skipped {len(skipped)} of {len(planned)} PIM requests, whose access is in place. "
            "Skipping renews nothing."
        )
        return [*notes, Rewrite(edited, reason, details={"skipped": listed})]

    async def _plan(self, request: Request, survey: _Survey, context: Context) -> list[Planned]:
        limit = self.settings.what_if_seconds
        context.progress(f"Asking whatIf which PIM requests will be made (up to {limit:g} s).")
        ticker = asyncio.create_task(_show_progress(context))
        # Side by side, since the client would not wait for one after the other.
        second = survey.renamed and asyncio.create_task(ask_what_if(survey.renamed, context, limit))
        try:
            planned = planned_requests(await ask_what_if(request, context, limit), survey.declared)
            if second and any(one.may_repeat for one in planned):
                return without_repeats(planned, planned_requests(await second, survey.declared))
            return planned
        finally:
            tasks = [task for task in (ticker, second) if task]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)


async def _show_progress(context: Context) -> None:
    started = context.now()
    while True:
        await context.sleep(_PROGRESS_SECONDS)
        context.progress(f"whatIf is still running after {context.now() - started:.0f} s.")


def _untouched(why: str) -> Note:
    return Note(f"The deployment's PIM requests were sent unchanged: {why.rstrip('.')}.")


def _hides_its_requests(request: Request) -> bool:
    return bool(request.json) and not any(declarations(template_in(request)))


def is_pim_duplicate(error: AzureError | None) -> bool:
    # Plain role assignments have the same code, but write "role" in lower case.
    marks = ("A role assignment request with Id", "The Role assignment already exists")
    return bool(error and any(mark in e.message for e in error.walk() for mark in marks))


def _mentions(error: AzureError | None, marks: Collection[str]) -> bool:
    """Whether it has one of these names, in quotes or as the end of an ID."""
    texts = (f"{one.message} {one.target}".lower() for one in (error.walk() if error else ()))
    return any(name in marks for text in texts for name in _QUOTED.findall(text))


def _survey(request: Request) -> _Survey | None:
    """None without a PIM request. Raises UntouchableError if none may be skipped."""
    template = template_in(request)
    if not isinstance(template, Mapping):
        is_linked = request.get("/properties/templateLink") is not None
        if not is_linked and mentions_pim(request.content.decode(errors="replace")):
            raise UntouchableError("the template cannot be read, or is past a limit")
        return None
    declared = list(declarations(template))
    if not declared:
        return None
    check_structure(request, template)
    granting = [declaration for declaration in declared if may_grant(declaration)]
    if not granting:
        raise UntouchableError("only AdminAssign and a repeated AdminUpdate are ever skipped")
    for declaration in granting:
        skips.check_editable(declaration.resource, declaration.evaluations)
    reading = reading_in(template, request.get("/properties"))
    if reading is Reading.DEPLOYED:
        raise UntouchableError(_MAY_READ)
    try:
        dumps([request.json, template])
    except TypeError:
        raise UntouchableError("the template holds text that is not valid Unicode") from None
    renamed = None
    if any(Authorship(declared, kind).doubtful for kind in Kind):
        renamed = request.with_value("/properties/template", with_unused_names(template))
    return _Survey(template, declared, reading, request_symbols(template), renamed)


def _sorted_out(
    judged: Sequence[tuple[Planned, Verdict | None]],
) -> tuple[list[tuple[Planned, Schedule]], list[Decision]]:
    """The requests to skip, and a note on each other one that is not simply new."""
    # The condition goes by name, and one name can recur at several scopes.
    needed = {(one.kind, one.name) for one, verdict in judged if not (verdict and verdict.schedule)}
    skipped, reasons = [], []
    for one, verdict in judged:
        if verdict and verdict.schedule and (one.kind, one.name) not in needed:
            skipped.append((one, verdict.schedule))
        elif why := _why_sent(one, verdict):
            reasons.append(f"Request {one.name} was not skipped. {why}")
    if len(reasons) > _MAX_NOTES:
        reasons[_MAX_NOTES:] = [f"{len(reasons) - _MAX_NOTES} more requests were not skipped."]
    return skipped, [Note(reason) for reason in reasons]


def _why_sent(one: Planned, verdict: Verdict | None) -> str:
    intent = one.intent
    if intent is None:
        if request_type(one.properties) in (ASSIGN, UPDATE):
            return "whatIf could not work out what it asks for."
        return "Only AdminAssign and a repeated AdminUpdate are ever skipped."
    if verdict is None or verdict.state is State.MISSING:
        return ""
    if verdict.schedule:
        return "Its access is in place, but another request of that name must be sent."
    return f"The {intent.access} {verdict.text}."


def _edited(request: Request, template: Any, names: Mapping[Kind, set[str]]) -> Request:
    return with_template(request, with_skips(template, names))
