"""`api.preAuthorizedApplications`, where each scope of each client is an entry."""

import pytest

from tests.rules.graph_application.support import AZ, ID, PROVIDER, URL, pre_authorized, resource
from tests.rules.graph_application.test_states import entries, export, pulumi

BETA = URL.replace("v1.0", "beta")
NAME = "api.preAuthorizedApplications"


def owner(client, *scopes, attribute="authorized_client_id"):
    own_id = f"{ID}/preAuthorizedApplication/{client}"
    return resource("pre_authorized", id=own_id, permission_ids=scopes, **{attribute: client})


def clients_of(app):
    listed = app.application["api"]["preAuthorizedApplications"]
    return {client["appId"]: client["delegatedPermissionIds"] for client in listed}


@pytest.mark.parametrize("attribute", ["authorized_client_id", "authorized_app_id"])
@pytest.mark.parametrize(
    ("url", "member"), [(URL, "delegatedPermissionIds"), (BETA, "permissionIds")]
)
async def test_only_the_owned_scopes_of_a_client_are_kept(scenario, attribute, url, member):
    held = pre_authorized(a=["owned", "extra"], b=["x"], bare=[])
    app = scenario(
        held, [owner("A", "OWNED", attribute=attribute), owner("bare")], unexplained="warn"
    )
    assert (await app.update(url, **pre_authorized(member, a=["asked"]))).status == 204
    assert clients_of(app) == {"a": ["asked", "owned"], "bare": []}
    assert app.detail("unexplained") == ["a/extra", "b/x"]


async def test_the_providers_update_leaves_the_list_out_and_so_does_the_rule(scenario):
    app = scenario(pre_authorized(a=["x"], b=["x"]), [owner("a", "x")])
    await app.update()
    assert (clients_of(app), app.decisions) == ({"a": ["x"], "b": ["x"]}, [])


async def test_what_was_just_written_on_beta_is_kept_under_the_name_of_v1(scenario):
    app = scenario({})
    await app.narrow(pre_authorized("permissionIds", a=["x"]), url=BETA)
    assert (await app.update(**pre_authorized())).status == 204
    assert clients_of(app) == {"a": ["x"]}


async def test_a_revoked_scope_does_not_come_back_from_a_stale_state_and_lookup(scenario):
    app = scenario(pre_authorized(a=["x", "y"]), [owner("a", "x", "y")])
    app.lag()
    await app.narrow(pre_authorized(a=["x"]))
    await app.update(**pre_authorized())
    assert clients_of(app) == {"a": ["x"]}


def test_pulumis_resource_is_read():
    inputs = {"authorizedClientId": "A", "permissionIds": ["X", "Y"]}
    assert entries(export(pulumi("PreAuthorized", inputs))) == {NAME: ["a/x", "a/y"]}


@pytest.mark.parametrize(
    ("choice", "client", "staying", "status", "named"),
    [
        ("warn", PROVIDER, "a", 204, ["b", "c"]),
        ("refuse", PROVIDER, "a", 400, ["b", "c"]),
        ("refuse", PROVIDER, "ab", 204, []),
        ("refuse", AZ, "a", 204, []),
    ],
)
async def test_a_deletion_that_drops_other_clients_too_is_unexplained(
    scenario, choice, client, staying, status, named
):
    app = scenario(pre_authorized(a=["x"], b=["x"], c=["x"]), unexplained=choice)
    reply = await app.narrow(pre_authorized(**{one: ["x"] for one in staying}), client)
    assert (reply.status, app.detail("unexplained")) == (status, named)


async def test_two_deletions_in_turn_are_not_taken_for_one_when_reads_lag(scenario):
    app = scenario(pre_authorized(a=["x", "y"], b=["x", "y"], c=["x"]))
    app.lag()
    await app.narrow(pre_authorized(b=["x", "y"], c=["x"]))
    await app.narrow(pre_authorized(c=["x"]))
    assert (clients_of(app), app.decisions) == ({"c": ["x"]}, [])
