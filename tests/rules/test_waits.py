"""With every default rule on, each wait has a reason, and undoes nothing."""

import asyncio
from email.utils import formatdate

import pytest

from armproxy import Response
from armproxy.simulator.limits import Limits
from armproxy.simulator.services.busy_parents import BusyParents
from armproxy.testing import GRAPH, GROUP, Harness, default_rules
from tests.rules.faults import NETWORK, STRANGER, always, at_once, script
from tests.rules.test_quick_polls import AZURERM, DEPLOYMENT, EMPTY
from tests.rules.test_throttling import THING, throttled

SUBNET = f"{NETWORK}/subnets/a"
PROVIDERS = f"{GROUP}/providers"
VAULT = f"{PROVIDERS}/Microsoft.KeyVault/vaults/v"
SITE = f"{PROVIDERS}/Microsoft.Web/sites/s"
SERVER = f"{PROVIDERS}/Microsoft.DBforPostgreSQL/flexibleServers/db"
MACHINE = f"{PROVIDERS}/Microsoft.Compute/virtualMachines/m"
INTERFACE = f"{PROVIDERS}/Microsoft.Network/networkInterfaces/i"
IN_PROGRESS = Response.of_error(409, "Conflict", "Another operation is in progress.")
NOT_FOUND = Response.of_error(404, "ResourceNotFound", "No.")


@pytest.fixture
def proxy():
    proxy = Harness(*default_rules())
    for path in (NETWORK, SUBNET, VAULT, SITE, SERVER):
        proxy.azure.resources.put(path, {})
    return proxy


async def timed(proxy, call):
    began = proxy.clock.now()
    reply = await call
    return reply, proxy.clock.now() - began


def refuse_for(proxy, seconds, refusal):
    until = proxy.clock.now() + seconds
    proxy.azure.intercepts.append(
        lambda call, below: refusal if call.is_write and proxy.clock.now() < until else below(call)
    )


async def test_a_tag_update_during_a_rate_limit_keeps_the_subnet_of_another_pipeline(proxy):
    read = await proxy.send("GET", NETWORK)
    refuse_for(proxy, 10, throttled(10))
    others = [asyncio.ensure_future(proxy.send("PUT", f"{NETWORK}{n}", {})) for n in range(2)]
    await proxy.clock.alarm(1)
    update = asyncio.ensure_future(proxy.send("PUT", NETWORK, {**read.json, "tags": {"a": "1"}}))
    await proxy.clock.alarm(1)
    proxy.azure.resources.put(f"{NETWORK}/subnets/new", {})
    assert (await update).error.code == "SubscriptionRequestsThrottled"
    assert all(reply.ok for reply in await asyncio.gather(*others))
    assert proxy.azure.resources.get(f"{NETWORK}/subnets/new")


@pytest.mark.parametrize("is_changed", [True, False])
async def test_a_subnet_that_waits_for_a_new_group_keeps_a_route_table(proxy, is_changed):
    group = f"{PROVIDERS}/Microsoft.Network/networkSecurityGroups/g"
    await proxy.send("PUT", group, {})
    missing = f"Resource {group} referenced by resource {SUBNET} was not found."
    refuse_for(proxy, 5, Response.of_error(400, "InvalidResourceReference", missing))
    body = {"id": SUBNET, "properties": {"networkSecurityGroup": {"id": group}}}
    write = asyncio.ensure_future(proxy.send("PUT", SUBNET, body))
    await proxy.clock.alarm(2)
    if is_changed:
        proxy.azure.resources.put(SUBNET, {"properties": {"routeTable": {"id": f"{THING}/r"}}})
    assert (await write).ok != is_changed
    assert ("routeTable" in proxy.azure.resources.get(SUBNET)["properties"]) == is_changed


async def test_the_repeat_of_an_action_that_timed_out_is_sent_once(proxy):
    script(proxy, "POST", Response.of_error(504, "GatewayTimeout", "No reply came."), IN_PROGRESS)
    await proxy.send("POST", f"{SITE}/restoreSnapshot", {})
    assert (await at_once(proxy, "POST", f"{SITE}/restoreSnapshot", {})).status == 409


async def test_a_client_closes_the_firewall_that_it_opened_after_a_429(proxy):
    def setting(action):
        return {"properties": {"networkAcls": {"defaultAction": action}}}

    await proxy.send("PATCH", VAULT, setting("Deny"))
    await proxy.send("GET", VAULT)
    script(proxy, "PATCH", throttled(2))
    assert (await proxy.send("PATCH", VAULT, setting("Allow"))).ok
    await proxy.send("GET", VAULT)
    assert (await proxy.send("PATCH", VAULT, setting("Deny"))).ok
    assert proxy.azure.resources.get(VAULT)["properties"]["networkAcls"]["defaultAction"] == "Deny"


