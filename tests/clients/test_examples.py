"""examples/ and action.yml pass their linters. No container engine runs here, so the sidecar
examples' own settings are applied to plain processes, with a folder for each volume."""

import json
import re
import shlex
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import yaml

from armproxy.cli import main
from armproxy.simulator import CLIENT_ID, SUBSCRIPTION, TENANT
from armproxy.simulator.services.graph_applications import GraphApplications
from tests.clients.conftest import AZURERM, CLIENTS, SECRET, TOOLS
from tests.clients.graph_scenarios import NEW_OWNER, Setup, configuration, held

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"
DEVCONTAINER = EXAMPLES / "devcontainer"
JOB = EXAMPLES / "kubernetes" / "job.yaml"
TEAM = EXAMPLES / "team"
NEW_GROUP = 'resource "azurerm_resource_group" "new" {\nname = "new"\nlocation = "westus2"\n}'
AZ_LOGIN = ("az", "login", "--service-principal", "-u", CLIENT_ID, "-p", SECRET, "-t", TENANT)
SHELLCHECK = CLIENTS / "shells" / "bin" / "shellcheck"
IMAGE_VARIABLES = dict(re.findall(r"(ARMPROXY_\w+)=(\S+)", (ROOT / "Dockerfile").read_text()))


def schema(name):
    return [CLIENTS / "schemas" / "bin" / "check-jsonschema", "--builtin-schema", f"vendor.{name}"]


# That schema's patterns are not valid in JavaScript's Unicode mode.
AZURE_SCHEMA = [*schema("azure-pipelines"), "--regex-variant", "nonunicode"]
KUBERNETES_SCHEMA = [CLIENTS / "schemas/bin/kubernetes-validate", "--strict"]


