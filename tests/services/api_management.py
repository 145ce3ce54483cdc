"""API Management's imports. The polling URL is the resource's own, with an `asyncId` added."""

import secrets
from collections.abc import Mapping

from armproxy.api import Request, Response
from armproxy.simulator.azure import Azure, Handler, Simulated

_TYPES = ("microsoft.apimanagement/service/apis", "microsoft.apimanagement/service/apis/schemas")


class ApiImports(Simulated):
    def __init__(self, azure: Azure) -> None:
        super().__init__(azure)
        self.seconds: float | None = None
        """How long an import runs, while its resource is missing. With None it ends at once."""
        self.error: Mapping[str, str] | None = None
        """What an import fails with."""
        self._results: dict[str, Response | None] = {}

    def handle(self, request: Request, below: Handler) -> Response:
        if self.seconds is None or request.type not in _TYPES:
            return below(request)
        if request.method == "PUT":
            name = secrets.token_hex(12)

            def finish() -> None:
                failure = Response.of(400, {"error": self.error}) if self.error else None
                self._results[name] = failure or below(request)

            self._results[name] = None
            self.azure.operations.start(request, finish, seconds=self.seconds)
            return _accepted(f"https://{request.host}{request.target}&asyncId={name}&asyncCode=201")
        if (polled := request.query.get("asyncid", "")) in self._results:
            return self._results[polled] or _accepted(f"https://{request.host}{request.target}")
        return below(request)


def _accepted(location: str) -> Response:
    return Response.of(202, None, {"Location": location, "Retry-After": "1"})
