"""A team's pipeline: plan on a pull request, apply the saved plan, and read what happened."""

import json

import pytest

from armproxy.testing import GROUP
from tests.clients.conftest import AZURERM, CLIENTS, TOOLS

NETWORK = f"{GROUP}/providers/Microsoft.Network"
PROTECT = ["--protect", f"{NETWORK}/routeTables/prod", "--config", "armproxy.toml"]
APPLY = ("terraform", "apply", "tfplan")


def table(label, name=None, tags="{}", kind="route_table", more=""):
    return f"""
    resource "azurerm_{kind}" "{label}" {{
      name                = "{name or label}"
      resource_group_name = "rg"
      location            = "westus2"
      tags                = {tags}
      {more}
    }}
    """


def start(clients, tool="terraform", more=""):
    clients.write("armproxy.toml", '[rules.protect]\nmessage = "Ask the platform team."')
    clients.write("main.tf", AZURERM + more + table("prod") + table("old") + table("same"))
    clients.init(tool=tool)
    clients.proxied(tool, "apply", "-auto-approve")
    return len(clients.azure.writes)


def test_plan_refusal_corrected_plan_apply_and_report(clients):
    def plan(*flags):
        command = ("terraform", "plan", "-out=tfplan", "-detailed-exitcode")
        return clients.proxied(*command, flags=["--read-only", *PROTECT, *flags], check=False)

    writes = start(clients)
    clients.write("main.tf", AZURERM + table("prod", "renamed") + table("same"))
    refused = plan()
    assert refused.returncode == 1
    assert "must be replaced" in refused.stdout
    assert "replace azurerm_route_table.prod (" in refused.stderr
    assert "route_table.old" not in refused.stderr
    assert "Ask the platform team." in refused.stderr

    for command in (APPLY, ("sh", "-c", " ".join(APPLY))):
        stopped = clients.proxied(*command, flags=PROTECT, check=False)
        assert stopped.returncode == 1
        assert "replace azurerm_route_table.prod (" in stopped.stderr
        assert len(clients.azure.writes) == writes

    corrected = table("prod", tags='{ owner = "canary-value" }') + table("same") + table("new")
    clients.write(
        "main.tf", AZURERM + corrected + 'data "azurerm_resource_group" "it" { name = "rg" }'
    )
    planned = plan()
    assert (planned.returncode, "exited with" in planned.stderr) == (2, False)
    assert "The run was read-only and protected." in planned.stderr
    clients.proxied(*clients.sdk("list(client.providers.list())"))

    summary = clients.write("summary.md", "")
    github = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(summary)}
    applied = clients.proxied(*APPLY, flags=PROTECT, env=github)
    page = clients.armproxy("report", "--run", "last", "--format", "html").stdout
    for said in (applied.stderr, summary.read_text().replace("`", ""), page):
        assert "created azurerm_route_table.new" in said
        assert "changed azurerm_route_table.prod: tags" in said
        assert "deleted azurerm_route_table.old" in said
        assert "route_table.same" not in said
        assert "canary-value" not in said
        assert "The run was protected." in said

    actions = json.loads(clients.armproxy("role", "--run", "last", "--no-check").stdout)["Actions"]
    assert "microsoft.resources/subscriptions/resourcegroups/read" in map(str.lower, actions)


def test_a_plan_that_is_not_saved_is_checked_and_observe_mode_only_says_so(clients):
    start(clients)
    before = set(clients.path.iterdir())
    destroy = ("terraform", "plan", "-destroy")
    refused = clients.proxied(*destroy, flags=PROTECT, check=False)
    assert (refused.returncode, "delete azurerm_route_table.prod" in refused.stderr) == (1, True)
    observed = clients.proxied(*destroy, flags=[*PROTECT, "--mode", "observe"]).stderr
    assert "would have refused a plan that would destroy azurerm_route_table.prod" in observed
    assert set(clients.path.iterdir()) == before

    scripted = clients.proxied("sh", "-c", " ".join(destroy), flags=PROTECT).stderr
    assert "was not checked, since it was not saved with -out" in scripted
    saved = clients.proxied("sh", "-c", " ".join(destroy) + " -out=p", flags=PROTECT, check=False)
    assert (saved.returncode, "delete azurerm_route_table.prod" in saved.stderr) == (1, True)


