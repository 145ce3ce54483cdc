"""Providers whose long-running operations depart from ARM's contract, as recordings show them."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from armproxy.api import Request, ResourceId, Response
from armproxy.simulator.azure import Azure, Handler, Simulated
from armproxy.simulator.resources import not_found

_WAIT = {"Retry-After": "1"}


@dataclass
class _Work:
    write: Request
    resource: ResourceId
    form: "_Form"
    name: str
    running: bool = True
    error: Mapping[str, Any] | None = None

    def url(self, path: str) -> str:
        return f"https://{self.write.host}{path}?api-version={self.write.api_version}"

    @property
    def monitor(self) -> str:
        provider = (
            f"/subscriptions/{self.resource.subscription}/providers/{self.resource.namespace}"
        )
        return self.url(f"{provider}/locations/westus2/operationResults/{self.name}")

    @property
    def monitor_below_resource(self) -> str:
        return self.url(f"{self.resource.path}/operationStatus/{self.name}")

    def status(self, headers: Mapping[str, str] | None = None) -> Response:
        if self.running:
            return Response.of(200, {"status": "InProgress"}, {**_WAIT, **(headers or {})})
        if self.error:
            return Response.of(200, {"status": "Failed", "error": self.error})
        return Response.of(200, {"status": "Succeeded"})

    def accepted(self, header: str, url: str) -> Response:
        return Response.of(202, None, {header: url, **_WAIT})


class _Form:
    """The contract's own form with a status URL. Each subclass departs from it in one way."""

    joins_repeats = False

    def first(self, work: _Work) -> Response:
        return work.accepted("Azure-AsyncOperation", work.monitor)

    def poll(self, work: _Work) -> Response:
        return work.status()


class _LocationOnly(_Form):
    def first(self, work: _Work) -> Response:
        return work.accepted("Location", work.monitor)

    def poll(self, work: _Work) -> Response:
        if work.running:
            return work.accepted("Location", work.monitor)
        return self.failure(work) if work.error else self.result(work)

    def failure(self, work: _Work) -> Response:
        return Response.of(400, {"error": work.error})

    def result(self, work: _Work) -> Response:
        return Response.of(200, {"properties": {"provisioningState": "Succeeded"}})


class _LocationOnCreated(_LocationOnly):
    def first(self, work: _Work) -> Response:
        body = {"id": str(work.resource), "properties": {"provisioningState": "Creating"}}
        return Response.of(201, body, {"Location": work.monitor, **_WAIT})

    def failure(self, work: _Work) -> Response:
        return work.status()


class _LocationMovesToResource(_LocationOnly):
    def result(self, work: _Work) -> Response:
        return work.accepted("Location", work.url(work.resource.path))


class _LocationEndsInNull(_LocationOnly):
    def result(self, work: _Work) -> Response:
        return Response(200, body=b"null").with_header("Content-Type", "application/json")


class _MonitorGoesWithResource(_Form):
    def first(self, work: _Work) -> Response:
        return work.accepted("Azure-AsyncOperation", work.monitor_below_resource)

    def poll(self, work: _Work) -> Response:
        return work.status() if work.running or work.error else not_found(work.resource)


class _SharedMonitor(_Form):
    joins_repeats = True


class _PollNamesAnotherMonitor(_Form):
    def poll(self, work: _Work) -> Response:
        return work.status({"Azure-AsyncOperation": work.monitor_below_resource})


_FORMS: dict[tuple[str, str], _Form] = {
    ("PUT", "microsoft.elasticsan/elasticsans"): _LocationOnCreated(),
    ("PUT", "microsoft.databox/jobs"): _LocationMovesToResource(),
    (
        "POST",
        "microsoft.network/virtualnetworkgateways/startsitefailovertest",
    ): _LocationEndsInNull(),
    ("DELETE", "microsoft.recoveryservices/vaults"): _MonitorGoesWithResource(),
    ("PATCH", "microsoft.appplatform/spring/apps"): _SharedMonitor(),
    ("DELETE", "microsoft.migrate/movecollections"): _PollNamesAnotherMonitor(),
}


class UnusualOperations(Simulated):
    def __init__(self, azure: Azure) -> None:
        super().__init__(azure)
        self.error: Mapping[str, Any] | None = None
        """While it is set, each of these operations fails with it."""
        self._monitors: dict[str, _Work] = {}

    def handle(self, request: Request, below: Handler) -> Response:
        resource, resources = request.resource, self.azure.resources
        if not (resource and resource.name):
            return below(request)
        if request.method == "GET" and (work := self._monitors.get(resource.name)):
            return work.form.poll(work)
        kind = "/".join(filter(None, (resource.type, resource.action))).lower()
        form = _FORMS.get((request.method, kind))
        is_missing = request.method != "PUT" and resources.get(resource) is None
        if form is None or is_missing or resources.missing_ancestor(resource):
            return below(request)
        return form.first(self._joined(request) or self._start(request, resource, form, below))

    def _joined(self, write: Request) -> _Work | None:
        running = (w for w in self._monitors.values() if w.running and w.form.joins_repeats)
        return next(
            (w for w in running if (w.write.key, w.write.body) == (write.key, write.body)), None
        )

    def _start(self, write: Request, resource: ResourceId, form: _Form, below: Handler) -> _Work:
        work = _Work(write, resource, form, secrets.token_hex(16))
        self._monitors[work.name] = work

        def finish() -> None:
            work.running, work.error = False, self.error
            if not work.error:
                below(write)

        self.azure.operations.start(write, finish)
        return work
