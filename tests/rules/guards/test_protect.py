"""Each way to lose a resource, beside a harmless neighbour."""

import asyncio

import pytest

from armproxy import Response, Run, with_value
from armproxy.protocol import catalog
from armproxy.simulator import SUBSCRIPTION
from armproxy.testing import GRAPH, GROUP, Harness
from armproxy_rules.guards.protect import Protect, Settings
from tests.rules.faults import NETWORK, STRANGER, V1
from tests.rules.guards.test_read_only import arm_batch, graph_batch

HOME = f"/subscriptions/{SUBSCRIPTION}"
OTHER = f"{HOME}/resourceGroups/other"
VAULT = f"{GROUP}/providers/Microsoft.KeyVault/vaults/prod"
SUBNET, NSG = (
    f"{NETWORK}/subnets/db",
    f"{GROUP}/providers/Microsoft.Network/networkSecurityGroups/g",
)
DISK = f"{GROUP}/providers/Microsoft.Compute/disks/d"
SCALE_SET = f"{GROUP}/providers/Microsoft.Compute/virtualMachineScaleSets/s"
DELETED = f"{HOME}/providers/Microsoft.KeyVault/locations/westus2/deletedVaults"
ACCOUNTS = f"{HOME}/providers/Microsoft.CognitiveServices/locations/westus2/resourceGroups"
PIM = "providers/Microsoft.Authorization/roleEligibilityScheduleRequests"
ALIASES = "/providers/Microsoft.Subscription/aliases"
APP, APP_ID, PRINCIPAL = (f"{n * 8}-0000-4000-8000-000000000001" for n in "cde")


def deployment(scope, **properties):
    return "PUT", f"{scope}/providers/Microsoft.Resources/deployments/d", {"properties": properties}


def stack(scope, name="s"):
    return f"{scope}/providers/Microsoft.Resources/deploymentStacks/{name}"


def unmanage(choice):
    return {"properties": {"actionOnUnmanage": {"resources": choice}}}


def subnets(*names):
    return "PUT", NETWORK, {"properties": {"subnets": [{"name": name} for name in names]}}


def linked(nsg, **more):
    return {"properties": {"networkSecurityGroup": {"id": nsg}, **more}}


def owner(kind, name):
    return f"{OTHER}/providers/Microsoft.{kind}/{name}"


def machine(option):
    disk = {"deleteOption": option, "managedDisk": {"id": DISK}}
    return {"properties": {"storageProfile": {"dataDisks": [disk]}}}


