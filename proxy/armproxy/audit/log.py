"""Writes records in order, and tells those who listen. No write blocks the event loop."""

import asyncio
import errno
import secrets
from collections import deque
from collections.abc import Callable, Collection
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec import UNSET

from armproxy.api import Request
from armproxy.audit.records import VERSION, AnyRecord, Decision
from armproxy.audit.redaction import Redactor
from armproxy.interfaces import Clock, Say, Sink

TIMEOUT = 30
"""Seconds for which records wait for a sink that takes none. After that they are lost."""
MAX_WAITING = 10_000
_PAUSE = 0.02
_STUCK = OSError(errno.EAGAIN, "another process holds its lock, or does not read it")
_encode = msgspec.json.Encoder().encode

_Batch = list[tuple[AnyRecord, bytes, "asyncio.Future[bool]"]]


class AuditLog:
    def __init__(self, sink: Sink, clock: Clock, say: Say, *, error_messages: bool = True) -> None:
        self.run_id = secrets.token_hex(6)
        self.listeners: list[Callable[[AnyRecord, int], None]] = []
        """Each gets every record with its size, also one that the sink refused."""
        self.lost = 0
        self.label: str | None = None
        """For every record."""
        self._sink = sink
        self._clock = clock
        self._say = say
        self.error_messages = error_messages
        self._failing = False
        self._batch: _Batch = []
        self._waiting: deque[tuple[_Batch, bytes]] = deque()
        self._records_waiting = 0
        self._patient: asyncio.Task[None] | None = None

    def stamp(self) -> dict[str, Any]:
        """The fields that every record has."""
        time = self.time_ago(0)
        return {"v": VERSION, "time": time, "run": self.run_id, "label": self.label or UNSET}

    def time_ago(self, seconds: float) -> datetime:
        return datetime.fromtimestamp(self._clock.now() - seconds, UTC)

    async def write(self, record: AnyRecord) -> bool:
        """Whether the record is in the log."""
        return await self.post(record)

    def post(self, record: AnyRecord) -> asyncio.Future[bool]:
        """`write` for a record on which nothing depends."""
        written = self._add(record)
        self._commit()
        return written

    def post_soon(self, record: AnyRecord) -> asyncio.Future[bool]:
        """Under load, the records of one turn of the loop share one lock and one write."""
        if not self._batch:
            asyncio.get_running_loop().call_soon(self._commit)
        return self._add(record)

    async def flush(self, seconds: float) -> None:
        """Give the waiting records this much longer, and count the rest as lost."""
        self._commit()
        if self._patient:
            await asyncio.wait([self._patient], timeout=seconds)
            self._patient.cancel()
            self._give_up()

    def redactor(self, sent: Collection[Request]) -> Redactor | None:
        """None when text from Azure must be left out, as it must when no request is known."""
        return Redactor(sent) if sent and self.error_messages else None

    def _add(self, record: AnyRecord) -> asyncio.Future[bool]:
        written = asyncio.Future[bool]()
        self._batch.append((record, _encode(record) + b"\n", written))
        return written

    def _commit(self) -> None:
        if not (batch := self._batch):
            return
        self._batch, lines = [], b"".join([line for _, line, _ in batch])
        if not self._waiting and self._try(batch, lines):
            return
        if self._failing or self._records_waiting + len(batch) > MAX_WAITING:
            self._conclude(batch, _STUCK)
            return
        self._waiting.append((batch, lines))
        self._records_waiting += len(batch)
        if len(self._waiting) == 1:
            self._patient = asyncio.create_task(self._write_waiting())

    async def _write_waiting(self) -> None:
        deadline = self._clock.monotonic() + TIMEOUT
        while self._waiting:
            if self._try(*self._waiting[0]):
                self._take_oldest()
                deadline = self._clock.monotonic() + TIMEOUT
            elif self._clock.monotonic() < deadline:
                await self._clock.alarm(_PAUSE)
            else:
                self._give_up()

    def _give_up(self) -> None:
        while self._waiting:
            self._conclude(self._take_oldest(), _STUCK)

    def _take_oldest(self) -> _Batch:
        batch, _ = self._waiting.popleft()
        self._records_waiting -= len(batch)
        return batch

    def _try(self, batch: _Batch, lines: bytes) -> bool:
        """False when the sink cannot take it yet."""
        try:
            self._sink.write(lines)
        except BlockingIOError:
            return False
        except OSError as error:
            self._conclude(batch, error)
        else:
            self._conclude(batch, None)
        return True

    def _conclude(self, batch: _Batch, error: OSError | None) -> None:
        if error:
            self.lost += len(batch)
            if not self._failing:
                self._say(
                    f"The audit log cannot be written ({error.strerror}). "
                    "No request is repaired until it can.",
                    level="error",
                )
        self._failing = error is not None
        for _, _, written in batch:
            if not written.cancelled():
                written.set_result(error is None)
        for record, line, _ in batch:
            if error and isinstance(record, Decision):
                record.applied = False
            for listener in self.listeners:
                listener(record, len(line))
