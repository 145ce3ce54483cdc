"""Finding and reading states, with shell scripts in place of the tools."""

import asyncio
import json
import os
import shlex
import shutil
import sys

import pytest

from armproxy import Run
from armproxy.simulator import Azure, token_for
from armproxy.simulator.services.graph_applications import GraphApplications
from armproxy_rules.graph_application import GraphApplication
from tests.rules.graph_application.support import ID, URL, A, state, web, web_owner, whole
from tests.rules.graph_application.test_states import export, pulumi
from tests.windows.marks import posix_only

STATE = shlex.quote(state(web_owner(A)))


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"main.tf": ""}, "terraform state pull"),
        ({"main.tf": "", ".terraform.lock.hcl": '# by "tofu init".'}, "tofu state pull"),
        ({"Pulumi.yaml": ""}, "pulumi stack export --non-interactive"),
    ],
)
async def test_the_working_folder_chooses_the_tool(scenario, install, tmp_path, files, expected):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    for tool in ("terraform", "tofu", "pulumi"):
        install(tool, f'echo {tool} "$@" >> calls; echo {STATE}')
    app = scenario(web(A), None, find_state=True)
    assert app.engine.start_findings() == []
    await app.narrow({"notes": "x"})
    assert not (tmp_path / "calls").exists()
    await app.update()
    assert (app.web, (tmp_path / "calls").read_text()) == ([A], expected + "\n")


def test_nothing_is_said_before_an_application_is_touched(install, tmp_path):
    (tmp_path / "main.tf").touch()
    assert not GraphApplication().on_start(Run())


async def test_variables_that_would_leak_the_state_are_dropped(
    scenario, install, tmp_path, monkeypatch
):
    for name in ("GITHUB_OUTPUT", "TF_LOG", "TF_LOG_PATH", "TF_CLI_ARGS", "TF_WORKSPACE"):
        monkeypatch.setenv(name, "set")
    install("show", f"env > seen; echo {STATE}")
    await scenario({}, None, state_commands=("show",)).update()
    names = (line.partition("=")[0] for line in (tmp_path / "seen").read_text().splitlines())
    assert [name for name in names if name.startswith(("TF_", "GITHUB_"))] == ["TF_WORKSPACE"]


async def test_a_failed_source_is_named_without_its_output_and_the_others_count(scenario, install):
    install("fail", "echo canary; echo canary >&2; exit 3")
    app = scenario(web(A), [web_owner(A)], state_commands=("fail --token canary",))
    await app.update()
    assert app.web == [A]
    assert "state command 1: fail exited with code 3" in app.decisions[0]["reason"]
    assert "canary" not in json.dumps(app.records)


@pytest.mark.parametrize("command", ["show", "show state pull"])
async def test_a_state_caught_while_it_is_written_is_read_again(scenario, install, command):
    install("show", f"if [ -e tried ]; then echo {STATE}; fi; : > tried")
    app = scenario(web(A), None, state_commands=(command,))
    await app.update()
    assert app.web == [A]


@pytest.fixture
def applying(install, tmp_path):
    """A folder whose local state an apply has locked."""
    (tmp_path / "main.tf").touch()
    (tmp_path / ".terraform.tfstate.lock.info").touch()
    return tmp_path


async def test_a_locked_state_is_read_more_often(scenario, install, applying):
    install("terraform", f"echo x >> n; set -- $(cat n); if [ $# = 9 ]; then echo {STATE}; fi")
    app = scenario(web(A), None, find_state=True)
    await app.update()
    assert app.web == [A]


@pytest.mark.parametrize(
    "settings", [{"find_state": True}, {"state_files": ("terraform.tfstate",)}]
)
@pytest.mark.parametrize("is_current", [True, False])
async def test_only_the_running_applys_backup_stands_in(
    scenario, install, applying, settings, is_current
):
    install("terraform", ":")
    (applying / "terraform.tfstate").touch()
    (backup := applying / "terraform.tfstate.backup").write_text(state(web_owner(A)))
    if not is_current:
        os.utime(backup, (0, 0))
    app = scenario(web(A), None, **settings)
    assert ((await app.update()).status, app.web) == (204 if is_current else 400, [A])
    assert ("it is empty" in app.decisions[0]["reason"]) is not is_current


async def test_a_stack_that_was_never_applied_is_no_fault(scenario, install):
    install("show", ":")
    app = scenario(web(A), [web_owner(A)], state_commands=("show state pull",))
    await app.update()
    assert [record["decision"] for record in app.decisions] == ["rewrite"]


async def test_updates_that_arrive_during_a_read_share_the_next_one(scenario, install, tmp_path):
    install("show", f"echo >> calls; sleep 0.2; echo {STATE}")
    app = scenario(web(A), None, state_commands=("show",), azure=Azure())
    await asyncio.gather(app.update(), *(app.update(URL[:-1] + str(n)) for n in range(8)))
    assert app.web == [A]
    assert 2 <= len((tmp_path / "calls").read_text()) < 9


_SEND = """
import os, sys, urllib.request
headers = {"Authorization": "Bearer " + os.environ["TOKEN"], "Content-Type": "application/json"}
body = os.environ["BODY"].encode()
urllib.request.urlopen(urllib.request.Request(sys.argv[1], body, headers, method="PATCH"))
"""


@pytest.mark.parametrize(
    "flags", ["--stack org/prod", "--stack=org/prod", "-s org/prod", "-ys org/prod", "-sorg/prod"]
)
@posix_only("sh")
def test_run_exports_the_stack_of_the_pulumi_that_sent_the_patch(workspace, flags):
    """A copy of sh plays Pulumi, so `pulumi up` and `pulumi stack` run the scripts so named."""
    application = workspace.azure.service(GraphApplications).create({"id": ID} | web(A))
    stack = export(pulumi("RedirectUris", {"type": "Web", "redirectUris": [A]}))
    workspace.write("send.py", _SEND)
    workspace.write("project/up", f'"$PYTHON" ../send.py {URL}; exit $?')
    workspace.write("project/stack", f'echo "$MARK $@" > called; echo {shlex.quote(stack)}')
    shutil.copy(shutil.which("sh"), workspace.path / "pulumi")
    env = {
        "PYTHON": sys.executable,
        "TOKEN": token_for(workspace.azure.clock.now() + 600),
        "BODY": json.dumps(whole()),
    }
    workspace.proxied("sh", "-c", f"cd project; MARK=own ../pulumi up {flags}; exit $?", env=env)
    assert application["web"]["redirectUris"] == [A]
    called = (workspace.path / "project" / "called").read_text()
    assert called == "own export --non-interactive --stack=org/prod\n"
    [rewrite] = workspace.records("decision")
    assert rewrite["details"]["kept"][0]["owner"].startswith("urn:pulumi:prod::")
