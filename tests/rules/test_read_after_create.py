import asyncio

import pytest

from armproxy import Response
from armproxy.errors import SettingsError
from armproxy.simulator import OBJECT_ID, SUBSCRIPTION
from armproxy.simulator.services.graph_directory import GraphDirectory
from armproxy.simulator.services.replication import Replication
from armproxy.testing import GROUP, Harness, LostError
from armproxy_rules.replication import PrincipalLag, ReadAfterCreate
from tests.rules.faults import (
    BETA,
    NETWORK,
    READER,
    STRANGER,
    V1,
    always,
    assignment,
    at_once,
    configured,
    decided,
    script,
)

NEW_GROUP = f"/subscriptions/{SUBSCRIPTION}/resourceGroups/new"
WIDGET = f"{NEW_GROUP}/providers/Contoso.Things/widgets/w"
SUBNET = f"{NETWORK}/subnets/a"
GONE = Response.of_error(404, "ResourceNotFound", "Gone.")


def lagging(*rules, lag=20):
    client = Harness(*rules)
    client.azure.service(Replication).lag = lag
    return client


@pytest.fixture(params=["alone", "with principal-lag"])
def client(request):
    return lagging(ReadAfterCreate(), *([] if request.param == "alone" else [PrincipalLag()]))


async def create(client, collection, body=None):
    return (await client.send("POST", f"{V1}/{collection}", body or {"displayName": "x"})).json


async def add_member(client, collection="users"):
    directory = client.azure.service(GraphDirectory)
    group = directory.add("groups", {})["id"]
    member = directory.add(collection, {} if collection == "users" else {"appId": STRANGER})["id"]
    link = {"@odata.id": f"{V1}/directoryObjects/{member}"}
    assert (await client.send("POST", f"{BETA}/groups/{group}/members/$ref", link)).status == 204
    return group, member


def accept(client, status, error=None, body=None):
    """Make the next PUT a long-running one that leaves nothing behind."""
    headers = client.azure.operations.start(client.build("PUT", NETWORK), lambda: error, seconds=30)
    script(client, "PUT", Response.of(status, body, headers))
    return headers["Azure-AsyncOperation"]


@pytest.mark.parametrize(
    ("created", "method", "url", "code"),
    [
        (NEW_GROUP, "GET", NEW_GROUP, "ResourceGroupNotFound"),
        (NEW_GROUP, "HEAD", NEW_GROUP.upper(), "ResourceGroupNotFound"),
        (NEW_GROUP, "GET", f"{NEW_GROUP}/resources", "ResourceGroupNotFound"),
        (NEW_GROUP, "PUT", WIDGET, "ResourceGroupNotFound"),
        (NEW_GROUP, "DELETE", NEW_GROUP, "ResourceGroupNotFound"),
        (NETWORK, "GET", NETWORK, "ResourceNotFound"),
        (NETWORK, "PATCH", NETWORK, "ResourceNotFound"),
        (NETWORK, "POST", f"{NETWORK}/listKeys", "ResourceNotFound"),
        (NETWORK, "PUT", SUBNET, "ParentResourceNotFound"),
    ],
)
async def test_a_call_that_misses_a_new_resource_is_retried(client, created, method, url, code):
    control = lagging()
    for each in (control, client):
        await each.send("PUT", created, {})
    assert (await control.send(method, url, {})).error.code == code
    assert (await client.send(method, url, {})).ok
    assert set(decided(client)) == {"retry"}


async def test_one_good_read_does_not_end_the_watch(client):
    await client.send("PUT", NETWORK, {})
    await client.send("GET", NETWORK)
    script(client, "GET", GONE)
    assert (await client.send("GET", NETWORK)).ok


async def test_a_read_before_a_create_is_never_delayed_even_under_a_new_parent():
    client = Harness(ReadAfterCreate())
    await client.send("PUT", NEW_GROUP, {})
    await client.send("PUT", NETWORK, {})
    for url in (WIDGET, f"{WIDGET}/parts/p", SUBNET, f"{NETWORK}2", f"{NEW_GROUP}2"):
        assert (await at_once(client, "GET", url)).status == 404
    assert decided(client) == []


