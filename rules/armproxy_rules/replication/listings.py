"""Graph listings that succeed, but leave out something which was just added."""

import re
from collections.abc import Collection

from armproxy import Context, GraphPath, LookupFailedError, Request, Response, pointer, text_at
from armproxy_rules.replication import graph_objects
from armproxy_rules.replication.graph_objects import object_name
from armproxy_rules.replication.recent import Creation, RecentCreations
from armproxy_rules.tables import GUID, MAX_SECONDS, objects_in, texts_at

_MAX_LINKS = 500
_BY_ID = re.compile(
    rf"\(?(?:(id|appid)|serviceprincipalnames/any\(\w+: ?\w+) eq '({GUID.pattern})'\){{0,2}}"
)
_BY_NAME = re.compile(r"displayname eq '([^']{1,128})'")
_PLAIN_OPTIONS = frozenset({"$select", "$top", "$filter", "$count"})


def record_links(
    request: Request,
    response: Response,
    relations: Collection[str],
    recent: RecentCreations,
    context: Context,
) -> None:
    """Remember the members that a write added, through `$ref` or `@odata.bind`."""
    path = graph_objects.path_of(request)
    if not (path and (owner := path.key or response.text("/id"))):
        return
    above = object_name(path.collection, path.key_name, owner)
    for collection, _, relation in (name.partition("/") for name in relations):
        if collection != path.collection or path.rest not in ((), (relation, "$ref")):
            continue
        place = "/@odata.id" if path.rest else pointer(f"{relation}@odata.bind") + "/*"
        listing = f"{above}/{relation}"
        added = {}
        for link in texts_at(request.json, [place])[:_MAX_LINKS]:
            for member in GUID.findall(link.lower())[-1:]:
                name = f"{listing}/{member}"
                added[member] = Creation(recent.now(), (above, listing, name, member), collection)
                recent.add([name], added[member])
        if added:
            members = [*(context.memory.get(("links", listing), {}) | added).items()]
            context.memory.set(("links", listing), dict(members[-_MAX_LINKS:]), MAX_SECONDS)


async def left_out(
    request: Request, response: Response, recent: RecentCreations, context: Context
) -> Creation | None:
    """The new object or member that this listing would hold, had it replicated."""
    path = graph_objects.path_of(request)
    if path is None or not request.query.keys() <= _PLAIN_OPTIONS:
        return None
    condition = request.query.get("$filter", "").lower()
    by_id = _BY_ID.fullmatch(condition)
    by_name = _BY_NAME.fullmatch(condition) if path.key is None else None
    if by_name and response.get("/value") == []:
        return graph_objects.find(
            path, object_name(path.collection, "displayname", by_name[1]), recent
        )
    if condition and not by_id:
        return None
    if path.key is None and by_id:
        name = object_name(path.collection, by_id[1] or "appid", by_id[2])
        creation = graph_objects.find(path, name, recent)
        return creation if creation and response.get("/value") == [] else None
    if len(path.rest) != 1 or (by_id and by_id[1] != "id"):
        return None
    members = context.memory.get(("links", graph_objects.lineage_of(path)[-1]), {})
    expected: dict[str, Creation] = {
        member: creation
        for member, creation in members.items()
        if (not by_id or member == by_id[2]) and recent.is_new(creation)
    }
    listed = _whole_listing(response) if expected else None
    for member, creation in expected.items():
        if listed is not None and member not in listed and await _listable(path, member, context):
            return creation
    return None


def not_returned(request: Request, response: Response, recent: RecentCreations) -> Creation | None:
    """A new object whose ID `getByIds` was asked for, and did not find."""
    listed, path = _whole_listing(response), graph_objects.path_of(request)
    kinds = {f"{kind.lower()}s" for kind in texts_at(request.json, ["/types/*"])}
    for asked in texts_at(request.json, ["/ids/*"]) if path and listed is not None else ():
        creation = path and graph_objects.find(path, asked.lower(), recent)
        is_wanted = creation and (not kinds or {creation.collection, "directoryobjects"} & kinds)
        if is_wanted and asked.lower() not in (listed or ()):
            return creation
    return None


def _whole_listing(response: Response) -> set[str] | None:
    """The IDs in a listing. None when that does not show who is absent."""
    items = response.get("/value")
    if not isinstance(items, list) or response.get("/@odata.nextLink"):
        return None
    listed = {text_at(item, "/id").lower() for item in objects_in(items)}
    return None if "" in listed else listed


async def _listable(path: GraphPath, member: str, context: Context) -> bool:
    """On v1.0, Graph never lists the service principals in a group."""
    if path.version != "v1.0":
        return True
    kind = context.memory.get(("kind", member))
    if kind is None:
        try:
            found = await context.get(f"/v1.0/directoryObjects/{member}?$select=id")
        except LookupFailedError:
            return False
        kind = found.text("/@odata.type").lower()
        if found.status != 404:
            context.memory.set(("kind", member), kind, MAX_SECONDS)
    return kind not in ("", "#microsoft.graph.serviceprincipal")
