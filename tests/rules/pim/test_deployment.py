import asyncio
import json

import pytest

from armproxy import Response
from armproxy.interfaces import Client
from armproxy.simulator.services.deployments import Deployments
from armproxy_rules.pim import PimDeployment
from armproxy_rules.templates import modules, skips
from tests.rules.pim.kit import (
    ACTIVE,
    DAY,
    ELIGIBLE,
    GROUP,
    MANAGEMENT_GROUP,
    OTHER_TEAM,
    TEAM,
    WHOLE_SUBSCRIPTION,
    Tenant,
    asking,
    declared,
    deployment,
    deployment_url,
    module,
    name,
    removing,
    succeeded,
    url,
)

WIDGET = {"type": "Contoso.Things/widgets", "apiVersion": "2024-01-01", "name": "w"}


@pytest.fixture
def tenant():
    return Tenant(PimDeployment())


def last_put(tenant):
    return [call for call in tenant.azure.writes if call.method == "PUT"][-1]


def looped(teams, **more):
    resource = declared(
        name="[toUpper(guid(deployment().name, parameters('teams')[copyIndex()]))]",
        properties=asking(principalId="[parameters('teams')[copyIndex()]]"),
        copy={"name": "grants", "count": "[length(parameters('teams'))]"},
        **more,
    )
    inner = {"languageVersion": "2.0", "parameters": {"teams": {}}, "resources": {"pim": resource}}
    return deployment(module(inner, parameters={"teams": {"value": teams}}))


async def test_a_template_without_pim_goes_at_once_and_as_it_is(tenant):
    body = b'{"properties": {template: {"resources": []} /* as az sends it */}}'
    await tenant.send("PUT", deployment_url(), body)
    assert [call.body for call, _ in tenant.azure.calls] == [body]
    assert (tenant.decisions, tenant.said) == ([], [])


async def test_a_first_deployment_is_not_edited(tenant):
    body = json.dumps(deployment(declared()), indent=1).encode()
    assert succeeded(await tenant.deploy(body))
    assert (last_put(tenant).body, tenant.decisions) == (body, [])


@pytest.mark.parametrize("kind", [ELIGIBLE, ACTIVE])
@pytest.mark.parametrize("scope", [GROUP, WHOLE_SUBSCRIPTION, MANAGEMENT_GROUP])
@pytest.mark.parametrize("purged", [False, True])
async def test_a_second_deployment_fails_directly_and_succeeds_here(tenant, scope, kind, purged):
    body = deployment(declared(type=kind), WIDGET | {"dependsOn": [name(1)]})
    assert succeeded(await tenant.deploy(body, scope))
    if purged:
        tenant.pim.purge()
    assert not succeeded(await Tenant(azure=tenant.azure).deploy(body, scope))
    tenant.azure.resources.delete(f"{scope}/providers/{WIDGET['type']}/w")

    assert succeeded(await tenant.deploy(body, scope))
    assert tenant.azure.resources.get(f"{scope}/providers/{WIDGET['type']}/w")
    [schedule] = tenant.pim.schedules
    end = schedule.properties["endDateTime"].replace(".000", "")
    [record] = tenant.decisions
    assert record["changes"] == [
        {"op": "add", "path": "/properties/template/resources/0/condition"}
    ]
    assert record["details"] == {"skipped": [{"request": url(1, scope, kind), "ends": end}]}
    assert tenant.said[-1].endswith(f"is in place and ends {end}.")


async def test_what_az_sends_is_read(tenant):
    resource = json.dumps(declared(name="[concat('NAME',\r\n '')]", size=1.5)).replace(
        "1.5", "1.50"
    )
    resource = resource.replace("NAME", name(1)).replace("\\r\\n", "\r\n")
    body = '{"properties": {"mode": "Incremental", template:{ // why\r\n"Resources": [%s]}}}'
    for _ in range(2):
        assert succeeded(await tenant.deploy((body % resource).encode()))
    assert b'"size":1.50' in last_put(tenant).body


async def test_a_template_sent_as_a_string_stays_one(tenant):
    body = {"properties": {"template": json.dumps({"resources": [declared()]})}}
    for _ in range(2):
        assert succeeded(await tenant.deploy(body))
    assert "createArray" in last_put(tenant).text("/properties/template")


async def test_a_loop_in_a_module_creates_only_what_is_missing(tenant):
    await tenant.deploy(looped([TEAM]))
    assert succeeded(await tenant.deploy(looped([OTHER_TEAM, TEAM])))
    assert [entry.properties["principalId"] for entry in tenant.pim.schedules] == [TEAM, OTHER_TEAM]


