"""Finds the state that belongs to a call or a folder. It all blocks, so call it in a thread.

The tool's own process has the folder, the flags and the variables that decide which state it uses.
Asking that process needs no set-up, also under make or Terragrunt.
"""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from armproxy.stacks.invocation import invocation_of
from armproxy.stacks.local_state import LocalState, local_state_of
from armproxy.stacks.project import UNIT_FILE, Project
from armproxy.stacks.sources import Source, StateFile

if TYPE_CHECKING:
    import psutil

# Wrappers and version managers give the real program a name such as terraform-bin or tofu_1.9.0.
_TOOL = re.compile(r"(terraform|tofu|pulumi)(?:-bin|[-_]?v?\d[\w.-]*)?(?:\.exe)?", re.IGNORECASE)
_WORKS = {"apply", "destroy", "import", "plan", "refresh", "preview", "up", "update"}
_TERRAFORM_FILES = (".terraform", "*.tf", "*.tf.json", "*.tofu")


def sender_project(command_pid: int, client_address: tuple[str, int]) -> Project | None:
    """That of the tool whose provider holds the client's end of a connection."""
    import psutil

    with suppress(psutil.Error, OSError):
        command = psutil.Process(command_pid)
        family = {process.pid: process for process in [command, *command.children(recursive=True)]}
        process = next((p for p in family.values() if _holds(p, client_address[:2])), None)
        while process:
            if project := _project_of(process):
                return project
            process = family.get(process.ppid())
    return None


def sender_source(command_pid: int, client_address: tuple[str, int]) -> Source | None:
    """The state of that tool."""
    project = sender_project(command_pid, client_address)
    return replace(project.state_as_applied(), is_senders=True) if project else None


def folder_sources(folder: Path, environment: Mapping[str, str]) -> list[Source]:
    """The state of each tool that has a project in `folder` and is installed."""
    sources: list[Source] = []
    if project := folder_project(folder, environment):
        # While a first apply runs here, the lack of a state is no sign of a wrong folder.
        is_first = bool(project.local and project.local.is_in_first_apply())
        sources.append(replace(project.state_as_applied(), is_senders=is_first))
    if project := pulumi_project(folder, environment):
        sources.append(project.state())
    return sources


def folder_project(
    folder: Path, environment: Mapping[str, str], flags: Sequence[str] = ()
) -> Project | None:
    """None unless the folder has a Terraform or OpenTofu project whose tool is installed."""
    if any(any(folder.glob(pattern)) for pattern in _TERRAFORM_FILES):
        for tool in ["tofu", "terraform"] if _uses_tofu(folder) else ["terraform", "tofu"]:
            if shutil.which(tool, path=environment.get("PATH")):
                return Project.of(tool, [tool, "apply", *flags], folder, environment)
    return None


def pulumi_project(
    folder: Path, environment: Mapping[str, str], flags: Sequence[str] = ()
) -> Project | None:
    is_there = any(folder.glob("Pulumi.y*ml"))
    is_installed = is_there and shutil.which("pulumi", path=environment.get("PATH"))
    return Project.of("pulumi", ["pulumi", *flags], folder, environment) if is_installed else None


def units_below(
    folder: Path, environment: Mapping[str, str], flags: Sequence[str]
) -> list[Project]:
    """Terragrunt's, which it reads with their own inputs and backends."""
    units = []
    is_installed = shutil.which("terragrunt", path=environment.get("PATH"))
    for place, below, names in os.walk(folder) if is_installed else ():
        below[:] = sorted(name for name in below if not name.startswith(".") or "-stack" in name)
        if UNIT_FILE in names:
            words = ["terragrunt", "apply", *flags]
            units.append(Project.of("terragrunt", words, Path(place), environment))
    # A file with others below it is the root that they include.
    roots = {parent for unit in units for parent in unit.folder.parents}
    return [unit for unit in units if unit.folder not in roots]


def command_project(command: Sequence[str], environment: Mapping[str, str]) -> Project | None:
    """That of a command which is yet to start, if it is one run of a tool."""
    if not (tool := command and _TOOL.fullmatch(Path(command[0]).name)):
        return None
    folder = (Path.cwd() / invocation_of(command[1:], environment).chdir).resolve()
    program = os.path.abspath(shutil.which(command[0]) or command[0])
    return Project.of(tool[1].lower(), [program, *command[1:]], folder, environment)


def running_projects(command_pid: int) -> list[Project]:
    """Those that the command, or a process below it, is working on now."""
    import psutil

    projects = []
    with suppress(psutil.Error, OSError):
        command = psutil.Process(command_pid)
        for process in [command, *command.children(recursive=True)]:
            with suppress(psutil.Error, OSError):
                project = _project_of(process)
                if project and _WORKS.intersection(process.cmdline()):
                    projects.append(project)
    return projects


def is_tool(command: Sequence[str]) -> bool:
    """Whether the command is one run of a tool, and not a script that could make several."""
    return bool(command and _TOOL.fullmatch(Path(command[0]).name))


def local_state_ahead(command: Sequence[str], environment: Mapping[str, str]) -> LocalState | None:
    """The one that a command will lock, as far as can be told before it starts."""
    invocation = invocation_of(command[1:] if is_tool(command) else ["apply"], environment)
    return local_state_of((Path.cwd() / invocation.chdir).resolve(), environment, invocation.state)


def locks(source: Source) -> list[Path]:
    """That of the apply which is writing its local state now, if one is."""
    return [source.local.lock] if source.local and source.local.is_locked() else []


def backups(sources: Sequence[Source]) -> list[Source]:
    """Local states as they were when the applies that now hold their locks began."""
    states = {source.local for source in sources if source.local}
    return [StateFile(state.backup) for state in states if state.has_current_backup()]


def _holds(process: "psutil.Process", address: tuple[str, int]) -> bool:
    import psutil

    try:
        return any(tuple(found.laddr) == address for found in process.net_connections("tcp"))
    except (psutil.Error, OSError):
        return False


def _project_of(process: "psutil.Process") -> Project | None:
    if not (tool := _TOOL.fullmatch(Path(process.exe()).name)):
        return None
    # -chdir and Pulumi's --cwd have already moved the process to their folder.
    words = [process.exe(), *process.cmdline()[1:]]
    return Project.of(tool[1].lower(), words, Path(process.cwd()), process.environ())


def _uses_tofu(folder: Path) -> bool:
    with suppress(OSError):
        return b"tofu init" in (folder / ".terraform.lock.hcl").read_bytes()
    return False
