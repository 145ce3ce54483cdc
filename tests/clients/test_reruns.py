import json

from armproxy.simulator.services.graph_directory import GraphDirectory
from armproxy.simulator.services.nested_resources import NestedResources
from armproxy.simulator.services.role_assignments import RoleAssignments
from armproxy.testing import GROUP
from tests.clients.conftest import AZURERM
from tests.rules.faults import ASSIGNMENTS, READER, STRANGER

TEMPLATE = f"""
param newcomer string
resource account 'Microsoft.Automation/automationAccounts@2023-11-01' = {{
  name: 'ops-${{uniqueString(resourceGroup().id)}}'
  location: resourceGroup().location
}}
resource job 'Microsoft.Automation/automationAccounts/jobSchedules@2023-11-01' = {{
  parent: account
  name: guid(account.id, 'nightly')
  properties: {{ runbook: {{ name: 'backup' }}, schedule: {{ name: 'nightly' }} }}
}}
module access 'access.bicep' = {{ name: 'access', params: {{ principal: '{STRANGER}' }} }}
resource identity 'Microsoft.ManagedIdentity/userAssignedIdentities@2023-01-31' = {{
  name: newcomer
  location: resourceGroup().location
  dependsOn: [job, access]
}}
output runbook string = job.properties.runbook.name
"""
ACCESS = f"""
param principal string
resource reader 'Microsoft.Authorization/roleAssignments@2022-04-01' = {{
  name: guid(resourceGroup().id, principal)
  properties: {{ principalId: principal, roleDefinitionId: '{READER}' }}
}}
"""


def test_one_template_is_deployed_twice_with_a_job_schedule_and_a_role_that_exists(clients):
    def deploy(run, newcomer):
        command = ("az", "deployment", "group", "create", "-g", "rg", "-f", "main.bicep")
        result = run(*command, "-p", f"newcomer={newcomer}", check=False)
        made = f"{GROUP}/providers/Microsoft.ManagedIdentity/userAssignedIdentities/{newcomer}"
        assert bool(clients.azure.resources.get(made)) == (result.returncode == 0), result.output
        return result

    clients.az_login()
    clients.write("main.bicep", TEMPLATE)
    clients.write("access.bicep", ACCESS)
    granted = {"principalId": STRANGER, "roleDefinitionId": READER, "scope": GROUP}
    clients.azure.resources.put(f"{GROUP}/{ASSIGNMENTS}/{STRANGER}", {"properties": granted})
    for newcomer in ("first", "second"):
        result = deploy(clients.proxied, newcomer)
        assert result.returncode == 0, result.output
        assert json.loads(result.stdout)["properties"]["outputs"]["runbook"]["value"] == "backup"
    assert [one["outcome"] for one in clients.records("operation")] == ["failed", "succeeded"] * 2
    assert len(clients.azure.service(RoleAssignments).documents) == 1
    errors = deploy(clients.direct, "third").stderr
    assert ("RoleAssignmentExists" in errors, "job schedule" in errors) == (True, True)


def test_az_adds_a_member_who_is_already_in_the_group(clients):
    clients.az_login()
    directory = clients.azure.service(GraphDirectory)
    group, user = (directory.add(kind, {})["id"] for kind in ("groups", "users"))
    add = ("az", "ad", "group", "member", "add", "--group", group, "--member-id", user)
    clients.direct(*add)
    assert "already exist" in clients.direct(*add, check=False).stderr
    clients.proxied(*add)


def test_terraform_destroys_a_parent_just_after_its_child(clients):
    def destroy(run):
        for resource in (account, pool):
            clients.azure.resources.put(resource, {"location": "westus2"})
        if not (clients.path / "terraform.tfstate").exists():
            clients.direct("terraform", "import", "azurerm_netapp_account.a", account)
        clients.direct("terraform", "import", "azurerm_netapp_pool.p", pool)
        return run("terraform", "destroy", "-auto-approve", check=False)

    def until_it_has_refused(request, below):
        """So the gap is there however long the provider waits after the child's deletion."""
        response = below(request)
        if response.error and response.error.code == "CannotDeleteResource":
            nested.catch_up()
        return response

    nested = clients.azure.service(NestedResources)
    nested.lag = 3600
    clients.azure.intercepts.append(until_it_has_refused)
    account = f"{GROUP}/providers/Microsoft.NetApp/netAppAccounts/files"
    pool = f"{account}/capacityPools/pool"
    clients.write(
        "main.tf",
        AZURERM
        + """
        resource "azurerm_netapp_account" "a" {
          name                = "files"
          resource_group_name = "rg"
          location            = "westus2"
        }
        resource "azurerm_netapp_pool" "p" {
          name                = "pool"
          account_name        = azurerm_netapp_account.a.name
          resource_group_name = "rg"
          location            = "westus2"
          service_level       = "Standard"
          size_in_tb          = 4
        }
        """,
    )
    clients.init()
    assert "CannotDeleteResource" in destroy(clients.direct).stderr
    result = destroy(clients.proxied)
    assert result.returncode == 0, result.output
    assert ("delete-lag", "retry") in {
        (r["rule"], r["decision"]) for r in clients.records("decision")
    }
