"""The flags that several commands share. Each also reads the variable ARMPROXY_<FLAG>."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar, get_args

import click

from armproxy import config, output
from armproxy.protocol.clouds import CLOUDS
from armproxy.transport.access import LABEL

Function = TypeVar("Function", bound=Callable[..., Any])
Decorator = Callable[[Function], Function]

FOLDER = click.Path(file_okay=False, path_type=Path)
_OWNERSHIP_RULE = "graph-application"


def option(flag: str, *names: str, **details: Any) -> Decorator[Any]:
    variable = "ARMPROXY_" + flag.partition("/")[0].lstrip("-").replace("-", "_").upper()
    return click.option(flag, *names, envvar=variable, **details)


def switch(flag: str, text: str) -> Decorator[Any]:
    """A flag that is None when absent, so that the settings file can decide."""
    return option(f"--{flag}/--no-{flag}", default=None, help=text)


def _together(*decorators: Decorator[Any]) -> Decorator[Any]:
    def apply(function: Function) -> Function:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


class _Lines(click.types.StringParamType):
    """In a variable, one value a line, since a path or a command can hold spaces."""

    envvar_list_splitter = "\n"


class _Additions(click.Option):
    """Its flags add to its variable, which has one value a line, and do not replace it."""

    def consume_value(
        self, ctx: click.Context, opts: Mapping[str, Any]
    ) -> tuple[Any, click.core.ParameterSource]:
        lines = (self.resolve_envvar_value(ctx) or "").splitlines()
        values = [*filter(str.strip, lines), *opts.get(str(self.name), ())]
        return values, click.core.ParameterSource.COMMANDLINE


endpoint_names = option(
    "--endpoint-name",
    "endpoint_names",
    multiple=True,
    metavar="NAME",
    help="Another name for the endpoint listener's certificate. Repeatable.",
)


def _label(text: str) -> str:
    if not LABEL.fullmatch(text):
        raise ValueError("a label has 1 to 100 letters, digits, dots, hyphens and underscores")
    return text


label = option("--label", type=_label, metavar="NAME", help="Mark every record of this job.")

ci_report = option(
    "--ci-report/--no-ci-report",
    default=True,
    help="On GitHub Actions and Azure Pipelines, write a summary and annotations. Default: on.",
)

rule_options = _together(
    option(
        "--config",
        "config_file",
        type=click.Path(path_type=Path),
        metavar="FILE",
        help="The settings file. Default: the nearest armproxy.toml in this repository.",
    ),
    option(
        "--rule-file",
        "rule_files",
        multiple=True,
        type=_Lines(),
        metavar="FILE",
        help="A Python file with rules of your own. Repeatable.",
    ),
    switch("read-only", "Refuse every call that could change something."),
    option(
        "--protect",
        cls=_Additions,
        multiple=True,
        metavar="PATTERN",
        help="Refuse calls that would delete this resource ID or Graph object. "
        "* matches any text. Repeatable.",
    ),
    option(
        "--observe",
        multiple=True,
        metavar="ID",
        help="Only record what this rule would do, while the others enforce. Repeatable.",
    ),
)

upstream_options = _together(
    option("--upstream-proxy", metavar="URL", help="Upstream proxy. Default: HTTPS_PROXY."),
    option("--upstream-ca", metavar="FILE", help="More root CAs to trust upstream."),
    option(
        "--cloud",
        type=click.Choice(list(CLOUDS), case_sensitive=False),
        help="The cloud behind the endpoint listener and --credential. Default: public.",
    ),
    option(
        "--credential",
        type=click.Choice(get_args(config.Credential), case_sensitive=False),
        help="The proxy's own azure-identity credential: for polls after a client's token has "
        "expired, and for `verify`.",
    ),
)

proxy_options = _together(
    rule_options,
    option(
        "--mode",
        type=click.Choice(["enforce", "observe"], case_sensitive=False),
        help="observe records what the rules would do, and changes nothing. Default: enforce.",
    ),
    option("--audit-log", metavar="FILE", help="Default: armproxy-audit.jsonl."),
    option(
        "--audit-log-max-mb",
        type=click.FloatRange(min=0),
        metavar="MB",
        help="Begin a new log at this size. Default: never.",
    ),
    option(
        "--audit-log-keep",
        type=click.IntRange(1, 1000),
        metavar="N",
        help="How many earlier logs to keep. Default: 5.",
    ),
    switch("require-audit", "Refuse writes while the audit log cannot be written."),
    switch("error-messages", "Log Azure's error messages, redacted. Default: on."),
    upstream_options,
    option(
        "--state",
        "state_files",
        multiple=True,
        type=_Lines(),
        metavar="FILE",
        help="A state or ownership file for the graph-application rule. Repeatable.",
    ),
    option(
        "--state-command",
        "state_commands",
        multiple=True,
        type=_Lines(),
        metavar="CMD",
        help="A command that prints such a file. Repeatable.",
    ),
    option(
        "--follow",
        type=click.FloatRange(min=0),
        metavar="SECONDS",
        help="How long to go on polling open operations at the end. Default: 0, one poll.",
    ),
    switch("fail-on-failed-operation", "Exit with 1 if an operation failed."),
    switch("require-traffic", "Exit with 1 if no Azure call came through."),
    option("--verbose", is_flag=True, help="Print a line for every call."),
    option(
        "--quiet",
        is_flag=True,
        is_eager=True,
        expose_value=False,
        callback=lambda context, parameter, value: output.be_quiet(value),
        help="Print only what needs attention.",
    ),
    option(
        "--log-format",
        type=click.Choice(output.FORMATS, case_sensitive=False),
        default="text",
        is_eager=True,
        expose_value=False,
        callback=lambda context, parameter, value: output.use_format(value),
        help="json makes each line on standard error one object. Default: text.",
    ),
)


def configure(flags: Mapping[str, Any]) -> config.Configuration:
    sources = {
        name: list(flags[name]) for name in ("state_files", "state_commands") if flags.get(name)
    }
    return config.load(
        flags.get("config_file"), flags, {_OWNERSHIP_RULE: sources} if sources else {}
    )
