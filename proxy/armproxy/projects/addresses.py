"""Joins a run's recorded calls with their addresses, from the tools' states and saved plans.

A request does not say which resource of the configuration it is for, so the two are matched by ID
when the command has ended. Only addresses and the names of attributes leave a state.
"""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec import UNSET

from armproxy.api import Request, ResourceId, Run, run_tool
from armproxy.audit import records
from armproxy.audit.log import AuditLog
from armproxy.imports.creations import MAX_KEPT, Creation, Creations
from armproxy.interfaces import Say
from armproxy.projects.watcher import Watcher
from armproxy.stacks import LocalState, Source, StateError, StateFile, read_state
from armproxy.stacks.inventory import Inventory, parse_inventory, stored_state
from armproxy.stacks.project import Project

_TIME_LIMIT = 30


@dataclass
class _Seen:
    project: Project
    before_deletes: "asyncio.Task[Inventory] | None" = None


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

    def __init__(self, run: Run, watcher: Watcher, audit: AuditLog, say: Say) -> None:
        self._run, self._audit, self._say = run, audit, say
        self._called: dict[str, str] = {}
        """The method that was last used on each path."""
        self._own: set[str] = set()
        """Those of the paths that a call read, or was meant to create."""
        self._creations = Creations()
        self._seen: dict[tuple[Path, LocalState | None], _Seen] = {}
        self._unexplained: set[str] = set()
        """The paths of the writes whose records do not say what they changed."""
        watcher.listeners.append(self._note_project)

    def __call__(self, record: records.AnyRecord, size: int) -> None:
        self._creations.add(record)
        is_poll = getattr(record, "operation", UNSET) not in (
            getattr(record, "exchange", ""),
            UNSET,
        )
        if not isinstance(record, records.Request) or is_poll:
            return
        path = record.created or record.path
        if len(self._called) < MAX_KEPT:
            self._called[path] = "PUT" if record.created else record.method
            if record.creates or record.method == "GET":
                self._own.add(path)
            elif record.changed is UNSET:
                self._unexplained.add(path)
        if record.method == "DELETE":
            for seen in self._seen.values():
                self._read_before_deletes(seen)

    def _note_project(self, project: Project) -> None:
        key = project.folder, project.local
        if key not in self._seen or project.invocation.command not in ("plan", "preview"):
            self._seen[key] = seen = _Seen(project)
            # Pulumi deletes with no read before it, so its first DELETE would be too late.
            if project.tool == "pulumi" and project.invocation.command != "preview":
                self._read_before_deletes(seen)

    def _read_before_deletes(self, seen: _Seen) -> None:
        """A remote state has no backup, and will soon have lost these addresses."""
        project = seen.project
        if not (project.local or project.invocation.plan or seen.before_deletes):
            seen.before_deletes = asyncio.create_task(_if_readable(project.state()))

    async def finish(self) -> None:
        """Write the `address` records. A state that cannot be read costs only those."""
        try:
            async with asyncio.timeout(_TIME_LIMIT):
                if self._seen and self._called:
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
        missing = {
            path: resource
            for path, method in self._called.items()
            if method in ("PUT", "GET") and (resource := Request(method, path).resource)
            if resource.name and not whole.holder_of(resource)
        }
        found: dict[str, records.Address] = {}
        planned: set[str] = set()
        for one, state in zip(seen, states, strict=True):
            earlier = await self._earlier(one)
            meant = await asyncio.to_thread(_planned_addresses, missing, state, earlier)
            planned |= meant.keys()
            stored = self._stored_addresses(missing.keys() & self._own, state, earlier)
            for path, address in (stored | meant).items():
                found[path] = record = self._new_record(path, address, one.project)
                if one.project.invocation.plan and path in self._unexplained:
                    record.changed = tuple(state.attributes_changed_since(earlier, address))
        for creation in self._creations.standing():
            path = creation.path
            if path in missing and (path in planned or self._is_lost(creation)):
                only = seen[0].project if len(seen) == 1 else None
                found.setdefault(path, self._new_record(path, None, only)).orphan = True
        for record in found.values():
            record.folder = record.folder if record.orphan else None
            self._audit.post_soon(record)

    def _new_record(
        self, path: str, address: str | None, project: Project | None
    ) -> records.Address:
        record = records.Address(**self._audit.stamp(), path=path, address=address)
        if project:
            record.stack, record.unit = project.stack, project.unit_name
            record.folder = _subfolder(project.unit or project.folder)
            record.tool = "pulumi" if project.tool == "pulumi" else None
        return record

    async def _earlier(self, seen: _Seen) -> Inventory:
        """What the command meant to create, and the addresses of what it deleted."""
        project = seen.project
        if plan := project.invocation.plan:
            # To show a plan takes seconds. After a success, the state inside its file is enough.
            source = project.shown(plan) if self._run.exit_code else project.state_as_applied()
            return await _if_readable(source)
        if project.local:
            is_wanted = self._run.exit_code or "DELETE" in self._called.values()
            return await _if_readable(StateFile(project.local.backup)) if is_wanted else Inventory()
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
