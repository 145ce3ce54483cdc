import json

from armproxy.simulator.services.busy_parents import BusyParents
from armproxy.testing import GROUP
from tests.clients.conftest import AZURERM
from tests.rules.faults import IDENTITY, NETWORK

CONFIGURATION = f"""{AZURERM}
    resource "azurerm_user_assigned_identity" "this" {{
      for_each            = toset(["deployer", "spare"])
      name                = each.key
      resource_group_name = "rg"
      location            = "westus2"
    }}
    """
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


def test_child_loss_names_the_subnet_that_the_sdk_leaves_out_or_saves_it(clients):
    clients.azure.service(BusyParents).enabled = True
    for resource in (NETWORK, f"{NETWORK}/subnets/db"):
        clients.azure.resources.put(resource, {})
    retag = clients.sdk(
        f"""
        body = {{"location": "westus2", "tags": {{"a": "b"}}}}
        client.resources.begin_create_or_update_by_id(
            "{NETWORK}", api_version="2023-04-01", parameters=body
        ).result()
        """
    )
    clients.write("armproxy.toml", "[rules.child-loss]\nrefuse = true")
    assert "ArmproxyChildLoss" in clients.proxied(*retag, check=False).stderr
    assert clients.azure.resources.get(f"{NETWORK}/subnets/db")
    clients.write("armproxy.toml", "")
    assert "deletes what it leaves out: subnets/db." in clients.proxied(*retag).stderr
    assert clients.azure.resources.get(f"{NETWORK}/subnets/db") is None
