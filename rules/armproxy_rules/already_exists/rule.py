"""Many services refuse a write whose result is already in place, so a second run fails.

The rule never skips a write beforehand, since a PUT that matches what is stored can still change
something. It acts after Azure's refusal, by the five clauses in `clauses.py`.
"""

from contextlib import suppress

from armproxy import (
    Answer,
    Context,
    Decisions,
    LookupFailedError,
    Match,
    Note,
    Operation,
    Outcome,
    Request,
    Response,
    Rule,
    Service,
    effects,
    keeps_state,
)
from armproxy_rules.already_exists import clauses, graph
from armproxy_rules.already_exists.deployments import (
    WHAT_IF_SECONDS,
    NotInPlaceError,
    SecondAttempt,
)
from armproxy_rules.already_exists.notes import note_on, says_it_exists
from armproxy_rules.tables import AFTER_EDITS
from armproxy_rules.templates.exports import EXPORTS, is_export, without_edits
from armproxy_rules.templates.modules import DEPLOYMENTS, UntouchableError

_REFUSALS = {400, 409}


class AlreadyExists(Rule):
    """Running the same thing twice fails with "already exists", in many services.

    After such a refusal the rule reads the target, and answers with success if every value that was
    sent is in place. A deployment that failed only on such resources is sent once more without
    them. Otherwise the error stays, with a note that names the fields that differ.
    """

    id = "already-exists"
    # After the rules that know a service better, and those that wait for something.
    priority = AFTER_EDITS + 50
    time_limit = WHAT_IF_SECONDS + 30
    match = (
        Match(methods={"PUT"}, statuses=_REFUSALS, request_body=False),
        Match(methods={"PUT"}, types={DEPLOYMENTS}, failed=True, polls=True),
        Match(service=Service.GRAPH, methods={"POST"}, statuses=_REFUSALS, request_body=False),
        EXPORTS,
    )

    async def on_response(
        self, request: Request, response: Response, context: Context
    ) -> Decisions:
        if context.operation:
            return await _redeploy(context.operation, context)
        if is_export(request):
            return await without_edits(response)
        if request.graph:
            with suppress(LookupFailedError):
                return await graph.decide(request, context) if says_it_exists(response) else None
            return None
        return await _answer(request, response, context)


async def _answer(put: Request, refusal: Response, context: Context) -> Decisions:
    if put.method != "PUT" or put.document is None or clauses.has_condition(context.original):
        return None
    if not await clauses.may_mean_done(put, refusal, context):
        return None
    if not (found := await clauses.compare(put, refusal, context)):
        return None
    if found.differing:
        return note_on(put, refusal, found)
    if found.is_twin and keeps_state(put):
        return None  # It would later destroy what it is handed. `explain` gives the ID to import.
    accepted = effects.accepted_statuses(put.type or "")
    status = 201 if found.is_twin or (200 not in accepted and 201 in accepted) else 200
    reason = "Azure refused the write, and what it asks for is in place, so that was returned."
    return Answer(found.stored.with_status(status), reason)


async def _redeploy(operation: Operation, context: Context) -> Decisions:
    deployment = operation.original
    if not (deployment and deployment.type == DEPLOYMENTS and deployment.json):
        return None
    if operation.outcome is not Outcome.FAILED or operation.is_second_attempt:
        return None
    attempt = SecondAttempt(deployment, context)
    try:
        return await attempt.decide()
    except NotInPlaceError:
        return None
    except (UntouchableError, LookupFailedError) as obstacle:
        note = Note(f"The deployment was not sent again: {str(obstacle).rstrip('.')}.")
        return note if attempt.says_it_exists else None
