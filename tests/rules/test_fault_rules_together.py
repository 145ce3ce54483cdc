"""What holds for all the rules that see nearly every call."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from armproxy import Response
from armproxy.testing import GROUP, Harness
from armproxy_rules.busy_parent import BusyParent
from armproxy_rules.explain import Explain
from armproxy_rules.identity_echo import IdentityEcho
from armproxy_rules.replication import PrincipalLag, ReadAfterCreate
from tests.rules.faults import ASSIGNMENTS, BETA, IDENTITY, NETWORK, STRANGER, at_once, script

WIDGET = f"{GROUP}/providers/Contoso.Things/widgets/w"


def all_five():
    return Harness(BusyParent(), ReadAfterCreate(), PrincipalLag(), IdentityEcho(), Explain())


@pytest.mark.parametrize("url", [GROUP, NETWORK, WIDGET])
async def test_a_plain_successful_get_reaches_no_rule(url):
    client = all_five()
    request = client.build("GET", url)
    plan = client.engine.index.plan(request)
    assert plan.on_arrival == plan.on_request == ()
    assert not any(m.accepts_status(200, poll=False) for c in plan.on_response for m in c.matches)


async def test_the_body_of_a_plain_put_is_neither_parsed_nor_held_when_it_is_large():
    client = all_five()
    script(client, "PUT", Response.of(201, {}))
    sent = []
    client.azure.intercepts.insert(0, lambda request, below: sent.append(request) or below(request))
    await client.send("PUT", WIDGET, b'{"location": "westus2"}')
    assert "_document" not in vars(sent[0])
    assert not client.engine.wants_body(sent[0])


@pytest.mark.parametrize("method", ["GET", "PUT", "DELETE"])
@pytest.mark.parametrize(
    ("status", "code"),
    [(400, "InvalidSku"), (403, "AuthorizationFailed"), (409, "Conflict"), (500, "Internal")],
)
async def test_a_lasting_error_about_a_new_resource_comes_back_at_once(method, status, code):
    client = all_five()
    await client.send("PUT", NETWORK, {})
    error = Response.of_error(status, code, "No.")
    script(client, method, error)
    assert await at_once(client, method, f"{NETWORK}/subnets/a", {}) is error


KEYS = [
    *("error", "code", "message", "details", "target", "value", "id", "appId", "@odata.id"),
    *("members@odata.bind", "identity", "properties", "principalId", "clientId", "subnet"),
    *("userAssignedIdentities", "serverFarmId", "application"),
]
WORDS = [
    *("PrincipalNotFound", "RoleAssignmentExists", "ScopeLocked", "429", "SystemAssigned"),
    *("MissingSubscriptionRegistration", "Request_ResourceNotFound", "ResourceNotFound"),
    *("AnotherOperationInProgress", "/", "{}", STRANGER, NETWORK),
]
documents = st.recursive(
    st.none() | st.integers(0, 999) | st.text(max_size=5) | st.sampled_from(WORDS),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=3)
    ),
    max_leaves=8,
)
errors = st.builds(
    lambda code, rest: {"error": {"code": code, "message": rest, "details": rest}},
    st.sampled_from(WORDS),
    documents,
)
URLS = [
    f"{NETWORK}/subnets/a",
    IDENTITY,
    f"{GROUP}/{ASSIGNMENTS}/a",
    f"/{ASSIGNMENTS}",
    f"{GROUP}/providers/Microsoft.Web/sites/s",
    f"{GROUP}/providers/Microsoft.Resources/deployments/d",
    "/C:",
    "/",
    f"{BETA}/groups",
    f"{BETA}/groups/{STRANGER}/members",
    f"{BETA}/groups/{STRANGER}/members/$ref",
    f"{BETA}/servicePrincipals",
    f"{BETA}/applications(appId='')",
    f"{BETA}/applicationTemplates/t/instantiate",
    f"{BETA}",
]
calls = st.tuples(
    st.sampled_from(["GET", "PUT", "PATCH", "POST", "DELETE"]),
    st.sampled_from(URLS),
    documents,
    st.sampled_from([200, 201, 204, 400, 404, 409]),
    documents | errors,
)


@given(st.lists(calls, min_size=2, max_size=5))
def test_no_shape_of_body_or_reply_makes_a_rule_raise_or_changes_a_status(sequence):
    async def play():
        client = all_five()
        for method, url, body, status, reply in sequence:
            answer = Response.of(status, reply)
            client.azure.intercepts[:] = [lambda request, below, answer=answer: answer]
            assert (await client.send(method, url, body)).status == status
        assert client.events("rule_error") == []

    asyncio.run(play())
