"""Every way in which a call to ARM is known to delete a resource."""

import re
from collections.abc import AsyncGenerator, Callable, Iterator, Mapping
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from armproxy import Context, LookupFailedError, Request, ResourceId, text_at, value_at
from armproxy_rules.guards.dropped import LINKED, NETWORKS, can_drop, dropped_by
from armproxy_rules.guards.lookups import stored_at
from armproxy_rules.guards.patterns import Steps, steps_of
from armproxy_rules.pim.access import KINDS

_DEPLOYMENTS = "microsoft.resources/deployments"
_STACKS = "microsoft.resources/deploymentstacks"
_ALIASES = "microsoft.subscription/aliases"
_DESTRUCTIVE = re.compile(
    r"(?!list|get|check|validate|un|re(?:store|cover)).*(delete|remove|purge|reimage)"
)
# Their `purge` only clears a cache.
_CACHES = ("microsoft.cdn/", "microsoft.network/frontdoors")
# For each type of deleted resource: its type in life, and where it keeps the ID that it had.
_PURGES = {
    "deletedvaults": ("vaults", "/properties/vaultId"),
    "deletedmanagedhsms": ("managedhsms", "/properties/mhsmId"),
    "deletedconfigurationstores": ("configurationstores", "/properties/configurationStoreId"),
    "deletedservices": ("service", "/properties/serviceId"),
    "deletedaccounts": ("accounts", ""),
}
_OWNERS = (
    "microsoft.solutions/applications",
    "microsoft.databricks/workspaces",
    "microsoft.synapse/workspaces",
    "microsoft.containerservice/managedclusters",
    "microsoft.compute/virtualmachines",
)
_GRANTS = (
    "assignments",
    "assignmentschedules",
    "assignmentschedulerequests",
    "eligibilityschedules",
    "eligibilityschedulerequests",
)
_ANY_LINKED = ("subscriptions", None, "resourcegroups", None, "providers", "microsoft.network")
_ACCESS_POLICIES = "microsoft.keyvault/vaults/accesspolicies"
# Their bodies hold lists, and these replace nothing.
_NO_PARENTS = (_DEPLOYMENTS, _ACCESS_POLICIES)


class Loss(NamedTuple):
    steps: Steps
    how: str
    """Completes "This call would …", and holds no value from a body."""
    takes_children: bool = True


async def arm_losses(
    call: Request, context: Context, is_near: Callable[[Steps], bool]
) -> AsyncGenerator[Loss, None]:
    """Those that need no lookup come first. Raises LookupFailedError."""
    resource = call.resource
    own = steps_of(resource.path if resource else call.path)
    action = (resource.action or "").lower() if resource else ""
    if resource is None or call.method not in ("PUT", "PATCH", "POST", "DELETE"):
        yield Loss(own, "do what cannot be told to")
    elif (call.method == "DELETE" or action == "purge") and _deleted_type(resource):
        yield Loss(await _purged(call, resource, context, is_near), "purge")
    elif call.type == _STACKS and call.method != "POST":
        if call.method == "DELETE":
            yield Loss(own, "delete")
        async for loss in _by_stack(call, resource, context):
            yield loss
    elif call.method == "DELETE":
        yield Loss(own, "delete")
        if call.type in (*_OWNERS, _ALIASES):
            for owned in _owned_by(resource, await stored_at(_read_of(call), context)):
                yield Loss(steps_of(owned), "delete, with its owner,")
    elif call.method == "POST":
        for loss in _by_action(call, resource, own, action):
            yield loss
    else:
        for loss in _by_put(call, resource, own):
            yield loss
        # A network's or an interface's link can lead to a protected resource anywhere.
        has_links = call.type in (NETWORKS, *LINKED) and is_near((*_ANY_LINKED, None, None))
        if call.type not in _NO_PARENTS and (is_near(own) or has_links) and can_drop(call):
            for dropped in dropped_by(call, await stored_at(call.target, context) or {}):
                steps = [*own, *steps_of("/".join(dropped.steps))]
                yield Loss(steps, f"take away {dropped}, and so a part of")
                if dropped.detached:
                    yield Loss(steps_of(dropped.detached), "detach", takes_children=False)


def _read_of(call: Request, path: str = "") -> str:
    return f"{path or call.path}?api-version={call.api_version}"


def _deleted_type(resource: ResourceId) -> str | None:
    kind = resource.types[-1].lower() if resource.name else None
    return kind if kind in _PURGES else None


async def _purged(
    call: Request, deleted: ResourceId, context: Context, is_near: Callable[[Steps], bool]
) -> Steps:
    """The ID that it had in life. Its path seldom tells the group."""
    kind, id_pointer = _PURGES[_deleted_type(deleted) or ""]
    names = dict(zip(map(str.lower, deleted.types), map(str.lower, deleted.names), strict=True))
    steps = [
        *("subscriptions", (deleted.subscription or "").lower()),
        *("resourcegroups", names.get("resourcegroups")),
        *("providers", deleted.namespace.lower(), kind, *steps_of(deleted.name or "")),
    ]
    if id_pointer and is_near(steps):
        stored = await context.get(_read_of(call, deleted.path))
        return steps_of(stored.text(id_pointer)) or steps
    return steps


def _owned_by(owner: ResourceId, stored: Mapping[str, Any] | None) -> Iterator[str]:
    properties = value_at(stored, "/properties")
    yield from filter(None, [text_at(properties, "/managedResourceGroupId")])
    if group := text_at(properties, "/nodeResourceGroup") or text_at(
        properties, "/managedResourceGroupName"
    ):
        yield f"/subscriptions/{owner.subscription}/resourceGroups/{group}"
    # azurerm deletes the alias and then cancels the subscription, so this comes first.
    if owner.type.lower() == _ALIASES and (found := text_at(properties, "/subscriptionId")):
        yield f"/subscriptions/{found}"
    lists = ("/storageProfile/dataDisks", "/networkProfile/networkInterfaces")
    parts = [value_at(properties, "/storageProfile/osDisk")]
    parts += [part for at in lists for part in _listed(value_at(properties, at))]
    for part in parts:
        option = text_at(part, "/deleteOption") or text_at(part, "/properties/deleteOption")
        if option.lower() == "delete":
            yield from filter(None, [text_at(part, "/managedDisk/id") or text_at(part, "/id")])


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


def _by_action(call: Request, resource: ResourceId, own: list[str], action: str) -> Iterator[Loss]:
    if action == "moveresources":
        named = call.get("/resources")
        is_clear = isinstance(named, list) and all(isinstance(one, str) for one in named)
        if not is_clear or _is_unclear(call, "resources"):
            named = [resource.path]
        yield from (Loss(steps_of(one), "move") for one in named)
    elif action == "cancel" and resource.namespace.lower() == "microsoft.subscription":
        yield Loss(own[:2], "cancel the subscription of")
    elif _DESTRUCTIVE.match(action) and not (
        action == "purge" and (call.type or "").startswith(_CACHES)
    ):
        yield Loss(own, "delete a part or the contents of")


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
