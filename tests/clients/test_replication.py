import pytest

from armproxy.simulator import CLIENT_ID
from armproxy.simulator.services.graph_directory import GraphDirectory
from armproxy.simulator.services.replication import Replication
from armproxy.simulator.services.role_assignments import RoleAssignments
from armproxy.testing import GROUP
from tests.clients.conftest import AZURERM
from tests.rules.faults import ASSIGNMENTS, IDENTITY, READER
from tests.services.api_management import ApiImports
from tests.services.management_groups import ManagementGroups

AZUREAD = """
terraform {
  required_providers {
    azuread = { source = "registry.terraform.io/hashicorp/azuread" }
  }
}
"""


@pytest.fixture
def replication(clients):
    return clients.azure.service(Replication)


def decided(clients):
    return {(record["rule"], record["decision"]) for record in clients.records("decision")}


def test_the_sdk_reads_and_fills_a_group_that_it_has_just_created(clients, replication):
    command = clients.sdk(
        """
        import sys
        name = sys.argv[1]
        group = client.resource_groups.create_or_update(name, {"location": "westus2"})
        client.resources.begin_create_or_update_by_id(
            f"{group.id}/providers/Contoso.Things/widgets/w",
            api_version="2024-01-01",
            parameters={"location": "westus2"},
        ).result()
        print(client.resources.get_by_id(f"{group.id}/providers/Contoso.Things/widgets/w",
            api_version="2024-01-01").name)
        """
    )
    replication.lag = 3
    assert "ResourceGroupNotFound" in clients.direct(*command, "one", check=False).stderr
    assert clients.proxied(*command, "two").stdout.strip() == "w"
    assert decided(clients) == {("read-after-create", "retry")}


def test_azuread_finds_the_member_that_it_has_just_added(clients, replication):
    directory = clients.azure.service(GraphDirectory)
    group = directory.add("groups", {"displayName": "admins"})["id"]
    first, second = (directory.add("users", {})["id"] for _ in range(2))
    clients.write(
        "main.tf",
        AZUREAD
        + f"""
        variable "member" {{}}
        resource "azuread_group_member" "m" {{
          group_object_id  = "{group}"
          member_object_id = var.member
        }}
        """,
    )
    clients.init()
    replication.lag = 4
    apply = ("terraform", "apply", "-auto-approve")
    assert "now absent" in clients.direct(*apply, f"-var=member={first}", check=False).stderr
    clients.proxied(*apply, f"-var=member={second}", "-state=proxied")
    assert second in (clients.path / "proxied").read_text()
    assert decided(clients) == {("read-after-create", "retry")}


def test_az_creates_the_service_principal_of_a_new_application(clients, replication):
    script = 'az ad sp create --id "$(az ad app create --display-name $0 --query appId -o tsv)"'

    def lag_for_two_tries(request, below):
        """az takes seconds to start, so a lag in seconds would depend on the machine."""
        creates = (request.method, request.type) == ("POST", "serviceprincipals")
        tries.extend([request] if creates else [])
        # Any lag at all makes the simulator note when the application was created.
        replication.lag = 3600 if creates and len(tries) <= 2 else 0.001
        return below(request)

    tries = []
    clients.az_login()
    clients.azure.intercepts.append(lag_for_two_tries)
    assert "backing application" in clients.direct("sh", "-c", script, "one", check=False).stderr
    assert "servicePrincipalNames" in clients.proxied("sh", "-c", script, "two").stdout
    assert decided(clients) == {("read-after-create", "retry")}


def test_the_sdk_gives_a_role_to_an_identity_that_it_has_just_created(clients, replication):
    command = clients.sdk(
        f"""
        import sys, uuid
        put = client.resources.begin_create_or_update_by_id
        identity = put("{IDENTITY}" + sys.argv[1], api_version="2023-01-31",
            parameters={{"location": "westus2"}}).result()
        principal = identity.properties["principalId"]
        grant = {{"principalId": principal, "roleDefinitionId": "{READER}"}}
        put(f"{GROUP}/{ASSIGNMENTS}/{{uuid.uuid4()}}", api_version="2022-04-01",
            parameters={{"properties": grant}}).result()
        """
    )
    replication.principal_lag = 3
    assert "PrincipalNotFound" in clients.direct(*command, "1", check=False).stderr
    clients.proxied(*command, "2")
    assert len(clients.azure.service(RoleAssignments).documents) == 1
    assert decided(clients) == {("principal-lag", "retry")}