async def test_a_childs_404_is_retried_when_its_message_names_the_new_ancestor():
    client = Harness(ReadAfterCreate())
    await client.send("PUT", NETWORK, {})
    message = "The Resource 'Microsoft.Network/virtualNetworks/hub' was not found."
    script(client, "PUT", Response.of_error(404, "ResourceNotFound", message))
    assert (await client.send("PUT", SUBNET, {})).ok


@pytest.mark.parametrize("code", ["ResourceNotFound", "ResourceGroupNotFound", "ImageNotFound"])
async def test_a_write_whose_404_is_about_something_else_is_not_resent(code):
    client = Harness(ReadAfterCreate())
    await client.send("PUT", NEW_GROUP, {})
    await client.send("PUT", WIDGET, {})
    always(client, "PUT", 404, code, "The Resource 'other' was not found.")
    await at_once(client, "PUT", WIDGET, {})


async def test_the_client_gets_azures_own_404_and_a_note_and_the_window_caps_its_retries():
    client = lagging(ReadAfterCreate(), lag=9999)
    await client.send("PUT", NEW_GROUP, {})
    began, waits = client.clock.now(), []
    for _ in range(3):
        reply = await client.send("GET", NEW_GROUP)
        waits.append(round(client.clock.now() - began))
        assert (reply.status, reply.error.code) == (404, "ResourceGroupNotFound")
        assert "could not be found. armproxy (read-after-create)" in reply.error.message
    assert waits == [120, 240, 300]
    client.clock.advance(1)
    assert "armproxy" not in (await at_once(client, "GET", NEW_GROUP)).error.message


async def test_another_callers_404_is_not_delayed(client):
    await client.send("PUT", NEW_GROUP, {})
    assert (await at_once(client, "GET", NEW_GROUP, caller=STRANGER)).status == 404


@pytest.mark.parametrize("caller", [OBJECT_ID, STRANGER])
@pytest.mark.parametrize("deleted", [SUBNET, NETWORK, GROUP.upper()])
async def test_it_forgets_a_resource_when_anybody_deletes_it_or_an_ancestor(deleted, caller):
    client = Harness(ReadAfterCreate())
    await client.send("PUT", NETWORK, {})
    await client.send("PUT", SUBNET, {})
    await client.send("DELETE", deleted, caller=caller)
    assert (await at_once(client, "GET", SUBNET)).status == 404


async def test_it_forgets_a_resource_even_if_the_reply_to_its_deletion_is_lost():
    def lose(request, below):
        below(request)
        raise LostError("The connection was reset.")

    client = Harness(ReadAfterCreate())
    await client.send("PUT", NETWORK, {})
    client.azure.intercepts.append(lose)
    assert (await client.send("DELETE", NETWORK)).status == 502
    client.azure.intercepts.clear()
    await at_once(client, "GET", NETWORK)


async def test_a_delete_stops_waiting_for_a_new_resource_when_its_group_is_deleted():
    client = lagging(ReadAfterCreate(), lag=9999)
    await client.send("PUT", NETWORK, {})
    began = client.clock.now()
    deleting = asyncio.create_task(client.send("DELETE", NETWORK))
    await client.clock.alarm(0.5)
    await client.send("DELETE", GROUP)
    assert (await deleting).status == 404
    assert client.clock.now() - began < 2


async def test_a_resource_that_is_created_again_is_new_again(client):
    await client.send("DELETE", NEW_GROUP)
    await client.send("PUT", NEW_GROUP, {})
    assert (await client.send("GET", NEW_GROUP)).ok


async def test_it_forgets_a_child_that_a_later_put_of_its_parent_may_have_removed():
    client = Harness(ReadAfterCreate())
    for url in (NETWORK, SUBNET, NETWORK):
        await client.send("PUT", url, {})
    client.azure.resources.delete(SUBNET)
    await at_once(client, "GET", SUBNET)


