"""An event loop whose time jumps to its next timer, which is much quicker than SkippingClock."""

import asyncio
import selectors

from armproxy.simulator import SkippingClock

_EPOCH = 1_800_000_000


class _Selector(selectors.SelectSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "Every task waits for another."
        self.now += timeout
        return []


class Loop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._virtual = _Selector()
        super().__init__(self._virtual)

    def time(self):
        return self._virtual.now

    def run_in_executor(self, executor, function, *arguments):
        """Time would jump past a thread's work."""

        async def call():
            return function(*arguments)

        return self.create_task(call())


class Clock(SkippingClock):
    def __init__(self):
        super().__init__()
        self._loop = asyncio.get_running_loop()
        self._began, self._alarms = self._loop.time(), 0

    def monotonic(self):
        return self._loop.time() - self._began

    def now(self):
        return _EPOCH + self.monotonic()

    def alarm(self, seconds):
        alarm = self._loop.create_future()
        # The loop orders timers that are due together by chance, and calls must keep their order.
        self._alarms += 1
        delay = max(seconds, 1e-6) + self._alarms * 1e-8
        self._loop.call_later(delay, lambda: alarm.done() or alarm.set_result(None))
        return alarm
