"""A real `terraform plan` of 200 resource groups, 80 ms from the simulator."""

import json
import tempfile
import time
from functools import partial
from pathlib import Path

from armproxy.simulator import SUBSCRIPTION, Azure
from armproxy.simulator.server import Server
from benchmarks.figures import ratios, show
from tests.clients.conftest import AZURERM, Clients

ROUNDS = 5
GROUPS = 200
ROUND_TRIP = 0.08


def prepare(clients: Clients) -> None:
    """The state is written here, because azurerm waits 20 s for each group that it creates."""
    instances = []
    for number in range(GROUPS):
        group = {"name": f"rg{number}", "location": "westus2", "managed_by": "", "tags": {}}
        group["id"] = f"/subscriptions/{SUBSCRIPTION}/resourceGroups/rg{number}"
        clients.azure.resources.put(group["id"], {"location": "westus2"})
        instances.append({"index_key": number, "attributes": group})
    resource = {"mode": "managed", "type": "azurerm_resource_group", "name": "g"}
    resource["provider"] = 'provider["registry.terraform.io/hashicorp/azurerm"]'
    state = {"version": 4, "serial": 1, "resources": [resource | {"instances": instances}]}
    clients.write("terraform.tfstate", json.dumps(state))
    groups = f'count = {GROUPS}\nname = "rg${{count.index}}"\nlocation = "westus2"'
    clients.write("main.tf", f'{AZURERM}\nresource "azurerm_resource_group" "g" {{\n{groups}\n}}\n')
    clients.init()


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, Server(Azure(), ROUND_TRIP).in_thread() as azure:
        clients = Clients(Path(folder), azure, [])
        prepare(clients)
        ways = {"direct": clients.direct, "through armproxy": clients.proxied}
        protect = ["--protect", f"/subscriptions/{SUBSCRIPTION}/resourceGroups/rg1"]
        ways["with --protect"] = partial(clients.proxied, flags=protect)
        seconds = {way: [] for way in ways}
        connections = {way: [] for way in ways}
        clients.proxied("terraform", "plan")
        for number in range(ROUNDS):
            for way in list(ways)[:: 1 if number % 2 else -1]:
                azure.connections, began = 0, time.perf_counter()
                ways[way]("terraform", "plan", "-detailed-exitcode")
                seconds[way].append(time.perf_counter() - began)
                connections[way].append(azure.connections)
    for way in ways:
        show(f"plan {way}: seconds", seconds[way])
        show(f"plan {way}: connections to Azure", connections[way])
    show(
        "plan: against direct", ratios(seconds["through armproxy"], seconds["direct"]), at_most=0.62
    )
    checked = ratios(seconds["with --protect"], seconds["through armproxy"])
    show("plan: with --protect, which reads the plan, against without", checked, at_most=1.1)
