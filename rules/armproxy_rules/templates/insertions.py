"""The edit that puts values into a resource of a template, and its inverse.

The resource's `metadata` says what was put in, and what stood there before. So the edit is undone
with no stored state, and a value that was put in never passes for one that the user declared.
"""

from collections.abc import Mapping
from typing import Any

from armproxy import pointer, text_at, thaw, value_at, with_value, without
from armproxy_rules.templates.expressions import depth_of
from armproxy_rules.templates.modules import UntouchableError, modules_in

MARK = "armproxy-v1-kept"
_MARK_AT = pointer("metadata", MARK)
_ABSENT: Any = object()


def insert(resource: dict[str, Any], at: str, value: Any, evaluations: int) -> None:
    """Edits a thawed resource in place. Raises UntouchableError."""
    written = _literal(value, evaluations)
    for place in (at, _MARK_AT):
        if not _is_written_out(resource, place):
            raise UntouchableError("an expression makes the object that would hold it")
    # With no brackets the old expression is plain text, which ARM leaves alone.
    marks = {**marks_of(resource), _first_absent(resource, at): text_at(resource, at)[1:-1]}
    resource.update(thaw(with_value(with_value(resource, at, written), _MARK_AT, marks)))


def marks_of(resource: Any) -> Mapping[str, Any]:
    """By the pointer of each value that was put in, the expression that it replaced, if any."""
    marks = value_at(resource, _MARK_AT)
    return marks if isinstance(marks, Mapping) else {}


def as_declared(resource: Any) -> Any:
    """A copy as it was before `insert`."""
    for at, expression in marks_of(resource).items():
        if at.startswith("/") and value_at(resource, at) is not None:
            was = f"[{expression}]"
            resource = with_value(resource, at, was) if expression else without(resource, at)
    if marks_of(resource):
        resource = without(resource, _MARK_AT)
        resource = resource if value_at(resource, "/metadata") else without(resource, "/metadata")
    return resource


def without_insertions(template: Any) -> Any:
    restored = thaw(template)
    for module in modules_in(restored):
        for _, resource in module.resources:
            if marks_of(resource):
                declared = thaw(as_declared(dict(resource)))
                resource.clear()
                resource.update(declared)
    return restored


def _places(at: str) -> list[str]:
    steps = at.split("/")
    return ["/".join(steps[:end]) for end in range(2, len(steps) + 1)]


def _is_written_out(resource: Any, at: str) -> bool:
    holders = (value_at(resource, place) for place in _places(at)[:-1])
    return all(isinstance(holder, Mapping | list | None) for holder in holders)


def _first_absent(resource: Any, at: str) -> str:
    return next((one for one in _places(at) if value_at(resource, one, _ABSENT) is _ABSENT), at)


def _literal(value: Any, evaluations: int) -> Any:
    """Text from Azure must stay text, and each evaluation takes one `[` off."""
    if isinstance(value, list):
        return [_literal(item, evaluations) for item in value]
    if isinstance(value, Mapping):
        if any(key.lower() == "copy" or depth_of(key) for key in value):
            raise UntouchableError("it has a key that a template would evaluate")
        return {key: _literal(item, evaluations) for key, item in value.items()}
    return "[" * evaluations + value if isinstance(value, str) and depth_of(value) else value
