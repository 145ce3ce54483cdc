"""Traces a value of a template back to the text from which it can be made.

Nothing is evaluated: both sides of an `if()` and all members of a loop count. The places that a
value comes from form a graph, and the bits of `fragments.py` flow along its edges. A place is
visited once and can gain each bit once, so the work is linear, and a cycle does no harm.
"""

from collections.abc import Container, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from armproxy import text_at, value_at
from armproxy_rules.pim.access import mentions_pim
from armproxy_rules.pim.fragments import EVERYTHING, NAME, OPAQUE, bits_of, spoils_name
from armproxy_rules.pim.places import Functions, Path, Place, Results
from armproxy_rules.templates.expressions import (
    MEMBER,
    Call,
    Expression,
    Literal,
    constant,
    first_text,
    is_id,
    parse,
    type_in,
)
from armproxy_rules.templates.modules import Module, UntouchableError, folded

MAX_STEPS = 250_000
_MAX_PATH = 8
_WITHOUT_TEXT = {
    *("and", "contains", "copyindex", "empty", "endswith", "equals", "greater", "indexof"),
    *("length", "less", "not", "or", "range", "startswith", "uniquestring"),
}
_DECODERS = {"base64tojson", "base64tostring", "datauritostring", "uricomponenttostring"}


@dataclass(eq=False, slots=True)
class _Node:
    value: Any
    """Kept, so that its `id()` is not used again."""
    bits: int = 0
    users: list[tuple["_Node", int]] = field(default_factory=list)


