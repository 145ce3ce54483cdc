"""Time that clients lose between polls, and calls that they lose to throttling."""

import asyncio

from armproxy.demo import Result, Scene
from armproxy.simulator.limits import Limits
from armproxy.testing import GROUP, Harness

_AZ = {"User-Agent": "AZURECLI/2.91.0"}
_AZ_WAIT = 30
_CALLS, _THREADS = 400, 16


async def _short_deployment(client: Harness) -> Result:
    operations, began = client.azure.operations, client.clock.monotonic()
    operations.seconds, operations.first_wait, operations.poll_wait = 3, None, None
    deployment = f"{GROUP}/providers/Microsoft.Resources/deployments/main"
    reply = await client.send(
        "PUT", deployment, {"properties": {"template": {"resources": []}}}, _AZ
    )
    monitor = reply.headers.get("Azure-AsyncOperation")
    while (reply := await client.send("GET", monitor, None, _AZ)).text("/status") != "Succeeded":
        await client.clock.alarm(reply.retry_after or _AZ_WAIT)
    seconds = client.clock.monotonic() - began
    return Result(seconds < _AZ_WAIT, f"az learns of the end after {seconds:.0f} s.")


async def _many_reads(client: Harness) -> Result:
    client.azure.limits, client.latency = Limits(), 0.05

    async def thread() -> int:
        return sum([(await client.send("GET", GROUP)).ok for _ in range(_CALLS // _THREADS)])

    passed = sum(await asyncio.gather(*(thread() for _ in range(_THREADS))))
    return Result(passed == _CALLS, f"{passed} of {_CALLS} calls succeed.")


SCENES = [
    Scene("quick-polls", "az waits for a deployment that takes 3 s", _short_deployment, 190),
    Scene("throttling", "A script reads faster than ARM allows", _many_reads, 191),
]