AKS, VM, MANAGED = (
    "ContainerService/managedClusters",
    "Compute/virtualMachines",
    "Solutions/applications",
)
ENVIRONMENTS = "App/managedEnvironments"
PLAN, SITE = (f"{GROUP}/providers/Microsoft.Web/{kind}" for kind in ("serverfarms/p", "sites/s"))
MACHINE = f"{GROUP}/providers/Microsoft.Compute/virtualMachines/m"
BULK = f"{OTHER}/providers/Microsoft.Compute/locations/westus2/virtualMachinesBulkDelete"
PROFILE = f"{GROUP}/providers/Microsoft.Network/trafficManagerProfiles/t"
ENDPOINT = {"name": "e", "id": f"{PROFILE}/azureEndpoints/e"}
ROLE = f"providers/Microsoft.Authorization/roleDefinitions/{APP}"
APPLICATION = {"id": APP, "appId": APP_ID, "web": {"redirectUris": ["a", "b"]}}
STORED = {
    NETWORK: {"properties": {"subnets": [{"name": "db"}, {"name": "web"}]}},
    SUBNET: linked(NSG),
    f"{NETWORK}/subnets/web": linked(NSG + "2"),
    NSG: {"properties": {"securityRules": [{"name": "deny"}]}},
    VAULT: {"properties": {"accessPolicies": [{"objectId": STRANGER}]}},
    f"{DELETED}/prod": {"properties": {"vaultId": VAULT}},
    f"{DELETED}/dev": {
        "properties": {"vaultId": f"{OTHER}/providers/Microsoft.KeyVault/vaults/dev"}
    },
    owner(AKS, "a"): {"properties": {"nodeResourceGroup": "rg"}},
    owner(AKS, "b"): {"properties": {"nodeResourceGroup": "nodes"}},
    owner(MANAGED, "a"): {"properties": {"managedResourceGroupId": GROUP}},
    owner(ENVIRONMENTS, "a"): {"properties": {"infrastructureResourceGroup": "rg"}},
    owner(ENVIRONMENTS, "b"): {"properties": {"infrastructureResourceGroup": "infra"}},
    f"{HOME}/resourceGroups": {
        "value": [
            {"id": GROUP, "managedBy": f"{OTHER}-2/providers/Contoso.Novel/things/a"},
            {"id": OTHER},
        ]
    },
    **{f"{SITE}{n}": {"properties": {"serverFarmId": f"{PLAN}{n[0]}"}} for n in ("1", "2a", "2b")},
    f"{PLAN}1/sites": {"value": [{"id": f"{SITE}1"}]},
    f"{PLAN}2/sites": {"value": [{"id": f"{SITE}2a"}, {"id": f"{SITE}2b"}]},
    PROFILE: {"properties": {"endpoints": [ENDPOINT]}},
    owner(VM, "a"): machine("Delete"),
    owner(VM, "b"): machine("Detach"),
    stack(OTHER, "far"): {"properties": {"resources": [{"id": VAULT}]}},
    f"{ALIASES}/a": {"properties": {"subscriptionId": SUBSCRIPTION}},
    f"/v1.0/applications/{APP}": APPLICATION,
    f"/v1.0/applications(appId='{APP_ID}')": APPLICATION,
    f"/v1.0/directoryObjects/{APP}": APPLICATION | {"@odata.type": "#microsoft.graph.application"},
    f"/v1.0/servicePrincipals(appId='{APP_ID}')": {"id": PRINCIPAL, "appId": APP_ID},
}
REMOVAL = {"properties": {"requestType": "adminremove"}}
GRAPH_PIM = f"{V1}/roleManagement/directory/roleEligibilityScheduleRequests"
MEMBER = f"{V1}/groups/{APP}/members/{STRANGER}"

