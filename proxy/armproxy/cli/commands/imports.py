"""`armproxy imports`"""

import asyncio
import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import click

from armproxy.addressing import stored_state
from armproxy.api import run_tool
from armproxy.audit.records import Start
from armproxy.cli.logs import logs_argument, records_in
from armproxy.cli.output import say
from armproxy.errors import SettingsError
from armproxy.files import temporary_folder
from armproxy.reports import imports
from armproxy.reports.creations import MAX_KEPT, Creation, Creations
from armproxy.reports.wording import counted
from armproxy.stacks import StateError, StateFile, read_state
from armproxy.stacks.discovery import folder_project
from armproxy.stacks.inventory import Inventory, parse_inventory
from armproxy.stacks.project import Project

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@logs_argument
@click.option(
    "--chdir",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    default=".",
    help="The folder of the Terraform or OpenTofu project. Default: this one.",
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
def command(
    logs: tuple[str, ...],
    chdir: Path,
    states: tuple[Path, ...],
    plan: Path | None,
    new_plan: bool,
    var_files: tuple[Path, ...],
) -> None:
    """Print import blocks for what Azure created and Terraform's state lacks.

    LOG is an audit log, or - for standard input. Default: armproxy-audit.jsonl.
    It imports nothing and changes no state.
    """
    creations = Creations()
    for record in records_in(logs):
        if isinstance(record, Start) and record.simulated:
            raise SettingsError("This is the log of a simulation, which created nothing to import.")
        creations.add(record)
    if creations.left_out:
        say(f"Only the last {MAX_KEPT:,} resources that were created are considered.", "warning")
    flags = [f"-var-file={file.resolve()}" for file in var_files]
    flags += [f"-state={states[0].resolve()}"] if len(states) == 1 else []
    project = folder_project(chdir.resolve(), os.environ, flags)
    found = asyncio.run(_find(creations.standing(), project, states, plan, new_plan))
    sys.stdout.buffer.write("".join(imports.render(found)).encode())
    sys.stdout.flush()
    ready = sum(not one.objections for one in found)
    if ready:
        say(f"Save {counted(ready, 'block')} in a .tf file, and apply again.")
    if len(found) > ready:
        say(f"Commented out, for you to check: {counted(len(found) - ready, 'block')}.", "warning")
    if not found:
        say("Nothing to import: the state lacks nothing that these runs created.")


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
    say(f"Running `{project.tool} plan` to find the addresses. It changes nothing.")
    # A plan holds secrets, and only its owner can open this folder.
    with temporary_folder() as folder:
        try:
            await project.planning(folder / "plan").output(run_tool)
            plan = await _shown(project, folder / "plan")
            # What rests on something that is not in the state cannot have been created.
            return replace(plan, planned=[one for one in plan.planned if one.is_placed])
        except StateError as error:
            say(f"The plan failed: {error}. Save one yourself, and name it with --plan.", "warning")
    return None


async def _shown(project: Project, plan: Path) -> Inventory:
    return await read_state(project.shown(str(Path.cwd() / plan)), parse_inventory, run_tool)
