"""A `serve` in the background, and the files through which `stop` talks to it.

No process ID is ever signalled, so a stale or reused one can do no harm, and Windows needs no
signals. The proxy holds a file lock for as long as it lives, and watches for a request to stop.
"""

import asyncio
import os
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from armproxy.errors import SettingsError
from armproxy.files import locked, replace_file
from armproxy.output import repeat
from armproxy.reports.ci import Report, report_of

if TYPE_CHECKING:
    from armproxy.reports.summary import Ending

START_TIME = 120
_GLANCE = 0.05
_WATCH_INTERVAL = 0.2
_REPEATED_LINES = 1000

if sys.platform == "win32":
    _CREATION_FLAGS = subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW
else:
    _CREATION_FLAGS = 0


class Detached:
    def __init__(self, ca_dir: Path) -> None:
        self._ca_dir = ca_dir
        self._folder = folder = ca_dir / "detached"
        self.log = folder / "output.log"
        self._alive = folder / "alive.lock"
        self._ready = folder / "ready"
        """Holds how much of the log `serve --detach` has shown. It stays until `stop` reports."""
        self._requests = (folder / "stop", folder / "stop-now")
        self._report = folder / "report.json"

    # The side of the commands.

    @contextmanager
    def _in_charge(self) -> Iterator[None]:
        try:
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
            turn = locked(self._folder / "command.lock")
            if turn is None:
                raise SettingsError(f"The proxy for {self._ca_dir} is being started or stopped.")
            with turn:
                yield
        except OSError as error:
            raise SettingsError(f"{error.filename or self._folder}: {error.strerror}.") from None

    def start(self, arguments: Sequence[str]) -> int:
        """Run armproxy with `arguments` until it is ready or has failed. Gives the exit code."""
        with self._in_charge():
            if self._is_alive():
                raise SettingsError(
                    f"A proxy is already running for {self._ca_dir}. End it with `armproxy stop`."
                )
            self._forget()
            process = self._spawn(arguments)
            is_ready = False
            try:
                _wait_for(lambda: self._ready.exists() or process.poll() is not None, START_TIME)
                is_ready = self._ready.exists()
            finally:
                if not is_ready:
                    process.kill()
            if is_ready:
                self._repeat_log(0, self._shown())
                return 0
            has_failed = process.returncode is not None
            process.wait()
            self._repeat_log(0)
            if not has_failed:
                raise SettingsError(f"The proxy was not ready after {START_TIME} s, and was ended.")
            return max(process.returncode, 1)

    def stop(self, seconds: float | None, hurry_time: float) -> Report | None:
        """Repeats what the proxy has said since it was ready. None if it left no report."""
        absent = SettingsError(f"No proxy was started with `serve --detach` for {self._ca_dir}.")
        if not os.path.lexists(self._folder):
            raise absent
        with self._in_charge():
            if not self._ready.exists():
                raise absent
            for request, limit in zip(self._requests, (seconds, hurry_time), strict=True):
                request.touch()
                try:
                    if _wait_for(lambda: not self._is_alive(), limit):
                        break
                except KeyboardInterrupt:
                    continue
            else:
                raise SettingsError(f"The proxy has not stopped. Its output is in {self.log}.")
            self._repeat_log(self._shown())
            try:
                return msgspec.json.decode(self._report.read_bytes(), type=Report)
            except (FileNotFoundError, ValueError):
                return None
            finally:
                self._forget()

    def _spawn(self, arguments: Sequence[str]) -> subprocess.Popen[bytes]:
        # It keeps none of our streams, or a CI runner would wait for their end.
        with self.log.open("wb") as log:
            return subprocess.Popen(
                # Without -P, a file in the working folder could stand in for a library.
                [sys.executable, "-P", "-m", "armproxy", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=os.environ | {"PYTHONIOENCODING": "utf-8:backslashreplace"},
                start_new_session=True,
                creationflags=_CREATION_FLAGS,
            )

    def _is_alive(self) -> bool:
        file = locked(self._alive)
        if file:
            file.close()
        return file is None

    def _forget(self) -> None:
        for path in (self._ready, *self._requests, self._report):
            path.unlink(missing_ok=True)

    def _shown(self) -> int:
        text = self._ready.read_bytes()
        return int(text) if text.isdigit() else 0

    def _repeat_log(self, start: int, end: int | None = None) -> None:
        with self.log.open("a+b") as log:
            log.seek(start)
            lines = log if end is None else log.read(end - start).splitlines()
            last = deque(enumerate(lines), _REPEATED_LINES)
        if last and last[0][0]:
            repeat(f"armproxy: {last[0][0]} earlier lines are in {self.log}.")
        for _, line in last:
            repeat(line.decode(errors="replace").rstrip("\r\n"))

    # The side of the proxy.

    def claim(self) -> None:
        self._claim = locked(self._alive)
        if self._claim is None:
            raise SettingsError(f"A proxy is already running for {self._ca_dir}.")
        # Python closes the file while it shuts down. This copy lasts as long as the process.
        os.dup(self._claim.fileno())

    async def attend(self, stopping: asyncio.Event, hurry: asyncio.Event) -> None:
        """Say that the proxy is ready, then pass on the requests to stop."""
        replace_file(self._ready, b"%d" % self.log.stat().st_size, 0o600)
        for request, event in zip(self._requests, (stopping, hurry), strict=True):
            # Once the folder has been removed, nothing else could ever stop the proxy.
            while not request.exists() and (event is hurry or self._ready.exists()):  # noqa: ASYNC110
                await asyncio.sleep(_WATCH_INTERVAL)
            event.set()

    def leave_report(self, ending: "Ending") -> None:
        if self._folder.exists():
            report = report_of(ending, ending.failed)
            replace_file(self._report, msgspec.json.encode(report), 0o600)


def _wait_for(condition: Callable[[], bool], seconds: float | None) -> bool:
    started = time.monotonic()
    while not condition():
        if seconds is not None and time.monotonic() - started > seconds:
            return False
        time.sleep(_GLANCE)
    return True
