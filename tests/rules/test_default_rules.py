"""The built-in rules as users get them: all at once."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from armproxy import Match, Response, Rewrite, Rule
from armproxy.simulator.services.busy_parents import BusyParents
from armproxy.simulator.services.graph_applications import GraphApplications
from armproxy.simulator.services.replication import Replication
from armproxy.testing import GROUP, Harness, default_rules
from armproxy_rules.replication import PrincipalLag
from tests.rules.faults import IDENTITY, NETWORK, V1, configured, decided, script
from tests.rules.graph_application.support import PROVIDER, A, permissions, roles, web, whole
from tests.rules.pim import kit

UNKNOWN_SUBJECT = Response.of_error(400, "SubjectNotFound", "The subject is not found.")
COLLISION = Response.of_error(409, "Directory_ConcurrencyViolation", "Concurrent requests.")


@pytest.fixture(autouse=True)
def no_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


async def new_application(client):
    created = await client.send("POST", f"{V1}/applications", {"displayName": "app"}, PROVIDER)
    stored = client.azure.service(GraphApplications).documents[created.text("/id")]
    return f"{V1}/applications/{stored['id']}", stored


async def test_an_entry_written_while_the_application_lags_survives_its_update():
    client = Harness(*default_rules())
    client.azure.service(Replication).lag = 20
    url, stored = await new_application(client)
    replies = [await client.send("PATCH", url, body, PROVIDER) for body in (web(A), whole())]
    assert [reply.status for reply in replies] == [204, 204]
    assert stored["web"]["redirectUris"] == [A]
    assert {"retry", "rewrite"} <= set(decided(client))


async def test_a_revocation_stands_when_the_update_after_it_is_resent():
    client = Harness(*default_rules())
    url, stored = await new_application(client)
    await client.send("PATCH", url, web(A), PROVIDER)
    stale = Response.of(200, stored)
    await client.send("PATCH", url, web(), PROVIDER)
    script(client, "GET", *[stale] * 4)
    missing = f"Resource '{stored['id']}' does not exist."
    script(client, "PATCH", Response.of_error(404, "Request_ResourceNotFound", missing))
    assert (await client.send("PATCH", url, whole(), PROVIDER)).status == 204
    assert (stored["web"]["redirectUris"], decided(client).count("retry")) == ([], 1)


@pytest.mark.parametrize(("body", "status"), [(web(), 409), (web(A), 204), ({"notes": "x"}, 204)])
async def test_only_a_patch_that_removes_nothing_is_resent_after_a_collision(body, status):
    client = Harness(*default_rules())
    url, stored = await new_application(client)
    stored |= web(A)
    script(client, "PATCH", COLLISION)
    assert (await client.send("PATCH", url, body, PROVIDER)).status == status


async def test_a_grant_for_a_new_identity_is_resent_and_its_repeat_is_answered():
    client = kit.Tenant(*default_rules())
    identity = await client.send("PUT", IDENTITY, {"location": "westus2"})
    asking = kit.asking(principalId=identity.text("/properties/principalId"))
    script(client, "PUT", UNKNOWN_SUBJECT, UNKNOWN_SUBJECT)
    assert [(await client.put(1, asking)).status for _ in range(2)] == [201, 201]
    assert client.verbs == ["retry", "retry", "answer"]
    [finding] = await client.finish(1)
    assert "this access was granted" in finding.text


@pytest.mark.parametrize("fail_fast", ["false", "true"])
async def test_a_grant_that_azure_refused_is_not_offered_for_import(fail_fast):
    others = [rule for rule in default_rules() if rule.id != PrincipalLag.id]
    client = kit.Tenant(*others, configured(PrincipalLag, f"fail_fast = {fail_fast}"))
    script(client, "PUT", UNKNOWN_SUBJECT)
    assert "The ID may be wrong" in (await client.put()).error.message
    assert await client.finish(1) == []


async def test_the_repeat_of_a_new_grant_that_was_revoked_fails():
    client = kit.Tenant(*default_rules())
    await client.put()
    client.clock.advance(10)
    await client.put(2, kit.removing())
    assert "was revoked" in (await client.put()).error.message
    assert "answer" not in client.verbs


async def test_a_deployment_that_cannot_be_repaired_gives_the_cause_and_the_difference():
    client = kit.Tenant(*default_rules())
    for _ in range(2):
        assert (await client.deploy(kit.deployment(kit.declared()))).error is None
    failed = await client.deploy(kit.deployment(kit.declared(1, kit.asking("P60D"))))
    assert "innermost error is: Conflict: A role assignment request" in failed.error.message
    assert "you asked for P60D" in failed.error.message


async def test_a_schedule_under_another_name_is_not_explained_as_a_role_assignment():
    client = kit.Tenant(*default_rules())
    client.elsewhere(1, kit.asking("P60D"))
    assert (await client.put(2)).status == 400
    failed = await client.deploy(kit.deployment(kit.declared(2)))
    assert "RoleAssignmentExists" in failed.error.message
    assert "already has this role" not in client.reasons


async def test_observing_sends_each_write_once_and_edits_no_reply():
    client = kit.Tenant(*default_rules(), observe=True)
    busy = client.azure.service(BusyParents)
    busy.enabled, busy.overlap = True, 0
    url, _ = await new_application(client)
    deployment = kit.deployment(kit.declared())
    subnets = [("PUT", f"{NETWORK}/subnets/{name}", {}) for name in "ab"]
    calls = [
        ("PATCH", url, web(A), PROVIDER),
        ("PATCH", url, whole(), PROVIDER),
        *[("PUT", kit.url(), {"properties": kit.asking()})] * 2,
        ("PUT", kit.deployment_url(), deployment),
        ("PUT", NETWORK, {}),
        *subnets,
    ]
    for call in calls:
        client.azure.calls.clear()
        reply = await client.send(*call)
        [(sent, given_back)] = [
            pair for pair in client.azure.calls if pair[0].headers.get("User-Agent") != "armproxy"
        ]
        assert (sent.json, reply) == (call[2], given_back)
    rules = {record["rule"] for record in client.decisions}
    assert {"graph-application", "pim-duplicate", "pim-deployment", "busy-parent"} <= rules
    assert not any(record["applied"] for record in client.decisions)


def places(document, path=()):
    yield path
    if isinstance(document, dict | list):
        for key in document if isinstance(document, dict) else range(len(document)):
            yield from places(document[key], (*path, key))


def spoiled(document, path, value):
    if not path:
        return value
    copy = dict(document) if isinstance(document, dict) else list(document)
    copy[path[0]] = spoiled(document[path[0]], path[1:], value)
    return copy


ODD = [None, 7, True, "", "[x]", [], {}, [None], [[]], {"a": []}]
SYNC = f"{GROUP}/providers/Microsoft.StorageSync/storageSyncServices/s/syncGroups/g"
APPLICATION = f"{V1}/applications/{kit.TEAM}"
ENTRIES = web(A) | roles(r=False) | permissions("p") | {"id": kit.TEAM}
GRANT = {"properties": kit.asking(scope=GROUP, status="Provisioned", condition="c")}
CHANGE = {"resourceId": kit.url(), "changeType": "Create", "after": GRANT}
# A call, the error that Azure gives for it, and what every lookup finds.
CALLS = [
    ("PATCH", APPLICATION, whole(**ENTRIES), None, whole(**ENTRIES)),
    ("PATCH", APPLICATION, ENTRIES, None, ENTRIES),
    (
        "PUT",
        SYNC,
        {"tags": {}, "properties": {}},
        None,
        {"properties": {"provisioningState": "Succeeded"}},
    ),
    ("PUT", kit.url(), GRANT, "RoleAssignmentExists", GRANT | {"value": [GRANT]}),
    (
        "PUT",
        kit.deployment_url(),
        kit.deployment(kit.module({"resources": [kit.declared(copy={"name": "c"})]})),
        None,
        {"status": "Succeeded", "properties": {"changes": [CHANGE]}, "value": []},
    ),
]


@given(st.sampled_from(CALLS), st.data())
def test_no_wrongly_typed_member_of_a_body_or_a_lookup_makes_a_rule_raise(call, data):
    method, url, body, code, found = call
    both = [body, found]
    place = data.draw(st.sampled_from(list(places(both))[1:]))
    body, found = spoiled(both, place, data.draw(st.sampled_from(ODD)))
    reply = Response.of_error(400, code, "No.") if code else Response.of(204)

    async def play():
        client = Harness(*default_rules())
        client.azure.intercepts.append(
            lambda r, below: reply if r.method == method else Response.of(200, found)
        )
        for step in ("GET", method, method):
            await client.send(step, url, body if step == method else None, PROVIDER)
        await client.finish(1)
        assert client.events("rule_error") == []

    asyncio.run(play())


def setting(path, value):
    """A rule of the user's own, at the default priority, whose ID sorts last."""

    class Edit(Rule):
        id = "zz-edit"
        match = Match(methods={"PUT"})

        async def on_request(self, request, context):
            return Rewrite(request.with_value(path, value), "The team wants it so.")

    return Edit()


