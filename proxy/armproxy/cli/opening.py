"""What a proxy says first: its mode, its guards and its settings file."""

from armproxy.cli.output import say
from armproxy.config import Configuration


def first_line(configuration: Configuration) -> str:
    mode: str = configuration.settings.mode
    is_observing = mode == "observe"
    odd = [rule.id for rule in configuration.rules if rule.observes_only != is_observing]
    if odd:
        mode += f", but {'enforce' if is_observing else 'observe'} for {', '.join(sorted(odd))}"
    guards = ", ".join(
        guard.label + " (NOT enforced)" * guard.observes_only for guard in configuration.guards
    )
    return f"Mode: {mode}. Guards: {guards or 'none'}. Settings: {configuration.file or 'no file'}."


def announce(configuration: Configuration) -> None:
    """`--quiet` must not hide that a guard is off."""
    is_off = any(guard.observes_only for guard in configuration.guards)
    say(first_line(configuration), "warning" if is_off else "info")
