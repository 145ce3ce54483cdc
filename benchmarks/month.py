"""Memory over 30 simulated days, in which a new caller runs a new job every five minutes."""

import asyncio
import gc
import sys
import uuid

from armproxy.interfaces import Client
from armproxy.reports.summary import Summary
from armproxy.sidecar.metrics import Metrics
from armproxy.simulator import SUBSCRIPTION, Azure
from armproxy.simulator.limits import Limits
from armproxy.simulator.services.busy_parents import BusyParents
from armproxy.testing import Harness, default_rules
from benchmarks.figures import show

DAYS = 30
JOBS_A_DAY = 288
BODY = {"location": "westus2", "properties": {}}


async def job(proxy: Harness) -> None:
    name = str(uuid.uuid4())
    group = f"/subscriptions/{SUBSCRIPTION}/resourceGroups/{name}"
    network = f"{group}/providers/Microsoft.Network/virtualNetworks/{name}"

    async def call(method: str, url: str):
        body = BODY if method == "PUT" else None
        return await proxy.send(method, url, body, caller=name, client=Client(label=name))

    await call("GET", group)
    await call("PUT", group)
    accepted = await call("PUT", network)
    await proxy.clock.alarm(1)
    await call("GET", accepted.headers.get("Azure-AsyncOperation"))
    # The second is queued behind the first, and nobody ever polls its operation.
    replies = await asyncio.gather(*(call("PUT", f"{network}/subnets/{s}") for s in "ab"))
    if [reply.status for reply in replies] != [201, 201]:
        raise RuntimeError("A subnet was refused.")


async def month() -> list[int]:
    proxy, blocks = Harness(*default_rules()), []
    engine = proxy.engine
    metrics = Metrics()
    engine.on_answered = metrics.count_call
    proxy.audit.listeners += [metrics.count_record, Summary(lambda *_, **__: None, "")]
    chores = [
        *map(asyncio.create_task, (engine.follower.sweep_forever(), engine.usage.flush_forever()))
    ]
    for _ in range(DAYS):
        proxy.azure.limits, proxy.azure.service(BusyParents).enabled = Limits(), True
        for _ in range(JOBS_A_DAY):
            await asyncio.gather(job(proxy), proxy.clock.alarm(86400 / JOBS_A_DAY))
        # What the test bed keeps is not the proxy's.
        proxy.azure, proxy.records, proxy.said = Azure(proxy.clock), [], []
        gc.collect()
        blocks.append(sys.getallocatedblocks())
    for chore in chores:
        chore.cancel()
    return blocks


def main() -> None:
    blocks = asyncio.run(month())
    print("thousands of allocated blocks, every third day:", *(n // 1000 for n in blocks[2::3]))
    show("memory on day 30, against day 15", [blocks[-1] / blocks[DAYS // 2 - 1]], at_most=1.05)
