"""What the simulator knows of a type.

`types.json` is generated from Azure's definitions and from recordings. `services.toml` has what is
particular to a service, and outranks it.
"""

import tomllib
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from armproxy.simulator.types.samples import over

FILE = Path(__file__).with_name("types.json")
ROLES_FILE = FILE.with_name("roles.json")


class Known(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    statuses: dict[str, int] = {}
    """By method or action, where it is not the usual one. `create` is the first PUT."""
    long_running: list[str] = []
    always_there: bool = False
    """It exists as soon as its parent does, under any name."""
    adds: dict[str, Any] = {}
    """A sample of what Azure adds to its body."""
    lists: dict[str, Any] = {}
    """A sample of each action's reply."""
    children: dict[str, Any] = {}
    """By their relative paths, the bodies of those that Azure makes with it."""
    named: dict[str, Any] = {}
    """What is added to the one of each name. `false` says that it is not there until it is made."""
    listed: list[Any] = []
    """What a listing has before anything is made."""

    def status_of(self, call: str) -> int:
        return self.statuses.get(call, usual_status(call))


def usual_status(call: str) -> int:
    return 201 if call == "create" else 200


@cache
def known(resource_type: str) -> Known:
    """`resource_type` is in lower case."""
    generated = msgspec.json.decode(_generated().get(resource_type, b"{}"))
    return msgspec.convert(over(particulars().get(resource_type, {}), generated), Known)


@cache
def particulars() -> dict[str, Any]:
    found: dict[str, Any] = {}
    for names, table in tomllib.loads(FILE.with_name("services.toml").read_text("utf-8")).items():
        for name in names.lower().split():
            found[name] = over(table, found.get(name, {}))
    return found


def built_in_roles() -> dict[str, str]:
    """Their names, by GUID."""
    return msgspec.json.decode(ROLES_FILE.read_bytes(), type=dict[str, str])


@cache
def _generated() -> dict[str, msgspec.Raw]:
    return msgspec.json.decode(FILE.read_bytes(), type=dict[str, msgspec.Raw])
