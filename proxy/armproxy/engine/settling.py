"""Measures how long a client goes on waiting after Azure has finished its write.

Terraform's providers read what they wrote until it has looked right for a while. That can take
twenty seconds after a reply that took ten milliseconds, and it is the time that the user sees.
"""

from dataclasses import dataclass
from typing import Any

from armproxy.api import Request, keeps_state
from armproxy.audit import records
from armproxy.audit.log import AuditLog
from armproxy.interfaces import Clock
from armproxy.protocol.paths import path_key

_MAX_WAITS = 2000
_SWEEP_INTERVAL = 5
# A provider sends one correlation ID for as long as it runs. Without that, a later command's read
# looks the same as the wait, and so only a short gap counts.
_CORRELATION = "x-ms-correlation-request-id"
_GAP, _GAP_IF_UNCORRELATED = 35, 8


@dataclass
class _Wait:
    about: dict[str, Any]
    client: tuple[str, str]
    began: float
    ended: float
    ended_before: float
    """`ended` without the last read."""

    def is_over(self, now: float) -> bool:
        return now - self.ended > (_GAP if self.client[1] else _GAP_IF_UNCORRELATED)


class Settling:
    def __init__(self, audit: AuditLog, clock: Clock) -> None:
        self._audit, self._clock = audit, clock
        self._waits: dict[str, _Wait] = {}

    def begin(self, write: Request, path: str, about: dict[str, Any], arrived: float) -> bool:
        """Whether a `settled` record will follow. `about` has the fields that name the write."""
        if not keeps_state(write) or len(self._waits) >= _MAX_WAITS:
            return False
        self._end(key := path_key(path))
        now = self._clock.monotonic()
        self._waits[key] = _Wait(about, _client_of(write), arrived, now, now)
        return True

    def note_read(self, read: Request) -> None:
        wait, now = self._waits.get(read.key), self._clock.monotonic()
        if wait and wait.client == _client_of(read) and not wait.is_over(now):
            wait.ended_before, wait.ended = wait.ended, now

    def note_write(self, write: Request) -> None:
        """From here on, reads of its target and of its parents are made for this write."""
        if wait := self._waits.get(key := write.key):
            wait.ended = wait.ended_before
        while self._waits and key:
            self._end(key)
            key = key.rpartition("/")[0]

    async def sweep_forever(self) -> None:
        while True:
            await self._clock.alarm(_SWEEP_INTERVAL)
            now = self._clock.monotonic()
            for key in [key for key, wait in self._waits.items() if wait.is_over(now)]:
                self._end(key)

    def close(self) -> None:
        for key in list(self._waits):
            self._end(key)

    def _end(self, key: str) -> None:
        if wait := self._waits.pop(key, None):
            milliseconds = round((wait.ended - wait.began) * 1000, 1)
            record = records.Settled(**wait.about, duration_ms=milliseconds)
            record.time = self._audit.time_ago(self._clock.monotonic() - wait.ended)
            self._audit.post_soon(record)


def _client_of(request: Request) -> tuple[str, str]:
    return request.caller.key, request.headers.get(_CORRELATION)
