"""The files and commands that give a state, and how they are read."""

import asyncio
import json
import os
import re
import shlex
import shutil
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias, TypeVar

import msgspec

from armproxy.api import ToolFailedError
from armproxy.stacks.local_state import LocalState

State = TypeVar("State")

MAX_STATE_BYTES = 256 * 2**20
_TOO_LARGE = "it is larger than 256 MiB"
READ_SECONDS = 60
# The first two would copy the state to a step's outputs or a log. The last is meant for `apply`.
_DROPPED_VARIABLES = ("GITHUB_OUTPUT", "TF_LOG", "TF_CLI_ARGS")
_WRAPPER_LINES = re.compile(rb"^(?:::|\[command\]).*", re.MULTILINE)
_JSON_START = re.compile(rb"^\{", re.MULTILINE)

RunTool: TypeAlias = Callable[..., Awaitable[bytes]]
"""Has the signature of `Context.run_tool`."""


class StateError(Exception):
    """A state could not be read. The message is safe to log."""


class NoStateError(StateError):
    """There is none: before the first apply, or while one rewrites a local state."""


@dataclass(frozen=True)
class StateFile:
    """A state, a plan or an export in a file."""

    path: Path

    @property
    def label(self) -> str:
        return str(self.path)

    @property
    def local(self) -> LocalState:
        return LocalState(self.path.absolute())

    async def output(self, run_tool: RunTool) -> bytes:
        return await asyncio.to_thread(self.content)

    def content(self) -> bytes:
        try:
            if self.path.stat().st_size > MAX_STATE_BYTES:
                raise StateError(_TOO_LARGE)
            with self.path.open("rb") as file:
                return file.read(MAX_STATE_BYTES + 1)
        except OSError as error:
            raise StateError(error.strerror) from None


@dataclass(frozen=True)
class StateCommand:
    """A command that prints a state."""

    label: str
    """Stands for the command in messages, since its arguments can hold a secret."""
    words: tuple[str, ...] = field(repr=False)
    folder: Path | None
    environment: frozenset[tuple[str, str]] = field(repr=False)
    seconds: float = READ_SECONDS
    local = None

    @classmethod
    def of(
        cls,
        label: str,
        words: Sequence[str],
        folder: Path | None,
        environment: Mapping[str, str],
        flags: Sequence[str] = (),
    ) -> "StateCommand":
        """`flags` reach the tool through its environment, which other users cannot see."""
        kept = {n: v for n, v in environment.items() if not _is_dropped(n)}
        if flags:
            kept["TF_CLI_ARGS"] = shlex.join(flags)
        return cls(label, tuple(words), folder, frozenset(kept.items()))

    async def output(self, run_tool: RunTool) -> bytes:
        environment = dict(self.environment)
        program = await asyncio.to_thread(_unwrapped, self.words[0], environment)
        try:
            output = await run_tool(
                [program, *self.words[1:]],
                cwd=self.folder,
                env=environment,
                seconds=self.seconds,
                max_bytes=MAX_STATE_BYTES,
            )
        except ToolFailedError as error:
            raise StateError(str(error)) from None
        return await asyncio.to_thread(_without_chatter, output)


@dataclass(frozen=True)
class Stack:
    """A state that was found, and not named by the user."""

    label: str
    ways: tuple[StateFile | StateCommand, ...]
    """Each gives the same state. The next is tried when one fails."""
    local: LocalState | None = None
    is_senders: bool = False
    """Whether it is known to be the state of the command that sent the call."""


Source: TypeAlias = StateFile | StateCommand | Stack


def split_command(command: str) -> list[str]:
    """Raises ValueError, with a message that does not quote the command."""
    try:
        words = shlex.split(command.replace("\\", "\\\\") if os.name == "nt" else command)
    except ValueError:
        raise ValueError("a state command has a quote that is not closed") from None
    if not words:
        raise ValueError("a state command is empty")
    return words


def named_sources(
    files: Sequence[str], commands: Sequence[str], environment: Mapping[str, str]
) -> list[Source]:
    """Those that the user named. Raises ValueError for a command that cannot be split."""
    sources: list[Source] = [StateFile(Path(os.path.expanduser(file))) for file in files]
    for number, command in enumerate(commands, 1):
        label = f"state command {number}"
        sources.append(StateCommand.of(label, split_command(command), None, environment))
    return sources


async def read_state(source: Source, parse: Callable[[bytes], State], run_tool: RunTool) -> State:
    """What `parse` makes of it, in a thread. Raises StateError."""
    if isinstance(source, Stack):
        return await _read_any_way(source, parse, run_tool)
    output = await source.output(run_tool)
    if not output and isinstance(source, StateCommand) and {"state", "pull"} <= set(source.words):
        raise NoStateError("it is empty")
    return await asyncio.to_thread(parse, output)


async def _read_any_way(stack: Stack, parse: Callable[[bytes], State], run_tool: RunTool) -> State:
    failures = []
    for way in stack.ways:
        try:
            return await read_state(way, parse, run_tool)
        except StateError as error:
            # The lack of a state is an answer, unless a saved plan that failed may hold one.
            if isinstance(error, NoStateError) and isinstance(stack.ways[0], StateCommand):
                raise
            failures.append(str(error))
    raise StateError("; ".join(dict.fromkeys(failures)))


@contextmanager
def state_text(data: bytes) -> Iterator[str]:
    """Its JSON as text. An error in decoding that becomes a StateError, which quotes no value."""
    if len(data) > MAX_STATE_BYTES:
        raise StateError(_TOO_LARGE)
    if not data or data.isspace():
        raise StateError("it is empty")
    with decoding():
        yield data.decode(json.detect_encoding(data))


@contextmanager
def decoding() -> Iterator[None]:
    try:
        yield
    except msgspec.ValidationError:
        raise StateError("it is JSON, but does not have the shape of a state") from None
    except (ValueError, RecursionError):
        raise StateError("it is not valid JSON") from None


def _is_dropped(variable: str) -> bool:
    name = variable.upper()
    return name.startswith(_DROPPED_VARIABLES) and name != "TF_CLI_ARGS_STATE_PULL"


def _without_chatter(output: bytes) -> bytes:
    # A script can still reach the wrapper, which then prints its outputs as runner commands.
    output = _WRAPPER_LINES.sub(b"", output)
    # OpenTofu prints warnings about its own settings first, and on standard output.
    start = _JSON_START.search(output)
    return output[start.start() :] if start else output


def _unwrapped(program: str, environment: Mapping[str, str]) -> str:
    """setup-terraform and setup-opentofu put a script in the tool's place, and add `-bin` to it."""
    name = Path(program).stem
    found = name in ("terraform", "tofu") and shutil.which(program, path=environment.get("PATH"))
    return (found and shutil.which(f"{name}-bin", path=Path(found).resolve().parent)) or program
