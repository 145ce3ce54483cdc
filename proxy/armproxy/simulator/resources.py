"""ARM's behaviour for any resource type that no service models more closely."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from armproxy.api import Request, ResourceId, Response, ScopeKind, thaw, value_at
from armproxy.simulator.identity import SUBSCRIPTION, TENANT

Document = dict[str, Any]

_GROUPS = "microsoft.resources/resourcegroups"
_SUBSCRIPTION = {
    "id": f"/subscriptions/{SUBSCRIPTION}",
    "subscriptionId": SUBSCRIPTION,
    "tenantId": TENANT,
    "displayName": "Simulated",
    "state": "Enabled",
}


def merged(old: Any, patch: Any) -> Any:
    """JSON merge patch."""
    if not isinstance(patch, dict):
        return thaw(patch)
    base = old if isinstance(old, dict) else {}
    changed = {key: merged(base.get(key), value) for key, value in patch.items()}
    return {key: value for key, value in (base | changed).items() if value is not None}


def page(request: Request, items: list[Any], size: int) -> Response:
    """One page of a listing, with the link to the next."""
    start = int(request.query.get("$skiptoken", "0"))
    body: Document = {"value": items[start : start + size]}
    if start + size < len(items):
        target = request.target.partition("&%24skiptoken")[0].partition("&$skiptoken")[0]
        body["nextLink"] = f"https://{request.host}{target}&$skiptoken={start + size}"
    return Response.of(200, body)


class Resources:
    def __init__(self) -> None:
        self._documents: dict[str, Document] = {}
        # No call may take longer because other resources are stored.
        self._by_collection: dict[str, dict[str, None]] = {}
        self._by_type: dict[str, dict[str, None]] = {}
        self.page_size = 100

    @property
    def documents(self) -> Mapping[str, Document]:
        """By `ResourceId.key`."""
        return self._documents

    def restore(self, documents: Iterable[Document]) -> None:
        """Hold these, as they are, and no others."""
        self._documents, self._by_collection, self._by_type = {}, {}, {}
        for document in documents:
            self._store(document["id"].lower(), document)

    def of_type(self, resource_type: str) -> list[Document]:
        return [self._documents[key] for key in self._by_type.get(resource_type.lower(), ())]

    def _store(self, key: str, document: Document) -> None:
        self._documents[key] = document
        self._by_collection.setdefault(key.rpartition("/")[0], {})[key] = None
        self._by_type.setdefault(document["type"].lower(), {})[key] = None

    def get(self, resource: ResourceId | str) -> Document | None:
        return self.documents.get(_parsed(resource).key)

    def put(self, resource: ResourceId | str, body: Any, state: str = "Succeeded") -> Document:
        resource = _parsed(resource)
        document = thaw(body) if isinstance(body, dict) else {}
        document |= {"id": str(resource), "name": resource.name, "type": resource.type}
        document["properties"] = (document.get("properties") or {}) | {"provisioningState": state}
        self._store(resource.key, document)
        return document

    def delete(self, resource: ResourceId | str) -> None:
        """Delete it and all below it."""
        key = _parsed(resource).key
        for gone in [k for k in self._documents if f"{k}/".startswith(f"{key}/")]:
            del self._by_type[self._documents.pop(gone)["type"].lower()][gone]
            del self._by_collection[gone.rpartition("/")[0]][gone]

    def children(self, collection: ResourceId) -> list[Document]:
        return [self._documents[key] for key in self._by_collection.get(collection.key, ())]

    def missing_ancestor(self, resource: ResourceId) -> Response | None:
        """ARM's 404 when the resource's group or parent does not exist."""
        for ancestor in reversed(list(resource.lineage())[1:]):
            if self.get(ancestor) is not None:
                continue
            if ancestor.type.lower() == _GROUPS:
                return not_found(ancestor)
            if ancestor.resource_group:
                message = f"The parent resource '{ancestor.name}' was not found."
                return Response.of_error(404, "ParentResourceNotFound", message)
        return None

    def handle(self, request: Request) -> Response:
        resource = request.resource
        if resource is None:
            message = f"No HTTP resource was found that matches the request URI '{request.path}'."
            return Response.of(404, {"message": message})
        if request.type == "microsoft.resources/subscriptions":
            return Response.of(200, _SUBSCRIPTION if resource.name else {"value": [_SUBSCRIPTION]})
        if missing := self.missing_ancestor(resource):
            return missing
        if request.method == "POST":
            exists = not resource.resource_group or self.get(resource) is not None
            return Response.of(200, {}) if exists else not_found(resource)
        if resource.name is None:
            if request.method != "GET":
                return Response.of_error(405, "MethodNotAllowed", "The method is not supported.")
            return page(request, _filtered(self._listing(resource), request), self.page_size)
        existing = self.get(resource)
        if request.method == "DELETE":
            self.delete(resource)
            return Response.of(200 if existing else 204)
        body = request.document if request.is_write and request.body else {}
        if not (isinstance(body, dict) and isinstance(body.get("properties") or {}, dict)):
            return Response.of_error(400, "InvalidRequestContent", "The content is not valid.")
        if request.method == "PUT":
            return Response.of(200 if existing else 201, self.put(resource, request.json))
        if existing is None:
            return not_found(resource)
        if request.method == "PATCH":
            # PATCH replaces tags whole, which is how a client removes one.
            tags = {"tags": thaw(request.json["tags"])} if "tags" in request.json else {}
            existing = self.put(resource, merged(existing, request.json) | tags)
        return Response.of(204) if request.method == "HEAD" else Response.of(200, existing)

    def _listing(self, collection: ResourceId) -> list[Document]:
        listed = collection.type.lower()
        if listed == "microsoft.resources/resources" and collection.scope:
            prefix = collection.scope.key + "/"
            return [
                document
                for key, document in self.documents.items()
                if key.startswith(prefix) and _is_tracked(document)
            ]
        if len(collection.types) == 1 and collection.scope_kind is ScopeKind.SUBSCRIPTION:
            within = f"{collection.scope}/".lower()
            return [one for one in self.of_type(listed) if one["id"].lower().startswith(within)]
        return self.children(collection)


def _filtered(documents: list[Document], request: Request) -> list[Document]:
    """By the conditions that clients use to find a resource of which they know only the name."""
    for name, value in re.findall(
        r"\b(resourceType|name) eq '([^']*)'", request.query.get("$filter", "")
    ):
        key = "name" if name == "name" else "type"
        documents = [one for one in documents if one[key].lower() == value.lower()]
    return documents


def _is_tracked(document: Document) -> bool:
    """ARM lists what has a location. Assignments, settings and deployments have none."""
    return bool(document["type"].count("/") == 1 and value_at(document, "/location"))


def not_found(resource: ResourceId) -> Response:
    if resource.type.lower() == _GROUPS:
        message = f"Resource group '{resource.name}' could not be found."
        return Response.of_error(404, "ResourceGroupNotFound", message)
    message = f"The Resource '{resource.type}/{resource.name}' was not found."
    return Response.of_error(404, "ResourceNotFound", message)


def _parsed(resource: ResourceId | str) -> ResourceId:
    return ResourceId.parse(resource) if isinstance(resource, str) else resource
