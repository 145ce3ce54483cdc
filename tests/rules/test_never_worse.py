"""Promise 9 with every default rule on: each way to do harm, beside what must go on working."""

import asyncio
from contextlib import suppress

import pytest

from armproxy import Response, thaw
from armproxy.simulator.services.graph_applications import GraphApplications
from armproxy.testing import GROUP, Harness, LostError, default_rules
from tests.rules import test_storage_sync as sync
from tests.rules.faults import NETWORK, STRANGER, V1, decided, script
from tests.rules.graph_application import support as graph
from tests.rules.graph_application.test_queue import race, together
from tests.rules.pim import kit as pim
from tests.rules.test_busy_parent import (
    ENDPOINT,
    IN_SUBNET,
    ON_PLAN,
    PLAN,
    SITES,
    SUBNET,
    busy,
    in_parallel,
    later,
)

SITE = f"{SITES}/shop"
SETTINGS = f"{SITE}/config/appsettings"
NEIGHBOUR = f"{NETWORK}/subnets/b"
SPOKES = [NETWORK.replace("hub", name) for name in ("app", "web")]
PREFIX = {"properties": {"addressPrefix": "10.0.0.0/24"}}


@pytest.fixture
def proxy():
    return busy(*default_rules(), latency=0.1)


@pytest.fixture
def app(tmp_path):
    return lambda held: graph.Scenario(tmp_path, held)


def lose_reply(client, method):
    """The next call of this method takes effect, and its reply never comes."""
    pending = [method]

    def layer(request, below):
        response = below(request)
        if request.method in pending:
            pending.clear()
            raise LostError("The connection was reset.")
        return response

    client.azure.intercepts.append(layer)


async def like_azurerm(client, *call):
    """It repeats a call after a 5xx, and gives up when the connection is closed."""
    with suppress(ConnectionError):
        while (reply := await client.complete(*call)).status >= 500:
            await client.clock.alarm(20)
        return reply


def stored(client, resource):
    client.azure.operations.advance()
    return client.azure.resources.get(resource)


async def edited(client, resource, **properties):
    body = thaw((await client.send("GET", resource)).json)
    body["properties"] |= properties
    return body


@pytest.mark.parametrize("keeps_read_only", [True, False], ids=["as az", "as an SDK"])
async def test_the_second_of_two_updates_of_a_subnet_gets_its_conflict(proxy, keeps_read_only):
    proxy.azure.resources.put(SUBNET, PREFIX)
    bodies = [
        await edited(proxy, SUBNET, **{name: {"id": "x"}})
        for name in ("networkSecurityGroup", "routeTable")
    ]
    for body in () if keeps_read_only else bodies:
        del body["id"], body["properties"]["provisioningState"]
    first, second = await asyncio.gather(
        proxy.complete("PUT", SUBNET, bodies[0]),
        later(proxy, 1, proxy.complete("PUT", SUBNET, bodies[1])),
    )
    assert (first.error, second.status) == (None, 409)
    assert "networkSecurityGroup" in stored(proxy, SUBNET)["properties"]


def interfaces(count):
    return {"ipConfigurations": [{"id": f"{'nic' * 60}{n}"} for n in range(count)]}


@pytest.mark.parametrize(
    ("held", "pause"), [(interfaces(200), 0), ({}, 300)], ids=["too large to keep", "long after"]
)
async def test_a_stale_update_is_not_resent_over_a_link_that_it_lacks(proxy, held, pause):
    change = {"networkSecurityGroup": {"id": "x"}}
    proxy.azure.resources.put(SUBNET, {"properties": held})
    first, stale = await edited(proxy, SUBNET, **change), await edited(proxy, SUBNET, other=1)
    await proxy.complete("PUT", SUBNET, first)
    await proxy.clock.alarm(pause)
    await proxy.send("PUT", NEIGHBOUR, PREFIX)
    assert (await proxy.complete("PUT", SUBNET, stale)).status == 409
    assert change.items() <= stored(proxy, SUBNET)["properties"].items()


@pytest.mark.parametrize("through_the_proxy", [True, False])
async def test_a_network_that_lacks_a_subnet_is_not_queued(proxy, through_the_proxy):
    if through_the_proxy:
        await proxy.complete("PUT", NEIGHBOUR, PREFIX)
    else:
        proxy.azure.resources.put(NEIGHBOUR, PREFIX)
    await proxy.send("PUT", ENDPOINT, IN_SUBNET)
    assert (await proxy.complete("PUT", NETWORK, {"properties": {"subnets": []}})).status == 409
    assert stored(proxy, NEIGHBOUR)