WAYS = {
    "itself": (VAULT.upper(), ("DELETE", VAULT), ("DELETE", VAULT + "2")),
    "another spelling": (
        VAULT,
        ("DELETE", f"/{GROUP}/x/../providers/Microsoft.KeyVault/vaults/%70rod/"),
        ("PATCH", VAULT, {"tags": {}}),
    ),
    "its group": (VAULT, ("DELETE", GROUP), ("DELETE", OTHER)),
    "its parent": (SUBNET, ("DELETE", NETWORK), ("DELETE", f"{NETWORK}/subnets/web")),
    "its child": (NETWORK, ("DELETE", SUBNET), ("DELETE", NETWORK + "2/subnets/db")),
    "any subscription": (
        "/subscriptions/*/resourceGroups/r*",
        ("DELETE", VAULT),
        ("DELETE", OTHER),
    ),
    "any group": (VAULT.replace("/rg/", "/*/"), ("DELETE", OTHER), ("DELETE", NETWORK)),
    "any start": ("*/vaults/pro*", ("DELETE", VAULT), ("DELETE", VAULT.replace("prod", "dev"))),
    "a star that spans": ("/subscriptions/*/vaults/prod", ("DELETE", VAULT), ("DELETE", NETWORK)),
    "an unnamed parent": ("*/subnets/db", ("DELETE", NETWORK), ("DELETE", VAULT)),
    "a grandparent": (
        "*/containers/tfstate",
        ("DELETE", owner("Storage/storageAccounts", "s")),
        ("DELETE", VAULT),
    ),
    "a subscription's ID": (
        SUBSCRIPTION,
        ("DELETE", OTHER),
        ("DELETE", "/subscriptions/x/resourceGroups/g"),
    ),
    "a client ID": (
        f"/applications/{APP_ID}",
        ("DELETE", f"{V1}/applications/{APP}"),
        ("DELETE", f"{V1}/applications/{STRANGER}"),
    ),
    "a cluster's nodes": (GROUP, ("DELETE", owner(AKS, "a")), ("DELETE", owner(AKS, "b"))),
    "a managed group": (VAULT, ("DELETE", owner(MANAGED, "a")), ("DELETE", owner(MANAGED, "b"))),
    "an environment's group": (
        VAULT,
        ("DELETE", owner(ENVIRONMENTS, "a")),
        ("DELETE", owner(ENVIRONMENTS, "b")),
    ),
    "an owner of an unknown type": (
        VAULT,
        ("DELETE", f"{OTHER}-2/providers/Contoso.Novel/things/a"),
        ("DELETE", f"{OTHER}-2/providers/Contoso.Novel/things/ab"),
    ),
    "an owner's group": (VAULT, ("DELETE", f"{OTHER}-2"), ("DELETE", OTHER)),
    "a plan's last app": (
        f"{PLAN}1",
        ("DELETE", f"{SITE}1"),
        ("DELETE", f"{SITE}1?deleteEmptyServerFarm=False"),
    ),
    "a last app, and one of two": (f"{PLAN}*", ("DELETE", f"{SITE}1"), ("DELETE", f"{SITE}2a")),
    "two answers on the plan": (
        f"{PLAN}1",
        ("DELETE", f"{SITE}1?deleteEmptyServerFarm=true&deleteEmptyServerFarm=false"),
        ("DELETE", f"{SITE}2a"),
    ),
    "both apps in a batch": (
        f"{PLAN}2",
        arm_batch(("DELETE", f"{SITE}2a"), ("DELETE", f"{SITE}2b")),
        ("DELETE", f"{SITE}1"),
    ),
    "a bulk delete": (
        MACHINE,
        ("POST", BULK, {"resources": {"ids": [MACHINE + "2", MACHINE]}}),
        ("POST", BULK, {"resources": {"ids": [MACHINE + "2"]}}),
    ),
    "a bulk delete's disks": (
        DISK,
        ("POST", BULK, {"resources": {"ids": [owner(VM, "a")]}}),
        ("POST", BULK, {"resources": {"ids": [owner(VM, "b")]}}),
    ),
    "a bulk delete that cannot be read": (
        MACHINE,
        ("POST", BULK, b"?"),
        ("POST", BULK.replace("Delete", "Start"), {"resources": {"ids": [MACHINE]}}),
    ),
    "an endpoint left out": (
        ENDPOINT["id"],
        ("PUT", PROFILE, {"properties": {"endpoints": [{"name": "other"}]}}),
        ("PUT", PROFILE, {"properties": {"endpoints": [{"name": "e"}]}}),
    ),
    "no endpoints at all": (
        ENDPOINT["id"],
        ("PUT", PROFILE, {"properties": {}}),
        ("PATCH", PROFILE, {"properties": {"profileStatus": "Disabled"}}),
    ),
    "a role at its scope": (
        f"{HOME}/{ROLE}",
        ("DELETE", f"{GROUP}/{ROLE}"),
        ("DELETE", f"{GROUP}/{ROLE}".replace(APP, STRANGER)),
    ),
    "a role at a management group": (
        f"{GROUP}/{ROLE}",
        ("DELETE", f"/providers/Microsoft.Management/managementGroups/m/{ROLE}"),
        ("PUT", f"{HOME}/{ROLE}", {}),
    ),
    "any role": (
        f"{HOME}/{ROLE}".replace(APP, "*"),
        ("DELETE", f"{GROUP}/{ROLE}"),
        ("DELETE", f"/subscriptions/{STRANGER}/{ROLE}"),
    ),
    "a machine's disk": (DISK, ("DELETE", owner(VM, "a")), ("DELETE", owner(VM, "b"))),
    "a purge": (GROUP, ("POST", f"{DELETED}/prod/purge"), ("POST", f"{DELETED}/dev/purge")),
    "a purge unseen": (
        VAULT + "2",
        ("POST", f"{DELETED}/prod2/purge"),
        ("POST", f"{DELETED}/x/purge"),
    ),
    "a purge by DELETE": (
        GROUP,
        ("DELETE", f"{ACCOUNTS}/rg/deletedAccounts/a"),
        ("DELETE", f"{ACCOUNTS}/other/deletedAccounts/a"),
    ),
    "Complete mode": (
        VAULT,
        deployment(GROUP, Mode="complete"),
        deployment(GROUP, mode="Incremental"),
    ),
    "Complete elsewhere": (
        VAULT,
        deployment(GROUP, mode="Complete"),
        deployment(OTHER, mode="Complete"),
    ),
    "az's body": (
        VAULT,
        (*deployment(GROUP)[:2], b'{"properties": {template: {/* */}, "mode": "Complete"}}'),
        (*deployment(GROUP)[:2], b'{"properties": {template: {/* */}, "mode": "Incremental"}}'),
    ),
    "two modes": (
        VAULT,
        (*deployment(GROUP)[:2], b'{"properties":{"mode":"Complete","mode":"Incremental"}}'),
        (*deployment(OTHER)[:2], b"?"),
    ),
    "no JSON": (VAULT, (*deployment(GROUP)[:2], b"?"), deployment(HOME, mode="Incremental")),
    "a rollback": (
        VAULT,
        deployment(GROUP, onErrorDeployment={"type": "LastSuccessful"}),
        deployment(GROUP, onErrorDeployment=None),
    ),
    "a stack's PUT": (
        VAULT,
        ("PUT", stack(HOME), unmanage("Delete")),
        ("PUT", stack(HOME), unmanage("detach")),
    ),
    "a stack's DELETE": (
        VAULT,
        ("DELETE", stack(GROUP) + "?unmanageAction.Resources=delete"),
        ("DELETE", stack(GROUP) + "?unmanageAction.Resources=detach"),
    ),
    "a stack elsewhere": (
        VAULT,
        ("PUT", stack(OTHER, "far"), unmanage("delete")),
        ("PUT", stack(OTHER), unmanage("delete")),
    ),
    "a move": (
        VAULT,
        ("POST", f"{GROUP}/moveResources", {"resources": [NSG, VAULT]}),
        ("POST", f"{GROUP}/moveResources", {"resources": [NSG]}),
    ),
    "a cancellation": (
        VAULT,
        ("POST", f"{HOME}/providers/Microsoft.Subscription/cancel"),
        ("POST", "/subscriptions/x/providers/Microsoft.Subscription/cancel"),
    ),
    "an alias": (VAULT, ("DELETE", f"{ALIASES}/a"), ("DELETE", f"{ALIASES}/b")),
    "a subnet left out": (SUBNET, subnets("web"), subnets("DB")),
    "no subnets at all": (
        SUBNET,
        ("PUT", NETWORK, {}),
        ("PUT", f"{NETWORK}?api-version=2024-05-01", {}),
    ),
    "a rule left out": (NSG, ("PUT", NSG, {}), ("PUT", NSG, STORED[NSG])),
    "a policy left out": (
        VAULT,
        ("PATCH", VAULT, {"properties": {"accessPolicies": []}}),
        ("PUT", VAULT, STORED[VAULT]),
    ),
    "detaching from it": (
        SUBNET,
        ("PUT", SUBNET, {}),
        ("PUT", SUBNET, linked(NSG, addressPrefix="x")),
    ),
    "detaching it": (
        NSG,
        ("PUT", SUBNET, linked(NSG + "2")),
        ("PUT", f"{NETWORK}/subnets/web", {}),
    ),
    "a delete by POST": (
        SCALE_SET,
        ("POST", f"{SCALE_SET}/delete", {}),
        ("POST", f"{SCALE_SET}/restart"),
    ),
    "a reimage": (
        GROUP,
        ("POST", f"{SCALE_SET}/reimageall"),
        ("POST", f"{GROUP}/providers/Microsoft.Cdn/profiles/p/endpoints/e/purge", {}),
    ),
    "a delete by PUT": (
        VAULT,
        ("PUT", f"{VAULT}/accessPolicies/remove", {}),
        ("PUT", f"{VAULT}/accessPolicies/add", STORED[VAULT]),
    ),
    "PIM at it": (
        GROUP,
        ("PUT", f"{GROUP}/{PIM}/new", REMOVAL),
        ("PUT", f"{GROUP}/{PIM}/new", {"properties": {"requestType": "AdminAssign"}}),
    ),
    "a PIM grant": (
        f"{GROUP}/{PIM}/old",
        ("PUT", f"{GROUP}/{PIM}/new", REMOVAL),
        ("PUT", f"{OTHER}/{PIM}/new", REMOVAL),
    ),
    "a batch": (
        VAULT,
        arm_batch(("GET", VAULT), ("delete", GROUP)),
        arm_batch(("GET", VAULT), ("DELETE", OTHER)),
    ),
    "Graph's object": (
        f"/applications/{APP}",
        ("DELETE", f"{GRAPH}/beta/applications/{APP}"),
        ("DELETE", f"{V1}/applications/{STRANGER}"),
    ),
    "its alternate key": (
        APP,
        ("DELETE", f"{V1}/applications(appId='{APP_ID}')"),
        ("DELETE", f"{V1}/applications(appId='{STRANGER}')"),
    ),
    "a pattern by key": (
        f"applications(appId='{APP_ID}')",
        ("DELETE", f"{V1}/applications/{APP}"),
        ("DELETE", f"{V1}/applications/{STRANGER}"),
    ),
    "as any object": (
        f"{V1}/applications/*",
        ("DELETE", f"{V1}/directoryObjects/{APP}"),
        ("DELETE", f"{V1}/groups/{STRANGER}"),
    ),
    "for good": (
        f"/applications/{APP}",
        ("DELETE", f"{V1}/directory/deletedItems/{APP}"),
        ("POST", f"{V1}/directory/deletedItems/{APP}/restore"),
    ),
    "with its application": (
        f"/servicePrincipals/{PRINCIPAL}",
        ("DELETE", f"{V1}/applications/{APP}"),
        ("DELETE", f"{V1}/applications/{STRANGER}"),
    ),
    "its password": (
        APP,
        ("POST", f"{V1}/applications/{APP}/removePassword", {}),
        ("POST", f"{V1}/applications/{APP}/addPassword", {}),
    ),
    "a shorter list": (
        APP,
        ("PATCH", f"{V1}/applications/{APP}", {"web": {"redirectUris": ["a"]}}),
        ("PATCH", f"{V1}/applications/{APP}", {"web": {"redirectUris": ["a", "b", "c"]}}),
    ),
    "as a member": (f"/users/{STRANGER}", ("DELETE", MEMBER), ("DELETE", f"{MEMBER}/$ref")),
    "a membership": (
        f"/groups/{APP}/members/*",
        ("DELETE", f"{MEMBER}/$ref"),
        ("POST", f"{V1}/groups/{APP}/members/$ref", {}),
    ),
    "PIM in Graph": (
        f"/users/{STRANGER}",
        ("POST", GRAPH_PIM, {"action": "adminRemove", "principalId": STRANGER}),
        ("POST", GRAPH_PIM, {"action": "adminRemove", "principalId": APP}),
    ),
    "Graph's batch": (
        APP,
        graph_batch(("DELETE", f"applications/{APP}")),
        graph_batch(("DELETE", f"groups/{STRANGER}")),
    ),
}


