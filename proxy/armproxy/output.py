"""All that armproxy says on standard error. It is text, or JSON through structlog."""

import atexit
import os
import queue
import re
import sys
import threading
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any, TextIO

from armproxy.files import PIPE_BYTES, takes_bytes_now
from armproxy.interfaces import Level
from armproxy.protocol.text import one_line

if TYPE_CHECKING:
    from structlog.typing import FilteringBoundLogger

FORMATS = ("text", "json")
_MAX_WAITING = 10_000
_EXIT_TIMEOUT = 5
# GitHub's runner obeys a line that starts with two colons, even after spaces.
_RUNNER_COMMAND = re.compile(r"^(\s*)::")


class _StandardError:
    """A reader that is slow or gone must not hold up a call, so then a thread writes the lines."""

    def __init__(self) -> None:
        self.format = "text"
        self.is_quiet = False
        self._waiting = queue.Queue[str](_MAX_WAITING)
        self._dropped = 0

    def write(self, line: str) -> None:
        if not self._waiting.unfinished_tasks and _would_not_block(line):
            _write(line)
            return
        self._start_thread()
        try:
            self._waiting.put_nowait(line)
        except queue.Full:
            self._dropped += 1

    debug = info = warning = error = write

    @cache  # noqa: B019
    def _start_thread(self) -> None:
        threading.Thread(target=self._write_waiting, daemon=True).start()
        atexit.register(self._finish)

    def _write_waiting(self) -> None:
        while True:
            _write(self._waiting.get())
            if self._dropped and self._waiting.empty():
                dropped, self._dropped = self._dropped, 0
                say(f"{dropped} lines were dropped, since nothing read them.", "warning")
            self._waiting.task_done()

    def _finish(self) -> None:
        """Wait for as long as the reader makes progress."""
        with self._waiting.all_tasks_done:
            while left := self._waiting.unfinished_tasks:
                self._waiting.all_tasks_done.wait(_EXIT_TIMEOUT)
                if self._waiting.unfinished_tasks == left:
                    return


def _would_not_block(line: str) -> bool:
    try:
        is_ready = takes_bytes_now(sys.stderr.fileno())
    except (OSError, ValueError, AttributeError):  # It is closed, or is no file.
        return True
    return is_ready and len(line.encode(errors="replace")) < PIPE_BYTES


def _write(line: str) -> None:
    """Past Python's buffer where it can, since a line that stays there fails the exit."""
    stream: TextIO = sys.stderr
    with suppress(OSError, ValueError, AttributeError):
        # A Windows console takes no bytes in the stream's encoding.
        if sys.stderr is not sys.__stderr__ or (sys.platform == "win32" and stream.isatty()):
            print(line, file=stream, flush=True)
            return
        data = f"{line}\n".replace("\n", os.linesep).encode(stream.encoding, "backslashreplace")
        while data:
            data = data[os.write(stream.fileno(), data) :]


_stderr = _StandardError()


def use_format(name: str) -> None:
    _stderr.format = name


def be_quiet(is_quiet: bool) -> None:
    _stderr.is_quiet = is_quiet


@cache
def logger(form: str = "text") -> "FilteringBoundLogger":
    """For lines with fields. structlog is imported only then, since it delays the command."""
    import structlog
    from structlog import processors

    as_fields: list[Any] = [
        processors.LogfmtRenderer(key_order=["event"]),
        lambda _, __, line: inert(line),
    ]
    as_json: list[Any] = [
        processors.add_log_level,
        processors.TimeStamper("iso", key="time"),
        processors.JSONRenderer(),
        lambda _, __, line: line.replace("##", "#\\u0023"),  # A CI runner obeys ## anywhere.
    ]
    bound: FilteringBoundLogger = structlog.wrap_logger(
        _stderr,
        as_json if form == "json" else as_fields,
        structlog.make_filtering_bound_logger(0),
    )
    return bound


def say(text: str, /, level: Level = "info", **fields: object) -> None:
    if level == "info" and _stderr.is_quiet:
        return
    if _stderr.format == "text" and level != "debug":
        # Later lines are indented, so that an import block can be copied whole.
        first, *rest = map(inert, text.split("\n"))
        _stderr.write("\n    ".join([f"armproxy: {first}", *rest]))
        return
    known = {name: value for name, value in fields.items() if value is not None}
    getattr(logger(_stderr.format).bind(**known), level)(text)


def repeat(line: str) -> None:
    """Show a line that another process wrote."""
    emit(inert(line))


def inert(line: str) -> str:
    return _RUNNER_COMMAND.sub(r"\1: :", one_line(line))


def emit(line: str) -> None:
    """Write as it is, so the caller must have made any outside text safe."""
    _stderr.write(line)
