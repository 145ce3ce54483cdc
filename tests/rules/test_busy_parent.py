import asyncio

import pytest

from armproxy import Response
from armproxy.errors import SettingsError
from armproxy.interfaces import Client
from armproxy.simulator import token_for
from armproxy.simulator.services.busy_parents import BusyParents
from armproxy.simulator.services.graph_applications import GraphApplications
from armproxy.testing import GROUP, Harness
from armproxy_rules.busy_parent import BusyParent
from tests.rules.faults import IDENTITY, NETWORK, V1, always, at_once, configured, decided, script

PROVIDERS = f"{GROUP}/providers"
ACCOUNT = f"{PROVIDERS}/Microsoft.CognitiveServices/accounts/ai"
POSTGRES = f"{PROVIDERS}/Microsoft.DBforPostgreSQL/flexibleServers/db"
MYSQL = f"{PROVIDERS}/Microsoft.DBforMySQL/flexibleServers/db"
PLAN = f"{PROVIDERS}/Microsoft.Web/serverfarms/plan"
SITES = f"{PROVIDERS}/Microsoft.Web/sites"
ENDPOINT = f"{PROVIDERS}/Microsoft.Network/privateEndpoints/vault"
INTERFACE = f"{PROVIDERS}/Microsoft.Network/networkInterfaces/nic"
SUBNET = f"{NETWORK}/subnets/a"
IN_SUBNET = {"properties": {"subnet": {"id": SUBNET}}}
ON_PLAN = {"properties": {"serverFarmId": PLAN}}
WHOLE = {"properties": {"subnets": [{"name": "old"}]}}
ANOTHER, SQL_BUSY = "AnotherOperationInProgress", "ServerSecurityAlertPolicyInProgress"
FAMILIES = [
    (NETWORK, f"{NETWORK}/subnets", {}, ANOTHER),
    (
        IDENTITY,
        f"{IDENTITY}/federatedIdentityCredentials",
        {},
        "ConcurrentFederatedIdentityCredentialsWritesForSingleManagedIdentity",
    ),
    (ACCOUNT, f"{ACCOUNT}/deployments", {}, "RequestConflict"),
    (PLAN, SITES, ON_PLAN, "429"),
    (POSTGRES, f"{POSTGRES}/configurations", {}, "ServerIsBusy"),
    *(
        (f"{PROVIDERS}/{kind}/p", f"{PROVIDERS}/{kind}/p/{child}", {}, code)
        for kind, child, code in [
            ("Microsoft.Network/networkSecurityGroups", "securityRules", ANOTHER),
            ("Microsoft.Network/routeTables", "routes", "RetryableError"),
            ("Microsoft.Network/loadBalancers", "inboundNatRules", ANOTHER),
            ("Microsoft.Network/firewallPolicies", "ruleCollectionGroups", ANOTHER),
            ("Microsoft.Network/networkWatchers", "flowLogs", ANOTHER),
            ("Microsoft.Cache/redis", "accessPolicies", "Conflict"),
            ("Microsoft.Sql/servers", "securityAlertPolicies", SQL_BUSY),
            ("Microsoft.EventHub/namespaces", "networkRuleSets", "NamespaceInTransition"),
            ("Microsoft.DocumentDB/databaseAccounts", "sqlRoleAssignments", "PreconditionFailed"),
        ]
    ),
]
each_family = pytest.mark.parametrize(("parent", "collection", "body", "code"), FAMILIES)


def busy(*rules, latency=1.0, **options):
    client = Harness(*rules, **options)
    client.busy = client.azure.service(BusyParents)
    client.busy.enabled = True
    client.latency = latency
    client.azure.operations.seconds = 5
    for parent, *_ in FAMILIES:
        client.azure.resources.put(parent, {})
    return client


async def in_parallel(client, method, collection, body, count=5):
    writes = (client.complete(method, f"{collection}/n{i}", body) for i in range(count))
    return [reply.error.code for reply in await asyncio.gather(*writes) if reply.error]


async def later(client, seconds, call):
    await client.clock.alarm(seconds)
    return await call


