"""Promise 9 from its other side: the guard on delayed writes must let harmless ones through."""

import asyncio

import pytest

from armproxy import Match, Queue, Response, Retry, Rewrite, Rule
from armproxy.simulator.services.graph_applications import GraphApplications
from armproxy.simulator.services.replication import Replication
from armproxy.testing import Harness, default_rules
from tests.rules.faults import NETWORK, STRANGER, V1
from tests.rules.graph_application import support as graph
from tests.rules.graph_application.test_queue import together
from tests.rules.test_busy_parent import (
    ACCOUNT,
    ON_PLAN,
    PLAN,
    POSTGRES,
    SITES,
    SUBNET,
    busy,
    later,
)
from tests.rules.test_never_worse import NEIGHBOUR, PREFIX, SITE, edited, interfaces

SUBNETS = [f"{NETWORK}/subnets/s{index}" for index in range(4)]
NSG = {"id": "nsg"}


@pytest.fixture
def proxy():
    return busy(*default_rules(), latency=0.1)


@pytest.fixture
def idle(proxy):
    """Azure refuses nothing here, so every call succeeds with no proxy."""
    proxy.busy.enabled = False
    proxy.azure.resources.put(SITE, ON_PLAN)
    return proxy


async def errors(*calls):
    return [reply.error for reply in await asyncio.gather(*calls) if reply.error]


async def update(client, resource, **properties):
    return await client.complete("PUT", resource, await edited(client, resource, **properties))


async def create(client, resource, body):
    """As azurerm does."""
    await client.send("GET", resource)
    assert (await client.complete("PUT", resource, body)).error is None
    await client.send("GET", resource)


async def test_subnets_can_be_made_associated_destroyed_and_made_again_with_no_pause(proxy):
    async def life_of(subnet):
        for _ in range(2):
            await create(proxy, subnet, PREFIX)
            for name in ("networkSecurityGroup", "routeTable"):
                assert (await update(proxy, subnet, **{name: NSG})).error is None
            deleted = await proxy.complete("DELETE", subnet)
        return deleted

    assert await errors(*map(life_of, SUBNETS)) == []


async def test_subnets_that_were_shown_and_deleted_can_be_made_again_at_once(proxy):
    for subnet in SUBNETS:
        proxy.azure.resources.put(subnet, PREFIX)
        await proxy.send("GET", subnet)
        await proxy.complete("DELETE", subnet)
    assert await errors(*(proxy.complete("PUT", subnet, PREFIX) for subnet in SUBNETS)) == []


async def test_children_that_a_refresh_read_are_queued_after_an_update_of_their_parent(proxy):
    children = [f"{ACCOUNT}/deployments/d{index}" for index in range(3)]
    for child in children:
        proxy.azure.resources.put(child, {"sku": {"capacity": 1}})
        await proxy.send("GET", child)
    await proxy.complete("PATCH", ACCOUNT, {"properties": {"allowedFqdnList": []}})
    assert (
        await errors(*(proxy.complete("PUT", c, {"sku": {"capacity": 2}}) for c in children)) == []
    )


async def test_an_application_is_updated_while_another_is_created_and_a_policy_is_linked(tmp_path):
    client = together(graph.Scenario(tmp_path, {}))
    client.azure.intercepts.append(
        lambda request, below: Response.of(204) if "$ref" in request.path else below(request)
    )
    link = f"{graph.URL}/tokenLifetimePolicies/$ref"
    assert not await errors(
        client.send("PATCH", graph.URL, graph.whole(notes="x"), graph.PROVIDER),
        later(client, 0.02, client.send("POST", f"{V1}/applications", {"displayName": "b"})),
    )
    assert not await errors(
        client.send("POST", link, {"@odata.id": "policy"}),
        later(client, 0.02, client.send("PATCH", graph.URL, {"identifierUris": ["api://a"]})),
    )


async def test_new_applications_that_lag_are_each_waited_for(idle):
    async def make(index):
        made = await idle.send("POST", f"{V1}/applications", {"displayName": "a"})
        body = {"identifierUris": [f"api://{index}"]}
        return await idle.send("PATCH", f"{V1}/applications/{made.text('/id')}", body)

    idle.azure.service(Replication).lag = 2
    assert await errors(*(later(idle, index * 0.3, make(index)) for index in range(5))) == []
    assert len(idle.azure.service(GraphApplications).documents) == 5


