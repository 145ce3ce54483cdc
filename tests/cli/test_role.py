import asyncio
import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from armproxy import Response
from armproxy.audit import records
from armproxy.cli import main
from armproxy.engine import usage
from armproxy.protocol.catalog import role_actions
from armproxy.role import lookups
from armproxy.simulator import CLIENT_ID, TENANT
from armproxy.testing import GRAPH, GROUP, Harness, default_rules
from armproxy_rules.guards.read_only import ReadOnly
from tests.reports.logs import V1, line, log_of
from tests.rules.faults import ASSIGNMENTS, NETWORK, STRANGER, always

HOME = GROUP.partition("/resourceGroups")[0]
DEPLOYMENT = f"{GROUP}/providers/Microsoft.Resources/deployments/d"
NETWORKS = "Microsoft.Network/virtualNetworks"
WRITE = line("request", path=NETWORK) + line("stop", usage=[])


@pytest.fixture(autouse=True)
def made_up_provider(monkeypatch):
    """`A.B` stands for any provider whose actions Azure lists."""
    is_listed = role_actions.is_listed
    monkeypatch.setattr(role_actions, "is_listed", lambda a: a.startswith("a.b/") or is_listed(a))
    monkeypatch.setattr(lookups, "login_at_hand", lambda: None)


