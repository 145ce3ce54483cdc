import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from armproxy import thaw
from armproxy.simulator import SUBSCRIPTION
from armproxy.testing import GROUP, Harness, default_rules, try_rule
from armproxy_rules.child_loss import ChildLoss
from tests.rules.child_loss.test_puts import (
    APP,
    HERE,
    SECURITY_GROUP,
    SITE,
    TABLE,
    TAGGED,
    having,
    ingress,
    rule,
)
from tests.rules.faults import always, decided

DEPLOYMENTS = "providers/Microsoft.Resources/deployments"
DOMAINS = [{"name": "shop.example"}]


def declared(kind, name, body=HERE, **more):
    return {"type": f"Microsoft.{kind}", "apiVersion": "2023-04-01", "name": name, **body, **more}


def table(name="t", **more):
    return declared("Network/routeTables", name, **more)


def route(name):
    return declared("Network/routeTables/routes", f"t/{name}", {"properties": {}}, dependsOn=["t"])


def module(*resources, scope="inner", given=None, template=None, **more):
    properties = {
        "expressionEvaluationOptions": {"scope": scope},
        "parameters": given or {},
        "template": {"resources": list(resources), **(template or {})},
    }
    name = "[uniqueString('module')]"
    return declared("Resources/deployments", name, {"properties": properties}, **more)


class Tenant(Harness):
    def __init__(self):
        super().__init__(*default_rules())

    async def deploy(self, *resources, name="d", scope=GROUP, given=None, **template):
        self.records.clear()
        body = {"template": {"resources": list(resources), **template}, "parameters": given or {}}
        reply = await self.complete("PUT", f"{scope}/{DEPLOYMENTS}/{name}", {"properties": body})
        assert self.events("rule_error") == []
        assert "canary" not in json.dumps(self.records)
        return reply

    def add_route(self, name="portal"):
        self.azure.resources.put(TABLE, self.azure.resources.get(TABLE) or HERE)
        self.azure.resources.put(f"{TABLE}/routes/{name}", {"properties": {"to": "canary"}})

    @property
    def routes(self):
        return sorted(
            key.split("/")[-1] for key in self.azure.resources.documents if "/routes/" in key
        )

    @property
    def reasons(self):
        return " ".join(one["reason"] for one in self.decisions if one["rule"] == "child-loss")


@pytest.fixture
def tenant():
    return Tenant()


async def test_two_redeploys_keep_a_domain_and_an_empty_list_removes_it(tenant):
    def domains():
        return tenant.azure.resources.get(APP)["properties"]["configuration"]["ingress"]

    await tenant.deploy(declared("App/containerApps", "a", ingress()))
    domains()["customDomains"] = DOMAINS
    for port in (80, 81):
        assert (await tenant.deploy(declared("App/containerApps", "a", ingress(port=port)))).ok
        assert domains() == {"external": True, "port": port, "customDomains": DOMAINS}
        assert "customDomains/shop.example of containerApps/a." in tenant.reasons
        assert "To remove it" not in tenant.reasons
    await tenant.deploy(declared("App/containerApps", "a", ingress(customDomains=[])))
    assert domains()["customDomains"] == []
    assert "deletes what it leaves out: configuration/ingress/customDomains/shop" in tenant.reasons


@pytest.mark.parametrize(
    "before",
    [[table(properties={"routes": [{"name": "own"}]})], [table(), route("own")]],
    ids=["inline", "as a child"],
)
async def test_a_template_that_drops_what_it_once_declared_removes_it(tenant, before):
    await tenant.deploy(*before)
    assert tenant.routes == ["own"]
    await tenant.deploy(table())
    assert tenant.routes == []
    assert "deletes what it leaves out: routes/own of routeTables/t" in tenant.reasons


async def test_of_the_children_only_the_one_that_the_template_dropped_goes(tenant):
    await tenant.deploy(table(), route("stays"), route("goes"))
    tenant.add_route()
    await tenant.deploy(table(), route("stays"))
    assert tenant.routes == ["portal", "stays"]


NAMED = {"parameters": {"n": {"type": "string"}}}
BY_PARAMETER = table("[parameters('n')]")


@pytest.mark.parametrize(
    ("resources", "options"),
    [
        ([BY_PARAMETER], NAMED | {"given": {"n": {"value": "T"}}}),
        ([table("[variables('n')]")], {"variables": {"n": "[format('{0}{1}', 't', '')]"}}),
        ([module(module(table()))], {}),
        ([module(BY_PARAMETER, template=NAMED, given={"n": {"value": "[toLower('T')]"}})], {}),
        ([module(BY_PARAMETER, scope="outer")], NAMED | {"given": {"n": {"value": "t"}}}),
        ([module(table(), resourceGroup="rg")], {"scope": f"/subscriptions/{SUBSCRIPTION}"}),
        (
            [module(table(), resourceGroup="rg", subscriptionId=SUBSCRIPTION)],
            {"scope": "/providers/Microsoft.Management/managementGroups/m"},
        ),
        ([module(table(), resourceGroup="rg", subscriptionId=SUBSCRIPTION)], {"scope": ""}),
        ([table(condition="[less(1, 2)]")], {}),
        (
            [table(properties={"routes": "[parameters('r')]"})],
            {"parameters": {"r": {"type": "array", "nullable": True}}},
        ),
    ],
)
async def test_it_sees_through_parameters_modules_and_scopes_and_exports_no_edit(
    tenant, resources, options
):
    tenant.azure.resources.put("/providers/Microsoft.Management/managementGroups/m", {})
    tenant.add_route()
    for _ in range(2):
        assert (await tenant.deploy(*resources, **options)).ok
        assert tenant.routes == ["portal"]
    url = f"{options.get('scope', GROUP)}/{DEPLOYMENTS}/d/exportTemplate"
    assert (await tenant.send("POST", url)).get("/template/resources") == resources


