"""Turns `read_only`, `protect` and the modes into the tables of the rules that they stand for.

A file can add to the guards that flags and variables ask for, and can never weaken them.
"""

from collections.abc import Mapping
from typing import Any

from armproxy.config.catalog import Catalog, is_built_in
from armproxy.config.settings import Settings
from armproxy.errors import SettingsError, unknown

Tables = dict[str, dict[str, Any]]

_READ_ONLY, _PROTECT = "read-only", "protect"


def with_guards(
    tables: Tables, catalog: Catalog, file: Settings, given: Mapping[str, Any], source: str
) -> Tables:
    """`given` is what flags and variables set."""
    tables = dict(tables)
    if given.get("read_only", file.read_only):
        _require(catalog, _READ_ONLY)
        tables[_READ_ONLY] = tables.get(_READ_ONLY, {}) | {"enabled": True}
    table = tables.get(_PROTECT, {})
    own = table.get("patterns", [])
    if patterns := [*given.get("protect", ()), *file.protect]:
        _require(catalog, _PROTECT)
        if not isinstance(own, list):
            raise SettingsError(f"{source}: rules.{_PROTECT}.patterns: Expected array.")
        tables[_PROTECT] = table | {"enabled": True, "patterns": [*patterns, *own]}
    elif own:
        tables[_PROTECT] = {"enabled": True} | table
    for rule_id in catalog.broken.keys() & {_READ_ONLY, _PROTECT}:
        if tables.get(rule_id, {}).get("enabled"):
            _require(catalog, rule_id)
    return tables


def _require(catalog: Catalog, rule_id: str) -> None:
    """Any other rule that cannot be imported is skipped, but a run must not go on unguarded."""
    if rule_id not in catalog.classes:
        raise SettingsError(f"The guard {rule_id} does not load. Install armproxy again.")
    if not is_built_in(catalog.classes[rule_id]):
        raise SettingsError(f"A rule of yours has the ID of the guard {rule_id}. Rename it.")


def fixed_modes(catalog: Catalog, given: Mapping[str, Any]) -> dict[str, str]:
    """By rule, each mode that flags and variables have settled, whatever the file says."""
    observed = [rule_id.strip().lower() for rule_id in given.get("observe", ())]
    for rule_id in observed:
        if rule_id not in catalog.classes.keys() | catalog.broken.keys():
            raise unknown("rule", rule_id, catalog.classes, "--observe")
    if given.get("mode") == "observe":
        return dict.fromkeys(catalog.classes, "observe")
    asked = {_READ_ONLY: given.get("read_only"), _PROTECT: given.get("protect")}
    modes = {rule_id: "enforce" for rule_id, is_asked in asked.items() if is_asked}
    return modes | dict.fromkeys(observed, "observe")
