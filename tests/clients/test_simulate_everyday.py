"""Everyday services from apply to destroy. They share one run, since azurerm sleeps a lot."""

import json
import re
import shutil
from pathlib import Path

import pytest

from tests.clients.conftest import AZURERM
from tests.clients.test_simulate import APPLY, files, simulate, stranger

__all__ = ["stranger"]

KEPT = ["--simulate-in", "kept"]
KEY, GUID = r"[\w+/]{86}==", r"[0-9a-f-]{36}"
OUTPUTS = {
    "api": r"api\.\w+\.westeurope\.azurecontainerapps\.io",
    "blob": r"https://shopdata\.blob\.core\.windows\.net/",
    "bus": rf"Endpoint=sb://shop-bus\.servicebus\.windows\.net/;.*;SharedAccessKey={KEY}",
    "cluster": r"https://shop-\w+\.hcp\.westeurope\.azmk8s\.io:443",
    "cosmos": rf"AccountEndpoint=https://shop-cosmos\.documents\.azure\.com:443/;AccountKey={KEY};",
    "insights": rf"InstrumentationKey={GUID};IngestionEndpoint=https://.*",
    "name_server": r"ns1-\d+\.azure-dns\.com\.",
    "postgres": r"shop-pg\.postgres\.database\.azure\.com",
    "principal": GUID,
    "record": r"www\.shop\.example\.",
    "registry": r"shopimages\.azurecr\.io",
    "secret": r"https://shop-vault\.vault\.azure\.net/secrets/password/[0-9a-f]{32}",
    "sql": r"shop-sql\.database\.windows\.net",
    "storage": rf".*;AccountName=shopdata;AccountKey={KEY};EndpointSuffix=core\.windows\.net",
    "web": r"shop-web\.azurewebsites\.net",
}
BLAME = "The simulator is the likely cause"
TABLE = """
resource "azurerm_route_table" "a" {
  name                = "a"
  resource_group_name = "theirs"
  location            = "westus2"
}
"""


def unmarked(result):
    return result.stdout.replace("[simulated] ", "")


@pytest.mark.timeout(1200)  # azurerm's own sleeps take about six minutes.
def test_apply_an_empty_plan_a_change_and_destroy(stranger):
    def terraform(*arguments):
        return simulate(stranger, "terraform", "-chdir=stack", *arguments, flags=KEPT)

    shutil.copytree(Path(__file__).with_name("everyday"), stranger.path / "stack")
    stranger.init("stack")
    before = files(stranger.path / "stack")
    assert "30 added" in terraform(*APPLY, "-parallelism=50").stdout
    outputs = json.loads(unmarked(terraform("output", "-json")))
    assert [n for n, form in OUTPUTS.items() if not re.fullmatch(form, outputs[n]["value"])] == []
    terraform("plan", "-detailed-exitcode")

    assert "0 added, 2 changed" in terraform(*APPLY, "-var=team=b").stdout
    terraform("plan", "-detailed-exitcode", "-var=team=b")
    assert "30 destroyed" in terraform("destroy", "-auto-approve", "-parallelism=50").stdout
    assert json.loads((stranger.path / "kept/simulation.json").read_text())["resources"] == []
    assert files(stranger.path / "stack") == before


def test_terraform_test_runs(stranger):
    stranger.write("main.tf", AZURERM + 'data "azurerm_subscription" "own" {}')
    check = 'condition = data.azurerm_subscription.own.display_name == "Simulated"'
    stranger.write("a.tftest.hcl", f'run "a" {{\nassert {{\n{check}\nerror_message = "No."\n}}\n}}')
    stranger.init()
    assert "1 passed, 0 failed" in simulate(stranger, "terraform", "test", flags=KEPT).stdout


def test_the_simulator_owns_up_to_its_own_gaps_and_to_no_mistake_of_the_user(stranger):
    stranger.write("main.tf", AZURERM)
    stranger.init()
    for text, is_to_blame in (
        ('data "azurerm_resource_group" "theirs" { name = "theirs" }', True),
        (TABLE, True),
        (TABLE.replace('= "a"', '= "not valid!"'), False),
        ('output "a" { value = file("missing") }', False),
    ):
        stranger.write("main.tf", AZURERM + text)
        result = simulate(stranger, "terraform", *APPLY, check=False)
        assert (result.returncode, BLAME in result.stderr) == (1, is_to_blame), result.stderr
        assert "armproxy imports" not in result.stderr


def test_a_provisioner_runs_only_on_request(stranger):
    real = stranger.path / "touched"
    provisioner = f'provisioner "local-exec" {{ command = "touch {real}" }}'
    stranger.write("module/main.tf", f'resource "terraform_data" "a" {{\n{provisioner}\n}}')
    stranger.write("main.tf", 'module "a" { source = "./module" }')
    stranger.init()
    simulate(stranger, "terraform", "plan")
    assert "--run-provisioners" in simulate(stranger, "terraform", *APPLY, check=False).stderr
    assert not real.exists()
    simulate(stranger, "terraform", *APPLY, flags=["--run-provisioners"])
    assert real.exists()


def test_bicep_gets_its_environment_and_what_azure_computes(stranger):
    stranger.write(
        "main.bicep",
        """
        resource data 'Microsoft.Storage/storageAccounts@2023-01-01' = {
          name: 'data', location: 'westus2', kind: 'StorageV2', sku: { name: 'Standard_LRS' }
        }
        resource images 'Microsoft.ContainerRegistry/registries@2023-07-01' = {
          name: 'images', location: 'westus2', sku: { name: 'Basic' }
        }
        output all array = [
          data.properties.primaryEndpoints.blob
          images.properties.loginServer
          environment().suffixes.storage
          length(data.listKeys().keys[0].value)
        ]
        """,
    )
    deploy = ("az", "deployment", "group", "create", "-g", "mine", "-f", "main.bicep")
    made = json.loads(unmarked(simulate(stranger, *deploy, flags=KEPT)))
    expected = ["https://data.blob.core.windows.net/", "images.azurecr.io", "core.windows.net", 88]
    assert made["properties"]["outputs"]["all"]["value"] == expected
    assert "images.azurecr.io" in simulate(stranger, "az", "acr", "list", flags=KEPT).stdout
