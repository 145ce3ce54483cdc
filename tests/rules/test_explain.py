import json
import re

import pytest

from armproxy import Response
from armproxy.simulator import SUBSCRIPTION
from armproxy.simulator.services.deployments import Deployments
from armproxy.simulator.services.front_door import AllowedValues, FrontDoor
from armproxy.simulator.services.role_assignments import RoleAssignments
from armproxy.testing import GROUP, Harness, default_rules, try_rule
from armproxy_rules.explain import Explain
from tests.rules.faults import (
    ASSIGNMENTS,
    NETWORK,
    READER,
    STRANGER,
    V1,
    always,
    assignment,
    at_once,
    configured,
    decided,
    script,
)

S = f"/subscriptions/{SUBSCRIPTION}"
MANAGEMENT = "/providers/Microsoft.Management"
DEPLOYMENT = f"{GROUP}/providers/Microsoft.Resources/deployments/main"
SCHEDULES = "providers/Microsoft.Authorization/roleEligibilitySchedules"
LOCK = f"{GROUP}/providers/Microsoft.Authorization/locks/keep"
FIRST = "cccccccc-0000-4000-8000-000000000003"
VNETS = "Microsoft.Network/virtualNetworks"
ASSIGN = "Microsoft.Authorization/roleAssignments/write"
RBAC_ADMINISTRATOR = "Role Based Access Control Administrator"
GIT = "/C:/Program%20Files/Git"


def template(*resources):
    return {"properties": {"template": {"resources": list(resources)}}}


def resource(kind, name, **properties):
    return {"type": kind, "apiVersion": "2022-04-01", "name": name, "properties": properties}


def explained(error, url=DEPLOYMENT, body=None):
    reply = Response.of(400, {"error": error})
    return try_rule(Explain(), "PUT", url, body or {}, reply=reply)


async def test_a_failed_deployment_shows_the_error_inside_its_module():
    orphan = template(resource("Contoso.Things/widgets/parts", "missing/part"))
    body = template(resource("Microsoft.Resources/deployments", "inner", **orphan["properties"]))
    direct = (await Harness().complete("PUT", DEPLOYMENT, body)).error
    proxied = (await Harness(Explain()).complete("PUT", DEPLOYMENT, body)).error
    assert "ParentResourceNotFound" not in direct.message
    added = " armproxy (explain): The innermost error is: ParentResourceNotFound: The parent"
    part = f"{GROUP}/providers/Contoso.Things/widgets/missing/parts/part"
    chain = f" armproxy (explain): It failed in {DEPLOYMENT.rpartition('/')[2]} > inner > {part}"
    assert proxied.message.startswith(direct.message + chain + added)
    assert (proxied.code, proxied.details) == (direct.code, direct.details)


async def test_the_chain_of_modules_comes_from_the_error_where_the_steps_cannot_be_read():
    orphan = template(resource("Contoso.Things/widgets/parts", "missing/part"))
    for name in ("leaf", "branch"):
        orphan = template(resource("Microsoft.Resources/deployments", name, **orphan["properties"]))
    client = Harness(Explain())
    client.azure.service(Deployments).flat_errors = True
    denied = Response.of_error(403, "AuthorizationFailed", "No.")
    client.azure.intercepts.append(
        lambda request, below: denied if request.key.endswith("/operations") else below(request)
    )
    await client.complete("PUT", DEPLOYMENT, orphan)
    assert f" > branch > leaf > {GROUP}/providers/Contoso.Things/" in client.decisions[0]["reason"]


async def test_an_invalid_template_shows_its_cause_on_the_terminal_whatever_the_client_prints():
    client = Harness(Explain())
    quota = {"code": "QuotaExceeded", "message": "Only 4 cores are left."}
    client.azure.service(Deployments).preflight_errors["Contoso.Things/widgets"] = quota
    body = template(resource("Contoso.Things/widgets", "w"))
    assert (await at_once(client, "POST", f"{DEPLOYMENT}/validate", body)).status == 400
    assert client.decisions[0]["quote"] == "QuotaExceeded: Only 4 cores are left."


def test_json_inside_a_sentence_inside_json_is_unwrapped():
    inner = json.dumps({"error": {"code": "Deepest", "message": "The real cause."}})
    middle = json.dumps({"Code": "Middle", "Message": f"The call failed: {inner} See the log."})
    error = {"code": "DeploymentFailed", "message": "Failed.", "details": [{"message": middle}]}
    assert explained(error).response.error.message.endswith("is: Deepest: The real cause.")


