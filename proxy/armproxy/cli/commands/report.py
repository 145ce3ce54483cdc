"""`armproxy report`"""

import os
import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Any, get_args

import click

from armproxy.cli.logs import by_file, logs_argument, opened_log
from armproxy.errors import SettingsError
from armproxy.output import say
from armproxy.reports import as_html, as_json, as_markdown, as_text
from armproxy.reports.aggregate import DEFAULT_LIMIT, MAX_ROWS, Aggregate
from armproxy.reports.filters import LAST_RUN, Filters
from armproxy.reports.model import Outcome, Report
from armproxy.reports.wording import counted

_FORMATS = {"text": as_text, "markdown": as_markdown, "html": as_html, "json": as_json}
_BY_EXTENSION = {".md": "markdown", ".markdown": "markdown", ".json": "json"}
_BY_EXTENSION |= {".html": "html", ".htm": "html"}
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}


class _Time(click.ParamType[datetime]):
    name = "time"

    def __init__(self, time_of_day: str) -> None:
        self._time_of_day = time_of_day
        """What a date with no time stands for."""

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> datetime:
        text = value.strip().upper()
        if ago := re.fullmatch(r"(\d{1,5}) ?([smhd])", text.lower()):
            return datetime.now(UTC) - timedelta(**{_UNITS[ago[2]]: int(ago[1])})
        try:
            time = datetime.fromisoformat(text if len(text) > 10 else f"{text}T{self._time_of_day}")
        except ValueError:
            self.fail(f"{value!r} is not like 2026-03-01, 2026-03-01T14:30+01:00, 90m, 2h or 7d.")
        return time if time.tzinfo else time.replace(tzinfo=UTC)


@click.command()
@logs_argument
@click.option(
    "--format",
    "form",
    type=click.Choice(list(_FORMATS), False),
    help="Default: by the extension of --output, or else text.",
)
@click.option("--output", "-o", default="-", metavar="FILE", help="Default: standard output.")
@click.option("--rule", "rules", multiple=True, metavar="ID", help="Calls that this rule touched.")
@click.option("--outcome", "outcomes", multiple=True, type=click.Choice(get_args(Outcome), False))
@click.option(
    "--resource",
    "resources",
    multiple=True,
    metavar="TEXT",
    help="Calls whose path contains this text. * matches any text.",
)
@click.option(
    "--run", "runs", multiple=True, metavar="ID", help="Calls of this run. `last` is the latest."
)
@click.option("--label", "labels", multiple=True, metavar="NAME", help="Calls of this job.")
@click.option("--since", type=_Time("00:00"), help="A date or time (UTC), or an age such as 2h.")
@click.option("--until", type=_Time("23:59:59.999999"), help="As --since. A date counts whole.")
@click.option(
    "--limit",
    type=click.IntRange(1, 10_000),
    default=DEFAULT_LIMIT,
    help=f"The most entries in each list. Totals count them all. Default: {DEFAULT_LIMIT}.",
)
def command(
    logs: tuple[str, ...], form: str | None, output: str, limit: int, **chosen: Any
) -> None:
    """Say what failed and why, what recovered, what the proxy changed, and where the time went.

    LOG is an audit log, or - for standard input. Default: armproxy-audit.jsonl.
    Each filter but --since and --until can be repeated.
    """
    filters = Filters(**chosen)
    if filters.since > filters.until:
        raise SettingsError("--since is later than --until.")
    if LAST_RUN in filters.runs and len(filters.runs) > 1:
        raise SettingsError("--run last cannot be combined with another --run.")
    form = form or _BY_EXTENSION.get(os.path.splitext(output)[1].lower(), "text")
    files = by_file(logs)
    if output != "-" and os.path.realpath(output) in files:
        raise SettingsError(f"--output would overwrite the log {output}.")
    rows = {"html": MAX_ROWS, "json": limit}.get(form, 0)
    report = _read(list(files.values()), Aggregate(filters, limit, rows))
    _write(_FORMATS[form].render(report), output)
    if report.skipped:
        say(f"Skipped {counted(report.totals.skipped_lines, 'line')}. {_first_fault(report)}")


def _read(logs: list[str], aggregate: Aggregate) -> Report:
    for log in logs:
        with opened_log(log) as (name, stream):
            aggregate.read(name, stream)
    report = aggregate.report()
    if report.skipped and not report.totals.records:
        raise SettingsError(f"No line is an audit record. {_first_fault(report)}")
    return report


def _first_fault(report: Report) -> str:
    first = report.skipped[0]
    return f"Line {first.line} of {first.log}: {first.fault}."


def _write(pieces: Iterable[str], output: str) -> None:
    try:
        with click.open_file(output, "wb") as stream:
            stream.writelines(piece.encode() for piece in pieces)
            stream.flush()
    except BrokenPipeError:
        raise  # click ends quietly when the reader, such as head, has left.
    except OSError as error:
        raise SettingsError(f"{output}: {error.strerror}.") from None
