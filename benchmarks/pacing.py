"""Real clients against the simulator: the time that quick polls save, and a storm of calls."""

import json
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from armproxy.simulator import Azure
from armproxy.simulator.limits import Limits
from armproxy.simulator.server import Server
from armproxy.simulator.services.busy_parents import BusyParents
from armproxy.testing import GROUP
from benchmarks.figures import ratios, show
from tests.clients.conftest import AZURERM, Clients
from tests.clients.test_pacing import DEPLOY, STORM, TEMPLATE

ROUNDS = 3
SECONDS = 3
LEAST_FOR_THE_STORM = (400 - 100) / 25
NETWORK = f"""{AZURERM}
resource "azurerm_virtual_network" "hub" {{
  name                = "hub"
  resource_group_name = "rg"
  location            = "westus2"
  address_space       = ["10.0.0.0/16"]
}}
resource "azurerm_subnet" "all" {{
  count                = 2
  name                 = "s${{count.index}}"
  resource_group_name  = "rg"
  virtual_network_name = azurerm_virtual_network.hub.name
  address_prefixes     = ["10.0.${{count.index}}.0/24"]
}}
"""
ALWAYS = "[rules.quick-polls]\nalways = true"


@contextmanager
def tenant(seconds: float = SECONDS, waits: tuple = (None, None)) -> Iterator[Clients]:
    azure = Azure()
    azure.resources.put(GROUP, {"location": "westus2"})
    azure.service(BusyParents).enabled = True
    operations = azure.operations
    operations.seconds, (operations.first_wait, operations.poll_wait) = seconds, waits
    with tempfile.TemporaryDirectory() as folder, Server(azure).in_thread() as server:
        yield Clients(Path(folder), server, [])


def timed(run, *command: str) -> float:
    began = time.perf_counter()
    run(*command)
    return time.perf_counter() - began


def deployments() -> None:
    with tenant() as clients:
        clients.az_login()
        clients.write("empty.json", json.dumps(TEMPLATE))
        rounds = [
            [timed(way, *DEPLOY) for way in (clients.direct, clients.proxied)]
            for _ in range(ROUNDS)
        ]
    direct, proxied = zip(*rounds, strict=True)
    show("az deployment, directly: seconds", direct)
    show("az deployment: against direct", ratios(proxied, direct), at_most=0.35)


def apply(seconds: float, waits: tuple, settings: str | None) -> float:
    with tenant(seconds, waits) as clients:
        clients.write("main.tf", NETWORK)
        clients.write("armproxy.toml", settings or "")
        clients.init()
        way = clients.direct if settings is None else clients.proxied
        return timed(way, "terraform", "apply", "-auto-approve")


def networks() -> None:
    """Azure gives a network and its subnets 3 on the first reply, and 10 on polls."""
    for seconds, waits in ((2, (None, None)), (2, (3, 10)), (5, (3, 10))):
        # They sleep nearly all the time, so they can run side by side.
        with ThreadPoolExecutor() as pool:
            direct, default, always = pool.map(
                apply, [seconds] * 3, [waits] * 3, (None, "", ALWAYS)
            )
        case = f"azurerm, {seconds} s each, Retry-After {waits[0]}"
        show(f"{case}: seconds directly", [direct])
        show(f"{case}: against direct", [default / direct])
        show(f"{case}: the same with always", [always / direct])


def storms() -> None:
    for tells_remaining in (True, False):
        results = [storm(tells_remaining) for _ in range(ROUNDS)]
        passed, refusals, seconds = zip(*results, strict=True)
        case = "storm" if tells_remaining else "storm with no remaining counts"
        show(f"{case}: calls that succeed", passed, at_least=400)
        show(f"{case}: 429s from Azure", refusals, at_most=20)
        show(
            f"{case}: against the least time",
            [s / LEAST_FOR_THE_STORM for s in seconds],
            at_most=1.2,
        )


def storm(tells_remaining: bool) -> tuple[int, int, float]:
    """The time is from the first call to the last, as Azure sees them."""
    with tenant() as clients:
        limits = clients.azure.limits = Limits({"reads": (100, 25)}, tells_remaining)
        times = []
        clients.azure.intercepts.append(
            lambda call, below: times.append(time.time()) or below(call)
        )
        passed = int(clients.proxied(*clients.sdk(STORM)).stdout)
        return passed, limits.refusals, times[-1] - times[0]


def main() -> None:
    deployments()
    networks()
    storms()
