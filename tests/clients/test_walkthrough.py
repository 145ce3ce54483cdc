"""Each command of the README and the walk-through, as it is printed there."""

import json
import re
import shutil
import sys
from pathlib import Path

from tests.clients.conftest import TOOLS
from tests.clients.test_examples import EXAMPLES, ROOT

# They need a package index, so scripts run them.
RUN_ELSEWHERE = {
    "make test": ".ci/run",
    "make -C clone demo": "scripts/check-install.sh",
    "pipx install": "scripts/check-install.sh",
    "uv tool install": "scripts/check-install.sh",
}


def commands_in(page):
    blocks = re.findall(r"^```sh\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)
    return [line.partition(" #")[0].strip() for block in blocks for line in block.splitlines()]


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
        start = line.partition(" '")[0].replace("make demo", "make -C clone demo")
        assert start in (ROOT / RUN_ELSEWHERE[start]).read_text().replace("--silent ", "")
    result = typed(clients, ["cd examples/walkthrough", "terraform init", *own])
    project = clients.path / "examples" / "walkthrough"
    assert result.output.count("Apply complete! Resources: 4 added") == 2
    assert "The command succeeded." in (project / "report.html").read_text()
    assert json.loads((project / "role.json").read_text())["Actions"]