def test_many_causes_are_counted_and_the_first_few_shown():
    details = [{"code": f"E{index}", "message": "x" * 5000} for index in range(30)]
    message = explained({"code": "X", "message": "", "details": details}).response.error.message
    assert "first 5 of the 30 innermost errors" in message
    assert len(message) < 6000


def test_a_secret_that_the_cause_quotes_reaches_its_owner_but_not_the_log():
    cause = {"code": "BadPassword", "message": "The value canary-password is too weak."}
    body = {"properties": {"parameters": {"password": {"value": "canary-password"}}}}
    trial = explained({"code": "X", "message": "Failed.", "details": [cause]}, body=body)
    assert "canary-password" in trial.response.error.message
    assert "canary" not in str(trial.decisions)


@pytest.mark.parametrize("message_names_it", [True, False])
async def test_an_assignment_under_another_guid_fails_with_its_import_id(message_names_it):
    client = Harness(Explain())
    client.azure.service(RoleAssignments).names_existing = message_names_it
    await client.send(*assignment(STRANGER, scope=S))
    await client.send(*assignment(STRANGER, role=READER[:-1] + "0"))
    await client.send(*assignment(STRANGER, name=FIRST))
    reply = await at_once(client, *assignment(STRANGER))
    assert (reply.status, reply.error.code) == (409, "RoleAssignmentExists")
    assert reply.error.message.endswith(f"Its import ID is {GROUP}/{ASSIGNMENTS}/{FIRST}")


async def test_an_assignment_that_cannot_be_listed_gets_advice_and_no_guess():
    client = Harness(Explain())
    always(client, "PUT", 409, "RoleAssignmentExists")
    always(client, "GET", 403, "AuthorizationFailed")
    message = (await at_once(client, *assignment(STRANGER))).error.message
    assert "az role assignment list" in message
    assert "import ID" not in message


async def test_an_assignment_inside_a_deployment_is_named():
    client = Harness(Explain())
    _, _, body = call = assignment(STRANGER, name=FIRST)
    await client.send(*call)
    twin = resource("Microsoft.Authorization/roleAssignments", STRANGER, **body["properties"])
    error = (await client.complete("PUT", DEPLOYMENT, template(twin))).error
    assert f"under the name {FIRST}" in error.message


async def test_the_same_guid_for_another_principal_is_explained():
    client = Harness(Explain())
    await client.send(*assignment(STRANGER, name=FIRST))
    error = (await at_once(client, *assignment(FIRST, name=FIRST))).error
    assert "Put the principal ID into the hash" in error.message


async def test_an_unregistered_provider_gets_the_command_and_the_sdk_still_finds_the_namespace():
    toml = """errors = [{codes = ["MissingSubscriptionRegistration"], advice = "Ask 'ops'."}]"""
    client = Harness(configured(Explain, toml))
    client.azure.service(FrontDoor).unregistered.add("microsoft.network")
    message = (await at_once(client, "PUT", NETWORK, {})).error.message
    assert message.count("az provider register --namespace Microsoft.Network --wait") == 1
    assert re.match(r".*'(.*)'", message)[1] == "Microsoft.Network"


async def test_the_lock_in_the_way_is_named_and_no_other():
    client = Harness(Explain())
    await client.send("PUT", NETWORK, {})
    await client.send("PUT", LOCK, {"properties": {"level": "CanNotDelete"}})
    assert f"{LOCK} (CanNotDelete)" in (await at_once(client, "DELETE", NETWORK)).error.message
    await client.send("PUT", f"{LOCK}-still", {"properties": {"level": "ReadOnly"}})
    message = (await at_once(client, "PUT", NETWORK, {})).error.message
    assert f"forbids this: {LOCK}-still (ReadOnly)." in message


async def test_a_lock_that_cannot_be_read_is_still_explained():
    client = Harness(Explain())
    await client.send("PUT", LOCK, {"properties": {"level": "ReadOnly"}})
    always(client, "GET", 403, "AuthorizationFailed")
    assert "A management lock forbids" in (await at_once(client, "PUT", NETWORK, {})).error.message


