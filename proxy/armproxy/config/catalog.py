"""Finds rule classes, and builds the enabled ones with their settings."""

import dataclasses
import hashlib
import os
import re
import sys
import traceback
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

from armproxy.api import Rule
from armproxy.config.conversion import convert
from armproxy.engine.contract import check_shape
from armproxy.errors import SettingsError, unknown

ENTRY_POINT_GROUP = "armproxy.rules"
_RULE_ID = re.compile(r"[a-z0-9]+(?:[-_.][a-z0-9]+)*")
_SWITCHES = ("enabled", "mode")
# The engine records under the first, and the others are commands of `armproxy rules`.
_RESERVED_IDS = ("engine", "schema", "show", "try")


@dataclass(frozen=True)
class Switches:
    """The keys that every `[rules.ID]` has."""

    enabled: bool | None = None
    mode: Literal["enforce", "observe"] | None = None
    """This rule's own mode. Without it, the run's mode holds."""


@dataclass
class Catalog:
    classes: dict[str, type[Rule]] = field(default_factory=dict)
    broken: dict[str, BaseException] = field(default_factory=dict)
    """Installed rules that could not be imported. They are recorded and skipped."""

    @classmethod
    def installed(cls) -> "Catalog":
        catalog = cls()
        for entry in entry_points(group=ENTRY_POINT_GROUP):
            try:
                kind = entry.load()
                _check_shape(kind, entry.value)
            except (Exception, SystemExit) as error:
                catalog.broken[entry.name] = error
            else:
                catalog.add(kind, entry.value)
        return catalog

    def add(self, kind: type[Rule], origin: str) -> None:
        _check_shape(kind, origin)
        if self.classes.setdefault(kind.id, kind) is not kind:
            raise SettingsError(f"{origin}: another rule already has the ID {kind.id!r}.")

    def add_file(self, path: Path) -> None:
        """Add the rules that a Python file defines. The user has named the file."""
        module = _run_file(path)
        name = module.__name__
        kinds = [
            kind
            for kind in vars(module).values()
            if isinstance(kind, type) and issubclass(kind, Rule) and kind.__module__ == name
        ]
        if not (named := [kind for kind in kinds if hasattr(kind, "id")]):
            raise SettingsError(f"{path}: it defines no subclass of armproxy.Rule with an id.")
        for kind in named:
            self.add(kind, str(path))

    def build(
        self,
        tables: Mapping[str, Mapping[str, Any]],
        source: str,
        mode: str = "enforce",
        fixed_modes: Mapping[str, str] | None = None,
    ) -> list[Rule]:
        """The enabled rules. The settings of disabled ones are checked too.

        A rule's own `mode` outranks the run's, and `fixed_modes` outranks both.
        """
        for rule_id in sorted(tables.keys() - self.classes.keys() - self.broken.keys()):
            raise unknown("rule", rule_id, self.classes, f"{source}: rules")
        rules = []
        for rule_id, kind in self.classes.items():
            table, key = dict(tables.get(rule_id, {})), f"rules.{rule_id}"
            own = {name: table.pop(name) for name in _SWITCHES if name in table}
            switches = convert(own, Switches, source, key)
            enabled = kind.enabled_by_default if switches.enabled is None else switches.enabled
            valid = {*_SWITCHES, *setting_names(kind)}
            for name in table.keys() - valid:
                raise unknown("key", name, valid, f"{source}: {key}")
            settings = convert(table, kind.settings_type, source, key)
            if not enabled:
                continue
            try:
                rules.append(rule := kind(settings))
            except Exception as error:
                raise SettingsError(f"{source}: {key}: {error}") from None
            own_mode = (fixed_modes or {}).get(rule_id) or switches.mode
            if own_mode or mode == "observe":
                rule.observes_only = (own_mode or mode) == "observe"
        for rule in rules:
            check_shape(rule, source)
        return rules


def _run_file(path: Path) -> ModuleType:
    """An import would prefer bytecode in `__pycache__`, which is not what the user has read."""
    if path.suffix.lower() != ".py":
        raise SettingsError(f"{path}: a rule file's name must end in .py.")
    try:
        source = path.read_bytes()
    except OSError as error:
        raise SettingsError(f"{path}: {error.strerror}.") from None
    # One name for each file, so that a reload leaves nothing behind.
    name = f"armproxy_rule_file_{hashlib.sha256(os.fsencode(path.absolute())).hexdigest()[:16]}"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path.absolute())
    try:
        exec(compile(source, module.__file__, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == module.__file__]
        place = "".join(lines[-1:])
        raise SettingsError(f"{path}{place}: {type(error).__name__}: {error}") from None
    return module


def is_built_in(kind: type[Rule]) -> bool:
    return kind.__module__.startswith("armproxy_rules.")


def setting_names(kind: type[Rule]) -> Iterable[str]:
    return (setting.name for setting in dataclasses.fields(kind.settings_type))


def _check_shape(kind: Any, origin: str) -> None:
    if not (isinstance(kind, type) and issubclass(kind, Rule)):
        raise SettingsError(f"{origin}: it is not a subclass of armproxy.Rule.")
    if not (isinstance(getattr(kind, "id", None), str) and _RULE_ID.fullmatch(kind.id)):
        raise SettingsError(f"{origin}: a rule needs an id in lower case, such as 'no-zones'.")
    if kind.id in _RESERVED_IDS:
        raise SettingsError(f"{origin}: the id {kind.id!r} is reserved.")
    if not dataclasses.is_dataclass(kind.settings_type):
        raise SettingsError(f"{origin}: settings_type must be a dataclass.")
    for name in set(setting_names(kind)).intersection(_SWITCHES):
        raise SettingsError(f"{origin}: every rule has the setting {name!r}. Rename your own.")
    check_shape(kind, origin)