def guarded(pattern, read=None):
    proxy = Harness(Protect(Settings((pattern,))))
    stored = {path.lower(): Response.of(200, document) for path, document in STORED.items()}
    proxy.azure.intercepts.append(
        lambda request, _: (
            Response.of(200, {})
            if request.is_write
            else read or stored.get(request.key, Response.of_error(404, "NotFound", "No."))
        )
    )
    return proxy


@pytest.mark.parametrize("way", WAYS)
async def test_the_loss_is_refused_and_its_neighbour_passes(way):
    pattern, loss, neighbour = WAYS[way]
    proxy = guarded(pattern)
    refusal = await proxy.send(*loss)
    assert (refusal.status, refusal.error.code, refusal.retry_after) == (
        403,
        "ArmproxyProtected",
        None,
    )
    assert f"what {pattern} protects." in refusal.error.message
    assert (await proxy.send(*neighbour)).status == 200
    assert (len(proxy.decisions), proxy.events("rule_error")) == (1, [])


async def test_a_write_is_refused_when_the_read_that_would_clear_it_fails():
    proxy = guarded(SUBNET, Response.of_error(403, "AuthorizationFailed", "No."))
    assert "cannot be told" in (await proxy.send(*subnets("db"))).error.message
    assert (await proxy.send("PUT", VAULT, STORED[VAULT])).ok


