import asyncio
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from armproxy import Response, effects, pointer, with_value, without
from armproxy.protocol import catalog
from armproxy.simulator.services.graph_directory import GraphDirectory
from armproxy.simulator.services.role_assignments import RoleAssignments
from armproxy.testing import GROUP, Harness, default_rules, try_rule
from armproxy_rules.already_exists import AlreadyExists
from tests.rules.faults import STRANGER, V1, assignment, decided, script

PROVIDERS = f"{GROUP}/providers/Microsoft"
ACCOUNT = f"{PROVIDERS}.Automation/automationAccounts/a"
SCHEDULE = f"{ACCOUNT}/jobSchedules/dddddddd-0000-4000-8000-000000000001"
WORKSPACE = f"{PROVIDERS}.OperationalInsights/workspaces/w"
SEARCH = f"{WORKSPACE}/savedSearches/s"
SERVER = f"{PROVIDERS}.Sql/servers/s"
BUDGET = f"{PROVIDERS}.Consumption/budgets/b"
WIDGET = f"{GROUP}/providers/Contoso.Widgets/widgets/w"
JOB = {"runbook": {"name": "r"}, "schedule": {"name": "s"}, "parameters": {"a": "canary"}}
ENTRA_ONLY = {"administrators": {"azureADOnlyAuthentication": True}}
TERRAFORM = {"User-Agent": "HashiCorp Terraform/1.15.5 terraform-provider-azurerm/4.74.0"}
EXISTS = Response.of_error(409, "Conflict", "It already exists.")


@pytest.fixture
def proxy():
    proxy = Harness(*default_rules())
    for parent in (ACCOUNT, WORKSPACE):
        proxy.azure.resources.put(parent, {})
    yield proxy
    assert proxy.events("rule_error") == []
    assert "canary" not in json.dumps(proxy.records)


async def twice(proxy, url, first, second=None, **top):
    assert (await proxy.send("PUT", url, {"properties": first})).ok
    return await proxy.send("PUT", url, {"properties": second or first, **top}, TERRAFORM)


@pytest.mark.parametrize(
    ("url", "properties"), [(SCHEDULE, JOB), (SEARCH, {"query": "q"}), (SERVER, ENTRA_ONLY)]
)
async def test_a_repeat_succeeds_after_azure_has_refused_it(proxy, url, properties):
    reply = await twice(proxy, url, properties)
    assert (reply.ok, reply.json) == (True, proxy.azure.resources.get(url))
    assert reply.status in effects.accepted_statuses(proxy.build("PUT", url).type)
    assert [reply.ok for call, reply in proxy.azure.calls if call.is_write] == [True, False]


@pytest.mark.parametrize(
    ("url", "first", "second", "said"),
    [
        (SCHEDULE, JOB, JOB | {"parameters": {"a": "b"}}, "this write in: parameters/a."),
        (SCHEDULE, JOB, JOB | {"parameters": {}}, "this write in: parameters/a."),
        (SCHEDULE, JOB, without(JOB, "/parameters"), "this write in: parameters."),
        (SERVER, *[ENTRA_ONLY | {"administratorLoginPassword": "canary"}] * 2, "cannot be read"),
        (
            BUDGET,
            {"timePeriod": {"startDate": "2026-01-01"}},
            {"timePeriod": {"startDate": "2026-02-01"}},
            'Azure holds startDate: "2026-01-01"',
        ),
    ],
)
async def test_a_difference_keeps_the_error_and_is_named(proxy, url, first, second, said):
    assert said in (await twice(proxy, url, first, second)).error.message


async def test_a_write_with_a_condition_gets_its_error(proxy):
    assert (await twice(proxy, SEARCH, {"query": "q"}, etag="stale")).status == 409
    await proxy.send("PUT", SCHEDULE, {"properties": JOB})
    for header in ("If-Match", "If-None-Match"):
        assert (await proxy.send("PUT", SCHEDULE, {"properties": JOB}, {header: "*"})).status == 409


