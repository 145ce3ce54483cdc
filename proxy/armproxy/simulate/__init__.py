"""`run --simulate`: the user's own command against the simulator, with nothing real in reach."""

import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, chdir, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from armproxy.config import Configuration
from armproxy.errors import SettingsError
from armproxy.files import write_temporary
from armproxy.interfaces import Say
from armproxy.simulate import az, blame, terraform
from armproxy.simulate.folder import kept_in
from armproxy.simulate.processes import marked_output
from armproxy.simulator import CLIENT_ID, SUBSCRIPTION, TENANT, Azure, data_planes, faults
from armproxy.simulator.data_planes.key_vault import AccessPolicies
from armproxy.simulator.server import Server
from armproxy.simulator.services.role_definitions import RoleDefinitions
from armproxy.simulator.types.knowledge import built_in_roles
from armproxy.simulator.types.layer import AnyType
from armproxy.tls.trust import TRUST_VARIABLES

AUDIT_LOG = "armproxy-simulated.jsonl"
_REAL = re.compile(
    r"(ARM|AZURE|AWS|GOOGLE|MSI|IDENTITY|ACTIONS_ID_TOKEN|SYSTEM_OIDC|TFE|TF_(?!VAR_|LOG)).*"
    r"|.*_PROXY|SYSTEM_ACCESSTOKEN|IMDS_ENDPOINT",
    re.IGNORECASE,
)
"""Variables that hold credentials, or that lead to a real state or past the simulator."""


@dataclass(frozen=True)
class Wishes:
    faults: Collection[str] = ()
    folder: Path | None = None
    """Where the simulation lasts."""
    runs_provisioners: bool = False


@dataclass(frozen=True)
class Simulation:
    configuration: Configuration
    program: tuple[str, ...]
    explain_failure: Callable[[], None]


def everyday_azure() -> Azure:
    """The one that knows every type, and not only those that the rules deal with."""
    azure = Azure(more=[AnyType, AccessPolicies])
    azure.service(RoleDefinitions).built_in |= built_in_roles()
    azure.intercepts.append(partial(data_planes.serve, azure))
    return azure


@contextmanager
def simulated(
    configuration: Configuration, program: Sequence[str], wishes: Wishes, scratch: Path, say: Say
) -> Iterator[Simulation]:
    """It takes over this process's variables and folder. Raises SettingsError."""
    tool, azure = Path(program[0]).stem.lower(), everyday_azure()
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
    faults.inject(azure, wishes.faults)
    home = wishes.folder.resolve() if wishes.folder else None
    with ExitStack() as stack:
        output = stack.enter_context(marked_output())
        if home:
            stack.enter_context(kept_in(home, azure))
        server = stack.enter_context(Server(azure).in_thread())
        ca = write_temporary(scratch / "simulator.pem", server.ca_pem)
        for name in filter(_REAL.fullmatch, before):
            del os.environ[name]
        os.environ.update(_variables(server.url, ca, scratch))
        say("This is a simulation. Nothing reaches Azure, and no real state is written.", "warning")
        if tool == "az":
            az.prepare(program, azure, before)
        else:
            folder, program = terraform.prepare(
                program, home or scratch, before, is_kept=bool(home)
            )
            if not wishes.runs_provisioners:
                terraform.refuse_programs(folder, program[1])
            stack.enter_context(chdir(folder))
        settings = replace(
            configuration.settings,
            audit_log=log,
            upstream_proxy=server.url,
            upstream_ca=ca,
            credential=None,
        )

        def explain_failure() -> None:
            for cause in blame.causes_in(output(), server.strangers):
                say(f"The simulator is the likely cause of this failure: {cause}.", "warning")

        yield Simulation(replace(configuration, settings=settings), program, explain_failure)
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
