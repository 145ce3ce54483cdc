"""action.yml, with its scripts run by node in the way that GitHub's runner runs them."""

import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.cli.calls import curl, fail_writes_later, put_widget
from tests.clients.conftest import CLIENTS

ROOT = Path(__file__).parents[2]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
INSTALLED = {"executable": str(Path(sys.executable).with_name("armproxy"))}
NODE = CLIENTS / "node" / "bin" / "node"


def assignments(text):
    found = re.finditer(r"^(\w+)(?:=(.*)|<<(.+)\n((?s:.*?))\n\3)$", text, re.MULTILINE)
    return {line[1]: line[2] or line[4] or "" for line in found}


class Job:
    """Each step gets new files, and what it writes there holds for the steps after it."""

    def __init__(self, clients):
        self.clients = clients
        self.temporary = clients.path / "runner temp"
        self.temporary.mkdir()
        clients.env |= {"GITHUB_ACTIONS": "true", "RUNNER_TEMP": str(self.temporary)}
        self.state = {}

    def prepare(self, stage, inputs):
        assert inputs.keys() <= ACTION["inputs"].keys()
        names = ("GITHUB_ENV", "GITHUB_STATE", "GITHUB_PATH", "GITHUB_STEP_SUMMARY")
        self.files = {name: self.clients.write(f"files/{name}", "") for name in names}
        env = {name: str(file) for name, file in self.files.items()}
        env |= {f"INPUT_{name.upper()}": inputs.get(name, "") for name in ACTION["inputs"]}
        env |= {f"STATE_{name}": value for name, value in self.state.items() if stage == "post"}
        return [NODE, ROOT / ACTION["runs"][stage]], env

    def step(self, stage, inputs):
        command, env = self.prepare(stage, inputs)
        result = self.clients.direct(*command, env=env, check=False)
        written = {name: file.read_text() for name, file in self.files.items()}
        self.clients.env |= assignments(written["GITHUB_ENV"])
        self.clients.env["PATH"] = ":".join(
            [*written["GITHUB_PATH"].splitlines(), self.clients.env["PATH"]]
        )
        self.state = assignments(written["GITHUB_STATE"])
        result.summary = written["GITHUB_STEP_SUMMARY"]
        return result


@pytest.fixture
def job(clients):
    job = Job(clients)
    yield job
    if job.state:
        job.step("post", {})


def test_the_tests_use_the_node_that_the_action_names():
    version = subprocess.run([NODE, "--version"], capture_output=True, text=True).stdout
    assert ACTION["runs"]["using"] == f"node{version[1:].partition('.')[0]}"


def test_it_wraps_a_script_and_leaves_the_job_as_it_was(job, clients):
    before = dict(clients.env)
    (clients.path / "my stack").mkdir()
    script = f'{shlex.join(put_widget())}\necho " in $(basename "$PWD")"'
    inputs = {"run": script, "working-directory": "my stack", "audit-log": "../log.jsonl"}
    result = job.step("main", INSTALLED | inputs | {"mode": "observe"})
    assert result.returncode == 0, result.output
    assert result.stdout.endswith("} in my stack\n")
    assert "1 Azure call" in result.summary
    assert '"mode":"observe"' in (clients.path / "log.jsonl").read_text()
    post = job.step("post", INSTALLED | inputs)
    assert (post.returncode, post.output) == (0, "")
    assert clients.env == before


@pytest.mark.parametrize(
    ("shell", "script", "code"),
    [
        ("", "sh -c 'exit 7' | cat\necho went on", 7),
        ("pwsh", "sh -c 'exit 7'", 7),
        ("pwsh", "Get-Item absent\necho 'went on'", 1),
        ("pwsh", 'if ($env:HTTPS_PROXY -notlike "*armproxy:*") { exit 3 }', 0),
    ],
)
def test_the_scripts_exit_code_is_the_steps(job, clients, shell, script, code):
    clients.env |= {"POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off"}
    clients.env["PATH"] += f":{CLIENTS / 'powershell' / 'bin'}"
    result = job.step("main", INSTALLED | {"run": script, "shell": shell})
    assert (result.returncode, result.stdout) == (code, "")


