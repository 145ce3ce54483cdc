"""What a plan would delete, by the paths that ARM and Graph know it under."""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from armproxy.api import Deletion
from armproxy.stacks.import_ids import form_of, resource_key
from armproxy.stacks.sources import StateError, decoding
from armproxy.stacks.states import parse_state

# The last two name a group that Azure deletes with its owner.
_ARM_IDS = (
    "id",
    "resource_manager_id",
    "resource_versionless_id",
    "node_resource_group_id",
    "managed_resource_group_id",
)
_DETACHED = ("network_security_group_id", "route_table_id", "nat_gateway_id")
_GRAPH_COLLECTIONS = {
    "azuread_application": "applications",
    "azuread_application_registration": "applications",
    "azuread_group": "groups",
    "azuread_service_principal": "servicePrincipals",
    "azuread_user": "users",
}
_PIM_SCHEDULES = {
    "azurerm_pim_active_role_assignment": "roleAssignmentSchedules",
    "azurerm_pim_eligible_role_assignment": "roleEligibilitySchedules",
}


def deletions_in(shown_plan: bytes) -> list[Deletion]:
    """From `show -json`. Raises StateError."""
    plan = parse_state(shown_plan)
    if not plan.is_plan:
        raise StateError("it is not a saved plan")
    found = []
    for resource in (one for one in plan.changes if "delete" in one.change.actions):
        with decoding():
            before = msgspec.json.decode(resource.change.before, type=dict[str, Any] | None) or {}
        texts = {name: value for name, value in before.items() if value and isinstance(value, str)}
        paths = tuple(path for path in _paths(resource.type, texts) if path.startswith("/"))
        is_replaced = "create" in resource.change.actions
        found.append(Deletion(resource.address, paths, is_replaced))
    return found


def _paths(kind: str, before: Mapping[str, str]) -> Iterator[str]:
    own, form = before.get("id", ""), form_of(kind)
    if kind.startswith("azuread_"):
        yield from _graph_paths(kind, before)
    elif kind in _PIM_SCHEDULES:
        scope = own.partition("|")[0]
        yield f"{scope}/providers/Microsoft.Authorization/{_PIM_SCHEDULES[kind]}/-"
    elif kind.endswith("_association") and (links := before.keys() & _DETACHED):
        yield from (own.partition("|")[0], *(before[name] for name in links))
    elif form and form.is_part:
        return  # It shares the ID of a resource that stays, and that its deletion only updates.
    elif kind.startswith("azurerm_") or kind == "azapi_resource":
        keys = (resource_key(kind, before[name]) for name in _ARM_IDS if name in before)
        yield from (key for key in keys if "|" not in key)


def _graph_paths(kind: str, before: Mapping[str, str]) -> Iterator[str]:
    if collection := _GRAPH_COLLECTIONS.get(kind):
        keys = (before.get(name) for name in ("object_id", "client_id", "user_principal_name"))
        yield from (f"/v1.0/{collection}/{key}" for key in keys if key)
        if client_id := before.get("client_id"):
            yield f"/v1.0/{collection}(appId='{client_id}')"
    elif kind.startswith("azuread_application_") and not kind.endswith("_owner"):
        # Such a resource is an entry of its application, as a password or a role is.
        application = before.get("application_id", "").rpartition("/")[2]
        yield f"/v1.0/applications/{application}/-" if application else ""
    elif before.get("id", "").startswith("/") and not kind.endswith(("_member", "_owner")):
        yield f"/v1.0{before['id']}"