def under_policy():
    client = Harness(Explain())
    allowed = AllowedValues("Known tiers", VNETS, "properties.level", ("Gold", "Silver"))
    client.azure.service(FrontDoor).policies.append(allowed)
    return client


@pytest.mark.parametrize("deployed", [False, True])
async def test_a_policy_denial_names_the_field_and_the_wanted_value_but_not_the_one_sent(deployed):
    client = under_policy()
    network = resource(VNETS, "hub", level="canary")
    call = (DEPLOYMENT, template(network)) if deployed else (NETWORK, network)
    message = (await client.complete("PUT", *call)).error.message
    found = "properties.level is not one of Gold, Silver (Known tiers)"
    assert message.endswith(f"The policy found: {found}")
    assert client.decisions[-1]["quote"] == found
    assert "canary" not in message + str(client.records)


async def test_a_request_that_the_policy_allows_or_a_denial_without_conditions_gets_no_note():
    client = under_policy()
    assert (await at_once(client, "PUT", NETWORK, {"properties": {"level": "Gold"}})).ok
    always(client, "PUT", 403, "RequestDisallowedByPolicy")
    assert (await at_once(client, "PUT", NETWORK, {})).error.message == "No."
    assert decided(client) == []


def denial(**condition):
    info = {"evaluationDetails": {"evaluatedExpressions": [{"path": "f", **condition}]}}
    extra = [{"type": "PolicyViolation", "info": info}]
    return {"code": "RequestDisallowedByPolicy", "message": "No.", "additionalInfo": extra}


@pytest.mark.parametrize(
    ("operator", "result", "target", "value", "fact"),
    [
        ("NotEquals", "True", "TLS1_2", "canary", "is not TLS1_2"),
        ("In", "False", ["a", "b"], "canary", "is not one of a, b"),
        ("NotIn", "True", ["a", "canary"], ["Canary", "c"], "is not one of a"),
        ("Exists", "True", "false", None, "is not set"),
        ("Exists", "False", False, "canary", "is set"),
        ("Less", "True", 7, 0, "is less than 7"),
        ("LessOrEquals", "True", 7, 7, "is not more than what the policy names"),
        ("Equals", "True", "canary", "canary", "has a value that the policy singles out"),
        ("NotIn", "False", ["canary"], "canary", "has a value that the policy singles out"),
        ("Like", "True", "canary*", "canary-1", "has a value that the policy singles out"),
    ],
)
def test_each_kind_of_condition_is_told_without_the_value(operator, result, target, value, fact):
    error = denial(operator=operator, result=result, targetValue=target, expressionValue=value)
    preflight = {"code": "InvalidTemplateDeployment", "message": "No.", "details": [error]}
    for trial in (explained(error, NETWORK), explained(preflight)):
        assert trial.response.error.message.endswith(f"found: f {fact}")
        assert "canary" not in str(trial.decisions).lower()


def test_a_target_that_the_policy_took_from_the_request_stays_out_of_the_log():
    error = denial(operator="NotEquals", targetValue="canary-owner", expressionValue="other")
    trial = explained(error, NETWORK, {"tags": {"owner": "canary-owner"}})
    assert trial.response.error.message.endswith("f is not canary-owner")
    assert trial.decisions[0]["quote"] == "f is not [hidden]"


@pytest.mark.parametrize("extra", [7, [7], [{"type": "PolicyViolation", "info": []}]])
def test_a_policy_denial_of_another_shape_is_left_alone(extra):
    assert explained(denial() | {"additionalInfo": extra}, NETWORK).decisions == []
    assert explained(denial(operator="New", targetValue=extra), NETWORK).decisions == []


async def test_a_contributor_is_told_at_once_which_role_may_assign_roles_on_its_new_vault():
    client = Harness(*default_rules())
    vault = f"{GROUP}/providers/Microsoft.KeyVault/vaults/new"
    await client.complete("PUT", vault, {})
    client.azure.service(FrontDoor).denied_actions.add(ASSIGN.lower())
    reply = await at_once(client, *assignment(STRANGER, scope=vault))
    assert reply.status == 403
    assert f"{RBAC_ADMINISTRATOR}, User Access Administrator" in reply.error.message


async def test_a_denial_of_another_action_gets_no_advice_on_assigning_roles():
    client = Harness(Explain())
    denied = {f"{VNETS}/write".lower(), ASSIGN.lower().replace("write", "delete")}
    client.azure.service(FrontDoor).denied_actions |= denied
    assert (await at_once(client, "PUT", NETWORK, {})).status == 403
    assert (await at_once(client, "DELETE", assignment(STRANGER)[1])).status == 403
    assert decided(client) == []


