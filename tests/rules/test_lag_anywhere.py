"""read-after-create beyond plain 404s, each case beside its nearest permanent error."""

import asyncio

import pytest

from armproxy import Response
from armproxy.operations.follower import Follower
from armproxy.simulator import SUBSCRIPTION, token_for
from armproxy.simulator.services.graph_directory import GraphDirectory
from armproxy.simulator.services.replication import Replication
from armproxy.testing import GROUP, Harness, default_rules
from armproxy_rules.replication import ReadAfterCreate
from tests.rules.faults import (
    NETWORK,
    STRANGER,
    V1,
    always,
    assignment,
    at_once,
    configured,
    decided,
    script,
)
from tests.services.api_management import ApiImports
from tests.services.management_groups import ManagementGroups
from tests.services.policy_definitions import PolicyDefinitions

GROUPS = "/providers/Microsoft.Management/managementGroups"
PLATFORM = f"{GROUPS}/platform"
AUTHORIZATION = "providers/Microsoft.Authorization"
POLICY = f"/subscriptions/{SUBSCRIPTION}/{AUTHORIZATION}"
SERVICE = f"{GROUP}/providers/Microsoft.ApiManagement/service/s"
API = f"{SERVICE}/apis/orders"
WIDGET = f"{GROUP}/providers/Contoso.Things/widgets/w"
FACTORY = f"{GROUP}/providers/Contoso.Things/factories/main"
INVALID = {"code": "ValidationError", "message": "The document is not valid OpenAPI."}


def tenant(*rules):
    client = Harness(*rules)
    client.azure.service(ManagementGroups).access_lag = 300
    client.azure.service(PolicyDefinitions).checks_references = True
    client.azure.service(ApiImports).seconds = 400
    client.azure.resources.put(SERVICE, {})
    return client


