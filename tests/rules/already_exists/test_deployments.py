import pytest

from armproxy import Response
from armproxy.simulator import SUBSCRIPTION
from armproxy.simulator.services.role_assignments import RoleAssignments
from armproxy.testing import GROUP
from tests.reports.logs import log_of, report_of
from tests.rules.already_exists.test_writes import ACCOUNT, ENTRA_ONLY, JOB, TERRAFORM
from tests.rules.child_loss.test_deployments import DEPLOYMENTS, Tenant, declared, module
from tests.rules.faults import IDENTITY, READER, STRANGER, assignment

SCHEDULES = "Microsoft.Automation/automationAccounts/jobSchedules"
ASSIGNMENTS = "Microsoft.Authorization/roleAssignments"
NAME = "dddddddd-0000-4000-8000-000000000001"
URL = f"{GROUP}/{DEPLOYMENTS}/d"
NEW = declared("ManagedIdentity/userAssignedIdentities", "deployer")
PLAIN_JOB = JOB | {"parameters": {"a": "1"}}


def schedule(name=f"a/{NAME}", **properties):
    body = {"properties": PLAIN_JOB | properties}
    return declared("Automation/automationAccounts/jobSchedules", name, body)


def grant(**properties):
    body = {"properties": {"principalId": STRANGER, "roleDefinitionId": READER, **properties}}
    return declared("Authorization/roleAssignments", "[guid('grant')]", body)


def output(expression):
    return {"outputs": {"o": {"type": "string", "value": expression}}}


@pytest.fixture
def tenant():
    tenant = Tenant()
    tenant.azure.resources.put(ACCOUNT, {})
    return tenant


def attempts(tenant):
    return [one["outcome"] for one in tenant.events("operation")]


async def has_twin(tenant, **held):
    method, url, body = assignment(STRANGER)
    tenant.azure.handle(tenant.build(method, url, {"properties": body["properties"] | held}))


@pytest.mark.parametrize(
    ("resource", "options"),
    [
        (schedule(), {}),
        (schedule("[format('a/{0}', guid('x'))]", runbook={"name": "[uniqueString('x')]"}), {}),
        (schedule("[format('a/{0}', copyIndex())]") | {"copy": {"name": "c", "count": 2}}, {}),
        (module(module(schedule())), {}),
        (module(schedule(), resourceGroup="rg"), {"scope": f"/subscriptions/{SUBSCRIPTION}"}),
        (
            declared(
                "Sql/servers",
                "s",
                {"location": "[resourceGroup().location]", "properties": ENTRA_ONLY},
            ),
            {},
        ),
    ],
)
async def test_a_second_deployment_succeeds_and_the_log_shows_both_attempts(
    tenant, resource, options
):
    assert (await tenant.deploy(resource, **options)).ok
    beside = module(NEW, resourceGroup="rg") | {"name": "new"}
    reply = await tenant.deploy(resource, beside, **options)
    assert (reply.text("/status"), attempts(tenant)) == ("Succeeded", ["failed", "succeeded"])
    assert tenant.azure.resources.get(IDENTITY)
    report = report_of(log_of(tenant))
    assert (report.failures, len(report.recovered)) == ([], 1)
    export = await tenant.send(
        "POST", f"{options.get('scope', GROUP)}/{DEPLOYMENTS}/d/exportTemplate"
    )
    assert export.get("/template/resources") == [resource, beside]


async def test_what_waited_for_it_is_deployed_and_its_output_is_right(tenant):
    await tenant.deploy(schedule())
    read = f"[reference(resourceId('{SCHEDULES}', 'a', '{NAME}'), '2023-11-01').runbook.name]"
    await tenant.deploy(schedule(), NEW | {"dependsOn": [NAME]}, **output(read))
    assert tenant.azure.resources.get(IDENTITY)
    assert (await tenant.send("GET", URL)).get("/properties/outputs/o/value") == "r"


@pytest.mark.parametrize("names_it", [True, False])
async def test_a_role_under_another_name_is_not_assigned_twice(tenant, names_it):
    tenant.azure.service(RoleAssignments).names_existing = names_it
    await has_twin(tenant)
    # The first attempt makes the schedule, which would refuse the second.
    assert (await tenant.deploy(module(grant()), schedule())).text("/status") == "Succeeded"
    assert len(tenant.azure.service(RoleAssignments).documents) == 1


async def test_a_principal_that_only_the_deployment_knows_is_no_obstacle(tenant):
    await has_twin(tenant)
    tenant.azure.resources.put(IDENTITY, {"properties": {"principalId": STRANGER}})
    reply = await tenant.deploy(grant(principalId=f"[reference('{IDENTITY}', '1').principalId]"))
    assert reply.text("/status") == "Succeeded"


