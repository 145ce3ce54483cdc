"""`armproxy reload`"""

import sys
from pathlib import Path

import click

from armproxy.audit.records import Reload
from armproxy.cli import options
from armproxy.output import say
from armproxy.sidecar.client import ask
from armproxy.sidecar.status import reload_warnings


@click.command()
@options.option("--ca-dir", type=options.FOLDER, required=True, help="The proxy's --ca-dir.")
@click.option("--renew-ca", is_flag=True, help="Also renew the CA now. Running jobs go on.")
def command(ca_dir: Path, renew_ca: bool) -> None:
    """Have a running `serve` read its settings and rules again, as SIGHUP does."""
    result = ask(ca_dir, "POST", "/reload/ca" if renew_ca else "/reload", Reload)
    if result.applied:
        say(f"Reloaded. The settings' hash is {result.settings_hash}.")
    for warning in reload_warnings(result):
        say(warning, "warning")
    if result.error:
        say(f"error: {result.error}{'' if result.applied else ' The old rules stay on.'}", "error")
        sys.exit(1)
