"""Three ways to lose something, and the guard against each."""

from armproxy.api import Response
from armproxy.demo import Result, Scene
from armproxy.simulator.services.busy_parents import BusyParents
from armproxy.testing import GROUP, Harness

_VAULT = f"{GROUP}/providers/Microsoft.KeyVault/vaults/prod"
_NETWORK = f"{GROUP}/providers/Microsoft.Network/virtualNetworks/hub"


async def _outcome(client: Harness, reply: Response, resource: str, loss: str) -> Result:
    if (await client.send("GET", resource)).ok:
        return Result(True, Result.of(reply, "It is still there.").text)
    return Result(False, loss)


async def _plan_that_writes(client: Harness) -> Result:
    client.azure.resources.put(_VAULT, {})
    reply = await client.complete("DELETE", _VAULT)
    return await _outcome(client, reply, _VAULT, "The job that should only plan deleted the vault.")


async def _group_deleted(client: Harness) -> Result:
    client.azure.resources.put(_VAULT, {})
    reply = await client.complete("DELETE", GROUP)
    return await _outcome(client, reply, _VAULT, "The vault went with its group.")


async def _subnet_left_out(client: Harness) -> Result:
    client.azure.service(BusyParents).enabled = True
    for resource in (_NETWORK, f"{_NETWORK}/subnets/db"):
        client.azure.resources.put(resource, {})
    reply = await client.complete("PUT", _NETWORK, {"tags": {"team": "a"}, "properties": {}})
    loss = "The tag is set, and the subnet is gone with no error."
    return await _outcome(client, reply, f"{_NETWORK}/subnets/db", loss)


SCENES = [
    Scene(
        "read-only",
        "A job that should only plan sends a delete (--read-only)",
        _plan_that_writes,
        200,
        {"enabled": True},
    ),
    Scene(
        "protect",
        "The group of a production vault is deleted (--protect '*/vaults/prod')",
        _group_deleted,
        201,
        {"enabled": True, "patterns": ["*/vaults/prod"]},
    ),
    Scene(
        "child-loss",
        "A network's PUT leaves out its subnet (refuse = true)",
        _subnet_left_out,
        202,
        {"refuse": True},
    ),
]
