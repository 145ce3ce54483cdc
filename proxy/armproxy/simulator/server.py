"""Puts the simulated Azure on loopback, as an HTTPS proxy that answers for every Azure host.

A client reaches it directly with HTTPS_PROXY, or through armproxy, which takes it for a company
proxy. It forwards nothing.
"""

import asyncio
import gzip
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import cast

from aiohttp import web

from armproxy.api import Headers, Request, Service
from armproxy.interfaces import LostError
from armproxy.protocol.clouds import CLOUDS, Hosts
from armproxy.simulator.azure import Azure
from armproxy.tls import certificates
from armproxy.transport import limits

_LIFETIME = timedelta(days=2)
_DOMAINS = (
    "azure.com",
    "azure.net",
    "windows.net",
    "azurewebsites.net",
    "azconfig.io",
    "azuresynapse.net",
)


class Server:
    def __init__(self, azure: Azure, round_trip: float = 0) -> None:
        """Each call waits one `round_trip`, and each new connection two more, for TCP and TLS."""
        self.azure = azure
        self.round_trip = round_trip
        self.gzip_replies = False
        self.connections = 0
        self.port = 0
        names = [*Hosts().names, *(cloud.login for cloud in CLOUDS.values())]
        self._authority = certificates.new_authority([*names, *_DOMAINS], _LIFETIME)
        self.ca_pem = certificates.public_pem(self._authority.certificate)
        self._tls = dict.fromkeys(names, self._context_for(names))
        self.strangers: set[str] = set()
        """The hosts outside Azure that clients have asked for."""
        self._tasks: set[asyncio.Task[None]] = set()

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    @contextmanager
    def in_thread(self) -> Iterator["Server"]:
        ready = threading.Event()
        stop = threading.Event()

        async def serve() -> None:
            http = web.Server(
                self._answer,
                max_line_size=limits.MAX_HEAD_BYTES,
                max_field_size=limits.MAX_HEAD_BYTES,
                auto_decompress=False,
            )
            loop = asyncio.get_running_loop()
            listener = await loop.create_server(lambda: _Connect(self, http), "127.0.0.1", 0)
            self.port = listener.sockets[0].getsockname()[1]
            ready.set()
            await asyncio.to_thread(stop.wait)
            listener.close()
            await http.shutdown(0.1)

        thread = threading.Thread(target=asyncio.run, args=[serve()], daemon=True)
        thread.start()
        ready.wait()
        try:
            yield self
        finally:
            stop.set()
            thread.join()

    def _context_for(self, names: list[str]) -> ssl.SSLContext:
        return certificates.server_context(certificates.issue(self._authority, names, _LIFETIME))

    def accept(self, transport: asyncio.Transport, http: web.Server, host: str) -> None:
        if not (host.isascii() and certificates.permits(self._authority.certificate, host)):
            self.strangers.add(host)
            host = CLOUDS[
                "public"
            ].arm  # So the client rejects the certificate, and does not retry.
        if host not in self._tls:
            self._tls[host] = self._context_for([host])

        async def decrypt() -> None:
            await asyncio.sleep(2 * self.round_trip)
            with suppress(OSError):
                transport.write(b"HTTP/1.1 200 OK\r\n\r\n")
                handler, loop = http(), asyncio.get_running_loop()
                secured = await loop.start_tls(
                    transport, handler, self._tls[host], server_side=True
                )
                if secured and not secured.is_closing():
                    handler.connection_made(secured)

        self.connections += 1
        task = asyncio.create_task(decrypt())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _answer(self, incoming: web.BaseRequest) -> web.StreamResponse:
        host = incoming.host.partition(":")[0].lower()
        request = Request(
            incoming.method,
            incoming.raw_path,
            host,
            Hosts().service_of(host) or Service.ARM,
            headers=Headers(incoming.raw_headers),
            body=await incoming.content.read(),
        )
        await asyncio.sleep(self.round_trip)
        try:
            response = self.azure.handle(request)
        except LostError:
            if incoming.transport:
                incoming.transport.abort()
            return web.Response()
        body, headers = response.body, list(response.headers.without("Content-Length"))
        if self.gzip_replies and body and "gzip" in request.headers.get("Accept-Encoding"):
            body, headers = gzip.compress(body), [*headers, ("Content-Encoding", "gzip")]
        return web.Response(status=response.status, headers=headers, body=body or None)


class _Connect(asyncio.Protocol):
    def __init__(self, server: Server, http: web.Server) -> None:
        self._server = server
        self._http = http
        self._received = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._received += data
        if self._received.endswith(b"\r\n\r\n"):
            self._transport.pause_reading()
            target = self._received.partition(b" ")[2].partition(b" ")[0].decode("latin-1")
            self._server.accept(self._transport, self._http, target.rpartition(":")[0].lower())
