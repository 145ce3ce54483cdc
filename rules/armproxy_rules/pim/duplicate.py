"""Rule `pim-duplicate`.

It never renames a request or turns it into an update. The first would restore access that somebody
revoked, and the second would prolong it on every run.
"""

import time
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from armproxy import (
    Answer,
    Context,
    Decisions,
    Finding,
    LookupFailedError,
    Match,
    Memory,
    Note,
    Request,
    Response,
    Run,
    text_at,
    value_at,
)
from armproxy_rules.pim.access import KINDS, Access
from armproxy_rules.pim.comparison import State, Verdict
from armproxy_rules.pim.documents import (
    ASSIGN,
    GRANTED,
    UPDATE,
    Intent,
    PastRequest,
    Removal,
    Schedule,
    is_name_taken,
    read_intent,
)
from armproxy_rules.pim.import_ids import import_id
from armproxy_rules.pim.lookups import LOOKUP_SECONDS, verdicts_on
from armproxy_rules.pim.removals import REMOVAL_MATCHES, RemovalWatcher, was_refused
from armproxy_rules.pim.times import NEVER, stamp

_DAY = 24 * 3600
_FROM_SCHEDULE = (
    *("scope", "roleDefinitionId", "principalId", "principalType", "status", "createdOn"),
    *("condition", "conditionVersion", "expandedProperties"),
)


@dataclass(frozen=True)
class Settings:
    adopt_existing: bool = False
    """Also succeed when the same access was granted by a request of another name."""


@dataclass
class _Adoption:
    granted_by: str
    removed_by: set[Hashable] = field(default_factory=set)


class PimDuplicate(RemovalWatcher):
    """The PUT of a PIM request works once, and fails with "already exists" when it is repeated.

    After that error the rule reads the request and the schedules. If exactly the access that was
    asked for is in place, it answers 201. If not, it adds what differs to Azure's error. It never
    renames a request or turns it into an update. PIM is Privileged Identity Management.
    """

    id = "pim-duplicate"
    settings_type = Settings
    time_limit = LOOKUP_SECONDS + 30
    match = (*REMOVAL_MATCHES, Match(methods={"GET"}, types=KINDS.keys(), statuses={404}))

    def __init__(self, settings: Settings | None = None) -> None:
        super().__init__(settings)
        self._adoptions = Memory(time.monotonic)

    async def on_request(self, request: Request, context: Context) -> Decisions:
        removals = await self.watch_request(request, context)
        if request.method != "DELETE":  # Only its reply says what a DELETE removed.
            self._mark_removed(removals, context)
        return None

    async def on_response(
        self, request: Request, response: Response, context: Context
    ) -> Decisions:
        if request.method == "GET":
            return await _read_back(request, context)
        self._mark_removed(self.watch_response(request, response, context), context)
        if was_refused(request, response):
            for adoption in context.scratch.pop("marked", ()):
                adoption.removed_by.discard(context.scratch["source"])
        resource = request.resource
        if not (resource and request.method == "PUT" and request.type in KINDS):
            return None
        name_taken = is_name_taken(request, response)
        codes = response.error.codes if response.status == 400 and response.error else ()
        if not (name_taken or "roleassignmentexists" in codes):
            return None
        intent = read_intent(resource, request.get("/properties"))
        if intent is None:
            return Note(
                "A PIM request works once. This one was not compared with what exists, since it "
                "is not an AdminAssign or AdminUpdate whose IDs and schedule can be read."
            )
        try:
            return await self._repair(request, intent, context, name_taken=name_taken)
        except LookupFailedError as error:
            return Note(f"Whether the access is in place could not be checked. {error}")

    def on_summary(self, run: Run) -> Sequence[Finding]:
        return [
            Finding(
                f"This run adopted the {access} and also sent its removal, so that access may be "
                "gone. Apply again to restore it, and turn create_before_destroy off for it.",
                fails_run=True,
            )
            if adoption.removed_by
            else Finding(f"Adopted the {access}. A destroy will remove it, whoever granted it.")
            for access, adoption in self._adoptions.items()
        ]

    async def _repair(
        self, request: Request, intent: Intent, context: Context, *, name_taken: bool
    ) -> Decisions:
        stored = await context.get(request.target, patient=True)
        if stored.status not in (200, 404):
            raise LookupFailedError(f"Azure answered a read of the request with {stored.status}.")
        own = PastRequest.of(intent.access.kind, stored.json) if stored.status == 200 else None
        if own and (own.access != intent.access or own.type not in (ASSIGN, UPDATE)):
            return Note("That name belongs to a request for something else. Choose a new name.")

        def lags(verdict: Verdict) -> bool:
            # A 400 says that the access exists, so a listing without it must be behind.
            final = (State.SATISFIED, State.DIFFERENT, *([State.REMOVED] if name_taken else []))
            return verdict.state not in final

        [verdict] = await verdicts_on(
            [intent], context, wait_while=lags, known=[own] if own else []
        )
        schedule, access = verdict.schedule, intent.access
        if schedule is None:
            return Note(f"The {access} {verdict.text}. {_way_forward(verdict, name_taken)}".strip())
        found = f"The {access} is in place and {verdict.text}"
        is_own = schedule.request_name == intent.name
        if own and own.status in GRANTED:
            answer = Answer(
                stored.with_status(201), f"{found}, so the existing request was returned."
            )
            return answer if is_own else [self._adopt(schedule, context), answer]

        if not (is_own or self.settings.adopt_existing):
            return Note(
                f"{found}, but another request granted it, and a destroy would remove it. Import "
                f"it with the ID {import_id(access)} or set adopt_existing = true under "
                "[rules.pim-duplicate]."
            )
        if not context.observing:
            context.memory.set(request.key, (intent, schedule.request_name), _DAY)
        reply = Response.of(201, _request_from(schedule, intent, request))
        if is_own:
            return Answer(reply, f"{found}. Its request was purged, so the schedule stood in.")
        answer = Answer(reply, f"{found}, and adopt_existing is set.")
        return [self._adopt(schedule, context), answer]

    def _adopt(self, schedule: Schedule, context: Context) -> Note:
        if not (context.observing or self._adoptions.get(schedule.access)):
            self._adoptions.set(schedule.access, _Adoption(schedule.request_name), _DAY)
        return Note("Another request granted this access. A destroy will remove it all the same.")

    def _mark_removed(self, removals: Sequence[Removal], context: Context) -> None:
        adoptions: list[tuple[Access, _Adoption]] = self._adoptions.items() if removals else []
        for access, adoption in adoptions:
            source = context.scratch["source"]
            ended = any(
                removal.ends(access, adoption.granted_by)
                for removal in removals
                if not removal.edits
            )
            if ended and source not in adoption.removed_by:
                adoption.removed_by.add(source)
                context.scratch.setdefault("marked", []).append(adoption)


