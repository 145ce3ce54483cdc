import asyncio
import gzip
import json

import pytest

from armproxy import Match, Response, Retry, Rule, Service
from armproxy.simulator import Azure
from armproxy.testing import GRAPH, Harness, LostError
from tests.rules.graph_application.support import (
    API,
    APP_ID,
    ID,
    PROVIDER,
    URL,
    A,
    B,
    inline_web,
    permissions,
    resource,
    roles,
    web,
    web_owner,
    whole,
)

BY_APP_ID = f"{GRAPH}/v1.0/applications(appId='{APP_ID}')"
BUSY = Response.of_error(503, "serviceNotAvailable", "Try again.")
FORBIDDEN = Response.of_error(403, "Authorization_RequestDenied", "Insufficient privileges.")


@pytest.mark.parametrize(
    "url",
    [
        URL,
        BY_APP_ID,
        f"{GRAPH}/beta/applications/{ID}",
        f"{GRAPH}/beta/applications(appId=%27{APP_ID.upper()}%27)",
        f"{GRAPH}/V1.0//Applications/{ID.upper()}/",
        f"{GRAPH}/v1.0/myorganization/applications('{ID}')",
    ],
)
async def test_an_owned_entry_survives_however_the_application_is_addressed(scenario, url):
    app = scenario(web(A), [web_owner(A)])
    assert (await app.update(url, **web(B))).status == 204
    assert app.web == [B, A]
    [decision] = app.decisions
    owner = "azuread_application_redirect_uris.x"
    assert decision["details"] == {
        "kept": [{"collection": "web.redirectUris", "entry": A, "owner": owner}]
    }
    assert len({request.api_version for request, _ in app.azure.calls}) == 1
    assert "azuread_application_registration" in await app.summary()


async def test_permissions_are_kept_one_by_one(scenario):
    held = permissions("owned", "inline", "revoked")
    held["requiredResourceAccess"][0]["resourceAccess"].append({"id": "owned", "type": "Scope"})
    app = scenario(
        held,
        [resource("api_access", api_client_id=API.upper(), role_ids=["OWNED"])],
        unexplained="warn",
    )
    await app.update(**permissions("inline"))
    assert (
        app.application["requiredResourceAccess"]
        == permissions("inline", "owned")["requiredResourceAccess"]
    )


async def test_keeping_one_claim_still_clears_the_other_lists(scenario):
    claims = {"idToken": [{"name": "email"}], "accessToken": [{"name": "email"}]}
    owner = resource("optional_claims", id_token=[{"name": "email"}])
    app = scenario({"optionalClaims": claims}, [owner], unexplained="warn")
    await app.update(optionalClaims={})
    assert app.application["optionalClaims"] == claims | {"accessToken": [], "saml2Token": []}


@pytest.mark.parametrize("enabled", [True, False])
async def test_the_fallback_flag_stays_only_if_its_resource_sets_it(scenario, enabled):
    owner = resource("fallback_public_client", enabled=enabled)
    app = scenario({"isFallbackPublicClient": True}, [owner], unexplained="warn")
    await app.update()
    assert app.application["isFallbackPublicClient"] is enabled


async def test_a_revocation_reaches_graph_byte_for_byte(scenario):
    app = scenario(web(A), [inline_web(A)])
    body = json.dumps(whole(), indent=3).encode()
    await app.send("PATCH", URL, body)
    assert (app.azure.writes[0].body, app.web, app.decisions) == (body, [], [])
    assert A in await app.summary()


async def test_an_owned_entry_that_the_application_lacks_is_not_created(scenario):
    app = scenario({}, [web_owner(A)])
    await app.update()
    assert (app.web, app.decisions) == ([], [])


async def test_what_a_resource_owns_on_another_application_is_not_kept(scenario):
    other = resource("redirect_uris", application=APP_ID, type="Web", redirect_uris=[A])
    app = scenario(web(A), [other], unexplained="warn")
    await app.update()
    assert app.web == []


async def test_a_narrow_patch_passes_untouched_and_costs_no_lookup_or_state(scenario):
    app = scenario(web(A), [web_owner(A)])
    app.state_file.unlink()
    body = json.dumps({"displayName": "x", "tags": []} | web(), indent=3).encode()
    await app.send("PATCH", URL, body, PROVIDER)
    assert [request.body for request, _ in app.azure.calls] == [body]
    assert app.decisions == []


async def test_the_state_is_read_afresh_for_each_update(scenario):
    app = scenario(web(A), [web_owner(A)])
    await app.update()
    app.write_state(inline_web(A))
    await app.update()
    assert app.web == []


