import asyncio
import json

import pytest

from armproxy import Response, Rule, Run, stacks
from armproxy.testing import GROUP, Harness, try_call
from armproxy_rules.child_loss import ChildLoss, Settings
from tests.rules.faults import NETWORK, STRANGER, always, decided, script

PROVIDERS = f"{GROUP}/providers/Microsoft"
TABLE = f"{PROVIDERS}.Network/routeTables/t"
SECURITY_GROUP = f"{PROVIDERS}.Network/networkSecurityGroups/g"
SUBNET = f"{NETWORK}/subnets/db"
APP = f"{PROVIDERS}.App/containerApps/a"
SITE = f"{PROVIDERS}.Web/sites/s"
HERE = {"location": "westus2"}
TAGGED = HERE | {"tags": {"owner": "canary"}}
LINK = {"networkSecurityGroup": {"id": SECURITY_GROUP}}
TWO_SUBNETS = {"properties": {"subnets": [{"name": "web"}, {"name": "db"}]}}
AZURERM = {"User-Agent": "HashiCorp/go-azure-sdk terraform-provider-azurerm/4.74.0"}
AZAPI = {"User-Agent": "HashiCorp Terraform/1.15.5 terraform-provider-azapi/v2.4.0"}
PULUMI = {"User-Agent": "pulumi-azure-native/3.29.0"}


def az(command, flags="-g -n"):
    return {"User-Agent": "AZURECLI/2.91.0", "CommandName": command, "ParameterSetName": flags}


CREATE = az("network route-table create")


def having(**properties):
    return HERE | {"properties": properties}


def ingress(**members):
    return having(configuration={"ingress": {"external": True, **members}})


def rule(access):
    return {"name": access, "properties": {"access": access}}


async def put(url, body, stored, headers=None, **settings):
    proxy = Harness(ChildLoss(Settings(**settings)))
    trial = await try_call(proxy, "PUT", url, body, headers=headers, existing=stored)
    assert proxy.events("rule_error") == []
    assert "canary" not in json.dumps(proxy.records)
    return trial


def said(trial):
    return " ".join(one["reason"] for one in trial.decisions)


WIPES = [
    (GROUP, HERE, TAGGED, "tags/owner"),
    (f"{GROUP}/providers/Contoso.Widgets/widgets/w", HERE | {"tags": None}, TAGGED, "tags/owner"),
    (TABLE, HERE, having(routes=[{"name": "out", "properties": {"a": "canary"}}]), "routes/out"),
    (NETWORK, having(), HERE | TWO_SUBNETS, "subnets/web, subnets/db"),
    (f"{NETWORK}?api-version=2024-05-01", having(subnets=None), HERE | TWO_SUBNETS, "subnets/db"),
    (SUBNET, having(), having(**LINK), "the link networkSecurityGroup"),
    (
        NETWORK,
        having(subnets=[{"name": "db", "properties": {}}]),
        having(subnets=[{"name": "db", "properties": LINK}]),
        "the link subnets/db/networkSecurityGroup",
    ),
    (SECURITY_GROUP, HERE, having(securityRules=[rule("Deny")]), "securityRules/Deny"),
    (APP, ingress(), ingress(customDomains=[{"name": "a.example"}]), "customDomains/a.example"),
]


@pytest.mark.parametrize(("url", "body", "stored", "named"), WIPES)
@pytest.mark.parametrize("headers", [CREATE, None], ids=["az create", "unknown"])
async def test_what_is_left_out_by_accident_is_kept(url, body, stored, named, headers):
    trial = await put(url, body, stored, headers)
    assert trial.sent.json == stored
    assert [one["decision"] for one in trial.decisions] == ["rewrite"]
    assert named in said(trial)
    assert ("To remove it, send an empty value" in said(trial)) == (headers is None)


@pytest.mark.parametrize(("url", "body", "stored", "named"), WIPES)
@pytest.mark.parametrize(
    ("headers", "more"),
    [
        (AZURERM, {}),
        ({"User-Agent": "pulumi-azure/6.1.0"}, {}),
        ({"User-Agent": "aso-controller/v2.15.0"}, {}),
        (az("network vnet subnet update"), {}),
        (CREATE, {"id": "read"}),
        (None, {"etag": "read"}),
    ],
)
async def test_a_sender_that_means_it_is_never_rewritten_nor_read_for(
    url, body, stored, named, headers, more
):
    proxy = Harness(ChildLoss())
    await proxy.send("PUT", url, body | more, headers)
    assert proxy.azure.writes[0].json == body | more
    assert len(proxy.azure.calls) == 1 + bool(body.get("properties", {}).get("subnets"))