def role(log, *flags, code=0):
    result = CliRunner().invoke(main, ["role", *flags, "-"], input=log, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


async def role_after(proxy, *flags):
    await proxy.finish()
    proxy.audit.post(records.Stop(**proxy.audit.stamp(), usage=proxy.engine.usage.take()))
    result = await asyncio.to_thread(role, log_of(proxy), *flags)
    return json.loads(result.stdout), result.stderr


async def test_a_plans_role_only_reads_and_its_reads_have_no_record_each():
    proxy = Harness(*default_rules(), ReadOnly())
    for number in range(300):
        await proxy.send("GET", f"{NETWORK}{number}")
    await proxy.send("GET", f"{GRAPH}/v1.0/groups/{STRANGER}")
    assert proxy.records == []
    await proxy.send("DELETE", NETWORK)
    made, said = await role_after(proxy)
    assert (made["Actions"], made["AssignableScopes"]) == ([f"{NETWORKS}/read"], [GROUP])
    assert proxy.records[-1]["usage"][0]["calls"] == 300
    assert "Not covered: Graph" in said


async def test_the_count_is_bounded_and_loses_nothing():
    proxy, groups = Harness(), [f"{GROUP}{n}" for n in range(usage.MAX_ENTRIES * 2 + 1)]
    for group in groups:
        await proxy.send("GET", group)
    assert len(proxy.events("usage")) == 2
    assert (await role_after(proxy))[0]["AssignableScopes"] == sorted(groups)


async def test_a_lookup_that_repaired_nothing_is_not_needed():
    proxy = Harness(*default_rules())
    await proxy.send("PUT", NETWORK, {"id": NETWORK, "properties": {"subnets": []}})
    assert [call.method for call, _ in proxy.azure.calls] == ["GET", "PUT"]
    assert (await role_after(proxy))[0]["Actions"] == [f"{NETWORKS}/write"]


def resource(kind, **more):
    return {"type": kind, "name": "x", "apiVersion": "1", **more}


def template(*resources):
    return {
        "template": {
            "parameters": {"on": {"type": "bool", "defaultValue": False}},
            "resources": resources,
        }
    }


async def deployed(proxy, *resources):
    assert not (await proxy.complete("PUT", DEPLOYMENT, {"properties": template(*resources)})).error
    made, said = await role_after(proxy)
    return [action for action in made["Actions"] if "/deployments/" not in action], said


async def test_a_plain_template_gives_its_actions_with_no_lookup():
    proxy = Harness()
    card = resource("A.B/cards", properties={"subnet": {"id": "[concat('/a', '/b')]"}})
    actions, _ = await deployed(proxy, card)
    assert actions == ["A.B/cards/write", f"{NETWORKS}/subnets/join/action"]
    assert not [call for call, _ in proxy.azure.calls if call.key.endswith("/operations")]


async def test_a_link_that_a_parameter_names_counts_at_its_own_group():
    proxy, hub = Harness(), f"{HOME}/resourceGroups/hub"
    body = template(resource("A.B/cards", properties={"subnet": {"id": "[concat('a')]"}}))
    body["parameters"] = {"s": {"value": f"{hub}/providers/{NETWORKS}/n/subnets/s"}}
    await proxy.send("PUT", DEPLOYMENT, {"properties": body})
    assert (await role_after(proxy))[0]["AssignableScopes"] == [hub, GROUP]


async def test_an_extension_in_the_classic_form_gives_no_made_up_action():
    proxy, classic = Harness(), resource("A.B/c/providers/roleAssignments")
    await proxy.send("PUT", DEPLOYMENT, {"properties": template(classic)})
    assert "providers/" not in str((await role_after(proxy))[0]["Actions"])


MODULE = resource(
    "Microsoft.Resources/deployments",
    properties=template(
        resource("A.B/used", condition="[not(parameters('on'))]"),
        resource("Microsoft.Authorization/roleAssignments", condition="[parameters('on')]"),
    ),
)


async def test_of_what_is_conditional_only_what_was_deployed_counts():
    assert (await deployed(Harness(), MODULE))[0] == ["A.B/used/write"]


async def test_it_says_so_when_a_deployments_operations_cannot_be_read():
    proxy = Harness()
    denied = Response.of_error(403, "AuthorizationFailed", "No.")
    proxy.azure.intercepts.append(
        lambda r, below: denied if r.key.endswith("/operations") else below(r)
    )
    actions, said = await deployed(proxy, MODULE)
    assert (actions, "operations could not be read" in said) == ([], True)


async def test_a_denial_adds_what_it_named_at_its_own_scope():
    proxy, other = Harness(), "/subscriptions/s/resourceGroups/g"
    message = "It does not have permission to perform action 'read' on the linked "
    message += f"scope(s) '{other}/providers/A.B/c/d'."
    always(proxy, "PUT", 403, "LinkedAuthorizationFailed", message)
    await proxy.send("PUT", NETWORK, {})
    made, _ = await role_after(proxy)
    assert (made["Actions"][0], made["AssignableScopes"]) == ("A.B/c/read", [GROUP, other])


def test_a_group_that_is_created_needs_its_subscription():
    made = json.loads(role(WRITE + line("request", 2, path=GROUP)).stdout)
    assert made["AssignableScopes"] == [HOME]


def test_one_run_or_one_caller_can_be_picked():
    later = line("request", run="s", method="DELETE", path=NETWORK, object_id=STRANGER)
    for flags in (["--run=last"], ["--run=s"], ["--caller", STRANGER.upper()]):
        assert json.loads(role(WRITE + later, *flags).stdout)["Actions"] == [f"{NETWORKS}/delete"]


def test_a_log_of_the_first_release_gives_its_writes_and_owns_up_to_its_reads():
    result = role(V1.read_bytes())
    assert "Microsoft.Web/sites/write" in result.stdout
    assert "Microsoft.Web/sites/delete" not in result.stdout
    assert "reads of 2 runs" in result.stderr


@pytest.mark.parametrize("form", ["json", "terraform", "bicep"])
def test_escalation_is_marked_and_no_wildcard_or_expression_gets_in(form):
    log = line("request", path=f"{HOME}/resourceGroups/$%7Bx%7D'/{ASSIGNMENTS}/a")
    log += line("request", 2, path=f"{GROUP}/providers/A.B/*/c")
    result = role(log, "--format", form)
    assert "roleAssignments/write can escalate" in result.stderr
    assert ("*" in result.stdout, "Can escalate" in result.stdout) == (False, form != "json")
    assert {"json": "/${x}'", "terraform": "/$${x}'", "bicep": "/\\${x}\\'"}[form] in result.stdout


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "shape",
    [
        lambda block: {name[0].upper() + name[1:]: value for name, value in block.items()},
        lambda block: [{"permissions": [block]}],
        lambda block: {"properties": {"permissions": [block]}},
    ],
)
def test_against_lists_what_a_role_lacks_and_has_to_spare(tmp_path, shape, encoding):
    block = {"actions": ["microsoft.network/*", "A.B/c/read"], "notActions": ["*/delete"]}
    Path(tmp_path, "r.json").write_text(json.dumps(shape(block)), encoding=encoding)
    log = WRITE + line("request", 2, method="DELETE", path=NETWORK)
    lacks, spare = role(log, "--against", tmp_path / "r.json").stdout.split("Excess:")
    assert lacks.split() == ["Lacks:", f"{NETWORKS}/delete"]
    assert [one.split()[0] for one in spare.strip().splitlines()] == block["actions"]


@pytest.mark.parametrize(
    ("text", "message"),
    [("{", "not valid JSON"), ("[]", "holds no role"), ("7", "no role definition")],
)
def test_a_file_that_is_no_role_gets_a_message(tmp_path, text, message):
    Path(tmp_path, "r.json").write_text(text)
    assert message in role(WRITE, "--against", tmp_path / "r.json", code=2).stderr


def test_an_empty_log_gives_no_role():
    assert "no call to ARM" in role(b"", code=2).stderr