@each_family
async def test_parallel_writes_collide_directly_and_all_succeed_in_a_queue(
    parent, collection, body, code
):
    assert await in_parallel(busy(), "PUT", collection, body) == [code] * 4
    client = busy(BusyParent())
    assert await in_parallel(client, "PUT", collection, body) == []
    accepted = [call for call, reply in client.azure.calls if call.is_write and reply.ok]
    assert sorted(write.resource.name for write in accepted) == [f"n{i}" for i in range(5)]
    waits_first = parent == POSTGRES or "redis" in parent
    assert decided(client) == ["queue" if waits_first else "retry"] * 4
    assert len(client.engine.writes) == 0


@each_family
async def test_parallel_deletions_succeed_too(parent, collection, body, code):
    for client, errors in ((busy(), [code] * 4), (busy(BusyParent()), [])):
        for index in range(5):
            client.azure.resources.put(f"{collection}/n{index}", body)
        assert await in_parallel(client, "DELETE", collection, None) == errors


@each_family
async def test_a_write_is_resent_while_another_pipeline_keeps_the_parent_busy(
    parent, collection, body, code
):
    for client, errors in ((busy(), [code]), (busy(BusyParent()), [])):
        client.busy.occupy(parent, 30)
        assert await in_parallel(client, "PUT", collection, body, count=1) == errors
    assert set(decided(client)) == {"retry"}


async def test_mysql_settings_are_written_side_by_side_and_a_busy_server_is_waited_for():
    client = busy(BusyParent())
    client.azure.resources.put(MYSQL, {})
    began = client.clock.now()
    assert await in_parallel(client, "PUT", f"{MYSQL}/configurations", {}) == []
    assert (client.clock.now() - began, decided(client)) == (1, [])
    script(client, "PUT", Response.of_error(409, "ServerBusy", "Later."))
    assert (await client.send("PUT", f"{MYSQL}/configurations/c", {})).ok


async def test_twenty_subnets_of_ten_seconds_each_fit_the_default_budget():
    client = busy(BusyParent(), latency=0.2)
    client.azure.operations.seconds = 10
    assert await in_parallel(client, "PUT", f"{NETWORK}/subnets", {}, count=20) == []


async def test_unrelated_resources_stay_parallel():
    client = busy(BusyParent())
    client.azure.resources.put(f"{NETWORK}2", {})
    began = client.clock.now()
    await asyncio.gather(
        client.send("PUT", SUBNET, {}),
        client.send("PUT", f"{NETWORK}2/subnets/a", {}),
        client.send("PUT", f"{NETWORK}/providers/Microsoft.Insights/diagnosticSettings/d", {}),
        client.send("GET", SUBNET),
        client.send("PUT", f"{SITES}/a", ON_PLAN),
        client.send("PUT", f"{SITES}/b", {"properties": {"serverFarmId": f"{PLAN}2"}}),
        client.send("POST", f"{SITES}/a/listsyncfunctiontriggerstatus"),
    )
    assert (client.clock.now() - began, decided(client)) == (1, [])


async def test_every_spelling_of_a_parent_shares_its_queue():
    client = busy(BusyParent())
    respelled = "/" + NETWORK.upper().replace("HUB", "%48ub")
    client.azure.operations.seconds = 30
    await asyncio.gather(
        client.complete("PUT", SUBNET, {}), client.complete("PUT", f"{respelled}/subnets/b", {})
    )
    assert (decided(client), client.busy.refusals) == (["retry"], 1)


async def test_the_place_is_held_until_the_operation_ends_even_if_its_client_never_polls():
    client = busy(BusyParent())
    client.azure.operations.seconds = 40
    await client.send("PUT", SUBNET, {})
    began = client.clock.now()
    assert (await client.send("PUT", f"{NETWORK}/subnets/b", {})).status == 201
    assert 40 <= client.clock.now() - began < 50
    assert client.busy.refusals == 1