async def test_throttled_writes_to_one_vault_that_do_not_overlap_all_land(proxy):
    refuse_for(proxy, 3, throttled(3))
    adds = ({"properties": {"accessPolicies": [{"objectId": str(n)}]}} for n in range(3))
    replies = await asyncio.gather(
        proxy.send("PATCH", VAULT, {"tags": {"a": "1"}}, caller=STRANGER),
        proxy.send("PUT", f"{VAULT}/secrets/s", {"properties": {"value": "v"}}),
        *(proxy.send("PUT", f"{VAULT}/accessPolicies/add", body) for body in adds),
    )
    assert [reply.ok for reply in replies] == [True] * 5


@pytest.mark.parametrize("observe", [False, True])
@pytest.mark.parametrize("tells_remaining", [True, False])
@pytest.mark.parametrize("seconds", [200, 0], ids=["while it runs", "at exit"])
async def test_following_600_operations_costs_no_429(observe, tells_remaining, seconds):
    proxy = Harness(*default_rules(), observe=observe)
    proxy.azure.operations.seconds = 100 if seconds else 5
    for number in range(600):
        await proxy.send("PUT", f"{DEPLOYMENT}{number}", EMPTY)
    limits = proxy.azure.limits = Limits(tells_remaining=tells_remaining)
    sweeping = asyncio.ensure_future(proxy.engine.follower.sweep_forever())
    await proxy.clock.alarm(seconds)
    sweeping.cancel()
    await proxy.engine.follower.finish(30)
    assert (await at_once(proxy, "GET", GROUP)).ok
    assert limits.refusals == 0
    assert sum(one["outcome"] == "succeeded" for one in proxy.events("operation")) >= 100


async def test_a_long_pause_is_lifted_when_calls_succeed_again(proxy):
    script(proxy, "GET", throttled(128))
    assert (await at_once(proxy, "GET", NETWORK)).status == 429
    for _ in range(4):
        reply, seconds = await timed(proxy, proxy.send("GET", SITE))
        assert (reply.ok, seconds < 1) == (True, True)
        await proxy.clock.alarm(10)


async def test_a_pause_in_graph_covers_only_the_service_that_asked_for_it(proxy):
    script(proxy, "GET", *[throttled(30, "TooManyRequests")] * 2)
    logs = [proxy.send("GET", f"{GRAPH}/v1.0/auditLogs/{name}") for name in ("signIns", "other")]
    waiting = asyncio.gather(*logs)
    await proxy.clock.alarm(1)
    assert (await at_once(proxy, "GET", f"{GRAPH}/v1.0/applications")).ok
    await waiting


async def test_a_clients_repeats_of_a_lasting_429_share_one_wait(proxy):
    refusal = throttled(5, "429", "App Service Plan Create operation is throttled (51025).")
    refuse_for(proxy, 3600, refusal)
    tries = [await timed(proxy, proxy.send("PUT", THING, {})) for _ in range(4)]
    assert {reply.status for reply, _ in tries} == {429}
    assert 100 < sum(seconds for _, seconds in tries) < 130


async def test_a_queue_is_free_when_its_operation_has_ended_whatever_it_asked_for(proxy):
    proxy.azure.service(BusyParents).enabled = True
    operations = proxy.azure.operations
    operations.seconds, operations.first_wait, operations.poll_wait = 5, 60, 60
    await proxy.send("PUT", f"{SERVER}/configurations/a", {}, caller=STRANGER)
    await proxy.clock.alarm(10)
    reply, seconds = await timed(proxy, proxy.send("PUT", f"{SERVER}/configurations/b", {}))
    assert (reply.ok, seconds < 2) == (True, True)


@pytest.mark.parametrize(("headers", "is_held"), [(AZURERM, True), ({"User-Agent": "curl"}, False)])
async def test_a_poll_is_held_only_for_a_client_that_is_known_to_wait(proxy, headers, is_held):
    operations = proxy.azure.operations
    operations.seconds, operations.first_wait, operations.poll_wait = 60, None, None
    first = await proxy.send("PUT", DEPLOYMENT, EMPTY, AZURERM)
    poll = proxy.send("GET", first.headers.get("Azure-AsyncOperation"), headers=headers)
    assert ((await timed(proxy, poll))[1] > 0) == is_held


