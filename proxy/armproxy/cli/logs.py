"""The audit logs that a command reads."""

import gzip
import math
import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any

import click

from armproxy.audit.records import AnyRecord
from armproxy.config import Settings
from armproxy.errors import SettingsError
from armproxy.output import say
from armproxy.reports import reading
from armproxy.reports.wording import counted

logs_argument = click.argument(
    "logs", metavar="[LOG]...", nargs=-1, envvar="ARMPROXY_AUDIT_LOG", type=click.Path()
)


def by_file(logs: Sequence[str]) -> dict[str, str]:
    """Each file once, or else the default log. Rotated files come in the order of their records."""
    ordered = sorted(logs, key=_begins_at) if len(logs) > 1 else logs
    return {os.path.realpath(log): log for log in ordered or [Settings.audit_log]}


def _begins_at(log: str) -> float:
    """A pipe can be read only once, so it comes last."""
    if log == "-" or not os.path.isfile(log):
        return math.inf
    with opened_log(log) as (_, stream):
        first = next(reading.read(stream, lambda line, fault: None), None)
    return first.time.timestamp() if first else math.inf


@contextmanager
def opened_log(log: str) -> Iterator[tuple[str, IO[bytes]]]:
    """Its name for the user, and its lines. Raises SettingsError."""
    try:
        opener: Any = gzip.open if _is_packed(log) else click.open_file
        with opener(log, "rb") as stream:
            yield "standard input" if log == "-" else log, stream
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise SettingsError(f"{log}: it is not a whole gzip file.") from None
    except OSError as error:
        raise SettingsError(f"{log}: {error.strerror}.") from None
    except reading.NotALogError as error:
        raise SettingsError(f"{log}: {error}") from None


def _is_packed(log: str) -> bool:
    return log.lower().endswith(".gz")


def records_in(logs: Sequence[str]) -> Iterator[AnyRecord]:
    """Says how many lines it skipped. Raises SettingsError."""
    found = skipped = 0
    first_fault = ""

    def skip(line: int, fault: str) -> None:
        nonlocal skipped, first_fault
        skipped, first_fault = skipped + 1, first_fault or f"Line {line} of {name}: {fault}."

    for log in by_file(logs).values():
        with opened_log(log) as (name, stream):
            for record in reading.read(stream, skip):
                found += 1
                yield record
    if skipped and not found:
        raise SettingsError(f"No line is an audit record. {first_fault}")
    if skipped:
        say(f"Skipped {counted(skipped, 'line')}. {first_fault}", "warning")
