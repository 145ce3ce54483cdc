"""Counts of polls and refusals. benchmarks/pacing.py has the times."""

import json

from armproxy.simulator.limits import Limits
from armproxy.simulator.services.busy_parents import BusyParents
from armproxy.testing import GROUP
from tests.clients.conftest import AZURERM
from tests.rules.faults import NETWORK

TEMPLATE = {"$schema": "deploymentTemplate.json", "contentVersion": "1.0.0.0", "resources": []}
DEPLOY = ("az", "deployment", "group", "create", "-g", "rg", "-f", "empty.json")
SUBNET = f"""{AZURERM}
    resource "azurerm_subnet" "web" {{
      name                 = "web"
      resource_group_name  = "rg"
      virtual_network_name = "hub"
      address_prefixes     = ["10.0.1.0/24"]
      timeouts {{ create = "8s" }}
    }}
    """
STORM = f"""
    from concurrent.futures import ThreadPoolExecutor
    client = ResourceManagementClient(credential, subscription, retry_total=0)
    credential.get_token("https://management.azure.com/.default")
    def works(_):
        try:
            return bool(client.resource_groups.get("{GROUP.rpartition("/")[2]}"))
        except Exception:
            return False
    print(sum(ThreadPoolExecutor(16).map(works, range(400))))
    """


def leave_the_pace_to_clients(azure, seconds):
    operations = azure.operations
    operations.seconds, operations.first_wait, operations.poll_wait = seconds, None, None


def test_az_polls_once_and_never_sleeps(clients):
    clients.az_login()
    leave_the_pace_to_clients(clients.azure, 3)
    clients.write("empty.json", json.dumps(TEMPLATE))
    result = clients.proxied(*DEPLOY, flags=["--verbose"])
    assert json.loads(result.stdout)["properties"]["provisioningState"] == "Succeeded"
    assert result.stderr.count("/operationStatuses/") == 1
    assert "Quick polls saved about" in result.stderr


def test_azurerm_meets_a_time_out_that_its_own_sleep_would_miss(clients):
    clients.azure.resources.put(NETWORK, {"location": "westus2"})
    clients.azure.service(BusyParents).enabled = True
    leave_the_pace_to_clients(clients.azure, 1)
    clients.write("main.tf", SUBNET)
    clients.init()
    assert (
        "deadline exceeded"
        in clients.direct("terraform", "apply", "-auto-approve", check=False).stderr
    )
    clients.azure.operations.advance()
    clients.azure.resources.delete(f"{NETWORK}/subnets/web")
    assert "1 added" in clients.proxied("terraform", "apply", "-auto-approve").stdout


def test_400_calls_of_the_sdk_with_no_retries_all_succeed(clients):
    clients.azure.limits = Limits({"reads": (100, 25)})
    assert int(clients.direct(*clients.sdk(STORM)).stdout) < 400
    limits = clients.azure.limits = Limits({"reads": (100, 25)})
    result = clients.proxied(*clients.sdk(STORM))
    assert (int(result.stdout), limits.refusals <= 20) == (400, True)
    assert result.stderr.count("throttling: queue GET") <= 20
