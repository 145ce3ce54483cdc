"""What `armproxy status` shows. `--format json` prints it as it is, so its names are a contract."""

from collections.abc import Iterator
from datetime import UTC, datetime

from msgspec import Struct

from armproxy.audit.records import Reload
from armproxy.protocol.text import one_line
from armproxy.reports.wording import counted, duration, stamp

MAX_LISTED = 200


class Call(Struct):
    method: str
    path: str
    label: str | None
    seconds: float
    waits_for: str | None = None


class Status(Struct, kw_only=True):
    v: int = 1
    version: str
    run: str
    mode: str
    guards: list[str]
    rules: list[str]
    observing: list[str]
    settings_hash: str
    needs_restart: list[str]
    uptime_seconds: float
    ca_expires: datetime
    calls: int
    lost_records: int
    waiting_count: int
    operation_count: int
    is_whole: bool = False
    """Whether it has the rest, which names resources and is for the folder's owner."""
    settings_file: str | None = None
    waiting: list[Call] = []
    operations: list[Call] = []


def lines(status: Status) -> Iterator[str]:
    rules = (rule + " (observe)" * (rule in status.observing) for rule in status.rules)
    days = (status.ca_expires - datetime.now(UTC)).days
    facts = {
        "Mode": status.mode,
        "Guards": ", ".join(status.guards) or "none",
        "Rules": ", ".join(rules) or "none",
        "Settings": " ".join(
            filter(None, (status.settings_file, f"(hash {status.settings_hash})"))
        ),
        "Needs a restart": ", ".join(status.needs_restart),
        "Uptime": f"{duration(status.uptime_seconds)}, with {counted(status.calls, 'call')}",
        "CA expires": f"{stamp(status.ca_expires)} UTC, in {counted(days, 'day')}",
        "Lost records": f"{status.lost_records:,}" if status.lost_records else "",
    }
    yield from (one_line(f"{name}: {text}") for name, text in facts.items() if text)
    for title, count, calls in (
        ("Waiting writes", status.waiting_count, status.waiting),
        ("Open operations", status.operation_count, status.operations),
    ):
        yield f"{title}: {count:,}"
        for call in calls:
            more = [
                call.label and f"job {call.label}",
                call.waits_for and f"waits for {call.waits_for}",
            ]
            said = ", ".join(filter(None, (duration(call.seconds), *more)))
            yield one_line(f"  call {call.method} {call.path} ({said})")
    if not status.is_whole:
        yield "Only the owner of the CA's folder sees the names of resources."


def reload_warnings(record: Reload) -> Iterator[str]:
    if record.lifted:
        yield f"These guards were lifted or changed: {'; '.join(record.lifted)}."
    if record.needs_restart:
        yield f"These keep their old values until a restart: {', '.join(record.needs_restart)}."