async def test_a_write_is_not_refused_for_a_lookup_that_delayed_another_a_minute_ago(idle):
    await idle.send("GET", SITE, caller=STRANGER)
    await idle.send("PATCH", SITE, {"tags": {"a": "1"}})
    await idle.clock.alarm(60)
    assert (await idle.send("PUT", SITE, ON_PLAN, caller=STRANGER)).ok


@pytest.mark.parametrize(
    "other",
    [
        ("PUT", f"{SITE}/slots/staging", ON_PLAN),
        ("PUT", f"{SITE}/basicPublishingCredentialsPolicies/ftp", {"properties": {"allow": False}}),
        ("POST", f"{SITE}/syncfunctiontriggers"),
    ],
)
async def test_a_site_that_waits_undoes_nothing_that_its_body_cannot_hold(idle, other):
    assert not await errors(
        idle.send("PUT", f"{SITES}/first", ON_PLAN),
        idle.send("PUT", SITE, ON_PLAN),
        later(idle, 0.05, idle.send(*other)),
    )


async def test_a_deletion_is_not_refused_for_an_earlier_action_or_for_other_deletions(idle):
    bindings = (idle.send("DELETE", f"{SITE}/hostNameBindings/h{n}") for n in range(120))
    deletion = later(idle, 0.01, idle.send("DELETE", SITE))
    assert await errors(idle.send("POST", f"{SITE}/stop"), deletion, *bindings) == []


async def meanwhile(client, seconds, resource, **properties):
    await client.clock.alarm(seconds)
    client.azure.resources.get(resource)["properties"] |= properties
    return Response.of(200)


async def test_a_plan_that_waits_is_sent_although_azure_has_counted_a_new_site(idle):
    idle.azure.resources.put(PLAN, {"properties": {"numberOfSites": 0}})
    idle.latency = 1
    assert not await errors(
        idle.send("PUT", f"{SITES}/a", ON_PLAN),
        idle.send("PUT", f"{SITES}/b", ON_PLAN),
        idle.send("PUT", PLAN, {"sku": {"name": "B2"}}),
        meanwhile(idle, 1.5, PLAN, numberOfSites=2),
    )


async def test_a_subnet_that_waits_is_sent_although_an_interface_has_joined_it(proxy):
    proxy.azure.resources.put(SUBNET, {"properties": interfaces(1)})
    assert not await errors(
        proxy.complete("PUT", NEIGHBOUR, PREFIX),
        later(proxy, 1, update(proxy, SUBNET, networkSecurityGroup=NSG)),
        meanwhile(proxy, 2, SUBNET, **interfaces(2)),
    )


async def test_a_small_write_of_a_subnet_with_a_thousand_interfaces_is_queued(proxy):
    proxy.azure.resources.put(SUBNET, {"properties": interfaces(1000)})
    assert not await errors(
        proxy.complete("PUT", NEIGHBOUR, PREFIX),
        later(proxy, 1, proxy.complete("PUT", SUBNET, PREFIX)),
    )


@pytest.mark.parametrize("failing", [0, 1], ids=["the first", "the last"])
async def test_a_failed_read_by_the_proxy_refuses_no_write(idle, failing):
    def fail_one(request, below):
        lookups.extend([request] * (request.headers.get("User-Agent") == "armproxy"))
        return Response.of(500) if lookups[failing:] == [request] else below(request)

    lookups = []
    idle.azure.intercepts.append(fail_one)
    writes = (idle.send("PUT", f"{POSTGRES}/configurations/c{n}", {}) for n in range(2))
    assert (await errors(*writes), len(lookups)) == ([], failing + 1)


async def test_a_write_that_became_a_read_does_not_wait_for_its_own_key():
    class Reads(Rule):
        id = "reads"
        match = Match(methods={"PUT"})

        async def on_arrival(self, request, context):
            return Queue("key", "One at a time.", budget=200)

        async def on_request(self, request, context):
            return Rewrite(request.with_method("GET"), "A read will do.")

        async def on_response(self, request, response, context):
            return Retry("Again.", budget=200) if context.attempt == 1 else None

    client = Harness(Reads())
    began = client.clock.monotonic()
    await client.send("PUT", NETWORK, {})
    assert client.clock.monotonic() - began < 2
