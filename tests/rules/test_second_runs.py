"""The neighbours of "already exists", and reports of its kind that no rule was written for."""

import pytest

from armproxy import Response
from armproxy.simulator.services.graph_directory import GraphDirectory
from armproxy.testing import GROUP, Harness, default_rules, try_call
from tests.rules.child_loss.test_deployments import Tenant, declared
from tests.rules.faults import IDENTITY, NETWORK, STRANGER, V1, at_once, script

PROVIDERS = f"{GROUP}/providers/Microsoft"
NOTHING = Response.of(200, {"value": []})


@pytest.fixture
def proxy():
    return Harness(*default_rules())


async def refused(proxy, method, url, code, message, body=None, status=409):
    script(proxy, method, Response.of_error(status, code, message))
    return (await at_once(proxy, method, url, body)).error.message


@pytest.mark.parametrize(
    ("kind", "code", "message", "purge"),
    [
        ("CognitiveServices/accounts", "FlagMustBeSetForRestore", "No.", "account purge --name n"),
        (
            "KeyVault/vaults",
            "ConflictError",
            "A vault with the same name already exists in deleted state.",
            "az keyvault purge --name n --location 'West US'",
        ),
        ("KeyVault/managedHSMs", "Conflict", "It is soft-deleted.", "purge --hsm-name n"),
        ("ApiManagement/service", "ServiceAlreadyExistsInSoftDeletedState", "", "--service-name n"),
        ("AppConfiguration/configurationStores", "NameUnavailable", "It is deleted.", "appconfig"),
        (
            "MachineLearningServices/workspaces",
            "BadRequest",
            "Soft-deleted workspace exists.",
            "ml",
        ),
    ],
)
async def test_a_soft_deleted_name_gets_its_commands_and_nothing_is_purged(
    proxy, kind, code, message, purge
):
    url, body = f"{PROVIDERS}.{kind}/n", {"location": "West US", "tags": {}}
    said = await refused(proxy, "PUT", url, code, message, body)
    assert purge in said.partition("To restore: ")[2].partition("to purge: ")[2]
    assert "To restore" not in await refused(proxy, "PUT", url, "Conflict", "It is taken.", body)
    assert len(proxy.azure.writes) == 0


@pytest.mark.parametrize(
    ("kind", "identities", "is_dropped"),
    [
        ("SystemAssigned", {}, True),
        ("SystemAssigned", {IDENTITY: {}}, False),
        ("UserAssigned", {}, False),
    ],
)
async def test_an_empty_identity_map_is_dropped(proxy, kind, identities, is_dropped):
    body = {"identity": {"type": kind, "userAssignedIdentities": identities}}
    trial = await try_call(proxy, "PUT", f"{PROVIDERS}.Web/sites/s", body)
    assert ("userAssignedIdentities" not in trial.sent.get("/identity")) == is_dropped


@pytest.mark.parametrize("is_new", [True, False])
@pytest.mark.parametrize("key", ["id", "appId", "displayName", "getByIds"])
async def test_a_principal_that_arm_just_made_is_waited_for_in_graph(proxy, key, is_new):
    made = await proxy.send("PUT", IDENTITY, {"location": "here", "tags": {}})
    principal = proxy.azure.service(GraphDirectory).objects[made.text("/properties/principalId")]
    await proxy.clock.alarm(1 if is_new else 3600)
    found = Response.of(200, {"value": [principal]})
    if key == "getByIds":
        call = ("POST", f"{V1}/directoryObjects/getByIds", {"ids": [principal["id"]]})
    else:
        value = "deployer" if key == "displayName" else principal[key]
        call = ("GET", f"{V1}/servicePrincipals?$filter={key}%20eq%20'{value}'")
    script(proxy, call[0], NOTHING, found)
    assert bool((await proxy.send(*call)).get("/value")) == is_new
    assert proxy.events("rule_error") == []