@pytest.mark.parametrize("status", [201, 202])
async def test_it_forgets_a_resource_whose_creation_fails_later(status):
    client = Harness(ReadAfterCreate())
    accept(client, status, {"code": "SkuNotAvailable", "message": "No."})
    assert (await client.complete("PUT", NETWORK, {})).error
    await at_once(client, "GET", NETWORK)


@pytest.mark.parametrize(
    "reply",
    [
        Response.of_error(400, "InvalidSku", "No."),
        Response.of(201, {"properties": {"provisioningState": "Failed"}}),
    ],
)
async def test_a_creation_that_fails_at_once_is_not_remembered(reply):
    client = Harness(ReadAfterCreate())
    script(client, "PUT", reply)
    await client.send("PUT", NETWORK, {})
    await at_once(client, "GET", NETWORK)


async def test_after_a_202_a_resource_is_new_from_the_end_of_its_operation():
    client = Harness(ReadAfterCreate())
    status_url = accept(client, 202)
    await client.send("PUT", NETWORK, {})
    client.clock.advance(1000)
    await client.send("GET", status_url)
    client.azure.resources.put(NETWORK, {})
    script(client, "GET", GONE)
    assert (await client.send("GET", NETWORK)).ok


async def test_a_deletion_during_a_creation_still_counts_when_the_creation_ends():
    client = Harness(ReadAfterCreate())
    status_url = accept(client, 202)
    await client.send("PUT", NETWORK, {})
    await client.send("DELETE", GROUP)
    client.clock.advance(60)
    assert (await client.send("GET", status_url)).text("/status") == "Succeeded"
    await at_once(client, "GET", NETWORK)


@pytest.mark.parametrize(
    ("collection", "method", "path"),
    [
        ("applications", "GET", "applications/{id}"),
        ("applications", "GET", "applications(appId='{appId}')"),
        ("applications", "PATCH", "applications/{id}"),
        ("applications", "POST", "applications/{id}/addPassword"),
        ("applications", "GET", "applications/{id}/owners"),
        ("applications", "DELETE", "applications/{id}"),
        ("groups", "GET", "directoryObjects/{id}"),
        ("users", "GET", "users/{id}"),
    ],
)
async def test_a_graph_object_whose_id_came_in_the_reply_is_waited_for(
    client, collection, method, path
):
    for each, status in ((lagging(), {404}), (client, {200, 204})):
        url = f"{BETA}/" + path.format(**await create(each, collection))
        assert (await each.send(method, url, {})).status in status


@pytest.mark.parametrize(("limited", "status"), [(True, 403), (False, 400)])
async def test_a_service_principal_waits_for_its_new_application(client, limited, status):
    for each, expected in ((lagging(), status), (client, 201)):
        each.azure.service(GraphDirectory).owns_applications_only = limited
        body = {"appId": (await create(each, "applications"))["appId"]}
        assert (await each.send("POST", f"{V1}/servicePrincipals", body)).status == expected


async def test_a_real_denial_of_a_service_principal_is_not_delayed(client):
    application = await create(client, "applications")
    for wrong in (STRANGER, application["id"]):
        await at_once(client, "POST", f"{V1}/servicePrincipals", {"appId": wrong})
    always(client, "POST", 403, "Authorization_RequestDenied", "Insufficient privileges.")
    await at_once(client, "POST", f"{V1}/servicePrincipals", {"appId": application["appId"]})


async def test_a_search_by_id_waits_for_a_new_object_of_that_collection_only(client):
    application = await create(client, "applications")
    search = f"?$filter=appId%20eq%20'{application['appId']}'"
    assert (await at_once(client, "GET", f"{V1}/servicePrincipals{search}")).json["value"] == []
    await at_once(client, "GET", f"{V1}/applications?$filter=displayName%20eq%20'x'")
    assert len((await client.send("GET", f"{V1}/applications{search}")).json["value"]) == 1


