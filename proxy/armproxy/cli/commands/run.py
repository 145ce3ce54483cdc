"""`armproxy run`"""

import asyncio
import os
import secrets
import sys
from pathlib import Path
from typing import Any

import click

from armproxy.api import Run
from armproxy.app import Proxy, announce, certificate_names, run_loop, say_ending
from armproxy.cli import ci_services, client_environment, options
from armproxy.cli.child import Child, on_stop_signals
from armproxy.cli.client_environment import without_registration
from armproxy.cli.trust_commands import trust_commands
from armproxy.config import Configuration
from armproxy.errors import SettingsError
from armproxy.files import temporary_folder
from armproxy.output import say
from armproxy.tls import key_folders
from armproxy.tls.authority import (
    BUNDLE_FILE,
    CA_FILE,
    Authority,
    for_one_run,
    from_folder,
)
from armproxy.transport.access import Access

_LOOPBACK = "127.0.0.1"
_FAULTS = ("busy-parents", "lag", "throttling")


@click.command(context_settings={"allow_interspersed_args": False})
@options.proxy_options
@options.option(
    "--via",
    type=click.Choice(["proxy", "endpoint"], case_sensitive=False),
    default="proxy",
    help="endpoint also sets ARM_ENDPOINT and ARM_RESOURCE_MANAGER_ENDPOINT.",
)
@options.endpoint_names
@options.option(
    "--ca-dir",
    type=options.FOLDER,
    help="Use a persistent CA, which macOS and Windows can be told to trust.",
)
@options.switch("addresses", "Read Terraform's state at the end, for its addresses. Default: on.")
@click.option(
    "--simulate",
    is_flag=True,
    help="Run terraform, tofu or az against a simulated Azure, with no account and no real state.",
)
@click.option(
    "--simulate-in",
    type=options.FOLDER,
    metavar="DIR",
    help="Simulate, and keep the simulated Azure and its state in this folder for later runs.",
)
@click.option(
    "--run-provisioners", is_flag=True, help="Let a simulated run start programs on this machine."
)
@click.option(
    "--inject",
    type=click.Choice([*_FAULTS, "all"], case_sensitive=False),
    multiple=True,
    help="A known fault for the simulated Azure to have. Repeatable.",
)
@options.label
@options.ci_report
@click.argument("program", nargs=-1, required=True, metavar="-- COMMAND...")
def command(program: tuple[str, ...], **flags: Any) -> None:
    """Run one command behind a private proxy."""
    configuration = options.configure(flags)
    if configuration.settings.audit_log == "-":
        raise SettingsError("Standard output belongs to the command. Give --audit-log a file.")
    flags["simulate"] |= flags["simulate_in"] is not None
    for flag in ("inject", "run-provisioners"):
        if flags[flag.replace("-", "_")] and not flags["simulate"]:
            raise SettingsError(f"--{flag} needs --simulate.")
    with temporary_folder() as folder:
        start = _simulate if flags["simulate"] else _run_for_real
        code = start(configuration, program, flags, folder)
    sys.exit(code)


def _run_for_real(
    configuration: Configuration, program: tuple[str, ...], flags: dict[str, Any], folder: Path
) -> int:
    return run_loop(_run(configuration, program, flags, folder))


def _simulate(
    configuration: Configuration, program: tuple[str, ...], flags: dict[str, Any], folder: Path
) -> int:
    from armproxy.simulate import Wishes, simulated

    faults = _FAULTS if "all" in flags["inject"] else flags["inject"]
    wishes = Wishes(faults, flags["simulate_in"], flags["run_provisioners"])
    with simulated(configuration, program, wishes, folder, say) as it:
        flags = flags | {"ca_dir": None, "ci_report": False}
        if code := run_loop(_run(it.configuration, it.program, flags, folder)):
            it.explain_failure()
    return code


async def _run(
    configuration: Configuration, program: tuple[str, ...], flags: dict[str, Any], folder: Path
) -> int:
    announce(configuration)
    authority = _authority(configuration, flags["ca_dir"])
    password, run = secrets.token_hex(24), Run(program)
    proxy = Proxy(configuration, authority, Access(password), say, run, verbose=flags["verbose"])
    proxy.audit.label, run.is_simulated = flags["label"], flags["simulate"]
    port = await proxy.listen(_LOOPBACK, 0)
    url = client_environment.proxy_url(_LOOPBACK, port, password)
    run.command_environment = environment = dict(os.environ)
    environment |= client_environment.proxy_variables(url, proxy.settings.hosts, os.environ)
    environment |= proxy.dialer.nesting.variable(f"{_LOOPBACK}:{port}")
    added = [*proxy.dialer.roots, authority.pem]
    environment |= client_environment.trust_variables(folder, added, os.environ)
    if "read-only" in configuration.enforced:
        environment |= without_registration(program, os.environ)
    if flags["simulate"]:
        environment |= {"NO_PROXY": "", "no_proxy": ""}
    if flags["via"] == "endpoint":
        port = await proxy.listen(_LOOPBACK, 0, endpoint=True)
        environment |= client_environment.endpoint_variables(_LOOPBACK, port)

    proxy.start()
    if allowed := await proxy.plans.prepare(program, folder):
        try:
            child = Child(allowed, environment)
        except OSError as error:
            say(f"error: Cannot run {program[0]}: {error.strerror}.", "error")
            run.exit_code = 127 if isinstance(error, FileNotFoundError) else 126
            await proxy.stop()
            return run.exit_code
        run.command_pid = child.pid
        proxy.claim_file_handles()
        run.exit_code = await child.wait()
        run.was_interrupted = child.was_signalled

    hurry = asyncio.Event()
    on_stop_signals(lambda _: hurry.set())
    ending = await proxy.stop(hurry)
    say_ending(ending)
    # With -detailed-exitcode, a plan's own 2 would pass for a success.
    code = 1 if proxy.plans.is_refused else run.exit_code or int(ending.failed)
    if flags["ci_report"] and ci_services.is_listening():
        from armproxy.reports.ci import report_of

        ci_services.publish(report_of(ending, failed=code != 0))
    return code


def _authority(configuration: Configuration, folder: Path | None) -> Authority:
    names = certificate_names(configuration.settings)
    if folder is None:
        return for_one_run(names)
    # `serve` moves the key of a folder that both use.
    own = key_folders.own_folder(folder)
    private = own if key_folders.has_key(own) and not key_folders.has_key(folder) else folder
    if (folder / BUNDLE_FILE).exists() and not key_folders.has_key(private):
        raise SettingsError(
            f"{folder} holds the CA of a `serve` whose key is elsewhere, and a new one would cut "
            "off its clients. Give --ca-dir (or ARMPROXY_CA_DIR) another folder."
        )
    persistent = from_folder(folder, names, keep_key=False, key_folder=private)
    if persistent.is_new:
        ca_file = (folder / CA_FILE).resolve()
        commands = trust_commands(sys.platform, ca_file, persistent.certificate)
        say(f"Made a new CA: {ca_file}\n{commands}".strip(), "warning")
    return persistent
