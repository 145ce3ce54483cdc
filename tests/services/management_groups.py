"""Management groups, to which access comes some time after their creation."""

from armproxy.api import Request, ResourceId, Response
from armproxy.simulator.azure import Azure, Handler, Simulated
from armproxy.simulator.services.replication import Replication

_TYPE = "microsoft.management/managementgroups"


class ManagementGroups(Simulated):
    order = 35

    def __init__(self, azure: Azure) -> None:
        super().__init__(azure)
        self.access_lag: float | None = None
        """Seconds for which a new group answers 403. With None, a group is a plain resource."""

    def handle(self, request: Request, below: Handler) -> Response:
        resource = request.resource
        if self.access_lag is None or resource is None:
            return below(request)
        group = next((r for r in resource.lineage() if r.type.lower() == _TYPE and r.name), None)
        if group is None:
            return below(request)
        exists = self.azure.resources.get(group) is not None
        if not exists and request.method == "PUT" and group.key == resource.key:
            return self._create(request, group)
        # Nobody has a role at a group that does not exist, so that is a 403 too.
        replication = self.azure.service(Replication)
        if not exists or replication.is_hidden(f"access to {group.key}", self.access_lag):
            return _denied(request, resource)
        return below(request)

    def _create(self, request: Request, group: ResourceId) -> Response:
        def finish() -> Response:
            self.azure.service(Replication).created(f"access to {group.key}")
            return Response.of(200, self.azure.resources.put(group, request.json))

        headers = self.azure.operations.start(request, finish, running="Running")
        return Response.of(202, {"name": group.name, "status": "NotStarted"}, headers)


def _denied(request: Request, resource: ResourceId) -> Response:
    verb = {"GET": "read", "DELETE": "delete"}.get(request.method, "write")
    message = (
        f"The client does not have authorization to perform action '{resource.type}/{verb}' over "
        f"scope '{resource}' or the scope is invalid."
    )
    return Response.of_error(403, "AuthorizationFailed", message)