@pytest.mark.parametrize(("option", "is_lag"), [("Delete", False), ("Detach", True)])
@pytest.mark.parametrize("deleted", [MACHINE, MACHINE.upper()])
async def test_an_interface_that_went_with_its_machine_is_not_waited_for(
    proxy, option, is_lag, deleted
):
    attached = {"id": INTERFACE, "properties": {"deleteOption": option}}
    await proxy.send("PUT", INTERFACE, {})
    await proxy.send(
        "PUT", MACHINE, {"properties": {"networkProfile": {"networkInterfaces": [attached]}}}
    )
    await proxy.send("DELETE", deleted)
    script(proxy, "GET", NOT_FOUND)
    assert (await proxy.send("GET", INTERFACE)).ok == is_lag


@pytest.mark.parametrize(("query", "is_lag"), [("", False), ("?deleteEmptyServerFarm=false", True)])
async def test_a_plan_that_may_have_gone_with_its_app_is_not_waited_for(proxy, query, is_lag):
    plan = f"{PROVIDERS}/Microsoft.Web/serverfarms/p"
    await proxy.send("PUT", plan, {})
    await proxy.send("PUT", SITE, {"properties": {"serverFarmId": plan}})
    await proxy.send("DELETE", SITE + query)
    script(proxy, "GET", NOT_FOUND)
    assert (await proxy.send("GET", plan)).ok == is_lag


@pytest.mark.parametrize(
    ("code", "is_lag"),
    [("InvalidResourceType", False), ("NoRegisteredProviderFound", False), ("NotFound", True)],
)
async def test_a_404_for_a_wrong_call_is_not_lag(proxy, code, is_lag):
    await proxy.send("PUT", THING, {})
    script(proxy, "GET", Response.of_error(404, code, "No."))
    assert (await proxy.send("GET", THING)).ok == is_lag


@pytest.mark.parametrize(("seconds", "is_resent"), [(10, True), (3000, False)])
async def test_networks_own_limit_is_throttling(proxy, seconds, is_resent):
    limit = {"code": "RetryableErrorDueToTooManyCalls", "message": "Subscription is throttled."}
    error = {"code": "RetryableError", "message": "A retryable error occurred.", "details": [limit]}
    script(proxy, "GET", Response.of(429, {"error": error}, {"Retry-After": str(seconds)}))
    reply, waited = await timed(proxy, proxy.send("GET", NETWORK))
    assert (reply.ok, waited >= 10) == (is_resent, is_resent)
    assert {record["rule"] for record in proxy.decisions} == {"throttling"}


@pytest.mark.parametrize(
    "headers",
    [
        {"Date": formatdate(60, usegmt=True), "Retry-After": formatdate(100, usegmt=True)},
        {"x-ms-ratelimit-microsoft.costmanagement-entity-retry-after": "40"},
        {"Retry-After-Ms": "40000"},
    ],
)
async def test_every_form_of_retry_after_is_honoured(proxy, headers):
    script(proxy, "GET", Response.of(429, {"error": {"code": "429", "message": "No."}}, headers))
    reply, seconds = await timed(proxy, proxy.send("GET", NETWORK))
    assert (reply.ok, 40 <= seconds <= 51) == (True, True)


@pytest.mark.parametrize(("agent", "lands"), [(AZURERM["User-Agent"], True), ("AZURECLI/2", False)])
async def test_an_environment_that_is_busy_for_six_minutes_is_waited_for(proxy, agent, lands):
    message = "Cannot modify a managed environment because another operation is in progress."
    refuse_for(proxy, 362, Response.of_error(409, "ManagedEnvironmentOperationInProgress", message))
    environment = f"{PROVIDERS}/Microsoft.App/managedEnvironments/e"
    reply, seconds = await timed(proxy, proxy.send("PUT", environment, {}, {"User-Agent": agent}))
    assert (reply.ok, seconds > 300) == (lands, lands)


async def test_the_proxys_lookups_stop_before_they_empty_a_clients_bucket(proxy):
    limits = proxy.azure.limits = Limits({"reads": (250, 25), "writes": (10**6, 10**6)})
    always(proxy, "PUT", 409, "AnotherOperationInProgress")
    await asyncio.gather(*(proxy.send("PUT", f"{THING}{n}", {}) for n in range(400)))
    assert limits.refusals == 0


async def test_a_stray_429_for_a_read_does_not_cost_a_new_subnet_its_resend(proxy):
    script(proxy, "GET", Response.of(429, {}, {"Retry-After": "1"}))
    assert (await proxy.send("GET", f"{SUBNET}2", headers=AZURERM)).status == 404
    refuse_for(proxy, 4, IN_PROGRESS)
    assert (await proxy.send("PUT", f"{SUBNET}2", {}, AZURERM)).ok