async def test_an_existing_condition_still_holds(tenant):
    condition = "[not(equals(parameters('teams')[copyIndex()], 'off'))]"
    for _ in range(2):
        assert succeeded(await tenant.deploy(looped([TEAM, "off"], condition=condition)))
    assert len(tenant.pim.requests) == 1


async def test_the_name_of_a_disabled_resource_is_still_not_evaluated(tenant):
    disabled = declared(name="[variables('absent')]", condition="[false()]")
    for _ in range(2):
        assert succeeded(await tenant.deploy(deployment(declared(), disabled)))


async def test_a_module_with_outer_scope_is_edited(tenant):
    inner = module({"resources": [declared(name="[variables('n')]")]})
    del inner["properties"]["expressionEvaluationOptions"]
    for _ in range(2):
        assert succeeded(await tenant.deploy(deployment(inner, variables={"n": name(1)})))


async def test_a_start_from_utc_now_means_now(tenant):
    schedule = asking()["scheduleInfo"] | {"startDateTime": "[parameters('now')]"}
    resource = declared(1, asking(scheduleInfo=schedule))
    for _ in range(2):
        body = deployment(resource, parameters={"now": {"defaultValue": "[utcNow()]"}})
        assert succeeded(await tenant.deploy(body))
        tenant.clock.advance(DAY)


async def test_one_name_for_both_kinds_skips_only_the_kind_that_is_in_place(tenant):
    tenant.elsewhere()
    assert succeeded(await tenant.deploy(deployment(declared(), declared(type=ACTIVE))))
    assert [entry.kind for entry in tenant.pim.live] == ["Eligibility", "Assignment"]


async def test_a_name_that_another_scope_still_needs_is_not_skipped(tenant):
    tenant.elsewhere()
    reply = await tenant.deploy(deployment(declared(), declared(scope=WHOLE_SUBSCRIPTION)))
    assert "another request of that name must be sent" in reply.error.message
    assert len(tenant.pim.live) == 2


async def test_a_scope_that_the_deployment_creates_holds_nothing_back(tenant):
    tenant.elsewhere(scope=WHOLE_SUBSCRIPTION)
    group = {"type": "Microsoft.Resources/resourceGroups", "name": "new"}
    inner = module({"resources": [declared(2)]}, resourceGroup="new", dependsOn=["new"])
    assert succeeded(await tenant.deploy(deployment(declared(), group, inner), WHOLE_SUBSCRIPTION))
    assert len(tenant.pim.live) == 2


async def test_a_deployment_right_after_the_first_waits_for_the_listing(tenant):
    tenant.pim.schedule_lag = 10
    for _ in range(2):
        assert succeeded(await tenant.deploy(deployment(declared())))


@pytest.mark.parametrize("flat", [False, True])
async def test_an_edited_duration_still_fails_with_the_reason(tenant, flat):
    tenant.azure.service(Deployments).flat_errors = flat
    tenant.elsewhere()
    reply = await tenant.deploy(deployment(declared(1, asking("P60D"))))
    assert reply.text("/status") == "Failed"
    assert "you asked for P60D" in reply.error.message


async def test_another_failure_stays_a_failure(tenant):
    tenant.elsewhere()
    orphan = WIDGET | {"type": "Contoso.Things/widgets/parts", "name": "a/b"}
    reply = await tenant.deploy(deployment(declared(), orphan))
    assert [cause.code for cause in reply.error.causes] == ["ParentResourceNotFound"]
    assert [record["outcome"] for record in tenant.events("operation")] == ["failed"]


@pytest.mark.parametrize(
    ("seen", "said"),
    [
        ("in Azure", "was revoked on"),
        ("directly", "a removal passed through this proxy"),
        ("in a deployment", "a removal passed through this proxy"),
        ("in a deployment that was left alone", "a removal passed through this proxy"),
        ("in this deployment", "may be removed by this same deployment"),
    ],
)
async def test_a_stale_listing_does_not_hide_a_removal(tenant, seen, said):
    tenant.elsewhere()
    tenant.clock.advance(DAY)
    tenant.pim.schedule_lag = 3600
    tenant.pim.request_lag = 0 if seen == "in Azure" else 3600
    resources, removal = [declared()], declared(2, removing())
    if seen == "in Azure":
        tenant.elsewhere(2, removing())
    elif seen == "directly":
        await tenant.put(2, removing())
    elif seen == "in this deployment":
        resources.append(removal)
    else:
        other = declared(3, asking(principalId=OTHER_TEAM))
        mode = "Complete" if "alone" in seen else "Incremental"
        await tenant.deploy(deployment(removal, other, mode=mode))
    assert said in (await tenant.deploy(deployment(*resources))).error.message
    assert "rewrite" not in tenant.verbs
    assert TEAM not in [entry.properties["principalId"] for entry in tenant.pim.live]


