"""Private, atomic and temporary files. A failure is a SettingsError that names the place."""

import os
import select
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from armproxy.errors import SettingsError

if sys.platform == "win32":
    from armproxy.files import windows as _system
else:
    from armproxy.files import posix as _system

open_private, lock, unlock = _system.open_private, _system.lock, _system.unlock

PIPE_BYTES = getattr(select, "PIPE_BUF", 2**20)
"""As much as every pipe takes at once when `takes_bytes_now` holds."""
_ATTEMPTS, _PAUSE = 20, 0.05


def takes_bytes_now(descriptor: int) -> bool:
    """Whether a write would not block. Windows cannot tell that of a pipe."""
    return sys.platform == "win32" or bool(select.select((), (descriptor,), (), 0)[1])


def locked(path: Path) -> BinaryIO | None:
    """None if another process has the lock. It ends when the file is closed or its process dies."""
    file = path.open("ab")
    try:
        lock(file.fileno())
    except (BlockingIOError, PermissionError):
        file.close()
        return None
    return file


def replace_file(path: Path, data: bytes, mode: int) -> None:
    """Readers see the old file or the new one, and a key is never readable by others."""
    draft = _spare_name(path)
    try:
        if path.exists() and path.read_bytes() == data:
            return
        # Windows has no modes. There a file that others may read admits whom its folder admits.
        with open(draft, "xb", opener=None if mode & 0o044 else open_private) as file:
            file.write(data)
        os.chmod(draft, mode)
        _replace_when_free(draft, path)
    except OSError as error:
        with suppress(OSError):
            os.unlink(draft)
        raise SettingsError(f"{path}: {error.strerror}.") from None


def _replace_when_free(source: str, target: Path) -> None:
    """Windows replaces no file while a client or a virus scanner reads it."""
    for _ in range(_ATTEMPTS if sys.platform == "win32" else 0):
        with suppress(PermissionError):
            return os.replace(source, target)
        time.sleep(_PAUSE)
    return os.replace(source, target)


def move_over(source: str, target: str) -> None:
    """Like `os.replace`, also where another process has `target` from `open_private`."""
    if sys.platform == "win32" and os.path.isfile(target):
        # A deleted file can keep its name for as long as it is open.
        os.rename(target, aside := _spare_name(Path(target)))
        os.unlink(aside)
    os.replace(source, target)


def _spare_name(beside: Path) -> str:
    return str(beside.with_name(f"tmp{os.urandom(8).hex()}"))


@contextmanager
def temporary_folder() -> Iterator[Path]:
    """A private folder that is removed afterwards. Fill it with `write_temporary`."""
    try:
        folder = tempfile.TemporaryDirectory(prefix="armproxy-", ignore_cleanup_errors=True)
    except OSError as error:
        raise _no_room(error.filename or "The temporary folder", error) from None
    with folder as name:
        yield Path(name)


def write_temporary(path: Path, data: bytes) -> str:
    try:
        path.write_bytes(data)
    except OSError as error:
        raise _no_room(f"The temporary folder {path.parent.parent}", error) from None
    return str(path)


def _no_room(place: str, error: OSError) -> SettingsError:
    return SettingsError(
        f"{place} cannot be written: {error.strerror}. Make room, or name another with TMPDIR."
    )
