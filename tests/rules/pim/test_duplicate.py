import json

import pytest

from armproxy import Response
from armproxy.simulator.services.role_definitions import CONTRIBUTOR
from armproxy.testing import LostError
from armproxy_rules.pim import PimDeployment, PimDuplicate
from armproxy_rules.pim.duplicate import Settings
from tests.rules.pim.kit import (
    ACTIVE,
    DAY,
    ELIGIBLE,
    GROUP,
    MANAGEMENT_GROUP,
    OTHER_TEAM,
    ROLE,
    TEAM,
    WHOLE_SUBSCRIPTION,
    Tenant,
    asking,
    declared,
    deployment,
    name,
    removing,
    url,
)


@pytest.fixture
def tenant():
    return Tenant(PimDuplicate())


def adopting(*more, **options):
    return Tenant(PimDuplicate(Settings(adopt_existing=True)), *more, **options)


def with_stale_listings(tenant):
    """The grant is listed, and nothing that happens from now on is."""
    tenant.elsewhere()
    tenant.clock.advance(DAY)
    tenant.pim.schedule_lag = tenant.pim.request_lag = 3600


async def test_a_first_request_is_forwarded_with_no_lookup(tenant):
    assert (await tenant.put()).status == 201
    assert (len(tenant.azure.calls), tenant.decisions) == (1, [])


@pytest.mark.parametrize("kind", [ELIGIBLE, ACTIVE])
@pytest.mark.parametrize(
    "scope", [GROUP, WHOLE_SUBSCRIPTION, MANAGEMENT_GROUP, f"{GROUP}/providers/A.B/c/d%20e"]
)
async def test_a_repeat_gets_201_and_the_existing_request(tenant, scope, kind):
    tenant.azure.resources.put(f"{GROUP}/providers/A.B/c/d e", {})
    first = await tenant.put(scope=scope, kind=kind)
    again = await tenant.put(scope=scope, kind=kind)
    assert (again.status, again.json) == (201, first.json)
    assert [reply.status for call, reply in tenant.azure.calls if call.is_write] == [201, 409]
    assert tenant.verbs == ["answer"]


async def test_every_page_is_read(tenant):
    tenant.azure.resources.page_size = 1
    tenant.elsewhere(2, asking(roleDefinitionId=CONTRIBUTOR))
    tenant.elsewhere()
    assert (await tenant.put()).status == 201


@pytest.mark.parametrize(("lag", "status"), [(10, 201), (600, 409)])
async def test_a_lagging_listing_is_waited_for_but_not_for_long(tenant, lag, status):
    tenant.pim.schedule_lag = lag
    tenant.elsewhere()
    started = tenant.clock.now()
    assert (await tenant.put()).status == status
    assert tenant.clock.now() - started == 15


async def test_a_difference_keeps_azures_error_and_is_named(tenant):
    tenant.elsewhere(1, asking(None))
    reply = await tenant.put()
    assert (reply.status, reply.error.code) == (409, "Conflict")
    assert reply.error.message.startswith("A role assignment request with Id")
    assert "exists, but is permanent; you asked for P30D" in reply.error.message
    assert len(tenant.azure.writes) == 1


async def test_a_name_that_another_request_has_used_is_not_a_repeat(tenant):
    tenant.elsewhere(1, asking(principalId=OTHER_TEAM))
    tenant.elsewhere(2)
    assert "Choose a new name" in (await tenant.put()).error.message


@pytest.mark.parametrize("request_type", ["AdminExtend", "SelfActivate", "AdminRemove"])
async def test_other_types_of_request_are_never_answered(tenant, request_type):
    tenant.elsewhere()
    assert (await tenant.put(1, asking(requestType=request_type))).status == 409


@pytest.mark.parametrize(
    "error",
    [
        Response.of_error(409, "Conflict", "Another operation is in progress."),
        Response.of_error(400, "RoleAssignmentRequestPolicyValidationFailed", "ExpirationRule"),
    ],
)
async def test_another_error_is_left_alone(tenant, error):
    tenant.elsewhere()
    tenant.answer(name(1), error)
    assert (await tenant.put()).body == error.body


