"""Every way in which a call to ARM is known to delete a resource."""

from collections.abc import AsyncGenerator, Iterator, Mapping
from typing import Any
from urllib.parse import parse_qsl

from armproxy import Context, LookupFailedError, Request, ResourceId, effects, text_at, value_at
from armproxy_rules.guards.lookups import steady_read, stored_at
from armproxy_rules.guards.owners import lost_with, lost_with_host
from armproxy_rules.guards.patterns import IsNear, Loss, Steps, anywhere, steps_of
from armproxy_rules.pim.access import KINDS
from armproxy_rules.tables import parsed_id

_DEPLOYMENTS = "microsoft.resources/deployments"
_STACKS = "microsoft.resources/deploymentstacks"
_GRANTS = (
    "assignments",
    "assignmentschedules",
    "assignmentschedulerequests",
    "eligibilityschedules",
    "eligibilityschedulerequests",
)
_ACCESS_POLICIES = "microsoft.keyvault/vaults/accesspolicies"
# Their bodies hold lists, and these replace nothing.
_NO_PARENTS = (_DEPLOYMENTS, _ACCESS_POLICIES)


async def arm_losses(
    call: Request, context: Context, is_near: IsNear
) -> AsyncGenerator[Loss, None]:
    """Those that need no lookup come first. Raises LookupFailedError."""
    resource = call.resource
    own = steps_of(resource.path if resource else call.path)
    if resource is None or call.method not in ("PUT", "PATCH", "POST", "DELETE"):
        yield Loss(own, "do what cannot be told to")
    elif purge := effects.purge_by(call):
        yield Loss(await _purged(call, resource, purge, context, is_near), "purge")
    elif call.type == _STACKS and call.method != "POST":
        if call.method == "DELETE":
            yield Loss(own, "delete")
        async for loss in _by_stack(call, resource, context):
            yield loss
    elif call.method == "DELETE":
        for address in (resource, *effects.other_addresses(resource)):
            yield Loss(steps_of(address.path), "delete")
        for loss in await lost_with(resource, call.api_version, context, is_near):
            yield loss
        for loss in await lost_with_host(call, context, is_near):
            yield loss
    elif effects.deletes_by_action(call):
        async for loss in _by_deleting_action(call, own, context, is_near):
            yield loss
    elif call.method == "POST":
        for loss in _by_action(call, resource, own):
            yield loss
    else:
        for loss in _by_put(call, resource, own):
            yield loss
        for loss in await _dropped(call, own, context, is_near):
            yield loss


def _read_of(call: Request, path: str = "") -> str:
    return f"{path or call.path}?api-version={call.api_version}"


async def _dropped(call: Request, own: list[str], context: Context, is_near: IsNear) -> list[Loss]:
    """The children that a parent's body leaves out, and the associations that it ends."""
    if call.type in _NO_PARENTS or not effects.can_drop_children(call):
        return []
    # The other end of an association can be in any group.
    reaches_far = effects.can_detach(call.type or "") and is_near(anywhere("microsoft.network"))
    if not (is_near(own) or reaches_far):
        return []
    losses = []
    for dropped in effects.dropped_children(call, await steady_read(call, context) or {}):
        steps = [*own, *steps_of("/".join(dropped.child))]
        how = f"take away {dropped}, and so a part of"
        losses.append(Loss(steps, how, takes_children=dropped.is_child))
        if dropped.link:
            losses.append(Loss(steps_of(dropped.link), "detach", takes_children=False))
    return losses


async def _purged(
    call: Request, deleted: ResourceId, purge: effects.Purge, context: Context, is_near: IsNear
) -> Steps:
    """The ID that it had in life. Its path seldom tells the group."""
    names = dict(zip(map(str.lower, deleted.types), map(str.lower, deleted.names), strict=True))
    steps = [
        *("subscriptions", (deleted.subscription or "").lower()),
        *("resourcegroups", names.get("resourcegroups")),
        *("providers", deleted.namespace.lower(), purge.live_type, *steps_of(deleted.name or "")),
    ]
    if purge.live_id and is_near(steps):
        stored = await stored_at(_read_of(call, deleted.path), context)
        return steps_of(text_at(stored, purge.live_id)) or steps
    return steps