def test_check_leaves_out_what_the_tenant_does_not_know(workspace):
    known = [{"name": f"{NETWORKS}/WRITE"}, {"name": f"{NETWORKS}/delete", "isDataAction": True}]
    listing = Response.of(200, {"operations": [], "resourceTypes": [{"operations": known}]})
    workspace.azure.intercepts.append(
        lambda call, below: listing if call.key.endswith("/microsoft.network") else below(call)
    )
    log = WRITE + line("request", 2, method="DELETE", path=NETWORK)
    log += line("request", 3, path=f"{GROUP}/providers/A.B/c/d")
    login = {"AZURE_TENANT_ID": TENANT, "AZURE_CLIENT_ID": CLIENT_ID, "AZURE_CLIENT_SECRET": "x"}
    flags = ("role", "--check", "--credential=environment", "-")
    result = workspace.armproxy(*flags, stdin=log.decode(), env=login)
    assert json.loads(result.stdout)["Actions"] == [f"{NETWORKS}/write"]
    assert f"for a role: A.B/c/write, {NETWORKS}/delete." in result.stderr
    assert (
        "could not be checked" in workspace.armproxy(*flags, stdin=log.decode(), check=False).stderr
    )


STORAGE = f"{GROUP}/providers/Microsoft.Storage/storageAccounts/s"
POLLS = "Microsoft.Storage/locations/asyncoperations", "Microsoft.Network/locations/operations"
LOGIN = {"AZURE_TENANT_ID": TENANT, "AZURE_CLIENT_ID": CLIENT_ID, "AZURE_CLIENT_SECRET": "x"}


async def test_with_no_login_it_prints_only_what_it_can_vouch_for_and_names_the_rest():
    proxy = Harness()
    for url in (STORAGE, f"{GROUP}/providers/Contoso.New/things/t"):
        await proxy.send("PUT", url, {})
    for poll in POLLS:
        await proxy.send("GET", f"{HOME}/providers/{poll.replace('ons/', 'ons/here/')}/1")
    made, said = await role_after(proxy)
    assert made["Actions"] == [f"{POLLS[1]}/read", "Microsoft.Storage/storageAccounts/write"]
    assert f"Contoso.New/things/write, {POLLS[0]}/read." in said


async def test_a_linked_action_comes_from_azures_list_and_a_tag_joins_nothing():
    apps = f"{GROUP}/providers/Microsoft.App"
    links = {"environmentId": f"{apps}/managedEnvironments/e", "storageId": STORAGE}
    proxy = Harness()
    body = {"properties": links, "tags": {"networkId": NETWORK}}
    await proxy.send("PUT", f"{apps}/containerApps/a", body)
    made, said = await role_after(proxy)
    assert made["Actions"][1:] == ["Microsoft.App/managedEnvironments/join/action"]
    assert "Left out" not in said


async def test_a_linked_action_in_a_denial_gets_its_type():
    message = (
        "The client has permission to perform action 'Microsoft.Storage/storageAccounts/write' on "
        f"scope '{STORAGE}'; however, it does not have permission to perform action(s) "
        f"'joinViaServiceEndpoint/action' on the linked scope(s) '{NETWORK}/subnets/s'."
    )
    proxy, denial = Harness(), Response.of_error(403, "LinkedAuthorizationFailed", message)
    proxy.azure.intercepts.append(lambda call, below: denial)
    await proxy.send("PUT", STORAGE, {})
    joined = f"{NETWORKS}/subnets/joinViaServiceEndpoint/action"
    assert joined in (await role_after(proxy))[0]["Actions"]


async def test_a_run_makes_five_calls_for_it_and_role_reads_the_rest_with_a_login(workspace):
    proxy = Harness(azure=workspace.azure)
    workspace.azure.operations.seconds = workspace.azure.operations.first_wait = 0
    for number in range(7):
        kind = f"{NETWORKS}" if number == 6 else "Microsoft.Network/routeTables"
        body = {"properties": template(resource(kind, condition="[true()]"))}
        reply = await proxy.send("PUT", f"{DEPLOYMENT}{number}", body)
        await proxy.send("GET", reply.headers.get("Azure-AsyncOperation"))
        await proxy.engine.usage.finish()
    made, said = await role_after(proxy)
    assert sum(call.key.endswith("/operations") for call, _ in proxy.azure.calls) == 5
    assert (f"{NETWORKS}/write" in made["Actions"], "a part of 2 deployments" in said) == (
        False,
        True,
    )
    log = log_of(proxy).decode()
    result = await asyncio.to_thread(workspace.armproxy, "role", "-", stdin=log, env=LOGIN)
    assert f"{NETWORKS}/write" in json.loads(result.stdout)["Actions"]
    assert "deployments, whose" not in result.stderr