async def test_an_action_is_not_resent_over_a_later_one_with_another_body(proxy):
    reset = f"{SITE}/resetCredentials"
    refusal = Response.of_error(409, "Conflict", "Another operation is in progress.")
    script(proxy, "POST", refusal, Response.of(200), Response.of(200))
    old, _ = await asyncio.gather(
        proxy.send("POST", reset, {"secret": "old"}),
        later(proxy, 0.5, proxy.send("POST", reset, {"secret": "new"})),
    )
    assert (old.status, "a later write" in old.error.message) == (409, True)


async def test_a_resource_is_not_resent_over_tags_that_were_set_by_their_own_call(proxy):
    proxy.azure.resources.put(SITE, ON_PLAN)
    body = await edited(proxy, SITE, httpsOnly=True)
    tags = f"{SITE}/providers/Microsoft.Resources/tags/default"
    await proxy.send("PUT", tags, {"properties": {"tags": {"owner": "x"}}}, caller=STRANGER)
    proxy.busy.occupy(PLAN, 1)
    assert "(PUT tags/default)" in (await proxy.send("PUT", SITE, body)).error.message


async def test_an_update_that_holds_the_earlier_change_waits_and_succeeds(proxy):
    proxy.azure.resources.put(SUBNET, PREFIX)
    body = await edited(proxy, SUBNET, routeTable={"id": "x"})
    await proxy.send("PUT", NEIGHBOUR, PREFIX)
    assert (await proxy.complete("PUT", SUBNET, body)).error is None
    assert decided(proxy) == ["retry"]


async def test_new_subnets_that_are_made_at_once_all_succeed(proxy):
    assert await in_parallel(proxy, "PUT", f"{NETWORK}/subnets", PREFIX, count=8) == []


async def test_a_network_whose_reply_is_lost_is_not_sent_again_over_a_new_subnet(proxy):
    lose_reply(proxy, "PUT")
    await asyncio.gather(
        like_azurerm(proxy, "PUT", NETWORK, {"properties": {"subnets": []}}),
        later(proxy, 8, proxy.complete("PUT", SUBNET, PREFIX)),
    )
    assert stored(proxy, SUBNET)
    assert [write.resource.name for write in proxy.azure.writes] == ["hub", "a"]


async def test_a_lost_read_is_answered_so_that_the_client_tries_again(proxy):
    lose_reply(proxy, "GET")
    assert (await like_azurerm(proxy, "GET", NETWORK)).status == 200


def site(**settings):
    listed = [{"name": name, "value": value} for name, value in settings.items()]
    return {"properties": ON_PLAN["properties"] | {"siteConfig": {"appSettings": listed}}}


async def test_a_site_that_waited_does_not_replace_settings_that_were_written_meanwhile(proxy):
    await proxy.send("PUT", SITE, site(tier="old"))
    proxy.busy.occupy(PLAN, 10)
    waited, _ = await asyncio.gather(
        proxy.send("PUT", SITE, site(tier="old")),
        later(proxy, 2, proxy.send("PUT", SETTINGS, {"properties": {"tier": "new"}})),
    )
    assert (waited.ok, stored(proxy, SETTINGS)["properties"]["tier"]) == (False, "new")


async def test_a_site_that_waited_does_not_come_back_after_its_deletion(proxy):
    """The site moves to a plan that is busy, so Azure accepts its DELETE."""
    proxy.azure.resources.put(SITE, {"properties": {"serverFarmId": f"{PLAN}-old"}})
    proxy.busy.occupy(PLAN, 5)
    waited, deleted = await asyncio.gather(
        proxy.send("PUT", SITE, site()), later(proxy, 0.5, proxy.send("DELETE", SITE))
    )
    assert (deleted.ok, stored(proxy, SITE), waited.error.code) == (True, None, "429")
    assert "a later write to the same resource" in waited.error.message


async def test_two_new_sites_on_one_plan_are_both_made(proxy):
    assert await in_parallel(proxy, "PUT", SITES, site(tier="a"), count=2) == []


