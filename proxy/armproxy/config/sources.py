"""Where settings come from. Flags outrank ARMPROXY_* variables, which outrank the file.

A checkout can bring a settings file that its user never read. Such a file may not redirect traffic,
run code or weaken a guard, unless it is named with --config.
"""

import ipaddress
import math
import os
import re
import tomllib
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from armproxy.api import Guard, Rule
from armproxy.config import switches
from armproxy.config.catalog import Catalog
from armproxy.config.conversion import convert
from armproxy.config.settings import TRUSTED_KEYS, Settings
from armproxy.errors import SettingsError
from armproxy.toml_rules.actions import compile_rule
from armproxy.toml_rules.checks import needs_trust, problems
from armproxy.toml_rules.table import RuleTable

DEFAULT_FILE = Path("armproxy.toml")


MAX_FILE_BYTES = 2**20
_LOG_SUFFIXES = (".jsonl", ".log")
_HOST_NAME = re.compile(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?")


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


@dataclass(frozen=True)
class Configuration:
    settings: Settings
    catalog: Catalog
    rules: list[Rule]
    """The enabled ones."""
    file: Path | None

    @property
    def guards(self) -> list[Guard]:
        guards = (rule for rule in self.rules if isinstance(rule, Guard) and rule.protective)
        return sorted(guards, key=lambda guard: (guard.priority, guard.id))

    @property
    def read_only_guard(self) -> Rule | None:
        """For the jobs that ask for it, also while it is off for all others."""
        table = self.settings.rules.get("read-only", {}) | {"enabled": True}
        kind = self.catalog.classes.get("read-only")
        return Catalog({kind.id: kind}).build({kind.id: table}, "settings")[0] if kind else None

    @property
    def summary(self) -> str:
        """The mode, the guards and the file."""
        mode: str = self.settings.mode
        is_observing = mode == "observe"
        odd = [rule.id for rule in self.rules if rule.observes_only != is_observing]
        if odd:
            mode += f", but {'enforce' if is_observing else 'observe'} for {', '.join(sorted(odd))}"
        guards = ", ".join(one.label + " (NOT enforced)" * one.observes_only for one in self.guards)
        return f"Mode: {mode}. Guards: {guards or 'none'}. Settings: {self.file or 'no file'}."

    @property
    def enforced(self) -> list[str]:
        """The guards that are enforced, and a word for all other rules if any of them is."""
        named = [guard.id for guard in self.guards if not guard.observes_only]
        repairs = any(not (rule.observes_only or rule.id in named) for rule in self.rules)
        return named + ["repairs"] * repairs

    @property
    def observing(self) -> bool:
        """Whether no rule at all enforces."""
        return self.settings.mode == "observe" and all(rule.observes_only for rule in self.rules)


def load(
    named_file: Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    rule_overrides: Mapping[str, Mapping[str, Any]] | None = None,
) -> Configuration:
    """Read the file, then apply what flags and variables gave. Raises SettingsError."""
    file = named_file or found_file()
    source = str(file or "settings")
    table = _read(file) if file else {}
    settings = convert(table, Settings, source)
    if any("\0" in path for path in (settings.audit_log, *settings.rule_files)):
        raise SettingsError(f"{source}: a path holds a NUL character.")
    if not named_file:
        _refuse_untrusted(source, [key for key in TRUSTED_KEYS if key in table])
    folder = file.parent if file else Path()
    from_file = _anchored(settings, table, folder) if named_file or folder.parts else settings
    names = {setting.name for setting in fields(Settings)}
    given = {k: v for k, v in (overrides or {}).items() if v not in (None, ())}
    settings = replace(from_file, **{name: given[name] for name in names & given.keys()})
    if not named_file and "audit_log" not in given and table.keys() & {"audit_log", "custom_rule"}:
        _check_found_log(settings.audit_log, folder, source)
    if "audit_log" not in given.keys() | table.keys() and os.path.islink(settings.audit_log):
        raise SettingsError(
            f"{settings.audit_log} is a link, which a checkout can point at any file. "
            "If it is yours, name it with --audit-log."
        )
    if math.isnan(settings.follow):
        raise SettingsError("follow: Expected a number of seconds.")
    names_only = (name for name in settings.endpoint_names if not _is_address(name))
    for host in (*settings.arm_hosts, *settings.graph_hosts, *names_only):
        if not _HOST_NAME.fullmatch(host.lower()):
            raise SettingsError(f"{source}: {host!r} is not a host name like arm.example.com.")

    catalog = Catalog.installed()
    for rule_file in {os.path.realpath(path): path for path in settings.rule_files}.values():
        catalog.add_file(Path(rule_file))
    _add_custom_rules(catalog, settings.custom_rule, source, trusted=bool(named_file))
    for rule_id, kind in catalog.classes.items() if not named_file else ():
        keys = settings.rules.get(rule_id, {}).keys() & set(kind.trusted_settings)
        _refuse_untrusted(source, [f"rules.{rule_id}.{key}" for key in sorted(keys)])
    tables = dict(settings.rules)
    for rule_id, values in (rule_overrides or {}).items():
        tables[rule_id] = {**tables.get(rule_id, {}), **values}
    tables = switches.with_guards(tables, catalog, from_file, given, source)
    for custom in settings.custom_rule:
        if custom.mode:
            tables[custom.id] = {"mode": custom.mode} | tables.get(custom.id, {})
    rules = catalog.build(tables, source, settings.mode, switches.fixed_modes(catalog, given))
    return Configuration(replace(settings, rules=tables), catalog, rules, file)


def _is_address(text: str) -> bool:
    try:
        return bool(ipaddress.ip_address(text))
    except ValueError:
        return False


def _add_custom_rules(
    catalog: Catalog, tables: Sequence[RuleTable], source: str, *, trusted: bool
) -> None:
    for index, table in enumerate(tables):
        place = f"custom_rule[{index}]"
        for key, problem in problems(table):
            raise SettingsError(f"{source}: {place}{key and '.'}{key}: {problem}")
        if not trusted and needs_trust(table):
            edit = f"{place}.{table.edits[0]} for requests that can hand out access"
            _refuse_untrusted(source, [edit])
        catalog.add(compile_rule(table, trusted=trusted), f"{source}: {place}.id")


def _check_found_log(audit_log: str, folder: Path, source: str) -> None:
    """A found file chooses text that is logged, which must not end up in a script or a profile."""
    path = Path(os.path.realpath(audit_log))
    inside = path.is_relative_to(os.path.realpath(folder))
    if audit_log != "-" and not (inside and path.suffix.lower() in _LOG_SUFFIXES):
        _refuse_untrusted(source, ["audit_log to anything but a .jsonl or .log in its folder"])


def _read(file: Path) -> dict[str, Any]:
    try:
        with file.open("rb") as stream:
            data = stream.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise SettingsError(f"{file}: it is larger than {MAX_FILE_BYTES} bytes.")
        return tomllib.loads(data.decode("utf-8-sig"))
    except OSError as error:
        raise SettingsError(f"{file}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise SettingsError(f"{file}: it is not UTF-8. Save it again as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        hint = _pasted_character(data.decode("utf-8-sig"), str(error))
        raise SettingsError(f"{file}: it is not valid TOML: {error}{hint}") from None


def _pasted_character(text: str, error: str) -> str:
    """A no-break space or a curly quote from a web page looks right in an editor."""
    if not (place := re.search(r"line (\d+), column (\d+)", error)):
        return ""
    character = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1]
    name = "" if character.isascii() else unicodedata.name(character, "")
    return name and f". The character there is a {name.lower()}."


def _anchored(settings: Settings, table: Mapping[str, Any], folder: Path) -> Settings:
    """Paths in a file count from the file's folder."""
    audit_log = settings.audit_log
    if "audit_log" in table and audit_log != "-":
        audit_log = os.path.join(folder, audit_log)
    return replace(
        settings,
        audit_log=audit_log,
        upstream_ca=settings.upstream_ca and os.path.join(folder, settings.upstream_ca),
        rule_files=tuple(os.path.join(folder, path) for path in settings.rule_files),
    )


def _refuse_untrusted(source: str, keys: list[str]) -> None:
    if keys:
        raise SettingsError(
            f"{source}: an auto-discovered file may not set {', '.join(keys)}. "
            f"If you trust it, name it: --config {source}"
        )
