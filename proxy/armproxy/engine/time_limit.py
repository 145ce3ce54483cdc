"""The time limit of one call of a hook. It stands still while Azure makes the rule wait."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class TimeLimit:
    __slots__ = ("_ends", "_stopped_at", "_stops", "_timeout")

    def __init__(self, seconds: float) -> None:
        self._ends = time.monotonic() + seconds
        self._stops = 0
        self._timeout: asyncio.Timeout | None = None

    @property
    def has_passed(self) -> bool:
        return not self._stops and time.monotonic() > self._ends

    async def __aenter__(self) -> None:
        self._timeout = await asyncio.timeout(self._ends - time.monotonic()).__aenter__()

    async def __aexit__(self, *error: Any) -> None:
        """Raises TimeoutError."""
        timeout, self._timeout = self._timeout, None
        assert timeout
        await timeout.__aexit__(*error)

    @contextmanager
    def stopped(self) -> Iterator[None]:
        """A rule's lookups can wait side by side, so the time runs again after the last."""
        if not self._stops:
            self._stopped_at = time.monotonic()
        self._stops += 1
        self._set_timer()
        try:
            yield
        finally:
            self._stops -= 1
            if not self._stops:
                self._ends += time.monotonic() - self._stopped_at
            self._set_timer()

    def _set_timer(self) -> None:
        if self._timeout and not self._timeout.expired():
            ends = asyncio.get_running_loop().time() + self._ends - time.monotonic()
            self._timeout.reschedule(None if self._stops else ends)
