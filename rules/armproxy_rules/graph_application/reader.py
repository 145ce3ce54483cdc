"""Reads every state that bears on a call."""

import asyncio
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from weakref import WeakValueDictionary

from armproxy import Context, Run, stacks
from armproxy.stacks import (
    READ_SECONDS,
    LocalState,
    NoStateError,
    Source,
    Stack,
    StateError,
    StateFile,
    named_sources,
    read_state,
)
from armproxy_rules.graph_application.ownership import Ownership
from armproxy_rules.graph_application.settings import Settings
from armproxy_rules.graph_application.states import parse_state

# Terraform empties a local state before it writes it again, so a read during an apply can miss.
_PAUSES = (0.1, 0.3, 0.6)
_PATIENCE_WHILE_LOCKED = 4


@dataclass
class _Turns:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    begun: int = 0
    last: tuple[int, Ownership | str] = (0, "")


@dataclass(frozen=True)
class _ReadAhead:
    state: Ownership
    written_at: int | None
    """None if it holds for the whole run. Otherwise it holds until the file is written again."""


class Reader:
    """Reads afresh for every caller. Those who wait while a read is running share the next one."""

    def __init__(self) -> None:
        self._turns: WeakValueDictionary[Source, _Turns] = WeakValueDictionary()
        self._ahead: dict[LocalState, _ReadAhead] = {}

    def read_ahead(self, settings: Settings, run: Run) -> None:
        """Read local states before the command starts. It blocks.

        On Windows an apply locks readers out, and it writes no backup until its first change.
        """
        environment = run.command_environment or os.environ
        own = stacks.local_state_ahead(run.command, environment) if settings.find_state else None
        named = (source.local for source in named_sources(settings.state_files, (), environment))
        for local in {own, *named}:
            if local and os.path.isfile(local.path):
                is_one_apply = local == own and stacks.is_tool(run.command)
                written_at = None if is_one_apply else local.written_at
                with suppress(StateError):
                    state = parse_state(StateFile(local.path).content())
                    self._ahead[local] = _ReadAhead(state, written_at)

    async def read(self, sources: Sequence[Source], context: Context) -> dict[str, Ownership | str]:
        """By the label of each source, what it says or why it could not be read."""
        states = await asyncio.gather(*(self._take_turn(source, context) for source in sources))
        return {source.label: state for source, state in zip(sources, states, strict=True)}

    async def _take_turn(self, source: Source, context: Context) -> Ownership | str:
        turns = self._turns.setdefault(source, _Turns())
        begun_before = turns.begun
        async with turns.lock:
            if turns.last[0] <= begun_before:
                turns.begun += 1
                turns.last = (turns.begun, await self._read_patiently(source, context))
            return turns.last[1]

    async def _read_patiently(self, source: Source, context: Context) -> Ownership | str:
        is_locked = bool(await asyncio.to_thread(stacks.locks, source))
        try:
            async with asyncio.timeout(READ_SECONDS):
                for pause in _PAUSES * (_PATIENCE_WHILE_LOCKED if is_locked else 1):
                    with suppress(StateError):
                        return await self._read_or_stand_in(source, context)
                    await context.sleep(pause)
                return await self._read_or_stand_in(source, context)
        except TimeoutError:
            return f"it took more than {READ_SECONDS} s"
        except StateError as error:
            is_new = await asyncio.to_thread(_was_never_applied, source, error)
            return Ownership(()) if is_new else str(error)

    async def _read_or_stand_in(self, source: Source, context: Context) -> Ownership:
        try:
            return await read_state(source, parse_state, context.run_tool)
        except StateError:
            local = source.local
            state = await asyncio.to_thread(self._before_apply, local) if local else None
            if state is None:
                raise
            state.is_dated = True
            return state

    def _before_apply(self, local: LocalState) -> Ownership | None:
        """What the apply that holds the lock began with. The history covers the rest."""
        if local.has_current_backup():
            return parse_state(StateFile(local.backup).content())
        if local.is_in_first_apply():
            return Ownership(())
        ahead = self._ahead.get(local)
        if ahead and local.is_locked() and ahead.written_at in (None, local.written_at):
            return ahead.state
        return None


async def sources_for(settings: Settings, context: Context) -> list[Source]:
    environment = context.run.command_environment or os.environ
    pid, address = context.run.command_pid, context.client_address

    def find() -> list[Source]:
        sender = stacks.sender_source(pid, address) if pid and address else None
        return [sender] if sender else stacks.folder_sources(Path.cwd(), environment)

    found = await asyncio.to_thread(find) if settings.find_state else []
    return found + named_sources(settings.state_files, settings.state_commands, environment)


def _was_never_applied(source: Source, error: StateError) -> bool:
    if not source.local:
        return isinstance(error, NoStateError)
    # A file that the user named must be there. The tool makes the one that its `-state` names.
    has_flag = isinstance(source, Stack) and source.ways == (StateFile(source.local.path),)
    return (has_flag or isinstance(error, NoStateError)) and source.local.is_unwritten()
