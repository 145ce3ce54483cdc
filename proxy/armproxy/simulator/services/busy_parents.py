"""The services that take one write at a time under a parent, with the errors that users report.

A write that Azure answers at once keeps its parent busy for `overlap` seconds, which stands for the
time that it takes. Give calls a longer latency than that, and only parallel ones collide.
"""

import secrets
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from armproxy.api import Request, ResourceId, Response, text_at, value_at
from armproxy.simulator.azure import Azure, Handler, Simulated

_NETWORKS = "microsoft.network/virtualnetworks"
_ENDPOINTS = "microsoft.network/privateendpoints"
_SITES = "microsoft.web/sites"
_SITE_LOCK = (
    "Cannot acquire exclusive lock to create, update or delete this site. Retry the request later."
)


def _retryable(code: str, message: str) -> dict[str, Any]:
    details = [{"code": code, "message": message}]
    return {"code": "RetryableError", "message": "A retryable error occurred.", "details": details}


def _conflict(code: str, message: str, status: int = 409) -> Callable[[], Response]:
    return lambda: Response.of_error(status, code, message)


def _unwrapped(status: int, code: str, message: str) -> Callable[[], Response]:
    return lambda: Response.of(status, {"code": code, "message": message})


def _route_table_busy() -> Response:
    message = "Operation PutRouteOperation is updating the route table."
    error = _retryable("RetryableErrorDueToAnotherOperation", message)
    return Response.of(429, {"error": error}, {"Retry-After": "11"})


def _site_locked() -> Response:
    entity = {"Code": "429", "ExtendedCode": "59206", "Message": _SITE_LOCK}
    details = [{"Message": _SITE_LOCK}, {"Code": "429"}, {"ErrorEntity": entity}]
    return Response.of(429, {"Code": "429", "Message": _SITE_LOCK, "Details": details})


@dataclass(frozen=True)
class _Kind:
    refusal: Callable[[], Response]
    long_running: bool = True


_NETWORK = _Kind(
    _conflict(
        "AnotherOperationInProgress",
        "Another operation on this or dependent resource is in progress.",
    )
)
_KINDS = {
    _NETWORKS: _NETWORK,
    f"{_NETWORKS}/subnets": _NETWORK,
    f"{_NETWORKS}/virtualnetworkpeerings": _NETWORK,
    "microsoft.network/azurefirewalls": _NETWORK,
    "microsoft.network/firewallpolicies/rulecollectiongroups": _NETWORK,
    "microsoft.network/loadbalancers/inboundnatrules": _NETWORK,
    "microsoft.network/networksecuritygroups": _NETWORK,
    "microsoft.network/networksecuritygroups/securityrules": _NETWORK,
    "microsoft.network/networkwatchers/flowlogs": _NETWORK,
    "microsoft.network/routetables/routes": _Kind(_route_table_busy),
    "microsoft.managedidentity/userassignedidentities/federatedidentitycredentials": _Kind(
        _conflict(
            "ConcurrentFederatedIdentityCredentialsWritesForSingleManagedIdentity",
            "Too many Federated Identity Credentials are written concurrently.",
        ),
        long_running=False,
    ),
    "microsoft.cognitiveservices/accounts/deployments": _Kind(
        _conflict(
            "RequestConflict",
            "Another operation is being performed on the parent resource. Please try again later.",
        )
    ),
    "microsoft.dbforpostgresql/flexibleservers/configurations": _Kind(
        _conflict("ServerIsBusy", "The server is busy processing another operation.")
    ),
    "microsoft.cache/redis/accesspolicies": _Kind(
        _conflict("Conflict", "The cache is busy processing an earlier update.")
    ),
    "microsoft.sql/servers/securityalertpolicies": _Kind(
        _conflict("ServerSecurityAlertPolicyInProgress", "A change of the policy has not ended.")
    ),
    "microsoft.eventhub/namespaces/networkrulesets": _Kind(
        _conflict("NamespaceInTransition", "The namespace is in transitioning state.", 429)
    ),
    "microsoft.documentdb/databaseaccounts/sqlroleassignments": _Kind(
        _unwrapped(412, "PreconditionFailed", "An earlier operation holds an exclusive lock."),
        long_running=False,
    ),
    "microsoft.containerservice/managedclusters/agentpools": _Kind(
        _unwrapped(409, "OperationNotAllowed", "Another operation is in progress on the cluster.")
    ),
    _SITES: _Kind(_site_locked, long_running=False),
}


def _new_version() -> dict[str, str]:
    return {"etag": f'W/"{secrets.token_hex(8)}"'}


