"""Which keys a resource declared when its tool last applied it. Only names are kept."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from armproxy import Context, UnreadableError, loads, stacks, text_at, value_at
from armproxy_rules.child_loss.senders import Intent

Path = tuple[str, ...]
Declarations = dict[str, set[Path]]
"""By each resource's ID, in lower case."""

HIDDEN = "*"
"""Ends the path of a value that cannot be read, and so may declare anything below it."""
_PULUMI_SECRET = "4dabf18193072939515e22adb298388d"
_MAX_DEPTH = 8


def path_of(steps: Iterable[str]) -> Path:
    """Pulumi leaves `properties` out of its names."""
    return tuple(step for step in map(str.lower, steps) if step != "properties")


def paths_in(value: Any, above: Path = ()) -> Iterator[Path]:
    """The path of each value that is not null or empty. A list's entry stands by its name."""
    if value is None or value in ([], {}) or len(above) > _MAX_DEPTH:
        return
    yield above
    if isinstance(value, Mapping) and _PULUMI_SECRET in value:
        yield (*above, HIDDEN)
    elif isinstance(value, Mapping):
        for name, member in value.items():
            yield from paths_in(member, (*above, *path_of([name])))
    elif isinstance(value, list):
        for entry in value:
            yield from paths_in(entry, (*above, text_at(entry, "/name").lower()))


def intent_by(declared: set[Path], path: Path) -> Intent:
    if path in declared:
        return Intent.REMOVAL
    is_hidden = any((*path[:end], HIDDEN) in declared for end in range(len(path)))
    return Intent.UNKNOWN if is_hidden else Intent.ACCIDENT


class States:
    """Those of azapi and of Pulumi's azure-native."""

    def __init__(self) -> None:
        self.reader = stacks.Reader(_declarations)

    async def declared_by(self, key: str, context: Context) -> set[Path] | None:
        """None if the sender's state cannot be read."""
        sources = await stacks.found_sources(context)
        states = await self.reader.read(sources, context)
        for source in sources:
            state = states[source.label]
            # A state that was merely in the folder speaks only for what it holds.
            is_senders = isinstance(source, stacks.Stack) and source.is_senders
            if not isinstance(state, str) and (key in state or is_senders):
                return state.get(key, set())
        return None


def _declarations(state: stacks.State) -> Declarations:
    found = {}
    for resource in state.resources:
        if resource.type == "azapi_resource":
            attributes = resource.attributes()
            declared = [_azapi_body(attributes), {"tags": value_at(attributes, "/tags")}]
            key = text_at(attributes, "/id")
        elif resource.type.startswith("azure-native:"):
            declared, key = [resource.attributes()], resource.pulumi_id
        else:
            continue
        paths = {path for document in declared for path in paths_in(document)}
        found[key.partition("?")[0].lower()] = paths
    return found


def _azapi_body(attributes: Any) -> Any:
    """Version 1 stores it as JSON text, and version 2 as a value beside its type."""
    body = value_at(attributes, "/body")
    if isinstance(body, Mapping) and body.keys() == {"value", "type"}:
        body = body["value"]
    with suppress(UnreadableError, UnicodeError):
        return loads(body.encode()) if isinstance(body, str) else body
    return {_PULUMI_SECRET: ""}
