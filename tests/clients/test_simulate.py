"""`run --simulate` with real clients, and with no credential in reach."""

import json
import re

import pytest

from tests.clients.conftest import AZURERM
from tests.clients.test_examples import EXAMPLES, NEW_GROUP

STACK = (EXAMPLES / "walkthrough" / "main.tf").read_text().replace("westeurope", "uksouth")
APPLY = ("apply", "-auto-approve")


@pytest.fixture
def stranger(clients):
    """The test's own simulator stands for the real Azure, which nothing may reach."""
    clients.env = {k: v for k, v in clients.env.items() if not k.startswith(("ARM_", "AZURE_"))}
    yield clients
    assert clients.simulator.connections == 0


def simulate(clients, *command, flags=(), **options):
    result = clients.proxied(*command, flags=["--simulate", *flags], **options)
    assert [
        line for line in result.stdout.splitlines() if not line.startswith("[simulated] ")
    ] == []
    return result


def report(clients):
    command = ("report", "--format", "json", "--run", "last", "armproxy-simulated.jsonl")
    return json.loads(clients.armproxy(*command).stdout)


def files(folder):
    return {
        file: file.read_bytes()
        for file in folder.rglob("*")
        if file.is_file() and ".terraform/providers" not in str(file)
    }


def test_terraform_applies_a_network_and_its_subnets_through_every_fault(stranger):
    stranger.write("stack/main.tf", STACK)
    stranger.init("stack")
    before = files(stranger.path / "stack")
    result = simulate(stranger, "terraform", "-chdir=stack", *APPLY, flags=["--inject", "all"])
    assert "[simulated] Apply complete! Resources: 4 added" in result.stdout
    assert files(stranger.path / "stack") == before
    assert not (stranger.path / "armproxy-audit.jsonl").exists()
    found = report(stranger)
    assert found["verdict"] == "SIMULATED: nothing reached Azure. The command succeeded."
    assert {"busy-parent", "read-after-create", "throttling"} <= {
        r["rule"] for r in found["by_rule"]
    }
    assert "azurerm_virtual_network.main" in {call["address"] for call in found["calls"]}
    assert (
        "simulation" in stranger.armproxy("imports", "armproxy-simulated.jsonl", check=False).stderr
    )


@pytest.mark.parametrize(
    ("tool", "file", "backend"),
    [
        ("terraform", "override.tf", 'backend "local" { path = "REAL" }'),
        # Only the default workspace's state is at `path`.
        ("terraform", "überall_override.tf", 'backend "local" { workspace_dir = "STACK" }'),
        ("terraform", "override.tf", 'cloud { organization = "contoso" }'),
        ("tofu", "override.tofu", 'backend "azurerm" { storage_account_name = "real" }'),
    ],
)
def test_the_users_state_and_credentials_stay_out_of_it(stranger, tool, file, backend):
    real = stranger.write("real.tfstate", "not even JSON")
    stranger.write(".git/HEAD", "")
    stranger.write(
        "modules/group/main.tf", AZURERM.partition('provider "azurerm" {')[0] + NEW_GROUP
    )
    module = 'module "group" { source = "../modules/group" }\n'
    module += 'output "place" { value = terraform.workspace }'
    stranger.write("stack/main.tf", AZURERM + module)
    stranger.init("stack", tool=tool)
    (stranger.path / "stack/prod").mkdir()
    backend = backend.replace("STACK", str(stranger.path / "stack")).replace("REAL", str(real))
    stranger.write(f"stack/{file}", f"terraform {{\n{backend}\n}}")
    stranger.write("stack/terraform.tfstate", "not even JSON")
    stranger.write("stack/.terraform/environment", "prod")
    before = files(stranger.path / "stack")
    own = {"TF_CLI_ARGS_apply": f"-state={real}", "ARM_USE_OIDC": "true", "NO_PROXY": "*"}
    result = simulate(stranger, tool, "-chdir=stack", *APPLY, env=own)
    assert re.search(r'1 added.*place = "prod"', result.stdout, re.DOTALL)
    assert files(stranger.path / "stack") == before
    assert real.read_text() == "not even JSON"


def test_a_project_that_was_never_initialised_is_told_what_to_do(stranger):
    stranger.write("main.tf", STACK)
    result = simulate(stranger, "terraform", "plan", check=False)
    assert result.returncode == 2
    assert "init -backend=false" in result.stderr


def test_az_deploys_to_a_group_that_is_made_for_it_and_leaves_the_users_profile_alone(stranger):
    network = {"type": "Microsoft.Network/virtualNetworks", "apiVersion": "2024-01-01"}
    template = {"resources": [network | {"name": "net", "location": "westus2", "properties": {}}]}
    stranger.write("main.json", json.dumps({"$schema": "deploymentTemplate.json#"} | template))
    result = simulate(
        stranger, "az", "deployment", "group", "create", "-g", "mine", "-f", "main.json"
    )
    assert '"provisioningState": "Succeeded"' in result.stdout
    assert report(stranger)["totals"]["operation_outcomes"] == {"succeeded": 1}
    assert not (stranger.path / "home" / ".azure").exists()