async def test_a_waiter_is_forwarded_within_its_budget_and_ends_with_azures_error_and_a_note():
    client = busy(configured(BusyParent, "budget = 60"), latency=0)
    client.azure.operations.seconds = 3000
    await client.send("PUT", SUBNET, {})
    began = client.clock.now()
    reply = await client.send("PUT", f"{NETWORK}/subnets/b", {})
    assert client.clock.now() - began == pytest.approx(60)
    assert (reply.status, reply.error.code) == (409, "AnotherOperationInProgress")
    assert reply.error.message.startswith("Another operation on this or dependent resource")
    assert "its time ran out" in reply.error.message


async def test_a_waiter_is_forwarded_before_its_token_expires():
    client = busy(BusyParent(), latency=0)
    client.azure.operations.seconds = 3000
    await client.send("PUT", SUBNET, {})
    token = {"Authorization": f"Bearer {token_for(client.clock.now() + 50)}"}
    assert (await client.send("PUT", f"{NETWORK}/subnets/b", {}, token)).status == 409


async def test_a_waiter_whose_client_left_is_never_sent():
    client, connection = busy(BusyParent()), Client()
    await client.send("PUT", SUBNET, {})
    client.clock.alarm(2).add_done_callback(lambda _: connection.left.set_result(None))
    with pytest.raises(ConnectionError):
        await client.send("PUT", f"{NETWORK}/subnets/b", {}, client=connection)
    assert [reply.status for call, reply in client.azure.calls if call.is_write] == [201, 409]


async def test_the_clients_own_retries_share_one_budget():
    client = busy(configured(BusyParent, "budget = 240"), latency=0)
    client.busy.occupy(PLAN, 400)
    await client.send("PUT", f"{SITES}/a", ON_PLAN)
    assert (await at_once(client, "PUT", f"{SITES}/a", ON_PLAN)).status == 429
    client.clock.advance(200)
    assert (await client.send("PUT", f"{SITES}/a", ON_PLAN)).ok
    client.busy.occupy(PLAN, 20)
    assert (await client.send("PUT", f"{SITES}/a", ON_PLAN)).ok


async def test_a_busy_network_as_429_is_resent_after_the_wait_in_its_message():
    body = {"properties": {"ipConfigurations": [IN_SUBNET]}}
    control, client = busy(latency=0), busy(BusyParent(), latency=0)
    for each in (control, client):
        each.busy.occupy(NETWORK, 3)
    assert (await control.send("PUT", INTERFACE, body)).error.code == "RetryableError"
    began = client.clock.now()
    assert (await client.send("PUT", INTERFACE, body)).status == 201
    assert 14 <= client.clock.now() - began <= 14 * 1.25


async def test_retry_after_is_honoured_with_jitter():
    waits = set()
    for _ in range(5):
        client = Harness(BusyParent())
        error = {"error": {"code": "AnotherOperationInProgress", "message": "Busy."}}
        script(client, "PUT", Response.of(409, error, {"Retry-After": "20"}))
        began = client.clock.now()
        await client.send("PUT", SUBNET, {})
        waits.add(client.clock.now() - began)
    assert len(waits) > 1
    assert all(20 <= wait <= 25 for wait in waits)


async def test_a_private_endpoint_waits_for_the_network_in_its_body():
    for client, code in ((busy(), "RetryableError"), (busy(BusyParent()), None)):
        await client.send("PUT", SUBNET, {})
        error = (await client.complete("PUT", ENDPOINT, IN_SUBNET)).error
        assert (error and error.code) == code


async def test_a_write_that_fails_after_acceptance_is_explained_and_not_resent():
    client = busy(BusyParent())
    client.busy.occupy(NETWORK, 3)
    reply = await client.complete("PUT", ENDPOINT, IN_SUBNET)
    assert "may exist in a failed state" in reply.error.message
    assert (len(client.azure.writes), decided(client)) == (1, ["note"])


async def test_two_peerings_that_name_each_others_network_take_turns_without_deadlock():
    client, other = busy(BusyParent()), f"{NETWORK}2"
    client.azure.resources.put(other, {})
    for network in (NETWORK, other):
        client.busy.occupy(network, 2)
    began = client.clock.now()
    await asyncio.gather(
        *(
            client.complete(
                "PUT",
                f"{here}/virtualNetworkPeerings/p",
                {"properties": {"remoteVirtualNetwork": {"id": there}}},
            )
            for here, there in ((NETWORK, other), (other, NETWORK))
        )
    )
    assert decided(client) == ["retry"] * 2
    assert 10 < client.clock.now() - began < 25


