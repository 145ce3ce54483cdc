"""App Service.

- A site's PUT that carries `siteConfig.appSettings` replaces `config/appsettings`, which a
  POST of `list` shows. The rest of `siteConfig` goes to `config/web`.
- A plan is deleted with its last app, unless the query has `deleteEmptyServerFarm=false`.
"""

from collections.abc import Mapping

from armproxy.api import Request, Response, text_at, thaw, value_at, without
from armproxy.simulator.azure import Handler, Simulated
from armproxy.simulator.resources import Document, merged

_SITES = "microsoft.web/sites"
_APPS = (_SITES, f"{_SITES}/slots")
_CONFIGS = tuple(f"{app}/config" for app in _APPS)


class WebSites(Simulated):
    def handle(self, request: Request, below: Handler) -> Response:
        if request.type == "microsoft.web/serverfarms/sites":
            return Response.of(200, {"value": self._apps_of(request.key.removesuffix("/sites"))})
        if request.type == _SITES and request.method == "DELETE":
            return self._delete(request, below)
        if request.method == "POST" and request.type in _CONFIGS:
            stored = self.azure.resources.get(request.path.rpartition("/")[0]) or {}
            settings = without(stored.get("properties", {}), "/provisioningState")
            return Response.of(200, {**stored, "properties": settings})
        response = below(request)
        config = request.get("/properties/siteConfig")
        if (
            request.is_write
            and request.type in _APPS
            and response.ok
            and isinstance(config, Mapping)
        ):
            resources = self.azure.resources
            if isinstance(listed := value_at(config, "/appSettings"), list):
                settings = {text_at(one, "/name"): value_at(one, "/value") for one in listed}
                resources.put(f"{request.path}/config/appsettings", {"properties": settings})
            web = f"{request.path}/config/web"
            sent = {"properties": without(config, "/appSettings")}
            resources.put(web, merged(resources.get(web), thaw(sent)))
        return response

    def _delete(self, request: Request, below: Handler) -> Response:
        plan = _plan_of(self.azure.resources.get(request.path))
        response = below(request)
        is_spared = request.query.get("deleteemptyserverfarm", "").lower() == "false"
        if plan and not is_spared and not self._apps_of(plan):
            self.azure.resources.delete(plan)
        return response

    def _apps_of(self, plan: str) -> list[Document]:
        return [one for one in self.azure.resources.of_type(_SITES) if _plan_of(one) == plan]


def _plan_of(site: Document | None) -> str:
    return text_at(site, "/properties/serverFarmId").lower()