@pytest.mark.parametrize(
    ("held", "template", "said"),
    [
        ({"condition": "only some"}, {}, "differs from this write in: condition"),
        ({}, output("[guid('grant')]"), "needs a value of roleAssignments/"),
        ({}, output(f"[resourceId('{ASSIGNMENTS}', 'x')]"), "needs a value of roleAssignments/"),
    ],
)
async def test_a_role_with_a_condition_or_whose_id_is_used_keeps_the_error(
    tenant, held, template, said
):
    await has_twin(tenant, **held)
    assert said in (await tenant.deploy(grant(), **template)).error.message
    assert attempts(tenant) == ["failed"]


async def test_terraform_is_not_handed_anothers_role(tenant):
    await has_twin(tenant)
    body = {"properties": {"template": {"resources": [grant()]}}}
    assert "must import" in (await tenant.complete("PUT", URL, body, TERRAFORM)).error.message


SCRIPT = declared("Resources/deploymentScripts", "s", {})
LINKED = module() | {"properties": {"template": "[variables('t')]"}}


@pytest.mark.parametrize(
    ("resources", "template", "said"),
    [
        ([schedule(parameters={"a": "2"})], {}, "differs from this write in: parameters/a"),
        ([schedule(parameters=None)], {}, "differs from this write in: parameters"),
        ([schedule(parameters="[first(createArray(null()))]")], {}, "only the deployment itself"),
        ([schedule(), SCRIPT], {}, "would run twice"),
        ([schedule(), LINKED], {"variables": {"t": {"resources": []}}}, "not written inline"),
        ([schedule()], output(f"[reference('{NAME}').runbook.name]"), "needs a value"),
    ],
)
async def test_in_any_doubt_the_first_failure_stands(tenant, resources, template, said):
    await tenant.deploy(schedule())
    assert said in (await tenant.deploy(*resources, **template)).error.message
    assert attempts(tenant) == ["failed"]


async def test_complete_mode_is_never_sent_again(tenant):
    body = {"properties": {"mode": "Complete", "template": {"resources": [schedule()]}}}
    await tenant.complete("PUT", URL, body)
    assert "Incremental" in (await tenant.complete("PUT", URL, body)).error.message


async def test_a_real_failure_beside_it_is_left_as_it_is(tenant):
    await tenant.deploy(schedule())
    orphan = declared("Network/routeTables/routes", "none/r", {})
    reply = await tenant.deploy(schedule(), orphan)
    assert (attempts(tenant), "already-exists" in reply.error.message) == (["failed"], False)


async def test_it_is_sent_once_more_at_most(tenant):
    other = schedule(f"a/{NAME[:-1]}2")
    await tenant.deploy(schedule(), other)
    reply = await tenant.deploy(schedule(), other | {"dependsOn": [NAME]})
    assert (reply.text("/status"), attempts(tenant)) == ("Failed", ["failed", "failed"])


async def test_a_skip_by_name_hits_no_namesake_that_has_yet_to_be_made(tenant):
    elsewhere = GROUP.replace("/rg", "/other")
    for parent in (elsewhere, ACCOUNT.replace("/rg/", "/other/")):
        tenant.azure.resources.put(parent, {})
    await tenant.deploy(schedule("a/plain"))
    hidden = schedule("[format('a/{0}', take('plain', 5))]")
    later = module(hidden, resourceGroup="other") | {"name": "later", "dependsOn": ["plain"]}
    assert "may be named like" in (await tenant.deploy(hidden, later)).error.message


@pytest.mark.parametrize("case", ["another caller polls", "a later write", "observe mode"])
async def test_it_is_sent_again_only_for_its_own_client_and_over_nothing(tenant, case):
    await tenant.deploy(schedule())
    body = {"properties": {"template": {"resources": [schedule()]}}}
    monitor = (await tenant.send("PUT", URL, body)).headers.get("Azure-AsyncOperation")
    await tenant.clock.alarm(5)
    if case == "a later write":
        await tenant.send("PATCH", URL, {"tags": {}})
    tenant.engine.use_rules(
        tenant.engine.index.rules, observing=case == "observe mode", require_audit=False
    )
    who = {"caller": STRANGER} if case == "another caller polls" else {}
    assert (await tenant.send("GET", monitor, **who)).text("/status") == "Failed"
    assert sum(call.method == "PUT" for call in tenant.azure.writes) == 2


async def test_a_second_attempt_that_azure_refuses_leaves_the_first_failure(tenant):
    def refuse_edits(request, below):
        is_edited = b"armproxy" in request.body and request.method == "PUT"
        return Response.of_error(400, "InvalidTemplate", "No.") if is_edited else below(request)

    await tenant.deploy(schedule())
    tenant.azure.intercepts.append(refuse_edits)
    error = (await tenant.deploy(schedule())).error
    assert (error.code, "did not accept" in error.message) == ("DeploymentFailed", True)
