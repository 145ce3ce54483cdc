"""The edit that makes Azure skip resources by name, and its exact inverse.

    [if(ORIGINAL, not(contains(createArray('armproxy-v1:FORM', 'NAME'), toLower(NAME))), false())]

`if` is lazy, so the name of a disabled resource is still not evaluated. The first item marks the
edit as ours and says how the original condition was written, so undoing it needs no stored state.
In a template that is kept in a variable, the edit has as many `[` as the expressions it is made of.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from armproxy import text_at, thaw, value_at
from armproxy_rules.templates.expressions import MAX_EXPRESSION, depth_of, is_expression
from armproxy_rules.templates.modules import MAX_TEMPLATE, TOO_LARGE, UntouchableError, modules_in

MARK = "armproxy-v1:"
_LIST = f", not(contains(createArray('{MARK}"
_ITEMS = re.compile(r"(absent|true|expression)'(?:, '(?:[^']++|'')*+')++")


def check_editable(resource: Any, evaluations: int) -> None:
    """`evaluations` is how often ARM evaluates its text. Raises UntouchableError."""
    condition = value_at(resource, "/condition", True)
    name = text_at(resource, "/name")
    if isinstance(condition, str) and MARK in condition:
        raise UntouchableError("it was exported with an earlier edit, which you should remove")
    depths = {depth_of(text) for text in (name, condition) if is_expression(text)}
    is_plain = isinstance(condition, bool) or is_expression(condition)
    if not is_plain or len(depths) > 1 or max(depths, default=0) > evaluations:
        raise UntouchableError("a resource's name or condition is escaped or of a wrong type")


def skip(wanted: Iterable[tuple[dict[str, Any], int, Collection[str]]]) -> None:
    """Edits thawed resources in place. Raises UntouchableError.

    Each comes with its evaluations, and the names in lower case under which it is not deployed.
    """
    added = 0
    for resource, evaluations, names in wanted:
        check_editable(resource, evaluations)
        name, key = text_at(resource, "/name"), _condition_key(resource)
        skipped = sorted(names) if is_expression(name) else {name.lower()}.intersection(names)
        if not skipped or resource.get(key) is False:
            continue
        items = "".join(f", {_quoted(one)}" for one in skipped)
        original = _inside(resource.get(key))
        form = "expression" if original is not None else "true" if key in resource else "absent"
        test = "true()" if original is None else original
        brackets = "[" * max(1, depth_of(name), depth_of(text_at(resource, "/condition")))
        resource[key] = f"{brackets}if({test}{_LIST}{form}'{items}{_tail(resource)}"
        added += len(resource[key])
        if len(resource[key]) > MAX_EXPRESSION or added > MAX_TEMPLATE:
            raise UntouchableError(TOO_LARGE)


def without_skips(template: Any) -> Any:
    """A copy as it was before `skip`. Any other condition stays."""
    restored = thaw(template)
    for module in modules_in(restored):
        for _, resource in module.resources:
            if MARK in text_at(resource, "/condition"):
                _restore(resource)
    return restored


def lowered_name(resource: Any) -> str:
    """An expression, without brackets, that gives a resource's name in lower case."""
    name = text_at(resource, "/name")
    return f"toLower({_inside(name) or _quoted(name.lower())})"


def _restore(resource: dict[str, Any]) -> None:
    key, tail = _condition_key(resource), _tail(resource)
    condition = text_at(resource, "/condition")
    brackets = "[" * depth_of(condition)
    if not (brackets and condition.startswith(f"{brackets}if(") and condition.endswith(tail)):
        return
    test, found, items = condition[len(f"{brackets}if(") : -len(tail)].rpartition(_LIST)
    form = _ITEMS.fullmatch(items) if found else None
    if form and form[1] == "expression":
        resource[key] = f"{brackets}{test}]"
    elif form and test == "true()":
        resource[key] = True
        if form[1] == "absent":
            del resource[key]


def _condition_key(resource: Mapping[str, Any]) -> str:
    spellings = (key for key in resource if key.lower() == "condition")
    return "condition" if "condition" in resource else next(spellings, "condition")


def _inside(value: Any) -> str | None:
    """An expression without its brackets."""
    return str(value.lstrip("[")[:-1]) if is_expression(value) else None


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _tail(resource: Any) -> str:
    return f"), {lowered_name(resource)})), false())]"
