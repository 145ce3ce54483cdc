"""A bad day with real azurerm, as the summary, the report and `imports` tell it."""

import json

import pytest

from armproxy import Response
from armproxy.simulator.services.busy_parents import BusyParents
from armproxy.testing import GROUP
from tests.clients.conftest import AZURERM
from tests.rules.faults import NETWORK

APPLY = ("terraform", "apply", "-auto-approve")
GROUPS = f"""{AZURERM}
    resource "azurerm_resource_group" "team" {{
      for_each = toset(["red", "blue"])
      name     = each.key
      location = "westus2"
      tags     = {{ note = "canary-tag" }}
    }}
    """
SLOW_SUBNET = f"""{AZURERM}
    resource "azurerm_subnet" "this" {{
      for_each             = toset(["web"])
      name                 = each.key
      resource_group_name  = "rg"
      virtual_network_name = "hub"
      address_prefixes     = ["10.0.1.0/24"]
      timeouts {{ create = "2s" }}
    }}
    """
RED = GROUP.replace("/rg", "/red")


def deny(clients, method, action):
    message = (
        f"The client 'c' with object id 'o' does not have authorization to perform action "
        f"'{action}' over scope '{RED}' or the scope is invalid."
    )
    denial = Response.of_error(403, "AuthorizationFailed", message)
    clients.azure.intercepts.append(
        lambda call, below: (
            denial if (call.method, call.key) == (method, RED.lower()) else below(call)
        )
    )


def start(clients, configuration=GROUPS, folder=".", **options):
    clients.write(f"{folder}/main.tf", configuration)
    clients.init(folder, **options)


def report(clients):
    return json.loads(clients.armproxy("report", "--run=last", "--format=json").stdout)


def summary(result):
    return result.stderr[result.stderr.index("armproxy: The command") :]


def test_a_denied_read_leads_the_summary_with_its_address_action_and_scope(clients):
    start(clients)
    clients.direct(*APPLY)
    action = "Microsoft.Resources/subscriptions/resourcegroups/read"
    deny(clients, "GET", action)
    ci = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": "summary.md"}
    verdict = (
        'The command exited with 1. Azure denied GET azurerm_resource_group.team["red"]: '
        f"the caller lacks {action} on {RED}."
    )
    result = clients.proxied("terraform", "plan", check=False, env=ci)
    assert summary(result).startswith(f"armproxy: {verdict}\n")
    assert report(clients)["verdict"] == verdict
    assert verdict in (clients.path / "summary.md").read_text().replace("`", "")


def test_a_denied_write_has_its_address_from_the_saved_plan(clients):
    start(clients)
    action = "Microsoft.Resources/subscriptions/resourcegroups/write"
    deny(clients, "PUT", action)
    clients.direct("terraform", "plan", "-out=plan")
    result = clients.proxied("terraform", "apply", "plan", check=False, flags=["--quiet"])
    assert 'Azure denied PUT azurerm_resource_group.team["red"]' in summary(result)
    assert "Azure call" not in summary(result)
    assert "import" not in summary(result)
    told = report(clients)
    assert [(one["action"], one["scope"]) for one in told["denials"]] == [(action, RED)]
    assert {call["address"][-8:] for call in told["calls"]} == {'m["red"]', '["blue"]'}
    assert clients.armproxy("imports").stdout == ""
    assert "canary-tag" not in str(clients.records())


def test_a_throttled_green_apply_has_no_failures_and_its_destroy_has_addresses(clients):
    start(clients)
    seen = set()

    def throttle_once(call, below):
        if call.type != "microsoft.resources/resourcegroups" or (call.method, call.key) in seen:
            return below(call)
        seen.add((call.method, call.key))
        refusal = Response.of_error(429, "SubscriptionRequestsThrottled", "Slow down.")
        return refusal.with_header("Retry-After", "1")

    clients.azure.intercepts.append(throttle_once)
    said = clients.proxied(*APPLY).stderr
    assert "Azure throttled 4 calls (429), which cost" in said
    assert "fail" not in said
    told = report(clients)
    assert (told["failures"], told["totals"]["throttled"], len(told["recovered"])) == ([], 4, 4)
    assert told["totals"]["throttled_seconds"] >= 2

    clients.azure.intercepts.clear()
    quiet = clients.proxied("sh", "-c", "terraform destroy -auto-approve", flags=["--quiet"])
    assert quiet.stderr == ""
    assert {call["address"][-8:] for call in report(clients)["calls"]} == {'m["red"]', '["blue"]'}


@pytest.mark.parametrize(("tool", "is_saved"), [("terraform", False), ("tofu", True)])
def test_after_a_time_out_the_printed_blocks_make_the_next_apply_green(clients, tool, is_saved):
    clients.azure.resources.put(NETWORK, {"location": "westus2"})
    clients.azure.service(BusyParents).enabled, clients.azure.operations.seconds = True, 4
    start(clients, SLOW_SUBNET, "infra", tool=tool)
    terraform = (tool, "-chdir=infra")
    if is_saved:
        clients.direct(*terraform, "plan", "-out=plan")
    apply = (*terraform, "apply", "plan" if is_saved else "-auto-approve")
    result = clients.proxied(*apply, check=False, flags=["--follow=20"] * is_saved)
    assert "For their import blocks, run: armproxy imports --chdir=infra " in summary(result)
    assert ("went on to create azurerm_subnet.this" in summary(result)) is is_saved

    again = (*terraform, "apply", "-auto-approve")
    assert "needs to be imported" in " ".join(clients.direct(*again, check=False).stderr.split())
    blocks = clients.armproxy("imports", "--chdir=infra", "armproxy-audit.jsonl").stdout
    assert 'to = azurerm_subnet.this["web"]' in blocks
    clients.write("infra/imports.tf", blocks)
    clients.write("infra/main.tf", SLOW_SUBNET.replace('timeouts { create = "2s" }', ""))
    writes = len(clients.azure.writes)
    assert "1 imported, 0 added, 0 changed" in clients.direct(*again).stdout
    assert len(clients.azure.writes) == writes
    assert clients.armproxy("imports", "--chdir=infra").stdout == ""