class DataFlow:
    """Raises UntouchableError once it has taken MAX_STEPS."""

    def __init__(self, root: Module, properties: Any, symbols: Container[str]) -> None:
        """`properties` are those of the deployment, and `symbols` those of its PIM requests."""
        self._root, self._properties = root, properties
        self._steps = 0
        self._nodes: dict[Hashable, _Node] = {}
        self._objects: dict[int, tuple[Any, dict[str, Any]]] = {}
        self._bits_of = cache(lambda text: bits_of(text, symbols))
        self._spoils_name = cache(spoils_name)
        self._results = cache(lambda module: Results(module, self.spend))
        self._functions = cache(Functions.of)
        self.parse = cache(self._parse)

    def bits(self, place: Place) -> int:
        pending: list[tuple[Place, _Node]] = []
        wanted = self._node(place, pending)
        while pending:
            place, node = pending.pop()
            for source in self._sources(place):
                self.spend(1)
                if isinstance(source, Place):
                    origin = self._node(source, pending)
                    origin.users.append((node, source.passes))
                    self._spread(node, origin.bits & source.passes)
                else:
                    self._spread(node, source)
        return wanted.bits

    def spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > MAX_STEPS:
            raise UntouchableError("its expressions are too many to follow")

    def _node(self, place: Place, pending: list[tuple[Place, _Node]]) -> _Node:
        path = place.path[:_MAX_PATH]
        key = (place.module, id(place.value), path)
        if key not in self._nodes:
            self._nodes[key] = _Node(place.value)
            pending.append((Place(place.module, place.value, path), self._nodes[key]))
        return self._nodes[key]

    def _spread(self, node: _Node, bits: int) -> None:
        pending = [(node, bits)]
        while pending:
            node, bits = pending.pop()
            if bits & ~node.bits:
                node.bits |= bits
                self.spend(len(node.users))
                pending += ((user, bits & passes) for user, passes in node.users)

    def _parse(self, text: str) -> Expression | None:
        self.spend(len(text) // 8)
        expression = parse(text)
        if expression:
            # What a lambda is given stands somewhere in the expression around it.
            for call in expression.calls:
                if call.name == "lambdavariables":
                    call.arguments = [expression.root]
        return expression

    def _sources(self, place: Place) -> Iterator[Place | int]:
        """The places from which this one is made, and the bits that it has of its own."""
        module, value, path, _ = place
        key, rest = (path[0], path[1:]) if path else (None, ())
        if isinstance(value, Place):
            yield value._replace(path=value.path + path)
        elif isinstance(value, Call):
            self.spend(len(value.arguments))
            yield from self._sources_of_call(module, value, path)
        elif isinstance(value, Literal):
            yield self._bits_of(value.text)
        elif isinstance(value, str):
            yield self._source_of_string(module, value, path)
        elif isinstance(value, list):
            items = value[key : key + 1] if isinstance(key, int) and key >= 0 else value
            yield from (Place(module, item, rest) for item in items)
        elif isinstance(value, Mapping) and isinstance(key, str):
            members = self._members(value)
            yield from (Place(module, members[k], rest) for k in (key, "") if k in members)
        elif isinstance(value, Mapping):
            yield from (Place(module, item, rest) for item in self._members(value).values())
            yield from (Place(module, name) for name in value if not path and mentions_pim(name))

    def _source_of_string(self, module: Module, text: str, path: Path) -> Place | int:
        self.spend(len(text) // 256)
        if (evaluator := module.evaluator_of(text)) is None:
            return self._bits_of(text.lower())
        if expression := self.parse(text):
            return Place(evaluator, expression.root, path)
        return self._bits_of(text.lower()) | OPAQUE

    def _members(self, value: Mapping[str, Any]) -> dict[str, Any]:
        """With what its `copy` loops make. Those with computed keys are under the empty key."""
        if id(value) not in self._objects:
            members = folded(value)
            loops = members.get("copy")
            for loop in loops if isinstance(loops, list) else [loops] if loops else ():
                # The loop of an output has no name.
                name = text_at(loop, "/name").lower() or "value"
                members.setdefault(name, Call("concat", [[value_at(loop, "/input")]]))
            if computed := [item for key, item in members.items() if key[:1] in ("", "[")]:
                members[""] = Call("coalesce", computed)
            self._objects[id(value)] = (value, members)
        return self._objects[id(value)][1]

    def _member(self, value: Any, key: str) -> Any:
        return self._members(value).get(key) if isinstance(value, Mapping) else None

    def _sources_of_call(self, module: Module, call: Call, path: Path) -> Iterator[Place | int]:
        name, arguments = call.name, call.arguments
        if name in (MEMBER, "tryget") and arguments:
            yield Place(module, arguments[0], (*map(constant, arguments[1:]), *path))
        elif name == "parameters":
            yield from self._parameter(module, first_text(call), path)
        elif name == "variables":
            variables, key = self._member(module.template, "variables"), first_text(call)
            is_missing = key is not None and self._member(variables, key) is None
            yield OPAQUE if is_missing else Place(module, variables, (key, *path))
        elif name in ("reference", "references") and arguments:
            path = path[name == "references" :]
            path = path[path[:1] == ("properties",) :]
            yield Place(module, self._results(module).of(arguments[0]), path)
        elif name in ("if", "coalesce"):
            yield from (Place(module, item, path) for item in arguments[name == "if" :])
        elif name == "createarray":
            yield Place(module, arguments, path)
        elif name == "createobject" and path:
            for label, item in zip(map(constant, arguments[::2]), arguments[1::2], strict=False):
                if path[0] is None or label in (None, path[0]):
                    yield Place(module, item, path[1:])
        elif name in ("concat", "union", "filter") and path:
            moved = tuple(key if isinstance(key, str) else None for key in path)
            yield from (Place(module, item, moved) for item in arguments)
        elif name in ("first", "last", "shallowmerge"):
            yield from (Place(module, item, (None, *path)) for item in arguments)
        elif name in ("guid", "newguid"):
            yield NAME
        elif name in _DECODERS:
            yield OPAQUE
        elif name == "deployment" and path[:1] not in (("name",), ("location",)):
            # It repeats the template and the parameters.
            yield OPAQUE
        elif written := type_in(call):
            yield Place(module, written)
        elif name not in _WITHOUT_TEXT:
            passes = ~NAME if self._is_no_name(call) else EVERYTHING
            yield from (Place(module, item, (), passes) for item in arguments)
            yield Place(module, self._functions(module).values.get(name), path)

    def _is_no_name(self, call: Call) -> bool:
        joined = {"concat": call.arguments, "format": call.arguments[:1]}.get(call.name, ())
        texts = (item.text for item in joined if isinstance(item, Literal))
        return is_id(call) or any(map(self._spoils_name, texts))

    def _parameter(self, module: Module, name: str | None, path: Path) -> Iterator[Place | int]:
        declared = self._member(module.template, "parameters")
        if name is not None and self._member(declared, name) is None:
            # The arguments of a template's own function are followed where it is called.
            yield 0 if name in self._functions(module).parameters else OPAQUE
        yield Place(module, declared, (name, "defaultvalue", *path))
        for caller, properties in module.callers or [(self._root, self._properties)]:
            given = self._member(properties, "parameters")
            yield Place(caller, given, (name, "value", *path))
            is_secret = self._member(self._member(given, name or ""), "reference")
            yield OPAQUE if is_secret or self._member(properties, "parameterslink") else 0
