"""ARM refuses to delete a resource that holds tracked ones, and counts those for a while after.

Azure/azure-sdk-for-go#6374 reports it for a NetApp account after its pool.
"""

from armproxy.api import Request, Response
from armproxy.simulator.azure import Azure, Handler, Simulated

_HOLDERS = {
    "microsoft.netapp/netappaccounts": "capacitypools",
    "microsoft.network/privatednszones": "virtualnetworklinks",
}


class NestedResources(Simulated):
    def __init__(self, azure: Azure) -> None:
        super().__init__(azure)
        self.lag = 0.0
        """Seconds for which a deleted child still counts."""
        self._counts_until: dict[str, float] = {}

    def catch_up(self) -> None:
        self._counts_until.clear()

    def handle(self, request: Request, below: Handler) -> Response:
        resource, now = request.resource, self.azure.clock.now()
        if request.method != "DELETE" or resource is None:
            return below(request)
        if nested := _HOLDERS.get(request.type or ""):
            prefix = f"{resource.key}/{nested}/"
            has_child = any(key.startswith(prefix) for key in self.azure.resources.documents)
            if has_child or now < self._counts_until.get(resource.key, 0):
                message = "Can not delete resource before nested resources are deleted."
                return Response.of_error(409, "CannotDeleteResource", message)
        if resource.parent and resource.parent.type.lower() in _HOLDERS:
            self._counts_until[resource.parent.key] = now + self.lag
        response = below(request)
        if response.status == 200 and resource.namespace.lower() == "microsoft.netapp":
            # Its clients accept only 202 and 204.
            return Response.of(202, None, self.azure.operations.start(request, lambda: None))
        return response