@pytest.mark.parametrize(
    ("method", "path", "needed"),
    [
        ("GET", "users/u", "call: User.Read.All."),
        ("POST", "applications", "Application.ReadWrite.OwnedBy"),
        ("POST", f"groups/{STRANGER}/members/$ref", "call: GroupMember.ReadWrite.All."),
        ("POST", f"servicePrincipals/{STRANGER}/appRoleAssignedTo", "AppRoleAssignment.ReadWrite"),
        ("POST", "directoryObjects/getByIds", "call: Directory.Read.All."),
        ("GET", "print/printers", None),
    ],
)
async def test_graphs_403_gets_the_permission(proxy, method, path, needed):
    code, message = "Authorization_RequestDenied", "Insufficient privileges."
    said = await refused(proxy, method, f"{V1}/{path}", code, message, status=403)
    assert needed in said if needed else said == message


@pytest.mark.parametrize(
    ("method", "url"),
    [
        ("PUT", f"{PROVIDERS}.Authorization/roleEligibilityScheduleRequests/{STRANGER}"),
        ("POST", f"{V1}/roleManagement/directory/roleEligibilityScheduleRequests"),
    ],
)
async def test_a_pim_policys_refusal_gets_the_same_advice_in_arm_and_graph(proxy, method, url):
    code = "RoleAssignmentRequestPolicyValidationFailed"
    message = 'The following policy rules failed: ["ExpirationRule"]'
    said = await refused(proxy, method, url, code, message, {}, 400)
    assert ("ExpirationRule: give an end" in said, "MfaRule" in said) == (True, False)


def refuse_repeats(tenant, kind, reply):
    """Inside deployments too, which pass no intercept."""
    dispatch = tenant.azure.dispatch

    def refusing(request):
        is_repeat = request.method == "PUT" and request.type.endswith(kind)
        return (
            reply if is_repeat and tenant.azure.resources.get(request.path) else dispatch(request)
        )

    tenant.azure.dispatch = refusing


@pytest.mark.parametrize(
    ("kind", "properties", "message", "succeeds"),
    [
        # Azure/azure-quickstart-templates#1345
        ("NotificationHubs/namespaces/notificationHubs", {}, "Conflict", True),
        # Azure/bicep#7565: what was cloned cannot be read back.
        ("Web/sites/slots", {"cloningInfo": {"sourceWebAppId": "a"}}, "It already exists.", False),
        # Azure/bicep#5934: a script's failure is a real one.
        ("Kusto/clusters/databases/scripts", {}, "The mapping already exists.", False),
    ],
)
async def test_reports_of_a_second_deployment(kind, properties, message, succeeds):
    tenant, (namespace, *types) = Tenant(), kind.split("/")
    for depth in range(1, len(types)):
        above = "/".join(f"{one}/n" for one in types[:depth])
        tenant.azure.resources.put(f"{PROVIDERS}.{namespace}/{above}", {})
    refuse_repeats(tenant, types[-1].lower(), Response.of_error(409, "Conflict", message))
    resource = declared(kind, "/".join("n" * len(types)), {"properties": properties})
    await tenant.deploy(resource)
    for stored in tenant.azure.resources.documents.values():
        stored["properties"].pop("cloningInfo", None)
    assert ((await tenant.deploy(resource)).error is None) == succeeds


async def test_a_redeployed_network_does_not_try_to_delete_a_subnet_that_is_in_use():
    """Azure/missionlz#695"""
    tenant, network = Tenant(), declared("Network/virtualNetworks", "hub")
    await tenant.deploy(network)
    tenant.azure.resources.put(f"{NETWORK}/subnets/endpoints", {})
    await tenant.deploy(network)
    assert tenant.azure.resources.get(f"{NETWORK}/subnets/endpoints")


async def test_a_deployment_that_exists_in_another_region_is_no_success(proxy):
    """Azure-Samples/azure-ml-federated-learning#77 and Azure/data-management-zone#127"""
    url, body = f"{PROVIDERS}.Resources/deployments/d", {"properties": {}}
    proxy.azure.resources.put(url, body)
    message = "The deployment already exists in location 'eastus'."
    assert await refused(proxy, "PUT", url, "InvalidDeploymentLocation", message, body) == message
