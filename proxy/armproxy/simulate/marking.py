"""Marks each line of output, so that no part of a simulation's can be taken for a real run's."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

MARK = b"[simulated] "
_CHUNKS_KEPT = 500
_PATIENCE = 2
"""Seconds to wait for a process that the command has left behind with its output."""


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
        relay.join(_PATIENCE)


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
