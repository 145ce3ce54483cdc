"""Finds the settings file that nobody named."""

import os
from pathlib import Path

DEFAULT_FILE = Path("armproxy.toml")


def found_file() -> Path | None:
    """The nearest one up to the repository's root, as a path from the working folder."""
    for depth in range(_depth_in_repository() + 1):
        if os.path.isfile(file := Path(*[os.pardir] * depth, DEFAULT_FILE)):
            return file
    return None


def repository_root(here: Path) -> Path:
    """Outside a repository it is the folder itself, since one further up can be anybody's."""
    # In a worktree or a submodule, .git is a file.
    return next((up for up in (here, *here.parents) if os.path.exists(up / ".git")), here)


def _depth_in_repository() -> int:
    try:
        here = Path.cwd()
    except OSError:
        return 0
    return len(here.relative_to(repository_root(here)).parts)
