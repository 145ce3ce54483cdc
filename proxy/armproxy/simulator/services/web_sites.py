"""App Service.

- A site's PUT that carries `siteConfig.appSettings` replaces `config/appsettings`, which a
  POST of `list` shows.
- A plan is deleted with its last app, unless the query has `deleteEmptyServerFarm=false`.
"""

from armproxy.api import Request, Response, text_at, value_at, without
from armproxy.simulator.azure import Handler, Simulated
from armproxy.simulator.resources import Document

_SITES = "microsoft.web/sites"


class WebSites(Simulated):
    def handle(self, request: Request, below: Handler) -> Response:
        if request.type == "microsoft.web/serverfarms/sites":
            return Response.of(200, {"value": self._apps_of(request.key.removesuffix("/sites"))})
        if request.type == _SITES and request.method == "DELETE":
            return self._delete(request, below)
        if request.method == "POST" and request.type == f"{_SITES}/config":
            stored = self.azure.resources.get(request.path.rpartition("/")[0]) or {}
            settings = without(stored.get("properties", {}), "/provisioningState")
            return Response.of(200, {**stored, "properties": settings})
        response = below(request)
        if request.method == "PUT" and request.type == _SITES and response.ok:
            listed = request.get("/properties/siteConfig/appSettings")
            if isinstance(listed, list):
                settings = {text_at(one, "/name"): value_at(one, "/value") for one in listed}
                path = f"{request.path}/config/appsettings"
                self.azure.resources.put(path, {"properties": settings})
        return response

    def _delete(self, request: Request, below: Handler) -> Response:
        plan = _plan_of(self.azure.resources.get(request.path))
        response = below(request)
        is_spared = request.query.get("deleteemptyserverfarm", "").lower() == "false"
        if plan and not is_spared and not self._apps_of(plan):
            self.azure.resources.delete(plan)
        return response

    def _apps_of(self, plan: str) -> list[Document]:
        return [one for one in self.azure.resources.documents.values() if _plan_of(one) == plan]


def _plan_of(site: Document | None) -> str:
    return text_at(site, "/properties/serverFarmId").lower()
