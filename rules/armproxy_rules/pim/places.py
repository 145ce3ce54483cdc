"""Where in a template the results of `reference()` and of its own functions are written."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from armproxy import text_at, value_at
from armproxy_rules.pim.fragments import EVERYTHING, NAME
from armproxy_rules.templates.expressions import Call, Literal, constant, parse, symbol_in, type_in
from armproxy_rules.templates.modules import Module, folded, list_at, type_of

_OUTLINE_DEPTH = 8
_MAX_NAMESPACE = 256

Path = tuple[str | int | None, ...]


class Place(NamedTuple):
    """A part of a value."""

    module: Module
    value: Any
    """JSON, a node of an expression, or another place."""
    path: Path = ()
    """None stands for any key or index. The part is all that lies below the path."""
    passes: int = EVERYTHING
    """Which of its bits reach the place that is made from it."""


class _Result:
    """What is read from any one of several resources."""

    def __init__(self) -> None:
        self.outputs: dict[str, Call] = defaultdict(lambda: Call("coalesce"))
        # A call that is not known gives all of its arguments, whatever part is asked for.
        self.bodies = Call("")
        self.value = Call("coalesce", [{"outputs": self.outputs}, self.bodies])


class Results:
    """A module gives its outputs. Any other resource can repeat what the template gave it."""

    def __init__(self, module: Module, spend: Callable[[int], None]) -> None:
        self._found: dict[Hashable, _Result] = defaultdict(_Result)
        for symbol, resource in module.resources:
            kind, name = type_of(resource), text_at(resource, "/name").lower()
            spend(len(name) // 16)
            parsed = parse(name) if name.startswith("[") else None
            outline = _outline(parsed.root if parsed else Literal(name))
            keys = {symbol.lower(), name, (kind, outline), (kind,), ()}
            results = [self._found[key] for key in keys]
            if nested := module.nested.get(id(resource)):
                for label, output in nested.outputs.items():
                    spend(len(results))
                    for result in results:
                        result.outputs[label].arguments.append(Place(nested, output))
            else:
                body = [value_at(resource, "/properties"), value_at(resource, "/tags")]
                for result in results:
                    result.bodies.arguments.append(Place(module, body, (), ~NAME))

    def of(self, target: Any) -> Call | None:
        """For the narrowest group of resources that the target's text allows."""
        keys: list[Hashable] = [symbol_in(target), ()]
        if written := type_in(target):
            keys = [(written.text, _outline(target.arguments[-1])), (written.text,)]
        return next((self._found[key].value for key in keys if key in self._found), None)


def _outline(name: Any) -> tuple[Any, ...]:
    """What a resource's name and a read of it have in common, whatever the loop's index."""
    functions: list[str] = []
    while isinstance(name, Call) and name.arguments and len(functions) < _OUTLINE_DEPTH:
        functions.append(name.name)
        name = name.arguments[0]
    return (*functions, constant(name))


@dataclass(frozen=True)
class Functions:
    """Those that a template defines."""

    values: dict[str, Any] = field(default_factory=dict)
    parameters: set[str] = field(default_factory=set)

    @classmethod
    def of(cls, module: Module) -> "Functions":
        found = cls()
        for space in list_at(module.template, "/functions"):
            prefix = text_at(space, "/namespace").lower()[:_MAX_NAMESPACE]
            for name, function in folded(value_at(space, "/members")).items():
                found.values[f"{prefix}.{name}"] = value_at(function, "/output/value")
                listed = list_at(function, "/parameters")
                found.parameters.update(text_at(one, "/name").lower() for one in listed)
        return found
