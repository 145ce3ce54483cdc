"""`armproxy env`"""

import os
from pathlib import Path
from urllib.parse import quote

import click

from armproxy.api import Service
from armproxy.cli import client_environment, options, shells
from armproxy.cli.ci_services import github_command
from armproxy.cli.client_environment import without_registration
from armproxy.errors import SettingsError
from armproxy.output import emit, say
from armproxy.protocol.clouds import Hosts
from armproxy.sidecar import listeners_file
from armproxy.sidecar.client import Reception, knock
from armproxy.sidecar.listeners_file import Address
from armproxy.tls import trust
from armproxy.tls.authority import BUNDLE_FILE
from armproxy.transport import addresses
from armproxy.transport.access import Job

_PROBLEMS = {
    Reception.SILENT: "Nothing answers on {}. If the proxy is on another host, give --host.",
    Reception.OTHER_PROGRAM: "What answers on {} is not armproxy. Start the proxy again.",
    Reception.ADDRESS_REFUSED: "The proxy on {} does not have this machine in its --allow-from.",
    Reception.PASSWORD_WANTED: "The proxy on {} wants its password in ARMPROXY_PASSWORD.",
}


def _host(text: str) -> Address:
    return addresses.split_authority(text, default_port=0)


@click.command()
@options.option(
    "--shell",
    type=click.Choice(list(shells.ASSIGNMENTS), case_sensitive=False),
    default="bash",
    show_default=True,
    help="Who reads the output.",
)
@options.option("--ca-dir", type=options.FOLDER, required=True, help="The proxy's --ca-dir.")
@options.option(
    "--host",
    type=_host,
    metavar="HOST[:PORT]",
    help="Where clients reach the proxy, if that is not where it listens.",
)
@options.label
@options.option("--read-only", is_flag=True, help="Have the proxy refuse this job's writes.")
def command(
    shell: str, ca_dir: Path, host: Address | None, label: str | None, read_only: bool
) -> None:
    """Print the variables that send tools through a running `serve`."""
    try:
        variables, password = _variables(ca_dir, host, Job(label, read_only))
    except SettingsError:
        if shell in shells.FAILURES:
            click.echo(shells.FAILURES[shell])
        raise
    if shell == "github" and password and os.environ.get("GITHUB_ACTIONS") == "true":
        # The runner prints every later step's variables.
        emit(github_command("add-mask", quote(password, safe="")))
    for name, value in variables.items():
        click.echo(shells.ASSIGNMENTS[shell](name, value))


def _variables(folder: Path, given: Address | None, job: Job) -> tuple[dict[str, str], str | None]:
    listening = listeners_file.read(folder)
    host, port = listeners_file.reachable(listening.proxy)
    if given:
        host, port = given[0], given[1] or port
    password = _accepted_password(host, port, listeners_file.password_in(folder))
    url = client_environment.proxy_url(host, port, password, job)
    hosts = Hosts(dict.fromkeys(listening.hosts, Service.ARM))
    variables = dict.fromkeys(trust.TRUST_VARIABLES, str((folder / BUNDLE_FILE).resolve()))
    direct = []
    if job.is_read_only:
        if not listening.has_read_only_jobs:
            raise SettingsError("That proxy is of an earlier release, and would let the job write.")
        variables |= without_registration((), os.environ)
    elif listening.endpoint:
        if job.label:
            say("Calls to the endpoint listener carry no label.", "warning")
        endpoint_host, endpoint_port = listeners_file.reachable(listening.endpoint)
        direct.append(host if given else endpoint_host)
        variables |= client_environment.endpoint_variables(direct[0], endpoint_port)
    return client_environment.proxy_variables(url, hosts, os.environ, direct) | variables, password


def _accepted_password(host: str, port: int, made: str | None) -> str | None:
    """The password goes only to a listener that has asked for it as armproxy does."""
    password = None
    reception = knock(host, port)
    if reception is Reception.PASSWORD_WANTED:
        password = made or os.environ.get("ARMPROXY_PASSWORD")
        reception = knock(host, port, password) if password else reception
    if reception is not Reception.ADMITTED:
        raise SettingsError(_PROBLEMS[reception].format(addresses.join_authority(host, port)))
    return password