async def test_a_removal_of_other_access_is_sent_beside_a_skip(tenant):
    tenant.elsewhere()
    tenant.elsewhere(2, asking(principalId=OTHER_TEAM))
    body = deployment(declared(), declared(3, removing(principalId=OTHER_TEAM)))
    assert succeeded(await tenant.deploy(body))
    assert [entry.properties["principalId"] for entry in tenant.pim.live] == [TEAM]


async def test_an_update_is_skipped_only_as_a_repeat_of_its_own_name(tenant):
    for number in (1, 1, 2):
        body = deployment(declared(number, asking(requestType="AdminUpdate")))
        assert succeeded(await tenant.deploy(body))
    assert (len(tenant.pim.requests), tenant.verbs) == (2, ["rewrite", "note"])


def reading(expression):
    return deployment(declared(), outputs={"o": {"value": expression}})


SECRET = {"p": {"type": "secureString", "defaultValue": TEAM}}
LINKED = {
    "type": "Microsoft.Resources/deployments",
    "name": "l",
    "properties": {"templateLink": {}},
}


@pytest.mark.parametrize(
    ("body", "why"),
    [
        (deployment(declared(), mode="complete"), "Complete deletes"),
        (deployment(declared(), module({"resources": [LINKED]})), "linked template"),
        (deployment(declared(), module("[variables('t')]")), "not written inline"),
        (deployment(declared(), LINKED | {"properties": "[variables('p')]"}), "not written inline"),
        (reading(f"[reference('{name(1)}').status]"), "may read one of them"),
        (deployment(declared(name="[newGuid()]"), declared()), "a PIM request's name"),
        (deployment(declared(name="plain")), "not a GUID"),
        (deployment(declared(condition="[empty(utcNow())]")), "cannot tell whether"),
        (deployment(declared(), module({}, condition="[empty(utcNow())]")), "skipped a module"),
        (deployment(declared(condition="true")), "of a wrong type"),
        (deployment(declared(), declared(type=f"A.B/c/providers/{ELIGIBLE}")), "unusual PIM type"),
        (deployment(declared(), WIDGET | {"name": "[oops()]"}), "whatIf failed (HTTP 400)"),
        (deployment(declared(1, asking(requestType="AdminExtend"))), "only AdminAssign"),
        (
            deployment(declared(1, asking(principalId="[parameters('p')]")), parameters=SECRET),
            "could not work out what it asks for",
        ),
        (deployment(declared(), metadata="\ud800"), "not valid Unicode"),
        (f'{{"properties": {{template: {{"type": "{ELIGIBLE}"'.encode(), "cannot be read"),
        (b"[" * 5000 + ELIGIBLE.encode(), "past a limit"),
    ],
)
async def test_what_must_stay_untouched_is_forwarded_with_the_reason(tenant, body, why):
    tenant.elsewhere()
    sent = body if isinstance(body, bytes) else json.dumps(body, indent=1).encode()
    await tenant.send("PUT", deployment_url(), sent)
    assert (last_put(tenant).body, tenant.verbs) == (sent, ["note"])
    assert why in tenant.reasons


async def test_a_stack_is_never_edited(tenant):
    tenant.elsewhere()
    stack = f"{GROUP}/providers/Microsoft.Resources/deploymentStacks/s"
    await tenant.send("PUT", stack, deployment(declared()))
    assert (len(tenant.azure.calls), tenant.verbs) == (1, ["note"])


async def test_an_existing_entry_is_no_request(tenant):
    body = deployment(languageVersion="2.0", resources={"old": declared(existing=True)})
    await tenant.send("PUT", deployment_url(), body)
    assert (len(tenant.azure.calls), tenant.decisions) == (1, [])


