"""The sidecar's own pages on its listener, and the token that shows who owns its folder."""

import asyncio
import hmac
import secrets
import time
from collections.abc import Callable
from importlib.metadata import version
from itertools import islice

import msgspec

from armproxy.api import Headers, Response
from armproxy.app import Proxy
from armproxy.audit import fields, records
from armproxy.config import Configuration
from armproxy.engine.exchange import Exchange
from armproxy.errors import SettingsError
from armproxy.interfaces import Say
from armproxy.sidecar.metrics import CONTENT_TYPE, Metrics
from armproxy.sidecar.renewal import Renewal
from armproxy.sidecar.status import MAX_LISTED, Call, Status, reload_warnings


class Control:
    def __init__(
        self, proxy: Proxy, renewal: Renewal, load: Callable[[], Configuration], say: Say
    ) -> None:
        self._proxy, self._renewal, self._load, self._say = proxy, renewal, load, say
        self.token = secrets.token_hex(24).encode()
        self._began, self._version = time.monotonic(), version("armproxy")
        self._one_reload = asyncio.Lock()
        self._metrics = Metrics() if proxy.settings.metrics else None
        if self._metrics:
            proxy.engine.on_answered = self._metrics.count_call
            proxy.audit.listeners.append(self._metrics.count_record)

    async def page(self, method: str, path: str, headers: Headers, is_admitted: bool) -> Response:
        given = headers.get("Authorization").removeprefix("Bearer ").encode("latin-1")
        is_owner = hmac.compare_digest(given, self.token)
        if not (is_owner or is_admitted):
            return _text(401, "This page needs the proxy's password, or --allow-from.")
        if method == "POST" and path in ("/reload", "/reload/ca"):
            if not is_owner:
                return _text(403, "Only the owner of the CA's folder can reload the proxy.")
            return _json(await self.reload(renew_ca=path.endswith("/ca")))
        if (method, path) == ("GET", "/status"):
            return _json(self.status(is_whole=is_owner))
        if (method, path) == ("GET", "/metrics") and self._metrics:
            body = self._metrics.page(self.status(is_whole=False))
            return Response(200, headers=Headers.of({"Content-Type": CONTENT_TYPE}), body=body)
        return _text(404, "There is no such page.")

    async def reload(self, *, renew_ca: bool = False) -> records.Reload:
        """A fault leaves the old rules on."""
        async with self._one_reload:
            try:
                record = self._proxy.reload(await asyncio.to_thread(self._load))
            except SettingsError as error:
                record = self._proxy.reload_failed(str(error))
            except Exception as error:  # Loading runs the code of users' rules.
                record = self._proxy.reload_failed(f"Loading raised {type(error).__name__}.")
            if record.error:
                self._say(f"The reload failed, and the old rules stay on. {record.error}", "error")
            else:
                self._say(f"Reloaded. {self._proxy.configuration.summary}")
            for warning in reload_warnings(record):
                self._say(warning, "warning")
            try:
                self._renewal.refresh(self._proxy.tls, renew=renew_ca)
            except (SettingsError, OSError) as error:
                self._say(cause := f"The CA could not be read again: {error}", "error")
                return msgspec.structs.replace(record, error=record.error or cause)
            return record

    def status(self, *, is_whole: bool) -> Status:
        proxy, now = self._proxy, time.monotonic()
        engine, configuration = proxy.engine, proxy.configuration
        waiting = engine.waiting()
        status = Status(
            version=self._version,
            run=proxy.audit.run_id,
            mode=proxy.settings.mode,
            guards=[guard.label if is_whole else guard.id for guard in configuration.guards],
            rules=[rule.id for rule in engine.index.rules],
            observing=sorted(engine.index.observed),
            settings_hash=proxy.settings.digest,
            needs_restart=list(proxy.needs_restart),
            uptime_seconds=round(now - self._began, 3),
            ca_expires=self._renewal.expires,
            calls=engine.calls,
            lost_records=proxy.audit.lost,
            waiting_count=len(waiting),
            operation_count=len(engine.tracker.open),
            is_whole=is_whole,
        )
        if is_whole:
            status.settings_file = str(configuration.file) if configuration.file else None
            status.waiting = [_call(exchange, now, why) for exchange, why in waiting[:MAX_LISTED]]
            status.operations = [
                _call(o.owner, now) for o in islice(engine.tracker.open, MAX_LISTED)
            ]
        return status


def _call(exchange: Exchange, now: float, why: str | None = None) -> Call:
    request, seconds = exchange.original, round(now - exchange.arrived, 3)
    return Call(request.method, fields.path_of(request), exchange.client.label, seconds, why)


def _json(value: msgspec.Struct) -> Response:
    headers = Headers.of({"Content-Type": "application/json"})
    return Response(200, headers=headers, body=msgspec.json.encode(value))


def _text(status: int, text: str) -> Response:
    return Response(
        status, headers=Headers.of({"Content-Type": "text/plain"}), body=f"{text}\n".encode()
    )
