"""`armproxy role`"""

import json
import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from armproxy.audit.records import AnyRecord
from armproxy.cli import options
from armproxy.cli.logs import logs_argument, records_in
from armproxy.cli.output import say
from armproxy.errors import SettingsError
from armproxy.protocol.catalog import role_actions
from armproxy.reports import roles
from armproxy.reports.chosen_runs import needs_of_run
from armproxy.reports.needs import Needs

_FORMATS = {"json": roles.as_json, "terraform": roles.as_terraform, "bicep": roles.as_bicep}
_MAX_ROLE_BYTES = 16 * 2**20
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
    existing = _permissions(flags["against"]) if flags["against"] else None
    run, caller, label = (
        (flags[key] or "").strip().lower() or None for key in ("run", "caller", "label")
    )
    needs = _needs(records_in(logs), run, caller, label)
    unknown, why = _unknown(needs, flags)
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


def _needs(
    records: Iterable[AnyRecord], run: str | None, caller: str | None, label: str | None
) -> Needs:
    if run:
        return needs_of_run(records, run, caller, label)
    needs = Needs(caller, label)
    for record in records:
        needs.add(record)
    return needs


def _permissions(file: Path) -> list[roles.Permission]:
    try:
        with file.open("rb") as stream:
            data = stream.read(_MAX_ROLE_BYTES + 1)
        if len(data) > _MAX_ROLE_BYTES:
            raise ValueError("it is larger than 16 MiB")
        return roles.permissions_in(json.loads(data))
    except OSError as error:
        raise SettingsError(f"{file}: {error.strerror}.") from None
    except (json.JSONDecodeError, UnicodeError, RecursionError):
        raise SettingsError(f"{file}: it is not valid JSON.") from None
    except ValueError as error:
        raise SettingsError(f"{file}: {error}.") from None


def _unknown(needs: Needs, flags: dict[str, Any]) -> tuple[set[str], str]:
    """One unknown action makes Azure reject a whole role. Gives those to leave out, and why."""
    from armproxy.app import run_loop
    from armproxy.cli.role_lookups import complete_and_check, login_at_hand

    settings = options.configure(flags).settings
    credential: Any = settings.credential or login_at_hand() or (flags["check"] and "azure-cli")
    if credential and flags["check"] is not False:
        try:
            unknown = run_loop(complete_and_check(needs, replace(settings, credential=credential)))
            return unknown, "the tenant knows no such action for a role"
        except SettingsError as error:
            if flags["check"]:
                raise
            say(str(error), "warning")
    unlisted = {action for action in needs.scopes if not role_actions.is_listed(action)}
    return unlisted, "Azure may not accept them. With a login, `role` asks Azure about these"