@pytest.mark.parametrize(
    ("url", "body", "stored", "named"),
    [
        (GROUP, HERE | {"tags": {}}, TAGGED, ""),
        (TABLE, having(routes=[]), having(routes=[{"name": "out"}]), "routes/out"),
        (NETWORK, having(subnets=[{"name": "web"}]), TWO_SUBNETS, "subnets/db"),
        (SUBNET, having(networkSecurityGroup={}), having(**LINK), "link networkSecurityGroup"),
        (APP, ingress(customDomains=[]), ingress(customDomains=[{"name": "a"}]), "Domains/a"),
        (APP, having(), ingress(customDomains=[{"name": "a"}]), "Domains/a"),
        (
            f"{PROVIDERS}.Storage/storageAccounts/s",
            having(networkAcls={"ipRules": []}) | {"tags": {}},
            having(networkAcls={"ipRules": [{"value": "canary"}]}),
            "networkAcls/ipRules/0",
        ),
    ],
)
async def test_an_empty_value_or_a_shorter_list_is_sent_as_it_is_and_named(
    url, body, stored, named
):
    trial = await put(url, body, stored, az("some thing create"))
    assert trial.sent.json == body
    assert named in said(trial)
    assert {one["decision"] for one in trial.decisions} <= {"note"}


async def test_what_azurerm_drops_is_named_from_its_own_read_and_not_from_anothers():
    for reader, reads in (({}, 1), ({"caller": STRANGER}, 2)):
        proxy = Harness(ChildLoss())
        proxy.azure.resources.put(NETWORK, TWO_SUBNETS | TAGGED)
        await proxy.send("GET", NETWORK, None, AZURERM, **reader)
        await proxy.send("PUT", NETWORK, having(subnets=[{"name": "web"}]), AZURERM)
        assert [one["reason"] for one in proxy.decisions] == [
            "This PUT deletes what it leaves out: subnets/db."
        ]
        assert len(proxy.azure.calls) == reads + 1


@pytest.mark.parametrize(
    ("flags", "names"), [("--subnet-name", "new web db"), ("--subnets", "new")]
)
async def test_a_networks_one_new_subnet_is_added_to_the_others(flags, names):
    headers = az("network vnet create", f"-g -n {flags}")
    trial = await put(NETWORK, having(subnets=[{"name": "new"}]), TWO_SUBNETS, headers)
    assert [one["name"] for one in trial.sent.get("/properties/subnets")] == names.split()


@pytest.mark.parametrize(
    ("url", "stored", "named"),
    [
        (SECURITY_GROUP, having(securityRules=[rule("Deny"), rule("Allow")]), "Rules/Allow."),
        (f"{PROVIDERS}.KeyVault/vaults/v", having(accessPolicies=[{"objectId": "o"}]), "cies/o."),
    ],
)
async def test_access_is_kept_only_for_a_sender_that_is_known(url, stored, named):
    assert (await put(url, HERE, stored, az("network nsg create"))).sent.json == stored
    refused = await put(url, HERE, stored)
    assert (refused.sent, refused.response.status) == (None, 400)
    assert named in refused.response.error.message


def azapi_state(body):
    attributes = {"id": SUBNET.upper(), "body": body, "tags": None}
    resource = {"mode": "managed", "type": "azapi_resource", "name": "s"}
    return {"version": 4, "resources": [resource | {"instances": [{"attributes": attributes}]}]}


def pulumi_state(inputs):
    resource = {"urn": "u", "type": "azure-native:network:Subnet", "id": SUBNET, "inputs": inputs}
    return {"version": 3, "deployment": {"resources": [resource | {"outputs": LINK}]}}


