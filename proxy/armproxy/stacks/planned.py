"""Finds which create in a plan is which resource in Azure, since a plan has no ID for one.

It matches on the name, the group, the parent and the type. A wrong address would import a resource
into the wrong place, so a tie gives no address at all.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from armproxy.api import ResourceId, effects
from armproxy.protocol.paths import path_key
from armproxy.stacks.import_ids import form_of

_NAME_ATTRIBUTES = {
    "azurerm_role_definition": "role_definition_id",
    "azurerm_subscription": "alias",
}
_SCOPE_ATTRIBUTES = ("scope", "target_resource_id")
_CROWD = 100
_SYSTEMS = ("linux", "window")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_PLURAL = re.compile(r"ies$|(?<=ss)es$|(?<!s)s$")
# Where azurerm's words for a common type are not ARM's.
_PROVIDER_WORDS = {
    "microsoft.apimanagement/service": "api management",
    "microsoft.app/managedenvironments": "container app environment",
    "microsoft.containerservice/managedclusters": "kubernetes cluster",
    "microsoft.containerservice/managedclusters/agentpools": "kubernetes node pool",
    "microsoft.documentdb/databaseaccounts": "cosmosdb account",
    "microsoft.insights/components": "application insights",
    "microsoft.insights/diagnosticsettings": "monitor diagnostic setting",
    "microsoft.network/loadbalancers": "lb",
    "microsoft.network/publicipaddresses": "public ip",
    "microsoft.operationalinsights/workspaces": "log analytics workspace",
    "microsoft.sql/servers": "mssql server",
    "microsoft.web/serverfarms": "service plan",
    "microsoft.web/sites": "function app",
}

Fit = tuple[bool, ...]
"""The greater is the better."""


@dataclass(frozen=True)
class Planned:
    address: str
    type: str
    values: Mapping[str, str] = field(repr=False)
    """In lower case."""
    unknown: frozenset[str] = frozenset()
    """The attributes that were not known before the apply."""
    is_replacement: bool = False
    stem: str = ""
    """How its name begins, if the rest is random."""

    @staticmethod
    def needs(attribute: str) -> bool:
        return attribute in ("name", "scope", "type", "alias") or attribute.endswith(
            ("_id", "_name")
        )

    @property
    def is_placed(self) -> bool:
        """Whether it has a name, or at least a scope."""
        return self.name is not None or self.unknown.isdisjoint((*_SCOPE_ATTRIBUTES, "parent_id"))

    @property
    def name(self) -> str | None:
        return self.values.get(_NAME_ATTRIBUTES.get(self.type, "name")) or None


def addresses_of(resources: Iterable[ResourceId], plan: Sequence[Planned]) -> dict[str, str]:
    """By `ResourceId.key`. A wrong address is worse than none, so a tie gives none."""
    index: dict[tuple[str | None, str | None], list[Planned]] = {}
    for planned in plan:
        for mentioned in {None, *planned.values.values()}:
            index.setdefault((planned.name, mentioned), []).append(planned)
    claims: dict[str, dict[str, Fit]] = {}
    for resource in resources:
        candidates = _candidates(resource, index)
        fits = {one.address: fit for one in candidates if (fit := _fit(resource, one))}
        if address := _sole_best(fits):
            claims.setdefault(address, {})[resource.key] = fits[address]
    return {key: address for address, fits in claims.items() if (key := _sole_best(fits))}


def _candidates(
    resource: ResourceId, index: Mapping[tuple[str | None, str | None], list[Planned]]
) -> Iterator[Planned]:
    """Those of its name and those with none. Of a crowd, only the few that name its parent."""
    parent = resource.parent or ResourceId()
    for name in ((resource.name or "").lower(), None):
        for mentioned in (None, parent.key, (parent.name or "").lower()):
            found = index.get((name, mentioned), [])
            yield from found if len(found) <= _CROWD else ()


def _sole_best(fits: Mapping[str, Fit]) -> str | None:
    best = max(fits.values(), default=None)
    winners = [name for name, fit in fits.items() if fit == best]
    return winners[0] if len(winners) == 1 else None


def _fit(resource: ResourceId, planned: Planned) -> Fit | None:
    """None if they cannot be the same. The names are known not to differ."""
    values, parent = planned.values, resource.parent or ResourceId()
    if not (resource.name or "").lower().startswith(planned.stem.lower()):
        return None
    if planned.type == "azapi_resource":
        is_same_type = values.get("type", "").partition("@")[0] == resource.type.lower()
        is_there = path_key(values.get("parent_id", parent.key)) == parent.key
        same_noun = same_words = True
        if not (is_same_type and is_there):
            return None
    elif planned.type.startswith("azurerm_") and _may_be_at(resource, planned):
        same_noun, same_words = _likeness(resource.type, planned.type)
        form = form_of(planned.type)
        if form and not form.is_part and form.type.lower() == resource.type.lower():
            same_noun = same_words = True
        elif form and not form.is_part and effects.is_known_type(form.type):
            return None
        if not (same_noun or same_words or _shares_own_word(resource.type, planned.type)):
            return None
    else:
        return None
    if not planned.name and not (same_noun and same_words):
        return None
    return same_noun, same_words, planned.name is not None, _mentions(planned, parent)


def _may_be_at(resource: ResourceId, planned: Planned) -> bool:
    values, scope, parent = planned.values, resource.scope or ResourceId(), resource.parent
    group = (resource.resource_group or "").lower()
    if values.get("resource_group_name", group) != group:
        return False
    is_extension = scope.resource_group and not scope.implied
    if is_extension or resource.namespace.lower() == "microsoft.authorization":
        for attribute in _SCOPE_ATTRIBUTES:
            if attribute in values:
                return path_key(values[attribute]) == scope.key
    if parent is None or (len(resource.types) == 1 and not is_extension):
        return True
    owners = (one for one in parent.lineage() if one.scope is parent.scope)
    # A parent that every such resource has, like `blobServices/default`, is never named.
    owner = next((one for one in owners if (one.name or "").lower() != "default"), parent)
    # An attribute that is not known yet can name the parent, unless one that is known does.
    named = (name for name in values if name not in ("name", "resource_group_name"))
    has_other = any(
        _likeness(owner.type, "_" + name.rpartition("_")[0])[0] for name in named if "_" in name
    )
    return _mentions(planned, owner) or (bool(planned.unknown - {"name"}) and not has_other)


def _mentions(planned: Planned, resource: ResourceId) -> bool:
    names = ((resource.name or "").lower(), resource.key)
    own = ("name",) if resource.implied else ("name", "resource_group_name")
    return any(value in names for name, value in planned.values.items() if name not in own)


@lru_cache(maxsize=4096)
def _likeness(arm_type: str, terraform_type: str) -> tuple[bool, bool]:
    """Whether both end in the same noun, and whether ARM's has all the words of Terraform's."""
    words = [_singular(word) for word in terraform_type.split("_")[1:]]
    spoken = f"{arm_type.partition('.')[2]} {_PROVIDER_WORDS.get(arm_type.lower(), '')}"
    text = "".join(map(_singular, _WORD.findall(spoken)))
    return text.endswith(words[-1]), all(word in text or word in _SYSTEMS for word in words)


def _shares_own_word(arm_type: str, terraform_type: str) -> bool:
    """A word of the type itself, since one of the provider's, such as `network`, says little."""
    namespace, *_, own = (
        {_singular(w) for w in _WORD.findall(part)} for part in arm_type.split("/")
    )
    return not (own - namespace).isdisjoint(map(_singular, terraform_type.split("_")[1:]))


def _singular(word: str) -> str:
    return _PLURAL.sub(lambda found: "y" if found[0] == "ies" else "", word.lower())
