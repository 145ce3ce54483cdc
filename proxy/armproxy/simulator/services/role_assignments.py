"""Microsoft.Authorization/roleAssignments."""

import re
from typing import Any

from armproxy.api import Request, ResourceId, Response, text_at
from armproxy.simulator.azure import Azure, Handler, Simulated
from armproxy.simulator.identity import TENANT
from armproxy.simulator.services.graph_applications import GraphApplications
from armproxy.simulator.services.graph_directory import GraphDirectory
from armproxy.simulator.services.replication import Replication

_TYPE = "microsoft.authorization/roleassignments"
_PRINCIPAL_FILTER = re.compile(r"principalId eq '([^']*)'")


def _grant(document: Any) -> tuple[str, ...]:
    scope, principal, role = (
        text_at(document, f"/properties/{name}").lower()
        for name in ("scope", "principalId", "roleDefinitionId")
    )
    return scope, principal, role.rpartition("/")[2]


class RoleAssignments(Simulated):
    def __init__(self, azure: Azure) -> None:
        super().__init__(azure)
        self.checks_principals = False
        """Refuse a principal that the directory does not hold."""
        self.names_existing = True
        """Older messages of RoleAssignmentExists do not say which assignment it is."""

    @property
    def documents(self) -> list[dict[str, Any]]:
        return self.azure.resources.of_type(_TYPE)

    def handle(self, request: Request, below: Handler) -> Response:
        resource = request.resource
        if request.type != _TYPE or not (resource and resource.scope):
            return below(request)
        if request.method == "GET" and resource.name is None:
            return self._listing(request, resource.scope)
        if request.method != "PUT" or not request.text("/properties/principalId"):
            return below(request)
        request = request.with_value("/properties/scope", str(resource.scope))
        refusal = self._unknown_principal(request) or self._unknown_role(request)
        if refusal := refusal or self._clash(request, resource):
            return refusal
        response = below(request)
        return response.with_status(201) if response.ok else response

    def _listing(self, request: Request, scope: ResourceId) -> Response:
        """Assignments at, above and below the scope."""
        wanted = _PRINCIPAL_FILTER.search(request.query.get("$filter", ""))
        here = scope.key.rstrip("/") + "/"
        listed = []
        for document in self.documents:
            there, principal, _ = _grant(document)
            related = here.startswith(there.rstrip("/") + "/") or there.startswith(here)
            if related and (not wanted or wanted[1].lower() == principal):
                listed.append(document)
        return Response.of(200, {"value": listed})

    def knows(self, principal: str) -> bool:
        """Whether a resource provider finds this object ID in the directory."""
        replication = self.azure.service(Replication)
        objects = self.azure.service(GraphDirectory).objects
        exists = not self.checks_principals or principal.lower() in objects
        return exists and not replication.is_hidden(principal, replication.principal_lag)

    def _unknown_role(self, request: Request) -> Response | None:
        role = _grant(request.json)[2]
        roles = self.azure.resources.of_type("microsoft.authorization/roledefinitions")
        stored = (one["id"] for one in roles if one["name"].lower() == role)
        if not any(map(self.azure.service(Replication).is_hidden, stored)):
            return None
        message = f"The role definition with ID '{role.replace('-', '')}' does not exist."
        return Response.of_error(400, "RoleDefinitionDoesNotExist", message)

    def _unknown_principal(self, request: Request) -> Response | None:
        principal = request.text("/properties/principalId").lower()
        if principal in self.azure.service(GraphApplications).documents:
            message = "Principals of type Application cannot validly be used in role assignments."
            return Response.of_error(400, "PrincipalTypeNotSupported", message)
        if self.knows(principal):
            return None
        message = (
            f"Principal {principal.replace('-', '')} does not exist in the directory {TENANT}."
        )
        return Response.of_error(400, "PrincipalNotFound", message)

    def _clash(self, request: Request, resource: ResourceId) -> Response | None:
        asked = _grant(request.json)
        if existing := self.azure.resources.get(resource):
            message = (
                "Tenant ID, application ID, principal ID, and scope are not allowed to be updated."
            )
            refusal = Response.of_error(400, "RoleAssignmentUpdateNotPermitted", message)
            return None if _grant(existing) == asked else refusal
        at_scope = self.azure.resources.children(resource._replace(names=()))
        twin = next((document for document in at_scope if _grant(document) == asked), None)
        if twin is None:
            return None
        message = "The role assignment already exists."
        if self.names_existing:
            message += (
                f" The ID of the existing role assignment is {twin['name'].replace('-', '')}."
            )
        return Response.of_error(409, "RoleAssignmentExists", message)
