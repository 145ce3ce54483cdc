"""Graph's directory objects and their members, and the passwords of applications."""

import re
import secrets
import uuid
from typing import Any, ClassVar

from armproxy.api import GraphPath, Request, Response, thaw
from armproxy.simulator.azure import Azure, Handler, Simulated
from armproxy.simulator.identity import CLIENT_ID, OBJECT_ID, TENANT
from armproxy.simulator.services.graph_applications import GraphApplications
from armproxy.simulator.services.replication import Replication, graph_not_found

Document = dict[str, Any]

_TYPES = {
    "serviceprincipals": "servicePrincipal",
    "groups": "group",
    "users": "user",
    "administrativeunits": "administrativeUnit",
}
_EQUALS = re.compile(r"(\w+) eq '([^']*)'")
_ANY = re.compile(r"(\w+)/any\(\w+: ?\w+ eq '([^']*)'\)")


class GraphDirectory(Simulated):
    order = 90
    kept: ClassVar = {"objects": dict[str, Document], "links": dict[tuple[str, str], list[str]]}

    def __init__(self, azure: Azure) -> None:
        super().__init__(azure)
        self.objects: dict[str, Document] = {}
        """By object ID."""
        self.links: dict[tuple[str, str], list[str]] = {}
        """The IDs under an object's `members` or `owners`."""
        self.owns_applications_only = True
        """With such a permission an unknown appId gets a 403, and with a wider one a 400."""
        self.add("servicePrincipals", {"id": OBJECT_ID, "appId": CLIENT_ID})

    def add(self, collection: str, body: Any) -> Document:
        kind = {"@odata.type": f"#microsoft.graph.{_TYPES[collection.lower()]}"}
        document: Document = {k: v for k, v in thaw(body).items() if "@odata." not in k}
        document |= kind | {"id": document.get("id") or str(uuid.uuid4())}
        if "appId" in document:
            document["servicePrincipalNames"] = [document["appId"]]
            document["appOwnerOrganizationId"] = TENANT
        self.objects[document["id"]] = document
        for relation in ("members", "owners"):
            bound = body.get(f"{relation}@odata.bind") or ()
            self.links[document["id"], relation] = [_linked_id(link) for link in bound]
        return document

    def handle(self, request: Request, below: Handler) -> Response:
        path = request.graph
        if path and path.collection == "applications" and path.rest == ("addpassword",):
            return self._add_password(request, path)
        if path is None or path.collection not in (*_TYPES, "directoryobjects"):
            return below(request)
        if path.key is None:
            return self._collection(request, path) if path.collection in _TYPES else below(request)
        members = self._members_of(path.collection)
        name = "appId" if path.key_name == "appid" else "id"
        document = next((found for found in members if found.get(name) == path.key), None)
        if document is None:
            return graph_not_found(path.key)
        if path.rest:
            return self._relation(request, path, document["id"])
        if request.method == "GET":
            return Response.of(200, document)
        if request.method == "DELETE":
            del self.objects[document["id"]]
        else:
            document.update(thaw(request.json))
        return Response.of(204)

    def _members_of(self, collection: str) -> list[Document]:
        kind = _TYPES.get(collection, "")
        return [found for found in self.objects.values() if found["@odata.type"].endswith(kind)]

    def _collection(self, request: Request, path: GraphPath) -> Response:
        if request.method == "GET":
            return _listing(request, self._members_of(path.collection))
        if path.collection == "serviceprincipals":
            app_id = request.text("/appId").lower()
            application = GraphPath(path.version, "applications", app_id, "appid")
            known = self.azure.service(GraphApplications).find(application)
            if not known or self.azure.service(Replication).is_hidden(app_id):
                return self._no_application(app_id)
        body = {name: value for name, value in request.json.items() if name != "id"}
        return Response.of(201, self.add(path.collection, body))

    def _no_application(self, app_id: str) -> Response:
        if self.owns_applications_only:
            message = (
                "When using this permission, the backing application of the service principal "
                "being created must in the local tenant"
            )
            return Response.of_error(403, "Authorization_RequestDenied", message)
        message = (
            f"The appId '{app_id}' of the service principal does not reference a valid "
            "application object."
        )
        return Response.of_error(400, "Request_BadRequest", message)

    def _relation(self, request: Request, path: GraphPath, object_id: str) -> Response:
        replication = self.azure.service(Replication)
        relation, named = (*[step for step in path.rest if step != "$ref"], "")[:2]
        linked = self.links.setdefault((object_id, relation), [])
        if request.method == "POST":
            added = _linked_id(request.text("/@odata.id"))
            if added not in self.objects or replication.is_hidden(added):
                return graph_not_found(added)
            if added in linked:
                message = f"One or more added object references already exist: '{relation}'."
                return Response.of_error(400, "Request_BadRequest", message)
            linked.append(added)
            replication.created(f"{object_id}/{relation}/{added}")
            return Response.of(204)
        shown = [
            self.objects[member]
            for member in linked
            if member in self.objects
            and not replication.is_hidden(f"{object_id}/{relation}/{member}")
        ]
        if not named:
            if (path.version, path.collection) == ("v1.0", "groups"):
                # A known issue of v1.0.
                shown = [found for found in shown if "appId" not in found]
            return _listing(request, shown)
        if named not in [found["id"] for found in shown]:
            return graph_not_found(named)
        if request.method == "DELETE":
            linked.remove(named)
            return Response.of(204)
        return Response.of(200, self.objects[named])

    def _add_password(self, request: Request, path: GraphPath) -> Response:
        application = self.azure.service(GraphApplications).find(path)
        if application is None:
            return graph_not_found(path.key or "")
        credential = {**thaw(request.get("/passwordCredential") or {}), "keyId": str(uuid.uuid4())}
        application["passwordCredentials"] = [*application["passwordCredentials"], credential]
        return Response.of(200, credential | {"secretText": secrets.token_urlsafe()})


def _listing(request: Request, documents: list[Document]) -> Response:
    condition = request.query.get("$filter", "")
    if equal := _EQUALS.fullmatch(condition):
        documents = [found for found in documents if found.get(equal[1]) == equal[2]]
    elif among := _ANY.fullmatch(condition):
        documents = [found for found in documents if among[2] in found.get(among[1], ())]
    return Response.of(200, {"value": documents})


def _linked_id(link: str) -> str:
    return link.rpartition("/")[2].lower()
