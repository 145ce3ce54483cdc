"""`armproxy role`"""

import sys
from pathlib import Path
from typing import Any

import click

from armproxy.cli import options
from armproxy.cli.logs import logs_argument, records_in
from armproxy.errors import SettingsError
from armproxy.output import say
from armproxy.role import roles
from armproxy.role.lookups import unknown_actions
from armproxy.role.runs import needs_in

_FORMATS = {"json": roles.as_json, "terraform": roles.as_terraform, "bicep": roles.as_bicep}
_ALWAYS_MISSING = (
    "Not covered: updates and deletes that these runs did not make, and the data plane, such as "
    "blobs, secrets and a remote state, which needs DataActions."
)


@click.command()
@logs_argument
@click.option("--format", "form", type=click.Choice(list(_FORMATS), False), default="json")
@click.option("--name", default="armproxy least role", help="It must be unique in the tenant.")
@click.option("--run", metavar="ID", help="Only this run. `last` is the latest.")
@click.option("--label", metavar="NAME", help="Only the calls of the job with this label.")
@click.option("--caller", metavar="OBJECT_ID", help="Only this caller's calls.")
@click.option(
    "--against",
    type=click.Path(path_type=Path),
    metavar="ROLE.json",
    help="List this role's missing and excess actions, instead of printing a role.",
)
@click.option(
    "--check/--no-check",
    default=None,
    help="Ask the tenant which actions exist, and fail if it cannot be asked. By default it is "
    "asked whenever there is a login.",
)
@options.upstream_options
def command(logs: tuple[str, ...], form: str, name: str, **flags: Any) -> None:
    """Print the least custom role under which the runs in these logs would have worked.

    LOG is an audit log, or - for standard input. Default: armproxy-audit.jsonl.
    """
    existing = roles.permissions_of(flags["against"]) if flags["against"] else None
    run, caller, label = (
        (flags[key] or "").strip().lower() or None for key in ("run", "caller", "label")
    )
    needs = needs_in(records_in(logs), run, caller, label)
    unknown, why = unknown_actions(needs, options.configure(flags).settings, flags["check"])
    # A role that exists can cover an action with a wildcard, so nothing is left out for it.
    left_out = unknown & needs.guesses if existing else unknown
    role = roles.Role.of(name, needs, left_out)
    notes = [*role.warnings(), *needs.gaps()]
    if named := [needs.spellings[key] for key in sorted(left_out - needs.guesses)]:
        notes.append(f"Left out, since {why}: {', '.join(named)}.")
    for note in notes:
        say(note, "warning")
    if not role.actions:
        raise SettingsError("These runs made no call to ARM that a role could allow.")
    text = roles.comparison(role, existing) if existing else _FORMATS[form](role)
    sys.stdout.buffer.write(text.encode())
    sys.stdout.flush()
    say(_ALWAYS_MISSING)
