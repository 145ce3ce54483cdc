"""The simulator's providers that depart from ARM's contract, left to the proxy's own polls."""

import pytest

from armproxy.testing import GROUP, Harness, default_rules
from tests.services.unusual_operations import UnusualOperations

ERROR = {"code": "Endpoint validation", "message": "The destination was not found."}
WRITES = {
    "Location on a 201": ("PUT", "Microsoft.ElasticSan/elasticSans/a", ""),
    "Location moves to the resource": ("PUT", "Microsoft.DataBox/jobs/a", ""),
    "null result": ("POST", "Microsoft.Network/virtualNetworkGateways/a", "/startSiteFailoverTest"),
    "monitor goes with the resource": ("DELETE", "Microsoft.RecoveryServices/vaults/a", ""),
    "shared monitor": ("PATCH", "Microsoft.AppPlatform/Spring/s/apps/a", ""),
    "another status URL": ("DELETE", "Microsoft.Migrate/moveCollections/a", ""),
}


def prepare(azure, form, error=None):
    """The method and path of a write that Azure runs in this form."""
    method, resource, action = WRITES[form]
    azure.service(UnusualOperations).error = error
    azure.resources.put(f"{GROUP}/providers/Microsoft.AppPlatform/Spring/s", {})
    if method != "PUT":
        azure.resources.put(f"{GROUP}/providers/{resource}", {})
    return method, f"{GROUP}/providers/{resource}{action}"


@pytest.mark.parametrize("error", [None, ERROR], ids=["succeeds", "fails"])
@pytest.mark.parametrize("form", WRITES)
async def test_each_write_gets_its_outcome_and_is_sent_once(form, error):
    proxy = Harness(*default_rules())
    method, path = prepare(proxy.azure, form, error)
    writes = 2 if form == "shared monitor" else 1
    replies = [await proxy.send(method, path, {}) for _ in range(writes)]
    assert len({reply.headers.get("Azure-AsyncOperation") for reply in replies}) == 1
    await proxy.engine.follower.finish(60)
    ended = [(record["outcome"], record.get("error")) for record in proxy.events("operation")]
    assert ended == [("failed" if error else "succeeded", error)] * writes
    assert len(proxy.azure.writes) == writes
