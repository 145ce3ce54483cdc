"""A second `az … create` of something to which others have added."""

from armproxy.demo import Result, Scene
from armproxy.testing import GROUP, Harness

_TABLE = f"{GROUP}/providers/Microsoft.Network/routeTables/egress"
_ROUTE = f"{_TABLE}/routes/firewall"
_AZ = {"User-Agent": "AZURECLI", "CommandName": "network route-table create"}


async def _created_again(client: Harness) -> Result:
    for resource in (_TABLE, _ROUTE):
        client.azure.resources.put(resource, {})
    reply = await client.complete("PUT", _TABLE, {"location": "westus2"}, _AZ)
    if (await client.send("GET", _ROUTE)).ok:
        return Result.of(reply, "The table is written, and its route is still there.")
    return Result(False, "The command succeeds, and the route to the firewall is gone.")


SCENES = [
    Scene("child-loss", "A script runs `az network route-table create` again", _created_again, 5)
]
