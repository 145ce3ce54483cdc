"""A clock that jumps to the next alarm as soon as everything else is waiting."""

import asyncio
import heapq
import itertools
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

from armproxy.interfaces import Clock

# More turns of the event loop than any chain of ready callbacks in one exchange needs.
_QUIET_TURNS = 30
_GLANCE = 0.001


class _Threads(ThreadPoolExecutor):
    """A loop's default executor, which knows whether it is at work."""

    def __init__(self) -> None:
        super().__init__()
        self.working: set[Future[Any]] = set()

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future = super().submit(fn, *args, **kwargs)
        self.working.add(future)
        return future

    def was_at_work(self) -> bool:
        """Whether any work has been open since the last time that this was asked."""
        asked, self.working = self.working, {work for work in self.working if not work.done()}
        return bool(asked)


_threads: WeakKeyDictionary[asyncio.AbstractEventLoop, _Threads] = WeakKeyDictionary()


class SkippingClock(Clock):
    def __init__(self) -> None:
        self._now = float(int(time.time()))
        self._wall_offset = 0.0
        self._processes = 0
        self._alarms: list[tuple[float, int, asyncio.Future[None]]] = []
        self._order = itertools.count()
        self._driver: asyncio.Task[None] | None = None

    def now(self) -> float:
        return self._now + self._wall_offset

    def monotonic(self) -> float:
        return self._now

    def advance(self, seconds: float) -> None:
        self._now += seconds

    def jump(self, seconds: float) -> None:
        """Set the wall clock forward or back, while no time passes."""
        self._wall_offset += seconds

    def watch_threads(self) -> None:
        """From now on, no time is skipped while the running loop waits for a thread."""
        loop = asyncio.get_running_loop()
        if loop not in _threads:
            loop.set_default_executor(_threads.setdefault(loop, _Threads()))

    @contextmanager
    def real_work(self) -> Iterator[None]:
        self._processes += 1
        try:
            yield
        finally:
            self._processes -= 1

    async def catch_up(self) -> None:
        """There are no sockets to read."""

    def alarm(self, seconds: float) -> asyncio.Future[None]:
        alarm = asyncio.Future[None]()
        heapq.heappush(self._alarms, (self._now + seconds, next(self._order), alarm))
        if self._driver is None or self._driver.done():
            self._driver = asyncio.create_task(self._drive())
        return alarm

    async def _drive(self) -> None:
        while self._alarms:
            await self._quiet()
            while self._alarms:
                due, _, alarm = heapq.heappop(self._alarms)
                if not alarm.done():
                    self._now = max(self._now, due)
                    alarm.set_result(None)
                    break

    async def _quiet(self) -> None:
        """Wait until all else waits, but no longer than the next alarm would really take."""
        threads, began = _threads.get(asyncio.get_running_loop()), time.monotonic()
        while True:
            for _ in range(_QUIET_TURNS):
                await asyncio.sleep(0)
            if not (self._processes or (threads and threads.was_at_work())):
                return
            due = min((due for due, _, alarm in self._alarms if not alarm.done()), default=0)
            if time.monotonic() - began >= due - self._now:
                return
            await asyncio.sleep(_GLANCE)