@pytest.mark.parametrize(
    ("code", "words", "advice"),
    [
        (
            "InvalidTemplateDeployment",
            f"does not have permission to perform action '{ASSIGN}' at scope 'S'",
            RBAC_ADMINISTRATOR,
        ),
        (
            "AuthorizationFailed",
            f"has an ABAC condition that is not fulfilled to perform action '{ASSIGN}'",
            "condition must allow",
        ),
        (
            "LinkedAuthorizationFailed",
            f"has permission to perform action '{ASSIGN}' on scope 'S'; however, it does not have "
            "permission to perform action(s) 'A.B/c/read'",
            None,
        ),
    ],
)
def test_the_role_is_named_only_where_assigning_is_what_was_denied(code, words, advice):
    trial = explained({"code": code, "message": f"The client 'C' {words}."})
    assert [advice in record["reason"] for record in trial.decisions] == [True] * bool(advice)


@pytest.mark.parametrize(
    ("version", "region", "fault"),
    [
        ("2019-01-01", "West Europe", "The API version is at fault."),
        ("2023-01-01", "brazilsouth", "The region is at fault."),
        ("2019-01-01", "brazilsouth", "Both the API version and the region are at fault."),
        ("2024-01-01", "westeurope", "this API version is not offered in this region."),
        ("2023-01-01", "westeurope", None),
    ],
)
async def test_a_type_that_is_not_offered_blames_the_version_or_the_region(version, region, fault):
    client = Harness(Explain())
    client.azure.service(FrontDoor).offered[VNETS.lower()] = {
        "2023-01-01": ["eastus", "westeurope"],
        "2024-01-01": ["eastus"],
        "2025-01-01-preview": ["eastus"],
    }
    reply = await at_once(client, "PUT", f"{NETWORK}?api-version={version}", {"location": region})
    if fault is None:
        assert (reply.ok, decided(client)) == (True, [])
        return
    [reason] = [record["reason"] for record in client.decisions]
    assert fault in reason
    assert reply.error.message.endswith(reason)
    assert ("newest stable one is 2024-01-01" in reason) == (version == "2019-01-01")
    assert not any(text in reason for text in ("register", version, region))


def test_a_type_that_is_not_offered_gets_no_guess_from_a_message_in_other_words():
    trial = explained({"code": "NoRegisteredProviderFound", "message": "Kein Anbieter."}, NETWORK)
    assert trial.response.error.message.endswith("in this API version, or not in this region.")


@pytest.mark.parametrize(
    ("path", "fault", "scope"),
    [
        (f"{S}/rg/{SCHEDULES}", "resourceGroups is missing", GROUP),
        (f"{S}/resourceGroup/rg/{SCHEDULES}", "resourceGroups lacks its final s", GROUP),
        (f"{S}/resourceGroup/rg//{SCHEDULES}", "final s and it ends with a slash", GROUP),
        (f"/{S}/rg/providers/Microsoft.Web/sites/app", "resourceGroups is missing", GROUP),
        (f"{S}/resourcegroup/rg", "final s", GROUP),
        (NETWORK.replace("/resourceGroups", "") + f"/{ASSIGNMENTS}/a", "is missing", NETWORK),
        (NETWORK.replace("/providers", "") + f"/{ASSIGNMENTS}", "providers is missing", NETWORK),
        (f"/subscription/{SUBSCRIPTION}/{ASSIGNMENTS}", "subscriptions lacks", S),
        (f"/{SUBSCRIPTION}/{ASSIGNMENTS}", "subscriptions is missing", S),
        (f"{GIT}{GROUP}/{ASSIGNMENTS}/a", "Git Bash", GROUP),
        (f"{GIT}{S}/rg/{ASSIGNMENTS}/a", "file path and resourceGroups is missing", GROUP),
        (f"{GIT}/{ASSIGNMENTS}", "Git Bash", "/"),
        (
            f"{GIT}{MANAGEMENT}/managementGroup/m/{ASSIGNMENTS}",
            "managementGroups lacks",
            f"{MANAGEMENT}/managementGroups/m",
        ),
    ],
)
async def test_a_malformed_scope_is_corrected_in_the_error_and_the_summary(path, fault, scope):
    direct = await Harness().send("GET", path)
    client = Harness(Explain())
    reply = await at_once(client, "GET", path)
    await client.send("GET", path)
    [finding] = await client.finish(1)
    assert (reply.status, list(reply.json)) == (404, list(direct.json))
    assert client.azure.calls[0][0].path == path
    for text in (reply.error.message, finding.text):
        assert fault in text
        assert f"Use {scope} as the scope." in text
        assert ("MSYS_NO_PATHCONV=1" in text) == path.startswith(GIT)