@pytest.mark.parametrize(
    ("resource", "named"),
    [
        (table("[take('t', 1)]"), "routes of a Microsoft.Network/routeTables"),
        (table(copy={"name": "all", "count": 1}), "routes of a Microsoft.Network/routeTables"),
        (module(table(), copy={"name": "all", "count": 1}), "routes of a Microsoft.Network/r"),
        (table(properties="[variables('p')]"), "routes/portal of routeTables/t"),
        (module() | {"properties": {"templateLink": {"id": "spec"}}}, "a module that is linked"),
    ],
)
async def test_where_it_cannot_see_it_names_the_risk_and_changes_nothing(tenant, resource, named):
    tenant.add_route()
    await tenant.deploy(resource, variables={"p": {}})
    assert "rewrite" not in decided(tenant)
    assert "nothing is kept there" in tenant.reasons
    assert named in tenant.reasons


@pytest.mark.parametrize(
    "resource",
    [
        table(condition=False),
        table(properties={"routes": "[reference('other').routes]"}),
        table(properties={"routes": [{"name": "[uniqueString('a')]"}]}),
        table(properties={"copy": [{"name": "routes", "count": 0, "input": {}}]}),
    ],
)
async def test_a_list_that_is_computed_is_neither_touched_nor_called_a_loss(tenant, resource):
    tenant.add_route()
    await tenant.deploy(resource)
    assert tenant.reasons == ""


async def test_hidden_tags_are_a_risk_only_on_a_redeploy(tenant):
    for is_named in (False, True):
        await tenant.deploy(declared("Storage/storageAccounts", "[uniqueString('a')]"))
        assert ("tags of a Microsoft.Storage/storageAccounts" in tenant.reasons) == is_named


async def test_access_is_kept_only_where_the_last_deployment_tells_that_it_is_an_accident(tenant):
    group = declared("Network/networkSecurityGroups", "g")
    await tenant.deploy(group)
    tenant.azure.resources.put(f"{SECURITY_GROUP}/securityRules/Allow", rule("Allow"))
    assert (await tenant.deploy(group)).ok
    refusal = await tenant.deploy(group, name="another")
    assert (refusal.status, refusal.error.code) == (400, "ArmproxyChildLoss")
    assert "securityRules/Allow of networkSecurityGroups/g" in refusal.error.message
    own = declared("Network/networkSecurityGroups/securityRules", "g/Allow", {})
    assert (await tenant.deploy(group, own, name="another")).ok
    assert tenant.azure.resources.get(f"{SECURITY_GROUP}/securityRules/Allow")


async def test_a_key_never_goes_into_a_deployments_history(tenant):
    gateway = f"{GROUP}/providers/Microsoft.Network/vpnGateways/g"
    tenant.azure.resources.put(gateway, having(connections=[{"name": "c", "sharedKey": "canary"}]))
    refusal = await tenant.deploy(declared("Network/vpnGateways", "g"))
    assert "would wipe connections/c" in refusal.error.message


async def test_a_stored_text_is_never_evaluated(tenant):
    tags = {"a": "[listKeys('x', '1').canary]", "b": "[[b]", "c": "[c"}
    tenant.azure.resources.put(TABLE, HERE | {"tags": tags})
    assert (await tenant.deploy(module(table()))).ok
    assert tenant.azure.resources.get(TABLE)["tags"] == tags
    tenant.azure.resources.put(TABLE, HERE | {"tags": {"[deployment().name]": "a"}})
    await tenant.deploy(table())
    assert "rewrite" not in decided(tenant)


async def test_the_settings_that_a_release_made_are_named_and_the_templates_own_land(tenant):
    own = having(siteConfig={"appSettings": [{"name": "OWN", "value": "[uniqueString('a')]"}]})
    tenant.azure.resources.put(SITE, TAGGED)
    tenant.azure.resources.put(f"{SITE}/config/appsettings", {"properties": {"RELEASE": "canary"}})
    assert (await tenant.deploy(declared("Web/sites", "s", own))).ok
    assert "deletes what it leaves out: appSettings/RELEASE of sites/s." in tenant.reasons
    assert "OWN" in (await tenant.send("POST", f"{SITE}/config/appsettings/list")).get(
        "/properties"
    )


async def test_a_deployment_is_refused_when_a_resource_cannot_be_read(tenant):
    always(tenant, "GET", 500, "Down")
    assert "could not be read" in (await tenant.deploy(table())).error.message


WORDS = ["name", "type", "properties", "resources", "copy", "condition", "scope", "routes", "tags"]
WORDS += ["template", "parameters", "metadata", "location", "apiVersion", "resourceGroup"]
TEXTS = ["t", "", "a/b", "[variables('v')]", "[parameters('p')]", "[[x]", "[", "/", "..", "a?b"]
TEXTS += ["Microsoft.Network/routeTables", "Microsoft.Resources/deployments", "[format('{1}')]"]
JUNK = st.recursive(
    st.none() | st.booleans() | st.integers(0, 3) | st.sampled_from(TEXTS),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(WORDS), inner),
    max_leaves=8,
)


@given(st.dictionaries(st.sampled_from(WORDS), JUNK, max_size=3), JUNK)
def test_no_template_breaks_the_rule(changes, junk):
    template = {
        "resources": [table() | changes, module(table() | changes) | changes, junk],
        "variables": {"v": junk},
        "parameters": {"p": {"defaultValue": junk}},
    }
    body = {"properties": {"template": template, "parameters": junk}}
    trial = try_rule(ChildLoss(), "PUT", f"{GROUP}/{DEPLOYMENTS}/d", body)
    assert thaw(trial.sent.json) == body
