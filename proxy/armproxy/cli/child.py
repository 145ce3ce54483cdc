"""Runs the user's command, and sees that each signal reaches it exactly once.

The command shares this process's group, so it keeps the terminal and job control. A signal for the
whole group, such as Ctrl-C, reaches it directly. One for this process alone must be passed on.
Nothing in a signal tells the two apart, so an idle witness process waits in the group: if the
signal kills it too, the group had it.
"""

import asyncio
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence

from armproxy.api import batch_files

# Some supervisors signal the process first and its group a moment later.
_SETTLE_TIME = 0.1
# It ends with its input, so it cannot outlive this process. Signal 3 would dump a core.
_ECHO = "import signal, sys; signal.signal(3, lambda *_: sys.exit()); print(sys.stdin.read())"


def on_stop_signals(callback: Callable[[int], None]) -> None:
    """Call back in the running loop, in place of dying."""
    loop = asyncio.get_running_loop()
    if sys.platform == "win32":
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGBREAK):
            signal.signal(number, lambda got, _: loop.call_soon_threadsafe(callback, got))
        return
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGQUIT, signal.SIGHUP):
        under_nohup = number == signal.SIGHUP and signal.getsignal(number) == signal.SIG_IGN
        if not under_nohup:
            loop.add_signal_handler(number, callback, number)


def _on_windows(command: Sequence[str]) -> str | Sequence[str]:
    # Windows finds az.cmd only this way.
    program = shutil.which(command[0]) or command[0]
    if not batch_files.is_batch_file(program):
        return [program, *command[1:]]
    os.stat(program)  # cmd.exe would hide that it is missing behind exit code 1.
    return batch_files.command_line(os.path.abspath(program), command[1:])


class _Witness:
    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _ECHO],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )

    async def was_signalled(self) -> bool:
        """Ends the witness. It takes a pending signal before its input, however busy the host."""
        echo, _ = await asyncio.to_thread(self._process.communicate, b".")
        return not echo

    def dismiss(self) -> None:
        self._process.kill()
        self._process.wait()


class Child:
    def __init__(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        """Raises OSError if the command cannot start."""
        self._signals: asyncio.Queue[int] = asyncio.Queue()
        on_stop_signals(self._note_signal)
        line = _on_windows(command) if sys.platform == "win32" else command
        # Inherited descriptors stay open, for `<(…)` and make's job server.
        self._process = subprocess.Popen(line, env=environment, close_fds=False)
        self.pid, self.was_signalled = self._process.pid, False
        self._witness = None if sys.platform == "win32" else _Witness()

    async def wait(self) -> int:
        """The exit code, as a shell would give it."""
        relay = asyncio.create_task(self._relay_signals())
        code = await asyncio.to_thread(self._process.wait)
        relay.cancel()
        await asyncio.wait([relay])
        return code if code >= 0 else 128 - code

    def _note_signal(self, number: int) -> None:
        self.was_signalled = True
        self._signals.put_nowait(number)

    async def _relay_signals(self) -> None:
        witness = self._witness
        if witness is None:
            return  # A Windows console gives Ctrl-C to every process that is attached to it.
        try:
            while True:
                numbers = {await self._signals.get()}
                await asyncio.sleep(_SETTLE_TIME)
                asked, witness = witness, _Witness()
                while not self._signals.empty():
                    numbers.add(self._signals.get_nowait())
                if not (await asked.was_signalled() and self._is_in_our_group()):
                    for number in numbers:
                        self._process.send_signal(number)
        finally:
            witness.dismiss()

    def _is_in_our_group(self) -> bool:
        try:
            return os.getpgid(self.pid) == os.getpgrp()
        except ProcessLookupError:
            return True
