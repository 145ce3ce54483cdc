"""Finds the queue keys of a write: one for each parent that its path or its body names."""

from armproxy import Request
from armproxy_rules.busy_parent.families import Family
from armproxy_rules.tables import parsed_id, texts_at

_MAX_PARENTS = 20


def keys_of(family: Family, request: Request) -> list[str]:
    if family.parent is None:
        return []
    if path := request.graph:
        # The rule graph-application queues on the same key.
        has_id = path.key and path.key_name == "id"
        return [f"graph-{path.collection.removesuffix('s')}/{path.key}"] if has_id else []
    named = texts_at(request.json, family.parent_from) if family.parent_from else []
    resources = filter(None, [request.resource, *map(parsed_id, named[:_MAX_PARENTS])])
    lineage = (above for resource in resources for above in resource.lineage())
    parent = family.parent.lower()
    return sorted({above.key for above in lineage if above.name and above.type.lower() == parent})
