"""Microsoft Graph's applications and their owners, on v1.0 and beta.

A PATCH leaves absent properties alone, merges complex types and replaces each collection whole.
The scopes of a pre-authorized client are `delegatedPermissionIds` on v1.0, `permissionIds` on beta.
Three things are inferred: each version refuses the other's name, an enabled role or scope cannot be
removed, and `optionalClaims: {}` clears the claims.
"""

import re
import uuid
from collections.abc import Mapping
from typing import Any, ClassVar

from armproxy.api import GraphPath, Request, Response, thaw, value_at, with_value
from armproxy.simulator.azure import Azure, Handler, Simulated
from armproxy.simulator.identity import OBJECT_ID

Document = dict[str, Any]

_BIND = "owners@odata.bind"
_ENTITLEMENTS = ("/appRoles", "/api/oauth2PermissionScopes")
_PRE_AUTHORIZED = "/api/preAuthorizedApplications"
_SCOPE_IDS = "delegatedPermissionIds"
_SCOPE_IDS_IN_BETA = "permissionIds"
_FILTER = re.compile(r"(\w+) eq '(.*)'|(\w+)/any\(\w+: ?\w+ eq '(.*)'\)")
_NEW: Document = {
    "displayName": None,
    "signInAudience": "AzureADMyOrg",
    "publisherDomain": "simulated.example",
    "isFallbackPublicClient": None,
    "identifierUris": [],
    "tags": [],
    "appRoles": [],
    "requiredResourceAccess": [],
    "keyCredentials": [],
    "passwordCredentials": [],
    "optionalClaims": None,
    "info": {},
    "api": {
        "knownClientApplications": [],
        "oauth2PermissionScopes": [],
        "preAuthorizedApplications": [],
    },
    "web": {
        "redirectUris": [],
        "implicitGrantSettings": {
            "enableAccessTokenIssuance": False,
            "enableIdTokenIssuance": False,
        },
    },
    "spa": {"redirectUris": []},
    "publicClient": {"redirectUris": []},
}


