"""Whether a deployment can read one of its PIM requests, which a skip could make it miss."""

import re
from enum import IntEnum
from typing import Any

from armproxy import text_at, value_at
from armproxy_rules.pim.access import KINDS
from armproxy_rules.pim.data_flow import DataFlow
from armproxy_rules.pim.fragments import NAME, OPAQUE, spells_type
from armproxy_rules.pim.places import Place
from armproxy_rules.tables import guid
from armproxy_rules.templates.expressions import Call, symbol_in
from armproxy_rules.templates.modules import (
    DEPLOYMENTS,
    Module,
    UntouchableError,
    modules_in,
    strings_of,
    type_of,
)

_READS = re.compile(r"references?|list\w*")
_MAY_READ = re.compile(r"(?<![\w.$])(?:references?|list\w*+)\s*+\(", re.IGNORECASE)


class Reading(IntEnum):
    """Of several reads, the highest decides."""

    NONE = 0
    STORED = 1
    """ARM fetches the request by its ID, which works for as long as Azure keeps it."""
    DEPLOYED = 2
    """It fails, or gives another value, unless this deployment makes the request."""


def reading_in(template: Any, properties: Any = None) -> Reading:
    """`properties` are those of the deployment, for its parameters.

    Raises UntouchableError if a computed part of the template can hold a request.
    """
    modules = modules_in(template)
    symbols = {module: _symbols(module) for module in modules}
    flow = DataFlow(modules[0], properties, set().union(*symbols.values()) - {""})
    nested = {id(module.template) for module in modules}
    found = Reading.NONE
    for module in modules:
        _check_computed_parts(module, flow)
        if any(type_of(r) in KINDS and value_at(r, "/existing") for _, r in module.resources):
            found = max(found, Reading.STORED)
        for text in filter(_MAY_READ.search, strings_of(module.template, nested)):
            if (evaluator := module.evaluator_of(text)) is None:
                continue
            if (expression := flow.parse(text)) is None:
                return Reading.DEPLOYED
            flow.spend(len(expression.calls))
            in_reach = (symbols[module], symbols[evaluator])
            for call in expression.calls:
                if call.arguments and _READS.fullmatch(call.name):
                    bits = flow.bits(Place(evaluator, call.arguments[0]))
                    found = max(found, _reading(call, bits, in_reach))
    return found


def request_symbols(template: Any) -> set[str]:
    return set().union(*map(_symbols, modules_in(template))) - {""}


def _symbols(module: Module) -> set[str]:
    """Those of its requests and of their loops, with "" for a request that has none."""
    return {
        name.lower()
        for symbol, resource in module.resources
        if type_of(resource) in KINDS and not value_at(resource, "/existing")
        for name in (symbol, text_at(resource, "/copy/name"))
    }


def _reading(call: Call, bits: int, in_reach: tuple[set[str], ...]) -> Reading:
    """`bits` are those of the call's target. A name reaches only the template that it is in."""
    is_fetch = call.name != "references" and len(call.arguments) > 1
    if spells_type(bits):
        return Reading.STORED if is_fetch and call.name == "reference" else Reading.DEPLOYED
    if symbol := symbol_in(call.arguments[0]):
        is_request = any(symbol in names or (names and guid(symbol)) for names in in_reach)
        return Reading.DEPLOYED if is_request else Reading.NONE
    if any(in_reach) and bits & (NAME | OPAQUE):
        return Reading.STORED if is_fetch else Reading.DEPLOYED
    return Reading.STORED if is_fetch and bits & OPAQUE else Reading.NONE


def _check_computed_parts(module: Module, flow: DataFlow) -> None:
    """A request in a computed part could not be edited, and a read there could not be seen."""

    def may_hold_pim(value: Any) -> bool:
        bits = flow.bits(Place(module, value))
        return bool(bits & OPAQUE) or spells_type(bits)

    for _, resource in module.resources:
        if type_of(resource).startswith("[") and may_hold_pim(text_at(resource, "/type")):
            raise UntouchableError("a resource's type is computed, and can be a PIM type")
        is_module = type_of(resource) == DEPLOYMENTS and not value_at(resource, "/existing")
        is_computed = is_module and id(resource) not in module.nested
        if is_computed and may_hold_pim(value_at(resource, "/properties")):
            raise UntouchableError(
                "a module's template is not written inline or in a variable, "
                "and can hold or read a PIM request"
            )