@pytest.mark.parametrize(
    ("headers", "state", "outcome"),
    [
        (AZAPI, azapi_state({"value": {"properties": {}}, "type": []}), "kept"),
        (AZAPI, azapi_state({"value": {"properties": LINK}, "type": []}), "removed"),
        (AZAPI, azapi_state(json.dumps({"properties": LINK})), "removed"),
        (AZAPI, azapi_state({"properties": {"networkSecurityGroup": None}}), "kept"),
        (AZAPI, {"version": 4, "resources": []}, "kept"),
        (AZAPI, azapi_state("not JSON"), "doubted"),
        (AZAPI, "not a state", "doubted"),
        (PULUMI, pulumi_state({"addressPrefix": "10.0.0.0/24"}), "kept"),
        (PULUMI, pulumi_state(LINK), "removed"),
    ],
)
async def test_a_tool_with_a_state_removes_only_what_it_declared(
    tmp_path, monkeypatch, headers, state, outcome
):
    async def senders_state(context):
        return [stacks.Stack("its state", (stacks.StateFile(file),), is_senders=True)]

    file = tmp_path / "state.json"
    file.write_text(json.dumps(state))
    monkeypatch.setattr(stacks, "found_sources", senders_state)
    trial = await put(SUBNET, having(serviceEndpoints=[]), having(**LINK), headers)
    assert ("networkSecurityGroup" in trial.sent.get("/properties")) == (outcome != "removed")
    assert ("To remove it" in said(trial)) == (outcome == "doubted")


async def test_no_state_is_read_when_there_is_nothing_to_keep(monkeypatch):
    monkeypatch.setattr(stacks, "found_sources", None)
    assert (await put(SUBNET, having(), having(), AZAPI)).decisions == []
    assert ChildLoss().on_start(Run()) == ()


def with_etags(proxy):
    """Azure checks If-Match, and a route is added just after the proxy's first read."""
    routes = [{"name": "old"}]

    def layer(request, below):
        etag = f'"{len(routes)}"'
        if request.method == "GET":
            reply = Response.of(200, {"etag": etag} | having(routes=routes))
            routes[1:] = [{"name": "new"}]
            return reply
        if request.headers.get("If-Match") != etag:
            return Response.of_error(412, "PreconditionFailed", "The resource has changed.")
        return below(request)

    proxy.azure.intercepts.append(layer)


async def test_a_kept_value_does_not_undo_a_change_since_its_read():
    proxy = Harness(ChildLoss())
    with_etags(proxy)
    assert (await proxy.send("PUT", TABLE, HERE, CREATE)).ok
    assert proxy.azure.writes[-1].get("/properties/routes") == [{"name": "old"}, {"name": "new"}]
    assert decided(proxy) == ["rewrite", "retry", "rewrite"]


async def test_the_412_for_a_clients_own_etag_is_its_own():
    proxy = Harness(ChildLoss())
    with_etags(proxy)
    assert (await proxy.send("PUT", TABLE, HERE, CREATE | {"If-Match": '"1"'})).status == 412
    assert decided(proxy) == ["rewrite"]


@pytest.mark.parametrize("delay", [-0.5, 0.5])
async def test_with_no_etag_nothing_is_kept_from_a_read_that_another_write_overtakes(delay):
    proxy = Harness(ChildLoss())
    proxy.azure.resources.put(GROUP, TAGGED)
    proxy.latency = 1

    async def after(seconds, *call):
        await proxy.clock.alarm(seconds)
        return await proxy.send(*call)

    kept, _ = await asyncio.gather(
        after(1, "PUT", GROUP, HERE, CREATE), after(1 + delay, "PATCH", GROUP, {"tags": {}})
    )
    assert proxy.azure.resources.get(GROUP).get("tags", {}) == {}
    assert kept.status == (429 if delay > 0 else 200)


async def test_jobs_that_make_the_same_group_at_once_all_succeed():
    proxy = Harness(ChildLoss())
    proxy.azure.resources.put(GROUP, HERE)
    proxy.latency = 1
    replies = await asyncio.gather(*(proxy.send("PUT", GROUP, HERE, CREATE) for _ in range(3)))
    assert [reply.status for reply in replies] == [200] * 3


async def test_a_kept_value_does_not_undo_a_removal_that_was_made_with_the_same_body():
    proxy = Harness(ChildLoss())
    proxy.azure.resources.put(GROUP, TAGGED)
    proxy.latency = 1

    async def remove():
        await proxy.clock.alarm(0.5)
        await proxy.send("PUT", GROUP, HERE, {"User-Agent": "terraform-provider-azurerm/4.0"})

    kept, _ = await asyncio.gather(proxy.send("PUT", GROUP, HERE, CREATE), remove())
    assert (kept.status, proxy.azure.resources.get(GROUP).get("tags", {})) == (429, {})


