"""Compares what a log shows to be created with each project's state, and finds its address.

The log's own addresses come first. A new plan is the last resort, since it needs credentials and
runs the user's providers.
"""

import asyncio
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from armproxy.api import run_tool
from armproxy.audit.records import AnyRecord, Start
from armproxy.errors import SettingsError
from armproxy.files import temporary_folder
from armproxy.imports import blocks
from armproxy.imports.creations import MAX_KEPT, Creation, Creations
from armproxy.output import say
from armproxy.reports.filters import Filters
from armproxy.stacks import StateError, StateFile, read_state
from armproxy.stacks.discovery import folder_project, pulumi_project, units_below
from armproxy.stacks.inventory import Inventory, parse_inventory, stored_state
from armproxy.stacks.project import Project


@dataclass(frozen=True)
class Asked:
    """The command's flags."""

    chdir: Path
    states: Sequence[Path]
    plan: Path | None
    new_plan: bool
    var_files: Sequence[Path]
    stack: str | None


class Found(NamedTuple):
    imports: list[blocks.Import]
    is_for_pulumi: bool
    unit: str | None = None


def creations_in(log: Iterable[AnyRecord], label: str | None) -> list[Creation]:
    """Raises SettingsError."""
    creations, job = Creations(), Filters(labels=[label.strip()] if label else [])
    for record in log:
        if isinstance(record, Start) and record.simulated:
            raise SettingsError("This is the log of a simulation, which created nothing to import.")
        # What another job has deleted since is gone all the same.
        if job.has_label(record) or getattr(record, "method", "") == "DELETE":
            creations.add(record)
    if creations.left_out:
        say(f"Only the last {MAX_KEPT:,} resources that were created are considered.", "warning")
    return creations.standing()


def find(creations: list[Creation], asked: Asked) -> Iterator[Found]:
    """For the project, or for each of Terragrunt's units. Raises SettingsError."""
    folder = asked.chdir.resolve()
    flags = [f"-var-file={file.resolve()}" for file in asked.var_files]
    flags += [f"-state={asked.states[0].resolve()}"] if len(asked.states) == 1 else []
    stacks = [f"--stack={asked.stack}"] if asked.stack else []
    project = folder_project(folder, os.environ, flags)
    project = project or pulumi_project(folder, os.environ, stacks)
    may_have_units = project is None or any(one.unit for one in creations)
    if units := units_below(folder, os.environ, flags) if may_have_units else []:
        for unit, own in _by_unit(creations, units):
            yield Found(asyncio.run(_find(own, unit, asked)), False, unit.unit_name)
        return
    is_for_pulumi = project.tool == "pulumi" if project else any(one.tool for one in creations)
    yield Found(asyncio.run(_find(creations, project, asked)), is_for_pulumi)


def _by_unit(
    creations: list[Creation], units: Sequence[Project]
) -> Iterator[tuple[Project, list[Creation]]]:
    """What the log ties to no unit is offered to each, and printed only where a plan wants it."""
    for unit in units:
        own = [one for one in creations if one.stack == unit.stack and not one.was_in_state]
        unplaced = [one for one in creations if one.stack is None]
        yield unit, own + [replace(one, was_in_state=True, stack=unit.stack) for one in unplaced]


async def _find(
    creations: list[Creation], project: Project | None, asked: Asked
) -> list[blocks.Import]:
    if not creations:
        return []
    state = await _state(project, asked.states)
    stack = project.stack if project else None
    lacking = blocks.lacking(creations, state, stack)
    if state is None and lacking:
        if not any(creation.address for creation in creations):
            raise SettingsError("No state was found. Name one with --chdir or --state.")
        say("No state was found here, so this rests on the state at the run's end.", "warning")
    plan = None
    lacks_address = any(one.was_in_state or not one.address for one in lacking)
    if asked.plan:
        plan = await _saved_plan(project, asked.plan)
    elif project and asked.new_plan and lacks_address:
        plan = await _new_plan(project)
    return blocks.imports_of(lacking, state, plan, stack)


async def _state(project: Project | None, files: Sequence[Path]) -> Inventory | None:
    if files:
        return Inventory.of([await _read_file(file) for file in files])
    try:
        return await stored_state(project) if project else None
    except StateError as error:
        raise SettingsError(f"The state cannot be read: {error}. Name one with --state.") from None


async def _read_file(file: Path) -> Inventory:
    try:
        return await read_state(StateFile(file), parse_inventory, run_tool)
    except StateError as error:
        raise SettingsError(f"{file}: {error}.") from None


async def _saved_plan(project: Project | None, file: Path) -> Inventory:
    try:
        return await _read_file(file)
    except SettingsError:
        if project is None:
            raise
    try:
        return await _shown(project, file)
    except StateError as error:
        raise SettingsError(f"{file}: it is no plan in JSON, and {error}.") from None


async def _new_plan(project: Project) -> Inventory | None:
    verb = "preview" if project.tool == "pulumi" else "plan"
    say(f"Running `{project.tool} {verb}` to find the addresses. It changes nothing.")
    # A plan holds secrets, and only its owner can open this folder.
    with temporary_folder() as folder:
        try:
            *first, last = project.planning(folder / "plan")
            for step in first:
                await step.output(run_tool)
            plan = await read_state(last, parse_inventory, run_tool)
            # What rests on something that is not in the state cannot have been created.
            return replace(plan, planned=[one for one in plan.planned if one.is_placed])
        except StateError as error:
            say(f"The plan failed: {error}. Save one yourself, and name it with --plan.", "warning")
    return None


async def _shown(project: Project, plan: Path) -> Inventory:
    return await read_state(project.shown(str(Path.cwd() / plan)), parse_inventory, run_tool)