def test_azurerm_retries_a_client_id_until_its_time_out_unless_told_to_fail_fast(clients):
    def attempts():
        return sum(write.method == "PUT" for write in clients.azure.writes)

    clients.azure.service(RoleAssignments).checks_principals = True
    clients.write(
        "main.tf",
        AZURERM
        + f"""
        resource "azurerm_role_assignment" "a" {{
          scope              = "{GROUP}"
          role_definition_id = "{READER}"
          principal_id       = "{CLIENT_ID}"
          timeouts {{ create = "6s" }}
        }}
        """,
    )
    clients.init()
    apply = ("terraform", "apply", "-auto-approve")
    assert "client ID" not in clients.direct(*apply, check=False).output
    before = attempts()
    assert before > 1

    told = clients.proxied(*apply, check=False)
    assert f"principal-lag: note PUT {GROUP}" in told.stderr
    assert f"{CLIENT_ID} is a client ID" in told.stderr

    before = attempts()
    clients.write("armproxy.toml", "[rules.principal-lag]\nfail_fast = true\n")
    stopped = clients.proxied(*apply, check=False)
    assert (stopped.returncode, attempts() - before) == (1, 1)
    assert "ArmproxyUnknownPrincipal" in stopped.stderr


def test_azuread_destroys_at_once_the_administrative_unit_that_it_has_just_made(clients):
    clients.write(
        "main.tf",
        AZUREAD
        + """
        resource "azuread_administrative_unit" "u" {
          display_name = "unit"
          timeouts { delete = "90s" }
        }
        """,
    )
    clients.init()
    clients.proxied("sh", "-c", "terraform apply -auto-approve && terraform destroy -auto-approve")
    [deletion] = [write for write in clients.azure.writes if write.method == "DELETE"]
    last_read, reply = clients.azure.calls[-1]
    assert deletion.key.startswith("/beta/administrativeunits/")
    assert last_read.key.startswith("/v1.0/directory/administrativeunits/")
    assert (reply.status, decided(clients)) == (404, set())


def test_the_sdk_writes_below_a_management_group_that_it_has_just_created(clients):
    command = clients.sdk(
        """
        import sys
        put = client.resources.begin_create_or_update_by_id
        group = "/providers/Microsoft.Management/managementGroups/" + sys.argv[1]
        put(group, api_version="2023-04-01", parameters={}).result()
        put(f"{group}/providers/Microsoft.Authorization/policyDefinitions/d",
            api_version="2023-04-01", parameters={}).result()
        """
    )
    clients.azure.service(ManagementGroups).access_lag = 5
    assert "AuthorizationFailed" in clients.direct(*command, "one", check=False).stderr
    clients.proxied(*command, "two")
    assert decided(clients) == {("read-after-create", "retry")}


def test_azurerm_waits_for_an_api_schema_and_learns_why_one_failed(clients):
    service = f"{GROUP}/providers/Microsoft.ApiManagement/service/s"
    for resource in (GROUP, service, f"{service}/apis/orders"):
        clients.azure.resources.put(resource, {})
    clients.write(
        "main.tf",
        AZURERM
        + """
        variable "name" {}
        resource "azurerm_api_management_api_schema" "s" {
          resource_group_name = "rg"
          api_management_name = "s"
          api_name            = "orders"
          schema_id           = var.name
          content_type        = "application/vnd.ms-azure-apim.xsd+xml"
          value               = "<schema/>"
        }
        """,
    )
    clients.init()

    def apply(name):
        return "terraform", "apply", "-auto-approve", f"-var=name={name}", f"-state={name}"

    imports = clients.azure.service(ApiImports)
    imports.seconds = 3600
    assert "404" in clients.direct(*apply("direct"), check=False).stderr
    # azurerm reads the resource for the first time after 10 s.
    imports.seconds = 13
    clients.proxied(*apply("proxied"))
    imports.error = {"code": "ValidationError", "message": "The schema is not valid."}
    assert imports.error["message"] in clients.proxied(*apply("invalid"), check=False).stderr


def test_the_sdk_is_told_that_cosmos_db_failed_on_a_new_principal(clients, replication):
    account = f"{GROUP}/providers/Microsoft.DocumentDB/databaseAccounts/db"
    command = clients.sdk(
        f"""
        import sys, uuid
        put = client.resources.begin_create_or_update_by_id
        identity = put("{IDENTITY}" + sys.argv[1], api_version="2023-01-31",
            parameters={{"location": "westus2"}}).result()
        grant = {{"principalId": identity.properties["principalId"]}}
        put(f"{account}/sqlRoleAssignments/{{uuid.uuid4()}}", api_version="2024-05-15",
            parameters={{"properties": grant}}).result()
        """
    )
    clients.azure.resources.put(account, {})
    replication.principal_lag = 3600
    assert "was not found" in clients.direct(*command, "1", check=False).stderr
    told = clients.proxied(*command, "2", check=False).stderr
    assert "A second run" in told.partition("HttpResponseError")[2]
    assert decided(clients) == {("principal-lag", "note")}
