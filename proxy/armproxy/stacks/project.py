"""One working folder of Terraform or OpenTofu, and how to get its state and its plan."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from armproxy.stacks.invocation import Invocation, invocation_of
from armproxy.stacks.local_state import LocalState, local_state_of, workspace_of
from armproxy.stacks.sources import Stack, StateCommand, StateFile

_PLAN_SECONDS = 1800


@dataclass(frozen=True)
class Project:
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
        local = local_state_of(folder, environment, invocation.state)
        return cls(tool, words[0], folder, environment, invocation, local)

    @property
    def stack(self) -> str:
        """Tells it from other folders and workspaces, and is the same in every checkout."""
        places = (self.folder, *self.folder.parents)
        root = next((place for place in places if os.path.exists(place / ".git")), None)
        place = self.folder.relative_to(root) if root else self.folder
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

    def planning(self, plan: Path) -> StateCommand:
        """Saves a new plan. It neither locks nor refreshes the state, and changes nothing."""
        invocation = self.invocation
        flags = ["-input=false", "-lock=false", "-refresh=false", f"-out={plan}"]
        flags += [f"-state={invocation.state}"] if invocation.state else []
        command = self._command(
            "plan", *flags, *invocation.variables, flags=invocation.inherited_variables
        )
        return replace(command, seconds=_PLAN_SECONDS)

    def _command(self, *words: str, flags: Sequence[str] = ()) -> StateCommand:
        label = f"`{self.tool} {words[0]}` in {self.folder}"
        return StateCommand.of(label, [self.program, *words], self.folder, self.environment, flags)
