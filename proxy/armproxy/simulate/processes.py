"""Runs a simulation's tools, and marks their output so that it cannot pass for a real run's."""

import os
import shutil
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from armproxy.errors import SettingsError

MARK = b"[simulated] "
_CHUNKS_KEPT = 500
_TIMEOUT = 2
"""Seconds to wait for a process that the command has left behind with its output."""


def run_step(command: Sequence[str], folder: Path, advice: str = "") -> None:
    """Raises SettingsError."""
    try:
        result = subprocess.run(
            [shutil.which(command[0]) or command[0], *command[1:]],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
    except OSError as error:
        raise SettingsError(f"Cannot run {command[0]}: {error.strerror}.") from None
    if result.returncode:
        said = (result.stderr or result.stdout).strip()
        raise SettingsError(f"`{' '.join(command[:2])}` failed in the simulation.{advice}\n{said}")


@contextmanager
def marked_output() -> Iterator[Callable[[], str]]:
    """Of this process, and of those that it starts. Gives a way to get the end of what was said."""
    tails = [deque[bytes](maxlen=_CHUNKS_KEPT) for _ in range(2)]
    with ExitStack() as stack:
        for stream, tail in zip((sys.stdout, sys.stderr), tails, strict=True):
            stream.flush()
            stack.enter_context(_marked(stream.fileno(), tail))
        yield lambda: b"".join(chunk for tail in tails for chunk in list(tail)).decode(
            errors="replace"
        )


@contextmanager
def _marked(descriptor: int, tail: deque[bytes]) -> Iterator[None]:
    source, sink = os.pipe()
    target = os.dup(descriptor)
    os.dup2(sink, descriptor)
    os.close(sink)
    relay = threading.Thread(target=_relay, args=(source, target, tail), daemon=True)
    relay.start()
    try:
        yield
    finally:
        os.dup2(target, descriptor)
        relay.join(_TIMEOUT)


def _relay(source: int, target: int, tail: deque[bytes]) -> None:
    """It does not wait for the end of a line, because Terraform's prompt has none."""
    is_at_start = True
    while chunk := os.read(source, 65536):
        marked = MARK * is_at_start + chunk[:-1].replace(b"\n", b"\n" + MARK) + chunk[-1:]
        tail.append(chunk)
        is_at_start = chunk.endswith(b"\n")
        with suppress(OSError):  # Its reader has gone, and the command must not block.
            while marked:
                marked = marked[os.write(target, marked) :]
