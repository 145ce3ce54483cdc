"""The resources and GUIDs that a call is about, and which of them an error calls missing."""

import re
from collections.abc import Iterable

from armproxy import Request, ResourceId
from armproxy_rules.replication.not_found import NotFound
from armproxy_rules.tables import GUID, guid, guid_at, parsed_id

_MAX_REFERENCES = 1000
# Bodies are searched and not parsed, since an ID can stand at any depth, and as a key too.
_RESOURCE_ID = re.compile(r'"(/(?:subscriptions|providers)/[^"]{1,2000})"')
_PLURAL = re.compile("(?:ies|es|s)$")


def text_of(request: Request) -> str:
    return request.lowered.decode(errors="replace").replace("\\/", "/")


def resources_in(request: Request) -> list[ResourceId]:
    ids = [*dict.fromkeys(_RESOURCE_ID.findall(text_of(request)))][:_MAX_REFERENCES]
    return [resource for resource in map(parsed_id, ids) if resource]


def guids_under(fields: str, request: Request) -> set[str]:
    """The GUIDs in a body's fields whose names match this pattern."""
    return set(re.findall(rf'"(?:{fields})"\s*:\s*"({GUID.pattern})"', text_of(request)))


def missing_guids(not_found: NotFound) -> set[str]:
    """Some messages leave the dashes out."""
    return {found for name in not_found.missing if (found := guid_at(name, ""))}


def missing_resources(request: Request, not_found: NotFound) -> list[ResourceId]:
    """Those in the call's path or body, or above them, that the error calls missing."""
    in_body = _with_ancestors(resources_in(request))
    about = _with_ancestors([request.resource] if request.resource else []) + in_body
    if not request.is_write:
        # Terraform reads each child before it creates it, so only a full name may blame a parent.
        full_names = {name for name in not_found.missing if "/" in name}
        return [resource for resource in about if _spellings(resource) & full_names]
    if named := [resource for resource in about if _is_called_missing(resource, not_found)]:
        return named
    if not_found.mentioned:
        suspects = [resource for resource in about if _spellings(resource) & not_found.mentioned]
    else:
        suspects = in_body
    return [
        resource
        for resource in suspects
        if any(kind.rstrip("ye").endswith(_stem(resource)) for kind in not_found.kinds)
    ]


def _with_ancestors(resources: Iterable[ResourceId]) -> list[ResourceId]:
    found = {above.key: above for resource in resources for above in resource.lineage()}
    return [resource for resource in found.values() if resource.name]


def _stem(resource: ResourceId) -> str:
    """What the singular and the plural of its type share."""
    return _PLURAL.sub("", resource.types[-1].lower()).rstrip("ye")


def _spellings(resource: ResourceId) -> set[str]:
    steps = (f"{kind}/{name}" for kind, name in zip(resource.types, resource.names, strict=True))
    name = resource.names[-1].lower()
    spellings = {resource.key, f"{resource.namespace}/{'/'.join(steps)}".lower(), name}
    return spellings | ({name.replace("-", "")} if guid(name) else set())


def _is_called_missing(resource: ResourceId, not_found: NotFound) -> bool:
    # Things of different types often share a name, so a bare one needs its type before it.
    return any(
        "/" in name or guid_at(name, "") or _stem(resource) in not_found.missing[name]
        for name in _spellings(resource) & not_found.missing.keys()
    )
