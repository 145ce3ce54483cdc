"""What carries over from one configuration to the next when a proxy reloads."""

import os
from dataclasses import replace

from armproxy.api import Memory, Rule
from armproxy.config.sources import Configuration
from armproxy.errors import SettingsError

_FIXED_AT_START = (
    "audit_log",
    "audit_log_max_mb",
    "audit_log_keep",
    "upstream_proxy",
    "upstream_ca",
    "arm_hosts",
    "graph_hosts",
    "cloud",
    "endpoint_names",
    "credential",
    "metrics",
)


def succeeding(old: Configuration, new: Configuration) -> tuple[Configuration, tuple[str, ...]]:
    """What is to be in force, and the settings that need a restart. Raises SettingsError."""
    if old.file and new.file != old.file:
        raise SettingsError(f"{old.file} is gone. To run without it, start the proxy again.")
    if new.file and lifted_guards(old, new) and not os.path.getsize(new.file):
        raise SettingsError(f"{new.file} is empty, as a file is while it is being saved.")
    kept = {name: getattr(old.settings, name) for name in _FIXED_AT_START}
    changed = tuple(name for name, value in kept.items() if getattr(new.settings, name) != value)
    before = {rule.id: rule for rule in old.rules}
    rules = [_with_memory_of(before.get(rule.id), rule) for rule in new.rules]
    return replace(new, settings=replace(new.settings, **kept), rules=rules), changed


def lifted_guards(old: Configuration, new: Configuration) -> list[str]:
    """Those that enforced before, and now do not or do with other patterns."""
    kept = {guard.label for guard in new.guards if not guard.observes_only}
    return [one.label for one in old.guards if not one.observes_only and one.label not in kept]


def _with_memory_of(old: Rule | None, new: Rule) -> Rule:
    """The engine keeps what a rule stores through its context. This is about the rule's object."""
    if old is None:
        return new
    # A rule file is run again, so its classes are always new.
    is_same = (old.settings, old.observes_only) == (new.settings, new.observes_only)
    if is_same and type(old) is type(new):
        return old
    for name, value in vars(old).items():
        if isinstance(value, Memory) and isinstance(getattr(new, name, None), Memory):
            setattr(new, name, value)
    return new
