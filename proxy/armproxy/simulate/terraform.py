"""A scratch copy of a Terraform or OpenTofu project, with a local state of its own."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from armproxy.config.sources import repository_root
from armproxy.errors import SettingsError
from armproxy.simulate.folder import FILE
from armproxy.simulate.processes import run_step
from armproxy.stacks import hcl_string

MAX_FILES = 50_000
MAX_BYTES = 10**9
_LEFT_OUT = (".git", ".terraform", ".terragrunt-cache", ".venv", "node_modules", "*.tfstate*")
_WITH_VALUE = (
    "var",
    "var-file",
    "target",
    "exclude",
    "replace",
    "parallelism",
    "lock-timeout",
    "filter",
    "test-directory",
)
_SWITCHES = (
    *("auto-approve", "compact-warnings", "concise", "destroy", "detailed-exitcode"),
    *("input", "json", "lock", "no-color", "raw", "refresh", "refresh-only", "verbose"),
)
_COMMANDS, _COMMANDS_ON_A_STATE = ("plan", "apply", "test"), ("destroy", "output", "show")
_SOURCES = (".tf", ".tofu", ".tf.json", ".tofu.json")
# Only a comment that starts its line, since the same marks can stand in a string.
_COMMENT = re.compile(r"^[ \t]*(?:(?:#|//).*|/\*[\s\S]*?\*/)", re.MULTILINE)
_PROVISIONER = re.compile(
    r'(?:^|\{|\*/)\s*(?:provisioner|action_trigger)\b(?!\s*=)|"provisioner"\s*:', re.MULTILINE
)
_EXTERNAL = re.compile(
    r'^\s*data\s+"?external\b|"data"\s*:[\s\S]*"external"\s*:\s*[{[]', re.MULTILINE
)
_NO_INIT = " It downloads nothing, so run `init -backend=false` in the project first."


def prepare(
    program: Sequence[str], scratch: Path, real: Mapping[str, str], *, is_kept: bool
) -> tuple[Path, tuple[str, ...]]:
    """The copy's folder and the command for it. `real` are the user's own variables."""
    tool, *arguments = program
    project = Path.cwd()
    if arguments and arguments[0].startswith("-chdir="):
        project = (project / arguments.pop(0).removeprefix("-chdir=")).resolve()
    _check(arguments, is_kept=is_kept)
    if not any(any(project.glob(name)) for name in ("*.tf", "*.tofu", "*.tf.json", "*.tofu.json")):
        raise SettingsError(f"{project} has no Terraform configuration to simulate.")
    root = repository_root(project)
    if root == project and project.is_relative_to(Path.cwd()):
        root = Path.cwd()
    copy, data = scratch / "copy" / project.relative_to(root), project / _data_folder(real)
    if root.resolve().is_relative_to(scratch.resolve()):
        raise SettingsError(f"The project lies in {scratch}. Give --simulate-in another folder.")
    try:
        # Its place is the same in each run, since a configuration can depend on that.
        if (scratch / "copy").exists():
            shutil.rmtree(scratch / "copy")
        _Copier(scratch).copy(root, scratch / "copy")
        states = scratch / "states" / _name_of(project, scratch)
        _carry_over(data, copy, states, real)
        _override_backend(copy, states)
    except OSError as error:
        raise SettingsError(f"{root} cannot be copied for the simulation: {error}") from None
    providers = data / "providers" if (data / "providers").is_dir() else copy / ".terraform"
    run_step(
        [tool, "init", "-input=false", "-no-color", f"-plugin-dir={providers}"], copy, _NO_INIT
    )
    return copy, (tool, *arguments)


def refuse_programs(copy: Path, command: str) -> None:
    """They would act on the real world in a run that is marked as simulated."""
    kinds = (_EXTERNAL, _PROVISIONER) if command in ("apply", "destroy", "test") else (_EXTERNAL,)
    for file in (file for folder in _modules(copy) for file in sorted(folder.iterdir())):
        if file.name.endswith(_SOURCES) and file.is_file():
            text = _COMMENT.sub("", file.read_text("utf-8-sig", "replace"))
            if any(kind.search(text) for kind in kinds):
                raise SettingsError(
                    f"{os.path.relpath(file, copy)} has a provisioner, an action or an external "
                    "data source, which would run on this machine for real. To allow that, add "
                    "--run-provisioners."
                )


def _modules(copy: Path) -> set[Path]:
    with suppress(FileNotFoundError):
        listed = json.loads((copy / ".terraform/modules/modules.json").read_bytes())["Modules"]
        return {copy} | {copy / one["Dir"] for one in listed if (copy / one["Dir"]).is_dir()}
    return {copy}


def _name_of(project: Path, scratch: Path) -> str:
    """Several projects can share one simulated Azure, each with its own state."""
    try:
        place = Path(os.path.relpath(project, scratch)).as_posix()
    except ValueError:  # It is on another drive.
        place = project.as_posix()
    return hashlib.sha256(os.fsencode(place)).hexdigest()[:12]


def _data_folder(real: Mapping[str, str]) -> str:
    return real.get("TF_DATA_DIR") or ".terraform"


def _check(arguments: Sequence[str], *, is_kept: bool) -> None:
    """Only what is known to name no state passes. A saved plan names its backend."""
    words = iter(arguments)
    command = next(words, None)
    if command not in _COMMANDS + _COMMANDS_ON_A_STATE * is_kept:
        raise SettingsError(
            f"--simulate runs {', '.join(_COMMANDS)}, each time on an empty state. With "
            f"--simulate-in DIR, it also runs {', '.join(_COMMANDS_ON_A_STATE)}."
        )
    for word in words:
        if command == "output" and not word.startswith("-"):
            continue
        name, has_value, _ = word.lstrip("-").partition("=")
        if not word.startswith("-") or name not in _WITH_VALUE + _SWITCHES:
            raise SettingsError(
                f"--simulate does not take `{word.partition('=')[0]}`, because a saved plan or a "
                "named file could reach the real state."
            )
        if name in _WITH_VALUE and not has_value:
            next(words, None)


def _override_backend(copy: Path, states: Path) -> None:
    """The override whose name sorts last wins, and its backend also replaces a cloud block."""
    last = max("~", *os.listdir(copy), key=os.fsencode)
    places = {"path": states / "terraform.tfstate", "workspace_dir": states / "workspaces"}
    lines = "".join(f"    {name} = {hcl_string(str(place))}\n" for name, place in places.items())
    text = f'terraform {{\n  backend "local" {{\n{lines}  }}\n}}\n'
    (copy / f"{last}armproxy_override.tf").write_text(text, "utf-8")
    states.mkdir(parents=True, exist_ok=True)


def _carry_over(data: Path, copy: Path, states: Path, real: Mapping[str, str]) -> None:
    """The modules that init has fetched, and the name of the workspace."""
    (copy / ".terraform").mkdir(parents=True)
    with suppress(FileNotFoundError):
        modules = copy / ".terraform" / "modules"
        shutil.copytree(data / "modules", modules, True, shutil.ignore_patterns(".git"))
    workspace = real.get("TF_WORKSPACE", "")
    with suppress(FileNotFoundError):
        workspace = workspace or (data / "environment").read_text(errors="replace").strip()
    if (workspace := Path(workspace).name) not in ("", "..", "default"):
        (states / "workspaces" / workspace).mkdir(parents=True, exist_ok=True)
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
            if is_special or path == self._scratch or os.path.exists(path / FILE):
                left_out.add(path.name)
            self._files, self._bytes = self._files + 1, self._bytes + path.lstat().st_size
        if self._files > MAX_FILES or self._bytes > MAX_BYTES:
            raise SettingsError(
                f"--simulate copies the repository, up to {MAX_FILES:,} files and 1 GB, and this "
                "one is larger. Copy the project and its modules to a folder of their own."
            )
        return left_out
