"""What a Terraform or OpenTofu command says about its state, read as the tool reads it."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

# These take the next word as their value when they have no `=`.
_FLAGS_WITH_VALUES = {
    "backup",
    "deprecation",
    "exclude",
    "exclude-file",
    "invoke",
    "lock-timeout",
    "out",
    "parallelism",
    "replace",
    "state",
    "state-out",
    "target",
    "target-file",
    "var",
    "var-file",
}
# Unlike a shell, the tools let a backslash escape any character between double quotes.
_PIECE = re.compile(r"""'([^']*)'|"((?:\\.|[^"\\])*)"|((?:\\.|[^\s'"\\])+)""", re.DOTALL)
_WORD = re.compile(f"(?:{_PIECE.pattern})+", re.DOTALL)
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)


@dataclass(frozen=True)
class Invocation:
    command: str
    """Such as `plan` or `apply`."""
    chdir: str
    state: str
    plan: str = field(repr=False)
    """The saved plan that it applies."""
    out: str = field(repr=False)
    """The plan that it saves."""
    variables: list[str] = field(repr=False)
    """The `-var` and `-var-file` flags of the command line, in order."""
    inherited_variables: list[str] = field(repr=False)
    """Those of `TF_CLI_ARGS*`, which come before them."""


def invocation_of(arguments: Sequence[str], environment: Mapping[str, str]) -> Invocation:
    """`arguments` follow the program's name."""
    at = next((n for n, word in enumerate(arguments) if not word.startswith("-")), len(arguments))
    subcommand, *rest = arguments[at:] or [""]
    inherited = [
        *_flags(_cli_args(f"TF_CLI_ARGS_{subcommand}", environment)),
        *_flags(_cli_args("TF_CLI_ARGS", environment)),
    ]
    own = list(_flags(rest))
    last = dict(inherited + own)
    return Invocation(
        command=subcommand,
        out=last.get("out", "") if subcommand == "plan" else "",
        chdir=dict(_flags(arguments[:at])).get("chdir", ""),
        state=last.get("state", ""),
        plan=last.get("", "") if subcommand == "apply" else "",
        variables=_variables(own),
        inherited_variables=_variables(inherited),
    )


def _cli_args(name: str, environment: Mapping[str, str]) -> list[str]:
    """The words of one `TF_CLI_ARGS*` variable."""
    # Python has the names in upper case on Windows, where their case does not count.
    text = environment.get(name.upper() if os.name == "nt" else name, "")
    return [_PIECE.sub(_unquoted, word[0]) for word in _WORD.finditer(text)]


def _unquoted(piece: re.Match[str]) -> str:
    return piece[1] or _ESCAPE.sub(r"\1", piece[2] or piece[3] or "")


def _flags(arguments: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Names and values. A word that is no flag has the name ""."""
    rest = iter(arguments)
    for argument in rest:
        name, equals, value = argument.lstrip("-").partition("=")
        if not argument.startswith("-"):
            yield "", argument
        elif name:
            yield name, next(rest, "") if name in _FLAGS_WITH_VALUES and not equals else value


def _variables(flags: list[tuple[str, str]]) -> list[str]:
    return [f"-{name}={value}" for name, value in flags if name in ("var", "var-file")]
