"""One working folder of a tool, and how to get its state and its plan."""

import hashlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from armproxy.stacks.invocation import Invocation, invocation_of
from armproxy.stacks.local_state import LocalState, local_state_of, workspace_of
from armproxy.stacks.sources import Stack, StateCommand, StateFile

UNIT_FILE = "terragrunt.hcl"
_UNIT_CACHE = ".terragrunt-cache"
_PLAN_SECONDS = 1800
_PULUMI_STACK = re.compile(r"--stack(?:=|$)|-[yfjre]*s=?")


@dataclass(frozen=True)
class Project:
    """That of Terraform or OpenTofu. Terragrunt takes the same commands in a unit's folder."""

    tool: str
    program: str
    folder: Path
    environment: Mapping[str, str] = field(repr=False)
    invocation: Invocation
    local: LocalState | None

    @classmethod
    def of(
        cls, tool: str, words: Sequence[str], folder: Path, environment: Mapping[str, str]
    ) -> "Project":
        """The one that the command `words` works on."""
        invocation = invocation_of(words[1:], environment)
        if tool == "pulumi":
            quiet = {**environment, "PULUMI_SKIP_UPDATE_CHECK": "true"}
            flags = tuple(f"--stack={name}" for name in _pulumi_stacks(words[1:]))[-1:]
            return PulumiProject(tool, words[0], folder, quiet, invocation, None, flags)
        if tool == "terragrunt":
            plain = {**environment, "TG_TF_FORWARD_STDOUT": "true", "TG_NON_INTERACTIVE": "true"}
            return cls(tool, words[0], folder, plain, invocation, None)
        local = local_state_of(folder, environment, invocation.state)
        return cls(tool, words[0], folder, environment, invocation, local)

    @property
    def unit(self) -> Path | None:
        """Terragrunt runs the tool in a copy, which lies in a cache below the unit's folder."""
        for place in self.folder.parents:
            if place.name == _UNIT_CACHE:
                return place.parent
        return self.folder if os.path.exists(self.folder / UNIT_FILE) else None

    @property
    def unit_name(self) -> str | None:
        """The unit's folder as seen from the working folder."""
        return Path(os.path.relpath(unit)).as_posix() if (unit := self.unit) else None

    def named(self, address: str) -> str:
        return in_unit(address, self.unit_name)

    @property
    def stack(self) -> str:
        """Tells it from other folders and workspaces, and is the same in every checkout."""
        folder = self.unit or self.folder
        places = (folder, *folder.parents)
        root = next((place for place in places if os.path.exists(place / ".git")), None)
        place = folder.relative_to(root) if root else folder
        name = f"{place.as_posix()} {workspace_of(self.folder, self.environment)}"
        return hashlib.sha256(os.fsencode(name)).hexdigest()[:12]

    def state(self) -> Stack:
        """The state as it is stored now."""
        if self.local and self.invocation.state:
            return Stack(str(self.local.path), (StateFile(self.local.path),), self.local)
        variables, inherited = self.invocation.variables, self.invocation.inherited_variables
        # Older versions have no flags for variables. Newer ones fail when they lack a value.
        ways = [self._command("state", "pull")]
        if variables or inherited:
            ways.append(self._command("state", "pull", *variables, flags=inherited))
        return Stack(f"`{self.tool} state pull` in {self.folder}", tuple(ways), self.local)

    def state_as_applied(self) -> Stack:
        """The state that the command works from, which a saved plan brings with it."""
        stored, plan = self.state(), self.invocation.plan
        if not plan:
            return stored
        # Only OpenTofu can open a plan that it has encrypted.
        shown = [self.shown(plan)] if self.tool == "tofu" else []
        ways = (StateFile(self.folder / plan), *shown, *stored.ways)
        return Stack(f"the saved plan, or {stored.label}", ways, self.local)

    def shown(self, plan: str) -> StateCommand:
        """Prints a saved plan as JSON."""
        if self.tool != "tofu":
            return self._command("show", "-json", plan)
        variables, inherited = self.invocation.variables, self.invocation.inherited_variables
        return self._command("show", "-json", *variables, plan, flags=inherited)

    def planning(self, plan: Path) -> list[StateCommand]:
        """The last of these prints a new plan. None locks, refreshes or changes the state."""
        invocation = self.invocation
        flags = ["-input=false", "-lock=false", "-refresh=false", f"-out={plan}"]
        flags += [f"-state={invocation.state}"] if invocation.state else []
        command = self._command(
            "plan", *flags, *invocation.variables, flags=invocation.inherited_variables
        )
        return [replace(command, seconds=_PLAN_SECONDS), self.shown(str(plan))]

    def _command(self, *words: str, flags: Sequence[str] = ()) -> StateCommand:
        label = f"`{self.tool} {words[0]}` in {self.folder}"
        return StateCommand.of(label, [self.program, *words], self.folder, self.environment, flags)


@dataclass(frozen=True)
class PulumiProject(Project):
    stack_flags: tuple[str, ...] = ()

    def state(self) -> Stack:
        export = self._command("stack", "export", "--non-interactive", *self.stack_flags)
        label = f"`pulumi stack export` in {self.folder}"
        return Stack(label, (replace(export, label=label),))

    def planning(self, plan: Path) -> list[StateCommand]:
        flags = "--json", "--refresh=false", "--non-interactive", *self.stack_flags
        return [replace(self._command("preview", *flags), seconds=_PLAN_SECONDS)]


def in_unit(address: str, unit: str | None) -> str:
    """Many units have the same addresses."""
    return f"{unit}: {address}" if unit and unit != "." else address


def _pulumi_stacks(arguments: Sequence[str]) -> Iterator[str]:
    rest = iter(arguments)
    for argument in rest:
        if flag := _PULUMI_STACK.match(argument):
            yield argument[flag.end() :] or next(rest, "")
