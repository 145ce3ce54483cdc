"""The PUT that a template made for one resource.

The text gives its shape and most values, and whatIf the rest. whatIf alone would not do, since it
fills what a template leaves out with the stored values.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from armproxy import Request, ResourceId, effects, pointer, value_at
from armproxy_rules.templates.expressions import Call, depth_of, is_expression, is_id, parse
from armproxy_rules.templates.placement import Placed
from armproxy_rules.templates.values import HiddenError, Values, has_loop

_NOT_SENT = {
    *("apiversion", "comments", "condition", "copy", "dependson", "metadata", "name"),
    *("resourcegroup", "resources", "scope", "subscriptionid", "type"),
}
_NEVER_NULL = ("format", "concat", "guid", "equals", "not", "and", "or")


def put_of(placed: Placed, resource: ResourceId, previewed: Any, only: str = "") -> Request:
    """`previewed` is whatIf's `after`, if any. Raises HiddenError.

    With `only`, a pattern of names, the body has just those of its `properties`.
    """
    sent = {key: value for key, value in placed.source.items() if key.lower() not in _NOT_SENT}
    version = placed.values.text_of(value_at(placed.source, "/apiVersion"))
    if only:
        properties = value_at(sent, "/properties")
        if not isinstance(properties, Mapping) or has_loop(properties):
            raise HiddenError
        sent = {"properties": {k: v for k, v in properties.items() if k.lower() in only.split()}}
    body = _worked_out(sent, placed.values, previewed)
    return Request("PUT", f"{resource.path}?api-version={version}").with_json(body)


def _worked_out(source: Any, values: Values, previewed: Any) -> Any:
    with suppress(HiddenError):
        return values.of(source)
    if isinstance(source, list):
        return [_worked_out(v, values, value_at(previewed, f"/{i}")) for i, v in enumerate(source)]
    if isinstance(source, Mapping) and not (has_loop(source) or any(map(depth_of, source))):
        shown = {key: value_at(previewed, pointer(key)) for key in source}
        return {key: _worked_out(value, values, shown[key]) for key, value in source.items()}
    if not is_expression(source) or isinstance(previewed, Mapping | list | None):
        raise HiddenError
    # For a null, whatIf shows the stored value, and these two would then be removals.
    may_be_filled = (previewed is True or effects.is_id(previewed)) and _may_be_null(source)
    if is_expression(previewed) or may_be_filled:
        raise HiddenError
    return previewed


def _may_be_null(expression: str) -> bool:
    root = parsed.root if (parsed := parse(expression)) else None
    return not (is_id(root) or (isinstance(root, Call) and root.name in _NEVER_NULL))
