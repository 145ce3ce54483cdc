"""Finding the state of the real tool that sent a PATCH."""

import json
import shutil

import pytest

from armproxy import Response
from armproxy.simulator.services.graph_applications import GraphApplications
from tests.clients.conftest import TOOLS
from tests.clients.graph_scenarios import NEW_OWNER, Setup, configuration, held

OWNED = {"web:1"}
APPLY = ("apply", "-auto-approve")
CANARY = "canary-in-the-state"
ENCRYPTION = """
variable "passphrase" {}
terraform {
  encryption {
    key_provider "pbkdf2" "k" { passphrase = var.passphrase }
    method "aes_gcm" "m" { keys = key_provider.pbkdf2.k }
    state { method = method.aes_gcm.m }
    plan { method = method.aes_gcm.m }
  }
}
"""


def create(clients, name, folder=".", tool="terraform", env=None, flags=(), **terraform):
    """Apply an application with a standalone redirect URI, then change its owner in the file."""
    file = f"{folder}/main.tf.json"
    clients.write(file, configuration({name: Setup(standalone=OWNED)}, **terraform))
    clients.write(f"{folder}/secret.tf", f'resource "terraform_data" "s" {{ input = "{CANARY}" }}')
    plugins = f"-plugin-dir={TOOLS / 'plugins'}"
    clients.direct(tool, f"-chdir={folder}", "init", plugins, *flags, env=env)
    clients.direct(tool, f"-chdir={folder}", *APPLY, *flags, env=env)
    clients.write(
        file, configuration({name: Setup(standalone=OWNED, owner=NEW_OWNER)}, **terraform)
    )


def assert_updated_and_whole(clients, count=1):
    graph = clients.azure.service(GraphApplications)
    assert [held(document) for document in graph.documents.values()] == [OWNED] * count
    assert list(graph.owners.values()) == [[NEW_OWNER]] * count
    decisions = [r["decision"] for r in clients.records("decision")]
    assert decisions == ["rewrite"] * count


def test_make_applies_several_folders_and_workspaces_at_once(clients):
    create(clients, "plain", "one")
    create(clients, "blue", "two", env={"TF_WORKSPACE": "blue"})
    create(
        clients, "hidden", "three", env={"TF_DATA_DIR": "data"}, backend={"local": {"path": "x"}}
    )
    apply = "terraform apply -auto-approve"
    clients.write(
        "Makefile",
        "all: a b c\n"
        f"a:\n\tcd one && {apply}\n"
        f"b:\n\tcd two && TF_WORKSPACE=blue {apply}\n"
        "c:\n\tTF_DATA_DIR=data terraform -chdir=three apply -auto-approve\n",
    )
    clients.proxied("make", "-j3")
    assert_updated_and_whole(clients, 3)


def test_a_saved_plan_in_a_selected_workspace_with_a_module(clients):
    clients.write("infra/main.tf", 'module "app" {\n source = "./app"\n for_each = toset(["x"])\n}')
    clients.write("infra/app/main.tf.json", configuration({"a": Setup(standalone=OWNED)}))
    clients.init("infra")
    terraform = ("terraform", "-chdir=infra")
    clients.direct(*terraform, "workspace", "new", "green")
    clients.direct(*terraform, *APPLY)
    changed = configuration({"a": Setup(standalone=OWNED, owner=NEW_OWNER)})
    clients.write("infra/app/main.tf.json", changed)
    clients.direct(*terraform, "plan", "-out=plan")
    clients.proxied(*terraform, "apply", "plan")
    assert_updated_and_whole(clients)
    [kept] = clients.records("decision")[0]["details"]["kept"]
    assert kept["owner"] == 'module.app["x"].azuread_application_redirect_uris.a_web'


def test_a_state_named_on_the_command_line(clients):
    create(clients, "a")
    (clients.path / "terraform.tfstate").rename(clients.path / "moved")
    clients.proxied("terraform", *APPLY, "-state", "moved")
    assert_updated_and_whole(clients)


