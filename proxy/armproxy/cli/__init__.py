"""The command line. Each command is the `command` of the module that has its name.

A package of rules can bring more, as click commands in the entry-point group `armproxy.commands`.
"""

import gc
import importlib
import pkgutil
from importlib.metadata import entry_points
from typing import Any

import click

from armproxy.cli import commands
from armproxy.errors import SettingsError
from armproxy.output import say

_ENTRY_POINT_GROUP = "armproxy.commands"


def _own_names() -> set[str]:
    return {module.name for module in pkgutil.iter_modules(commands.__path__)}


def _brought(name: str) -> click.Command | None:
    """None also for one that does not load, so that a broken package hides no other command."""
    for entry in entry_points(group=_ENTRY_POINT_GROUP, name=name):
        try:
            command: click.Command = entry.load()
            return command
        except Exception as error:
            say(f"The command {name} cannot be loaded ({type(error).__name__}).")
    return None


class _Commands(click.Group):
    """Imports only the command that is used, which keeps start-up short."""

    def main(self, *args: Any, **options: Any) -> Any:
        # On Windows click would expand `~`, variables and patterns, in the user's command too.
        options.setdefault("windows_expand_args", False)
        return super().main(*args, **options)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted({*_own_names(), *entry_points(group=_ENTRY_POINT_GROUP).names})

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _own_names():
            return _brought(cmd_name)
        # Modules are never garbage, so the collector need not look at them, now or later.
        gc.disable()
        command: click.Command = importlib.import_module(f"{commands.__name__}.{cmd_name}").command
        gc.freeze()
        gc.enable()
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.UsageError:
            raise
        except (SettingsError, click.ClickException) as error:
            say(f"error: {error}", "error")
            ctx.exit(2)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="armproxy", prog_name="armproxy")
def main() -> None:
    """Repair known-bad requests to Azure, record each repair, and log how operations end."""
