"""`armproxy imports`"""

import asyncio
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import click

from armproxy.api import run_tool
from armproxy.audit.records import Start
from armproxy.cli.logs import logs_argument, records_in
from armproxy.cli.output import say
from armproxy.errors import SettingsError
from armproxy.files import temporary_folder
from armproxy.projects.addresses import stored_state
from armproxy.protocol.text import one_line
from armproxy.reports import imports
from armproxy.reports.creations import MAX_KEPT, Creation, Creations
from armproxy.reports.filters import Filters
from armproxy.reports.wording import counted
from armproxy.stacks import StateError, StateFile, read_state
from armproxy.stacks.discovery import folder_project, pulumi_project, units_below
from armproxy.stacks.inventory import Inventory, parse_inventory
from armproxy.stacks.project import Project

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@logs_argument
@click.option(
    "--chdir",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    default=".",
    help="The project's folder, or one above Terragrunt's units. Default: this one.",
)
@click.option(
    "--state",
    "states",
    multiple=True,
    type=_FILE,
    help="A state, in place of the project's. Repeatable.",
)
@click.option("--plan", type=_FILE, help="A saved plan or its JSON, in which to find addresses.")
@click.option(
    "--new-plan/--no-new-plan",
    default=True,
    help="Where an address is not known, run the project's plan to find it. Default: on.",
)
@click.option(
    "--var-file", "var_files", multiple=True, type=_FILE, help="For that plan. Repeatable."
)
@click.option("--label", metavar="NAME", help="Only what the job with this label created.")
@click.option("--stack", metavar="NAME", help="Pulumi's stack. Default: the selected one.")
def command(
    logs: tuple[str, ...],
    chdir: Path,
    states: tuple[Path, ...],
    plan: Path | None,
    new_plan: bool,
    var_files: tuple[Path, ...],
    label: str | None,
    stack: str | None,
) -> None:
    """Print import blocks for what Azure created and the tool's state lacks.

    LOG is an audit log, or - for standard input. Default: armproxy-audit.jsonl.
    It imports nothing and changes no state.
    """
    creations, job = Creations(), Filters(labels=[label.strip()] if label else [])
    for record in records_in(logs):
        if isinstance(record, Start) and record.simulated:
            raise SettingsError("This is the log of a simulation, which created nothing to import.")
        # What another job has deleted since is gone all the same.
        if job.has_label(record) or getattr(record, "method", "") == "DELETE":
            creations.add(record)
    if creations.left_out:
        say(f"Only the last {MAX_KEPT:,} resources that were created are considered.", "warning")
    flags = [f"-var-file={file.resolve()}" for file in var_files]
    flags += [f"-state={states[0].resolve()}"] if len(states) == 1 else []
    folder, standing = chdir.resolve(), creations.standing()
    stacks = [f"--stack={stack}"] if stack else []
    project = folder_project(folder, os.environ, flags) or pulumi_project(
        folder, os.environ, stacks
    )
    for_pulumi = project.tool == "pulumi" if project else any(one.tool for one in standing)
    found: list[imports.Import] = []
    has_units = project is None or any(one.unit for one in standing)
    units = units_below(folder, os.environ, flags) if has_units else []
    for one, own in _by_unit(standing, units) if units else [(project, standing)]:
        some = asyncio.run(_find(own, one, states, plan, new_plan))
        if some and one and len(units) > 1:
            _print([f"\n# In the unit {one_line(one.unit_name or '')}:\n"])
        _print(imports.render(some, for_pulumi=for_pulumi))
        found += some
    noun = "command" if for_pulumi else "block"
    ready = sum(not one.objections for one in found)
    if ready and for_pulumi:
        say(f"Run {counted(ready, noun)}, and then `pulumi up` again.")
    elif ready:
        place = "each in a .tf file in its unit's folder" if units else "in a .tf file"
        say(f"Save {counted(ready, noun)} {place}, and apply again.")
    if len(found) > ready:
        say(f"Commented out, for you to check: {counted(len(found) - ready, noun)}.", "warning")
    if not found:
        say("Nothing to import: the state lacks nothing that these runs created.")


def _print(pieces: Iterable[str]) -> None:
    sys.stdout.buffer.write("".join(pieces).encode())
    sys.stdout.flush()


def _by_unit(
    creations: list[Creation], units: Sequence[Project]
) -> Iterator[tuple[Project | None, list[Creation]]]:
    """What the log ties to no unit is offered to each, and printed only where a plan wants it."""
    for unit in units:
        own = [one for one in creations if one.stack == unit.stack and not one.was_in_state]
        unplaced = [one for one in creations if one.stack is None]
        yield unit, own + [replace(one, was_in_state=True, stack=unit.stack) for one in unplaced]


async def _find(
    creations: list[Creation],
    project: Project | None,
    states: Sequence[Path],
    plan_file: Path | None,
    may_plan: bool,
) -> list[imports.Import]:
    if not creations:
        return []
    state = await _state(project, states)
    stack = project.stack if project else None
    lacking = imports.lacking(creations, state, stack)
    if state is None and lacking:
        if not any(creation.address for creation in creations):
            raise SettingsError("No state was found. Name one with --chdir or --state.")
        say("No state was found here, so this rests on the state at the run's end.", "warning")
    plan = None
    if plan_file:
        plan = await _saved_plan(project, plan_file)
    elif project and may_plan and any(c.was_in_state or not c.address for c in lacking):
        plan = await _new_plan(project)
    return imports.imports_of(lacking, state, plan, stack)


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
