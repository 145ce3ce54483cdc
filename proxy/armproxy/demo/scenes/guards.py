"""Two ways to lose something, and the guard against each."""

from armproxy.api import Response
from armproxy.demo import Result, Scene
from armproxy.testing import GROUP, Harness

_VAULT = f"{GROUP}/providers/Microsoft.KeyVault/vaults/prod"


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
]