class BusyParents(Simulated):
    order = 50

    def __init__(self, azure: Azure) -> None:
        super().__init__(azure)
        self.enabled = False
        self.overlap = 0.25
        self.graph_status = 409
        """Graph has answered a collision with 503 too."""
        self.refusals = 0
        self._busy_until: dict[str, float] = {}

    def occupy(self, parent: str, seconds: float) -> None:
        """Keep a resource ID or an application's object ID busy, as another pipeline would."""
        self._busy_until[parent.lower()] = self.azure.clock.now() + seconds

    def handle(self, request: Request, below: Handler) -> Response:
        resource, path = request.resource, request.graph
        if not self.enabled:
            return below(request)
        if path and path.collection == "applications" and path.key and request.is_write:
            return self._write_at_once(path.key, self._graph_collision, request, below)
        if not (resource and resource.name) or self.azure.resources.missing_ancestor(resource):
            return below(request)
        if request.method == "PUT" and request.type == _ENDPOINTS:
            return self._private_endpoint(request, resource)
        if request.method == "PUT" and request.type == "microsoft.network/networkinterfaces":
            return self._interface(request) or below(request)
        kind = _KINDS.get(request.type or "")
        if kind is None or request.method not in ("PUT", "PATCH", "DELETE"):
            return below(request)
        parent = self._parent(request, resource)
        if not kind.long_running:
            return self._write_at_once(parent, kind.refusal, request, below)
        if self._refuses(parent):
            return kind.refusal()
        return self._start(parent, request, resource, below)

    def _parent(self, request: Request, resource: ResourceId) -> str:
        if request.type == _SITES:
            site = request.json if request.method == "PUT" else self.azure.resources.get(resource)
            return text_at(site, "/properties/serverFarmId") or resource.key
        return (resource.parent if resource.parent and len(resource.types) > 1 else resource).key

    def _seconds_left(self, parent: str) -> float:
        return self._busy_until.get(parent.lower(), 0) - self.azure.clock.now()

    def _refuses(self, parent: str) -> bool:
        busy = self._seconds_left(parent) > 0
        self.refusals += busy
        return busy

    def _graph_collision(self) -> Response:
        message = "Error due to concurrent requests being made to the tenant."
        return Response.of_error(self.graph_status, "Directory_ConcurrencyViolation", message)

    def _write_at_once(
        self, parent: str, refusal: Callable[[], Response], request: Request, below: Handler
    ) -> Response:
        if self._refuses(parent):
            return refusal()
        response = below(request)
        is_running = response.status == 202
        self.occupy(parent, self.azure.operations.seconds if is_running else self.overlap)
        return response

    def _start(
        self, parent: str, request: Request, resource: ResourceId, below: Handler
    ) -> Response:
        resources, operations = self.azure.resources, self.azure.operations
        existing = resources.get(resource)
        etag = request.headers.get("If-Match")
        if etag not in ("", "*", text_at(existing, "/etag")):
            return Response.of_error(412, "PreconditionFailed", "The resource has changed.")
        if request.method != "PUT" and existing is None:
            return below(request)
        self.occupy(parent, operations.seconds)
        # Every write to a network or one of its children changes its ETag, and so does its end.
        version = _new_version()
        (resources.get(parent) or {}).update(version)

        def finish() -> None:
            below(request)
            for changed in (parent, resource):
                (resources.get(changed) or {}).update(_new_version())

        headers = operations.start(request, finish)
        if existing and request.method != "PUT":
            state = "Deleting" if request.method == "DELETE" else "Updating"
            existing["properties"]["provisioningState"] = state
            return Response.of(202, None, headers)
        del headers["Location"]
        document = resources.put(resource, {**request.json, **version}, "Updating")
        return Response.of(200 if existing else 201, document, headers)

    def _interface(self, request: Request) -> Response | None:
        subnet = text_at(request.json, "/properties/ipConfigurations/0/properties/subnet/id")
        network = subnet.partition("/subnets/")[0]
        if not self._refuses(network):
            return None
        message = (
            f"Operation PutSubnetOperation is updating resource {network}. "
            "The call can be retried in 14 seconds."
        )
        error = _retryable("RetryableErrorDueToAnotherOperation", message)
        return Response.of(429, {"error": error})

    def _private_endpoint(self, request: Request, resource: ResourceId) -> Response:
        """Azure accepts it even when the network is busy, and fails it afterwards."""
        subnet = str(value_at(request.json, "/properties/subnet/id", ""))
        network = subnet.partition("/subnets/")[0]
        failing = self._refuses(network)
        if not failing:
            self.occupy(network, self.azure.operations.seconds)

        def finish() -> dict[str, Any] | None:
            self.azure.resources.put(resource, request.json, "Failed" if failing else "Succeeded")
            message = (
                f"Cannot proceed with operation because resource {subnet} is not in Succeeded "
                "state. Resource is in Updating state."
            )
            return _retryable("ReferencedResourceNotProvisioned", message) if failing else None

        headers = self.azure.operations.start(request, finish)
        del headers["Location"]
        document = self.azure.resources.put(resource, request.json, "Updating")
        return Response.of(201, document, headers)
