"""`armproxy status`"""

from pathlib import Path

import click
import msgspec

from armproxy.cli import options
from armproxy.sidecar import status
from armproxy.sidecar.client import ask


@click.command()
@options.option("--ca-dir", type=options.FOLDER, required=True, help="The proxy's --ca-dir.")
@click.option("--format", "form", type=click.Choice(["text", "json"], False), default="text")
@click.option("--json", "as_json", is_flag=True, help="The same as --format json.")
def command(ca_dir: Path, form: str, as_json: bool) -> None:
    """Show what a running `serve` enforces, and what it is waiting for."""
    found = ask(ca_dir, "GET", "/status", status.Status)
    if as_json or form == "json":
        click.echo(msgspec.json.format(msgspec.json.encode(found), indent=2))
    else:
        click.echo("\n".join(status.lines(found)))
