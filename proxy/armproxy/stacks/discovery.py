"""Finds the state that belongs to a call or a folder. It all blocks, so call it in a thread."""

import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from armproxy.stacks.invocation import invocation_of
from armproxy.stacks.local_state import LocalState, local_state_of
from armproxy.stacks.project import Project
from armproxy.stacks.sources import Source, Stack, StateCommand, StateFile

if TYPE_CHECKING:
    import psutil

# Wrappers and version managers give the real program a name such as terraform-bin or tofu_1.9.0.
_TOOL = re.compile(r"(terraform|tofu|pulumi)(?:-bin|[-_]?v?\d[\w.-]*)?(?:\.exe)?", re.IGNORECASE)
_PULUMI_STACK = re.compile(r"--stack(?:=|$)|-[yfjre]*s=?")
_WORKS = {"apply", "destroy", "import", "plan", "refresh"}
_TERRAFORM_FILES = (".terraform", "*.tf", "*.tf.json", "*.tofu")


def sender_source(command_pid: int, client_address: tuple[str, int]) -> Source | None:
    """The state of the tool whose provider holds the client's end of a connection."""
    import psutil

    with suppress(psutil.Error, OSError):
        command = psutil.Process(command_pid)
        family = {process.pid: process for process in [command, *command.children(recursive=True)]}
        process = next((p for p in family.values() if _holds(p, client_address[:2])), None)
        while process:
            if tool := _TOOL.fullmatch(Path(process.exe()).name):
                # -chdir and Pulumi's --cwd have already moved the process to their folder.
                words = [process.exe(), *process.cmdline()[1:]]
                stack = _stack(tool[1].lower(), words, Path(process.cwd()), process.environ())
                return replace(stack, is_senders=True)
            process = family.get(process.ppid())
    return None


def folder_sources(folder: Path, environment: Mapping[str, str]) -> list[Source]:
    """The state of each tool that has a project in `folder` and is installed."""
    sources: list[Source] = []
    if project := folder_project(folder, environment):
        # While a first apply runs here, the lack of a state is no sign of a wrong folder.
        is_first = bool(project.local and project.local.is_in_first_apply())
        sources.append(replace(project.state_as_applied(), is_senders=is_first))
    if any(folder.glob("Pulumi.y*ml")) and shutil.which("pulumi", path=environment.get("PATH")):
        sources.append(_stack("pulumi", ["pulumi"], folder, environment))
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


def running_projects(command_pid: int) -> list[Project]:
    """Those that the command, or a process below it, is working on now."""
    import psutil

    projects = []
    with suppress(psutil.Error, OSError):
        command = psutil.Process(command_pid)
        for process in [command, *command.children(recursive=True)]:
            with suppress(psutil.Error, OSError):
                tool, words = _TOOL.fullmatch(Path(process.exe()).name), process.cmdline()[1:]
                if tool and tool[1].lower() != "pulumi" and _WORKS & set(words):
                    place = Path(process.cwd()), process.environ()
                    projects.append(Project.of(tool[1].lower(), [process.exe(), *words], *place))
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


def _stack(tool: str, words: Sequence[str], folder: Path, environment: Mapping[str, str]) -> Stack:
    """How to read the state that the command `words` is working on."""
    program, *arguments = words
    if tool == "pulumi":
        stack = [f"--stack={name}" for name in _pulumi_stacks(arguments)][-1:]
        export = [program, "stack", "export", "--non-interactive", *stack]
        quiet = {**environment, "PULUMI_SKIP_UPDATE_CHECK": "true"}
        label = f"`pulumi stack export` in {folder}"
        return Stack(label, (StateCommand.of(label, export, folder, quiet),))
    return Project.of(tool, words, folder, environment).state_as_applied()


def _pulumi_stacks(arguments: Sequence[str]) -> Iterator[str]:
    rest = iter(arguments)
    for argument in rest:
        if flag := _PULUMI_STACK.match(argument):
            yield argument[flag.end() :] or next(rest, "")


def _uses_tofu(folder: Path) -> bool:
    with suppress(OSError):
        return b"tofu init" in (folder / ".terraform.lock.hcl").read_bytes()
    return False