async def _by_deleting_action(
    call: Request, own: list[str], context: Context, is_near: IsNear
) -> AsyncGenerator[Loss, None]:
    """A bulk delete is sent to a region, and names its resources in the body."""
    yield Loss(own, "delete a part or the contents of")
    has_body = bool(call.body or call.stream)
    if has_body and (call.document is None or call.repeated_keys):
        yield Loss(own[:2], "send a body that cannot be read, and so could delete")
    named = list(effects.ids_in(call.document))
    for text in named:
        yield Loss(steps_of(text), "delete")
    for resource in filter(None, map(parsed_id, named)):
        for loss in await lost_with(resource, None, context, is_near):
            yield loss


async def _by_stack(
    call: Request, stack: ResourceId, context: Context
) -> AsyncGenerator[Loss, None]:
    query = parse_qsl(call.target.partition("?")[2].lower())
    choices = [value for name, value in query if name.startswith("unmanageaction")]
    if call.method != "DELETE":
        choices += _values(call.get("/properties/actionOnUnmanage"))
        choices += ["delete"] if _is_unclear(call, "actiononunmanage", "resources") else []
    if not any("delete" in choice for choice in choices):
        return
    how = "let a deployment stack delete"
    # A stack above subscriptions can reach all of them.
    yield Loss(steps_of(stack.scope.path) if stack.subscription and stack.scope else [], how)
    stored = await stored_at(_read_of(call), context)
    if stored and not isinstance(value_at(stored, "/properties/resources", []), list):
        raise LookupFailedError("The stack's resources cannot be read.")
    for managed in _listed(value_at(stored, "/properties/resources")):
        yield Loss(steps_of(text_at(managed, "/id")), how)


def _by_action(call: Request, resource: ResourceId, own: list[str]) -> Iterator[Loss]:
    action = effects.action_of(call)
    if action == "moveresources":
        named = call.get("/resources")
        is_clear = isinstance(named, list) and all(isinstance(one, str) for one in named)
        if not is_clear or _is_unclear(call, "resources"):
            named = [resource.path]
        yield from (Loss(steps_of(one), "move") for one in named)
    elif action == "cancel" and resource.namespace.lower() == "microsoft.subscription":
        yield Loss(own[:2], "cancel the subscription of")


def _by_put(call: Request, resource: ResourceId, own: list[str]) -> Iterator[Loss]:
    scope = steps_of(resource.scope.path) if resource.scope else []
    if call.type == _DEPLOYMENTS:
        mode = str(call.get("/properties/mode") or "incremental").strip().lower()
        if _is_unclear(call, "mode", "onerrordeployment"):
            yield Loss(scope, "deploy a body that cannot be read, and so could delete")
        elif mode != "incremental":
            yield Loss(scope, "deploy in Complete mode, which can delete")
        elif call.get("/properties/onErrorDeployment"):
            yield Loss(scope, "roll back on an error in Complete mode, which can delete")
    elif call.type in KINDS:
        is_removal = call.text("/properties/requestType").strip().lower() == "adminremove"
        if is_removal or _is_unclear(call, "requesttype"):
            # The request has a new name, and does not tell which grant it ends.
            for kind in _GRANTS:
                grant = [*scope, "providers", "microsoft.authorization", f"role{kind}", None]
                yield Loss(grant, "revoke PIM access that falls under", takes_children=False)
    elif call.type == _ACCESS_POLICIES and own[-1] == "remove":
        yield Loss([*own[:-1], None], "remove access policies from", takes_children=False)


def _is_unclear(call: Request, *keys: str) -> bool:
    """Azure may take either of two keys of one name."""
    return not call.json or not call.repeated_keys.isdisjoint({"properties", *keys})


def _values(choices: Any) -> list[str]:
    found = choices.values() if isinstance(choices, Mapping) else [choices]
    return [str(choice).lower() for choice in found]


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