@pytest.mark.parametrize(
    "kind", [name for name in catalog.type_names() if catalog.type_of(name).owned_groups]
)
async def test_every_owner_of_a_managed_group_is_seen(kind):
    namespace, *types = kind.split("/")
    path = f"{OTHER}/providers/{namespace}/" + "/".join(f"{one}/x" for one in types)
    for field in catalog.type_of(kind).owned_groups:
        for group, status in (("rg", 403), (GROUP, 403), ("another", 200)):
            proxy = guarded(VAULT, Response.of(200, with_value({}, field, group)))
            assert (await proxy.send("DELETE", path)).status == status


@pytest.mark.parametrize(
    ("kind", "segment", "field"),
    [
        (name, *child)
        for name in catalog.type_names()
        for child in catalog.type_of(name).children.items()
        if child[1].lower() not in catalog.reviewed("only_shown")
    ],
)
async def test_every_child_that_a_parents_put_drops_is_seen(kind, segment, field):
    namespace, *types = kind.split("/")
    parent = f"{GROUP}/providers/{namespace}/" + "/".join(f"{one}/x" for one in types)
    stored = {"properties": {field: [{"name": "c", "id": f"{parent}/{segment}/c"}]}}
    proxy = guarded(f"{parent}/{segment}/c", Response.of(200, stored))
    assert (await proxy.send("PUT", parent, {"properties": {field: []}})).status == 403
    assert (await proxy.send("PUT", parent, stored)).status == 200