async def test_a_revocation_is_not_undone_although_a_third_client_has_read_since(app):
    held, old_list = app(graph.permissions("old")), graph.permissions("old", "b")
    client = together(held)
    await client.send("GET", graph.URL, None, graph.PROVIDER)
    revoked, _, _, stale = await asyncio.gather(
        client.send("PATCH", graph.URL, graph.permissions(), graph.PROVIDER),
        client.send("PATCH", graph.URL, {"notes": "keeps the queue busy"}, graph.AZ),
        later(client, 0.1, client.send("GET", graph.URL, None, graph.PROVIDER)),
        later(client, 0.2, client.send("PATCH", graph.URL, old_list, graph.PROVIDER)),
    )
    assert (revoked.status, stale.status, held.permissions) == (204, 400, [])


async def test_patches_of_two_different_lists_both_land(app):
    held = app(graph.permissions("old"))
    await race(together(held), graph.permissions(), graph.web(graph.A))
    assert (held.permissions, held.web) == ([], [graph.A])


async def test_the_later_of_two_overlapping_revocations_is_refused_and_names_the_client(app):
    held = app(graph.pre_authorized(red=["s"], blue=["s"]))
    client = together(held)
    _, second = await race(client, *(graph.pre_authorized(**{n: ["s"]}) for n in ("blue", "red")))
    assert (second.status, "red" in second.error.message) == (400, True)
    assert held.application["api"]["preAuthorizedApplications"][0]["appId"] == "blue"

    again = graph.pre_authorized(blue=["s"], red=["s"])
    await client.send("GET", graph.URL, None, graph.PROVIDER)
    assert (await client.send("PATCH", graph.URL, again, graph.PROVIDER)).ok
    assert len(held.application["api"]["preAuthorizedApplications"]) == 2


@pytest.mark.parametrize(
    ("meanwhile", "status", "keys"), [(True, 409, ["added"]), (False, 204, ["mine"])]
)
async def test_a_list_of_keys_is_resent_unless_a_key_was_added(proxy, meanwhile, status, keys):
    application = proxy.azure.service(GraphApplications).create({})
    url = f"{V1}/applications/{application['id']}"
    script(proxy, "PATCH", Response.of_error(409, "Directory_ConcurrencyViolation", "Busy."))
    calls = [proxy.send("PATCH", url, {"keyCredentials": [{"displayName": "mine"}]})]
    if meanwhile:
        key = {"keyCredential": {"displayName": "added"}}
        calls.append(later(proxy, 0.5, proxy.send("POST", f"{url}/addKey", key)))
    reply, *_ = await asyncio.gather(*calls)
    assert reply.status == status
    assert [key["displayName"] for key in application["keyCredentials"]] == keys


class SlowLookups(Harness):
    lookup_seconds = 0

    async def _send(self, request, *rest):
        response = await super()._send(request, *rest)
        if self.lookup_seconds and request.headers.get("User-Agent") == "armproxy":
            await self.clock.alarm(self.lookup_seconds)
        return response


@pytest.fixture
async def endpoint():
    client = SlowLookups(*default_rules())
    for path in (sync.SERVICE, sync.SYNC_GROUP):
        await client.complete("PUT", path, {})
    await client.complete("PUT", sync.ENDPOINT, {"properties": sync.SETTINGS})
    return client


TIERING_OFF = {"properties": {"cloudTiering": "off"}}


async def test_unchanged_is_not_answered_from_a_lookup_that_a_patch_overtook(endpoint):
    endpoint.lookup_seconds = 10
    await asyncio.gather(
        endpoint.complete("PUT", sync.ENDPOINT, {"properties": sync.SETTINGS}),
        later(endpoint, 1, endpoint.complete("PATCH", sync.ENDPOINT, TIERING_OFF)),
    )
    assert "answer" not in decided(endpoint)


async def test_unchanged_is_not_answered_while_a_write_whose_reply_was_lost_may_run(endpoint):
    before = thaw(stored(endpoint, sync.ENDPOINT))
    lose_reply(endpoint, "PATCH")
    await like_azurerm(endpoint, "PATCH", sync.ENDPOINT, TIERING_OFF)
    script(endpoint, "GET", Response.of(200, before))
    await endpoint.send("PUT", sync.ENDPOINT, {"properties": sync.SETTINGS})
    assert "answer" not in decided(endpoint)