@pytest.mark.parametrize("status", [409, 503])
@pytest.mark.parametrize("spelling", ["/{id}", "(appId='{appId}')"])
async def test_each_colliding_add_password_mints_exactly_one_secret(status, spelling):
    for client, minted in ((busy(), 1), (busy(BusyParent()), 3)):
        client.busy.graph_status = status
        application = client.azure.service(GraphApplications).create({})
        path = spelling.format(**application)
        if minted == 3:
            client.busy.occupy(application["id"], 5)
            client.busy.occupy(application["appId"], 5)
        url = f"{V1}/applications{path}/addPassword"
        replies = await asyncio.gather(*(client.send("POST", url, {}) for _ in range(3)))
        assert sum(reply.ok for reply in replies) == minted
        assert len(application["passwordCredentials"]) == minted


async def test_no_lookup_is_made_to_find_a_queue():
    client = busy(BusyParent())
    application = client.azure.service(GraphApplications).create({})
    client.azure.resources.put(f"{SITES}/a", ON_PLAN)
    await client.send("POST", f"{V1}/applications(appId='{application['appId']}')/addPassword", {})
    await client.send("DELETE", f"{SITES}/a")
    assert [call.method for call, _ in client.azure.calls] == ["POST", "DELETE"]


@pytest.mark.parametrize(
    ("method", "url", "status", "code", "message"),
    [
        ("PUT", SUBNET, 409, "InUseSubnetCannotBeUpdated", "In use."),
        ("PUT", SUBNET, 429, "TooManyRequests", "Throttled."),
        ("PUT", SUBNET, 400, "ReferencedResourceNotProvisioned", "Resource is in Failed state."),
        ("PUT", f"{ACCOUNT}/deployments/d", 409, "RequestConflict", "The name is taken."),
        ("PUT", f"{SITES}/a", 429, "429", "The quota is used up."),
        ("POST", f"{V1}/applications/a/addPassword", 503, "ServiceUnavailable", "Try again."),
    ],
)
async def test_any_other_error_comes_back_at_once_and_unchanged(method, url, status, code, message):
    client = Harness(BusyParent())
    always(client, method, status, code, message)
    reply = await at_once(client, method, url, ON_PLAN)
    assert (reply.status, reply.error.message, decided(client)) == (status, message, [])


async def test_a_write_is_not_resent_once_a_later_write_to_its_target_has_arrived():
    client = busy(BusyParent(), latency=0)
    client.busy.occupy(NETWORK, 10)
    first, second = await asyncio.gather(
        client.complete("PUT", SUBNET, {"properties": {"n": 1}}),
        later(client, 0.5, client.complete("PUT", SUBNET, {"properties": {"n": 2}})),
    )
    assert "a later write to the same resource" in first.error.message
    assert second.error is None
    assert [w.get("/properties/n") for w in client.azure.writes].count(1) == 1


@pytest.mark.parametrize("body", [WHOLE, {"properties": {}}])
@pytest.mark.parametrize("headers", [{}, {"If-Match": "*"}])
async def test_a_whole_network_is_neither_held_nor_resent_past_a_new_subnet(body, headers):
    client = busy(BusyParent(), latency=0)
    await client.send("PUT", SUBNET, {})
    reply = await at_once(client, "PUT", NETWORK, body, headers)
    assert reply.error.code == "AnotherOperationInProgress"
    assert "could undo another write" in reply.error.message
    client.clock.advance(60)
    assert (await client.send("GET", SUBNET)).ok


async def test_a_whole_network_with_if_match_waits_and_azure_then_guards_the_subnet():
    client = busy(BusyParent())
    await client.complete("PUT", NETWORK, WHOLE)
    etag = (await client.send("GET", NETWORK)).text("/etag")
    await client.send("PUT", SUBNET, {})
    assert (await client.send("PUT", NETWORK, WHOLE, {"If-Match": etag})).status == 412
    assert decided(client) == ["retry"]
    assert (await client.send("GET", SUBNET)).ok