@pytest.mark.parametrize(
    ("linter", "file", "word"),
    [
        (schema("github-actions"), ROOT / "action.yml", "using"),
        (AZURE_SCHEMA, EXAMPLES / "azure-pipelines/azure-pipelines.yml", "steps"),
        (schema("gitlab-ci"), EXAMPLES / "gitlab/gitlab-ci.yml", "artifacts"),
        (schema("compose-spec"), DEVCONTAINER / "compose.yaml", "network_mode"),
        (KUBERNETES_SCHEMA, JOB, "startupProbe"),
        (schema("compose-spec"), TEAM / "compose.yaml", "stop_grace_period"),
        (KUBERNETES_SCHEMA, TEAM / "kubernetes.yaml", "livenessProbe"),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_it_passes_a_schema_that_would_catch_a_typing_error(clients, linter, file, word):
    clients.direct(*linter, file)
    mistyped = clients.write(file.name, file.read_text().replace(f"{word}:", f"{word}x:"))
    result = clients.direct(*linter, mistyped, check=False)
    assert result.returncode == 1
    assert "Traceback" not in result.stderr


def test_actionlint_accepts_the_action_and_the_workflows_that_use_it(clients):
    # actionlint reads an action only as the local action of a repository's workflow.
    (clients.path / ".git").mkdir()
    shutil.copy(ROOT / "action.yml", clients.path)
    shutil.copytree(ROOT / "action", clients.path / "action")
    for example in (EXAMPLES / "github").iterdir():
        text = example.read_text().replace("OWNER/armproxy@main", "./")
        clients.write(f".github/workflows/{example.name}", text)
    actionlint = (TOOLS / "bin" / "actionlint", "-shellcheck", SHELLCHECK)
    clients.direct(*actionlint)
    clients.write(
        ".github/workflows/wrong.yml", text.replace("with:", "with:\n          nosuch: x")
    )
    assert (
        '"nosuch" is not defined in action "armproxy"'
        in clients.direct(*actionlint, check=False).stdout
    )


def test_the_shell_scripts_pass_shellcheck(clients):
    clients.direct(SHELLCHECK, DEVCONTAINER / "terraform.sh", ROOT / "scripts" / "check-image.sh")


@pytest.mark.parametrize("example", ["azure-pipelines/azure-pipelines.yml", "gitlab/gitlab-ci.yml"])
def test_a_pipelines_command_line_is_one_that_armproxy_takes(example):
    line = re.search(r"armproxy run (.*)", (EXAMPLES / example).read_text().replace("\\\n", ""))[1]
    context = main.get_command(None, "run").make_context("run", shlex.split(line))
    assert context.params["require_traffic"]
    assert context.params["program"][0] in ("az", "terraform")


def on_this_machine(clients, variables, mounts):
    """A container's variables, with each mount point replaced by its source."""

    def translated(value):
        for target, source in mounts.items():
            if f"{value}/".startswith(f"{target}/"):
                return f"{clients.path / source}{value.removeprefix(target)}"
        return value

    return {name: translated(value) for name, value in variables.items()}


@contextmanager
def beside_sidecar(clients, sidecar, workspace):
    """Each is its variables and its mounts. Both start with none of the test's proxy or trust."""
    for name in [name for name in clients.env if re.search("PROXY|CERT|CA_BUNDLE", name)]:
        del clients.env[name]
    variables = on_this_machine(clients, IMAGE_VARIABLES | sidecar[0], sidecar[1])
    listen = variables["ARMPROXY_LISTEN"]
    log = {"ARMPROXY_AUDIT_LOG": "armproxy-audit.jsonl"}
    (clients.path / "empty").mkdir(exist_ok=True)
    # Like the image, it has no Terraform with which to find a state by itself.
    no_tools = {"PATH": str(clients.path / "empty")}
    with clients.serve(
        "--ca-dir", variables["ARMPROXY_CA_DIR"], env=variables | log | no_tools
    ) as served:
        for name, value in on_this_machine(clients, *workspace).items():
            clients.env[name] = value.replace(f"http://{listen}", served.url)
        shared = [
            file for source in workspace[1].values() for file in (clients.path / source).glob("*")
        ]
        assert shared
        assert not any(b"PRIVATE KEY" in file.read_bytes() for file in shared)
        yield


def compose_services(clients, company):
    compose = [CLIENTS / "compose" / "bin" / "docker-compose", "-f", DEVCONTAINER / "compose.yaml"]
    model = json.loads(clients.direct(*compose, "config", "--format", "json", env=company).stdout)
    for name in model["volumes"]:
        (clients.path / name).mkdir(exist_ok=True)

    def container(service):
        volumes = (volume for volume in service["volumes"] if volume["type"] == "volume")
        mounts = {volume["target"]: volume["source"] for volume in volumes}
        for secret in service.get("secrets", ()):
            mounts[secret["target"]] = model["secrets"][secret["source"]]["file"]
        return service["environment"], mounts

    workspace = json.loads((DEVCONTAINER / "devcontainer.json").read_text())["service"]
    return container(model["services"]["armproxy"]), container(model["services"][workspace])


def test_in_the_dev_container_login_fails_under_tls_inspection_without_the_companys_ca(clients):
    company = {"COMPANY_PROXY": clients.simulator.url}
    with beside_sidecar(clients, *compose_services(clients, company)):
        result = clients.direct(*AZ_LOGIN, check=False)
    assert re.search("certificate verif", result.stderr, re.IGNORECASE)


def test_in_the_dev_container_az_logs_in_and_the_graph_rule_knows_what_is_owned(clients):
    # The simulator's CA signs login's certificate too, as an inspecting proxy's would.
    company = {"COMPANY_PROXY": clients.simulator.url, "COMPANY_CA": clients.env["SSL_CERT_FILE"]}
    programs = clients.path / "bin"
    programs.mkdir()
    (programs / "terraform").symlink_to(DEVCONTAINER / "terraform.sh")
    (programs / "terraform-bin").symlink_to(TOOLS / "bin" / "terraform")
    (programs / "armproxy").symlink_to(Path(sys.executable).with_name("armproxy"))
    clients.env["PATH"] = f"{programs}:{clients.env['PATH']}"
    owned = {"web:1"}

    def apply(**changes):
        clients.write(
            "my stack/main.tf.json", configuration({"a": Setup(standalone=owned, **changes)})
        )
        clients.init("my stack")
        clients.direct("terraform", "-chdir=my stack", "apply", "-auto-approve")

    with beside_sidecar(clients, *compose_services(clients, company)):
        clients.direct(*AZ_LOGIN)
        apply()
    # A new proxy has seen none of the first apply, so only the file can tell it.
    shutil.rmtree(clients.path / "ownership")
    with beside_sidecar(clients, *compose_services(clients, company)):
        apply(owner=NEW_OWNER)

    graph = clients.azure.service(GraphApplications)
    assert [held(document) for document in graph.documents.values()] == [owned]
    assert list(graph.owners.values()) == [[NEW_OWNER]]
    [kept] = clients.records("decision")[-1]["details"]["kept"]
    assert kept["owner"] == "azuread_application_redirect_uris.a_web"


def test_the_kubernetes_jobs_command_goes_through_its_sidecar(clients):
    pod = yaml.safe_load(JOB.read_text())["spec"]["template"]["spec"]
    [sidecar], [deploy] = pod["initContainers"], pod["containers"]
    assert sidecar["restartPolicy"] == "Always"

    def container(spec, more):
        variables = {variable["name"]: variable["value"] for variable in spec["env"]}
        mounts = {mount["mountPath"]: mount["name"] for mount in spec["volumeMounts"]}
        mounts.pop("/tmp", None)  # The test's own files lie there.
        return variables | more, mounts

    dialer = {name: clients.env[name] for name in ("HTTPS_PROXY", "SSL_CERT_FILE")}
    login = {"ARM_USE_AKS_WORKLOAD_IDENTITY": "false", "ARM_SUBSCRIPTION_ID": SUBSCRIPTION}
    clients.write("main.tf", AZURERM + NEW_GROUP)
    clients.init()
    with beside_sidecar(clients, container(sidecar, dialer), container(deploy, login)):
        clients.direct(*deploy["command"])
    assert [(r["method"], r["status"]) for r in clients.records("request")] == [("PUT", 201)]


def team_settings(example):
    """The proxy's variables, and the text of its settings file."""
    if example == "compose.yaml":
        service = yaml.safe_load((TEAM / example).read_text())["services"]["armproxy"]
        return service["environment"], (TEAM / "settings" / "armproxy.toml").read_text()
    kinds = {one["kind"]: one for one in yaml.safe_load_all((TEAM / example).read_text())}
    [proxy] = kinds["StatefulSet"]["spec"]["template"]["spec"]["containers"]
    variables = {one["name"]: one.get("value", "secret") for one in proxy["env"]}
    return variables, kinds["ConfigMap"]["data"]["armproxy.toml"]


@pytest.mark.parametrize("example", ["compose.yaml", "kubernetes.yaml"])
def test_a_teams_proxy_starts_with_the_examples_settings(clients, example):
    variables, settings = team_settings(example)
    clients.write("settings/armproxy.toml", settings)
    mounts = {"/etc/armproxy": "settings", "/var/lib/armproxy": ".", "/ca": "ca"}
    variables = on_this_machine(clients, IMAGE_VARIABLES | variables, mounts)
    with clients.serve(env=variables):
        status = json.loads(clients.armproxy("status", "--json", env=variables).stdout)
    assert status["guards"] == ["protect /subscriptions/*/resourceGroups/prod-*"]
    assert clients.records("start")
