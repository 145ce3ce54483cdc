"""Where a command line and the environment put the state, with scripts in place of the tools."""

import json
import shlex

import pytest

from armproxy.stacks.invocation import invocation_of
from armproxy.stacks.local_state import local_state_of
from tests.rules.graph_application.support import A, state, web, web_owner
from tests.windows.marks import WINDOWS

STATE = shlex.quote(state(web_owner(A)))


def as_python_has(environment):
    return {name.upper() if WINDOWS else name: value for name, value in environment.items()}


@pytest.mark.parametrize(
    ("line", "environment", "expected"),
    [
        ("apply -state a --state=b", {}, ("b", "")),
        ("apply", {"TF_CLI_ARGS": "-state=a", "TF_CLI_ARGS_apply": "-state=b"}, ("a", "")),
        ("apply -state=c", {"TF_CLI_ARGS": "-state=a"}, ("c", "")),
        ("apply", {"TF_CLI_ARGS_plan": "-state=a"}, ("", "")),
        ("apply -var -state=a -target x.y", {}, ("", "")),
        ("-chdir=apply apply -auto-approve -parallelism 2 saved", {}, ("", "saved")),
        ("apply -- saved", {}, ("", "saved")),
        ("apply", {"TF_CLI_ARGS_apply": "-state 'a b' saved"}, ("a b", "saved")),
        ("import x.y id", {}, ("", "")),
        ("", {"TF_CLI_ARGS": "'open"}, ("", "")),
    ],
)
def test_the_state_and_the_plan_are_those_that_the_tool_takes(line, environment, expected):
    invocation = invocation_of(line.split(), as_python_has(environment))
    assert (invocation.state, invocation.plan) == expected


def test_variables_keep_their_order_and_their_quoted_text():
    environment = {
        "TF_CLI_ARGS": r"""-var 'a=\ "x"' -var=b="\$ \""\ y""",
        "TF_CLI_ARGS_apply": "-var-file f",
    }
    invocation = invocation_of(["apply", "-var", "c=1"], as_python_has(environment))
    assert invocation.inherited_variables == ["-var-file=f", r'-var=a=\ "x"', '-var=b=$ " y']
    assert invocation.variables == ["-var=c=1"]


@pytest.mark.parametrize(
    ("backend", "workspace", "flag", "expected"),
    [
        (None, "", "", "terraform.tfstate"),
        (None, "blue", "", "terraform.tfstate.d/blue/terraform.tfstate"),
        ({"type": "local", "config": {"path": "p"}}, "default", "", "p"),
        ({"type": "local", "config": {"workspace_dir": "w"}}, "b", "", "w/b/terraform.tfstate"),
        ({"type": "local", "config": {"path": "p"}}, "blue", "f", "f"),
        ({"type": "azurerm"}, "", "f", None),
    ],
)
def test_the_local_file_follows_the_backend(tmp_path, backend, workspace, flag, expected):
    (data := tmp_path / "data").mkdir()
    (data / "terraform.tfstate").write_text(json.dumps({"backend": backend}))
    (data / "environment").write_text(workspace)
    local = local_state_of(tmp_path, {"TF_DATA_DIR": "data"}, flag)
    assert (local and local.path) == (expected and tmp_path / expected)


@pytest.mark.parametrize(
    ("works_if", "status"),
    [
        ('[ -z "$TF_CLI_ARGS" ]', 204),
        ('[ "$* $TF_CLI_ARGS" = "state pull -var=a=canary" ]', 204),
        ("false", 400),
    ],
    ids=["no flag for variables", "needs the variable", "fails"],
)
async def test_a_variable_is_passed_only_where_needed_and_is_never_told(
    scenario, install, tmp_path, monkeypatch, works_if, status
):
    (tmp_path / "main.tf").touch()
    monkeypatch.setenv("TF_CLI_ARGS_apply", "-auto-approve -var a=canary")
    install("terraform", f'{works_if} && echo {STATE} && exit; echo "$TF_CLI_ARGS"; exit 1')
    app = scenario(web(A), None, find_state=True)
    reply = await app.update()
    assert (reply.status, app.web) == (status, [A])
    assert "canary" not in f"{app.records} {app.said} {reply.body} {await app.summary()}"


async def test_a_warning_before_the_state_is_skipped(scenario, install):
    install("show", f"echo 'Warning: {{x}}'; echo {STATE}")
    app = scenario(web(A), None, state_commands=("show",))
    assert ((await app.update()).status, app.web) == (204, [A])
