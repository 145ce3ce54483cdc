"""The commands that get a tool ready, whose output matters only if they fail."""

import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from armproxy.errors import SettingsError


def run_step(command: Sequence[str], folder: Path, advice: str = "") -> None:
    """Raises SettingsError."""
    try:
        result = subprocess.run(
            [shutil.which(command[0]) or command[0], *command[1:]],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
    except OSError as error:
        raise SettingsError(f"Cannot run {command[0]}: {error.strerror}.") from None
    if result.returncode:
        said = (result.stderr or result.stdout).strip()
        raise SettingsError(f"`{' '.join(command[:2])}` failed in the simulation.{advice}\n{said}")
