import pytest

from armproxy import ResourceId
from armproxy.simulator import SUBSCRIPTION
from armproxy.simulator.services.deployments import Deployments
from armproxy.simulator.templates.evaluation import Evaluator
from armproxy.simulator.templates.expressions import TemplateError, shown
from armproxy.testing import GROUP, Harness

DEPLOYMENT = f"{GROUP}/providers/Microsoft.Resources/deployments/main"
WIDGETS = "Contoso.Things/widgets"


def widget(name, **more):
    return {"type": WIDGETS, "apiVersion": "2024-01-01", "name": name} | more


def orphan():
    return widget("missing/part", type=f"{WIDGETS}/parts")


def module(*resources, outputs=None):
    template = {"resources": list(resources), "outputs": outputs}
    properties = {"expressionEvaluationOptions": {"scope": "inner"}, "template": template}
    return {"type": "Microsoft.Resources/deployments", "name": "inner", "properties": properties}


def body(*resources, **template):
    return {"properties": {"template": {"resources": list(resources)} | template}}


def widgets(client):
    return [d["name"] for d in client.azure.resources.documents.values() if d["type"] == WIDGETS]


def previewed(expression):
    template = {"parameters": {"now": {"defaultValue": "[utcNow()]"}}, "variables": {"v": [1, 2]}}
    function = {"parameters": [{"name": "n"}], "output": {"value": "[add(parameters('n'), 2)]"}}
    template["functions"] = [{"namespace": "own", "members": {"plusTwo": function}}]
    return shown(Evaluator(ResourceId.parse(DEPLOYMENT), template, {}, None).value(expression))


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("[format('{0}''s', variables('v')[1])]", "2's"),
        ("[[literal]", "[literal]"),
        ("[resourceGroup().id]", GROUP),
        ("[resourceId('A.B/c/d', 'x', 'y')]", f"{GROUP}/providers/A.B/c/x/d/y"),
        (
            "[subscriptionResourceId('A.B/c', 'x')]",
            f"/subscriptions/{SUBSCRIPTION}/providers/A.B/c/x",
        ),
        ("[if(false(), variables('absent'), 1)]", 1),
        ("[contains(createArray('a'), 'A')]", False),
        ("[own.plusTwo(3)]", 5),
        ("[json('.25')]", 0.25),
        ("[map(variables('v'), lambda('n', add(lambdaVariables('n'), 1)))]", [2, 3]),
        ("[filter(variables('v'), lambda('n', less(1, lambdaVariables('n'))))]", [2]),
        ("[union(flatten(createArray(variables('v'))), array(2), array(3))]", [1, 2, 3]),
        (
            """[union(json('{"a": {"b": 1}}'), json('{"a": {"c": 2}}'))]""",
            {"a": {"b": 1, "c": 2}},
        ),
        ("[join(split(replace(take('a-b-c', 3), 'b', 'd'), '-'), '+')]", "a+d"),
        ("[first(substring(base64ToString('YWJj'), 1, 2))]", "b"),
        ("[length(null())]", 0),
        ("[createObject('a', 1, 'b', parameters('now'))]", {"a": 1, "b": "[utcNow()]"}),
        ("[dateTimeAdd(parameters('now'), 'P1D')]", "[dateTimeAdd(utcNow(), 'P1D')]"),
    ],
)
def test_a_preview_works_out_what_it_can(expression, value):
    assert previewed(expression) == value


@pytest.mark.parametrize("expression", ["[and(false(), variables('absent'))]", "[not(]", "[]"])
def test_a_wrong_expression_is_a_template_error(expression):
    with pytest.raises(TemplateError):
        previewed(expression)


def test_guid_gives_what_arm_gave():
    subscription = "/subscriptions/5ca082f3-38f2-4bb0-b0a4-c401184ae3a8"
    account = (
        f"{subscription}/resourceGroups/rg-azdtest-de1dcea/providers/Microsoft.Storage"
        "/storageAccounts/strrsrkblpa3264"
    )
    role = (
        f"{subscription}/providers/Microsoft.Authorization/roleDefinitions"
        "/ba92f5b4-2d11-453d-a403-e96b0029c9fe"
    )
    assert previewed(f"[guid('{account}', '{role}')]") == "214fdfe8-abad-506d-ac44-5295fb6fcb8a"