@pytest.fixture(params=["alone", "with all rules"])
def client(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tenant(*([ReadAfterCreate()] if request.param == "alone" else default_rules()))


@pytest.mark.parametrize(
    "call",
    [
        ("GET", PLATFORM),
        ("GET", f"{PLATFORM}/{AUTHORIZATION}/policyDefinitions"),
        ("PUT", f"{PLATFORM}/{AUTHORIZATION}/policyDefinitions/d", {}),
        assignment(STRANGER, PLATFORM),
    ],
)
async def test_a_new_management_group_is_waited_for_until_it_admits_its_creator(client, call):
    control = tenant()
    for each in (control, client):
        await each.complete("PUT", PLATFORM, {})
    assert (await control.send(*call)).status == 403
    assert (await client.send(*call)).ok


async def test_a_403_before_the_creation_on_another_group_or_for_another_caller_comes_at_once(
    client,
):
    assert (await at_once(client, "GET", PLATFORM)).status == 403
    await client.complete("PUT", PLATFORM, {})
    assert (await at_once(client, "GET", f"{PLATFORM}-2")).status == 403
    assert (await at_once(client, "GET", PLATFORM, caller=STRANGER)).status == 403
    assert (await client.send("GET", PLATFORM)).ok


async def test_a_403_on_a_management_group_that_was_only_updated_comes_at_once(client):
    client.azure.resources.put(PLATFORM, {})
    await client.send("GET", PLATFORM)
    await client.send("PUT", PLATFORM, {})
    always(client, "PUT", 403, "AuthorizationFailed")
    await at_once(client, *assignment(STRANGER, PLATFORM))


async def test_a_403_on_a_new_management_group_that_was_deleted_comes_at_once(client):
    await client.complete("PUT", PLATFORM, {})
    assert (await client.send("DELETE", PLATFORM)).ok
    assert (await at_once(client, "GET", PLATFORM)).status == 403


async def test_the_wait_for_a_management_group_ends_with_its_budget_and_its_window():
    toml = "management_group_budget = 50\nmanagement_group_window = 80"
    client = tenant(configured(ReadAfterCreate, toml))
    await client.complete("PUT", PLATFORM, {})
    began = client.clock.now()
    for waited in (50, 80):
        assert "The management group is" in (await client.send("GET", PLATFORM)).error.message
        assert client.clock.now() - began == pytest.approx(waited)
    client.clock.advance(1)
    await at_once(client, "GET", PLATFORM)


LINKED = "It has permission on scope '{}'; however, not on the linked scope(s) '{}'."


@pytest.mark.parametrize(
    ("url", "status", "code", "message", "waits"),
    [
        (WIDGET, 403, "LinkedAuthorizationFailed", LINKED.format(WIDGET, PLATFORM), True),
        (PLATFORM, 403, "LinkedAuthorizationFailed", LINKED.format(PLATFORM, GROUP), False),
        (PLATFORM, 403, "RequestDisallowedByPolicy", "No.", False),
        (PLATFORM, 400, "Invalid", "It is out of scope. The hierarchy may have changed.", True),
        (f"{PLATFORM}-2", 400, "Invalid", "It is out of scope. See the hierarchy.", False),
        (PLATFORM, 400, "InvalidPolicyParameters", "No.", False),
    ],
)
async def test_only_a_refusal_at_the_new_management_group_is_waited_for(
    client, url, status, code, message, waits
):
    await client.complete("PUT", PLATFORM, {})
    script(client, "PUT", Response.of_error(status, code, message), Response.of(201, {}))
    reply = await client.send("PUT", f"{url}/{AUTHORIZATION}/policyAssignments/a", {})
    assert reply.ok == waits


async def test_a_missing_right_is_not_waited_for_although_the_vault_and_its_group_are_new(client):
    vault = f"{GROUP}/providers/Microsoft.KeyVault/vaults/v"
    for url in (GROUP, vault):
        await client.send("PUT", url, {})
    call = assignment(STRANGER, vault)
    message = (
        "The client does not have authorization to perform action "
        f"'Microsoft.Authorization/roleAssignments/write' over scope '{call[1]}'."
    )
    always(client, "PUT", 403, "AuthorizationFailed", message)
    assert (await at_once(client, *call)).status == 403


async def test_there_is_no_404_while_a_create_runs(client):
    control = tenant()
    for each in (control, client):
        assert (await each.send("PUT", API, {})).status == 202
    assert (await control.send("GET", API)).status == 404
    assert (await client.send("GET", API)).text("/name") == "orders"
    assert len(client.azure.writes) == 1


async def test_lag_after_a_long_create_is_waited_for_too(client):
    await client.send("PUT", API, {})
    ends = client.clock.now() + 460
    client.azure.intercepts.append(
        lambda request, below: (
            Response.of_error(404, "ResourceNotFound", "No.")
            if client.clock.now() < ends and "asyncid" not in request.query
            else below(request)
        )
    )
    assert (await client.send("GET", API)).ok


async def test_a_child_waits_for_the_create_too(client):
    await client.send("PUT", API, {})
    assert (await client.send("PUT", f"{API}/operations/list", {})).ok


async def test_a_deletion_is_not_resent_over_a_create_that_may_be_another_clients(client):
    await client.send("PUT", API, {})
    script(client, "DELETE", Response.of_error(404, "ResourceNotFound", "No."))
    reply = await client.send("DELETE", API)
    assert reply.status == 404
    assert "not sent again: it could undo another write" in reply.error.message


async def test_only_the_creators_read_of_that_resource_waits_for_a_create(client):
    await client.send("PUT", API, {})
    await at_once(client, "GET", API, caller=STRANGER)
    await at_once(client, "GET", f"{API}2")


async def test_a_read_stops_waiting_for_a_create_whose_group_is_deleted(client):
    await client.send("PUT", API, {})
    began = client.clock.now()
    reading = asyncio.create_task(client.send("GET", API))
    await client.clock.alarm(0.5)
    await client.send("DELETE", GROUP)
    assert (await reading).status == 404
    assert client.clock.now() - began < 2


@pytest.mark.parametrize("seen_by_the_proxy_first", [False, True])
async def test_the_client_gets_the_error_of_a_failed_create_once_and_then_the_404(
    client, seen_by_the_proxy_first
):
    client.azure.service(ApiImports).error = INVALID
    await client.send("PUT", API, {})
    if seen_by_the_proxy_first:
        client.clock.advance(400)
        await client.finish()
    reply = await client.send("GET", API)
    assert (reply.status, reply.error.code) == (400, INVALID["code"])
    assert reply.error.message == INVALID["message"]
    await client.finish()
    assert [record["outcome"] for record in client.events("operation")] == ["failed"]
    assert (await at_once(client, "GET", API)).status == 404


async def test_no_client_gets_a_failure_that_the_proxys_own_credential_read(client):
    client.azure.service(ApiImports).error = INVALID
    await client.send("PUT", API, {})
    client.clock.advance(4000)

    async def own_token(host):
        return token_for(client.clock.now() + 60, "the-proxy")

    async def send(request):
        return client.azure.handle(request)

    await Follower(client.engine.tracker, send, client.clock, own_token).finish(0)
    await client.finish()
    assert [record["outcome"] for record in client.events("operation")] == ["failed"]
    assert (await client.send("GET", API)).status == 404


async def test_the_404_after_a_failure_that_the_client_saw_comes_at_once(client):
    client.azure.service(ApiImports).error = INVALID
    assert (await client.complete("PUT", API, {})).error.code == INVALID["code"]
    assert (await at_once(client, "GET", API)).status == 404
    assert decided(client) == []


async def test_a_failure_that_nobody_came_for_does_not_fail_a_later_read(client):
    client.azure.service(ApiImports).error = INVALID
    await client.send("PUT", API, {})
    client.clock.advance(400)
    await client.finish()
    client.clock.advance(61)
    assert (await at_once(client, "GET", API)).status == 404


async def test_a_create_that_cannot_be_polled_gets_the_ordinary_budget(client):
    await client.send("PUT", API, {})
    always(client, "GET", 404, "ResourceNotFound")
    began = client.clock.now()
    assert (await client.send("GET", API)).status == 404
    assert client.clock.now() - began == pytest.approx(120)


def members(*ids):
    return {"policyDefinitions": [{"policyDefinitionId": each} for each in ids]}


@pytest.mark.parametrize(
    ("definition", "user"),
    [
        ("policyDefinitions/d", "policyAssignments/a"),
        ("policyDefinitions/d", "policySetDefinitions/s"),
        ("policySetDefinitions/d", "policyAssignments/a"),
    ],
)
async def test_a_new_policy_definition_is_waited_for_and_a_wrong_one_is_not(
    client, definition, user
):
    def using(wanted):
        body = members(wanted) if "Set" in user else {"policyDefinitionId": wanted}
        return "PUT", f"{POLICY}/{user}", {"properties": body}

    control = tenant()
    for each in (control, client):
        each.azure.service(Replication).lag = 20
        each.azure.resources.put(f"{POLICY}/policyDefinitions/old", {})
        body = {"properties": members(f"{POLICY}/policyDefinitions/old")}
        assert (await each.send("PUT", f"{POLICY}/{definition}", body)).ok
    assert (await control.send(*using(f"{POLICY}/{definition}"))).status == 400
    assert (await at_once(client, *using(f"{POLICY}/{definition}-typo"))).status == 400
    assert (await client.send(*using(f"{POLICY}/{definition}"))).ok


async def test_a_new_role_is_waited_for_under_its_id_at_another_scope(client):
    role = f"{AUTHORIZATION}/roleDefinitions/{STRANGER}"
    call = assignment(STRANGER, role=f"/subscriptions/{SUBSCRIPTION}/{role}")
    control = tenant()
    for each in (control, client):
        each.azure.service(Replication).lag = 20
        each.azure.resources.put(PLATFORM, {})
        await each.send("PUT", f"{PLATFORM}/{role}", {})
    assert (await control.send(*call)).error.code == "RoleDefinitionDoesNotExist"
    assert (await client.send(*call)).ok


@pytest.mark.parametrize(
    ("status", "code", "message", "waits"),
    [
        (400, "BadLink", "Resource {new} referenced by resource {own} was not found.", True),
        (400, "BadLink", "Resource {wrong} referenced by resource {new} was not found.", False),
        (400, "BadLink", "Resource {new}/lines/typo was not found.", False),
        (400, "BadLink", "'{new}' does not exist. '{wrong}' does not exist.", False),
        (400, "Nested", 'It failed: {{\\"message\\":\\"\'{new}\' was not found.\\"}}', True),
        (404, "NotFound", "Cannot find factory with name main.", True),
        (400, "SecretNotFound", "Secret 'main' is not found in the factory.", False),
        (404, "NotFound", "Cannot find queue with name main.", False),
        (404, "NotFound", "The Resource 'Contoso.Things/factories/main' was not found.", True),
        (409, "FactoryNotFound", "The link to {new} is broken.", True),
        (409, "FactoryNotFound", "The link to {wrong} is broken.", False),
        (409, "FactoryNotFound", "The link is broken.", False),
        (400, "KeyNotFound", "Key 'k' was not found in factory '{new}'.", False),
        (400, "KeyNotFound", "Key 'k' of the factory '{new}' was not found.", False),
        (400, "BadRequest", "Could not find a key in factory '{new}'.", False),
        (409, "QuotaExceeded", "The factory '{new}' has no room left.", False),
        (412, "PreconditionFailed", "The ETag of '{new}' does not match.", False),
        (403, "AuthorizationFailed", "No access over scope '{new}'.", False),
        (500, "InternalError", "Resource {new} was not found.", False),
    ],
)
async def test_a_write_to_any_provider_waits_only_if_all_that_it_lacks_is_new(
    client, status, code, message, waits
):
    wrong = f"{FACTORY}-typo"
    await client.send("PUT", FACTORY, {})
    said = message.format(new=FACTORY, wrong=wrong, own=WIDGET)
    script(client, "PUT", Response.of_error(status, code, said))
    body = {"properties": {"links": {FACTORY.upper(): {}}, "spare": wrong}}
    assert (await client.send("PUT", WIDGET, body)).ok == waits
    assert ("retry" in decided(client)) == waits


async def test_the_read_before_a_childs_create_is_not_delayed_by_a_loosely_worded_404(client):
    await client.send("PUT", FACTORY, {})
    message = "The resource of type 'Contoso.Things/factories' with name 'main' was not found."
    always(client, "GET", 404, "ResourceNotFound", message)
    await at_once(client, "GET", f"{FACTORY}/lines/first")


@pytest.mark.parametrize(("location", "waits"), [("West US 2", True), ("eastus", False)])
async def test_a_new_subnet_in_another_region_is_not_waited_for(client, location, waits):
    subnet = f"{NETWORK}/subnets/a"
    await client.send("PUT", NETWORK, {"location": "westus2"})
    await client.send("PUT", subnet, {})
    message = f"Resource {subnet} was not found. Both resources must be in the same region."
    script(client, "PUT", Response.of_error(400, "InvalidResourceReference", message))
    body = {"location": location, "properties": {"subnet": {"id": subnet}}}
    assert (await client.send("PUT", WIDGET, body)).ok == waits


@pytest.mark.parametrize(("lacks", "explained"), [(FACTORY, True), (f"{FACTORY}-typo", False)])
async def test_an_operation_that_fails_on_a_new_resource_is_explained_and_not_resent(
    client, lacks, explained
):
    await client.send("PUT", FACTORY, {})
    error = {"code": "BadLink", "message": f"Resource '{lacks}' does not exist."}
    headers = client.azure.operations.start(client.build("PUT", WIDGET), lambda: error)
    script(client, "PUT", Response.of(202, None, headers))
    reply = await client.complete("PUT", WIDGET, {"properties": {"factory": lacks}})
    assert ("A second run" in reply.error.message) == explained
    assert "retry" not in decided(client)


async def add_member(client, group, member):
    link = {"@odata.id": f"{V1}/directoryObjects/{member}"}
    return await client.send("POST", f"{V1}/groups/{group}/members/$ref", link)


async def test_a_new_group_that_answers_400_is_waited_for(client):
    for each, status in ((tenant(), 400), (client, 204)):
        replication = each.azure.service(Replication)
        replication.lag, replication.links_answer_400 = 20, True
        user = each.azure.service(GraphDirectory).add("users", {})["id"]
        group = (await each.send("POST", f"{V1}/groups", {})).text("/id")
        assert (await add_member(each, group, user)).status == status


NOT_REPLICATED = "The source resource object or one of the objects being referenced don't exist."


@pytest.mark.parametrize(
    ("new", "message", "status"),
    [
        ("users", NOT_REPLICATED, 204),
        ("neither", NOT_REPLICATED, 400),
        ("groups", "One or more added object references already exist: 'members'.", 400),
    ],
)
async def test_graphs_400_is_waited_for_only_if_an_end_of_the_link_is_new_and_missing(
    client, new, message, status
):
    ids = {}
    for collection in ("groups", "users"):
        creator = client if collection == new else Harness(azure=client.azure)
        ids[collection] = (await creator.send("POST", f"{V1}/{collection}", {})).text("/id")
    script(client, "POST", Response.of_error(400, "Request_BadRequest", message))
    assert (await add_member(client, ids["groups"], ids["users"])).status == status
