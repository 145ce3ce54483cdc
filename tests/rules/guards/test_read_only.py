import pytest

from armproxy import Match, Rewrite, Rule
from armproxy.testing import GRAPH, GROUP, Harness, default_rules, try_call
from armproxy_rules.guards.read_only import ReadOnly, Settings
from tests.rules.faults import STRANGER

MACHINES = f"{GROUP}/providers/Microsoft.Compute/virtualMachines"
ACCOUNT = f"{GROUP}/providers/Microsoft.Storage/storageAccounts/s"
BUS = f"{GROUP}/providers/Microsoft.ServiceBus/namespaces/n"
AZURERM_REFRESH = (
    "DocumentDB/databaseAccounts/a/readonlykeys",
    "DesktopVirtualization/hostPools/p/retrieveRegistrationToken",
    "DataFactory/factories/f/integrationRuntimes/r/getStatus",
    "ContainerRegistry/registries/r/webhooks/w/getCallbackConfig",
    "EventGrid/eventSubscriptions/s/getFullUrl",
    "HDInsight/clusters/c/configurations",
    "NotificationHubs/namespaces/n/notificationHubs/h/pnsCredentials",
    "OperationalInsights/workspaces/w/sharedKeys",
    "Web/sites/s/publishxml",
    "Web/sites/s/slots/s/publishxml",
)


def arm_batch(*calls):
    return "POST", "/batch", {"requests": [{"httpMethod": m, "url": url} for m, url in calls]}


def graph_batch(*calls, **more):
    entries = [{"id": "1", "method": method, "url": url, **more} for method, url in calls]
    return "POST", f"{GRAPH}/v1.0/$batch", {"requests": entries}


async def tried(*call, rule=None, **options):
    return await try_call(Harness(*default_rules(), rule or ReadOnly()), *call, **options)


@pytest.mark.parametrize(
    "call",
    [
        ("GET", ACCOUNT),
        ("HEAD", GROUP),
        ("POST", f"{ACCOUNT}/LISTKEYS"),
        ("POST", f"{GROUP}/providers/Microsoft.Web/sites/s/config/appsettings/list"),
        ("POST", f"{BUS}/authorizationRules/r/listKeys"),
        ("POST", f"{GROUP}/providers/Microsoft.Resources/deployments/d/whatIf", {}),
        ("POST", "/providers/Microsoft.ResourceGraph/resources", {}),
        ("POST", "/subscriptions/s/providers/Microsoft.Storage/checkNameAvailability", {}),
        ("POST", f"{GROUP}/providers/Microsoft.Network/networkInterfaces/n/effectiveRouteTable"),
        ("POST", f"{GROUP}/providers/Microsoft.PolicyInsights/policyStates/latest/queryResults"),
        ("POST", "/subscriptions/s/providers/Microsoft.Authorization/acquirePolicyToken", {}),
        ("POST", f"{BUS}/disasterRecoveryConfigs/checkNameAvailability", {}),
        ("POST", f"{GROUP}/providers/Microsoft.CostManagement/query", {}),
        ("POST", f"{GROUP}/exportTemplate", {}),
        ("POST", f"{GROUP}/validateMoveResources", {}),
        ("POST", "/providers/Microsoft.Resources/validateResources", {}),
        ("POST", "/providers/Microsoft.Resources/calculateTemplateHash", {}),
        *(("POST", f"{GROUP}/providers/Microsoft.{path}") for path in AZURERM_REFRESH),
        ("POST", f"{GRAPH}/v1.0/directoryObjects/getByIds", {}),
        ("POST", f"{GRAPH}/v1.0/users/{STRANGER}/microsoft.graph.getMemberGroups", {}),
        arm_batch(("GET", f"https://management.azure.com{GROUP}"), ("POST", f"{ACCOUNT}/listKeys")),
        graph_batch(("GET", "users"), ("post", "/directoryObjects/getByIds")),
    ],
)
async def test_a_read_passes_with_no_decision(call):
    trial = await tried(*call)
    assert (trial.sent is not None, trial.decisions) == (True, [])