@pytest.mark.parametrize(
    ("choice", "status", "left", "detail"),
    [
        ("warn", 204, [], "unexplained"),
        ("keep", 204, [B], "kept"),
        ("refuse", 400, [A, B], "unexplained"),
    ],
)
async def test_the_user_chooses_what_an_unexplained_removal_does(
    scenario, choice, status, left, detail
):
    app = scenario(web(A, B), [inline_web(A)], unexplained=choice)
    assert (await app.update()).status == status
    assert (app.web, app.detail(detail)) == (left, [B])


@pytest.mark.parametrize("choice", ["keep", "refuse"])
async def test_an_entry_added_inline_can_be_revoked_in_the_next_apply(scenario, choice):
    app = scenario({}, unexplained=choice)
    await app.send("GET", URL, None, PROVIDER)
    await app.update(**web(A))
    app.write_state(inline_web(A))
    assert (await app.update()).status == 204
    assert app.web == []


async def test_a_logged_uri_loses_its_query_and_password(scenario):
    kept, removed = "https://u:canary@a.example/?key=canary", "https://b.example/?canary\n::x"
    app = scenario(web(kept, removed), [web_owner(kept)], unexplained="warn")
    await app.update(notes="canary")
    assert app.web == [kept]
    assert app.detail("kept") == ["https://…@a.example/?…"]
    assert "canary" not in json.dumps(app.records) + await app.summary()


@pytest.mark.parametrize("fault", [BUSY, Response.of(404), Response.of(429), LostError("reset")])
async def test_a_passing_fault_in_the_lookup_is_retried(scenario, fault):
    app = scenario(web(A), [web_owner(A)])
    app.reads_give(fault, times=2)
    assert (await app.update()).status == 204
    assert app.web == [A]


@pytest.mark.parametrize(
    ("fault", "why", "waits"),
    [
        (BUSY, "503", True),
        (FORBIDDEN, "403", False),
        (Response.of(429, None, {"Retry-After": "600"}), "429", False),
        (Response.of(200, []), "not an application", False),
    ],
)
async def test_a_failed_lookup_never_lets_the_wipe_through(scenario, fault, why, waits):
    app = scenario(web(A), [web_owner(A)])
    app.reads_give(fault)
    started = app.clock.now()
    reply = await app.update()
    assert (reply.status, app.azure.writes) == (400, [])
    assert why in reply.error.message
    assert A in reply.error.message
    assert app.clock.now() - started == (7 if waits else 0)


@pytest.mark.parametrize(("choice", "status"), [("warn", 204), ("keep", 400), ("refuse", 400)])
async def test_a_failed_lookup_with_nothing_owned_at_stake(scenario, choice, status):
    app = scenario(web(A), [web_owner(A)], unexplained=choice)
    app.reads_give(FORBIDDEN)
    assert (await app.update(**web(A))).status == status
    assert "could not be read" in app.decisions[0]["reason"]


async def test_an_update_by_app_id_is_refused_when_the_object_id_stays_unknown(scenario):
    app = scenario(web(A), [web_owner(A)])
    app.reads_give(FORBIDDEN)
    assert (await app.update(BY_APP_ID)).status == 400
    assert app.web == [A]
    assert (await app.send("PATCH", BY_APP_ID, web())).status == 204


async def test_an_upsert_of_a_new_application_passes(scenario):
    app = scenario({})
    url = f"{GRAPH}/v1.0/applications(uniqueName='new')"
    await app.send("PATCH", url, whole(), {"Prefer": "create-if-missing"})
    assert len(app.azure.writes) == 1


@pytest.mark.parametrize("url", [URL, BY_APP_ID])
async def test_no_write_comes_between_the_lookup_and_the_patch(scenario, url):
    app = scenario(web(A), [web_owner(A)], azure=Azure())
    app.latency = 0.02
    await asyncio.gather(app.update(), app.send("PATCH", url, web()))
    assert [len(write.json) > 1 for write in app.azure.writes] == [True, False]
    assert app.web == []


@pytest.mark.parametrize("meanwhile", [A, B])
async def test_a_retry_by_another_rule_merges_again(scenario, meanwhile):
    class Again(Rule):
        id = "again"
        match = Match(service=Service.GRAPH, statuses={409})

        async def on_response(self, request, response, context):
            return Retry("Busy.")

    def collide_once(request, below):
        if not request.is_write or collided:
            return below(request)
        collided.append(app.application.update(web(meanwhile)))
        return Response.of_error(409, "Directory_ConcurrencyViolation", "Busy.")

    app, collided = scenario(web(A), [web_owner(A, B)]), []
    app.azure.intercepts.append(collide_once)
    both = Harness(*app.engine.index.rules, Again(), azure=app.azure)
    assert (await both.send("PATCH", URL, whole())).status == 204
    assert [record["decision"] for record in both.decisions].count("rewrite") == 2
    assert app.web == [meanwhile]