class GraphApplications(Simulated):
    kept: ClassVar = {"documents": dict[str, Document], "owners": dict[str, list[str]]}

    def __init__(self, azure: Azure) -> None:
        super().__init__(azure)
        self.documents: dict[str, Document] = {}
        """By object ID."""
        self.owners: dict[str, list[str]] = {}

    def create(self, body: Mapping[str, Any]) -> Document:
        """Add an application. Unlike a client, a test may choose its `id` and `appId`."""
        fresh = {name: body.get(name) or str(uuid.uuid4()) for name in ("id", "appId")}
        document = self.documents[fresh["id"]] = _patched(thaw(_NEW) | fresh, body)
        self.owners[fresh["id"]] = [_last_segment(link) for link in body.get(_BIND) or ()]
        return document

    def find(self, path: GraphPath) -> Document | None:
        """The application that a path names, by object ID or by `appId`."""
        if path.key_name == "appid":
            return next((d for d in self.documents.values() if d["appId"] == path.key), None)
        return self.documents.get(path.key or "") if path.key_name == "id" else None

    def handle(self, request: Request, below: Handler) -> Response:
        path = request.graph
        if path and path.collection == "directoryobjects" and path.key == OBJECT_ID:
            # azuread 2 reads its own identity before it makes that an application's owner.
            return Response.of(200, _directory_object(OBJECT_ID))
        if not (path and path.collection == "applications"):
            return below(request)
        sends_body = request.method == "PATCH" or (request.method == "POST" and not path.key)
        if sends_body and not isinstance(request.document, dict):
            return Response.of_error(400, "BadRequest", "Unable to read JSON request payload.")
        foreign = _SCOPE_IDS if request.api_version == "beta" else _SCOPE_IDS_IN_BETA
        if sends_body and any(foreign in client for client in _pre_authorized(request.json)):
            return Response.of_error(400, "Request_BadRequest", f"Invalid property '{foreign}'.")
        if path.key is None and request.method == "POST":
            body = {k: v for k, v in _stored(request).items() if k not in ("id", "appId")}
            return Response.of(201, _shown(self.create(body), request))
        if path.key is None and request.method == "GET":
            listing = self._listing(request.query.get("$filter", ""))
            return Response.of(200, {"value": [_shown(found, request) for found in listing]})
        document = self.find(path)
        if document is None:
            return below(request)
        if path.rest[:1] == ("owners",):
            return self._owners(request, path, self.owners[document["id"]])
        return (None if path.rest else self._application(request, document)) or below(request)

    def _listing(self, condition: str) -> list[Document]:
        found = _FILTER.fullmatch(condition)
        return [
            document
            for document in self.documents.values()
            if not found
            or (found[1] and document.get(found[1]) == found[2])
            or (found[3] and found[4] in document.get(found[3], ()))
        ]

    def _application(self, request: Request, document: Document) -> Response | None:
        if request.method == "GET":
            names = request.query.get("$select", "").split(",")
            shown = _shown(document, request)
            return Response.of(200, {n: shown[n] for n in names if n in shown} or shown)
        if request.method == "DELETE":
            del self.documents[document["id"]], self.owners[document["id"]]
            return Response.of(204)
        if request.method != "PATCH":
            return None
        updated = _patched(document, _stored(request))
        if any(_drops_enabled(document, updated, path) for path in _ENTITLEMENTS):
            message = "Permission (scope or role) cannot be deleted unless disabled first."
            return Response.of_error(400, "CannotDeleteOrUpdateEnabledEntitlement", message)
        document.update(updated)
        return Response.of(204)

    @staticmethod
    def _owners(request: Request, path: GraphPath, owners: list[str]) -> Response:
        named = next((step for step in path.rest[1:] if step != "$ref"), None)
        if request.method == "POST":
            added = _last_segment(request.text("/@odata.id"))
            if added in owners:
                message = "One or more added object references already exist: 'owners'."
                return Response.of_error(400, "Request_BadRequest", message)
            owners.append(added)
            return Response.of(204)
        if request.method == "GET" and named is None:
            return Response.of(200, {"value": list(map(_directory_object, owners))})
        if named not in owners:
            return Response.of_error(404, "Request_ResourceNotFound", "There is no such owner.")
        if request.method == "DELETE":
            owners.remove(named)
            return Response.of(204)
        return Response.of(200, _directory_object(named))


def _patched(document: Document, patch: Mapping[str, Any]) -> Document:
    result = dict(document)
    for name, value in patch.items():
        if "@odata." in name or name in ("id", "appId"):
            continue
        merges = isinstance(value, Mapping) and (value or name != "optionalClaims")
        result[name] = _patched(document.get(name) or {}, value) if merges else thaw(value)
    return result


def _stored(request: Request) -> Any:
    """The body with the names of v1.0, which the documents have."""
    return _renamed(request.json, _SCOPE_IDS_IN_BETA, _SCOPE_IDS)


def _shown(document: Document, request: Request) -> Any:
    is_beta = request.api_version == "beta"
    return _renamed(document, _SCOPE_IDS, _SCOPE_IDS_IN_BETA) if is_beta else document


def _renamed(document: Any, old: str, new: str) -> Any:
    clients = [
        {new if name == old else name: value for name, value in client.items()}
        for client in _pre_authorized(document)
    ]
    return with_value(document, _PRE_AUTHORIZED, clients) if clients else document


def _pre_authorized(document: Any) -> list[Document]:
    clients = value_at(document, _PRE_AUTHORIZED)
    return [c for c in clients if isinstance(c, dict)] if isinstance(clients, list) else []


def _drops_enabled(before: Document, after: Document, path: str) -> bool:
    staying = {entry.get("id") for entry in value_at(after, path) or ()}
    return any(e.get("isEnabled") and e["id"] not in staying for e in value_at(before, path) or ())


def _directory_object(object_id: str) -> Document:
    return {"@odata.type": "#microsoft.graph.servicePrincipal", "id": object_id}


def _last_segment(link: str) -> str:
    return link.rpartition("/")[2].lower()
