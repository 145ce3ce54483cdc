"""Which resource each entry of a template, and of its modules, will write."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from armproxy import Request, ResourceId, ResourceIdError, text_at, value_at
from armproxy_rules.templates.modules import DEPLOYMENTS, entries_of, has_inner_scope
from armproxy_rules.templates.values import HiddenError, Values

_GROUPS = "microsoft.resources/resourcegroups"
_MAX_NESTING = 20


@dataclass(frozen=True, eq=False)
class Placed:
    """One entry of a template. A module stands here only if its template cannot be seen."""

    source: Any
    type: str
    id: ResourceId | None
    """None where a loop or an expression hides it."""
    values: Values
    evaluations: int
    """How often ARM evaluates its text."""
    is_certain: bool
    """False if its condition, or that of a module around it, is hidden."""


@dataclass(frozen=True)
class _Site:
    """Where the entries of one `resources` go."""

    template: Any
    values: Values
    scope: ResourceId | None
    evaluations: int = 1
    is_certain: bool = True
    nesting: int = 0


def placed_in(template: Any, deployment: Request) -> list[Placed]:
    """Every entry that may be deployed. `deployment` gives the scope and the parameters."""
    scope = (deployment.resource and deployment.resource.scope) or ResourceId()
    link = deployment.get("/properties/parametersLink")
    # Values takes what is not an object for hidden.
    given = "linked" if link else deployment.get("/properties/parameters")
    return list(_placed(template, _Site(template, Values(template, scope, given), scope)))


def _placed(holder: Any, site: _Site, parent: Placed | None = None) -> Iterator[Placed]:
    for _, source in entries_of(holder):
        if not isinstance(source, Mapping) or value_at(source, "/existing"):
            continue
        kind = text_at(source, "/type")
        # A child inside its parent can give only the last part of its type and name.
        above = parent if "." not in kind else None
        kind = f"{above.type}/{kind}" if above else kind
        condition = _condition(source, site.values)
        is_certain = site.is_certain and condition is True
        resource = _id_of(source, kind, site, above)
        placed = Placed(source, kind, resource, site.values, site.evaluations, is_certain)
        if condition is not False:
            inner = _module(placed, site) if kind.lower() == DEPLOYMENTS else None
            yield from _placed(inner.template, inner) if inner else [placed]
        yield from _placed(source, site, placed)


def _condition(source: Any, values: Values) -> Any:
    with suppress(HiddenError):
        return values.of(value_at(source, "/condition", True))
    return None


def _id_of(source: Any, kind: str, site: _Site, above: Placed | None) -> ResourceId | None:
    if value_at(source, "/copy") is not None or site.scope is None:
        return None
    with suppress(HiddenError, ResourceIdError, ValueError):
        name = site.values.text_of(value_at(source, "/name"))
        if above:
            return above.id and ResourceId.parse(f"{above.id.path}/{kind.split('/')[-1]}/{name}")
        scope = _scope_of(source, site.scope, site.values)
        if kind.lower() == _GROUPS:
            return ResourceId.parse(f"/subscriptions/{scope.subscription}/resourceGroups/{name}")
        namespace, *types = kind.split("/")
        pairs = zip(types, name.split("/"), strict=True)
        below = "/".join(part for pair in pairs for part in pair)
        return ResourceId.parse(f"{scope.path.rstrip('/')}/providers/{namespace}/{below}")
    return None


def _scope_of(source: Any, home: ResourceId, values: Values) -> ResourceId:
    """Raises HiddenError and ResourceIdError."""
    keys = ("/subscriptionId", "/resourceGroup", "/scope")
    subscription, group, scope = (values.text_of(value_at(source, key)) for key in keys)
    if subscription or group:
        path = f"/subscriptions/{subscription or home.subscription}"
        return ResourceId.parse(f"{path}/resourceGroups/{group}" if group else path)
    if scope.startswith("/"):
        return ResourceId.parse(scope)
    # A management group is named as a scope of the tenant, and anything else as one of `home`.
    above = home.path if home.subscription else ""
    return ResourceId.parse(f"{above}/providers/{scope}") if scope else home


def _module(module: Placed, site: _Site) -> _Site | None:
    """None unless its template is inline."""
    properties = value_at(module.source, "/properties")
    template = value_at(properties, "/template")
    if not isinstance(template, Mapping) or site.nesting > _MAX_NESTING:
        return None
    # A module's own name is often hidden, and only its scope matters.
    scope = None
    if site.scope and value_at(module.source, "/copy") is None:
        with suppress(HiddenError, ResourceIdError):
            scope = _scope_of(module.source, site.scope, site.values)
    inner = replace(
        site, template=template, scope=scope, is_certain=module.is_certain, nesting=site.nesting + 1
    )
    if not has_inner_scope(site.template, properties):
        return replace(inner, evaluations=site.evaluations + 1)
    given = value_at(properties, "/parameters")
    return replace(inner, values=Values(template, scope, given, site.values, site.values.budget))
