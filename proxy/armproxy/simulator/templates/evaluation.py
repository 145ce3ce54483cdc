"""Evaluates the values of one template, for a preview or for a real deployment."""

import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from armproxy.api import ResourceId, pointer, text_at, value_at
from armproxy.simulator.azure import NOT_IMITATED
from armproxy.simulator.identity import TENANT
from armproxy.simulator.templates.expressions import (
    Call,
    Member,
    Node,
    TemplateError,
    Unknown,
    parse,
    spelled,
)
from armproxy.simulator.templates.functions import PURE, formatted_time, id_under

_ABSENT: Any = object()
_RUNTIME = ("reference", "list", "utcnow", "newguid")
_CONTAINERS = ("createarray", "createobject")


@dataclass(frozen=True)
class Runtime:
    """What only a real deployment knows."""

    now: float
    read: Callable[[str], Any]
    """The resource with this ID, or None."""
    act: Callable[[str], Any]
    """The reply to a POST of this path, or None if it fails."""


@dataclass(frozen=True)
class Evaluator:
    deployment: ResourceId
    template: Mapping[str, Any]
    given: Mapping[str, Any]
    """The deployment's `parameters`."""
    runtime: Runtime | None
    """None in a preview."""
    indexes: Mapping[str, int] = field(default_factory=dict)
    """By the loop's name. The resource's own loop is also under the empty name."""
    ids: dict[str, str] = field(default_factory=dict)
    """The ID of each resource of the template, by its symbol and by its name."""
    skipped: dict[str, str] = field(default_factory=dict)
    """The same for those whose condition is false."""
    loops: dict[str, list[str]] = field(default_factory=dict)
    """The IDs of the members that each loop deploys, by its symbol."""
    bound: Mapping[str, Any] = field(default_factory=dict)
    """The variables of the lambdas around the expression at hand."""
    _parameters: dict[str, Any] = field(default_factory=dict)

    @property
    def scope(self) -> ResourceId:
        return self.deployment.scope or ResourceId()

    def at(self, index: int, *loops: str) -> "Evaluator":
        return replace(self, indexes={**self.indexes, **dict.fromkeys(loops, index)})

    def value(self, source: Any) -> Any:
        if isinstance(source, Mapping):
            loops = source.get("copy") if isinstance(source.get("copy"), list) else None
            plain = {k: self.value(v) for k, v in source.items() if not (loops and k == "copy")}
            return plain | {loop["name"]: self._loop(loop) for loop in loops or ()}
        if isinstance(source, list):
            return [self.value(item) for item in source]
        if not (isinstance(source, str) and source.startswith("[") and source.endswith("]")):
            return source
        if source.startswith("[["):
            return source[1:]
        try:
            return self._node(parse(source))
        except (TypeError, ValueError, LookupError, AttributeError) as error:
            raise TemplateError(f"The expression '{source}' is not valid: {error}") from None

    def parameter(self, name: str) -> Any:
        if name.lower() not in self._parameters:
            declared = value_at(self.template, pointer("parameters", name))
            found = value_at(self.given, pointer(name, "value"), _ABSENT)
            if found is _ABSENT:
                found = self.value(value_at(declared, "/defaultValue", _ABSENT))
            if found is _ABSENT and not value_at(declared, "/nullable"):
                raise TemplateError(f"The value for the template parameter '{name}' is missing.")
            if not self.runtime and text_at(declared, "/type").lower().startswith("secure"):
                found = Unknown(f"parameters({spelled(name)})")
            self._parameters[name.lower()] = None if found is _ABSENT else found
        return self._parameters[name.lower()]

    def _loop(self, loop: Mapping[str, Any]) -> list[Any]:
        members = range(self.value(loop["count"]))
        return [self.at(index, loop["name"]).value(loop["input"]) for index in members]

    def _node(self, node: Node) -> Any:
        if isinstance(node, Member):
            whole, key = self._node(node.of), self._node(node.key)
            if isinstance(whole, Unknown) or isinstance(key, Unknown):
                return Unknown(f"{spelled(whole)}[{spelled(key)}]")
            if (found := value_at(whole, pointer(key), _ABSENT)) is _ABSENT:
                raise LookupError(f"there is no property '{key}'")
            return found
        if not isinstance(node, Call):
            return node
        name = node.name.lower()
        if name == "if" and not isinstance(test := self._node(node.arguments[0]), Unknown):
            if not isinstance(test, bool):
                raise TypeError("'if' expects a boolean")
            return self._node(node.arguments[1 if test else 2])
        if name == "lambda":
            *names, body = node.arguments
            return lambda *values: self._with(
                dict(zip(map(str, names), values, strict=False)), body
            )
        arguments = [self._node(argument) for argument in node.arguments]
        if name in _CONTAINERS:
            return PURE[name](*arguments)
        unknown = any(isinstance(argument, Unknown) for argument in arguments)
        if unknown or (not self.runtime and name.startswith(_RUNTIME)):
            return Unknown(f"{node.name}({', '.join(map(spelled, arguments))})")
        return PURE[name](*arguments) if name in PURE else self._call(name, arguments)

    def _with(self, variables: Mapping[str, Any], body: Node) -> Any:
        return replace(self, bound={**self.bound, **variables})._node(body)

    def _call(self, name: str, arguments: list[Any]) -> Any:
        scope = self.scope
        match name, arguments:
            case "parameters", [parameter]:
                return self.parameter(parameter)
            case "variables", [variable]:
                return self._variable(variable)
            case "lambdavariables", [variable]:
                return self.bound[variable]
            case "copyindex", _:
                loop = next((a for a in arguments if isinstance(a, str)), "")
                return self.indexes[loop] + sum(a for a in arguments if isinstance(a, int))
            case "deployment", []:
                return {"name": self.deployment.name, "location": "westeurope", "properties": {}}
            case "subscription", [] if scope.subscription:
                own = {"id": f"/subscriptions/{scope.subscription}", "tenantId": TENANT}
                return own | {"subscriptionId": scope.subscription, "displayName": "Simulated"}
            case "resourcegroup", [] if scope.resource_group:
                return {"id": str(scope), "name": scope.name, "location": "westus2"}
            case "managementgroup", [] if not scope.subscription:
                return {"id": str(scope), "name": scope.name}
            case "resourceid" | "subscriptionresourceid", _:
                return self._resource_id(arguments, in_group=name == "resourceid")
            case "managementgroupresourceid", _ if not scope.subscription:
                return id_under(str(scope), *arguments)
            case "newguid", []:
                return str(uuid.uuid4())
            case "utcnow", _ if self.runtime:
                return formatted_time(self.runtime.now, *arguments)
            case "reference", [target, *options] if self.runtime:
                if target.lower() in self.skipped.keys() - self.ids.keys() and not options:
                    raise LookupError(f"'{target}' is not deployed, and needs an API version")
                found = _found(self.runtime.read(self._id_of(target)), target)
                return found if "full" in map(str.lower, options) else found["properties"]
            case "references", [symbol, *options] if self.runtime:
                members = [
                    _found(self.runtime.read(one), one) for one in self.loops[symbol.lower()]
                ]
                return members if options else [member["properties"] for member in members]
            case _, [target, _, *_] if self.runtime and name.startswith("list"):
                return _found(self.runtime.act(f"{self._id_of(target)}/{name}"), target)
        return self._own_function(name, arguments)

    def _own_function(self, name: str, arguments: list[Any]) -> Any:
        namespace, _, member = name.partition(".")
        for space in value_at(self.template, "/functions", ()):
            function = value_at(space, pointer("members", member))
            if function and text_at(space, "/namespace").lower() == namespace:
                names = (one["name"].lower() for one in function.get("parameters", ()))
                given = dict(zip(names, arguments, strict=True))
                return replace(self, _parameters=given).value(function["output"]["value"])
        raise LookupError(f"{NOT_IMITATED} the function '{name}' here")

    def _id_of(self, target: str) -> str:
        """Of a symbol, a name, an ID, or a type with a name."""
        is_relative = "/" in target and not target.startswith("/")
        spelled_out = f"{self.scope}/providers/{target}" if is_relative else target
        return (self.skipped | self.ids).get(target.lower(), spelled_out)

    def _variable(self, name: str) -> Any:
        variables = value_at(self.template, "/variables", {})
        loops = {loop["name"]: loop for loop in variables.get("copy", ())}
        return self._loop(loops[name]) if name in loops else self.value(variables[name])

    def _resource_id(self, arguments: list[str], *, in_group: bool) -> str:
        at = next((index for index, argument in enumerate(arguments) if "/" in argument), 0)
        scope = self.scope
        defaults = [scope.subscription, *([scope.resource_group] if in_group else [])]
        if in_group and not scope.resource_group and at == 1 and arguments[0].count("-") == 4:
            defaults.pop()
        names = defaults[: len(defaults) - at] + list(arguments[:at])
        pairs = zip(("subscriptions", "resourceGroups"), names, strict=False)
        return id_under("".join(f"/{kind}/{n}" for kind, n in pairs if n), *arguments[at:])


def _found(reply: Any, target: str) -> Any:
    if reply is None:
        raise LookupError(f"the resource '{target}' was not found")
    return reply
