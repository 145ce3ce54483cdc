"""A scratch copy of a Terraform or OpenTofu project, with an empty local state."""

import os
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from armproxy.cli.simulation.steps import run_step
from armproxy.config.finding import repository_root
from armproxy.errors import SettingsError

MAX_FILES = 50_000
MAX_BYTES = 10**9
_LEFT_OUT = (".git", ".terraform", ".terragrunt-cache", ".venv", "node_modules", "*.tfstate*")
_WITH_VALUE = ("var", "var-file", "target", "exclude", "replace", "parallelism", "lock-timeout")
_SWITCHES = (
    *("auto-approve", "compact-warnings", "concise", "destroy", "detailed-exitcode"),
    *("input", "json", "lock", "no-color", "refresh"),
)
_NO_INIT = " It downloads nothing, so run `init -backend=false` in the project first."


def prepare(
    program: Sequence[str], scratch: Path, real: Mapping[str, str]
) -> tuple[Path, tuple[str, ...]]:
    """The copy's folder and the command for it. `real` are the user's own variables."""
    tool, *arguments = program
    project = Path.cwd()
    if arguments and arguments[0].startswith("-chdir="):
        project = (project / arguments.pop(0).removeprefix("-chdir=")).resolve()
    _check(arguments)
    if not any(any(project.glob(name)) for name in ("*.tf", "*.tofu", "*.tf.json", "*.tofu.json")):
        raise SettingsError(f"{project} has no Terraform configuration to simulate.")
    root = repository_root(project)
    if root == project and project.is_relative_to(Path.cwd()):
        root = Path.cwd()
    copy, data = scratch / "copy" / project.relative_to(root), project / _data_folder(real)
    try:
        _Copier(scratch).copy(root, scratch / "copy")
        _carry_over(data, copy, real)
        _override_backend(copy)
    except OSError as error:
        raise SettingsError(f"{root} cannot be copied for the simulation: {error}") from None
    providers = data / "providers" if (data / "providers").is_dir() else copy / ".terraform"
    run_step(
        [tool, "init", "-input=false", "-no-color", f"-plugin-dir={providers}"], copy, _NO_INIT
    )
    return copy, (tool, *arguments)


def _data_folder(real: Mapping[str, str]) -> str:
    return real.get("TF_DATA_DIR") or ".terraform"


def _check(arguments: Sequence[str]) -> None:
    """Only what is known to name no state passes. A saved plan names its backend."""
    words = iter(arguments)
    if next(words, None) not in ("plan", "apply"):
        raise SettingsError("--simulate runs `plan` or `apply`, each time on an empty state.")
    for word in words:
        name, has_value, _ = word.lstrip("-").partition("=")
        if not word.startswith("-") or name not in _WITH_VALUE + _SWITCHES:
            raise SettingsError(
                f"--simulate does not take `{word.partition('=')[0]}`, because a saved plan or a "
                "named file could reach the real state."
            )
        if name in _WITH_VALUE and not has_value:
            next(words, None)


def _override_backend(copy: Path) -> None:
    """The override whose name sorts last wins, and its backend also replaces a cloud block."""
    last = max("~", *os.listdir(copy), key=os.fsencode)
    (copy / f"{last}armproxy_override.tf").write_text('terraform {\n  backend "local" {}\n}\n')


def _carry_over(data: Path, copy: Path, real: Mapping[str, str]) -> None:
    """The modules that init has fetched, and the name of the workspace."""
    (copy / ".terraform").mkdir(parents=True)
    with suppress(FileNotFoundError):
        modules = copy / ".terraform" / "modules"
        shutil.copytree(data / "modules", modules, True, shutil.ignore_patterns(".git"))
    workspace = real.get("TF_WORKSPACE", "")
    with suppress(FileNotFoundError):
        workspace = workspace or (data / "environment").read_text(errors="replace").strip()
    if (workspace := Path(workspace).name) not in ("", "..", "default"):
        (copy / "terraform.tfstate.d" / workspace).mkdir(parents=True)
        os.environ["TF_WORKSPACE"] = workspace


class _Copier:
    """The whole repository is copied, since a module's source can be any folder of it."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch.resolve()
        self._files = self._bytes = 0

    def copy(self, root: Path, target: Path) -> None:
        shutil.copytree(root, target, symlinks=True, ignore=self._left_out)

    def _left_out(self, folder: str, names: list[str]) -> set[str]:
        left_out = shutil.ignore_patterns(*_LEFT_OUT)(folder, names)
        for path in (Path(folder, name) for name in names if name not in left_out):
            is_special = not (path.is_symlink() or path.is_dir() or path.is_file())
            if is_special or path == self._scratch:
                left_out.add(path.name)
            self._files, self._bytes = self._files + 1, self._bytes + path.lstat().st_size
        if self._files > MAX_FILES or self._bytes > MAX_BYTES:
            raise SettingsError(
                f"--simulate copies the repository, up to {MAX_FILES:,} files and 1 GB, and this "
                "one is larger. Copy the project and its modules to a folder of their own."
            )
        return left_out
