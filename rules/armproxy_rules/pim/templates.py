"""Finds the PIM requests in a template and its modules."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from armproxy import Request, thaw, value_at
from armproxy_rules.pim.access import KINDS, Kind, mentions_pim
from armproxy_rules.pim.documents import ASSIGN, UPDATE, request_type
from armproxy_rules.templates import skips
from armproxy_rules.templates.expressions import is_expression
from armproxy_rules.templates.modules import UntouchableError, check_skippable, modules_in, type_of


@dataclass(frozen=True)
class Declaration:
    """A PIM request in a template, which a loop may turn into many."""

    kind: Kind
    resource: Any
    evaluations: int = 1
    """How often ARM evaluates its text, which is how many `[` an expression in it may have."""


def declarations(template: Any) -> Iterator[Declaration]:
    """An `existing` entry is a read, and is left out."""
    for module in modules_in(template):
        for _, resource in module.resources:
            kind = KINDS.get(type_of(resource))
            if kind and not value_at(resource, "/existing"):
                yield Declaration(kind, resource, len(module.outer) + 1)


def may_grant(declaration: Declaration) -> bool:
    asked = request_type(value_at(declaration.resource, "/properties"))
    return asked in ("", ASSIGN, UPDATE) or is_expression(asked)


def check_structure(request: Request, template: Any) -> None:
    """Raises UntouchableError if a skip could delete something, or if a part cannot be seen."""
    check_skippable(request, template)
    for module in modules_in(template):
        for _, resource in module.resources:
            kind = type_of(resource)
            if kind not in KINDS and mentions_pim(kind) and not value_at(resource, "/existing"):
                raise UntouchableError("a resource has an unusual PIM type")


def with_skips(template: Any, names: Mapping[Kind, Collection[str]]) -> Any:
    """A copy in which the requests with these names, GUIDs in lower case, are not deployed."""
    edited = thaw(template)
    granting = filter(may_grant, declarations(edited))
    skips.skip((one.resource, one.evaluations, names.get(one.kind, ())) for one in granting)
    return edited
