"""What carries over from one configuration to the next when a proxy reloads."""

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
    if old.file and not new.file:
        raise SettingsError(f"{old.file} is gone. To run with no file, start the proxy again.")
    kept = {name: getattr(old.settings, name) for name in _FIXED_AT_START}
    changed = tuple(name for name, value in kept.items() if getattr(new.settings, name) != value)
    before = {rule.id: rule for rule in old.rules}
    rules = [_with_memory_of(before.get(rule.id), rule) for rule in new.rules]
    return replace(new, settings=replace(new.settings, **kept), rules=rules), changed


def _with_memory_of(old: Rule | None, new: Rule) -> Rule:
    """The engine keeps what a rule stores through its context. This is about the rule's object."""
    if old is None:
        return new
    if (type(old), old.settings, old.observes_only) == (type(new), new.settings, new.observes_only):
        return old
    for name, value in vars(old).items():
        if isinstance(value, Memory) and isinstance(getattr(new, name, None), Memory):
            setattr(new, name, value)
    return new
