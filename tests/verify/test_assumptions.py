"""Each check on the simulator as it is, with its assumption made false, and with an obstacle."""

import re

import pytest

from armproxy import Response, dumps, loads
from armproxy.interfaces import LostError
from armproxy.simulator import OBJECT_ID
from armproxy.simulator.services.busy_parents import BusyParents
from armproxy.simulator.services.deployments import Deployments
from armproxy.simulator.services.pim import Pim
from armproxy.simulator.services.role_definitions import READER
from armproxy.verify.runner import Verdict
from armproxy_rules.verify import ASSUMPTIONS

CHECKED = [assumption.id for assumption in ASSUMPTIONS if not isinstance(assumption.check, str)]
NEEDS_PIM = [name for name in CHECKED if not name.startswith(("busy", "sync"))]


def is_pim_put(request):
    return request.method == "PUT" and request.type.endswith("schedulerequests")


def is_edited(request):
    return b"armproxy-v1" in request.body


def refusal(status, code, message="No."):
    return lambda request, below: Response.of_error(status, code, message)


def respelt(message, pattern, replacement):
    text = re.sub(pattern, replacement, message.body.decode())
    return message.with_json(loads(text.encode())) if text else message


def replies(pattern, replacement, path=""):
    def change(request, below):
        return respelt(below(request), pattern, replacement)

    return lambda trial: trial.alter(lambda request: path in request.key, change)


def requests(pattern, replacement):
    def change(request, below):
        return below(respelt(request, pattern, replacement))

    return lambda trial: trial.alter(is_edited, change)


def refuses(when, status, code):
    return lambda trial: trial.alter(when, refusal(status, code))


def sets(service, **values):
    return lambda trial: vars(trial.azure.service(service)).update(values)


def after_removal(step):
    def change(trial, request, below):
        reply = below(request)
        if reply.ok:
            step(trial.azure.service(Pim))
        return reply

    return lambda trial: trial.alter(
        lambda request: b"AdminRemove" in request.body, lambda r, below: change(trial, r, below)
    )


def listings_lag(pim):
    pim.azure.clock.advance(0.01)
    pim.schedule_lag = pim.request_lag = 100


def one_what_if_at_a_time(trial):
    last = [0]

    def change(request, below):
        if trial.azure.clock.now() < last[0] + 0.5:
            return Response.of_error(409, "DeploymentActive", "It is running.")
        last[0] = trial.azure.clock.now()
        return below(request)

    trial.alter(lambda request: request.key.endswith("/whatif"), change)


def refusals_take_effect(trial):
    def change(request, below):
        reply = below(request)
        if reply.status == 409:
            trial.azure.resources.put(request.resource, request.json)
        return reply

    trial.alter(lambda request: "/subnets/" in request.key, change)


def stays_busy(trial):
    def change(request, below):
        reply = below(request)
        if reply.ok:
            trial.azure.service(BusyParents).occupy(request.resource.parent.key, 3600)
        return reply

    trial.alter(lambda request: request.is_write and "/subnets/" in request.key, change)


def second_put_of_a_sync_group_fails(trial):
    def exists(request):
        is_put = request.method == "PUT" and "/syncgroups/" in request.key
        return is_put and trial.azure.resources.get(request.resource)

    trial.alter(exists, refusal(400, "MgmtBadArgument", "The property 'Tags' changed."))


FALSE = [
    ("pim-schedule", sets(Pim, schedule_lag=100)),
    ("pim-schedule", replies('"Direct"', '"Group"')),
    ("pim-schedule", replies("ScheduleRequestId", "Other")),
    ("pim-conflict", replies(r"with Id: \S+", "")),
    ("pim-new-name", replies("RoleAssignmentExists", "Duplicate")),
    ("pim-removal", after_removal(listings_lag)),
    ("pim-old-name", after_removal(Pim.purge)),
    ("what-if-rows", replies('"expiration"', '"noise"', "/operationresults/")),
    ("what-if-rows", replies("PT1H", "PT2H", "/operationresults/")),
    ("what-if-rows", replies('"Create"', '"Unsupported"', "/operationresults/")),
    ("what-if-rows", sets(Deployments, what_if_seconds=200)),
    ("what-if-pair", one_what_if_at_a_time),
    ("validate", refuses(lambda r: r.key.endswith("/validate"), 400, "InvalidTemplateDeployment")),
    ("deployment-error", replies("A role assignment request with Id", "The request")),
    *(
        (name, change)
        for name in ("condition", "condition-in-variable")
        for change in (
            refuses(is_edited, 400, "InvalidTemplate"),
            requests(r'"\[+if\([^"]*"', "true"),
            requests(r'"\[+if\([^"]*"', "false"),
        )
    ),
    ("export", replies(r", false\(\)", ",false()", "/exporttemplate")),
    ("reference", refuses(lambda request: b"reference(" in request.body, 400, "InvalidTemplate")),
    ("reference", replies(f'"value":"{OBJECT_ID}"', '"value":""', "/deployments/")),
    ("busy-virtual-network", replies("AnotherOperationInProgress", "NotNow")),
    ("busy-virtual-network", refusals_take_effect),
    ("busy-virtual-network", stays_busy),
    ("busy-network-security-group", replies("AnotherOperationInProgress", "NotNow")),
    ("busy-route-table", replies("RetryableErrorDueToAnotherOperation", "AnotherOperationRuns")),
    ("sync-unchanged", replies('"syncGroupStatus"', '"newSetting"')),
    ("sync-untagged", second_put_of_a_sync_group_fails),
    ("sync-tags", replies('"properties"', '"tags":{"a":"b"},"properties"', "/syncgroups/")),
    ("sync-tags", refuses(lambda request: b'"armproxy":' in request.body, 400, "BadRequest")),
]


