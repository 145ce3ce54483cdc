"""A state that Terraform or OpenTofu keeps on disk, with its lock and backup. All of it blocks."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from armproxy.api import text_at, value_at

_FILE_NAME = "terraform.tfstate"


@dataclass(frozen=True)
class LocalState:
    """A state on disk."""

    path: Path

    @property
    def lock(self) -> Path:
        return self.path.parent / f".{self.path.name}.lock.info"

    @property
    def backup(self) -> Path:
        return self.path.parent / f"{self.path.name}.backup"

    @property
    def written_at(self) -> int | None:
        return _written_at(self.path)

    def is_locked(self) -> bool:
        return os.path.exists(self.lock)

    def has_current_backup(self) -> bool:
        """Whether the apply that holds the lock has saved the state that it began with."""
        locked, saved = _written_at(self.lock), _written_at(self.backup)
        return locked is not None and saved is not None and saved >= locked

    def is_unwritten(self) -> bool:
        """Whether nothing was ever written to it, as against being emptied for the next write."""
        if os.path.exists(self.backup):
            return False
        try:
            status = self.path.stat()
        except OSError as error:
            return isinstance(error, FileNotFoundError) and not self.is_locked()
        # A first apply makes the empty file, and then the lock.
        locked = _written_at(self.lock)
        return status.st_size == 0 and (locked is None or status.st_mtime_ns <= locked)

    def is_in_first_apply(self) -> bool:
        return self.is_locked() and self.is_unwritten()


def local_state_of(folder: Path, environment: Mapping[str, str], flag: str) -> LocalState | None:
    """`flag` is the value of `-state`. None for a remote backend, which ignores that flag."""
    record = _backend_record(folder, environment)
    if text_at(record, "/backend/type") not in ("", "local") or value_at(record, "/state_store"):
        return None
    workspace = workspace_of(folder, environment)
    if workspace == "default":
        path = Path(text_at(record, "/backend/config/path") or _FILE_NAME)
    else:
        workspaces = text_at(record, "/backend/config/workspace_dir") or f"{_FILE_NAME}.d"
        path = Path(workspaces, workspace, _FILE_NAME)
    return LocalState(folder / (flag or path))


def runs_remotely(folder: Path, environment: Mapping[str, str]) -> bool:
    """Whether its plans are made on another machine, as in HCP Terraform."""
    return text_at(_backend_record(folder, environment), "/backend/type") in ("remote", "cloud")


def _backend_record(folder: Path, environment: Mapping[str, str]) -> object:
    """`init` records the backend, with its variables filled in."""
    try:
        return json.loads(_text(_data_folder(folder, environment) / _FILE_NAME))
    except (ValueError, RecursionError):
        return {}


def workspace_of(folder: Path, environment: Mapping[str, str]) -> str:
    chosen = _text(_data_folder(folder, environment) / "environment").strip()
    return environment.get("TF_WORKSPACE") or chosen or "default"


def _data_folder(folder: Path, environment: Mapping[str, str]) -> Path:
    return folder / (environment.get("TF_DATA_DIR") or ".terraform")


def _text(file: Path) -> str:
    with suppress(OSError, ValueError):
        return file.read_text(encoding="utf-8")
    return ""


def _written_at(file: Path) -> int | None:
    with suppress(OSError):
        return file.stat().st_mtime_ns
    return None
