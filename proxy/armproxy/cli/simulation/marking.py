"""Marks each line of output, so that no part of a simulation's can be taken for a real run's."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

MARK = b"[simulated] "
_PATIENCE = 2
"""Seconds to wait for a process that the command has left behind with its output."""


@contextmanager
def marked_output() -> Iterator[None]:
    """Of this process, and of those that it starts."""
    with ExitStack() as stack:
        for stream in (sys.stdout, sys.stderr):
            stream.flush()
            stack.enter_context(_marked(stream.fileno()))
        yield


@contextmanager
def _marked(descriptor: int) -> Iterator[None]:
    source, sink = os.pipe()
    target = os.dup(descriptor)
    os.dup2(sink, descriptor)
    os.close(sink)
    relay = threading.Thread(target=_relay, args=(source, target), daemon=True)
    relay.start()
    try:
        yield
    finally:
        os.dup2(target, descriptor)
        relay.join(_PATIENCE)


def _relay(source: int, target: int) -> None:
    """It does not wait for the end of a line, because Terraform's prompt has none."""
    is_at_start = True
    while chunk := os.read(source, 65536):
        marked = MARK * is_at_start + chunk[:-1].replace(b"\n", b"\n" + MARK) + chunk[-1:]
        is_at_start = chunk.endswith(b"\n")
        with suppress(OSError):  # Its reader has gone, and the command must not block.
            while marked:
                marked = marked[os.write(target, marked) :]
