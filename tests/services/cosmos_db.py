"""Cosmos DB's own role assignments, whose principal is checked only inside the operation."""

from collections.abc import Mapping

from armproxy.api import Request, Response
from armproxy.simulator.azure import Handler, Simulated
from armproxy.simulator.identity import TENANT
from armproxy.simulator.services.role_assignments import RoleAssignments

_TYPE = "microsoft.documentdb/databaseaccounts/sqlroleassignments"


class CosmosRoleAssignments(Simulated):
    def handle(self, request: Request, below: Handler) -> Response:
        resource, principal = request.resource, request.text("/properties/principalId")
        if not (request.method == "PUT" and request.type == _TYPE and resource and principal):
            return below(request)
        if missing := self.azure.resources.missing_ancestor(resource):
            return missing

        def finish() -> Mapping[str, str] | Response:
            if self.azure.service(RoleAssignments).knows(principal):
                return below(request).with_status(200)
            message = f"The principal ID [{principal}] was not found in the tenant [{TENANT}]."
            return {"code": "BadRequest", "message": message}

        return Response.of(
            202, {"status": "Enqueued"}, self.azure.operations.start(request, finish)
        )
