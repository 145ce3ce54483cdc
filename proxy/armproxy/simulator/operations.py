"""Long-running operations as ARM serves them."""

import base64
import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from armproxy.api import Request, Response
from armproxy.interfaces import Clock
from armproxy.simulator.identity import SUBSCRIPTION

Finish = Callable[[], Mapping[str, Any] | Response | None]
"""Does the work. Gives an error to fail with, the response of the Location URL, or None."""


@dataclass
class _Operation:
    due: float
    finish: Finish
    running: str
    result: Mapping[str, Any] | Response | None = None


class Operations:
    def __init__(self, clock: Clock) -> None:
        self.seconds = 0.5
        """How long an operation runs unless its service says otherwise."""
        self.first_wait: int | None = 1
        self.poll_wait: int | None = 1
        """The Retry-After on a first reply and on a poll. Some providers send none."""
        self._clock = clock
        self._all: dict[str, _Operation] = {}
        self._running: dict[str, _Operation] = {}

    def start(
        self,
        request: Request,
        finish: Finish,
        *,
        seconds: float | None = None,
        running: str = "InProgress",
    ) -> dict[str, str]:
        """Start an operation, and give its three headers. Drop those that your service omits."""
        name = secrets.token_hex(16) + "="
        due = self._clock.now() + (self.seconds if seconds is None else seconds)
        self._all[name] = self._running[name] = _Operation(due, finish, running)
        namespace = request.resource.namespace if request.resource else "Microsoft.Resources"
        base = f"https://{request.host}/subscriptions/{SUBSCRIPTION}/providers/{namespace}"
        # Real polling URLs are signed, and about 3 KB long.
        certificate = base64.urlsafe_b64encode(secrets.token_bytes(1824)).decode()
        query = (
            f"api-version={request.api_version}&t=638455491142762049&c={certificate}&s=a-b_c&h=d"
        )
        return {
            "Azure-AsyncOperation": f"{base}/locations/westus2/operations/{name}?{query}",
            "Location": f"{base}/locations/westus2/operationresults/{name}?{query}",
        } | _wait(self.first_wait)

    def finish_all(self) -> None:
        while self._running:
            for operation in self._running.values():
                operation.due = 0
            self.advance()

    def advance(self) -> None:
        """Finish what is due. Operations run whether or not anybody polls them."""
        for name, operation in sorted(self._running.items(), key=lambda item: item[1].due):
            # Finishing one operation can make calls that finish others.
            if operation.due <= self._clock.now() and name in self._running:
                del self._running[name]
                operation.result = operation.finish()

    def poll(self, request: Request) -> Response | None:
        collection, name = (["", *request.key.split("/")])[-2:]
        operation = self._all.get(name) if request.method == "GET" else None
        if operation is None:
            return None
        running = name in self._running
        error = None if isinstance(operation.result, Response) else operation.result
        if collection == "operationresults":
            if running:
                location = f"https://{request.host}{request.target}"
                return Response.of(202, None, {"Location": location} | _wait(self.poll_wait))
            if isinstance(operation.result, Response):
                return operation.result
            return Response.of(400, {"error": error}) if error else Response.of(204)
        status = operation.running if running else "Failed" if error else "Succeeded"
        body = {"name": name, "status": status} | ({"error": error} if error else {})
        return Response.of(200, body, _wait(self.poll_wait) if running else None)


def _wait(seconds: int | None) -> dict[str, str]:
    return {} if seconds is None else {"Retry-After": str(seconds)}