async def test_other_404s_of_a_new_graph_object_are_not_delayed():
    client = Harness(ReadAfterCreate())
    group = (await create(client, "groups"))["id"]
    await at_once(client, "GET", f"{V1}/users/{group}")
    await at_once(client, "GET", f"{V1}/groups/{group}/members/{STRANGER}")
    link = {"@odata.id": f"{V1}/directoryObjects/{STRANGER}"}
    await at_once(client, "POST", f"{V1}/groups/{group}/members/$ref", link)
    always(client, "GET", 404, "MailboxNotEnabledForRESTAPI")
    await at_once(client, "GET", f"{V1}/groups/{group}?$select=allowExternalSenders")


async def test_deleting_an_application_ends_the_wait_for_it_and_its_service_principal():
    client = Harness(ReadAfterCreate())
    application = await create(client, "applications")
    principal = await create(client, "servicePrincipals", {"appId": application["appId"]})
    await client.send("DELETE", f"{V1}/applications/{application['id']}")
    always(client, "GET", 404, "Request_ResourceNotFound")
    await at_once(client, "GET", f"{V1}/applications(appId='{application['appId']}')")
    await at_once(client, "GET", f"{V1}/servicePrincipals/{principal['id']}")


async def test_an_object_created_below_another_is_waited_for_until_that_one_is_deleted():
    client, parent = Harness(ReadAfterCreate()), f"{V1}/applications/{STRANGER}"
    script(client, "POST", Response.of(201, {"id": "Ab_c"}))
    await client.send("POST", f"{parent}/federatedIdentityCredentials", {})
    missing = Response.of_error(404, "Request_ResourceNotFound", "No.")
    script(client, "GET", missing, Response.of(200, {}))
    assert (await client.send("GET", f"{parent}/federatedIdentityCredentials/Ab_c")).ok
    await client.send("DELETE", parent)
    await at_once(client, "GET", f"{parent}/federatedIdentityCredentials/Ab_c")


async def test_adding_a_member_waits_for_a_new_user(client):
    for each, status in ((lagging(), 404), (client, 204)):
        group = each.azure.service(GraphDirectory).add("groups", {})["id"]
        link = {"@odata.id": f"{V1}/directoryObjects/{(await create(each, 'users'))['id']}"}
        assert (await each.send("POST", f"{V1}/groups/{group}/members/$ref", link)).status == status


@pytest.mark.parametrize("base", [V1, BETA])
@pytest.mark.parametrize("read", ["", "?$select=id", "?$filter=id%20eq%20'{}'", "/{}/$ref"])
async def test_a_read_is_repeated_until_the_new_member_shows(client, base, read):
    for each, shows in ((lagging(), False), (client, True)):
        group, member = await add_member(each)
        reply = await each.send("GET", f"{base}/groups/{group}/members{read.format(member)}")
        assert (reply.ok and member.encode() in reply.body) == shows


async def test_members_bound_at_creation_are_waited_for():
    client = Harness(ReadAfterCreate())
    bound = {"members@odata.bind": [f"{V1}/directoryObjects/{OBJECT_ID}"]}
    group = await create(client, "groups", bound)
    script(client, "GET", Response.of(200, {"value": []}))
    assert (await client.send("GET", f"{BETA}/groups/{group['id']}/members")).json["value"]


@pytest.mark.parametrize(
    ("read", "body"),
    [
        ("?$filter=displayName%20eq%20'x'", {"value": []}),
        (f"?$filter=id%20eq%20'{STRANGER}'", {"value": []}),
        ("/microsoft.graph.group", {"value": []}),
        ("?$skiptoken=2", {"value": []}),
        ("?$select=mail", {"value": [{"mail": "x"}]}),
        ("?$top=1", {"value": [{"id": STRANGER}], "@odata.nextLink": "https://next"}),
    ],
)
async def test_a_listing_that_need_not_hold_the_member_is_not_delayed(client, read, body):
    group, _ = await add_member(client)
    script(client, "GET", Response.of(200, body))
    await at_once(client, "GET", f"{BETA}/groups/{group}/members{read}")


