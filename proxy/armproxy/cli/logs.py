"""The audit logs that a command reads."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO

import click

from armproxy.audit.records import AnyRecord
from armproxy.cli.output import say
from armproxy.config import Settings
from armproxy.errors import SettingsError
from armproxy.reports import reading
from armproxy.reports.wording import counted

logs_argument = click.argument(
    "logs", metavar="[LOG]...", nargs=-1, envvar="ARMPROXY_AUDIT_LOG", type=click.Path()
)


def by_file(logs: Sequence[str]) -> dict[str, str]:
    """Each file once, or else the default log."""
    return {os.path.realpath(log): log for log in logs or [Settings.audit_log]}


@contextmanager
def opened_log(log: str) -> Iterator[tuple[str, IO[bytes]]]:
    """Its name for the user, and its lines. Raises SettingsError."""
    try:
        with click.open_file(log, "rb") as stream:
            yield "standard input" if log == "-" else log, stream
    except OSError as error:
        raise SettingsError(f"{log}: {error.strerror}.") from None
    except reading.NotALogError as error:
        raise SettingsError(f"{log}: {error}") from None


def records_in(logs: Sequence[str]) -> Iterator[AnyRecord]:
    """Says how many lines it skipped. Raises SettingsError."""
    found = skipped = 0
    first_fault = ""

    def skip(line: int, fault: str) -> None:
        nonlocal skipped, first_fault
        skipped, first_fault = skipped + 1, first_fault or f"Line {line} of {name}: {fault}."

    for log in by_file(logs).values():
        with opened_log(log) as (name, stream):
            for record, _ in reading.read(stream, skip):
                found += 1
                yield record
    if skipped and not found:
        raise SettingsError(f"No line is an audit record. {first_fault}")
    if skipped:
        say(f"Skipped {counted(skipped, 'line')}. {first_fault}", "warning")
