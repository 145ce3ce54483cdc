"""Finds the resources of a template and of its modules. Nothing here evaluates anything."""

import re
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from armproxy import Request, UnreadableError, dumps, loads, text_at, value_at
from armproxy_rules.templates.expressions import depth_of

DEPLOYMENTS = "microsoft.resources/deployments"
STACKS = "microsoft.resources/deploymentstacks"
MAX_TEMPLATE = 4 * 2**20
TOO_LARGE = "the edit would break ARM's limit on the size of an expression or a template"
_VARIABLE = re.compile(r"\[++\s*+variables\(\s*+'([^']*+)'\s*+\)\s*+\]", re.IGNORECASE)
_MAX_ALIASES = 8
_MAX_ALIAS_LENGTH = 512


class UntouchableError(Exception):
    """The deployment must go as it is. The message says why, and is safe to log."""


@dataclass(eq=False)
class Module:
    """The root template or a nested one."""

    template: Any
    outer: tuple["Module", ...] = ()
    """Those that evaluate its text before it does, as with `outer` scope or in a variable."""
    callers: list[tuple["Module", Any]] = field(default_factory=list)
    """The `properties` of each deployment of it, with the module in which they are written."""
    nested: dict[int, "Module"] = field(default_factory=dict)
    """By the `id()` of the resource that deploys it."""

    @cached_property
    def resources(self) -> list[tuple[str, Any]]:
        return list(resources_of(self.template))

    @cached_property
    def variables(self) -> dict[str, Any]:
        return folded(value_at(self.template, "/variables"))

    @cached_property
    def outputs(self) -> dict[str, Any]:
        return folded(value_at(self.template, "/outputs"))

    def evaluator_of(self, text: str) -> "Module | None":
        """Whose parameters and variables a string of this template means. None for plain text."""
        depth = depth_of(text)
        return (*self.outer, self)[depth - 1] if 0 < depth <= len(self.outer) + 1 else None


def folded(value: Any) -> dict[str, Any]:
    """An object's members by their keys in lower case. Empty for anything else."""
    return {key.lower(): item for key, item in value.items()} if isinstance(value, Mapping) else {}


def list_at(document: Any, path: str) -> list[Any]:
    found = value_at(document, path)
    return found if isinstance(found, list) else []


def template_in(request: Request) -> Any:
    """The inline template, which may have come as a string of JSON."""
    template = request.get("/properties/template")
    try:
        return loads(template.encode()) if isinstance(template, str) else template
    except (UnreadableError, UnicodeError):
        return None


def with_template(request: Request, template: Any) -> Request:
    """In the form in which the request had its own. Raises UntouchableError."""
    try:
        is_text = isinstance(request.get("/properties/template"), str)
        written = dumps(template).decode() if is_text else template
        sent = request.with_value("/properties/template", written)
    except TypeError:
        raise UntouchableError("the template holds text that is not valid Unicode") from None
    if len(sent.body) > MAX_TEMPLATE:
        raise UntouchableError(TOO_LARGE)
    return sent


def type_of(resource: Any) -> str:
    return text_at(resource, "/type").lower()


def entries_of(parent: Any) -> list[tuple[str, Any]]:
    """The symbol, if any, and body of each resource that a template or a resource holds."""
    resources = value_at(parent, "/resources")
    if isinstance(resources, Mapping):
        return list(resources.items())
    return [("", resource) for resource in resources] if isinstance(resources, list) else []


def resources_of(parent: Any) -> Iterator[tuple[str, Any]]:
    """The same with the children inside them."""
    for symbol, resource in entries_of(parent):
        yield symbol, resource
        yield from resources_of(resource)


def modules_in(template: Any) -> list[Module]:
    """The template, and once each, every template inside it that is inline or in a variable."""
    modules = [Module(template)]
    in_variables: dict[int, Module] = {}
    for parent in modules:
        for _, resource in parent.resources:
            if type_of(resource) != DEPLOYMENTS:
                continue
            properties = value_at(resource, "/properties")
            holder, source = _behind_variables(parent, value_at(properties, "/template"))
            if not isinstance(source, Mapping):
                continue
            if holder:
                child = in_variables.setdefault(id(source), Module(source, (*holder.outer, holder)))
            else:
                is_inner = has_inner_scope(parent.template, properties)
                child = Module(source, parent.outer if is_inner else (*parent.outer, parent))
            if not child.callers:
                modules.append(child)
            child.callers.append((parent, properties))
            parent.nested[id(resource)] = child
    return modules


def _behind_variables(module: Module, value: Any) -> tuple[Module | None, Any]:
    """What `[variables('name')]` stands for, and whose variable that is."""
    holder = None
    for _ in range(_MAX_ALIASES):
        is_short = isinstance(value, str) and len(value) <= _MAX_ALIAS_LENGTH
        found = _VARIABLE.fullmatch(value) if is_short else None
        if not (found and (owner := (holder or module).evaluator_of(value))):
            break
        holder, value = owner, owner.variables.get(found[1].lower())
    return holder, value


def has_inner_scope(template: Any, properties: Any) -> bool:
    """Whether the module with these `properties`, in this template, has parameters of its own."""
    scope = text_at(properties, "/expressionEvaluationOptions/scope").lower()
    return scope == "inner" if scope else text_at(template, "/languageVersion").startswith("2.")


def check_skippable(request: Request, template: Any) -> None:
    """Raises UntouchableError if a skip could delete something, or if a part cannot be seen."""
    if request.type == STACKS:
        raise UntouchableError("a deployment stack detaches or deletes what a condition skips")
    _check_deployment(request.get("/properties"))
    for module in modules_in(template):
        for _, resource in module.resources:
            if type_of(resource) == DEPLOYMENTS and not value_at(resource, "/existing"):
                _check_deployment(value_at(resource, "/properties"))


def _check_deployment(properties: Any) -> None:
    if not isinstance(properties, Mapping):
        raise UntouchableError("a module's properties are not written inline")
    if text_at(properties, "/mode").lower() not in ("", "incremental"):
        raise UntouchableError(
            "it is not in Incremental mode, and Complete deletes what is skipped"
        )
    if value_at(properties, "/templateLink") is not None:
        raise UntouchableError("it has a linked template or a template spec")


def strings_of(template: Any, passed_over: Container[int]) -> Iterator[str]:
    """Those of one template, without those in the objects and lists with these `id()`s."""
    pending = [template]
    while pending:
        value = pending.pop()
        if isinstance(value, str):
            yield value
        elif value is not template and id(value) in passed_over:
            continue
        elif isinstance(value, list):
            pending += value
        elif isinstance(value, Mapping):
            pending += (*value, *value.values())