def lost(request, below):
    raise LostError("The proxy proxy.corp.example dropped the call.")


UNCHECKED = [
    (NEEDS_PIM, refuses(is_pim_put, 400, "AadPremiumLicenseRequired"), "lacks a licence"),
    (NEEDS_PIM, refuses(is_pim_put, 403, "AuthorizationFailed"), "lacks a permission"),
    (NEEDS_PIM, replies('"Provisioned"', '"PendingApproval"'), "did not make the grant"),
    (NEEDS_PIM, lambda trial: trial.alter(is_pim_put, lost), "Azure did not answer"),
    (["pim-removal", "pim-old-name"], sets(Pim, shortest_life=9999), "ActiveDurationTooShort"),
    (["condition", "reference"], refuses(is_edited, 503, "Unavailable"), "HTTP 503"),
    (["condition"], replies(r"with Id: \S+", ""), "a skip would not show"),
    (["busy-virtual-network"], sets(BusyParents, enabled=False), "refused none"),
    (["busy-route-table"], refuses(lambda r: "/routes/" in r.key, 429, "TooManyRequests"), "429"),
    (
        ["validate", "what-if-rows", "deployment-error"],
        refuses(lambda request: "/deployments/" in request.key, 404, "ResourceGroupNotFound"),
        "missing or locked",
    ),
    (
        ["busy-virtual-network"],
        refuses(lambda request: request.is_write and "/subnets/" in request.key, 400, "Invalid"),
        "on an idle parent too",
    ),
    (
        ["busy-route-table"],
        refuses(lambda request: "/routetables/" in request.key, 403, "RequestDisallowedByPolicy"),
        "A policy forbids it",
    ),
    (
        ["sync-unchanged", "sync-untagged", "sync-tags"],
        refuses(lambda r: "storagesync" in r.key, 409, "MissingSubscriptionRegistration"),
        "not registered",
    ),
]


async def test_every_assumption_with_a_check_holds_on_the_simulator_and_no_other_does(trial):
    rows = await trial.run()
    assert [name for name, (verdict, _) in rows.items() if verdict is Verdict.HOLDS] == CHECKED
    assert trial.results.count(Verdict.UNCHECKED) == len(ASSUMPTIONS) - len(CHECKED)
    assert not trial.azure.resources.documents


def test_every_check_is_made_to_fail_below():
    assert {name for name, _ in FALSE} == set(CHECKED)


@pytest.mark.parametrize(("name", "falsify"), FALSE, ids=[name for name, _ in FALSE])
async def test_a_false_assumption_does_not_hold(trial, name, falsify):
    falsify(trial)
    verdict, seen = (await trial.run(name))[name]
    assert verdict is Verdict.FALSE, seen
    assert not trial.group_exists


@pytest.mark.parametrize(("names", "obstruct", "why"), UNCHECKED, ids=[u[2] for u in UNCHECKED])
async def test_an_obstacle_is_no_verdict(trial, names, obstruct, why):
    obstruct(trial)
    rows = await trial.run(*names)
    assert rows.keys() == set(names)
    for verdict, seen in rows.values():
        assert verdict is Verdict.UNCHECKED, seen
        assert why in seen
    assert "corp.example" not in trial.text


async def test_the_known_error_about_tags_bears_the_assumption_out(trial):
    second_put_of_a_sync_group_fails(trial)
    verdict, seen = (await trial.run("sync-tags"))["sync-tags"]
    assert (verdict, "MgmtBadArgument" in seen) == (Verdict.HOLDS, True)


async def test_a_caller_who_cannot_be_eligible_gets_an_active_grant(trial):
    refuses(lambda r: is_pim_put(r) and "eligibility" in r.type, 400, "InvalidPrincipal")(trial)
    rows = await trial.run(*NEEDS_PIM)
    assert {verdict for verdict, _ in rows.values()} == {Verdict.HOLDS}
    assert "active grant" in rows["pim-schedule"][1]


async def test_it_writes_only_in_its_group_and_grants_only_reader_to_its_caller(trial):
    await trial.run()
    assert all(f"{w.key}/".startswith(f"{trial.group.lower()}/") for w in trial.azure.writes)
    pim = trial.azure.service(Pim)
    [(_, scope, principal, role)] = [entry.access for entry in pim.schedules]
    assert (scope, principal, role[-36:]) == (trial.group.lower(), OBJECT_ID, READER)
    assert not pim.live


async def test_the_result_repeats_no_id_name_or_message(trial):
    def leak(request, below):
        details = [{"code": text} for text in (OBJECT_ID, trial.group, "a@b.example", "my-name")]
        message = f"canary {dumps(request.json).decode()} {request.path}"
        return Response.of(400, {"error": {"code": "No", "message": message, "details": details}})

    trial.alter(lambda r: r.is_write and "/deployments/" in r.key, leak)
    trial.alter(lambda r: r.is_write and "/subnets/" in r.key, leak)
    await trial.run()
    assert "HTTP 400 No" in trial.text
    assert not re.search(r"[0-9a-f]{8}|canary|@|my-name|/subscriptions|armproxy-verify", trial.text)
