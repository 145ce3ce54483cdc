"""Joins a run's recorded calls with their addresses, from Terraform's states and saved plans."""

import asyncio
import os
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import UNSET

from armproxy.api import Request, ResourceId, Run, run_tool
from armproxy.audit import records
from armproxy.audit.log import AuditLog
from armproxy.ports import Say
from armproxy.reports.creations import MAX_KEPT, Creation, Creations
from armproxy.stacks import LocalState, NoStateError, Source, StateError, StateFile, read_state
from armproxy.stacks.discovery import running_projects
from armproxy.stacks.inventory import Inventory, parse_inventory
from armproxy.stacks.project import Project

_SCAN_INTERVAL = 0.5
_TIME_LIMIT = 30


@dataclass
class _Seen:
    project: Project
    before_deletes: "asyncio.Task[Inventory] | None" = None


async def stored_state(project: Project) -> Inventory:
    """Raises StateError."""
    if project.local:
        with suppress(StateError):  # It may be encrypted, or not written yet.
            return await read_state(StateFile(project.local.path), parse_inventory, run_tool)
    try:
        return await read_state(project.state(), parse_inventory, run_tool)
    except NoStateError:
        return Inventory()


async def _if_readable(source: Source) -> Inventory:
    with suppress(StateError):
        return await read_state(source, parse_inventory, run_tool)
    return Inventory()


def _subfolder(folder: Path) -> str | None:
    with suppress(OSError, ValueError):
        return str(folder.relative_to(Path.cwd())) if folder != Path.cwd() else None
    return None


class Addressing:
    """Listens to the audit log. It reads no state unless one of the tools was at work."""

    def __init__(self, run: Run, audit: AuditLog, say: Say) -> None:
        self._run, self._audit, self._say = run, audit, say
        self._called: dict[str, str] = {}
        """The method that was last used on each path."""
        self._own: set[str] = set()
        """Those of the paths that a call read, or was meant to create."""
        self._creations = Creations()
        self._seen: dict[tuple[Path, LocalState | None, str], _Seen] = {}
        self._scan_due = self._has_deleted = False
        self._scanner: asyncio.Task[None] | None = None

    def __call__(self, record: records.AnyRecord, size: int) -> None:
        self._creations.add(record)
        if not isinstance(record, records.Request) or record.operation not in (
            record.exchange,
            UNSET,
        ):
            return
        if len(self._called) < MAX_KEPT:
            self._called[record.path] = record.method
            self._own.update([record.path] if record.creates or record.method == "GET" else [])
        self._has_deleted |= record.method == "DELETE"
        self._scan_due = True
        if self._run.exit_code is None and (self._scanner is None or self._scanner.done()):
            self._scanner = asyncio.create_task(self._scan())

    async def _scan(self) -> None:
        """A script can start the tool anywhere, and only its process tells where."""
        while self._scan_due and self._run.command_pid and self._run.exit_code is None:
            self._scan_due, has_deleted, self._has_deleted = False, self._has_deleted, False
            for project in await asyncio.to_thread(running_projects, self._run.command_pid):
                key = project.folder, project.local, project.invocation.plan
                seen = self._seen.setdefault(key, _Seen(self._without_proxy(project)))
                if has_deleted and not (
                    project.local or project.invocation.plan or seen.before_deletes
                ):
                    # A remote state has no backup, and will soon have lost these addresses.
                    seen.before_deletes = asyncio.create_task(_if_readable(seen.project.state()))
            await asyncio.sleep(_SCAN_INTERVAL)

    def _without_proxy(self, project: Project) -> Project:
        """The state is read once the proxy has closed, by the way out that the user had."""
        ours = (self._run.command_environment or {}).items() - os.environ.items()
        environment = dict(project.environment.items() - ours)
        undone = project.environment.keys() - environment.keys()
        environment |= {name: os.environ[name] for name in undone & os.environ.keys()}
        return replace(project, environment=environment)

    async def finish(self) -> None:
        """Write the `address` records. A state that cannot be read costs only those."""
        if self._scanner:
            self._scanner.cancel()
        try:
            async with asyncio.timeout(_TIME_LIMIT):
                if self._seen:
                    await self._record(list(self._seen.values()))
        except (StateError, TimeoutError) as error:
            if self._run.exit_code:
                why = str(error) or f"it took more than {_TIME_LIMIT} s"
                self._say(f"The state could not be read for its addresses: {why}.", "warning")
        finally:
            for task in filter(None, (seen.before_deletes for seen in self._seen.values())):
                task.cancel()

    async def _record(self, seen: list[_Seen]) -> None:
        states = [await stored_state(one.project) for one in seen]
        whole = Inventory.of(states)
        self._run.in_state = whole.ids
        # Showing a plan takes seconds, which a run that went well should not have to wait for.
        is_wanted = self._run.exit_code or any(
            method == "DELETE" and not whole.address_of(method, path)
            for path, method in self._called.items()
        )
        missing = {
            path: resource
            for path, method in self._called.items()
            if method in ("PUT", "GET") and (resource := Request(method, path).resource)
            if resource.name and not whole.holder_of(resource)
        }
        found: dict[str, tuple[str | None, Project | None]] = {}
        planned: set[str] = set()
        for one, state in zip(seen, states, strict=True):
            earlier = await self._earlier(one) if is_wanted else Inventory()
            meant = await asyncio.to_thread(_planned_addresses, missing, state, earlier)
            planned |= meant.keys()
            stored = self._stored_addresses(missing.keys() & self._own, state, earlier)
            found |= {path: (address, one.project) for path, address in (stored | meant).items()}
        orphans = {
            creation.path
            for creation in self._creations.standing()
            if creation.path in missing and (creation.path in planned or self._is_lost(creation))
        }
        only = seen[0].project if len({one.project.stack for one in seen}) == 1 else None
        found = dict.fromkeys(orphans, (None, only)) | found
        stacks = {id(one.project): one.project.stack for one in seen}
        for path, (address, project) in found.items():
            record = records.Address(**self._audit.stamp(), path=path, address=address)
            record.orphan, record.stack = path in orphans, stacks.get(id(project))
            record.folder = _subfolder(project.folder) if project and record.orphan else None
            self._audit.post_soon(record)

    async def _earlier(self, seen: _Seen) -> Inventory:
        """What the command meant to create, and the addresses of what it deleted."""
        project = seen.project
        if project.invocation.plan:
            return await _if_readable(project.shown(project.invocation.plan))
        if project.local:
            return await _if_readable(StateFile(project.local.backup))
        return await seen.before_deletes if seen.before_deletes else Inventory()

    def _stored_addresses(
        self, new: set[str], state: Inventory, earlier: Inventory
    ) -> dict[str, str]:
        """A parent's address would be wrong for what is `new`, and has one of its own."""
        return {
            path: address
            for path, method in self._called.items()
            if path not in new
            if (address := state.address_of(method, path) or earlier.address_of(method, path))
        }

    def _is_lost(self, creation: Creation) -> bool:
        """After a command that succeeded, what the state lacks is a part of another resource."""
        return creation.was_missing and bool(self._run.exit_code or creation.outcome == "unknown")


def _planned_addresses(
    missing: dict[str, ResourceId], state: Inventory, plan: Inventory
) -> dict[str, str]:
    replaced = {one.address for one in plan.planned if one.is_replacement}
    found = plan.planned_addresses(missing.values(), state.addresses - replaced)
    return {path: found[one.key] for path, one in missing.items() if one.key in found}
