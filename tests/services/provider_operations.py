"""The actions that a role may name, as far as the catalog knows Azure's list."""

from armproxy.api import Request, Response
from armproxy.protocol.catalog import role_actions
from armproxy.simulator.azure import Handler, Simulated


class ProviderOperations(Simulated):
    def handle(self, request: Request, below: Handler) -> Response:
        if request.type != "microsoft.authorization/provideroperations":
            return below(request)
        names = role_actions.of_provider(request.key.rpartition("/")[2])
        return Response.of(200, {"operations": [{"name": name} for name in names]})
