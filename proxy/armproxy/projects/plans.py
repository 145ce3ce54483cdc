"""Shows the guards each plan that is made or applied, and logs which saved plan a run used.

A guard on the wire stops an apply halfway, when other resources are gone already. A plan says it
all beforehand. It is read through the tool's own `show -json`, which is the documented form and
opens what OpenTofu has encrypted. A plan that cannot be read is refused.
"""

import asyncio
import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from armproxy.api import Deletion, Finding, Guard, Refuse, Run, run_tool
from armproxy.audit import fields, records
from armproxy.audit.log import AuditLog
from armproxy.interfaces import Client
from armproxy.projects.watcher import Watcher
from armproxy.stacks import StateError, is_tool, read_state
from armproxy.stacks.deletions import deletions_in
from armproxy.stacks.discovery import command_project, sender_project
from armproxy.stacks.local_state import runs_remotely
from armproxy.stacks.project import Project

_PLAN_SUCCEEDED = (0, 2)
"""The second is that of -detailed-exitcode."""
_UNSEEN = "The plan in {} was not checked, since {}. Each write is still checked as it is sent."

_Refusals = dict[Guard, Refuse]


class Plans:
    def __init__(
        self, run: Run, guards: Sequence[Guard], watcher: Watcher, audit: AuditLog
    ) -> None:
        self.is_refused = False
        """Whether a guard that is enforced has refused a plan."""
        self._run, self._watcher, self._audit = run, watcher, audit
        self._guards = [guard for guard in guards if type(guard).on_plan is not Guard.on_plan]
        self._checks: dict[tuple[Path, str | None], asyncio.Task[_Refusals]] = {}
        self._findings: list[Finding] = []
        self._own_file: Path | None = None
        watcher.listeners.append(self._note)

    async def prepare(self, command: Sequence[str], folder: Path) -> Sequence[str] | None:
        """The command to run, or None if its saved plan is refused. `folder` is private."""
        project = command_project(command, self._run.command_environment or {})
        if not (project and project.tool != "pulumi" and self._guards):
            return command
        call = project.invocation
        if call.plan:
            await self._check(self._watcher.add(project), call.plan)
            return None if self.is_refused else command
        if call.command != "plan":
            return command
        if not call.out and not runs_remotely(project.folder, project.environment):
            self._own_file, at = folder / "tfplan", command.index("plan") + 1
            command = [*command[:at], f"-out={self._own_file}", *command[at:]]
            project = replace(project, invocation=replace(call, out=str(self._own_file)))
        self._watcher.add(project)
        return command

    async def refusal(self, guard: Guard, client: Client) -> Refuse | None:
        """For a write of a tool that a script has started, and that `prepare` could not see."""
        pid, address = self._run.command_pid, client.address
        if guard not in self._guards or is_tool(self._run.command):
            return None
        if not (pid and address):
            return None
        project = await asyncio.to_thread(sender_project, pid, address)
        if not (project and project.invocation.plan):
            return None
        self._watcher.add(project)
        # The script may have saved another plan under the same name since it was first seen.
        refusals = await asyncio.shield(self._check(project, project.invocation.plan))
        return refusals.get(guard)

    @property
    def has_changes(self) -> bool:
        commands = {one.invocation.command for one in self._watcher.projects}
        return self._run.exit_code == 2 and commands == {"plan"}

    async def finish(self) -> list[Finding]:
        """Check the plans that the command made."""
        made = [one for one in self._watcher.projects if one.invocation.command == "plan"]
        for project in made if self._run.exit_code in _PLAN_SUCCEEDED else ():
            out = project.invocation.out
            if out and (project.folder / out).exists():
                self._log("plan", digest=_digest(project.folder / out))
                await self._check(project, out)
            elif self._guards:
                why = "its file is gone" if out else "it was not saved with -out"
                self._findings.append(Finding(_UNSEEN.format(project.unit or project.folder, why)))
        await asyncio.gather(*self._checks.values())
        if self._own_file and self._own_file.exists():
            text = "The plan was saved only to be checked, and is deleted. To keep one, use -out."
            self._findings.append(Finding(text))
        return self._findings

    def _note(self, project: Project) -> None:
        if plan := project.invocation.plan:
            self._log("apply", digest=_digest(project.folder / plan))
            self._check(project, plan)

    def _check(self, project: Project, plan: str) -> "asyncio.Task[_Refusals]":
        key = project.folder / plan, _digest(project.folder / plan)
        if key not in self._checks:
            self._checks[key] = asyncio.create_task(self._ask_guards(project, plan))
        return self._checks[key]

    async def _ask_guards(self, project: Project, plan: str) -> _Refusals:
        if not self._guards:
            return {}
        try:
            deletions = await read_state(project.shown(plan), deletions_in, run_tool)
            deletions = [replace(one, address=project.named(one.address)) for one in deletions]
            asked = {guard: _ask(guard, deletions) for guard in self._guards}
        except StateError as error:
            text = (
                f"The plan {plan} cannot be read, so it may destroy what is protected: {error}. "
                f"`{project.tool} show -json` must open it, with its key if it is encrypted."
            )
            asked = {guard: Refuse(text, code=guard.code) for guard in self._guards}
        refusals = {guard: refusal for guard, refusal in asked.items() if refusal}
        for guard, refusal in refusals.items():
            self._tell(guard, refusal, project.invocation.command)
        return refusals

    def _tell(self, guard: Guard, refusal: Refuse, command: str) -> None:
        is_enforced = not guard.observes_only
        self.is_refused |= is_enforced
        mode = "" if is_enforced else " (observe mode, so it is not refused)"
        self._findings.append(Finding(f"{guard.id}{mode}: {refusal.reason}", fails_run=is_enforced))
        addresses = tuple(map(fields.plain, refusal.details.get("addresses", ())))
        self._log(command, rule=guard.id, applied=is_enforced, addresses=addresses)

    def _log(self, command: Any, **facts: Any) -> None:
        self._audit.post(records.Plan(**self._audit.stamp(), **facts, command=command))


def _ask(guard: Guard, deletions: Sequence[Deletion]) -> Refuse | None:
    try:
        return guard.on_plan(deletions)
    except Exception as error:
        return Refuse(f"The guard raised {type(error).__name__} over the plan.", code=guard.code)


def _digest(plan: Path) -> str | None:
    """A plan holds secrets, but also the time of its making and much that cannot be guessed."""
    try:
        with plan.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except OSError:
        return None