async def test_a_put_is_not_answered_as_unchanged_before_a_users_rule_has_edited_it():
    endpoint, body = f"{SYNC}/serverEndpoints/e", {"properties": {"serverLocalPath": "D:\\x"}}
    direct = Harness()
    for path, document in ((SYNC.rsplit("/", 2)[0], {}), (SYNC, {}), (endpoint, body)):
        await direct.complete("PUT", path, document)
    edit = setting("/properties/cloudTiering", "On")
    client = Harness(*default_rules(), edit, azure=direct.azure)
    assert (await client.complete("PUT", endpoint, body)).error is None
    assert client.azure.resources.get(endpoint)["properties"]["cloudTiering"] == "On"


@pytest.mark.parametrize(
    ("path", "value"),
    [("/properties/mode", "Complete"), ("/properties/parameters/length/value", "P1D")],
)
async def test_a_request_is_skipped_only_for_the_deployment_as_it_is_sent(path, value):
    client = kit.Tenant(*default_rules(), setting(path, value))
    client.elsewhere()
    body = kit.deployment(
        kit.declared(1, kit.asking("[parameters('length')]")),
        given={"length": {"value": "P30D"}},
        parameters={"length": {"type": "string"}},
    )
    assert (await client.deploy(body)).error
    assert "Skipped" not in client.reasons
