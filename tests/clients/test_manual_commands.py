"""Each command of the README and the manual, as it is printed there."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from tests.clients.conftest import TOOLS
from tests.clients.test_examples import EXAMPLES, ROOT
from tests.manual import SHELL_PAGES, blocks

# They need a package index, so scripts run them.
RUN_ELSEWHERE = {
    "make test": ".ci/run",
    "make -C clone demo": "scripts/check-install.sh",
    "pipx install .": "scripts/check-install.sh",
}
INIT = ["cd examples/walkthrough", "terraform init"]
# Pages that start from a log and a state get them from the apply in the page before.
IN_ORDER = ["docs/ci.md", "docs/reports.md", "docs/roles.md", "docs/imports.md"]
IN_ORDER += ["docs/rules/graph-application.md", "docs/verify.md"]


def commands_in(page):
    lines = "".join(blocks(ROOT / page, "sh")).splitlines()
    return [line.partition(" #")[0].strip() for line in lines if line]


def typed(clients, lines):
    """Its user answers yes to each of Terraform's questions."""
    shutil.copytree(EXAMPLES / "walkthrough", clients.path / "examples" / "walkthrough")
    (clients.path / "bin").mkdir()
    (clients.path / "bin" / "armproxy").symlink_to(Path(sys.executable).with_name("armproxy"))
    clients.env["PATH"] = f"{clients.path / 'bin'}:{clients.env['PATH']}"
    clients.env |= {"TF_CLI_ARGS_init": f"-plugin-dir={TOOLS / 'plugins'}", "TF_INPUT": "1"}
    return clients.direct("bash", "-ec", "\n".join(f"{line} <<<yes" for line in lines))


def test_the_walk_through_needs_no_account(clients):
    clients.env = {k: v for k, v in clients.env.items() if not k.startswith(("ARM_", "AZURE_"))}
    output = typed(clients, commands_in("docs/walkthrough.md")).output
    assert "Apply complete!" in output
    assert "What recovered" in output
    assert "Microsoft.Network/virtualNetworks/subnets/write" in output
    assert "SIMULATED" in (clients.path / "examples/walkthrough/report.html").read_text()
    assert clients.simulator.connections == 0


def test_the_readmes_commands_work_in_their_order(clients):
    lines = commands_in("README.md")
    own = [line for line in lines if line.startswith("armproxy ")]
    for line in set(lines) - set(own):
        start = line.replace("make demo", "make -C clone demo")
        assert start in (ROOT / RUN_ELSEWHERE[start]).read_text().replace("--silent ", "")
    result = typed(clients, [*INIT, *own])
    project = clients.path / "examples" / "walkthrough"
    assert result.output.count("Apply complete! Resources: 4 added") == 2
    assert "The command succeeded." in (project / "report.html").read_text()
    assert json.loads((project / "role.json").read_text())["Actions"]


def test_a_kept_simulation_has_an_empty_second_plan(clients):
    assert "No changes." in typed(clients, [*INIT, *commands_in("docs/simulate.md")]).output


def test_the_pipeline_and_the_commands_that_read_what_it_left(clients):
    output = typed(clients, [*INIT, *(line for page in IN_ORDER for line in commands_in(page))])
    project = clients.path / "examples" / "walkthrough"
    assert "Apply complete! Resources: 4 added" in output.stdout
    assert "created" in (project / "report.html").read_text()
    assert json.loads((project / "role.json").read_text())["Name"] == "deployer"
    assert json.loads((project / "ownership.json").read_text())["armproxy_ownership"] == 1
    assert "import {" not in (project / "imports.tf").read_text()
    assert output.stdout.count("No changes.") == 3


@pytest.mark.parametrize("page", SHELL_PAGES)
def test_no_page_with_commands_is_left_out(page):
    # tests/test_rule_guides.py runs the last.
    own_test = ["README.md", "docs/walkthrough.md", "docs/simulate.md", "docs/writing-rules.md"]
    assert page in own_test + IN_ORDER