async def test_a_later_write_does_not_wait_for_the_read_and_what_it_adds_is_not_wiped():
    class Earlier(Rule):
        """Any rule that is asked first makes the write one that later writes give way to."""

        id = "earlier"

        async def on_request(self, request, context):
            return None

    proxy = Harness(Earlier(), ChildLoss())
    proxy.latency = 1
    began = proxy.clock.monotonic()

    async def tag():
        await proxy.clock.alarm(0.5)
        await proxy.send("PATCH", GROUP, {"tags": {"new": "1"}})
        return proxy.clock.monotonic() - began

    put, tagged_at = await asyncio.gather(proxy.send("PUT", GROUP, HERE, CREATE), tag())
    assert tagged_at == pytest.approx(1.5)
    assert (put.status, proxy.azure.resources.get(GROUP)["tags"]) == (429, {"new": "1"})


@pytest.mark.parametrize(
    ("failures", "settings", "status"),
    [(2, {}, 201), (9, {}, 400), (9, {"keep": False}, 201), (9, {"refuse": True}, 403)],
)
async def test_a_put_that_could_wipe_is_refused_when_its_read_keeps_failing(
    failures, settings, status
):
    proxy = Harness(ChildLoss(Settings(**settings)))
    script(proxy, "GET", *[Response.of_error(503, "Down", "No.")] * failures)
    reply = await proxy.send("PUT", TABLE, HERE, CREATE)
    assert reply.status == status
    assert reply.ok or "could not be read. Azure answered the read with 503" in reply.error.message


async def test_a_caller_that_may_not_read_is_told_once_and_passes():
    proxy = Harness(ChildLoss())
    always(proxy, "GET", 403, "AuthorizationFailed")
    assert [(await proxy.send("PUT", url, HERE)).ok for url in (TABLE, NETWORK)] == [True, True]
    assert decided(proxy) == ["note"]


@pytest.mark.parametrize(
    "call",
    [
        ("PUT", f"{NETWORK}?api-version=2024-05-01", {"properties": {}}),
        ("PUT", GROUP, TAGGED),
        ("PUT", f"{SITE}/hostNameBindings/b", {"properties": {}}),
        ("PUT", TABLE, HERE, {"If-None-Match": "*"}),
        ("PUT", TABLE, b"not JSON"),
        ("PATCH", NETWORK, {"tags": {}}),
    ],
)
async def test_a_call_that_can_wipe_nothing_costs_no_lookup(call):
    proxy = Harness(ChildLoss())
    await proxy.send(*call)
    assert (len(proxy.azure.calls), decided(proxy)) == (1, [])


@pytest.mark.parametrize(
    ("url", "body"),
    [
        (f"{SITE}/config/appsettings", {"properties": {"OWN": "1"}}),
        (f"{SITE}/config/web", {"properties": {"appSettings": [{"name": "OWN"}]}}),
        (SITE, having(siteConfig={"appSettings": [{"name": "OWN", "value": "1"}]})),
    ],
)
async def test_the_app_settings_that_go_are_named_with_no_value(url, body):
    proxy = Harness(ChildLoss())
    proxy.azure.resources.put(SITE, HERE)
    stored = {"properties": {"OWN": "canary", "RELEASE": "canary"}}
    proxy.azure.resources.put(f"{SITE}/config/appsettings", stored)
    assert (await proxy.send("PUT", url, body)).ok
    assert [one["reason"] for one in proxy.decisions] == [
        "This PUT deletes what it leaves out: appSettings/RELEASE."
    ]


async def test_no_note_is_worth_delaying_a_put_that_races_another_write():
    proxy = Harness(ChildLoss())
    proxy.azure.resources.put(NETWORK, TWO_SUBNETS)
    proxy.latency = 1
    other = asyncio.create_task(proxy.send("PATCH", SUBNET, {"tags": {}}))
    await proxy.clock.alarm(0.5)
    await proxy.send("PUT", NETWORK, TWO_SUBNETS, AZURERM)
    await other
    assert [call.method for call, _ in proxy.azure.calls] == ["PATCH", "PUT"]


async def test_a_setting_brings_back_notes_alone():
    trial = await put(NETWORK, HERE, TWO_SUBNETS, CREATE, keep=False)
    assert trial.sent.json == HERE
    assert said(trial) == "This PUT deletes what it leaves out: subnets/web, subnets/db."


@pytest.mark.parametrize("headers", [CREATE, AZURERM])
async def test_a_setting_refuses_any_loss_of_a_child_and_still_keeps_tags(headers):
    trial = await put(NETWORK, HERE, TWO_SUBNETS, headers, refuse=True)
    assert (trial.sent, trial.response.status) == (None, 403)
    assert "subnets/web, subnets/db" in trial.response.error.message
    assert (await put(GROUP, HERE, TAGGED, CREATE, refuse=True)).sent.json == TAGGED
