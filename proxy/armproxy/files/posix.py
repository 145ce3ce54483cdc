"""Private files and advisory locks on Linux and macOS."""

import fcntl
import os
import sys

assert sys.platform != "win32"


def open_private(path: str, flags: int) -> int:
    """Open a file to read and write. One that is new admits only this user."""
    return os.open(path, flags & ~os.O_WRONLY | os.O_RDWR | os.O_CREAT, 0o600)


def lock(descriptor: int) -> None:
    """Raises BlockingIOError if another holds it."""
    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


def unlock(descriptor: int) -> None:
    fcntl.flock(descriptor, fcntl.LOCK_UN)
