"""A second run of the same thing, and a deletion just after another."""

from armproxy.api import Request, Response
from armproxy.demo import Result, Scene
from armproxy.simulator.azure import Handler
from armproxy.simulator.services.nested_resources import NestedResources
from armproxy.testing import GROUP, Harness

_ACCOUNT = f"{GROUP}/providers/Microsoft.Automation/automationAccounts/ops"
_DEPLOYMENT = f"{GROUP}/providers/Microsoft.Resources/deployments/main"
_NETAPP = f"{GROUP}/providers/Microsoft.NetApp/netAppAccounts/files"
_NETWORK = f"{GROUP}/providers/Microsoft.Network/virtualNetworks/hub"
_LINK = f"{GROUP}/providers/Microsoft.Network/privateDnsZones/zone/virtualNetworkLinks/hub"
_SCHEDULE = {
    "type": "Microsoft.Automation/automationAccounts/jobSchedules",
    "apiVersion": "2023-11-01",
    "name": "ops/dddddddd-0000-4000-8000-000000000001",
    "properties": {"runbook": {"name": "backup"}, "schedule": {"name": "nightly"}},
}


async def _deployed_twice(client: Harness) -> Result:
    client.azure.resources.put(_ACCOUNT, {})
    body = {"properties": {"template": {"resources": [_SCHEDULE]}}}
    await client.complete("PUT", _DEPLOYMENT, body)
    return Result.of(await client.complete("PUT", _DEPLOYMENT, body), "The second run succeeds.")


async def _parent_after_child(client: Harness) -> Result:
    client.azure.service(NestedResources).lag = 20
    pool = f"{_NETAPP}/capacityPools/pool"
    for resource in (_NETAPP, pool):
        client.azure.resources.put(resource, {})
    await client.complete("DELETE", pool)
    return Result.of(await client.complete("DELETE", _NETAPP), "The account is deleted.")


async def _id_in_another_case(client: Harness) -> Result:
    def in_capitals(request: Request, below: Handler) -> Response:
        returned = {"properties": {"virtualNetwork": {"id": _NETWORK.replace("/rg/", "/RG/")}}}
        return Response.of(200, returned)

    client.azure.intercepts.append(in_capitals)
    await client.send("PUT", _LINK, {"properties": {"virtualNetwork": {"id": _NETWORK}}})
    told = " ".join(finding.text for finding in await client.finish())
    return Result(bool(told), told or "The next plan replaces the link, and nothing says why.")


SCENES = [
    Scene("already-exists", "A template with a job schedule is deployed twice", _deployed_twice, 6),
    Scene("delete-lag", "A NetApp account is deleted just after its pool", _parent_after_child, 7),
    Scene("id-casing", "Azure returns a network's ID in another case", _id_in_another_case, 63),
]
