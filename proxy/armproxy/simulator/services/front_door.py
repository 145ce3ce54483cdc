"""What ARM checks before a resource provider sees a call.

That is the scope, the caller's rights, registration, the version and region, locks and policy.
"""

from dataclasses import dataclass

from armproxy.api import Request, ResourceId, Response, split_path, text_at
from armproxy.protocol import catalog
from armproxy.simulator.azure import Azure, Handler, Simulated

_LOCKS = "microsoft.authorization/locks"


@dataclass(frozen=True)
class AllowedValues:
    """A policy that denies a resource of one type unless a field has one of these values."""

    name: str
    type: str
    field: str
    """A path with dots, such as `sku.name`."""
    values: tuple[str, ...]


class FrontDoor(Simulated):
    order = 45

    def __init__(self, azure: Azure) -> None:
        super().__init__(azure)
        self.unregistered: set[str] = set()
        """Namespaces, in lower case, that the subscription has not registered."""
        self.denied_actions: set[str] = set()
        """Write and delete actions, in lower case, that the caller lacks."""
        self.offered: dict[str, dict[str, list[str]]] = {}
        """For a type in lower case, the regions of each API version. Other types have them all."""
        self.policies: list[AllowedValues] = []

    def handle(self, request: Request, below: Handler) -> Response:
        resource = request.resource
        if resource is None:
            if request.service == "arm" and "".join(split_path(request.path)[:1]).endswith(":"):
                message = (
                    "The request did not have a subscription or a valid tenant level resource "
                    "provider."
                )
                return Response.of_error(404, "MissingSubscription", message)
            return below(request)
        if resource.namespace and not resource.types and request.method in ("GET", "POST"):
            return self._provider(resource)
        if request.type == "microsoft.resources/providers":
            return self._providers()
        if not request.is_write:
            return below(request)
        return (
            self._denied(request, resource)
            or self._unregistered(resource)
            or self._not_offered(request, resource)
            or self._locked(request, resource)
            or self._disallowed(request, resource)
            or below(request)
        )

    def _denied(self, request: Request, resource: ResourceId) -> Response | None:
        action = f"{resource.type}/{'delete' if request.method == 'DELETE' else 'write'}"
        if request.method == "POST" or action.lower() not in self.denied_actions:
            return None
        caller = request.caller.object_id
        message = (
            f"The client '{caller}' with object id '{caller}' does not have authorization to "
            f"perform action '{action}' over scope '{resource}' or the scope is invalid."
        )
        return Response.of_error(403, "AuthorizationFailed", message)

    def _not_offered(self, request: Request, resource: ResourceId) -> Response | None:
        offered = self.offered.get(resource.type.lower())
        version, region = request.api_version or "", request.text("/location")
        if not (offered and region) or region.lower().replace(" ", "") in offered.get(version, ()):
            return None
        regions = dict.fromkeys(one for listed in offered.values() for one in listed)
        message = (
            f"No registered resource provider found for location '{region}' and API version "
            f"'{version}' for type '{'/'.join(resource.types)}'. The supported api-versions are "
            f"'{', '.join(offered)}'. The supported locations are '{', '.join(regions)}'."
        )
        return Response.of_error(400, "NoRegisteredProviderFound", message)

    def _disallowed(self, request: Request, resource: ResourceId) -> Response | None:
        violations = []
        for policy in self.policies if request.method == "PUT" else ():
            value = request.get("/" + policy.field.replace(".", "/"))
            if policy.type.lower() != request.type or value in policy.values:
                continue
            evaluated = [
                {"result": "True", "expressionKind": "Field", "expression": path, "path": path}
                | ({} if found is None else {"expressionValue": found})
                | {"targetValue": target, "operator": operator}
                for path, found, operator, target in (
                    ("type", resource.type, "Equals", policy.type),
                    (policy.field, value, "NotIn", policy.values),
                )
            ]
            info = {
                "evaluationDetails": {"evaluatedExpressions": evaluated},
                "policyDefinitionDisplayName": policy.name,
                "policyDefinitionEffect": "deny",
            }
            violations.append({"type": "PolicyViolation", "info": info})
        error = {
            "code": "RequestDisallowedByPolicy",
            "target": resource.name,
            "message": f"Resource '{resource.name}' was disallowed by policy.",
            "additionalInfo": violations,
        }
        return Response.of(403, {"error": error}) if violations else None

    def _providers(self) -> Response:
        # azurerm refuses to start on an empty list, and registers only what the list shows.
        names = [catalog.type_of(one).name or one for one in sorted(self.unregistered)]
        states = dict.fromkeys(names, "NotRegistered") | {"Microsoft.Resources": "Registered"}
        listed = [{"namespace": name, "registrationState": state} for name, state in states.items()]
        return Response.of(200, {"value": listed})

    def _provider(self, provider: ResourceId) -> Response:
        if provider.action == "register":
            self.unregistered.discard(provider.namespace.lower())
        state = "NotRegistered" if provider.namespace.lower() in self.unregistered else "Registered"
        return Response.of(200, {"namespace": provider.namespace, "registrationState": state})

    def _unregistered(self, resource: ResourceId) -> Response | None:
        if resource.namespace.lower() not in self.unregistered:
            return None
        error = {
            "code": "MissingSubscriptionRegistration",
            "message": "The subscription is not registered to use namespace "
            f"'{resource.namespace}'. See https://aka.ms/rps-not-found for how to register "
            "subscriptions.",
        }
        details = [error | {"target": resource.namespace}]
        return Response.of(409, {"error": error | {"details": details}})

    def _locked(self, request: Request, resource: ResourceId) -> Response | None:
        if request.type == _LOCKS:
            return None
        deleting = request.method == "DELETE"
        for scope in resource.lineage():
            locks = ResourceId(scope, "Microsoft.Authorization", ("locks",))
            levels = {text_at(d, "/properties/level") for d in self.azure.resources.children(locks)}
            if "ReadOnly" in levels or (levels and deleting):
                message = (
                    f"The scope '{resource}' cannot perform {'delete' if deleting else 'write'} "
                    f"operation because following scope(s) are locked: '{scope}'. Please remove "
                    "the lock and try again."
                )
                return Response.of_error(409, "ScopeLocked", message)
        return None
