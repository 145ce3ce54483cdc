"""The keys of `[rules.graph-application]`."""

from dataclasses import dataclass
from typing import Literal

from armproxy.stacks import split_command


@dataclass(frozen=True)
class Settings:
    unexplained: Literal["plan", "warn", "keep", "refuse"] = "plan"
    find_state: bool = True
    state_files: tuple[str, ...] = ()
    state_commands: tuple[str, ...] = ()
    without_state: Literal["refuse", "warn"] = "refuse"

    def __post_init__(self) -> None:
        for command in self.state_commands:
            split_command(command)
