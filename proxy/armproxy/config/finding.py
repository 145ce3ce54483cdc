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


def _depth_in_repository() -> int:
    """0 outside a repository, where a folder further up can be anybody's."""
    try:
        here = Path.cwd()
    except OSError:
        return 0
    # In a worktree or a submodule, .git is a file.
    is_root = (os.path.exists(folder / ".git") for folder in (here, *here.parents))
    return next((depth for depth, found in enumerate(is_root) if found), 0)