async def test_an_unchanged_put_of_a_quiet_endpoint_succeeds(endpoint):
    assert (await endpoint.send("PUT", sync.ENDPOINT, {"properties": sync.SETTINGS})).ok
    assert decided(endpoint) == ["answer"]


async def test_a_request_is_not_skipped_for_access_that_went_with_its_group():
    tenant, body = pim.Tenant(*default_rules()), pim.deployment(pim.declared())
    other = f"{GROUP}-other"
    tenant.azure.resources.put(other, {})
    for group in (GROUP, other):
        assert pim.succeeded(await tenant.deploy(body, group))
    tenant.pim.schedule_lag = tenant.pim.request_lag = 60
    tenant.clock.advance(120)
    await tenant.complete("DELETE", GROUP)
    await tenant.complete("PUT", GROUP, {"location": "westus2"})

    assert pim.succeeded(await tenant.deploy(body))
    assert (len(tenant.pim.live), "rewrite" in tenant.verbs) == (2, False)
    assert pim.succeeded(await tenant.deploy(body, other))
    assert "rewrite" in tenant.verbs


@pytest.mark.parametrize("spoke", SPOKES, ids=["sorts before the hub", "sorts after it"])
async def test_a_subnet_of_an_idle_spoke_does_not_wait_for_the_hub(proxy, spoke):
    proxy.azure.resources.put(spoke, {})
    proxy.azure.operations.seconds = 60
    await proxy.send("PUT", SUBNET, PREFIX)
    proxy.azure.operations.seconds, began = 5, proxy.clock.now()
    to_spoke = {"properties": {"remoteVirtualNetwork": {"id": spoke}}}
    peering = asyncio.create_task(
        proxy.complete("PUT", f"{NETWORK}/virtualNetworkPeerings/p", to_spoke)
    )
    assert (await later(proxy, 1, proxy.send("PUT", f"{spoke}/subnets/a", PREFIX))).ok
    assert proxy.clock.now() - began < 2
    assert (await peering).error is None
    assert (proxy.clock.now() - began > 60, proxy.busy.refusals) == (True, 1)


async def test_sixteen_refused_writes_take_turns_after_a_long_operation(proxy):
    proxy.azure.operations.seconds = 210
    await proxy.send("PUT", SUBNET, PREFIX)
    proxy.azure.operations.seconds = 1
    assert await in_parallel(proxy, "PUT", f"{NETWORK}/subnets", PREFIX, count=16) == []
    assert proxy.busy.refusals == 16


async def test_sixteen_writes_behind_one_that_never_ends_each_get_azures_own_answer(proxy):
    proxy.azure.operations.seconds = 3000
    await proxy.send("PUT", SUBNET, PREFIX)
    began = proxy.clock.now()
    errors = await in_parallel(proxy, "PUT", f"{NETWORK}/subnets", PREFIX, count=16)
    assert errors == ["AnotherOperationInProgress"] * 16
    assert proxy.clock.now() - began < 610


@pytest.mark.parametrize("seconds", [600, -600])
async def test_a_jump_of_the_wall_clock_ends_no_budget(proxy, seconds):
    proxy.azure.clock = proxy.azure.operations._clock = Steady(proxy.clock)
    await proxy.send("PUT", SUBNET, PREFIX)
    proxy.clock.alarm(1).add_done_callback(lambda _: proxy.clock.jump(seconds))
    assert await in_parallel(proxy, "PUT", f"{NETWORK}/subnets", PREFIX, count=3) == []
    assert (decided(proxy), proxy.busy.refusals) == (["retry"] * 3, 3)


class Steady:
    """Azure's clock, which does not jump with this machine's."""

    def __init__(self, clock):
        self.now = clock.monotonic


@pytest.mark.parametrize(
    ("agent", "longest"),
    [("azsdk-net-ResourceManager/1.13.0", 90), ("AzurePowershell/v14", 90), ("AZURECLI/2", 240)],
)
async def test_no_wait_outlasts_the_patience_of_a_dotnet_client(proxy, agent, longest):
    proxy.busy.occupy(NETWORK, 3000)
    began = proxy.clock.now()
    assert (await proxy.send("PUT", SUBNET, PREFIX, {"User-Agent": agent})).status == 409
    assert proxy.clock.now() - began == pytest.approx(longest, abs=1)
