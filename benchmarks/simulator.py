"""A PUT to the simulator of `--simulate`, with 200 and with 2,000 resources in it."""

import time
import uuid

from armproxy.simulate import everyday_azure
from armproxy.testing import GROUP, Harness
from benchmarks.figures import ratios, show

ROUNDS = 5
MEASURED = 200


def seconds_for_puts(stored: int) -> float:
    harness = Harness(azure=everyday_azure())

    def put(number: int) -> None:
        network = f"{GROUP}/providers/Microsoft.Network/virtualNetworks/n{number // 4}"
        grant = {"principalId": str(uuid.uuid4()), "roleDefinitionId": str(uuid.uuid4())}
        path = (
            network,
            f"{network}/subnets/a",
            f"{network}/providers/Microsoft.Authorization/roleAssignments/{uuid.uuid4()}",
            f"{GROUP}/providers/Microsoft.Storage/storageAccounts/s{number}",
        )[number % 4]
        body = {"location": "westus2", "properties": grant if number % 4 == 2 else {}}
        assert harness.azure.handle(harness.build("PUT", path, body)).ok

    for number in range(stored):
        put(number)
    began = time.perf_counter()
    for number in range(stored, stored + MEASURED):
        put(number)
    return time.perf_counter() - began


def main() -> None:
    few, many = zip(
        *((seconds_for_puts(200), seconds_for_puts(2000)) for _ in range(ROUNDS)), strict=True
    )
    show("a PUT among 200 resources: milliseconds", [1000 * one / MEASURED for one in few])
    show("a PUT among 2,000 resources, against 200", ratios(many, few), at_most=1.2)
