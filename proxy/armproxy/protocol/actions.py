"""The RBAC action that a call to ARM needs, and those that it needs on resources that it names."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from armproxy.protocol import catalog
from armproxy.protocol.resource_ids import ResourceId, ResourceIdError

_SUBSCRIPTIONS = "Microsoft.Resources/subscriptions"
_VERBS = {"GET": "read", "HEAD": "read", "PUT": "write", "PATCH": "write", "DELETE": "delete"}
# Their published lists have the check of a name as a read, although it is a POST.
_NAME_READS = {
    f"microsoft.{name}"
    for name in ("apimanagement", "containerregistry", "keyvault", "storage", "web")
}
_NETWORK = "Microsoft.Network/"
_SUBNETS = f"{_NETWORK}virtualNetworks/subnets"
_EVENT_HUB_RULES = "Microsoft.EventHub/namespaces/authorizationRules"
_ASSIGN = "Microsoft.ManagedIdentity/userAssignedIdentities/assign/action"
# By the key under which a body names one.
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
_JOINED_BY_KEY |= {
    "publicipaddresses": _JOINED_BY_KEY["publicipaddress"],
    "publicipprefixes": _JOINED_BY_KEY["publicipprefix"],
    "virtualnetworkrules": _SUBNETS,
}
_SUBNET_KEY = re.compile("[a-z]*subnet(?:resource)?id")
_TYPE_IN_EXPRESSION = re.compile(
    r"resourceId\([^()]{0,300}?'(\w+\.[\w.]+(?:/\w+)+)'", re.IGNORECASE
)
_FREE_FORM = ("/config/appsettings", "/secrets", "/namedvalues", "/variables")
_DIAGNOSTIC_TARGETS = {
    "workspaceid": "Microsoft.OperationalInsights/workspaces/sharedKeys/action",
    "storageaccountid": "Microsoft.Storage/storageAccounts/listKeys/action",
    "eventhubauthorizationruleid": f"{_EVENT_HUB_RULES}/listKeys/action",
}
_NOT_SETTINGS = ("tags", "metadata", "template", "parameters", "policyrule", "resources")
_ONLY_WATCH = ("microsoft.authorization/", "microsoft.insights/", "microsoft.resources/")
"""These name resources of any type, and join none."""


class Need(NamedTuple):
    action: str
    scope: str
    """A resource group, a subscription, a management group, or `/`."""
    is_guess: bool = False
    """It is needed only if Azure has an action of that name."""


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
    if (resource.action or "").lower() == "checknameavailability" and kind.lower() in _NAME_READS:
        return Need(f"{kind}/{resource.action}/read", scope)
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
    return b"/subscriptions" in lowered_body


def linked_needs(kind: str, own: str, body: Any, scope: str) -> Iterator[Need]:
    """For a resource of this type and key. An ID behind an expression counts at `scope`."""
    kind = kind.lower()
    for keys, value in (
        () if kind.endswith(_FREE_FORM) or own.endswith(_FREE_FORM) else _strings(body, ())
    ):
        target = resource_in(value)
        is_own = (
            target
            and own
            and (f"{target.key}/".startswith(f"{own}/") or own.startswith(f"{target.key}/"))
        )
        if (target or value.startswith("[")) and not is_own:
            linked_type = target.type if target else _type_in(value)
            place = scope_of(target) if target else scope
            if action := _linked_action(kind, keys, linked_type):
                yield Need(action, place)
            elif linked_type and _may_join(kind, keys):
                yield Need(f"{linked_type}/join/action", place, is_guess=True)


def _may_join(kind: str, keys: tuple[str, ...]) -> bool:
    """A body that echoes a read also lists who uses the resource, in fields that Azure sets."""
    field = catalog.body_of(kind)
    for key in keys:
        field = (field.entry if field.is_list else field).member(key)
    is_link = keys[0] == "properties" and keys[-1].endswith(("id", "ids"))
    is_link &= "manualprivatelinkserviceconnections" not in keys
    return is_link and not (field.is_read_only or kind.startswith(_ONLY_WATCH))


def _linked_action(kind: str, keys: tuple[str, ...], target: str | None) -> str | None:
    key = keys[-2] if keys[-1] == "id" and len(keys) > 1 else keys[-1]
    if key == "userassignedidentities":
        return _ASSIGN
    if kind == "microsoft.insights/diagnosticsettings":
        return _DIAGNOSTIC_TARGETS.get(key)
    if key == "privatelinkserviceid" and "privatelinkserviceconnections" in keys:
        return f"{target}/privateEndpointConnectionsApproval/action" if target else None
    joined = _SUBNETS if _SUBNET_KEY.fullmatch(key) else _JOINED_BY_KEY.get(key)
    # In a body that echoes a read, this lists who uses the resource.
    is_back_link = key == "networkinterfaces" and kind.startswith(_NETWORK.lower())
    if joined is None or is_back_link or (target or joined).lower() != joined.lower():
        return None
    if joined == _SUBNETS and (
        "virtualnetworkrules" in keys or kind.endswith("/virtualnetworkrules")
    ):
        return f"{joined}/joinViaServiceEndpoint/action"
    if joined.endswith("/virtualNetworks") and key != "virtualnetwork":
        return f"{joined}/peer/action" if key == "remotevirtualnetwork" else None
    return f"{joined}/join/action"


def _type_in(expression: str) -> str | None:
    found = _TYPE_IN_EXPRESSION.search(expression[:1000])
    return found[1] if found else None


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


def resource_in(text: str) -> ResourceId | None:
    if not text[:15].lower().startswith("/subscriptions/"):
        return None
    try:
        resource = ResourceId.parse(text)
    except ResourceIdError:
        return None
    return resource if resource.name else None
