"""Reads every state that bears on a call.

A state changes during an apply, so none is cached. Where the running apply has locked or emptied a
local state, its backup stands in.
"""

import asyncio
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Generic, TypeVar
from weakref import WeakValueDictionary

from armproxy.api import Context, Run
from armproxy.stacks import discovery
from armproxy.stacks.local_state import LocalState
from armproxy.stacks.sources import (
    READ_SECONDS,
    NoStateError,
    Source,
    Stack,
    StateError,
    StateFile,
    named_sources,
    read_state,
)
from armproxy.stacks.states import State, parse_state

Facts = TypeVar("Facts")

# Terraform empties a local state before it writes it again, so a read during an apply can miss.
_PAUSES = (0.1, 0.3, 0.6)
_MORE_TRIES_IF_LOCKED = 4


@dataclass
class _Turns(Generic[Facts]):
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    begun: int = 0
    last: tuple[int, Facts | str] = (0, "")


@dataclass(frozen=True)
class _ReadAhead(Generic[Facts]):
    state: Facts
    written_at: int | None
    """None if it holds for the whole run. Otherwise it holds until the file is written again."""


class Reader(Generic[Facts]):
    """Reads afresh for every caller. Those who wait while a read is running share the next one."""

    def __init__(self, reduce: Callable[[State], Facts]) -> None:
        """`reduce` picks what its rule needs, and nothing else of a state stays in memory."""
        self._reduce = reduce
        self._turns: WeakValueDictionary[Source, _Turns[Facts]] = WeakValueDictionary()
        self._ahead: dict[LocalState, _ReadAhead[Facts]] = {}

    def read_ahead(self, run: Run, files: Sequence[str] = (), *, find: bool = True) -> None:
        """Read local states before the command starts. It blocks.

        On Windows an apply locks readers out, and it writes no backup until its first change.
        """
        environment = run.command_environment or os.environ
        own = discovery.local_state_ahead(run.command, environment) if find else None
        named = (source.local for source in named_sources(files, (), environment))
        for local in {own, *named}:
            if local and os.path.isfile(local.path):
                is_one_apply = local == own and discovery.is_tool(run.command)
                written_at = None if is_one_apply else local.written_at
                with suppress(StateError):
                    state = self._dated(parse_state(StateFile(local.path).content()))
                    self._ahead[local] = _ReadAhead(state, written_at)

    async def read(self, sources: Sequence[Source], context: Context) -> dict[str, Facts | str]:
        """By the label of each source, what it says or why it could not be read."""
        states = await asyncio.gather(*(self._take_turn(source, context) for source in sources))
        return {source.label: state for source, state in zip(sources, states, strict=True)}

    def _parse(self, data: bytes) -> Facts:
        return self._reduce(parse_state(data))

    def _dated(self, state: State) -> Facts:
        return self._reduce(replace(state, is_dated=True))

    async def _take_turn(self, source: Source, context: Context) -> Facts | str:
        turns = self._turns.setdefault(source, _Turns())
        begun_before = turns.begun
        async with turns.lock:
            if turns.last[0] <= begun_before:
                turns.begun += 1
                turns.last = (turns.begun, await self._read_patiently(source, context))
            return turns.last[1]

    async def _read_patiently(self, source: Source, context: Context) -> Facts | str:
        is_locked = bool(await asyncio.to_thread(discovery.locks, source))
        try:
            async with asyncio.timeout(READ_SECONDS):
                for pause in _PAUSES * (_MORE_TRIES_IF_LOCKED if is_locked else 1):
                    with suppress(StateError):
                        return await self._read_or_stand_in(source, context)
                    await context.sleep(pause)
                return await self._read_or_stand_in(source, context)
        except TimeoutError:
            return f"it took more than {READ_SECONDS} s"
        except StateError as error:
            is_new = await asyncio.to_thread(_was_never_applied, source, error)
            return self._reduce(State()) if is_new else str(error)

    async def _read_or_stand_in(self, source: Source, context: Context) -> Facts:
        try:
            return await read_state(source, self._parse, context.run_tool)
        except StateError:
            local = source.local
            state = await asyncio.to_thread(self._before_apply, local) if local else None
            if state is None:
                raise
            return state

    def _before_apply(self, local: LocalState) -> Facts | None:
        """What the apply that holds the lock began with."""
        if local.has_current_backup():
            return self._dated(parse_state(StateFile(local.backup).content()))
        if local.is_in_first_apply():
            return self._dated(State())
        ahead = self._ahead.get(local)
        if ahead and local.is_locked() and ahead.written_at in (None, local.written_at):
            return ahead.state
        return None


async def found_sources(context: Context) -> list[Source]:
    """The state of the tool that sent the call, or else those of the working folder."""
    environment = context.run.command_environment or os.environ
    pid, address = context.run.command_pid, context.client_address

    def find() -> list[Source]:
        sender = discovery.sender_source(pid, address) if pid and address else None
        return [sender] if sender else discovery.folder_sources(Path.cwd(), environment)

    return await asyncio.to_thread(find)


def _was_never_applied(source: Source, error: StateError) -> bool:
    if not source.local:
        return isinstance(error, NoStateError)
    # A file that the user named must be there. The tool makes the one that its `-state` names.
    has_flag = isinstance(source, Stack) and source.ways == (StateFile(source.local.path),)
    return (has_flag or isinstance(error, NoStateError)) and source.local.is_unwritten()
