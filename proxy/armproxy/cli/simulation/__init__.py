"""`run --simulate`: the user's own command against the simulator, with nothing real in reach."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, chdir, contextmanager
from dataclasses import replace
from pathlib import Path

from armproxy.cli.output import say
from armproxy.cli.simulation import az, terraform
from armproxy.cli.simulation.marking import marked_output
from armproxy.config import Configuration
from armproxy.errors import SettingsError
from armproxy.files import write_temporary
from armproxy.simulator import CLIENT_ID, SUBSCRIPTION, TENANT, Azure, faults
from armproxy.simulator.server import Server
from armproxy.tls.trust import TRUST_VARIABLES

AUDIT_LOG = "armproxy-simulated.jsonl"
_REAL = re.compile(
    r"(ARM|AZURE|AWS|GOOGLE|MSI|IDENTITY|ACTIONS_ID_TOKEN|SYSTEM_OIDC|TFE|TF_(?!VAR_|LOG)).*"
    r"|.*_PROXY|SYSTEM_ACCESSTOKEN|IMDS_ENDPOINT",
    re.IGNORECASE,
)
"""Variables that hold credentials, or that lead to a real state or past the simulator."""


@contextmanager
def simulated(
    configuration: Configuration, program: Sequence[str], injected: Collection[str], scratch: Path
) -> Iterator[tuple[Configuration, tuple[str, ...]]]:
    """The settings and the command to run. It takes over this process's variables and folder."""
    tool, azure = Path(program[0]).stem.lower(), Azure()
    if tool not in ("terraform", "tofu", "az"):
        raise SettingsError(
            "--simulate runs terraform, tofu or az, and no script, because it cannot tell which "
            "state another program would write."
        )
    if os.path.islink(AUDIT_LOG):
        raise SettingsError(f"{AUDIT_LOG} is a link, which a checkout can point at any file.")
    log, before = os.path.abspath(AUDIT_LOG), dict(os.environ)
    # The folder changes, so a program that is named by a relative path would be lost.
    program = (os.path.abspath(program[0]) if os.sep in program[0] else program[0], *program[1:])
    faults.inject(azure, injected)
    with ExitStack() as stack:
        stack.enter_context(marked_output())
        server = stack.enter_context(Server(azure).in_thread())
        ca = write_temporary(scratch / "simulator.pem", server.ca_pem)
        for name in filter(_REAL.fullmatch, before):
            del os.environ[name]
        os.environ.update(_variables(server.url, ca, scratch))
        say("This is a simulation. Nothing reaches Azure, and no real state is written.", "warning")
        if tool == "az":
            az.prepare(program, azure, before)
        else:
            folder, program = terraform.prepare(program, scratch, before)
            stack.enter_context(chdir(folder))
        settings = replace(
            configuration.settings,
            audit_log=log,
            upstream_proxy=server.url,
            upstream_ca=ca,
            credential=None,
        )
        yield replace(configuration, settings=settings), program
        say(f"To see the report of this simulation, run: armproxy report {AUDIT_LOG}")


def _variables(simulator: str, ca: str, scratch: Path) -> dict[str, str]:
    identity = {"TENANT_ID": TENANT, "CLIENT_ID": CLIENT_ID, "CLIENT_SECRET": az.SECRET}
    return {
        # Plain HTTP too, which is how a managed identity is asked for a real token.
        **dict.fromkeys(("HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"), simulator),
        **dict.fromkeys(TRUST_VARIABLES, ca),
        **{f"ARM_{name}": value for name, value in identity.items()},
        "ARM_SUBSCRIPTION_ID": SUBSCRIPTION,
        "ARM_USE_MSI": "false",
        "ARM_USE_CLI": "false",
        # The simulator has no list of regions to check a location against.
        "ARM_PROVIDER_ENHANCED_VALIDATION": "false",
        "CHECKPOINT_DISABLE": "1",
        # Also for Terraform, whose provisioners must not find the user's login.
        "AZURE_CONFIG_DIR": str(scratch / "azure"),
    }
