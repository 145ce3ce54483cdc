"""User-assigned identities, and the `identity` block of any resource."""

import uuid
from collections.abc import Mapping
from typing import Any

from armproxy.api import Request, ResourceId, Response, text_at, thaw, value_at
from armproxy.simulator.azure import Handler, Simulated
from armproxy.simulator.identity import TENANT
from armproxy.simulator.services.graph_directory import GraphDirectory
from armproxy.simulator.services.replication import Replication

_IDENTITIES = "microsoft.managedidentity/userassignedidentities"
_STRICT_TYPES = ("microsoft.apimanagement/service",)


class ManagedIdentities(Simulated):
    order = 60

    def handle(self, request: Request, below: Handler) -> Response:
        resource = request.resource
        if not (request.method in ("PUT", "PATCH") and resource and resource.name and request.json):
            return below(request)
        if request.type == _IDENTITIES and request.method == "PUT":
            return below(
                request.with_value("/properties", self._principal(resource, "/properties"))
            )
        identity = thaw(request.get("/identity"))
        if not isinstance(identity, dict):
            return below(request)
        assigned = identity.get("userAssignedIdentities")
        if isinstance(assigned, Mapping):
            if request.type in _STRICT_TYPES and any(assigned.values()):
                message = "The identity values must be null or empty objects."
                return Response.of_error(400, "InvalidIdentityValues", message)
            identity["userAssignedIdentities"] = {
                name: None if value is None else self._details(name)
                for name, value in assigned.items()
                if value is not None or request.method == "PATCH"
            }
        if "systemassigned" in text_at(identity, "/type").lower():
            identity["principalId"] = self._principal(resource, "/identity")["principalId"]
            identity["tenantId"] = TENANT
        return below(request.with_value("/identity", identity))

    def _principal(self, resource: ResourceId, place: str) -> dict[str, Any]:
        stored = value_at(self.azure.resources.get(resource), place)
        if text_at(stored, "/principalId"):
            return dict(stored)
        client_id = str(uuid.uuid4())
        directory = self.azure.service(GraphDirectory)
        object_id = directory.add("servicePrincipals", {"appId": client_id})["id"]
        self.azure.service(Replication).created(object_id)
        return {"tenantId": TENANT, "principalId": object_id, "clientId": client_id}

    def _details(self, identity_id: str) -> dict[str, str]:
        stored = self.azure.resources.documents.get(identity_id.lower())
        return {
            name: text_at(stored, f"/properties/{name}") for name in ("principalId", "clientId")
        }