def is_answered(body, stored, reply=EXISTS, url=WIDGET):
    trial = try_rule(AlreadyExists(), "PUT", url, body, existing=stored, reply=reply)
    return trial.response.ok


@pytest.mark.parametrize(
    ("status", "code", "message"),
    [
        (403, "Conflict", "No."),
        (500, "Conflict", "No."),
        (400, "LinkedAuthorizationFailed", "No."),
        (400, "RequestDisallowedByPolicy", "No."),
        (409, "ScopeLocked", "No."),
        (409, "PreconditionFailed", "No."),
        (409, "OperationNotAllowed", "It would exceed the approved quota."),
        (409, "Conflict", "The request is throttled."),
        (409, "Conflict", "The server is in a failed state."),
        (409, "Conflict", "Another operation is in progress."),
    ],
)
def test_an_error_about_something_else_stays(status, code, message):
    body = {"properties": {"a": 1}}
    assert is_answered(body, body, Response.of_error(409, "Whatever", "No."))
    assert not is_answered(body, body, Response.of_error(status, code, message))


@pytest.mark.parametrize(
    ("sent", "stored", "is_done"),
    [
        ({}, {"provisioningState": "Succeeded", "sku": "default", "on": False, "none": []}, True),
        ({}, {"provisioningState": "Failed"}, False),
        ({}, {"provisioningState": "Updating"}, False),
        *(({}, {"a": held}, False) for held in ([1], {"b": 1}, True, GROUP)),
        ({"a": None}, {"a": [1]}, False),
        ({"a": False}, {}, False),
        ({"a": 1}, {"a": True}, False),
        ({"a": [{"b": 1}]}, {"a": [{"b": 1, "c": True}]}, False),
        ({"a": GROUP.upper()}, {"a": GROUP}, True),
    ],
)
def test_what_counts_as_in_place(sent, stored, is_done):
    assert is_answered({"properties": sent}, {"properties": stored}) == is_done


def test_the_record_of_a_request_is_not_its_result():
    url = f"{PROVIDERS}.Authorization/roleEligibilityScheduleRequests/r"
    assert not is_answered({"properties": {}}, {"properties": {}}, url=url)


async def test_no_success_comes_from_a_read_that_a_deletion_overtakes(proxy):
    await proxy.send("PUT", SCHEDULE, {"properties": JOB})
    proxy.latency = 1
    again = asyncio.ensure_future(proxy.send("PUT", SCHEDULE, {"properties": JOB}))
    await proxy.clock.alarm(1.5)
    await proxy.send("DELETE", SCHEDULE)
    assert (await again).status == 409


def leaves_of(field, at="", depth=0):
    """The pointer to each writable value of a type, through the first entry of each list."""
    if field.is_list or field.is_map:
        at += "/0" if field.is_list else "/key"
        field = field.entry if field.is_list else field.member("key")
    members = {k: v for k, v in field.members.items() if not field.member(k).is_read_only}
    if not field.members or depth > 4:
        yield at
    for name, member in members.items() if depth <= 4 else ():
        yield from leaves_of(member, at + pointer(name), depth + 1)


def body_with(leaves):
    body = {}
    for at in leaves:
        steps = at.split("/")
        for end in (n for n, step in enumerate(steps) if step == "0"):
            holder = "/".join(steps[:end])
            if not isinstance(Response.of(200, body).get(holder), list):
                body = with_value(body, holder, [None])
        body = with_value(body, at, "one")
    return body


@settings(max_examples=300)
@given(st.sampled_from(sorted(name for name in catalog.type_names() if "/" in name)), st.data())
def test_a_body_that_differs_in_any_writable_field_never_gets_a_success(kind, data):
    namespace, *segments = kind.split("/")
    url = f"{GROUP}/providers/{namespace}/" + "/".join(f"{one}/n" for one in segments)
    leaves = list(leaves_of(catalog.body_of(kind)))
    chosen = data.draw(st.lists(st.sampled_from(leaves), min_size=1, max_size=4, unique=True))
    stored = body_with(chosen)
    other = data.draw(st.sampled_from(["two", "One", 1, False, ["one"], {"a": "one"}]))
    is_region = chosen[0] == "/location" and other == "One"
    assert is_region or not is_answered(with_value(stored, chosen[0], other), stored, url=url)


