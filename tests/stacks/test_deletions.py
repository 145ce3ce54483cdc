"""Which of a plan's deletions `--protect` refuses."""

import json

import pytest

from armproxy.stacks import StateError
from armproxy.stacks.deletions import deletions_in
from armproxy.testing import GROUP
from armproxy_rules.guards.protect import Protect, Settings

ACCOUNT = f"{GROUP}/providers/Microsoft.Storage/storageAccounts/data"
SUBNET = f"{GROUP}/providers/Microsoft.Network/virtualNetworks/hub/subnets/a"
FILTER = f"{GROUP}/providers/Microsoft.Network/networkSecurityGroups/web"
APP, CLIENT = "44444444-4444-4444-8444-444444444444", "55555555-5555-4555-8555-555555555555"
LINK = "azurerm_subnet_network_security_group_association"


def is_refused(pattern, kind, before, actions=("delete",)):
    change = {"actions": actions, "before": before}
    changes = [{"address": f"{kind}.x", "mode": "managed", "type": kind, "change": change}]
    plan = json.dumps({"planned_values": {}, "resource_changes": changes}).encode()
    return bool(Protect(Settings((pattern,))).on_plan(deletions_in(plan)))


@pytest.mark.parametrize(
    ("pattern", "kind", "before"),
    [
        (ACCOUNT.upper(), "azurerm_storage_account", {"id": ACCOUNT}),
        (ACCOUNT, "azurerm_resource_group", {"id": GROUP}),
        (ACCOUNT, "azapi_resource", {"id": ACCOUNT}),
        (
            ACCOUNT,
            "azurerm_storage_container",
            {
                "id": "https://data.blob.core.windows.net/c",
                "resource_manager_id": f"{ACCOUNT}/blobServices/default/containers/c",
            },
        ),
        (FILTER, LINK, {"id": SUBNET, "network_security_group_id": FILTER}),
        (
            GROUP,
            "azurerm_kubernetes_cluster",
            {"id": f"{GROUP}2/providers/A.B/c/d", "node_resource_group_id": GROUP},
        ),
        (GROUP, "azurerm_pim_eligible_role_assignment", {"id": f"{GROUP}|/role|{APP}"}),
        (f"/applications/{APP}", "azuread_application", {"object_id": APP}),
        (CLIENT, "azuread_application_registration", {"object_id": APP, "client_id": CLIENT}),
        (APP, "azuread_application_password", {"application_id": f"/applications/{APP}"}),
        ("/groups/*", "azuread_group", {"object_id": APP}),
    ],
)
def test_the_loss_of_what_is_protected_is_refused(pattern, kind, before):
    assert is_refused(pattern, kind, before)
    assert is_refused(pattern, kind, before, ("create", "delete"))
    assert not is_refused(pattern, kind, before, ("update",))
    assert not is_refused(pattern, kind, before, ("forget",))


@pytest.mark.parametrize(
    ("pattern", "kind", "before"),
    [
        (ACCOUNT, "azurerm_storage_account", {"id": f"{ACCOUNT}2"}),
        (ACCOUNT, "azurerm_storage_account_network_rules", {"id": ACCOUNT}),
        (ACCOUNT, "azapi_update_resource", {"id": ACCOUNT}),
        (ACCOUNT, "terraform_data", {"id": ACCOUNT}),
        ("/groups/*", "azuread_group_member", {"id": f"{APP}/member/{CLIENT}"}),
    ],
)
def test_a_neighbour_or_a_deletion_that_only_updates_passes(pattern, kind, before):
    assert not is_refused(pattern, kind, before)


def test_a_state_does_not_pass_for_a_plan_that_deletes_nothing():
    with pytest.raises(StateError, match="not a saved plan"):
        deletions_in(b'{"format_version": "1.0", "values": {}}')
