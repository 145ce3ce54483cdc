"""`armproxy doctor`"""

import os
import sys
from collections.abc import AsyncIterator
from typing import Any

import click

from armproxy.app import certificate_names, run_loop
from armproxy.cli import options
from armproxy.cli.checks import Result
from armproxy.cli.checks.authority import check_authority, check_trust_variables
from armproxy.cli.checks.network import check_network, check_no_proxy, check_proxy_variables
from armproxy.cli.checks.settings import check_settings, check_variables
from armproxy.errors import SettingsError
from armproxy.output import inert
from armproxy.reports.wording import counted
from armproxy.transport import nesting
from armproxy.transport.dialer import Dialer, inherited

_COLOURS = {"ok": "green", "warning": "yellow", "problem": "red", "skipped": None}
_INDENT = " " * 24


@click.command()
@options.option("--ca-dir", type=options.FOLDER, help="The persistent CA to check.")
@options.endpoint_names
@options.proxy_options
def command(**flags: Any) -> None:
    """Check the settings, the CA, connectivity and the credential, and say how to fix each."""
    statuses = run_loop(_show_all(flags))
    problems, warnings = (counted(statuses.count(kind), kind) for kind in ("problem", "warning"))
    click.echo(f"\n{problems}, {warnings}.")
    sys.exit(int("problem" in statuses))


async def _show_all(flags: dict[str, Any]) -> list[str]:
    statuses: list[str] = []
    async for result in _results(flags):
        statuses.append(result.status)
        text = f"{result.text}\nFix: {result.fix}" if result.fix else result.text
        status = click.style(f"{result.status:<9}", fg=_COLOURS[result.status])
        click.echo(
            f"{status}{result.subject:<15}" + f"\n{_INDENT}".join(map(inert, text.split("\n")))
        )
    return statuses


async def _results(flags: dict[str, Any]) -> AsyncIterator[Result]:
    environment = os.environ
    for result in check_variables(environment, _known_variables()):
        yield result
    try:
        configuration = options.configure(flags)
    except SettingsError as error:
        yield Result("problem", "settings", str(error), "Correct that, and run doctor again.")
        yield Result("skipped", "the rest", "It depends on the settings.")
        return
    settings = configuration.settings
    has_proxy = bool(settings.upstream_proxy or inherited("HTTPS_PROXY", environment))
    for result in (
        *check_settings(configuration),
        *check_authority(flags["ca_dir"], certificate_names(settings), sys.platform, environment),
        *check_trust_variables(environment),
        check_no_proxy(environment, settings.hosts),
        *check_proxy_variables(environment, has_proxy),
    ):
        yield result
    try:
        dialer = Dialer(settings.upstream_proxy, settings.upstream_ca, environment)
    except SettingsError as error:
        yield Result("problem", "upstream proxy", str(error), "Correct that, and run doctor again.")
        yield Result("skipped", "ARM", "It depends on the upstream proxy and its CA.")
        return
    async for result in check_network(settings, dialer):
        yield result


def _known_variables() -> set[str]:
    context = click.get_current_context().find_root()
    group = context.command
    assert isinstance(group, click.Group)
    commands = filter(None, (group.get_command(context, n) for n in group.list_commands(context)))
    return {"ARMPROXY_PASSWORD", nesting.VARIABLE} | {
        str(p.envvar) for c in commands for p in c.params if p.envvar
    }