async def test_loops_conditions_modules_and_outputs_are_deployed():
    client = Harness()
    looped = widget(
        "[format('w{0}', copyIndex())]",
        copy={"name": "all", "count": 3},
        condition="[not(equals(copyIndex(), 1))]",
    )
    inner = module(looped, outputs={"name": {"value": "[deployment().name]"}})
    sent = body(inner, outputs={"name": {"value": "[reference('inner').outputs.name.value]"}})

    changes = (await client.complete("POST", f"{DEPLOYMENT}/whatIf", sent)).get("/properties")
    assert [change["after"]["name"] for change in changes["changes"]] == ["w0", "w2"]
    assert widgets(client) == []

    assert (await client.complete("PUT", DEPLOYMENT, sent)).text("/status") == "Succeeded"
    assert widgets(client) == ["w0", "w2"]
    assert (await client.send("GET", DEPLOYMENT)).text("/properties/outputs/name/value") == "inner"
    exported = await client.send("POST", f"{DEPLOYMENT}/exportTemplate")
    assert exported.get("/template") == sent["properties"]["template"]


@pytest.mark.parametrize(
    ("flat", "first"), [(False, "Conflict"), (True, "ResourceDeploymentFailure")]
)
async def test_a_failure_is_nested_and_stops_what_depends_on_it(flat, first):
    client = Harness()
    client.azure.service(Deployments).flat_errors = flat
    sent = body(widget("later", dependsOn=["inner"]), module(orphan()), widget("apart"))
    error = (await client.complete("PUT", DEPLOYMENT, sent)).error
    assert (error.code, error.details[0].code) == ("DeploymentFailed", first)
    assert [cause.code for cause in error.causes] == ["ParentResourceNotFound"]
    assert widgets(client) == ["apart"]


async def test_validate_reports_a_providers_objection():
    client = Harness()
    objection = {"code": "QuotaExceeded", "message": "No more widgets."}
    client.azure.service(Deployments).preflight_errors[WIDGETS] = objection
    reply = await client.send("POST", f"{DEPLOYMENT}/validate", body(module(widget("w"))))
    assert (reply.status, reply.error.code) == (400, "InvalidTemplateDeployment")
    assert reply.error.causes[0].code == "QuotaExceeded"


async def test_what_if_lists_bystanders_and_repeats_what_the_template_leaves_out():
    client = Harness()
    existing = widget("w", properties={"size": 1, "color": "red"})
    await client.complete("PUT", DEPLOYMENT, body(existing, widget("other")))
    sent = body(widget("w", properties={"size": 2}))
    reply = await client.complete("POST", f"{DEPLOYMENT}/whatIf", sent)
    changed, ignored = reply.get("/properties/changes")
    assert {"size": 2, "color": "red"}.items() <= changed["after"]["properties"].items()
    assert (ignored["changeType"], ignored["after"]["name"]) == ("Ignore", "other")


@pytest.mark.parametrize(
    ("read", "value"),
    [
        (f"reference('{WIDGETS}/old', '2024-01-01').size", 1),
        ("reference('off', '2024-01-01').size", 1),
        ("reference('off').size", None),
        ("length(references('all'))", 2),
        (f"listKeys(resourceId('{WIDGETS}', 'old'), '2024-01-01')", {}),
        (f"listKeys(resourceId('{WIDGETS}', 'absent'), '2024-01-01')", None),
    ],
)
async def test_a_read_of_a_resource_that_is_not_deployed(read, value):
    client = Harness()
    client.azure.resources.put(f"{GROUP}/providers/{WIDGETS}/old", {"properties": {"size": 1}})
    looped = widget(
        "[format('w{0}', copyIndex())]",
        copy={"name": "all", "count": 3},
        condition="[not(equals(copyIndex(), 1))]",
    )
    resources = {"off": widget("old", condition=False), "all": looped}
    sent = body(languageVersion="2.0", resources=resources, outputs={"o": {"value": f"[{read}]"}})
    reply = await client.complete("PUT", DEPLOYMENT, sent)
    assert reply.text("/status") == ("Failed" if value is None else "Succeeded")
    assert (await client.send("GET", DEPLOYMENT)).get("/properties/outputs/o/value") == value
