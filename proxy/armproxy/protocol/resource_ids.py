"""ARM resource IDs at every scope."""

from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple
from urllib.parse import quote

from armproxy.protocol.paths import split_path, without_dots

_IMPLIED_NAMESPACE = "Microsoft.Resources"
_MANAGEMENT_GROUPS = "microsoft.management/managementgroups"
# Its type `providers` holds each provider's preview features, so the word is no keyword there.
_FEATURES = "microsoft.features"
# What may stand where "providers" is expected. Any other word there is a mistyped scope.
_IMPLIED_TYPES = frozenset(
    {"tagnames", "locations", "operationresults", "operationstatuses", "deployments", "tenants"}
)


class ScopeKind(StrEnum):
    """What a resource lives in. EXTENSION means another resource."""

    TENANT = "tenant"
    MANAGEMENT_GROUP = "management group"
    SUBSCRIPTION = "subscription"
    RESOURCE_GROUP = "resource group"
    EXTENSION = "extension"


class ResourceIdError(ValueError):
    """The path is not a resource ID."""


class ResourceId(NamedTuple):
    """A resource, a collection (no name), or an action on a resource. `str()` gives it decoded."""

    scope: "ResourceId | None" = None
    namespace: str = ""
    types: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    action: str | None = None
    implied: bool = False
    """The ID has no `providers/NAMESPACE`, like a resource group's."""

    @classmethod
    def parse(cls, path: str, method: str = "GET") -> "ResourceId":
        """Parse a path. A leftover segment is an action for POST, and else a collection."""
        segments = split_path(path)
        may_hide_slashes = "%" in path or "\\" in path
        if may_hide_slashes and any("/" in s or "\\" in s for s in segments):
            # Azure may read these as separators, and rules must see what it sees.
            parts = "/".join(segments).replace("\\", "/").split("/")
            try:
                whole = _parse(without_dots([part for part in parts if part]), method)
                is_encoded_scope = "/" in segments[0] and whole.types
                if (whole.name or is_encoded_scope) and not whole.implied:
                    return whole
            except ResourceIdError:
                pass
        return _parse(segments, method)

    @classmethod
    def build(cls, parent: "ResourceId | str", resource_type: str, name: str) -> "ResourceId":
        """The ID of `name`, of a full type such as `Microsoft.Web/sites`, under `parent`."""
        above = cls.parse(parent) if isinstance(parent, str) else parent
        namespace, *types = resource_type.split("/")
        if not types or not all(types) or not name:
            raise ResourceIdError("An ID needs a type such as Microsoft.Web/sites, and a name.")
        if len(above.names) < len(above.types):
            raise ResourceIdError(f"The parent {above} is a collection.")
        if len(types) > 1:
            expected = resource_type.rpartition("/")[0]
            if above.type.lower() != expected.lower():
                raise ResourceIdError(f"The parent of a {resource_type} is a {expected}.")
            return above._replace(types=(*above.types, types[-1]), names=(*above.names, name))
        implied = resource_type.lower() in (
            "microsoft.resources/subscriptions",
            "microsoft.resources/resourcegroups",
            "microsoft.resources/tagnames",
        )
        return cls(above, namespace, (types[0],), (name,), implied=implied)

    @property
    def type(self) -> str:
        """The full type as it was spelled, such as `Microsoft.Web/sites/slots`."""
        return f"{self.namespace}/{'/'.join(self.types)}" if self.types else ""

    @property
    def name(self) -> str | None:
        """None for a collection."""
        return self.names[-1] if self.names and len(self.names) == len(self.types) else None

    @property
    def parent(self) -> "ResourceId | None":
        """The parent resource or else the scope. None for the tenant."""
        depth = len(self.types) - 1
        if depth < 1:
            return self.scope
        return self._replace(types=self.types[:depth], names=self.names[:depth], action=None)

    def lineage(self) -> Iterator["ResourceId"]:
        """This ID, then each ancestor up to the tenant."""
        current: ResourceId | None = self
        while current is not None:
            yield current
            current = current.parent

    @property
    def scope_kind(self) -> ScopeKind:
        """What kind of thing the resource lives in."""
        if self.scope and self.scope.namespace and not self.scope.types:
            return ScopeKind.EXTENSION
        return {
            "": ScopeKind.TENANT,
            _MANAGEMENT_GROUPS: ScopeKind.MANAGEMENT_GROUP,
            "microsoft.resources/subscriptions": ScopeKind.SUBSCRIPTION,
            "microsoft.resources/resourcegroups": ScopeKind.RESOURCE_GROUP,
        }.get(self.scope.type.lower() if self.scope else "", ScopeKind.EXTENSION)

    @property
    def subscription(self) -> str | None:
        """The ID of the subscription that it lives in, if any."""
        return self._name_of("microsoft.resources/subscriptions")

    @property
    def resource_group(self) -> str | None:
        """The name of the group that it lives in, if any."""
        return self._name_of("microsoft.resources/resourcegroups")

    def _name_of(self, resource_type: str) -> str | None:
        return next((r.name for r in self.lineage() if r.type.lower() == resource_type), None)

    @property
    def segments(self) -> list[str]:
        """The decoded segments, without the action."""
        segments = self.scope.segments if self.scope else []
        if self.namespace and not self.implied:
            segments += ("providers", self.namespace)
        for index, resource_type in enumerate(self.types):
            segments += (resource_type, *self.names[index : index + 1])
        return segments

    @property
    def path(self) -> str:
        """The form for a URL."""
        return "/" + "/".join(quote(segment, safe=":@") for segment in self.segments)

    @property
    def key(self) -> str:
        """The form to compare."""
        return str(self).lower()

    def __str__(self) -> str:
        return "/" + "/".join(self.segments)


TENANT = ResourceId()
_MAX_SEGMENTS = 100


def _parse(segments: list[str], method: str) -> ResourceId:
    end = len(segments)
    if end > _MAX_SEGMENTS:
        raise ResourceIdError(f"An ID has at most {_MAX_SEGMENTS} segments.")
    current, at = TENANT, 0
    for keyword in ("subscriptions", "resourcegroups"):
        if at + 1 >= end or segments[at].lower() != keyword:
            break
        types, names = (segments[at],), (segments[at + 1],)
        current = ResourceId(current, _IMPLIED_NAMESPACE, types, names, None, True)
        at += 2

    while at < end:
        implied = segments[at].lower() != "providers" or at + 1 == end
        if not implied:
            namespace = segments[at + 1]
            at += 2
        elif at + 1 == end and method == "POST":
            return current._replace(action=segments[at])
        elif at + 1 == end or segments[at].lower() in _IMPLIED_TYPES:
            namespace = _IMPLIED_NAMESPACE
        else:
            raise ResourceIdError(f"Expected 'providers' in place of {segments[at]!r}.")

        start = at
        if namespace.lower() == _FEATURES and at + 1 < end:
            at += 2
        while at + 1 < end and segments[at].lower() != "providers":
            at += 2
        action = None
        stop = at
        if at + 1 == end:
            at = end
            if method == "POST":
                action = segments[-1]
            else:
                stop = end
        # A provider can be a scope, as Microsoft.Capacity is for roles, but not inside a group.
        elif at < end and (implied or (at == start and current.resource_group)):
            raise ResourceIdError("Expected a resource before 'providers'.")
        own = segments[start:stop]
        current = ResourceId(current, namespace, tuple(own[::2]), tuple(own[1::2]), action, implied)
    return current
