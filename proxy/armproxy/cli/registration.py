"""Keeps azurerm from registering providers in a read-only run. It does so even for a plan."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from armproxy.stacks.discovery import is_tool
from armproxy.stacks.invocation import invocation_of

_VARIABLE = "ARM_RESOURCE_PROVIDER_REGISTRATIONS"
_OLD_VARIABLE = "ARM_SKIP_PROVIDER_REGISTRATION"
_OLD_ARGUMENT = re.compile(
    rb'^[^#/\n]*skip_provider_registration"?\s*[=:]\s*+(?!"?false)', re.MULTILINE
)
_SOURCES = (".tf", ".tofu", ".tf.json", ".hcl")
_MAX_FOLDERS = 2000


def without_registration(command: Sequence[str], environment: Mapping[str, str]) -> dict[str, str]:
    """The variable to add, if any. azurerm stops when it has both this and the older switch."""
    skips_already = environment.get(_OLD_VARIABLE, "").lower() in ("1", "t", "true")
    if environment.get(_VARIABLE) or skips_already:
        return {}
    chdir = invocation_of(command[1:], environment).chdir if is_tool(command) else ""
    has_old_argument = any(map(_OLD_ARGUMENT.search, _sources(Path.cwd() / chdir)))
    return {} if has_old_argument else {_VARIABLE: "none"}


def _sources(root: Path) -> Iterator[bytes]:
    """A script can run Terraform in any folder below its own."""
    for folder, below, names in islice(os.walk(root), _MAX_FOLDERS):
        below[:] = [name for name in below if not name.startswith(".")]
        for name in names:
            if name.endswith(_SOURCES):
                with suppress(OSError):
                    yield Path(folder, name).read_bytes()
