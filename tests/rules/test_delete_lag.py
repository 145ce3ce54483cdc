import asyncio

import pytest

from armproxy import Response
from armproxy.simulator.services.nested_resources import NestedResources
from armproxy.testing import GROUP, Harness, default_rules
from tests.rules.already_exists.test_writes import TERRAFORM
from tests.rules.faults import NETWORK, STRANGER, at_once, decided, script

NETAPP = f"{GROUP}/providers/Microsoft.NetApp/netAppAccounts/n"
POOL = f"{NETAPP}/capacityPools/p"
SUBNET = f"{NETWORK}/subnets/gateway"
GATEWAY = f"{GROUP}/providers/Microsoft.Network/virtualNetworkGateways/g"
ZONE = f"{GROUP}/providers/Microsoft.Network/privateDnsZones/z.example"


def refusal(code, message):
    return Response.of_error(409, code, message)


IN_USE = refusal(
    "InUseSubnetCannotBeDeleted",
    f"Subnet gateway is in use by {GATEWAY}/ipConfigurations/default and cannot be deleted.",
)


@pytest.fixture
def proxy():
    proxy = Harness(*default_rules())
    proxy.azure.service(NestedResources).lag = 20
    for resource in (NETAPP, POOL, NETWORK, SUBNET, ZONE):
        proxy.azure.resources.put(resource, {})
    proxy.azure.resources.put(GATEWAY, {"properties": {"subnet": {"id": SUBNET}}})
    return proxy


async def test_an_account_is_deleted_just_after_its_pool(proxy):
    await proxy.send("DELETE", POOL, caller=STRANGER)
    assert (await proxy.send("DELETE", NETAPP)).ok


async def test_a_pool_that_nobody_deleted_gets_the_error_at_once(proxy):
    assert (await at_once(proxy, "DELETE", NETAPP)).status == 409
    proxy.azure.resources.put(f"{POOL}2", {})
    await proxy.send("DELETE", POOL)
    assert (await at_once(proxy, "DELETE", NETAPP)).status == 409


@pytest.mark.parametrize(
    ("history", "is_resent"),
    [("deleted", True), ("", False), ("deleted, made again", False), ("deleted long ago", False)],
)
async def test_a_blocker_that_the_error_names_must_have_just_gone(proxy, history, is_resent):
    if history:
        await proxy.send("DELETE", GATEWAY)
    if "again" in history:
        await proxy.send("PUT", GATEWAY, {})
    await proxy.clock.alarm(301 if "ago" in history else 1)
    script(proxy, "DELETE", IN_USE)
    assert (await proxy.send("DELETE", SUBNET)).ok == is_resent


async def test_the_link_that_goes_with_the_blocker_is_no_change_to_undo(proxy):
    async def unlink():
        await proxy.clock.alarm(0.5)
        proxy.azure.resources.put(SUBNET, {})

    links = {"applicationGatewayIPConfigurations": [{"id": GATEWAY}]}
    proxy.azure.resources.put(SUBNET, {"properties": links})
    await proxy.send("DELETE", GATEWAY)
    script(proxy, "DELETE", IN_USE)
    assert (await asyncio.gather(proxy.send("DELETE", SUBNET), unlink()))[0].ok


@pytest.mark.parametrize("is_read", [True, False])
async def test_a_resource_whose_last_read_pointed_at_the_target_counts(proxy, is_read):
    if is_read:
        await proxy.send("GET", GATEWAY)
    await proxy.send("DELETE", GATEWAY)
    script(proxy, "DELETE", refusal("InUse", "It is in use."))
    assert (await proxy.send("DELETE", SUBNET)).ok == is_read


@pytest.mark.parametrize(("deleted", "is_resent"), [("ab", True), ("a", False)])
async def test_every_nested_resource_that_arm_names_must_have_gone(proxy, deleted, is_resent):
    links = [f"{ZONE}/virtualNetworkLinks/{name}" for name in "ab"]
    for name in deleted:
        await proxy.send("DELETE", f"{ZONE}/virtualNetworkLinks/{name}")
    named = ", ".join(link.partition("/providers/")[2] for link in links)
    message = f"Cannot delete resource while nested resources exist. IDs include: '{named}'."
    proxy.azure.service(NestedResources).lag = 0
    script(proxy, "DELETE", refusal("CannotDeleteResource", message))
    assert (await proxy.send("DELETE", ZONE)).ok == is_resent


async def test_a_lock_is_not_lag(proxy):
    await proxy.send("DELETE", POOL)
    script(proxy, "DELETE", refusal("ScopeLocked", "It cannot be deleted, as its scope is locked."))
    assert (await at_once(proxy, "DELETE", NETAPP)).status == 409


async def test_a_reservation_is_waited_for_as_long_as_azure_says(proxy):
    message = "Nic(s) in request is reserved for another Virtual Machine for 180 seconds."
    until = proxy.clock.now() + 180
    proxy.azure.intercepts.append(
        lambda call, below: (
            refusal("NicReservedForAnotherVm", message)
            if call.is_write and proxy.clock.now() < until
            else below(call)
        )
    )
    assert (await proxy.send("DELETE", GATEWAY)).ok


@pytest.mark.parametrize(
    ("is_deleted", "is_back", "is_read_again"),
    [(True, False, True), (False, False, False), (True, True, False)],
)
async def test_a_listing_that_shows_what_was_deleted_is_read_again_and_never_edited(
    proxy, is_deleted, is_back, is_read_again
):
    await proxy.send("DELETE", GATEWAY if is_deleted else POOL)
    if is_back:
        proxy.azure.resources.put(GATEWAY, {})
    stale = Response.of(200, {"value": [{"id": GATEWAY}]})
    script(proxy, "GET", stale)
    reply = await proxy.send("GET", f"{GROUP}/resources")
    assert (reply.json != stale.json, "retry" in decided(proxy)) == (is_read_again,) * 2


async def fails_to_delete(proxy, headers):
    def accept(request, below):
        if request.method != "DELETE":
            return below(request)
        error = {"code": "InternalError", "message": "It broke."}
        return Response.of(202, None, proxy.azure.operations.start(request, lambda: error))

    proxy.azure.intercepts.append(accept)
    return await proxy.send("DELETE", GATEWAY, None, headers)


@pytest.mark.parametrize("is_followed", [True, False])
async def test_a_client_that_only_reads_the_resource_gets_its_deletions_error_once(
    proxy, is_followed
):
    await fails_to_delete(proxy, TERRAFORM)
    assert (await proxy.send("GET", GATEWAY)).ok
    await proxy.clock.alarm(10)
    if is_followed:
        await proxy.engine.follower.finish(0)
    assert (await proxy.send("GET", GATEWAY, caller=STRANGER)).ok
    assert (await proxy.send("GET", GATEWAY)).error.code == "InternalError"
    assert (await proxy.send("GET", GATEWAY)).ok


@pytest.mark.parametrize("has_polled", [True, False], ids=["it saw the error", "no wait"])
async def test_a_client_that_does_not_wait_for_it_reads_the_resource(proxy, has_polled):
    reply = await fails_to_delete(proxy, TERRAFORM if has_polled else None)
    await proxy.clock.alarm(10)
    if has_polled:
        assert (await proxy.send("GET", reply.headers.get("Azure-AsyncOperation"))).error
    assert (await proxy.send("GET", GATEWAY)).ok