async def _read_back(request: Request, context: Context) -> Answer | None:
    """Azure has no request of a name that was answered from its schedule."""
    intent, granted_by = context.memory.get(request.key, (None, None))
    if intent is None:
        return None
    try:
        [verdict] = await verdicts_on([intent], context, wait_while=lambda verdict: False)
    except LookupFailedError:
        return None
    if verdict.schedule is None or verdict.schedule.request_name != granted_by:
        return None
    reply = Response.of(200, _request_from(verdict.schedule, intent, request))
    return Answer(reply, f"The {intent.access} is still in place, so the schedule stood in.")


def _way_forward(verdict: Verdict, name_taken: bool) -> str:
    if verdict.state is State.DIFFERENT:
        return "To change it, send an AdminUpdate under a new name."
    if verdict.state is State.REMOVED and name_taken:
        return "If it should be granted again, use a new name."
    return ""


def _request_from(schedule: Schedule, intent: Intent, request: Request) -> dict[str, Any]:
    """The request as Azure would show it, without what a schedule does not keep."""
    assert request.resource
    kind, held = intent.access.kind, value_at(schedule.document, "/properties")
    # The comparison found these equivalent, and a client sees drift in any other form.
    expiration = {"type": "NoExpiration"}
    if intent.duration:
        expiration = {"type": "AfterDuration", "duration": intent.duration}
    elif intent.end != NEVER:
        expiration = {"type": "AfterDateTime", "endDateTime": stamp(intent.end)}
    properties = {name: v for name in _FROM_SCHEDULE if (v := value_at(held, f"/{name}"))} | {
        f"targetR{kind.schedule[1:]}Id": text_at(schedule.document, "/id"),
        "requestType": "AdminUpdate" if intent.is_update else "AdminAssign",
        "scheduleInfo": {
            "startDateTime": text_at(held, "/startDateTime"),
            "expiration": expiration,
        },
    }
    return {
        "id": str(request.resource),
        "name": request.resource.name,
        "type": kind.request_type,
        "properties": properties,
    }