async def test_a_patch_of_tags_waits_for_a_subnet_which_does_not_wait_for_a_whole_network():
    client = busy(BusyParent())
    await client.send("PUT", NETWORK, WHOLE)
    assert "could undo another write" in (await client.send("PUT", SUBNET, {})).error.message
    client = busy(BusyParent())
    await client.send("DELETE", SUBNET)
    client.busy.occupy(NETWORK, 5)
    assert (await client.complete("PATCH", NETWORK, {"tags": {}})).error is None


@pytest.mark.parametrize(
    ("body", "resent"),
    [
        ({"displayName": "x"}, True),
        ({"web": {"redirectUris": ["a", "b"]}}, True),
        ({"web": {"redirectUris": ["b"]}}, False),
        ({"web": {"redirectUris": None}}, False),
        (b"{not json", False),
    ],
)
async def test_a_graph_patch_is_resent_only_if_it_removes_no_entry(body, resent):
    client = busy(BusyParent())
    application = client.azure.service(GraphApplications).create({"web": {"redirectUris": ["a"]}})
    client.busy.occupy(application["id"], 5)
    assert (await client.send("PATCH", f"{V1}/applications/{application['id']}", body)).ok == resent


async def test_observe_mode_records_but_neither_queues_nor_resends():
    client = busy(BusyParent(), observe=True)
    assert len(await in_parallel(client, "PUT", f"{NETWORK}/subnets", {}, count=2)) == 1
    assert decided(client) == ["retry"]
    assert not any(record["applied"] for record in client.decisions)


async def test_a_user_can_add_a_family():
    rule = configured(
        BusyParent,
        """
        [[families]]
        name = "widgets"
        types = ["contoso.things/GADGETS"]
        parent = "Contoso.Things/Widgets"
        parent_from = ["/properties/links/*/id"]
        codes = ["widgetbusy"]
        wait_first = ["*"]
        """,
    )
    client = busy(rule)
    script(client, "PUT", Response.of_error(409, "WidgetBusy", "Busy."))
    body = {"properties": {"links": [7, {"id": f"{PROVIDERS}/Contoso.Things/widgets/w/parts/p"}]}}
    assert await in_parallel(client, "PUT", f"{PROVIDERS}/Contoso.Things/gadgets", body, 2) == []
    assert decided(client) == ["queue", "retry"]


@pytest.mark.parametrize(
    "toml",
    [
        'skip_families = ["Virtual-Network"]',
        'families = [{name = "virtual-network", types = ["A.B/c"], codes = ["Busy"]}]',
    ],
)
async def test_a_user_can_skip_or_replace_a_family(toml):
    client = busy(configured(BusyParent, toml))
    assert len(await in_parallel(client, "PUT", f"{NETWORK}/subnets", {})) == 4


@pytest.mark.parametrize(
    ("toml", "said"),
    [
        ("budget = -1", "budget is a number of seconds"),
        ("budget = nan", "budget is a number of seconds"),
        ('skip_families = ["vnet"]', "virtual-network"),
        ('families = [{name = "x", types = ["A.B/c"]}]', "codes"),
        ('families = [{name = "x", types = ["A.B/c"], codes = []}]', "codes needs"),
        ('families = [{name = "x", types = ["groups"], codes = ["B"]}]', 'service = "graph"'),
        ('families = [{name = "x", types = ["A.B/c"], code = ["B"]}]', "Did you mean 'codes'"),
        ('families = [{name="x", types=["A.B/c"], codes=["B"], methods=["GET"]}]', "methods"),
        ('families = [{name="x", types=["A.B/c"], codes=["B"], collections=["/a"]}]', "parent"),
        ('families = [{name="x", types=["A.B/c"], codes=["B"], parent_from=["a"]}]', "Pointer"),
    ],
)
def test_a_bad_setting_says_what_to_fix(toml, said):
    with pytest.raises(SettingsError, match=said):
        configured(BusyParent, toml)