def test_an_opentofu_state_whose_key_is_a_variable(clients):
    clients.write("encryption.tf", ENCRYPTION)
    flags = ("-var", "passphrase=canary-passphrase-of-the-state")
    create(clients, "a", tool="tofu", flags=flags)
    result = clients.proxied("tofu", *APPLY, *flags)
    assert_updated_and_whole(clients)
    assert "canary" not in json.dumps(clients.records()) + result.stderr


def test_the_backend_is_read_through_the_proxy_while_the_patch_waits(clients):
    stored, readers = [], []

    def backend(request, below):
        if request.path != "/state":
            return below(request)
        if request.is_write:
            stored.append(request.body)
        readers.append(request.method)
        return Response(200, body=stored[-1]) if stored else Response.of(404)

    clients.azure.intercepts.append(backend)
    create(clients, "a", backend={"http": {"address": "https://management.azure.com/state"}})
    readers.clear()
    clients.proxied("terraform", *APPLY)
    assert_updated_and_whole(clients)
    assert readers.count("GET") >= 2


@pytest.fixture
def wrapped(clients):
    """Terraform as the setup-terraform action installs it, with a step's variables."""
    folder = clients.path / "action"
    script = clients.write(
        "action/terraform",
        f"""#!/bin/sh
        out=$("{folder}/terraform-bin" "$@"); code=$?
        echo "$@" >> "{folder}/wrapped-calls"
        printf '%s\\n' "$out"
        if [ -n "$GITHUB_OUTPUT" ]; then printf 'stdout=%s\\n' "$out" >> "$GITHUB_OUTPUT"
        else printf '\\n::set-output name=stdout::%s\\n' "$(printf %s "$out" | tr -d '\\n')"; fi
        exit $code
        """,
    )
    script.chmod(0o755)
    shutil.copy(TOOLS / "bin" / "terraform", folder / "terraform-bin")
    return {
        "PATH": f"{folder}:{clients.env['PATH']}",
        "GITHUB_OUTPUT": str(folder / "outputs"),
        "TF_LOG": "INFO",
        "TF_LOG_PATH": str(folder / "log"),
    }


@pytest.mark.parametrize("command", [None, "terraform state pull", "sh -c 'terraform state pull'"])
def test_the_state_never_reaches_a_steps_outputs(clients, wrapped, command):
    create(clients, "a")
    action = clients.path / "action"
    clients.direct("terraform", "state", "pull", env=wrapped)
    assert CANARY in (action / "outputs").read_text()
    assert '"pull"' in (action / "log").read_text()
    for name in ("outputs", "log", "wrapped-calls"):
        (action / name).unlink()

    flags = ["--state-command", command] if command else []
    clients.write(
        "armproxy.toml", f"rules.graph-application.find_state = {json.dumps(not command)}"
    )
    result = clients.proxied("terraform", *APPLY, env=wrapped, flags=flags)
    assert_updated_and_whole(clients)
    written = (action / "outputs").read_text() + result.output + json.dumps(clients.records())
    assert CANARY not in written
    assert '"pull"' not in (action / "log").read_text()
    assert ("pull" in (action / "wrapped-calls").read_text()) == (command or "").startswith("sh")


def test_serve_reads_the_state_of_its_working_folder(clients):
    create(clients, "a")
    with clients.serve() as served:
        clients.direct("terraform", *APPLY, env=served.env)
    assert_updated_and_whole(clients)
    assert "no state to read" not in served.errors


def test_a_sidecar_with_no_terraform_takes_an_ownership_file(clients):
    create(clients, "a")
    with clients.serve("--state", "ownership.json", env={"PATH": ""}) as served:
        clients.armproxy("ownership", "--output", "ownership.json")
        clients.direct("terraform", *APPLY, env=served.env)
    assert_updated_and_whole(clients)
    assert CANARY not in (clients.path / "ownership.json").read_text()