async def test_two_apps_that_are_deleted_side_by_side_do_not_take_their_plan():
    proxy = guarded(f"{PLAN}2")
    proxy.latency = 1
    replies = await asyncio.gather(*(proxy.send("DELETE", f"{SITE}2{n}") for n in "ab"))
    assert 403 in [reply.status for reply in replies]


@pytest.mark.parametrize(("seconds", "status"), [(45, 200), (1000, 429)])
async def test_a_throttled_read_is_waited_out_and_is_no_final_refusal(seconds, status):
    proxy = guarded(SUBNET)
    until = proxy.clock.monotonic() + seconds
    throttled = Response.of_error(429, "TooManyRequests", "Wait.").with_header("Retry-After", "20")
    proxy.azure.intercepts.insert(
        0,
        lambda call, below: (
            throttled if not call.is_write and proxy.clock.monotonic() < until else below(call)
        ),
    )
    reply = await proxy.send("PUT", NETWORK, STORED[NETWORK] | {"tags": {"a": "b"}})
    assert (reply.status, reply.retry_after) == (status, 20 if status == 429 else None)


@pytest.mark.parametrize(
    "pattern",
    [
        "",
        "prod",
        f"{HOME}/rg",
        "/subscriptions/$SUB/resourceGroups/rg",
        f"{HOME}/resourceGroups/{{a,b}}",
        f"{GROUP},{OTHER}",
        f"{GROUP} {OTHER}",
        "/subscription/s/resourceGroups/prod",
        "/subscriptions/s/resourceGroup/prod",
        "/subscriptions//resourceGroups/prod",
        "C:/Program Files/Git/subscriptions/s",
        "/subscriptions/" + "x" * 3000,
        f"{VAULT}|audit",
        f"{HOME}/{ROLE}|{GROUP}",
        f"{SUBNET};{NSG}",
        f"{VAULT}?api-version=2023-07-01",
        "https://prod.vault.azure.net/secrets/password",
        f"https://portal.azure.com{VAULT}",
        "/subscriptions/my-prod/resourceGroups/rg",
        "/groups/Platform Admins",
    ],
)
def test_a_pattern_that_can_match_nothing_is_an_error(pattern):
    with pytest.raises(ValueError, match=r"empty|no resource ID|neither|holds|has a name|a host"):
        Protect(Settings((pattern,)))


@pytest.mark.parametrize(
    ("pattern", "is_doubtful"),
    [
        (VAULT.replace("vaults", "vault"), True),
        (f"https://management.azure.com{VAULT}/*", False),
        ("*/azureEndpoints/e", False),
        ("*/widgets/w", True),
        ("*/vaults/prod", False),
        ("*/providers/A.B/widgets/w", True),
        (
            f"{OTHER}/providers/Microsoft.Storage/storageAccounts/s/blobServices/default/containers/$web",
            False,
        ),
        (f"/groups/{APP}", False),
    ],
)
def test_a_pattern_that_may_protect_less_than_it_seems_gets_a_warning(pattern, is_doubtful):
    assert bool(Protect(Settings((pattern,))).on_start(Run())) is is_doubtful
