"""What a PUT or PATCH takes away by leaving it out."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from armproxy import Request, pointer, text_at, value_at

_VAULTS = "microsoft.keyvault/vaults"
NETWORKS = "microsoft.network/virtualnetworks"
# A PUT of one of these replaces the children in these lists, also when the body has no such list.
PARENTS: dict[str, tuple[str, ...]] = {
    _VAULTS: ("accesspolicies",),
    "microsoft.network/loadbalancers": (
        "backendaddresspools",
        "inboundnatrules",
        "loadbalancingrules",
        "outboundrules",
        "probes",
    ),
    "microsoft.network/networksecuritygroups": ("securityrules",),
    "microsoft.network/routetables": ("routes",),
    NETWORKS: ("subnets",),
}
# From this API version on, a network keeps its subnets when the body has no `subnets` at all.
_KEEPS_SUBNETS = "2023-09-01"
# A read shows these children, and no write of the parent is known to change them.
_SHOWN_ONLY = ("defaultsecurityrules", "privateendpointconnections", "virtualnetworkpeerings")
# A PUT of one of these, or of a parent that lists one, ends each link that it leaves out.
LINKED = (f"{NETWORKS}/subnets", "microsoft.network/networkinterfaces")
_LINKS = ("networkSecurityGroup", "routeTable", "natGateway")
_GRAPH_LABELS = ("tags", "notificationemailaddresses")
_GRAPH_KEYS = ("/id", "/keyId", "/appId", "/resourceAppId", "/name")

Place = tuple[str, ...]


class Dropped(NamedTuple):
    steps: Place
    """Where it stands below the write's target, such as `("subnets", "web")`."""
    detached: str = ""
    """The ID of the resource that it linked to, if only a link goes."""

    def __str__(self) -> str:
        return ("the link " if self.detached else "") + "/".join(self.steps)


def can_drop(request: Request) -> bool:
    """Whether `dropped_by` can find anything, so that the target is worth a read."""
    if request.method not in ("PUT", "PATCH") or request.headers.get("If-None-Match") == "*":
        return False
    if not isinstance(document := request.document, Mapping):
        return True
    if request.graph:
        return any(_graph_lists(document))
    properties = _folded(value_at(document, "/properties"))
    if request.type == _VAULTS and str(properties.get("createmode")).lower() == "recover":
        return False
    if request.type in LINKED:
        return request.method == "PUT" or bool(properties)
    if known := PARENTS.get(request.type or ""):
        return any(_replaces(request, name, properties) for name in known)
    return any(isinstance(value, list) for value in properties.values())


def dropped_by(request: Request, stored: Any) -> list[Dropped]:
    """A body that cannot be read counts as leaving everything out."""
    is_readable = isinstance(request.document, Mapping)
    if request.graph:
        sent = request.document if is_readable else dict.fromkeys(stored)
        return [
            Dropped(place)
            for place, asked in _graph_lists(sent)
            if _loses_entry(asked, value_at(stored, pointer(*place)))
        ]
    held = value_at(stored, "/properties")
    asked = _folded(request.get("/properties")) if is_readable else dict.fromkeys(_folded(held))
    dropped: list[Dropped] = []
    if request.type in LINKED:
        dropped += _detached((), asked, held, merges=request.method == "PATCH")
    for name, children in held.items() if isinstance(held, Mapping) else ():
        if isinstance(children, list) and _replaces(request, name.lower(), asked):
            dropped += _dropped_from(name, children, asked.get(name.lower()), request)
    return dropped


def _replaces(request: Request, name: str, properties: Mapping[str, Any]) -> bool:
    """Whether the write sets the list of this name."""
    if name in properties:
        return name not in _SHOWN_ONLY
    is_kept = request.type == NETWORKS and (request.api_version or "") >= _KEEPS_SUBNETS
    return request.method == "PUT" and name in PARENTS.get(request.type or "", ()) and not is_kept


def _dropped_from(name: str, held: list[Any], asked: Any, parent: Request) -> Iterator[Dropped]:
    is_known = name.lower() in PARENTS.get(parent.type or "", ())
    kept = {_child_name(e).lower(): e for e in asked} if isinstance(asked, list) else {}
    for child in held:
        # Any other list holds settings, or links back from the resources that use this one.
        if not (is_known or text_at(child, "/id").lower().startswith(f"{parent.key}/")):
            continue
        steps = (name, _child_name(child))
        if (entry := kept.get(steps[1].lower())) is None:
            yield Dropped(steps)
        elif value_at(entry, "/properties") is not None or text_at(entry, "/name"):
            properties = _folded(value_at(entry, "/properties"))
            yield from _detached(steps, properties, value_at(child, "/properties"), merges=False)


def _child_name(entry: Any) -> str:
    """An access policy has no name, and a principal can have one for each application."""
    if principal := text_at(entry, "/objectId"):
        return "/".join(filter(None, (principal, text_at(entry, "/applicationId"))))
    return text_at(entry, "/name") or text_at(entry, "/id").rpartition("/")[2]


def _detached(
    steps: Place, asked: Mapping[str, Any], held: Any, *, merges: bool
) -> Iterator[Dropped]:
    for link in _LINKS:
        linked = text_at(held, f"/{link}/id")
        is_set = link.lower() in asked or not merges
        if linked and is_set and text_at(asked, f"/{link}/id").lower() != linked.lower():
            yield Dropped((*steps, link), linked)


def _graph_lists(document: Mapping[str, Any], above: Place = ()) -> Iterator[tuple[Place, Any]]:
    """The places at which a PATCH replaces entries."""
    for name, value in document.items():
        if isinstance(value, Mapping):
            yield from _graph_lists(value, (*above, name))
        elif (value is None or isinstance(value, list)) and name.lower() not in _GRAPH_LABELS:
            yield (*above, name), value


def _loses_entry(asked: Any, held: Any) -> bool:
    """Whether a list in `held` has an entry that `asked` lacks, at any depth."""
    if isinstance(held, Mapping):
        return any(_loses_entry(value_at(asked, pointer(n)), value) for n, value in held.items())
    if not isinstance(held, list):
        return False
    kept = {_entry_key(entry): entry for entry in asked} if isinstance(asked, list) else {}
    return any(_entry_key(e) not in kept or _loses_entry(kept[_entry_key(e)], e) for e in held)


def _entry_key(entry: Any) -> str:
    return next(filter(None, (text_at(entry, key) for key in _GRAPH_KEYS)), repr(entry)).lower()


def _folded(members: Any) -> dict[str, Any]:
    return {k.lower(): v for k, v in members.items()} if isinstance(members, Mapping) else {}