async def test_an_update_is_refused_when_its_turn_never_comes(scenario):
    app = scenario(web(A), [web_owner(A)])
    app.latency = 500
    _, reply = await asyncio.gather(app.send("PATCH", URL, {"notes": "x"}), app.update())
    assert (reply.status, app.web) == (400, [A])


@pytest.mark.parametrize(("name", "unit", "times"), [("notes", " ", 2**24), ("tags", [""], 50_001)])
async def test_a_body_too_large_to_read_is_refused(scenario, name, unit, times):
    app = scenario(web(A), [web_owner(A)])
    body = gzip.compress(json.dumps(whole(**{name: unit * times})).encode())
    reply = await app.send("PATCH", URL, body, {"Content-Encoding": "gzip"})
    assert "too large" in reply.error.message
    assert app.azure.writes == []


@pytest.mark.parametrize(
    "odd", [None, 7, "text", [], {}, [None, [], 7], [{"id": 7}], {"redirectUris": 7}]
)
async def test_wrongly_typed_members_do_not_break_the_rule(scenario, odd):
    owners = [web_owner(A), resource("api_access", api_client_id=API, role_ids=["p"])]
    app = scenario(web(A) | permissions("p"), owners)
    app.azure.intercepts.append(lambda r, below: Response.of(422) if r.is_write else below(r))
    for body in (dict.fromkeys(whole(), odd), {"appRoles": odd}, odd):
        assert (await app.narrow(body)).status == 422
    assert not app.events("rule_error")


async def test_the_wipe_is_refused_when_the_repair_cannot_be_recorded(scenario):
    app = scenario(web(A), [web_owner(A)])
    app.disk_full = True
    assert (await app.update()).status == 400
    assert app.web == [A]


async def test_observing_records_the_repair_and_makes_none(scenario):
    app = scenario(web(A), [web_owner(A)], observe=True)
    await app.update()
    assert (app.web, app.detail("kept"), app.decisions[0]["applied"]) == ([], [A], False)
    assert "Would have kept" in await app.summary()


class TestRoles:
    @pytest.fixture
    def app(self, scenario):
        return scenario(roles(r=True), [resource("app_role", role_id="r")])

    async def test_one_that_the_update_switched_off_is_switched_on_again(self, app):
        await app.narrow(roles(r=False))
        await app.update()
        assert app.roles == {"r": True}
        assert app.decisions[0]["details"]["kept"][0]["switched_on"]
        assert "Left disabled" not in await app.summary()

    async def test_one_that_was_off_before_stays_off(self, app):
        app.application.update(roles(r=False))
        await app.narrow(roles(r=False))
        await app.update()
        assert (app.roles, app.detail("left_disabled")) == ({"r": False}, ["r"])

    async def test_one_that_az_switched_off_stays_off_even_if_reads_lag(self, app):
        app.lag()
        await app.narrow(roles(r=False), {"User-Agent": "AZURECLI/2.91.0"})
        await app.narrow(roles(r=False))
        await app.update()
        assert app.roles == {"r": False}

    async def test_one_that_its_own_resource_is_deleting_stays_off(self, app):
        await app.narrow(roles(r=False))
        await app.update(URL.replace("v1.0", "beta"))
        assert app.roles == {"r": False}

    async def test_one_switched_off_long_ago_stays_off(self, app):
        await app.narrow(roles(r=False))
        app.clock.advance(601)
        await app.update()
        assert app.roles == {"r": False}

    async def test_the_origin_that_graph_adds_is_not_sent_back(self, app):
        app.application["appRoles"][0]["origin"] = "Application"
        await app.update()
        assert app.azure.writes[0].get("/appRoles") == roles(r=True)["appRoles"]

    @pytest.mark.parametrize("failing", ["PATCH", "GET"])
    async def test_a_failed_update_names_what_is_left_disabled(self, app, failing):
        await app.narrow(roles(r=False))
        app.azure.intercepts.append(lambda r, below: FORBIDDEN if r.method == failing else below(r))
        assert "left disabled: appRoles r" in (await app.update()).error.message
        assert app.detail("left_disabled") == ["r"]

    async def test_the_summary_names_it_if_the_update_never_comes(self, app):
        await app.narrow(roles(r=False))
        assert f"did not finish:\n{ID}: appRoles r" in await app.summary()
