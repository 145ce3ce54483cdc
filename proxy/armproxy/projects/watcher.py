"""Finds the projects that the command works on.

A script can start a tool anywhere, and only the tool's process tells where. So the processes are
looked at while calls come in, which is when the tools are running.
"""

import asyncio
import os
from collections.abc import Callable, Hashable
from dataclasses import replace

from armproxy.api import Run
from armproxy.stacks.discovery import is_tool, running_projects
from armproxy.stacks.project import Project

_SCAN_INTERVAL = 0.25


class Watcher:
    def __init__(self, run: Run) -> None:
        self.listeners: list[Callable[[Project], None]] = []
        """Each gets every project when it is first seen."""
        self._run = run
        self._seen: dict[Hashable, Project] = {}
        self._is_due = False
        self._scanner: asyncio.Task[None] | None = None

    @property
    def projects(self) -> list[Project]:
        """One for each command of a tool, in their order."""
        return list(self._seen.values())

    def note_call(self) -> None:
        self._is_due = not (self._seen and is_tool(self._run.command))
        if self._is_due and (self._scanner is None or self._scanner.done()):
            self._scanner = asyncio.create_task(self._scan())

    def add(self, project: Project) -> Project:
        """Gives the one that stands for it from now on."""
        call = project.invocation
        key = project.folder, project.local, call.command, call.plan, call.out
        if key not in self._seen:
            self._seen[key] = project = self._without_proxy(project)
            self._run.tools.add(project.tool)
            for listener in self.listeners:
                listener(project)
        return self._seen[key]

    def close(self) -> None:
        if self._scanner:
            self._scanner.cancel()

    async def _scan(self) -> None:
        while self._is_due and self._run.command_pid and self._run.exit_code is None:
            self._is_due = False
            for project in await asyncio.to_thread(running_projects, self._run.command_pid):
                self.add(project)
            await asyncio.sleep(_SCAN_INTERVAL)

    def _without_proxy(self, project: Project) -> Project:
        """Its state can be read after the proxy has closed, and so by the user's own route."""
        ours = (self._run.command_environment or {}).items() - os.environ.items()
        environment = dict(project.environment.items() - ours)
        undone = project.environment.keys() - environment.keys()
        environment |= {name: os.environ[name] for name in undone & os.environ.keys()}
        return replace(project, environment=environment)
