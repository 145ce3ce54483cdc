"""`armproxy rules`"""

import dataclasses
import inspect
from typing import Any

import click
import msgspec

from armproxy.api import Rule
from armproxy.cli import options
from armproxy.cli.rules_try import try_command
from armproxy.config import Configuration
from armproxy.errors import unknown
from armproxy.protocol.text import one_line


class _Rules(click.Group):
    """Anything but the name of a subcommand is for `show`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not args or args[0] not in (*self.commands, *ctx.help_option_names):
            args = ["show", *args]
        return super().parse_args(ctx, args)


@click.group(cls=_Rules, commands=[try_command], subcommand_metavar="[ID | COMMAND [ARGS]...]")
def command() -> None:
    """List the rules, explain one, or try them on a request."""


@command.command()
@options.rule_options
def schema(**flags: Any) -> None:
    """Print the JSON Schema of armproxy.toml."""
    from armproxy.config.schema import settings_schema

    document = settings_schema(options.configure(flags).catalog)
    click.echo(msgspec.json.format(msgspec.json.encode(document), indent=2))


@command.command()
@click.argument("rule_id", metavar="[ID]", required=False)
@options.rule_options
def show(rule_id: str | None, **flags: Any) -> None:
    """List the rules, or explain one. The word `show` can be left out."""
    configuration = options.configure(flags)
    classes = configuration.catalog.classes
    if rule_id is None:
        _list(configuration)
    elif rule_id.lower() in classes:
        _explain(classes[rule_id.lower()], configuration)
    else:
        raise unknown("rule", rule_id, classes, "rules")


def _description(kind: type[Rule]) -> str:
    return inspect.cleandoc(kind.__doc__ or "")


def _list(configuration: Configuration) -> None:
    catalog = configuration.catalog
    states = {rule.id: "observe" if rule.observes_only else "on" for rule in configuration.rules}
    state_width = max(map(len, ["off", *states.values()]))
    width = max(map(len, [*catalog.classes, *catalog.broken]), default=0)
    for rule_id, kind in sorted(catalog.classes.items()):
        state = states.get(rule_id, "off")
        summary = one_line(_description(kind).partition("\n")[0])
        click.echo(f"{rule_id:<{width}}  {state:<{state_width}}  {summary}")
    for rule_id, error in catalog.broken.items():
        line = f"{rule_id:<{width}}  {'off':<{state_width}}  It cannot be loaded: {error}"
        click.echo(one_line(line))


def _explain(kind: type[Rule], configuration: Configuration) -> None:
    rule = next((rule for rule in configuration.rules if rule.id == kind.id), None)
    click.secho(kind.id, bold=True)
    click.echo("\n".join(map(one_line, _description(kind).split("\n"))))
    is_protective = (rule or kind).protective
    protective = " It is protective: if it fails, the request is refused." if is_protective else ""
    click.echo(f"\nPriority {kind.priority}, time limit {kind.time_limit:g} s.{protective}")
    click.echo(f"\n[rules.{kind.id}]\nenabled = {'true' if rule else 'false'}")
    if rule and rule.observes_only:
        click.echo('mode = "observe"')
    settings = rule.settings if rule else kind.settings_type()
    for setting in dataclasses.fields(settings):
        value = msgspec.to_builtins(getattr(settings, setting.name), enc_hook=str, str_keys=True)
        line = f"# {setting.name} is not set" if value is None else _assignment(setting.name, value)
        click.echo(one_line(line))


def _assignment(key: str, value: Any) -> str:
    return f"{key if key.isidentifier() else _toml(key)} = {_toml(value)}"


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        pairs = (_assignment(key, item) for key, item in value.items() if item is not None)
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_toml, value)) + "]"
    text = msgspec.json.encode(value).decode()
    return text.removesuffix(".0")