@pytest.mark.parametrize("listing", ["roleEligibilitySchedules", "roleEligibilityScheduleRequests"])
async def test_a_listing_that_fails_keeps_the_error(tenant, listing):
    tenant.elsewhere()
    tenant.answer(listing, Response.of_error(403, "AuthorizationFailed", "No."))
    reply = await tenant.put()
    assert reply.status == 409
    assert "could not be checked" in reply.error.message


async def test_after_the_purge_the_schedule_answers_the_put_and_its_read_back(tenant):
    tenant.elsewhere()
    tenant.pim.purge()
    assert (await tenant.send("GET", url())).status == 404
    reply = await tenant.put()
    assert (reply.status, reply.text("/name")) == (201, name(1))
    assert reply.text("/properties/scheduleInfo/expiration/duration") == "P30D"
    assert reply.text("/properties/targetRoleEligibilityScheduleId").endswith(name(1))

    read = await tenant.send("GET", url())
    assert (read.status, read.json) == (200, reply.json)
    assert (await tenant.send("GET", url(), caller=OTHER_TEAM)).status == 404
    tenant.elsewhere(2, removing())
    assert (await tenant.send("GET", url())).status == 404


async def test_a_grant_under_another_name_keeps_the_error_with_the_import_id(tenant):
    tenant.elsewhere(2)
    reply = await tenant.put()
    assert (reply.status, reply.error.code) == (400, "RoleAssignmentExists")
    assert f" {GROUP}|{ROLE}|{TEAM} " in reply.error.message
    assert "adopt_existing" in reply.error.message


async def test_adoption_answers_and_warns():
    tenant = adopting()
    tenant.elsewhere(2)
    assert (await tenant.put()).status == 201
    assert (await tenant.send("GET", url())).text("/name") == name(1)
    assert tenant.verbs == ["answer", "note", "answer"]
    [finding] = await tenant.finish()
    assert "Adopted" in finding.text
    assert not finding.fails_run


async def test_adoption_still_needs_the_same_expiration():
    tenant = adopting()
    tenant.elsewhere(2, asking(None))
    assert (await tenant.put()).status == 400


@pytest.mark.parametrize("more", [(), (PimDeployment(),)])
@pytest.mark.parametrize("how", ["directly", "by a deployment"])
async def test_removing_adopted_access_goes_through_and_fails_the_run(how, more):
    tenant = adopting(*more)
    tenant.elsewhere(2)
    await tenant.put()
    if how == "directly":
        await tenant.put(3, removing())
    else:
        await tenant.deploy(deployment(declared(3, removing())))
    assert tenant.pim.live == []
    [finding] = await tenant.finish()
    assert finding.fails_run
    assert "also sent its removal" in finding.text


async def test_a_refused_or_unrelated_removal_does_not_fail_the_run():
    tenant = adopting()
    tenant.elsewhere(2)
    tenant.elsewhere(4, asking(principalId=OTHER_TEAM))
    await tenant.put()
    await tenant.put(5, removing(principalId=OTHER_TEAM))
    tenant.pim.shortest_life = 300
    assert (await tenant.put(3, removing())).error.code == "ActiveDurationTooShort"
    assert not any(finding.fails_run for finding in await tenant.finish())
    assert (await tenant.put()).status == 201


async def test_observe_mode_changes_and_adopts_nothing():
    tenant = adopting(observe=True)
    tenant.elsewhere(2)
    assert (await tenant.put()).status == 400
    await tenant.put(3, removing())
    assert [record["applied"] for record in tenant.decisions] == [False, False]
    assert await tenant.finish() == []


@pytest.mark.parametrize("schedule_lag", [0, 3600])
async def test_access_that_somebody_revoked_stays_revoked(tenant, schedule_lag):
    with_stale_listings(tenant)
    tenant.pim.schedule_lag, tenant.pim.request_lag = schedule_lag, 0
    tenant.elsewhere(2, removing())
    reply = await tenant.put()
    assert (reply.status, tenant.pim.live) == (409, [])
    assert "was revoked on" in reply.error.message


