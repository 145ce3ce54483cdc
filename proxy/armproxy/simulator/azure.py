"""The simulated Azure: one function from a request to a response, with no I/O."""

import importlib
import pkgutil
import uuid
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any, ClassVar, TypeVar

from armproxy.api import Request, Response, Service
from armproxy.interfaces import Clock
from armproxy.simulator import identity, services
from armproxy.simulator.limits import Limits
from armproxy.simulator.metadata import metadata
from armproxy.simulator.operations import Operations
from armproxy.simulator.resources import Resources
from armproxy.simulator.roles import Role

NOT_IMITATED = "The simulator does not imitate"
"""Starts the message of an error that Azure would not give."""

Handler = Callable[[Request], Response]
Layer = Callable[[Request, Handler], Response]
Kind = TypeVar("Kind", bound="Simulated")


class Simulated:
    """One part of Azure. Each subclass that has been imported becomes a layer of the model."""

    order = 100
    """Lower sees a request first."""
    is_optional = False
    """It is a layer only where `Azure` is given it."""
    kept: ClassVar[Mapping[str, Any]] = {}
    """The attributes that last from one run of `--simulate-in` to the next, with their types."""

    def __init__(self, azure: "Azure") -> None:
        self.azure = azure

    def handle(self, request: Request, below: Handler) -> Response:
        """Answer the request, or pass it to the layers below."""
        raise NotImplementedError


@cache
def _import_services() -> None:
    for module in pkgutil.iter_modules(services.__path__):
        importlib.import_module(f"{services.__name__}.{module.name}")


class Azure:
    def __init__(self, clock: Clock | None = None, more: Iterable[type[Simulated]] = ()) -> None:
        self.clock = clock or Clock()
        self.resources = Resources()
        self.operations = Operations(self.clock)
        self.calls: list[tuple[Request, Response]] = []
        """Every ARM and Graph call that arrived, with its reply."""
        self.intercepts: list[Layer] = []
        """Layers above all others, with which a test scripts a reply or raises LostError."""
        self.limits: Limits | None = None
        self.role: Role | None = None
        """With one, ARM denies all that it does not allow."""
        _import_services()
        usual = (kind for kind in Simulated.__subclasses__() if not kind.is_optional)
        kinds = sorted([*usual, *more], key=lambda kind: (kind.order, kind.__name__))
        self.services = {kind: kind(self) for kind in kinds}

    def service(self, kind: type[Kind]) -> Kind:
        found = self.services[kind]
        assert isinstance(found, kind)
        return found

    @property
    def writes(self) -> list[Request]:
        return [request for request, _ in self.calls if request.is_write]

    def handle(self, request: Request) -> Response:
        """A call from outside."""
        if request.host.startswith("login."):
            return identity.login(request, self.clock.now())
        return _through(self.intercepts, self._front_door)(request)

    def dispatch(self, request: Request) -> Response:
        """A call made inside Azure, as by a deployment. It is not listed in `calls`."""
        layers: list[Layer] = [service.handle for service in self.services.values()]
        return _through(layers, self._last_resort)(request)

    def _front_door(self, request: Request) -> Response:
        self.operations.advance()
        expires = request.caller.expires
        if request.key == "/metadata/endpoints":
            response = metadata(request)
        elif "Authorization" not in request.headers:
            response = Response.of_error(401, "AuthenticationFailed", "The token is missing.")
        elif expires and expires < self.clock.now():
            response = Response.of_error(401, "ExpiredAuthenticationToken", "The token expired.")
        else:
            response = self._for_caller(request)
        is_arm = request.service is Service.ARM
        for name in (
            ("x-ms-request-id", "x-ms-correlation-request-id") if is_arm else ("request-id",)
        ):
            response = response.with_header(name, str(uuid.uuid4()))
        self.calls.append((request, response))
        return response

    def _for_caller(self, request: Request) -> Response:
        refusal, headers = (
            self.limits.take(request, self.clock.now()) if self.limits else (None, {})
        )
        refusal = refusal or (self.role.denial(request) if self.role else None)
        response = refusal or self.operations.poll(request) or self.dispatch(request)
        for name, value in headers.items():
            response = response.with_header(name, value)
        return response

    def _last_resort(self, request: Request) -> Response:
        if request.service is Service.ARM:
            return self.resources.handle(request)
        if request.method == "GET" and request.type == "serviceprincipals" and request.query:
            # Providers look their own identity up when they start.
            caller = {"id": identity.OBJECT_ID, "appId": identity.CLIENT_ID}
            return Response.of(200, {"value": [caller]})
        return Response.of_error(404, "Request_ResourceNotFound", "The resource does not exist.")


def _through(layers: list[Layer], last: Handler) -> Handler:
    if not layers:
        return last
    return lambda request: layers[0](request, _through(layers[1:], last))
