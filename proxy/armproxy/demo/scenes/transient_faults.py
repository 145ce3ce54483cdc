"""Busy parents, replication lag, echoed identities, and errors that hide their cause."""

import asyncio

from armproxy.api import Response
from armproxy.demo import Result, Scene
from armproxy.simulator import SUBSCRIPTION
from armproxy.simulator.services.busy_parents import BusyParents
from armproxy.simulator.services.graph_directory import GraphDirectory
from armproxy.simulator.services.replication import Replication
from armproxy.simulator.services.role_assignments import RoleAssignments
from armproxy.testing import GRAPH, GROUP, Harness

_NETWORK = f"{GROUP}/providers/Microsoft.Network/virtualNetworks/hub"
_IDENTITY = f"{GROUP}/providers/Microsoft.ManagedIdentity/userAssignedIdentities/deployer"
_ASSIGNMENTS = "providers/Microsoft.Authorization/roleAssignments"
_ROLE = "/providers/Microsoft.Authorization/roleDefinitions/acdd72a7-3385-48ef-bd42-f606fba81ae7"
_NAMES = [f"cccccccc-0000-4000-8000-00000000000{digit}" for digit in (1, 2)]
_LOCATION = {"location": "westus2"}


def _tells(reply: Response, needed: str) -> Result:
    """Good when the message that a client prints holds what the user needs to know."""
    message = reply.error.message if reply.error else ""
    return Result(needed in message, message)


async def _assign(
    client: Harness, principal: str, name: str = _NAMES[0], headers: dict[str, str] | None = None
) -> Response:
    body = {"properties": {"principalId": principal, "roleDefinitionId": _ROLE}}
    return await client.send("PUT", f"{GROUP}/{_ASSIGNMENTS}/{name}", body, headers)


async def _subnets(client: Harness) -> Result:
    await client.send("PUT", _NETWORK, _LOCATION)
    client.azure.service(BusyParents).enabled = True
    writes = (client.complete("PUT", f"{_NETWORK}/subnets/s{index}", {}) for index in range(5))
    replies = await asyncio.gather(*writes)
    worst = next((reply for reply in replies if reply.error), replies[0])
    created = (await client.send("GET", f"{_NETWORK}/subnets")).get("/value")
    return Result.of(worst, f"All {len(created)} subnets are created, one after another.")


async def _new_group(client: Harness) -> Result:
    client.azure.service(Replication).lag = 5
    group = f"/subscriptions/{SUBSCRIPTION}/resourceGroups/new"
    await client.send("PUT", group, _LOCATION)
    return Result.of(await client.send("GET", group), "The read waits, and finds the group.")


async def _new_member(client: Harness) -> Result:
    directory = client.azure.service(GraphDirectory)
    group, user = (directory.add(collection, {})["id"] for collection in ("groups", "users"))
    client.azure.service(Replication).lag = 5
    members = f"{GRAPH}/beta/groups/{group}/members"
    await client.send("POST", f"{members}/$ref", {"@odata.id": f"{GRAPH}/beta/users/{user}"})
    if (await client.send("GET", members)).get("/value"):
        return Result(True, "The read is repeated until the member shows.")
    return Result(False, "The list is empty, so Terraform takes the member for gone.")


async def _new_principal(client: Harness) -> Result:
    client.azure.service(Replication).principal_lag = 10
    identity = await client.send("PUT", _IDENTITY, _LOCATION)
    reply = await _assign(client, identity.text("/properties/principalId"))
    return Result.of(reply, "The role is assigned once the principal has replicated.")


async def _client_id(client: Harness) -> Result:
    client.azure.service(RoleAssignments).checks_principals = True
    identity = await client.send("PUT", _IDENTITY, _LOCATION)
    reply = await _assign(client, identity.text("/properties/clientId"))
    return _tells(reply, identity.text("/properties/principalId"))


async def _echo(client: Harness) -> Result:
    service = f"{GROUP}/providers/Microsoft.ApiManagement/service/api"
    await client.send("PUT", _IDENTITY, _LOCATION)
    identity = {"type": "UserAssigned", "userAssignedIdentities": {_IDENTITY: {}}}
    stored = await client.send("PUT", service, {"identity": identity})
    reply = await client.send("PUT", service, {**stored.json, "tags": {"team": "web"}})
    return Result.of(reply, "The update succeeds, and the identity stays.")


async def _deep_error(client: Harness) -> Result:
    subnet = {"type": "Microsoft.Network/virtualNetworks/subnets", "name": "hub/web"}
    body = {"properties": {"template": {"resources": [subnet | {"apiVersion": "2024-01-01"}]}}}
    deployment = f"{GROUP}/providers/Microsoft.Resources/deployments/main"
    return _tells(await client.complete("PUT", deployment, body), "ParentResourceNotFound")


async def _twin_assignment(client: Harness) -> Result:
    user = client.azure.service(GraphDirectory).add("users", {})["id"]
    first = await _assign(client, user)
    again = await _assign(client, user, _NAMES[1], {"User-Agent": "Terraform"})
    return _tells(again, first.text("/id"))


async def _git_bash(client: Harness) -> Result:
    reply = await client.send("GET", f"/C:/Program%20Files/Git{GROUP}/{_ASSIGNMENTS}")
    return _tells(reply, GROUP)


SCENES = [
    Scene("busy-parent", "Five subnets of one network are written in parallel", _subnets, 40),
    Scene("read-after-create", "A resource group is read as soon as it is made", _new_group, 45),
    Scene("read-after-create", "A group is read just after a member joins", _new_member, 46),
    Scene("principal-lag", "A new identity is given a role", _new_principal, 50),
    Scene("principal-lag", "A role is assigned to a client ID by mistake", _client_id, 51),
    Scene("identity-echo", "A resource with an identity is read and written back", _echo, 55),
    Scene("explain", "A deployment fails, with the cause buried", _deep_error, 60),
    Scene("explain", "Terraform's role assignment exists under another GUID", _twin_assignment, 61),
    Scene("explain", "Git Bash turns a scope into a file path", _git_bash, 62),
]