async def test_v1_is_not_asked_again_for_a_service_principal_that_it_never_lists(client):
    group, _ = await add_member(client, "servicePrincipals")
    assert (await at_once(client, "GET", f"{V1}/groups/{group}/members")).json["value"] == []


@pytest.mark.parametrize("removal", ["groups/{0}/members/{1}/$ref", "users/{1}", "groups/{0}"])
async def test_a_removed_member_is_not_waited_for(removal):
    client = Harness(ReadAfterCreate())
    group, member = await add_member(client)
    await client.send("DELETE", f"{V1}/{removal.format(group, member)}")
    await at_once(client, "GET", f"{BETA}/groups/{group}/members")
    await at_once(client, "GET", f"{BETA}/groups/{group}/members/{member}")


async def test_a_member_that_never_shows_is_not_invented():
    client = lagging(ReadAfterCreate(), lag=9999)
    group, _ = await add_member(client)
    assert (await client.send("GET", f"{BETA}/groups/{group}/members")).json == {"value": []}
    assert decided(client)[-1] == "note"


async def test_an_assignment_waits_for_its_new_custom_role():
    client = Harness(ReadAfterCreate())
    script(
        client,
        "PUT",
        Response.of(201, {}),
        Response.of_error(400, "RoleDefinitionDoesNotExist", ""),
    )
    await client.send("PUT", READER, {})
    assert (await client.send(*assignment(STRANGER))).ok


async def test_a_user_can_add_a_dependent_write_and_a_relation_and_skip_a_type():
    toml = """
        relations = ["servicePrincipals/owners"]
        skip_types = ["microsoft.network/*"]
        [[dependents]]
        types = ["Contoso.Things/widgets"]
        codes = ["BadLink"]
        references = ["/properties/links/*"]
    """
    client = lagging(configured(ReadAfterCreate, toml))
    await client.send("PUT", NETWORK, {})
    await at_once(client, "GET", NETWORK)
    script(client, "PUT", Response.of_error(400, "BadLink", "No."))
    widget = f"{GROUP}/providers/Contoso.Things/widgets/w"
    assert (await client.send("PUT", widget, {"properties": {"links": [NETWORK.upper()]}})).ok
    owners = f"{BETA}/servicePrincipals/{OBJECT_ID}/owners"
    await client.send("POST", f"{owners}/$ref", {"@odata.id": f"{V1}/users/{OBJECT_ID}"})
    assert (await client.send("GET", owners)).json["value"]


@pytest.mark.parametrize(
    ("toml", "said"),
    [
        ("window = 86400", "window is a number of seconds"),
        ('relations = ["members"]', "groups/members"),
        ('dependents = [{types = ["A.B/c"], codes = ["X"], references = []}]', "references"),
    ],
)
def test_a_bad_setting_says_what_to_fix(toml, said):
    with pytest.raises(SettingsError, match=said):
        configured(ReadAfterCreate, toml)


@pytest.mark.parametrize(
    ("child", "delay", "headers", "status"),
    [
        (SUBNET, 0, {}, 404),
        (SUBNET, 0.5, {}, 404),
        (SUBNET, 0, {"If-Match": '"etag"'}, 200),
        (f"{NETWORK}-2/subnets/a", 0, {}, 200),
    ],
)
async def test_a_network_is_not_resent_past_a_write_of_its_subnet(child, delay, headers, status):
    client = Harness(ReadAfterCreate())
    await client.complete("PUT", GROUP, {"location": "westus2"})
    replies = [Response.of_error(404, "ResourceGroupNotFound", "Group 'rg' could not be found.")]
    client.azure.intercepts.append(
        lambda request, below: (
            replies.pop() if replies and request.path == NETWORK else Response.of(200, {})
        )
    )
    client.latency = 0.1

    async def write_child():
        await client.clock.alarm(delay)
        await client.send("PUT", child, {})

    body = {"properties": {"subnets": []}}
    _, reply = await asyncio.gather(write_child(), client.send("PUT", NETWORK, body, headers))
    assert reply.status == status
    assert (b"could undo a" in reply.body) is (status == 404)