@pytest.mark.parametrize(("plain", "noted"), [("Role", True), ("role", False)])
async def test_a_pim_duplicate_in_a_linked_template_is_explained(tenant, plain, noted):
    message = f"The {plain} assignment already exists."
    tenant.answer("main", Response.of_error(400, "RoleAssignmentExists", message))
    reply = await tenant.deploy({"properties": {"templateLink": {"id": "spec"}}})
    assert ("linked template or spec" in reply.error.message) is noted


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("/status", "Failed"),
        ("/error", {"code": "Partial"}),
        ("/properties/changes", {}),
        ("/properties/changes/-", 7),
        ("/properties/changes/0/changeType", "Ignore"),
        ("/properties/changes/0/after", None),
        ("/properties/changes/0/after/properties/scheduleInfo", None),
        ("/properties/diagnostics/-", {"code": "NestedDeploymentSkippedFromInternalExpansion"}),
    ],
)
async def test_an_incomplete_what_if_skips_nothing(tenant, path, value):
    tenant.elsewhere(1, asking(None))
    tenant.elsewhere(2, asking(principalId=OTHER_TEAM))
    tenant.answer("=", lambda reply: reply.with_value(path, value) if reply.body else reply)
    body = deployment(declared(), declared(2, asking(principalId=OTHER_TEAM)))
    await tenant.send("PUT", deployment_url(), body)
    assert tenant.verbs == ["note"]
    assert "sent unchanged: whatIf" in tenant.reasons


async def test_a_partial_listing_skips_nothing(tenant):
    tenant.elsewhere()
    away = "https://example.invalid/next"
    tenant.answer("roleEligibilitySchedules", lambda page: page.with_value("/nextLink", away))
    assert "sent unchanged" in (await tenant.deploy(deployment(declared()))).error.message


@pytest.mark.parametrize("limit", ["MAX_EXPRESSION", "MAX_TEMPLATE"])
async def test_an_edit_that_would_break_a_limit_is_not_made(tenant, monkeypatch, limit):
    monkeypatch.setattr(
        skips if limit == "MAX_EXPRESSION" else modules,
        limit,
        {"MAX_EXPRESSION": 100, "MAX_TEMPLATE": 400}[limit],
    )
    tenant.elsewhere()
    assert "break ARM's limit" in (await tenant.deploy(deployment(declared()))).error.message


@pytest.mark.parametrize(("seconds", "verb"), [(76, "rewrite"), (500, "note")])
async def test_what_if_shows_progress_and_is_not_waited_for_without_end(tenant, seconds, verb):
    tenant.elsewhere()
    tenant.azure.service(Deployments).what_if_seconds = seconds
    await tenant.send("PUT", deployment_url(), deployment(declared()))
    assert "pim-deployment: whatIf is still running after 60 s." in tenant.said
    assert tenant.verbs == [verb]


async def test_nothing_is_deployed_for_a_client_that_left_during_what_if(tenant):
    tenant.azure.service(Deployments).what_if_seconds = 60
    client = Client()
    tenant.answer("=", lambda reply: (client.left.done() or client.left.set_result(None), reply)[1])
    with pytest.raises(ConnectionError):
        await tenant.send("PUT", deployment_url(), deployment(declared()), client=client)
    await asyncio.sleep(0)
    assert [call.method for call in tenant.azure.writes] == ["POST"]


async def test_observe_mode_only_records_the_edit():
    tenant = Tenant(PimDeployment(), observe=True)
    tenant.elsewhere()
    assert not succeeded(await tenant.deploy(deployment(declared())))
    assert [(r["decision"], r["applied"]) for r in tenant.decisions] == [("rewrite", False)]


async def test_another_proxy_takes_the_edit_out_of_the_export(tenant):
    body = looped([TEAM], condition="[true()]")
    export = ("POST", f"{deployment_url()}/exportTemplate")
    await tenant.deploy(body)
    await tenant.send(*export)
    assert tenant.decisions == []

    await tenant.deploy(body)
    edited = (await Tenant(azure=tenant.azure).send(*export)).get("/template")
    restored = (await Tenant(PimDeployment(), azure=tenant.azure).send(*export)).get("/template")
    assert edited != restored == body["properties"]["template"]

    await tenant.deploy({"properties": {"template": edited}})
    assert "exported with an earlier edit" in tenant.reasons


@pytest.mark.parametrize("computed", [False, True])
@pytest.mark.parametrize("dropped", [False, True])
async def test_a_dropped_expiration_is_not_read_as_permanent(tenant, computed, dropped):
    tenant.elsewhere(1, asking(None))
    tenant.elsewhere(2, asking(None, principalId=OTHER_TEAM))
    limited = asking("P30D")
    body = deployment(
        declared(1, limited | {"scheduleInfo": "[parameters('s')]"} if computed else limited),
        declared(2, asking(None, principalId=OTHER_TEAM)),
        parameters={"s": {"type": "object", "defaultValue": limited["scheduleInfo"]}},
    )
    if dropped:
        paths = [f"/properties/changes/{n}/after/properties/scheduleInfo" for n in (0, 1)]
        tenant.answer("=", lambda reply: reply.without(*paths))
    assert (await tenant.deploy(body)).text("/status") == "Failed"
    assert ("whatIf left out" if dropped else "Skipped 1 of 2") in tenant.reasons