def test_a_cancelled_job_interrupts_the_tool_and_still_reports(job, clients):
    tool = "trap 'echo interrupted; exit 9' INT; echo started; while :; do sleep 0.1; done"
    command, env = job.prepare("main", INSTALLED | {"run": f"sh -c {shlex.quote(tool)}"})
    with subprocess.Popen(
        command, cwd=clients.path, env=clients.env | env, stdout=subprocess.PIPE, text=True
    ) as node:
        assert node.stdout.readline() == "started\n"
        node.send_signal(signal.SIGINT)
        assert node.stdout.read() == "interrupted\n"
    assert node.returncode == 9
    assert "### armproxy" in job.files["GITHUB_STEP_SUMMARY"].read_text()


def test_it_serves_later_steps_and_its_post_step_fails_on_what_az_hid(job, clients):
    fail_writes_later(clients.azure, seconds=2)
    clients.az_login()
    company_proxy = clients.env["HTTPS_PROXY"]
    inputs = INSTALLED | {"follow": "60", "fail-on-failed-operation": "true"}
    main = job.step("main", inputs)
    assert main.returncode == 0, main.output
    password = re.fullmatch(r"http://armproxy:(\w+)@127.0.0.1:\d+", clients.env["HTTPS_PROXY"])[1]
    assert main.stdout == f"::add-mask::{password}\n"
    files = [file for file in job.temporary.rglob("*") if file.is_file()]
    assert not any(b"PRIVATE KEY" in file.read_bytes() for file in files)

    clients.direct("az", "rest", "--method", "put", "--url", put_widget()[-1], "--body", "{}")

    post = job.step("post", inputs)
    assert post.returncode == 1
    assert "::error title=armproxy::operation failed: PUT" in post.stderr
    assert "WidgetBroke" in post.summary
    assert clients.env["HTTPS_PROXY"] == company_proxy
    assert "westus2" in clients.direct(*curl()).stdout


def test_a_new_ca_folder_keeps_no_key(job, clients):
    clients.env["ARMPROXY_CA_DIR"] = "new"
    assert job.step("main", INSTALLED).returncode == 0
    assert sorted(f.name for f in (clients.path / "new").glob("*.pem")) == ["bundle.pem", "ca.pem"]


def test_a_job_can_keep_a_ca_that_the_system_already_trusts(job, clients):
    clients.proxied("true", flags=["--ca-dir", "lasting"])
    trusted = shutil.copy(clients.path / "lasting" / "ca.pem", clients.path / "store.pem")
    clients.env["ARMPROXY_CA_DIR"] = "lasting"
    assert job.step("main", INSTALLED).returncode == 0
    clients.direct(*curl(), "--cacert", trusted)
    assert "1 Azure call" in job.step("post", INSTALLED).summary


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (INSTALLED | {"mode": "watch"}, "'watch' is not one of"),
        (INSTALLED | {"config": "absent.toml"}, "absent.toml: No such file"),
        (INSTALLED | {"run": "true", "shell": "cmd"}, "cmd is neither bash nor pwsh"),
        (INSTALLED | {"working-directory": "a\n::b::"}, "a%0A::b:: is not a folder"),
        ({"executable": "absent"}, "Cannot run absent: ENOENT"),
        ({"python": "absent"}, "Run actions/setup-python first"),
    ],
)
def test_a_wrong_input_fails_the_step_and_leaves_nothing_to_stop(job, clients, inputs, message):
    before = dict(clients.env)
    result = job.step("main", inputs)
    assert result.returncode != 0
    assert message in result.output
    assert clients.env == before
    assert job.step("post", inputs).returncode == 0


def test_it_installs_its_own_checkout_once_and_puts_only_armproxy_on_the_path(job, clients):
    # There is no package index here, so a stand-in for Python notes what it is asked to do.
    python = clients.write(
        "python",
        f"""#!/bin/sh
        echo "$*" >>asked
        case "$3" in
          venv) mkdir -p "$4/bin" && cp "$0" "$4/bin/python" ;;
          pip) cp {INSTALLED["executable"]} "$(dirname "$0")" ;;
        esac
        """,
    )
    python.chmod(0o755)
    for _ in range(2):
        result = job.step("main", {"python": str(python), "run": shlex.join(curl())})
        assert "1 Azure call" in result.summary, result.output
    _, _, locked, install = (clients.path / "asked").read_text().splitlines()
    locks = f"-r {ROOT}/requirements.txt -r {ROOT}/requirements-build.txt"
    assert locked == f"-I -m pip install -q --require-hashes {locks}"
    assert install == f"-I -m pip install -q --no-index --no-build-isolation {ROOT}"
    first_on_path = Path(clients.env["PATH"].partition(":")[0])
    assert [file.name for file in first_on_path.iterdir()] == ["armproxy"]
