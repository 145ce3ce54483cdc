"""The PUT that a resource of a template will become, as far as its text shows."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from armproxy import Request, pointer, text_at, value_at
from armproxy_rules.child_loss.declared import HIDDEN, Path, path_of, paths_in
from armproxy_rules.templates.expressions import depth_of, is_expression
from armproxy_rules.templates.insertions import as_declared
from armproxy_rules.templates.placement import Placed
from armproxy_rules.templates.values import HiddenError, Values, has_loop

_SENT = ("location", "tags", "properties")
_NEWEST = "9999-12-31"


class _Hidden:
    """Stands for a value that only the deployment can work out."""


def put_of(placed: Placed, stored: Any = None) -> Request:
    """A hidden value is taken to be the stored one, so that it never passes for a removal."""
    version = _NEWEST
    with suppress(HiddenError):
        version = placed.values.text_of(value_at(placed.source, "/apiVersion"))
    path = placed.id.path if placed.id else _any_id(placed.type)
    body = _filled(_body(placed), stored)
    return Request("PUT", f"{path}?api-version={version}").with_json(body)


def declared_in(placed: Placed) -> set[Path]:
    """Without what the proxy put in."""
    body = _body(placed)
    return {*paths_in(_filled(body, None)), *_hidden_paths(body, ())}


def _body(placed: Placed) -> dict[str, Any]:
    source = as_declared(placed.source)
    given = {key: value_at(source, pointer(key)) for key in _SENT}
    return {key: _resolved(one, placed.values) for key, one in given.items() if one is not None}


def _resolved(source: Any, values: Values) -> Any:
    if isinstance(source, list):
        return [_resolved(item, values) for item in source]
    if isinstance(source, Mapping) and not any(map(depth_of, source)):
        loops = value_at(source, "/copy") if has_loop(source) else ()
        plain = {key: item for key, item in source.items() if not (loops and key.lower() == "copy")}
        made = {text_at(loop, "/name"): _Hidden for loop in loops}
        return {key: _resolved(item, values) for key, item in plain.items()} | made
    with suppress(HiddenError):
        return values.of(source) if is_expression(source) or isinstance(source, Mapping) else source
    return _Hidden


def _filled(value: Any, stored: Any) -> Any:
    if value is _Hidden:
        return "hidden" if stored is None else stored
    if isinstance(value, Mapping):
        return {key: _filled(item, value_at(stored, pointer(key))) for key, item in value.items()}
    if not isinstance(value, list):
        return value
    if any(_is_unnamed(entry) for entry in value):
        return _filled(_Hidden, stored)
    held = (
        {text_at(one, "/name").lower(): one for one in stored} if isinstance(stored, list) else {}
    )
    return [_filled(entry, held.get(text_at(entry, "/name").lower())) for entry in value]


def _is_unnamed(entry: Any) -> bool:
    """Whether what is hidden in it could make it any of the stored entries."""
    return not text_at(entry, "/name") and any(True for _ in _hidden_paths(entry, ()))


def _hidden_paths(value: Any, above: Path) -> Iterator[Path]:
    if value is _Hidden:
        yield (*above, HIDDEN)
    elif isinstance(value, Mapping):
        for name, member in value.items():
            yield from _hidden_paths(member, (*above, *path_of([name])))
    elif isinstance(value, list):
        for entry in value:
            name = text_at(entry, "/name").lower()
            yield from _hidden_paths(entry, (*above, name)) if name else _any_hidden(entry, above)


def _any_hidden(entry: Any, above: Path) -> list[Path]:
    return [(*above, HIDDEN)] if _is_unnamed(entry) else []


def _any_id(resource_type: str) -> str:
    """For a resource whose name is hidden, so that its type can still be judged."""
    namespace, *types = resource_type.split("/")
    return f"/providers/{namespace}/" + "/".join(f"{segment}/hidden" for segment in types)
