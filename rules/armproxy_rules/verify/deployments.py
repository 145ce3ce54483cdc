"""What `pim-deployment` believes about whatIf, and about the condition that it injects."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from armproxy import LookupFailedError, Request, Response, value_at
from armproxy_rules.pim import PimDeployment
from armproxy_rules.pim.deployment import Settings, is_pim_duplicate
from armproxy_rules.pim.repeats import unused_name, with_unused_names
from armproxy_rules.pim.templates import declarations, with_skips
from armproxy_rules.pim.what_if import planned_requests
from armproxy_rules.tables import messages_of
from armproxy_rules.templates.modules import UntouchableError, template_in
from armproxy_rules.templates.skips import without_skips
from armproxy_rules.templates.what_if import ask_what_if
from armproxy_rules.verify import grant as grants
from armproxy_rules.verify import templates
from armproxy_rules.verify.assumption import Assumption, Check, Seen, Tenant, conclusive, succeeded
from armproxy_rules.verify.grant import Grant, granted, new_name

_CREATES = (*grants.CREATES, "Template deployments that ask for that same grant again")
_WHAT_IF_TIME = 600

Shape = Callable[[Grant, Sequence[str]], Any]


def _url(tenant: Tenant, path: str) -> str:
    return f"{tenant.group}/providers/Microsoft.Resources/deployments/{path}?api-version=2025-04-01"


def _deployment(tenant: Tenant, name: str, template: Any) -> Request:
    body = {"properties": {"mode": "Incremental", "template": template}}
    return tenant.request("PUT", _url(tenant, name), body)


async def _deploy(tenant: Tenant, name: str, template: Any) -> Response:
    return conclusive(await tenant.complete(_deployment(tenant, name, template)))


def _skipping(grant: Grant, template: Any) -> Any:
    return with_skips(template, {grant.kind: {grant.name}})


async def _what_if(tenant: Tenant, template: Any, names: Sequence[str]) -> Seen:
    """Whether the rule reads exactly these requests for the grant out of whatIf's answer."""
    grant, request = await granted(tenant), _deployment(tenant, "what-if", template)
    context = tenant.context(PimDeployment(), request)
    began = context.monotonic()
    reply = conclusive(await ask_what_if(request, context, _WHAT_IF_TIME))
    seconds = context.monotonic() - began
    try:
        planned = planned_requests(reply, list(declarations(template_in(request))))
    except UntouchableError as obstacle:
        return False, f"The rule would give up: {obstacle}. It got {tenant.describe(reply)}."
    if {one.intent for one in planned} != {grant.intent(tenant, name) for name in names}:
        return False, "The rows differ from the requests in the template."
    limit = Settings.what_if_seconds
    return seconds <= limit, f"The rows came after {seconds:.0f} s, and the rule waits {limit:g} s."


async def _ask_alone(tenant: Tenant) -> Seen:
    grant = await granted(tenant)
    names = [grant.name, new_name()]
    return await _what_if(tenant, templates.nested(grant, names), names)


async def _rows(tenant: Tenant) -> Seen:
    return await tenant.once(_ask_alone)


async def _side_by_side(tenant: Tenant) -> Seen:
    if not (await _rows(tenant))[0]:
        raise LookupFailedError("One whatIf alone does not work as believed.")
    grant = await granted(tenant)
    template = templates.nested(grant, [grant.name])
    calls = [
        asyncio.create_task(_what_if(tenant, template, [grant.name])),
        asyncio.create_task(
            _what_if(tenant, with_unused_names(template), [unused_name(grant.name)])
        ),
    ]
    try:
        return min(await asyncio.gather(*calls))
    finally:
        for call in calls:
            call.cancel()


async def _validate(tenant: Tenant) -> Seen:
    grant = await granted(tenant)
    body = _deployment(tenant, "validate", templates.nested(grant, [grant.name])).json
    request = tenant.request("POST", _url(tenant, "validate/validate"), body)
    reply = conclusive(await tenant.complete(request))
    return succeeded(reply), f"validate got {tenant.describe(reply)}."