@pytest.mark.parametrize("how", ["directly", "by another caller", "reply lost", "by a deployment"])
async def test_a_removal_through_the_proxy_outweighs_stale_listings(tenant, how):
    with_stale_listings(tenant)
    assert (await tenant.put()).status == 201

    def lose(reply):
        raise LostError("reset")

    if how == "reply lost":
        tenant.answer(name(2), lose)
    if how == "by a deployment":
        await tenant.deploy(deployment(declared(2, removing())))
    else:
        caller = {"caller": OTHER_TEAM} if "caller" in how else {}
        await tenant.send("PUT", url(2), {"properties": removing()}, **caller)
    assert "a removal passed through this proxy" in (await tenant.put()).error.message


async def test_a_cancellation_outweighs_stale_listings(tenant):
    later = asking(scheduleInfo={"startDateTime": "2999-01-01T00:00:00Z"})
    first = await tenant.put(1, later)
    assert (await tenant.put(1, later)).status == 201
    tenant.clock.advance(DAY)
    tenant.pim.schedule_lag = tenant.pim.request_lag = 3600
    await tenant.send("POST", f"{url()}/cancel")
    tenant.answer(name(1), lambda reply: first.with_status(200) if reply.ok else reply)
    tenant.answer("roleEligibilityScheduleRequests", Response.of(200, {"value": []}))
    assert "a removal passed through this proxy" in (await tenant.put(1, later)).error.message


async def test_deleting_the_plain_assignment_is_a_removal_of_active_access(tenant):
    tenant.elsewhere(kind=ACTIVE)
    deleted = {"scope": GROUP, "principalId": TEAM, "roleDefinitionId": ROLE}
    tenant.answer(name(7), Response.of(200, {"properties": deleted}))
    await tenant.send("DELETE", url(7, kind="Microsoft.Authorization/roleAssignments"))
    assert (await tenant.put(kind=ACTIVE)).status == 409


async def test_a_module_that_merely_allows_removals_removes_nothing(tenant):
    allowed = {"defaultValue": "AdminAssign", "allowedValues": ["AdminAssign", "AdminRemove"]}
    resource = declared(1, asking(requestType="[parameters('type')]"))
    await tenant.deploy(deployment(resource, parameters={"type": allowed}))
    assert (await tenant.put()).status == 201


async def test_access_granted_again_after_a_removal_can_be_repeated(tenant):
    tenant.elsewhere()
    tenant.clock.advance(DAY)
    tenant.pim.schedule_lag = 10
    await tenant.put(2, removing())
    tenant.clock.advance(1)
    await tenant.put(3)
    assert (await tenant.put(3)).status == 201


async def test_no_free_text_of_a_request_is_logged(tenant):
    tenant.elsewhere(1, asking(condition="(canary one)"))
    await tenant.put(1, asking(condition="(canary two)", justification="canary three"))
    assert "another access condition" in tenant.reasons
    assert "canary" not in json.dumps(tenant.records)


@pytest.mark.parametrize("junk", [None, 7, "text", [[]], {"properties": []}, {"properties": {}}])
async def test_wrongly_typed_bodies_and_listings_change_nothing(tenant, junk):
    tenant.elsewhere()
    assert (await tenant.send("PUT", url(), json.dumps(junk).encode())).status == 409
    tenant.answer("roleEligibilitySchedules", Response.of(200, {"value": [junk]}))
    assert (await tenant.put()).status == 409


async def test_an_old_request_whose_access_somebody_granted_again_is_an_adoption(tenant):
    await tenant.put(1)
    for number, properties in ((2, removing()), (3, None)):
        tenant.clock.advance(4000)
        tenant.elsewhere(number, properties)
    assert (await tenant.put(1)).status == 201
    assert tenant.verbs == ["answer", "note"]
    assert "A destroy will remove it" in (await tenant.finish())[0].text


async def test_a_read_back_is_not_answered_from_access_that_another_request_granted(tenant):
    tenant.elsewhere()
    tenant.pim.purge()
    assert (await tenant.put()).status == 201
    for number, properties in ((2, removing()), (3, None)):
        tenant.clock.advance(4000)
        tenant.elsewhere(number, properties)
    assert (await tenant.send("GET", url())).status == 404
