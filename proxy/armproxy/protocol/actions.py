"""The RBAC action that a call to ARM needs, and those that it needs on resources that it names."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from armproxy.protocol.resource_ids import ResourceId, ResourceIdError

_SUBSCRIPTIONS = "Microsoft.Resources/subscriptions"
_VERBS = {"GET": "read", "HEAD": "read", "PUT": "write", "PATCH": "write", "DELETE": "delete"}
_NETWORK = "Microsoft.Network/"
_SUBNETS = f"{_NETWORK}virtualNetworks/subnets"
_EVENT_HUB_RULES = "Microsoft.EventHub/namespaces/authorizationRules"
_ASSIGN = "Microsoft.ManagedIdentity/userAssignedIdentities/assign/action"
# By the key under which a body usually names one, where a template hides its ID.
_JOINED_BY_KEY = {
    "subnet": _SUBNETS,
    "networksecuritygroup": f"{_NETWORK}networkSecurityGroups",
    "routetable": f"{_NETWORK}routeTables",
    "natgateway": f"{_NETWORK}natGateways",
    "networkinterfaces": f"{_NETWORK}networkInterfaces",
    "publicipaddress": f"{_NETWORK}publicIPAddresses",
    "publicipprefix": f"{_NETWORK}publicIPPrefixes",
    "ddosprotectionplan": f"{_NETWORK}ddosProtectionPlans",
    "firewallpolicy": f"{_NETWORK}firewallPolicies",
    "loadbalancerbackendaddresspools": f"{_NETWORK}loadBalancers/backendAddressPools",
    "loadbalancerinboundnatrules": f"{_NETWORK}loadBalancers/inboundNatRules",
    "applicationgatewaybackendaddresspools": f"{_NETWORK}applicationGateways/backendAddressPools",
    "privatednszoneid": f"{_NETWORK}privateDnsZones",
    "virtualnetwork": f"{_NETWORK}virtualNetworks",
    "remotevirtualnetwork": f"{_NETWORK}virtualNetworks",
}
_JOINED = {kind.lower(): kind for kind in _JOINED_BY_KEY.values()}
_DIAGNOSTIC_TARGETS = {
    "workspaceid": "Microsoft.OperationalInsights/workspaces/sharedKeys/action",
    "storageaccountid": "Microsoft.Storage/storageAccounts/listKeys/action",
    "eventhubauthorizationruleid": f"{_EVENT_HUB_RULES}/listKeys/action",
}
# In a body that echoes a read, these list who uses the resource.
_BACK_LINKS = {"subnets", "networkinterfaces", "flowlogs", "virtualnetworks", "firewalls"}
_NOT_SETTINGS = ("tags", "metadata", "template", "parameters", "policyrule", "resources")
_HINTS = re.compile(
    rb"microsoft\.network\\?/|userassignedidentities|workspaceid|storageaccountid|ruleid"
)


class Need(NamedTuple):
    action: str
    scope: str
    """A resource group, a subscription, a management group, or `/`."""


def scope_of(resource: ResourceId) -> str:
    for one in resource.lineage():
        kind = one.types[0].lower() if one.names else ""
        if kind == "managementgroups" and not one.subscription:
            return f"/providers/Microsoft.Management/managementGroups/{one.names[0]}"
        if one.implied and kind in ("subscriptions", "resourcegroups"):
            group = f"/resourceGroups/{one.names[0]}" if kind == "resourcegroups" else ""
            return f"/subscriptions/{one.subscription}{group}"
    return "/"


def need_of(method: str, resource: ResourceId) -> Need | None:
    """None for what any caller may do, such as listing its own subscriptions."""
    scope, kind = scope_of(resource), action_type(resource)
    is_open = scope == "/" and (resource.implied or not resource.types)
    if is_open or (method not in _VERBS and method != "POST"):
        return None
    if method == "POST":
        return Need("/".join(filter(None, (kind, resource.action, "action"))), scope)
    if not resource.types:
        kind = f"{_SUBSCRIPTIONS}/providers"
    return Need(f"{kind}/{_VERBS[method]}", scope)


def action_type(resource: ResourceId) -> str:
    """Its type as actions spell it. What has no provider in its path hangs below subscriptions."""
    first = resource.types[0].lower() if resource.types else ""
    if not resource.implied or first == "deployments":
        return resource.type or resource.namespace
    own = () if first in ("subscriptions", "resourcegroups") else resource.types
    return "/".join(
        [
            _SUBSCRIPTIONS,
            *["resourceGroups"] * bool(resource.resource_group or first == "resourcegroups"),
            *own,
        ]
    )


def may_link(lowered_body: bytes) -> bool:
    """A quick test, so that most bodies are never parsed."""
    return _HINTS.search(lowered_body) is not None


def linked_needs(kind: str, own: str, body: Any, scope: str) -> Iterator[Need]:
    """For a resource of this type and key. An ID behind an expression counts at `scope`."""
    kind = kind.lower()
    for keys, value in _strings(body, ()):
        target = _resource(value)
        is_own = (
            target
            and own
            and (f"{target.key}/".startswith(f"{own}/") or own.startswith(f"{target.key}/"))
        )
        if (target or value.startswith("[")) and not is_own:
            action = _linked_action(kind, keys, target)
            yield from [Need(action, scope_of(target) if target else scope)] if action else ()


def _linked_action(kind: str, keys: tuple[str, ...], target: ResourceId | None) -> str | None:
    key = keys[-2] if keys[-1] == "id" and len(keys) > 1 else keys[-1]
    if key == "userassignedidentities":
        return _ASSIGN
    if kind == "microsoft.insights/diagnosticsettings":
        return _DIAGNOSTIC_TARGETS.get(key)
    if key == "privatelinkserviceid" and "privatelinkserviceconnections" in keys:
        return f"{target.type}/privateEndpointConnectionsApproval/action" if target else None
    joined = _JOINED.get(target.type.lower()) if target else _JOINED_BY_KEY.get(key)
    is_back_link = key in _BACK_LINKS and kind.startswith(_NETWORK.lower())
    if joined is None or is_back_link or keys[0] != "properties" or "scope" in key:
        return None
    if joined == _SUBNETS and (
        "virtualnetworkrules" in keys or kind.endswith("/virtualnetworkrules")
    ):
        return f"{joined}/joinViaServiceEndpoint/action"
    if joined.endswith("/virtualNetworks") and key != "virtualnetwork":
        return f"{joined}/peer/action" if key == "remotevirtualnetwork" else None
    return f"{joined}/join/action"


def _strings(value: Any, keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str]]:
    """Each string with the keys above it. An identity's ID is itself a key."""
    if isinstance(value, str) and keys:
        yield keys, value
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item, keys)
    elif isinstance(value, Mapping):
        for name, item in value.items():
            if keys[-1:] == ("userassignedidentities",):
                yield from [(keys, name)] if item is not None else ()
            elif name.lower() not in _NOT_SETTINGS:
                yield from _strings(item, (*keys, name.lower()))


def _resource(text: str) -> ResourceId | None:
    if not text[:15].lower().startswith("/subscriptions/"):
        return None
    try:
        resource = ResourceId.parse(text)
    except ResourceIdError:
        return None
    return resource if resource.name else None