@pytest.mark.parametrize("names_it", [True, False])
@pytest.mark.parametrize(
    ("held", "headers", "is_done"),
    [({}, None, True), ({}, TERRAFORM, False), ({"condition": "only some"}, None, False)],
)
async def test_a_role_under_another_name_serves_only_a_client_with_no_state(
    proxy, held, headers, is_done, names_it
):
    proxy.azure.service(RoleAssignments).names_existing = names_it
    _, first, body = assignment(STRANGER)
    proxy.azure.resources.put(first, {"properties": body["properties"] | held | {"scope": GROUP}})
    reply = await proxy.send(*assignment(STRANGER), headers)
    assert (reply.text("/id") == first, reply.ok) == (is_done, is_done)
    assert is_done or f"Its import ID is {first}" in reply.error.message


async def test_a_member_who_is_in_the_group_is_a_success_and_an_unknown_one_is_not(proxy):
    directory = proxy.azure.service(GraphDirectory)
    group, user = (directory.add(kind, {})["id"] for kind in ("groups", "users"))

    async def add(member, headers=None):
        link = {"@odata.id": f"{V1}/directoryObjects/{member}"}
        return (await proxy.send("POST", f"{V1}/groups/{group}/members/$ref", link, headers)).status

    assert [await add(user), await add(user), await add(user, TERRAFORM)] == [204, 204, 400]
    assert await add(STRANGER) == 404
    script(proxy, "POST", Response.of_error(400, "Request_BadRequest", "It already exists."))
    assert await add(STRANGER) == 400


CREDENTIAL = {"name": "main", "issuer": "https://i.example", "subject": "s", "audiences": ["a"]}
ROLE = {"principalId": STRANGER, "resourceId": STRANGER, "appRoleId": STRANGER}
GRANT = {"clientId": STRANGER, "resourceId": STRANGER, "consentType": "AllPrincipals"}
CREDENTIALS = f"applications/{STRANGER}/federatedIdentityCredentials"


@pytest.mark.parametrize(
    ("path", "stored", "sent", "headers", "said"),
    [
        (CREDENTIALS, CREDENTIAL, CREDENTIAL, None, ""),
        (CREDENTIALS, CREDENTIAL, CREDENTIAL | {"subject": "S"}, None, "write in: subject."),
        (CREDENTIALS, CREDENTIAL, CREDENTIAL, TERRAFORM, "with the ID stored. Import it."),
        (f"servicePrincipals/{STRANGER}/appRoleAssignedTo", ROLE, ROLE, None, ""),
        ("servicePrincipals", {"appId": STRANGER}, {"appId": STRANGER.upper()}, None, ""),
        ("oauth2PermissionGrants", GRANT | {"scope": "a b"}, GRANT | {"scope": "b a"}, None, ""),
        (
            "oauth2PermissionGrants",
            GRANT | {"scope": "a"},
            GRANT | {"scope": "b"},
            None,
            "One grant holds all the scopes",
        ),
    ],
)
async def test_the_same_graph_object_is_returned_to_a_script(
    proxy, path, stored, sent, headers, said
):
    script(proxy, "POST", EXISTS)
    script(proxy, "GET", Response.of(200, {"value": [{"id": "other"}, stored | {"id": "stored"}]}))
    reply = await proxy.send("POST", f"{V1}/{path}", sent, headers)
    assert (reply.status, reply.text("/id")) == ((409, "") if said else (201, "stored"))
    assert not said or said in reply.error.message
    assert decided(proxy) == ["note" if said else "answer"]
