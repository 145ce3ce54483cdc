"""The definitions that a policy assignment or a policy set refers to."""

from armproxy.api import Request, Response, text_at
from armproxy.simulator.azure import Azure, Handler, Simulated
from armproxy.simulator.services.replication import Replication

_TYPES = (
    "microsoft.authorization/policyassignments",
    "microsoft.authorization/policysetdefinitions",
)


class PolicyDefinitions(Simulated):
    def __init__(self, azure: Azure) -> None:
        super().__init__(azure)
        self.checks_references = False
        """Refuse a definition that does not exist, or has not replicated."""

    def handle(self, request: Request, below: Handler) -> Response:
        if not (self.checks_references and request.method == "PUT" and request.type in _TYPES):
            return below(request)
        for part in request.get("/properties/policyDefinitions") or [request.get("/properties")]:
            wanted = text_at(part, "/policyDefinitionId")
            exists = wanted.lower() in self.azure.resources.documents
            if not exists or self.azure.service(Replication).is_hidden(wanted):
                kind = "Set" if "/policysetdefinitions/" in wanted.lower() else ""
                message = f"The request is invalid. The definition '{wanted}' could not be found."
                return Response.of_error(400, f"Policy{kind}DefinitionNotFound", message)
        return below(request)
