"""Whether the rest of a template still gets the right values when a resource is left out."""

import re
from collections.abc import Iterator
from typing import Any

from armproxy import ResourceId, text_at
from armproxy_rules.templates.expressions import Call, depth_of, parse, symbol_in, type_in
from armproxy_rules.templates.modules import Module, strings_of
from armproxy_rules.templates.placement import Placed

_READS = re.compile(r"references?|list\w*")


def is_needed(
    placed: Placed, resource: ResourceId, modules: list[Module], *, is_twin: bool
) -> bool:
    """A twin has another ID, so even the ID or the name that the template makes would be wrong."""
    [(module, symbol)] = [(m, s) for m in modules for s, r in m.resources if r is placed.source]
    own = {symbol, text_at(placed.source, "/name"), text_at(placed.source, "/copy/name")}
    own |= {resource.names[-1], "/".join(resource.names)}
    names, kind = {name.lower() for name in own} - {""}, placed.type.lower()
    nested = {id(one.template) for one in modules}
    for holder in modules:
        # Only a read with an API version reaches into another template.
        if not (is_twin or holder is module or module in holder.outer):
            continue
        for text in _expressions(holder, nested, placed.source if is_twin else None):
            if (expression := parse(text)) is None:
                return True
            if is_twin and (kind in text.lower() or _spells(text, names)):
                return True
            reads = (one for one in expression.calls if _READS.fullmatch(one.name))
            if any(_needs_it_deployed(read, names, kind, is_twin=is_twin) for read in reads):
                return True
    return False


def _expressions(module: Module, nested: set[int], own: Any) -> Iterator[str]:
    """Without dependencies, which ARM drops with a resource, and without the entry `own`."""
    passed_over = {id(r.get("dependsOn")) for _, r in module.resources if isinstance(r, dict)}
    strings = strings_of(module.template, nested | passed_over | {id(own)})
    return filter(depth_of, strings)


def _spells(text: str, names: set[str]) -> bool:
    return any(name[1:-1] in text.lower() for name in names if depth_of(name))


def _needs_it_deployed(read: Call, names: set[str], kind: str, *, is_twin: bool) -> bool:
    if not read.arguments:
        return False
    # With an API version, ARM fetches a resource whether or not it deploys it.
    if read.name != "references" and len(read.arguments) > 1 and not is_twin:
        return False
    if symbol := symbol_in(read.arguments[0]):
        return symbol in names or symbol.startswith(f"{kind}/")
    named = type_in(read.arguments[0])
    return named is None or named.text.rstrip("/") == kind