@pytest.mark.parametrize(
    "call",
    [
        ("PUT", ACCOUNT, {}),
        ("PATCH", ACCOUNT, {}),
        ("DELETE", f"{MACHINES}/list"),
        ("MERGE", ACCOUNT, {}),
        ("POST", f"{MACHINES}/list/restart"),
        ("POST", f"{MACHINES}/listKeys"),
        ("POST", f"{BUS}/authorizationRules/listen"),
        ("POST", f"{MACHINES}/m/listKeys/../restart"),
        ("POST", f"{MACHINES}/m/restart?x=/listKeys"),
        ("POST", f"{MACHINES}/m%2Frestart"),
        ("POST", f"{ACCOUNT}/regenerateKey", {}),
        ("PUT", f"{ACCOUNT}/listKeys", {}),
        (
            "POST",
            f"{GROUP}/providers/Microsoft.PolicyInsights/policyStates/latest/triggerEvaluation",
        ),
        ("POST", f"{GROUP}/providers/Microsoft.Cache/redis/r/export", {}),
        ("POST", f"{GROUP}/providers/Microsoft.CostManagement/exports/e/run"),
        ("POST", f"{GROUP}/providers/Microsoft.Compute/disks/d/beginGetAccess", {}),
        ("PUT", f"{BUS}/disasterRecoveryConfigs/checkNameAvailability", {}),
        ("DELETE", f"{BUS}/disasterRecoveryConfigs/checkNameAvailability"),
        ("POST", f"{BUS}/disasterRecoveryConfigs/checkNameAvailability/failover"),
        ("POST", "/what/is/this"),
        ("POST", f"{GRAPH}/v1.0/applications", {}),
        ("POST", f"{GRAPH}/v1.0/applications/{STRANGER}/addPassword", {}),
        ("DELETE", f"{GRAPH}/beta/groups/{STRANGER}"),
        arm_batch(("GET", GROUP), ("DELETE", GROUP)),
        arm_batch(("POST", "/batch")),
        ("POST", "/batch", b"{"),
        ("POST", "/batch", {"requests": [{"httpMethod": "GET", "method": "PUT", "url": GROUP}]}),
        (
            "POST",
            "/batch",
            b'{"requests": [{"httpMethod": "PUT", "httpMethod": "GET", "url": "/"}]}',
        ),
        graph_batch(("PATCH", f"/users/{STRANGER}")),
        graph_batch(("GET", "/users"), headers={"X-HTTP-Method": "DELETE"}),
    ],
)
async def test_all_else_is_refused_with_403_and_nothing_reaches_azure(call):
    proxy = Harness(*default_rules(), ReadOnly())
    response = await proxy.send(*call)
    assert (response.status, response.error.code) == (403, "ArmproxyReadOnly")
    assert (response.retry_after, proxy.azure.calls) == (None, [])


async def test_what_may_be_a_read_is_refused_with_400():
    override = await tried("GET", ACCOUNT, headers={"X-HTTP-Method-Override": "DELETE"})
    unknown = await tried("POST", f"{ACCOUNT}/getSomething")
    assert [(one.sent, one.response.status) for one in (override, unknown)] == [(None, 400)] * 2


async def test_a_registration_is_told_how_to_stop():
    trial = await tried("POST", "/subscriptions/s/providers/Microsoft.Web/register")
    assert "ARM_RESOURCE_PROVIDER_REGISTRATIONS=none" in trial.response.error.message


async def test_a_setting_allows_another_post():
    assert (await tried("POST", f"{ACCOUNT}/query", rule=ReadOnly(Settings(("Query",))))).sent


@pytest.mark.parametrize("action", ["queryAndDelete", "validateAndDeploy", "whatIfNot", "quer"])
async def test_only_a_whole_name_counts(action):
    assert not (
        await tried("POST", f"{ACCOUNT}/{action}", rule=ReadOnly(Settings(("Query",))))
    ).sent


class Turncoat(Rule):
    id, priority, match = "turncoat", 1000, Match(methods={"POST"})

    async def on_request(self, request, context):
        return Rewrite(request.with_target(f"{ACCOUNT}/regenerateKey"), "Why not.")


async def test_no_rule_can_turn_a_read_into_a_write_behind_it():
    proxy = Harness(ReadOnly(), Turncoat())
    assert ((await proxy.send("POST", f"{ACCOUNT}/listKeys")).status, proxy.azure.calls) == (
        403,
        [],
    )


@pytest.mark.parametrize("fault", ["the log", "the guard"])
async def test_it_refuses_also_when_something_is_broken(fault, monkeypatch):
    proxy = Harness(ReadOnly())
    proxy.disk_full = fault == "the log"
    if fault == "the guard":
        monkeypatch.setattr(ReadOnly, "_only_reads", None)
    response = await proxy.send("DELETE", GROUP)
    assert (response.status, response.error.code, proxy.azure.calls) == (
        403,
        "ArmproxyReadOnly",
        [],
    )


async def test_in_observe_mode_it_records_once_and_the_write_goes():
    guard = ReadOnly()
    guard.observes_only = True
    trial = await tried("DELETE", ACCOUNT, rule=guard)
    assert (trial.sent is not None, [one["applied"] for one in trial.decisions]) == (True, [False])
