"""`armproxy imports`"""

import sys
from pathlib import Path
from typing import Any

import click

from armproxy.cli.logs import logs_argument, records_in
from armproxy.imports import blocks
from armproxy.imports.finding import Asked, Found, creations_in, find
from armproxy.output import say
from armproxy.protocol.text import one_line
from armproxy.reports.wording import counted

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@logs_argument
@click.option(
    "--chdir",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    default=".",
    help="The project's folder, or one above Terragrunt's units. Default: this one.",
)
@click.option(
    "--state",
    "states",
    multiple=True,
    type=_FILE,
    help="A state, in place of the project's. Repeatable.",
)
@click.option("--plan", type=_FILE, help="A saved plan or its JSON, in which to find addresses.")
@click.option(
    "--new-plan/--no-new-plan",
    default=True,
    help="Where an address is not known, run the project's plan to find it. Default: on.",
)
@click.option(
    "--var-file", "var_files", multiple=True, type=_FILE, help="For that plan. Repeatable."
)
@click.option("--label", metavar="NAME", help="Only what the job with this label created.")
@click.option("--stack", metavar="NAME", help="Pulumi's stack. Default: the selected one.")
def command(logs: tuple[str, ...], label: str | None, **flags: Any) -> None:
    """Print import blocks for what Azure created and the tool's state lacks.

    LOG is an audit log, or - for standard input. Default: armproxy-audit.jsonl.
    It imports nothing and changes no state.
    """
    parts = list(find(creations_in(records_in(logs), label), Asked(**flags)))
    for part in (part for part in parts if part.imports):
        title = f"\n# In the unit {one_line(part.unit or '')}:\n" if len(parts) > 1 else ""
        text = "".join(blocks.render(part.imports, for_pulumi=part.is_for_pulumi))
        sys.stdout.buffer.write((title + text).encode())
    sys.stdout.flush()
    _advise(parts)


def _advise(parts: list[Found]) -> None:
    found = [one for part in parts for one in part.imports]
    ready = sum(not one.objections for one in found)
    noun = "command" if parts[0].is_for_pulumi else "block"
    if ready and parts[0].is_for_pulumi:
        say(f"Run {counted(ready, noun)}, and then `pulumi up` again.")
    elif ready:
        place = "each in a .tf file in its unit's folder" if parts[0].unit else "in a .tf file"
        say(f"Save {counted(ready, noun)} {place}, and apply again.")
    if len(found) > ready:
        say(f"Commented out, for you to check: {counted(len(found) - ready, noun)}.", "warning")
    if not found:
        say("Nothing to import: the state lacks nothing that these runs created.")
