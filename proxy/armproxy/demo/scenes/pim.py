"""PIM requests that are sent twice, directly and inside a deployment."""

from typing import Any

from armproxy.api import Response
from armproxy.demo import Result, Scene
from armproxy.simulator import SUBSCRIPTION
from armproxy.simulator.services.pim import Pim
from armproxy.simulator.services.role_definitions import READER, role_id
from armproxy.testing import GROUP, Harness

_TYPE = "Microsoft.Authorization/roleEligibilityScheduleRequests"
_REQUEST = f"{GROUP}/providers/{_TYPE}/0b5e6f0a-7c1d-4e2f-9a3b-4c5d6e7f8a9b"
_DEPLOYMENT = f"/subscriptions/{SUBSCRIPTION}/providers/Microsoft.Resources/deployments/access"
_ROLE = role_id(GROUP, READER)
_TEAMS = ["44444444-4444-4444-8444-444444444444", "55555555-5555-4555-8555-555555555555"]


def _asking(principal: str = _TEAMS[0], role: str = _ROLE, days: int = 30) -> dict[str, Any]:
    return {
        "principalId": principal,
        "roleDefinitionId": role,
        "requestType": "AdminAssign",
        "scheduleInfo": {"expiration": {"type": "AfterDuration", "duration": f"P{days}D"}},
    }


async def _deploy(client: Harness, teams: list[str], days: int = 30) -> Response:
    request = {
        "copy": {"name": "grants", "count": "[length(parameters('teams'))]"},
        "type": _TYPE,
        "apiVersion": "2020-10-01",
        "name": "[guid(subscription().id, parameters('teams')[copyIndex()])]",
        "properties": _asking("[parameters('teams')[copyIndex()]]", days=days),
    }
    properties = {
        "mode": "Incremental",
        "parameters": {"teams": {"value": teams}},
        "template": {"parameters": {"teams": {"type": "array"}}, "resources": [request]},
    }
    body = {"location": "westus2", "properties": properties}
    return await client.complete("PUT", _DEPLOYMENT, body)


def _explained(reply: Response, needed: str) -> Result:
    message = reply.error.message if reply.error else ""
    if needed in message:
        return Result(True, "It still fails, and says why: " + message.partition("): ")[2])
    return Result(False, Result.of(reply, "It was accepted.").text)


async def _resend(client: Harness) -> Result:
    await client.send("PUT", _REQUEST, {"properties": _asking()})
    reply = await client.send("PUT", _REQUEST, {"properties": _asking()})
    return Result.of(reply, f"The client gets {reply.status} and the existing request.")


async def _add_a_team(client: Harness) -> Result:
    await _deploy(client, _TEAMS[:1])
    reply = await _deploy(client, _TEAMS)
    requests = len(client.azure.service(Pim).requests)
    return Result.of(reply, f"It succeeds, and Azure holds {requests} requests for 2 teams.")


async def _edit_the_duration(client: Harness) -> Result:
    await _deploy(client, _TEAMS[:1])
    return _explained(await _deploy(client, _TEAMS[:1], days=90), "you asked for P90D")


async def _name_the_role(client: Harness) -> Result:
    reply = await client.send("PUT", _REQUEST, {"properties": _asking(role="Reader")})
    return _explained(reply, _ROLE)


SCENES = [
    Scene("pim-duplicate", "Terraform resends a PIM request whose reply was lost", _resend, 20),
    Scene("pim-deployment", "A Bicep file is deployed again with one more team", _add_a_team, 21),
    Scene("pim-deployment", "The duration of a deployed grant is edited", _edit_the_duration, 22),
    Scene("pim-advice", "A role's name is given instead of its ID", _name_the_role, 23),
]
