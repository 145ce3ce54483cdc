"""Appends whole lines to a log that other processes may share, move or delete."""

import glob
import os
import sys
import time
from itertools import pairwise, takewhile

from armproxy.files import PIPE_BYTES, lock, move_over, open_private, takes_bytes_now, unlock
from armproxy.interfaces import Say

_BINARY, _NO_LINK = getattr(os, "O_BINARY", 0), getattr(os, "O_NOFOLLOW", 0)
_APPEND = os.O_RDWR | os.O_APPEND | os.O_CREAT | _BINARY
_SHARING_VIOLATION = 32
_WAIT_FOR_NEW_FILE = 0.25


def open_log(path: str, say: Say, max_bytes: float = 0, keep: int = 1) -> "LogFile | Stream":
    """`-` is standard output. Raises OSError."""
    if path == "-":
        return Stream(os.dup(sys.stdout.fileno()))
    if os.path.exists(path) and not os.path.isfile(path):
        return Stream(os.open(path, _APPEND))
    return LogFile(path, say, max_bytes, keep)


class LogFile:
    """Unbuffered, so a line that was written outlives SIGKILL."""

    def __init__(self, path: str, say: Say, max_bytes: float = 0, keep: int = 1) -> None:
        self._max_bytes, self._keep = max_bytes, keep
        self._missed_at: float | None = None
        self._descriptor = open_private(path, _APPEND)
        self._opened = os.fstat(self._descriptor)
        self._path = os.path.realpath(path)
        self._say = say
        self._known_end = 0

    def write(self, line: bytes) -> None:
        self._follow_path()
        if self._max_bytes and 0 < os.fstat(self._descriptor).st_size > self._max_bytes - len(line):
            self._rotate()
        descriptor = self._descriptor
        lock(descriptor)
        try:
            end = os.lseek(descriptor, 0, os.SEEK_END)
            if end and end != self._known_end:
                os.lseek(descriptor, end - 1, os.SEEK_SET)
                if os.read(descriptor, 1) != b"\n":
                    line = b"\n" + line
            self._known_end = end + len(line)
            while line:
                line = line[os.write(descriptor, line) :]
        except OSError:
            self._known_end = 0
            raise
        finally:
            unlock(descriptor)

    def close(self) -> None:
        os.close(self._descriptor)

    def _follow_path(self) -> None:
        """A record in a file that was deleted or replaced is in no log."""
        try:
            if os.path.samestat(os.stat(self._path), self._opened):
                return
        except FileNotFoundError:
            # logrotate makes the new file itself, and sets aside one that is there before it.
            self._missed_at = self._missed_at or time.monotonic()
            is_moved = os.fstat(self._descriptor).st_nlink > 0
            if is_moved and time.monotonic() < self._missed_at + _WAIT_FOR_NEW_FILE:
                raise BlockingIOError from None
        if os.fstat(self._descriptor).st_nlink == 0 and not glob.glob(
            f"{glob.escape(self._path)}[.-]*"
        ):
            self._say(
                f"The audit log {self._path} was deleted with its records, and is begun again.",
                level="warning",
            )
        self._reopen()

    def _reopen(self) -> None:
        descriptor = open_private(self._path, _APPEND | _NO_LINK)
        os.close(self._descriptor)
        self._descriptor, self._opened, self._known_end = descriptor, os.fstat(descriptor), 0
        self._missed_at = None

    def _rotate(self) -> None:
        """A log that cannot be moved goes on growing, which is better than losing a record."""
        lock(self._descriptor)
        try:
            # Another process may have rotated it since this one looked.
            if os.path.samestat(os.stat(self._path), self._opened):
                self._shift()
        except FileNotFoundError:
            pass
        except OSError as error:
            if getattr(error, "winerror", None) == _SHARING_VIOLATION:
                return  # Windows moves no file that a reader has open. The next write tries again.
            self._max_bytes = 0
            self._say(f"The audit log is no longer rotated: {error.strerror}.", level="error")
        finally:
            unlock(self._descriptor)
        self._reopen()

    def _shift(self) -> None:
        """The log moves last, so its lock covers every step. A second attempt fills the gap."""
        names = [self._path, *(f"{self._path}.{number}" for number in range(1, self._keep + 1))]
        moves = takewhile(lambda move: os.path.exists(move[0]), pairwise(names))
        for newer, older in reversed([*moves]):
            move_over(newer, older)


class Stream:
    """A pipe or a terminal, whose reader can fall behind."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._begun = self._rest = b""

    def write(self, line: bytes) -> None:
        if line is not self._begun:
            is_torn = 0 < len(self._rest) < len(self._begun)
            self._write_rest(b"\n" if is_torn else b"")
            self._begun = self._rest = line
        self._write_rest(self._rest)

    def close(self) -> None:
        os.close(self._descriptor)

    def _write_rest(self, rest: bytes) -> None:
        while rest:
            if not takes_bytes_now(self._descriptor):
                raise BlockingIOError
            self._rest = rest = rest[os.write(self._descriptor, rest[:PIPE_BYTES]) :]
