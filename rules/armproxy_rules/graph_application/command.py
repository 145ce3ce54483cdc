"""`armproxy ownership`"""

import asyncio
import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import click

from armproxy import run_tool, stacks
from armproxy.stacks import MAX_STATE_BYTES, StateError
from armproxy_rules.graph_application.knowledge import hidden_problem
from armproxy_rules.graph_application.ownership import Ownership, Resource, file_of
from armproxy_rules.graph_application.states import ownership_in

_STANDARD_INPUT = stacks.StateFile(Path("-"))


@click.command()
@click.option(
    "--state",
    "files",
    multiple=True,
    metavar="FILE",
    help="A state, saved plan, Pulumi export or ownership file; - is standard input. Repeatable.",
)
@click.option(
    "--state-command",
    "commands",
    multiple=True,
    metavar="CMD",
    help="A command that prints such a file. Repeatable.",
)
@click.option(
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Replace this file in one step. Default: standard output.",
)
def command(files: Sequence[str], commands: Sequence[str], output: Path | None) -> None:
    """Turn a state into a small file with no secrets, for --state.

    With no --state or --state-command, it reads the state of the project in this folder.
    """
    try:
        named = stacks.named_sources(files, commands, os.environ)
    except ValueError as error:
        raise click.ClickException(f"--state-command: {error}.") from None
    found = named or stacks.folder_sources(Path.cwd(), os.environ)
    if not found:
        raise click.ClickException(
            "This folder has no Terraform, OpenTofu or Pulumi project whose tool is installed. "
            "Use --state or --state-command."
        )
    content = file_of([resource for source in found for resource in _resources(source)])
    if output:
        _replace(output, content)
    else:
        click.echo(content, nl=False)


def _resources(source: stacks.Source) -> list[Resource]:
    try:
        if source == _STANDARD_INPUT:
            state = _parse(sys.stdin.buffer.read(MAX_STATE_BYTES + 1))
        else:
            state = asyncio.run(stacks.read_state(source, _parse, run_tool))
    except StateError as error:
        if isinstance(error, stacks.NoStateError) and not stacks.locks(source):
            return []
        raise click.ClickException(f"{source.label}: {error}.") from None
    if state.hidden:
        raise click.ClickException(f"{source.label}: {hidden_problem(state.hidden[0].address)}")
    return state.resources


def _parse(data: bytes) -> Ownership:
    return ownership_in(stacks.parse_state(data))


def _replace(output: Path, content: bytes) -> None:
    """A proxy may be reading the old file, so it never sees half of the new one."""
    try:
        if output.exists() and not _is_ownership_file(output):
            raise click.ClickException(
                f"{output} is not an ownership file, so it was not replaced."
            )
        with tempfile.TemporaryDirectory(dir=output.parent) as folder:
            draft = Path(folder, output.name)
            draft.write_bytes(content)
            draft.replace(output)
    except OSError as error:
        raise click.ClickException(f"{output}: {error.strerror}.") from None


def _is_ownership_file(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(100)
    return not start or b'"armproxy_ownership"' in start
