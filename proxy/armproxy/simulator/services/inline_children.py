"""Children that also stand in their parent's body, so that the parent's PUT can delete them.

A list that is sent replaces the children. One that is left out does too, as the reports say:
Azure/azure-cli#10970 for routes, and Azure/azure-quickstart-templates#2786 for the others. A
network keeps its subnets in that case from API version 2023-09-01 on.
"""

from armproxy.api import Request, ResourceId, Response, text_at, thaw
from armproxy.simulator.azure import Handler, Simulated
from armproxy.simulator.resources import Document

_NETWORKS = "microsoft.network/virtualnetworks"
_KEEPS_SUBNETS = "2023-09-01"
_LISTS = {
    _NETWORKS: "subnets",
    "microsoft.network/networksecuritygroups": "securityRules",
    "microsoft.network/routetables": "routes",
}


class InlineChildren(Simulated):
    order = 55

    def handle(self, request: Request, below: Handler) -> Response:
        response, name = below(request), _LISTS.get(request.type or "")
        parent = request.resource
        if not (name and parent and parent.name and response.ok):
            return response
        collection = ResourceId.parse(f"{parent.path}/{name}")
        if request.method == "PUT":
            self._replace(request, parent, collection)
        if request.method not in ("GET", "PUT", "PATCH"):
            return response
        inline = response.get(f"/properties/{name}") if request.method == "GET" else None
        listed = [*(inline or ()), *self.azure.resources.children(collection)]
        by_name = {text_at(child, "/name"): thaw(child) for child in listed}
        return response.with_value(f"/properties/{name}", list(by_name.values()))

    def _replace(self, put: Request, parent: ResourceId, collection: ResourceId) -> None:
        resources, name = self.azure.resources, collection.types[-1]
        stored: Document = resources.get(parent) or {}
        wanted = stored["properties"].pop(name, None)
        keeps_them = put.type == _NETWORKS and (put.api_version or "") >= _KEEPS_SUBNETS
        if wanted is None and keeps_them:
            return
        for child in resources.children(collection):
            resources.delete(child["id"])
        for child in wanted or ():
            resources.put(f"{collection.path}/{child['name']}", child)