async def _duplicate(tenant: Tenant) -> Seen:
    grant = await granted(tenant)
    reply = await _deploy(tenant, "unedited", templates.nested(grant, [grant.name]))
    return is_pim_duplicate(reply.error), _ending(tenant, reply)


async def _condition(shape: Shape, tenant: Tenant) -> Seen:
    grant, name = await granted(tenant), shape.__name__
    control = await _deploy(tenant, f"{name}-unedited", shape(grant, [grant.name]))
    if grant.name not in messages_of(control):
        raise LookupFailedError(
            "Without the condition the request does not fail by name, so a skip would not show.",
            control,
        )
    reply = await _deploy(tenant, name, _skipping(grant, shape(grant, [grant.name])))
    if not succeeded(reply):
        return False, _ending(tenant, reply)
    # The second request asks for what exists, so its failure shows that it was sent.
    both = _skipping(grant, shape(grant, [grant.name, new_name()]))
    reply = await _deploy(tenant, f"{name}-pair", both)
    if succeeded(reply):
        return False, "A request that the condition does not list did not fail as a duplicate."
    if grant.name in messages_of(reply) or not is_pim_duplicate(reply.error):
        return False, _ending(tenant, reply)
    return True, "The listed request was skipped, and the other one was sent."


async def _export(tenant: Tenant) -> Seen:
    grant = await granted(tenant)
    original = templates.nested(grant, [grant.name])
    edited = _skipping(grant, original)
    if not succeeded(reply := await _deploy(tenant, "export", edited)):
        raise LookupFailedError("The edited template did not deploy.", reply)
    request = tenant.request("POST", _url(tenant, "export/exportTemplate"))
    if not succeeded(reply := conclusive(await tenant.complete(request))):
        raise LookupFailedError("Azure did not export the template.", reply)
    exported = reply.get("/template")
    if _conditions(exported) != _conditions(edited):
        return False, "The exported condition differs from the one that was sent."
    if _conditions(without_skips(exported)) != _conditions(original):
        return False, "The rule cannot take its condition out of the export."
    return True, "The rule takes its condition out of the export."


async def _reference(tenant: Tenant) -> Seen:
    grant = await granted(tenant)
    template = templates.reading(grant, grant.put(tenant, grant.name).path)
    if not succeeded(reply := await _deploy(tenant, "reference", _skipping(grant, template))):
        return False, _ending(tenant, reply)
    stored = await tenant.get(_url(tenant, "reference"), expected=True)
    if not stored.ok:
        raise LookupFailedError("The deployment cannot be read.", stored)
    output = stored.text("/properties/outputs/principal/value").lower()
    is_same = output == grant.properties["principalId"]
    return is_same, f"The output is {'' if is_same else 'not '}the stored request's principal."


def _conditions(template: Any) -> list[Any]:
    return [value_at(one.resource, "/condition") for one in declarations(template)]


def _ending(tenant: Tenant, reply: Response) -> str:
    outcome = "succeeded" if succeeded(reply) else f"failed with {tenant.describe(reply)}"
    return f"The deployment {outcome}."


_CHECKS: dict[str, tuple[str, Check]] = {
    "what-if-rows": ("whatIf shows each PIM request of a module in full, and in time.", _rows),
    "what-if-pair": ("Two whatIf calls for one deployment can run side by side.", _side_by_side),
    "validate": ("validate passes a template that repeats a PIM request.", _validate),
    "deployment-error": ("Its deployment then fails with an error the rule knows.", _duplicate),
    "condition": (
        "The injected condition skips just the listed request of a loop in a module.",
        partial(_condition, templates.nested),
    ),
    "condition-in-variable": (
        "The injected condition also works in a template that is kept in a variable.",
        partial(_condition, templates.in_variable),
    ),
    "export": ("exportTemplate returns the condition character for character.", _export),
    "reference": ("reference() reads the stored request when its own is skipped.", _reference),
}
ASSUMPTIONS = tuple(
    Assumption(name, text, check, _CREATES) for name, (text, check) in _CHECKS.items()
)
