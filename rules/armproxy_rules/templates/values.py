"""Works out the values of a template that follow from its text and its parameters.

That is enough for most names. Anything else, such as `uniqueString()` or `reference()`, is hidden,
and is never guessed.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from armproxy import ResourceId, pointer, text_at, value_at
from armproxy_rules.templates.expressions import Call, Literal, depth_of, parse

_MAX_DEPTH = 40
_MAX_STEPS = 200_000
_MAX_TEXT = 4000
_ABSENT: Any = object()
_PLACEHOLDER = re.compile(r"\{([0-9]{1,3})\}")


class HiddenError(Exception):
    """Only the deployment itself can work the value out."""


def _text(*parts: Any) -> str:
    if not all(type(part) in (str, int) for part in parts):
        raise HiddenError
    if len(text := "".join(map(str, parts))) > _MAX_TEXT:
        raise HiddenError
    return text


def _format(form: Any, *values: Any) -> str:
    parts = _PLACEHOLDER.split(_text(form))
    is_plain = not any("{" in part or "}" in part for part in parts)
    if not is_plain or any(int(index) >= len(values) for index in parts[1::2]):
        raise HiddenError
    return _text(*(values[int(part)] if at % 2 else part for at, part in enumerate(parts)))


def _truth(value: Any) -> bool:
    if not isinstance(value, bool):
        raise HiddenError
    return value


def _equals(one: Any, other: Any) -> bool:
    if isinstance(one, str | bool | None) and isinstance(other, str | bool | None):
        return one == other
    raise HiddenError


def _member(whole: Any, key: Any) -> Any:
    if (found := value_at(whole, pointer(key), _ABSENT)) is _ABSENT:
        raise HiddenError
    return found


def _pure(name: str, arguments: list[Any]) -> Any:
    match name, arguments:
        case ".", [whole, key]:
            return _member(whole, key)
        case "tryget", [whole, *keys]:
            return value_at(whole, pointer(*keys))
        case "format", [form, *values]:
            return _format(form, *values)
        case "concat", _:
            return _text(*arguments)
        case "tolower", [text]:
            return _text(text).lower()
        case "coalesce", _:
            return next((one for one in arguments if one is not None), None)
        case "empty", [value]:
            return not value
        case "equals", [one, other]:
            return _equals(one, other)
        case "not", [value]:
            return not _truth(value)
        case "and" | "or", _:
            return (all if name == "and" else any)(map(_truth, arguments))
        case "true" | "false" | "null", []:
            return {"true": True, "false": False, "null": None}[name]
    raise HiddenError


@dataclass
class Budget:
    """A variable can be made of two others, and so on, so the work needs a bound."""

    steps: int = _MAX_STEPS

    def spend(self, depth: int, steps: int = 1) -> None:
        self.steps -= steps
        if self.steps < 0 or depth > _MAX_DEPTH:
            raise HiddenError


@dataclass(frozen=True)
class Values:
    """Those of one template, as one deployment evaluates it."""

    template: Any
    scope: ResourceId | None
    """None if that is hidden."""
    given: Any
    """The deployment's `parameters`."""
    caller: "Values | None" = None
    """Evaluates what was given. None for the root, whose parameters are plain values."""
    budget: Budget = field(default_factory=Budget)

    def of(self, source: Any, depth: int = 0) -> Any:
        """The whole value of a part of the template. Raises HiddenError."""
        self.budget.spend(depth)
        if isinstance(source, list):
            return [self.of(item, depth + 1) for item in source]
        if isinstance(source, Mapping):
            if has_loop(source) or any(map(depth_of, source)):
                raise HiddenError
            return {key: self.of(item, depth + 1) for key, item in source.items()}
        if not (isinstance(source, str) and depth_of(source)):
            return source
        self.budget.spend(depth, len(source) // 16)
        if depth_of(source) > 1 or not (expression := parse(source, keeps_case=True)):
            raise HiddenError
        return self._evaluated(expression.root, depth + 1)

    def text_of(self, source: Any) -> str:
        """Empty for nothing. Raises HiddenError."""
        value = self.of(source)
        return "" if value is None else _text(value)

    def _evaluated(self, node: Call | Literal | int, depth: int) -> Any:
        self.budget.spend(depth)
        if not isinstance(node, Call):
            return node.text if isinstance(node, Literal) else node
        if node.name == "if" and len(node.arguments) == 3:
            is_true = _truth(self._evaluated(node.arguments[0], depth + 1))
            return self._evaluated(node.arguments[1 if is_true else 2], depth + 1)
        arguments = [self._evaluated(one, depth + 1) for one in node.arguments]
        return self._called(node.name, arguments, depth + 1)

    def _called(self, name: str, arguments: list[Any], depth: int) -> Any:
        scope = self.scope
        match name, arguments:
            case "parameters", [str(parameter)]:
                return self._parameter(parameter, depth)
            case "variables", [str(variable)]:
                return self.of(_member(value_at(self.template, "/variables"), variable), depth)
            case "resourcegroup", [] if scope and scope.resource_group:
                return {"id": scope.path, "name": scope.resource_group}
            case "subscription", [] if scope and scope.subscription:
                return {"subscriptionId": scope.subscription}
        return _pure(name, arguments)

    def _parameter(self, name: str, depth: int) -> Any:
        declared = _member(value_at(self.template, "/parameters"), name)
        if text_at(declared, "/type").lower().startswith("secure"):
            raise HiddenError
        if not isinstance(self.given, Mapping | None):
            raise HiddenError
        if (given := value_at(self.given, pointer(name))) is not None:
            value = _member(given, "value")
            value = self.caller.of(value, depth) if self.caller else value
            # A null that is passed in stands for the default.
            if value is not None:
                return value
        return self.of(value_at(declared, "/defaultValue"), depth)


def has_loop(source: Any) -> bool:
    """Whether an object makes some of its members by `copy`."""
    return isinstance(value_at(source, "/copy"), list)
