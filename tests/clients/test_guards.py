import json

import pytest

from armproxy.simulator.services.front_door import FrontDoor
from armproxy.testing import GROUP
from tests.clients.conftest import AZURERM
from tests.rules.faults import IDENTITY, STRANGER

CONFIGURATION = f"""{AZURERM}
    resource "azurerm_user_assigned_identity" "this" {{
      for_each            = toset(["deployer", "spare"])
      name                = each.key
      resource_group_name = "rg"
      location            = "westus2"
    }}
    """
ROLES = "providers/Microsoft.Authorization/roleDefinitions"
DESTROY = ("terraform", "destroy", "-auto-approve")


def test_a_read_only_plan_is_green_and_protection_spares_only_its_resource(clients):
    clients.write("main.tf", CONFIGURATION)
    clients.init()
    clients.direct("terraform", "apply", "-auto-approve")
    writes = len(clients.azure.writes)
    assert "No changes" in clients.proxied("terraform", "plan", flags=["--read-only"]).stdout
    refused = clients.proxied(*DESTROY, flags=["--read-only"], check=False)
    assert (refused.returncode, len(clients.azure.writes)) == (1, writes)
    assert "ArmproxyReadOnly" in refused.stderr
    # azurerm tried each delete once.
    assert [record["status"] for record in clients.records("request")] == [403, 403]

    refused = clients.proxied(*DESTROY, flags=["--protect", IDENTITY], check=False)
    assert (refused.returncode, "ArmproxyProtected" in refused.stderr) == (1, True)
    assert [call.key.rpartition("/")[2] for call in clients.azure.writes[writes:]] == ["spare"]
    clients.direct(*DESTROY)
    assert clients.azure.resources.get(IDENTITY) is None


@pytest.mark.parametrize("argument", ["", "skip_provider_registration = true"])
def test_a_default_plan_is_green_and_registers_nothing_when_read_only(clients, argument):
    wanted = 'resource_provider_registrations = "none"'
    clients.write("main.tf", CONFIGURATION.replace(wanted, argument))
    clients.init()
    clients.azure.service(FrontDoor).unregistered = {"microsoft.web", "microsoft.sql"}
    assert "2 to add" in clients.proxied("terraform", "plan", flags=["--read-only"]).stdout
    assert clients.azure.writes == []
    clients.proxied("terraform", "plan")
    assert bool(clients.azure.service(FrontDoor).unregistered) == bool(argument)


def test_az_deletes_an_app_but_not_the_last_of_a_protected_plan(clients):
    clients.az_login()
    plan = f"{GROUP}/providers/Microsoft.Web/serverfarms/p"
    clients.azure.resources.put(plan, {})
    for name in "abc":
        site = {"location": "westus2", "properties": {"serverFarmId": plan}}
        clients.azure.resources.put(f"{GROUP}/providers/Microsoft.Web/sites/{name}", site)
    delete, flags = ("az", "webapp", "delete", "-g", "rg", "-n"), ["--protect", plan]
    clients.direct(*delete, "a")
    clients.proxied(*delete, "b", flags=flags)
    assert "--keep-empty-plan" in clients.proxied(*delete, "c", flags=flags, check=False).stderr
    assert clients.azure.resources.get(plan)
    clients.direct(*delete, "c")
    assert clients.azure.resources.get(plan) is None


def test_terraform_updates_a_protected_role_and_cannot_destroy_it_at_its_scope(clients):
    role = f"""{AZURERM}
        resource "azurerm_role_definition" "this" {{
          role_definition_id = "{STRANGER}"
          name               = "deployer"
          scope              = "{GROUP}"
          permissions {{ actions = ["*/read"] }}
        }}
        """
    clients.write("main.tf", role)
    clients.init()
    address = f"{GROUP.partition('/resourceGroups')[0]}/{ROLES}/{STRANGER}"
    clients.proxied("terraform", "apply", "-auto-approve", flags=["--protect", address])
    refused = clients.proxied(*DESTROY, flags=["--protect", address], check=False)
    assert "ArmproxyProtected" in refused.stderr
    assert [call.method for call in clients.azure.writes] == ["PUT"]


def test_az_can_neither_delete_the_group_nor_deploy_to_it_in_complete_mode(clients):
    clients.az_login()
    clients.azure.resources.put(IDENTITY, {})
    template = {"$schema": "deploymentTemplate.json", "contentVersion": "1.0.0.0", "resources": []}
    clients.write("empty.json", "// A comment.\n" + json.dumps(template))
    deploy = ("az", "deployment", "group", "create", "-g", "rg", "-f", "empty.json")
    delete = ("az", "group", "delete", "-n", "rg", "--yes")
    flags = ["--protect", IDENTITY]
    for command in (delete, (*deploy, "--mode", "Complete")):
        assert "ArmproxyProtected" in clients.proxied(*command, flags=flags, check=False).stderr
    clients.proxied(*deploy, "--no-wait", flags=flags)
    assert clients.azure.resources.get(IDENTITY)
    clients.direct(*delete)
    assert clients.azure.resources.get(GROUP) is None
