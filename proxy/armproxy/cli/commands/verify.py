"""`armproxy verify`"""

import os
import re
import sys
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import click

from armproxy.app import own_credential, run_loop
from armproxy.cli import options
from armproxy.cli.child import on_stop_signals
from armproxy.config import Settings
from armproxy.errors import SettingsError
from armproxy.interfaces import Clock
from armproxy.operations.credential import CredentialError
from armproxy.output import say
from armproxy.protocol.clouds import CLOUDS
from armproxy.transport.client import Upstream
from armproxy.transport.dialer import Dialer
from armproxy.verify import wording
from armproxy.verify.assumptions import Assumption, installed
from armproxy.verify.connection import Connection
from armproxy.verify.runner import Results, Runner, Verdict
from armproxy.verify.scratch import new_group
from armproxy.verify.tenant import Tenant


def _region(text: str) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9]{1,40}", name := text.replace(" ", "").lower()):
        raise ValueError("a region has a name such as westeurope")
    return name


def _tag(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals and text.isprintable()):
        raise ValueError("a tag is written as NAME=VALUE")
    return name, value


@click.command()
@options.option("--subscription", type=click.UUID, metavar="ID", help="Where the group is made.")
@options.option("--location", type=_region, metavar="REGION", help="Such as westeurope.")
@click.option(
    "--tag",
    "tags",
    type=_tag,
    multiple=True,
    metavar="NAME=VALUE",
    help="A tag that your policies require on a resource group. Repeatable.",
)
# It has no variable, so that consent is never inherited from the environment.
@click.option("--yes", is_flag=True, help="Run the checks. Without it, nothing is sent.")
@options.upstream_options
def command(
    subscription: uuid.UUID | None,
    location: str | None,
    tags: Sequence[tuple[str, str]],
    yes: bool,
    **flags: Any,
) -> None:
    """Check on your own tenant what the rules assume about Azure.

    It works in one new resource group, which it deletes again, and prints a result that holds no
    IDs. It logs in with --credential, or else as az does.
    """
    assumptions = installed()
    if not yes:
        click.echo(wording.plan(assumptions))
        click.echo("Nothing was sent. To go ahead, give --subscription, --location and --yes.")
        return
    if not (subscription and location):
        raise click.UsageError("--yes needs --subscription and --location.")
    settings = options.configure(flags).settings
    settings = replace(settings, credential=settings.credential or "azure-cli")
    group = new_group(str(subscription))
    say(wording.plan(assumptions))
    results, signals = run_loop(_verify(assumptions, settings, group, location, dict(tags)))
    if results.left:
        name = group.rpartition("/")[2]
        say(
            f"The group {name} and all that the checks made in it may be left. {results.left}\n"
            f"Delete it with: az group delete --subscription {subscription} --name {name}",
            "error",
        )
    say(wording.MAY_STAY)
    click.echo(wording.result(results, settings.cloud))
    sys.exit(_exit_code(results, signals))


async def _verify(
    assumptions: Sequence[Assumption],
    settings: Settings,
    group: str,
    location: str,
    tags: Mapping[str, str],
) -> tuple[Results, list[int]]:
    dialer = Dialer(settings.upstream_proxy, settings.upstream_ca, os.environ)
    credential, upstream = own_credential(settings, dialer, say), Upstream(dialer)
    assert credential
    host = CLOUDS[settings.cloud].arm
    connection = Connection(host, upstream.send, credential.token, Clock(), say)
    runner = Runner(assumptions, Tenant(connection, group, location), tags, say)
    signals: list[int] = []

    def interrupt(number: int) -> None:
        signals.append(number)
        runner.interrupt()

    try:
        await connection.log_in()
        on_stop_signals(interrupt)
        say(f"The scratch group is {group}.")
        return await runner.run(), signals
    except CredentialError as error:
        advice = f"`armproxy doctor --credential {settings.credential}` says how to fix that."
        raise SettingsError(f"{error} {advice}") from None
    finally:
        upstream.close()


def _exit_code(results: Results, signals: Sequence[int]) -> int:
    if results.left:
        return 3
    if signals:
        return 128 + signals[0]
    if results.count(Verdict.FALSE):
        return 1
    return 0 if results.count(Verdict.HOLDS) else 2