async def test_a_trailing_slash_that_azure_accepts_is_reported_for_pim_and_the_reply_is_kept():
    client = Harness(Explain())
    reply = await client.send("GET", f"{GROUP}//{SCHEDULES}?api-version=2020-10-01")
    assert reply is client.azure.calls[0][1]
    [finding] = await client.finish(1)
    assert f"it ends with a slash. Use {GROUP} as the scope." in finding.text


async def test_a_file_path_with_no_scope_in_it_gets_no_guess():
    message = (await Harness(Explain()).send("GET", f"{GIT}/tenants")).error.message
    assert message.endswith("into a file path. Set MSYS_NO_PATHCONV=1 for the command.")


async def test_an_empty_name_is_pointed_out():
    reply = await Harness(Explain()).send("GET", f"{S}/resourceGroups//{ASSIGNMENTS}/a")
    assert "the name after resourceGroups is empty" in reply.error.message


def test_an_id_in_a_body_that_git_bash_converted_is_pointed_out():
    message = (
        f"Property id 'C:/Program Files/Git{NETWORK}' at path 'properties.subnet.id' is invalid."
    )
    trial = explained({"code": "LinkedInvalidPropertyId", "message": message}, NETWORK)
    assert "MSYS_NO_PATHCONV=1" in trial.response.error.message


@pytest.mark.parametrize(
    "path",
    [
        NETWORK,
        f"/{NETWORK}",
        f"//{MANAGEMENT}/managementGroups/m",
        f"/{GROUP}/{SCHEDULES}?api-version=2020-10-01",
        f"///{SCHEDULES}?api-version=2020-10-01",
        f"{GROUP}//{ASSIGNMENTS}/a",
        f"{GROUP}/providers/Microsoft.Network//virtualNetworks/hub",
        f"{S}/resourceGroups/providers/providers/Microsoft.Web/sites/providers",
        f"{S}/resourceGroups/resourceGroup",
        "/some/other/api",
        f"{V1}/applications/{STRANGER}",
    ],
)
async def test_a_sound_path_or_one_without_a_known_repair_gets_no_note(path):
    client = Harness(Explain())
    assert await at_once(client, "GET", path) is client.azure.calls[0][1]
    assert (decided(client), await client.finish()) == ([], [])


@pytest.mark.parametrize(
    ("url", "error"),
    [
        (DEPLOYMENT, {"code": "InvalidTemplate", "message": "Line 3 has {braces}."}),
        (NETWORK, {"code": "Invalid", "message": "No.", "details": [{"code": "Inner"}]}),
        (f"{GROUP}/{SCHEDULES[:-1]}Requests/r", {"code": "RoleAssignmentExists", "message": "No."}),
    ],
)
def test_an_error_with_nothing_to_add_is_left_alone(url, error):
    assert explained(error, url).decisions == []


async def test_a_user_can_add_advice_for_arm_and_for_graph():
    toml = """
        [[errors]]
        codes = ["RequestDisallowedByPolicy"]
        message_contains = ["allowed locations"]
        advice = "We deploy to West Europe only."
        [[errors]]
        service = "graph"
        types = ["applications"]
        codes = ["Authorization_RequestDenied"]
        advice = "Ask the identity team."
    """
    client = Harness(configured(Explain, toml))
    for message, told in (("Policy Allowed Locations.", True), ("Policy Tags.", False)):
        script(client, "PUT", Response.of_error(403, "RequestDisallowedByPolicy", message))
        assert ("West Europe" in (await client.send("PUT", NETWORK, {})).error.message) == told
    always(client, "POST", 403, "Authorization_RequestDenied")
    assert "identity team" in (await client.send("POST", f"{V1}/applications", {})).error.message
    assert "identity team" not in (await client.send("POST", f"{V1}/groups", {})).error.message
