"""The names of all that a write can take away."""

from armproxy import Match, Request, ResourceId, effects
from armproxy_rules.replication import graph_objects, references
from armproxy_rules.replication.recent import RecentCreations, lineage_of, names_without_scope

_DEPLOYMENTS = "microsoft.resources/deployments"
_STACKS = "microsoft.resources/deploymentstacks"
_REMOVING_ACTIONS = ("delete", "purge", "move", "rename")
_STACK_KINDS = ("resources", "resourcegroups", "managementgroups")

DELETIONS = Match(service=None, methods={"DELETE"}, request_body=False)
ACTIONS = Match(methods={"POST"}, statuses={200, 202, 204}, request_body=False)


def removed_by(write: Request, recent: RecentCreations) -> list[str]:
    if write.method == "PUT" and write.type not in (_DEPLOYMENTS, _STACKS):
        return []
    if path := graph_objects.path_of(write):
        return graph_objects.deleted_at(path, write) if write.method == "DELETE" else []
    resource = write.resource
    if resource is None:
        return []
    names = []
    action = (resource.action or "").lower()
    if action == "moveresources":
        names += [moved.key for moved in references.resources_in(write) if not moved.implied]
    elif write.method == "DELETE" or action.startswith(_REMOVING_ACTIONS):
        names += [resource.key, *names_without_scope(resource)]
    if effects.deletes_by_action(write):
        names += map(str.lower, effects.ids_in(write.document))
    names += [owned for name in names for owned in recent.owned_by(name)]
    if effects.host_emptied_by(write):
        names += recent.owned_by(_host_of(resource.key))
    if resource.scope and _prunes_its_scope(write):
        names.append(resource.scope.key)
    return names


def note_ownership(put: Request, resource: ResourceId, recent: RecentCreations) -> None:
    """What Azure will delete with it, such as a machine's interfaces or an app's plan."""
    if effects.may_own_others(resource.type):
        recent.set_owned(resource.key, effects.deleted_with(resource, put.document))
    if host := effects.host_of(resource.type):
        recent.set_owned(_host_of(resource.key), [put.text(host.field)])


def _host_of(key: str) -> str:
    return f"host of {key}"


def _prunes_its_scope(write: Request) -> bool:
    if write.type == _DEPLOYMENTS and write.method == "PUT":
        return (
            b'"complete"' in write.lowered and write.text("/properties/mode").lower() == "complete"
        )
    if write.type != _STACKS:
        return False
    asked = (
        write.query.get(f"unmanageaction.{kind}")
        or write.text(f"/properties/actionOnUnmanage/{kind}")
        for kind in _STACK_KINDS
    )
    return "delete" in map(str.lower, asked)


def replaced_by(put: Request, resource: ResourceId) -> tuple[list[str], tuple[str, ...]]:
    """The names that a PUT ends, and those by which a later PUT ends its resource.

    A PUT can drop its children, as a network's does, or move a resource to another scope.
    """
    elsewhere, depth = names_without_scope(resource), len(resource.types)
    parents = [f"{parent}/*" for parent in lineage_of(put.key)[-depth:-1]] if depth > 1 else ()
    return [f"{put.key}/*", *elsewhere], (*parents, *elsewhere)
