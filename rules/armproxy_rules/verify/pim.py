"""What `pim-duplicate` believes about a request that is sent twice."""

from armproxy import Answer, Decisions, LookupFailedError, Request, Response
from armproxy_rules.pim import PimDuplicate
from armproxy_rules.pim.comparison import State, Verdict
from armproxy_rules.pim.documents import is_name_taken
from armproxy_rules.pim.duplicate import Settings
from armproxy_rules.pim.lookups import verdicts_on
from armproxy_rules.verify.assumption import Assumption, Seen, Tenant, conclusive, succeeded
from armproxy_rules.verify.grant import CREATES, Grant, granted, new_name

_REMOVAL_TRIES = 16
_REMOVAL_PAUSE = 30


async def _listed(tenant: Tenant, grant: Grant, awaited: State) -> Verdict:
    context = tenant.context(PimDuplicate(), grant.put(tenant, grant.name))
    intents = [grant.intent(tenant, grant.name)]
    [verdict] = await verdicts_on(intents, context, wait_while=lambda v: v.state is not awaited)
    return verdict


async def _decision(tenant: Tenant, request: Request, reply: Response) -> Decisions:
    rule = PimDuplicate(Settings(adopt_existing=True))
    context = tenant.context(rule, request)
    await rule.on_request(request, context)
    return await rule.on_response(request, reply, context)


def _conflict(tenant: Tenant, request: Request, reply: Response) -> Seen:
    is_taken = is_name_taken(request, reply)
    reading = "reads" if is_taken else "does not read"
    return is_taken, f"The rule {reading} the reply, {tenant.describe(reply)}, as a name in use."


async def _schedule(tenant: Tenant) -> Seen:
    grant = await granted(tenant)
    verdict = await _listed(tenant, grant, State.SATISFIED)
    if verdict.schedule is None:
        return False, f"The rule reads the {grant.kind} grant as {verdict.state.name.lower()}."
    if verdict.schedule.request_name != grant.name:
        return False, "The schedule does not name its request."
    return True, f"The rule finds the {grant.kind} grant in place."


async def _same_name(tenant: Tenant) -> Seen:
    grant = await granted(tenant)
    request = grant.put(tenant, grant.name)
    reply = conclusive(await tenant.send(request))
    return _conflict(tenant, request, reply)


async def _new_name(tenant: Tenant) -> Seen:
    request = (await granted(tenant)).put(tenant, new_name())
    reply = conclusive(await tenant.send(request))
    # The rule decides nothing about a reply that it does not take for a duplicate.
    is_known = await _decision(tenant, request, reply) is not None
    return is_known, f"The PUT got {tenant.describe(reply)}."


async def _remove(tenant: Tenant) -> Grant:
    grant = await granted(tenant)
    request = grant.put(tenant, new_name(), "AdminRemove")
    for _ in range(_REMOVAL_TRIES):
        reply = conclusive(await tenant.send(request))
        if not (reply.error and "ActiveDurationTooShort" in reply.error.codes):
            break
        tenant.context(PimDuplicate(), request).progress("Azure keeps a new grant for 5 minutes.")
        await tenant.sleep(_REMOVAL_PAUSE)
    if not succeeded(reply):
        raise LookupFailedError("PIM did not remove the grant.", reply)
    return grant


async def _removal(tenant: Tenant) -> Seen:
    state = (await _listed(tenant, await tenant.once(_remove), State.REMOVED)).state
    return state is State.REMOVED, f"The rule reads the removed grant as {state.name.lower()}."


async def _old_name(tenant: Tenant) -> Seen:
    grant = await tenant.once(_remove)
    request = grant.put(tenant, grant.name)
    reply = conclusive(await tenant.send(request))
    decided = await _decision(tenant, request, reply)
    if any(isinstance(d, Answer) for d in (decided if isinstance(decided, list) else [decided])):
        return False, "The rule would report success for access that was removed."
    return _conflict(tenant, request, reply)


REQUESTS = (
    Assumption(
        "pim-schedule",
        "A new grant is soon listed with the schedule that was asked for.",
        _schedule,
        CREATES,
    ),
    Assumption(
        "pim-conflict",
        "A repeated PIM request gets a 409 whose message has the request's name.",
        _same_name,
        CREATES,
    ),
    Assumption(
        "pim-new-name",
        "The same request under a new name gets 400 RoleAssignmentExists.",
        _new_name,
        CREATES,
    ),
)
REMOVAL = (
    Assumption("pim-removal", "A removal soon shows in PIM's listings.", _removal, CREATES),
    Assumption(
        "pim-old-name",
        "After a removal, the old request still gets its 409, and the rule lets that stand.",
        _old_name,
        CREATES,
    ),
)
