"""Runs the user's own tool for a rule, within limits."""

import asyncio
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from armproxy.api.batch_files import would_misread
from armproxy.api.context import ToolFailedError


async def run_tool(
    command: Sequence[str],
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    seconds: float = 60,
    max_bytes: int = 256 * 2**20,
) -> bytes:
    """`Context.run_tool` for code that has no context, such as a command that a rule brings."""
    name = Path(command[0]).name
    if sys.platform == "win32" and would_misread(command):
        raise ToolFailedError(f"{name} is a batch file, and cmd.exe would change its arguments")
    try:
        # A session of its own keeps it from the terminal, so it can neither prompt nor get Ctrl-C.
        process = await asyncio.create_subprocess_exec(
            *command,
            cwd=cwd,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
    except OSError as error:
        raise ToolFailedError(f"{name} could not start: {error.strerror}") from None
    assert process.stdout
    output = bytearray()
    code = None
    try:
        async with asyncio.timeout(seconds):
            while piece := await process.stdout.read(2**20):
                output += piece
                if len(output) > max_bytes:
                    raise ToolFailedError(f"{name} printed more than {max_bytes} bytes")
            code = await process.wait()
    except TimeoutError:
        raise ToolFailedError(f"{name} took more than {seconds:g} s") from None
    finally:
        if code is None:
            await _kill(process)
    if code:
        raise ToolFailedError(f"{name} exited with code {code}")
    return bytes(output)


async def _kill(process: asyncio.subprocess.Process) -> None:
    with suppress(ProcessLookupError):
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)
    with suppress(TimeoutError):
        await asyncio.wait_for(process.communicate(), 2)
