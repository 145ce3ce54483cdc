"""Which new object, if any, an error says is missing."""

from dataclasses import dataclass

from armproxy import Context, GraphPath, Request, ResourceId, Response
from armproxy_rules.replication import graph_objects, references
from armproxy_rules.replication.graph_objects import object_name
from armproxy_rules.replication.not_found import NotFound, not_found_in
from armproxy_rules.replication.recent import (
    Creation,
    RecentCreations,
    lineage_of,
    names_without_scope,
    newest_of_all,
)
from armproxy_rules.replication.watcher import WRITES
from armproxy_rules.tables import (
    GUID,
    Symptom,
    check_pointers,
    messages_of,
    parsed_id,
    read_if_there,
    texts_at,
)

_GROUPS = "microsoft.resources/resourcegroups"
_GRAPH_MISSING = frozenset({"request_resourcenotfound", "directory_objectnotfound"})
# ARM's front door gives these for the call itself, whether or not the resource exists.
_WRONG_CALL = frozenset(
    {
        "invalidapiversionparameter",
        "invalidresourcenamespace",
        "invalidresourcetype",
        "missingsubscription",
        "noregisteredproviderfound",
        "subscriptionnotfound",
    }
)
_MAX_NAMES = 20


@dataclass(frozen=True, kw_only=True)
class Dependent(Symptom):
    """A write whose error means that an object in its body is missing, without saying so."""

    references: tuple[str, ...]
    """Where the body holds a resource ID, a Graph object ID or, under `…appId`, an appId."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_pointers("references", self.references)
        if not self.references:
            raise ValueError("references needs at least one entry")

    def new_reference(self, request: Request, recent: RecentCreations) -> Creation | None:
        names = (
            _name_of(text, place)
            for place in self.references
            for text in texts_at(request.json, [place])[:_MAX_NAMES]
        )
        return next(filter(None, map(recent.new, names)), None)


def _name_of(reference: str, place: str) -> str:
    if place.lower().endswith("appid"):
        return object_name("applications", "appid", reference)
    resource = parsed_id(reference) if reference.startswith("/") else None
    return resource.key if resource else reference.lower()


DEPENDENTS = (
    Dependent(
        service="graph",
        types=("servicePrincipals",),
        codes=("Authorization_RequestDenied", "Request_BadRequest"),
        message_contains=("backing application", "does not reference a valid application"),
        references=("/appId",),
    ),
)


async def in_error(
    request: Request, response: Response, recent: RecentCreations, context: Context
) -> Creation | None:
    """`response` is the reply to `request`, or the failing poll of its operation."""
    path = graph_objects.path_of(request)
    if response.status == 404 and (found := _in_404(request, path, response, recent)):
        return found
    if not (request.is_write or any(map(recent.new, lineage_of(request.key)))):
        return None  # The usual read before a create, whose message need not be searched.
    not_found = not_found_in(response.error) if response.error else None
    if not_found is None:
        return None
    if path:
        return _in_graph_not_found(path, request, not_found, recent) if request.is_write else None
    blamed = references.missing_resources(request, not_found)
    found = newest_of_all(_new_resource(resource, request, recent) for resource in blamed)
    if (
        found
        and "same region" in not_found.text
        and await _is_elsewhere(blamed[0], request, context)
    ):
        return None
    return found


def _new_resource(
    resource: ResourceId, request: Request, recent: RecentCreations
) -> Creation | None:
    # A body can refer to a role at another scope, but a read there need not ever find it.
    names = (resource.key, *(names_without_scope(resource) if request.method in WRITES else ()))
    return next(filter(None, map(recent.new, names)), None)


async def _is_elsewhere(resource: ResourceId, write: Request, context: Context) -> bool:
    """Microsoft.Network also calls a resource missing when it is in another region."""
    top = next(above for above in resource.lineage() if len(above.types) == 1)
    found = await read_if_there(f"{top.path}?api-version={write.api_version}", context)
    here = write.text("/location")
    there = found.text("/location") if found else ""
    return bool(here and there) and here.replace(" ", "").lower() != there.replace(" ", "").lower()


def _in_404(
    request: Request, path: GraphPath | None, response: Response, recent: RecentCreations
) -> Creation | None:
    """Terraform reads each resource before it creates it, so a new ancestor is not enough."""
    if path:
        return _in_graph_404(path, request, response, recent)
    resource = request.resource
    if resource is None:
        return None
    codes = response.error.codes if response.error else frozenset()
    if not codes.isdisjoint(_WRONG_CALL):
        return None
    blamed = [] if request.method in WRITES else [resource]
    if "resourcegroupnotfound" in codes and not request.is_write:
        blamed += (above for above in resource.lineage() if above.type.lower() == _GROUPS)
    elif "parentresourcenotfound" in codes and resource.parent:
        blamed.append(resource.parent)
    return next(filter(None, (recent.new(each.key) for each in blamed)), None)


def _in_graph_404(
    path: GraphPath, request: Request, response: Response, recent: RecentCreations
) -> Creation | None:
    if request.method == "DELETE":
        deleted = graph_objects.deleted_at(path, request)
        if deleted and (doomed := graph_objects.find(path, deleted[0], recent)):
            return doomed
    if not response.error or response.error.codes.isdisjoint(_GRAPH_MISSING):
        return None
    names = graph_objects.lineage_of(path)
    own = graph_objects.find(path, names[-1], recent) if names else None
    if own and not request.is_write:
        return own
    said = messages_of(response)
    if names and f"'{path.key}'" in said and (above := graph_objects.find(path, names[0], recent)):
        return above
    if own and path.rest and f"'{path.rest[-1]}'" in said:
        return own
    if request.is_write and (named := GUID.findall(said)[:_MAX_NAMES]):
        linked = (recent.new(guid) for guid in named if guid.encode() in request.lowered)
        return next(filter(None, linked), None)
    return None


def _in_graph_not_found(
    path: GraphPath, write: Request, not_found: NotFound, recent: RecentCreations
) -> Creation | None:
    linked = GUID.findall(references.text_of(write))
    if not_found.mentioned:
        named = references.missing_guids(not_found).intersection([*linked, path.key])
        return newest_of_all(
            recent.new(guid) or recent.new(object_name("applications", "appid", guid))
            for guid in named
        )
    if "objects being referenced" not in not_found.text:
        return None
    # Graph does not say which end of the link it lacks. It names an ID that is simply wrong.
    ends = [*graph_objects.lineage_of(path)[:1], *linked]
    return next(filter(None, map(recent.new, ends)), None)