def test_an_encrypted_plan_is_read_with_its_key_and_refused_without(clients):
    key = {
        "TF_ENCRYPTION": """
        key_provider "pbkdf2" "k" { passphrase = "a-passphrase-that-is-long" }
        method "aes_gcm" "m" { keys = key_provider.pbkdf2.k }
        plan { method = method.aes_gcm.m }
        """
    }
    writes = start(clients, "tofu")
    clients.direct("tofu", "plan", "-destroy", "-out=tfplan", env=key)
    for env, cause in ((key, "delete azurerm_route_table.prod"), ({}, "cannot be read")):
        result = clients.proxied("tofu", "apply", "tfplan", flags=PROTECT, env=env, check=False)
        assert (result.returncode, cause in result.stderr) == (1, True)
    assert len(clients.azure.writes) == writes


def test_a_time_is_what_the_user_waited(clients):
    group = 'resource "azurerm_resource_group" "new" {\nname = "new"\nlocation = "westus2"\n}'
    clients.write("main.tf", AZURERM + group)
    clients.init()
    output = clients.proxied("terraform", "apply", "-auto-approve").stdout
    waited = int(output.partition("Creation complete after ")[2].partition("s")[0])
    [made] = json.loads(clients.armproxy("report", "--format", "json").stdout)["resources"]
    assert waited > 10
    assert made["seconds"] == pytest.approx(waited, abs=3)


def test_under_terragrunt_each_time_out_has_its_unit_and_imports_has_its_address(clients):
    clients.env["PATH"] += f":{CLIENTS / 'terragrunt' / 'bin'}"
    clients.env |= {"TG_TF_PATH": "terraform", "TG_NON_INTERACTIVE": "true"}
    clients.env["TF_CLI_ARGS_init"] = f"-plugin-dir={TOOLS / 'plugins'}"
    hurried = 'timeouts { create = "3s" }'
    module = table("this", "${var.name}", more=hurried) + 'variable "name" {}\n'
    clients.write("module/main.tf", AZURERM + module)
    for unit in ("app", "data"):
        text = f'terraform {{ source = "../../module" }}\ninputs = {{ name = "{unit}" }}\n'
        clients.write(f"live/{unit}/terragrunt.hcl", text)

    def slow(request, below):
        reply = below(request)
        if request.method != "PUT":
            return reply
        headers = clients.azure.operations.start(request, lambda: None, seconds=6)
        return reply.of(201, reply.document, headers)

    clients.azure.intercepts.append(slow)
    apply = ("terragrunt", "run", "--all", "--working-dir", "live", "apply")
    said = clients.proxied(*apply, flags=["--follow", "30"], check=False).stderr
    assert "The client timed out on" in said
    assert said.count("timed out: PUT") == 2
    clients.azure.intercepts.clear()

    of_all = clients.armproxy("imports").stdout
    for unit in ("app", "data"):
        assert f"# In the unit live/{unit}:\nimport {{" in of_all
        blocks = clients.armproxy("imports", "--chdir", f"live/{unit}").stdout
        assert f'to = azurerm_route_table.this\n  id = "{NETWORK}/routeTables/{unit}"' in blocks
        assert "#" not in blocks
        clients.write(f"live/{unit}/imports.tf", blocks)
    clients.proxied(*apply)

    clients.write(
        "module/main.tf", AZURERM + module.replace("{}", '{ a = "b" }', 1).replace("3s", "1m")
    )
    assert "changed live/app: azurerm_route_table.this: tags" in clients.proxied(*apply).stderr
