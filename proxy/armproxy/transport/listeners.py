"""Accepts connections. A CONNECT becomes a decrypted connection or a blind tunnel."""

import asyncio
import os
import ssl
import sys
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from http import HTTPStatus
from typing import TYPE_CHECKING, cast

from armproxy.errors import SettingsError
from armproxy.interfaces import Say, SendError
from armproxy.protocol.clouds import Hosts, Service
from armproxy.protocol.headers import Headers
from armproxy.protocol.messages import Response
from armproxy.transport import addresses, limits
from armproxy.transport.access import Access, Job
from armproxy.transport.connections import Connections, Origin
from armproxy.transport.dialer import LOOP_STATUS, Dialer, ForbiddenTargetError
from armproxy.transport.tunnel import Tunnel

if TYPE_CHECKING:
    from armproxy.transport.incoming import ClientConnection
    from armproxy.transport.server import Gateway

Pages = Callable[[str, str, Headers, bool], Awaitable[Response]]
"""Takes a method, a path, the headers, and whether the client may see what names no resource."""

_ESTABLISHED = b"HTTP/1.1 200 Connection established\r\n%b\r\n"
_CA_ALERTS = ("UNKNOWN_CA", "BAD_CERTIFICATE", "CERTIFICATE_UNKNOWN", "BAD_RECORD_MAC")
_QUIET_TUNNEL = 1.0
_BACKLOG = 1024
# uvloop accepts one connection a turn from each socket, and a Go client dials on while it waits.
_EXTRA_ACCEPTORS = 0 if sys.platform == "win32" else 7


class Listeners:
    def __init__(
        self,
        gateway: Callable[[], "Gateway"],
        connections: Connections,
        dialer: Dialer,
        tls: ssl.SSLContext,
        hosts: Hosts,
        access: Access,
        say: Say,
    ) -> None:
        self._gateway = gateway
        self.connections = connections
        self.dialer = dialer
        self.hosts = hosts
        self.access = access
        self.handshakes = 0
        """How many connections the proxy began to decrypt."""
        self.ca_rejections = 0
        self.pages: Pages | None = None
        self.tunnels: set[Tunnel] = set()
        self._tls = tls
        self._say = say
        self._last_said = ""
        self._servers: list[asyncio.Server] = []
        self._tasks: set[asyncio.Task[object]] = set()

    async def listen(self, host: str, port: int, endpoint_for: str | None = None) -> int:
        """Listen as a forward proxy, or as a stand-in for one ARM host. Gives the port."""
        self.access.check_listener(host, endpoint=bool(endpoint_for))
        create = partial(asyncio.get_running_loop().create_server, backlog=_BACKLOG)
        if endpoint_for:
            origin = Origin(endpoint_for, 443, Service.ARM, is_endpoint=True)
            create = partial(create, ssl=self._tls, ssl_handshake_timeout=limits.GREETING_TIME)
            create = partial(create, lambda: self._connection(origin))
        else:
            create = partial(create, lambda: _Greeter(self))
        try:
            server = await create(host, port)
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "unknown host"
            where = addresses.join_authority(host, port)
            raise SettingsError(f"Cannot listen on {where}: {reason}.") from None
        except UnicodeError:
            raise SettingsError(f"Cannot listen on {host}: it is not a host name.") from None
        self._servers.append(server)
        for listening in list(server.sockets) * _EXTRA_ACCEPTORS:
            self._servers.append(await create(sock=listening.dup()))
        port = int(server.sockets[0].getsockname()[1])
        self.dialer.check_no_loop(host, port)
        return port

    async def drain(self, seconds: float) -> None:
        """Stop accepting, give the calls in flight time to finish, then close everything.

        A write whose client still waits gets as long as it takes, unless `seconds` is 0.
        """
        loop = asyncio.get_running_loop()
        for server in self._servers:
            server.close()
        self._gateway().draining = True
        deadline = loop.time() + seconds
        while (  # noqa: ASYNC110
            self._is_busy(loop.time())
            if loop.time() < deadline
            else seconds and self._gateway().owes_write
        ):
            await asyncio.sleep(0.02)
        for task in self._tasks:
            task.cancel()
        for tunnel in list(self.tunnels):
            tunnel.close()
        self.connections.abort_all()
        # A write that is cut off here still gets its record.
        await self._gateway().cancel_calls()

    def _is_busy(self, now: float) -> bool:
        return (
            self._gateway().is_busy
            or self.connections.has_unsent_bytes()
            or any(now - tunnel.last_active < _QUIET_TUNNEL for tunnel in self.tunnels)
        )

    def spawn(self, work: Coroutine[None, None, object]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def _connection(self, origin: Origin) -> "ClientConnection":
        self.handshakes += 1
        return self._gateway().connection(origin, self.access)

    async def decrypt(self, socket: asyncio.Transport, origin: Origin) -> None:
        connection = self._connection(origin)
        secured = None
        try:
            if socket.is_closing():
                return
            socket.write(_ESTABLISHED % self.dialer.nesting.header)
            secured = await asyncio.get_running_loop().start_tls(
                socket,
                connection,
                self._tls,
                server_side=True,
                ssl_handshake_timeout=limits.GREETING_TIME,
            )
        except OSError as error:
            reason = getattr(error, "reason", None) or ""
            self.ca_rejections += any(alert in reason for alert in _CA_ALERTS)
        finally:
            self.connections.remove(socket)
            if secured and not connection.client.left.done():
                connection.connection_made(secured)
            else:
                socket.abort()

    async def tunnel(self, greeter: "_Greeter", host: str, port: int, early: bytes) -> None:
        socket, connections = greeter.socket, self.connections

        def closed(tunnel: Tunnel) -> None:
            self.tunnels.discard(tunnel)
            connections.remove(socket)

        tunnel = Tunnel(closed)
        guarded = not addresses.is_loopback(greeter.peer)
        connections.mark_busy(socket)
        try:
            await self.dialer.connect(host, port, tunnel.far, tls=False, guarded=guarded)
        except ForbiddenTargetError:
            greeter.answer(403, "A remote client cannot reach this machine's local addresses.")
        except SendError as error:
            greeter.answer(502, str(error))
            # Clients show only the status of a refused CONNECT, so the reason is said here.
            if str(error) != self._last_said:
                self._last_said = str(error)
                self._say(self._last_said, "warning")
        else:
            if socket.is_closing():
                tunnel.close()
                return
            self.tunnels.add(tunnel)
            socket.write(_ESTABLISHED % b"")
            tunnel.open(socket, early)


class _Greeter(asyncio.Protocol):
    """Owns a connection until it is clear what it is for."""

    def __init__(self, listeners: Listeners) -> None:
        self._listeners = listeners
        self._received = b""
        self._timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        listeners = self._listeners
        self.socket = socket = cast(asyncio.Transport, transport)
        self.peer: str = (socket.get_extra_info("peername") or ("",))[0]
        if not listeners.connections.admit(socket):
            socket.abort()
        else:
            self._timer = asyncio.get_running_loop().call_later(limits.GREETING_TIME, socket.abort)

    def connection_lost(self, exc: Exception | None) -> None:
        self._listeners.connections.remove(self.socket)
        if self._timer:
            self._timer.cancel()

    def data_received(self, data: bytes) -> None:
        searched = max(len(self._received) - 3, 0)
        self._received += data
        end = self._received.find(b"\r\n\r\n", searched)
        if not self._received[:1].isalpha():
            self.answer(400, "This port speaks plain HTTP. Use an http:// proxy URL.")
        elif (len(self._received) if end < 0 else end) > limits.MAX_HEAD_BYTES:
            self.answer(431, "The head of the request is too large.")
        elif end >= 0 and self._timer:
            # Reading must stop before any await, or the TLS handshake's first bytes land here.
            self.socket.pause_reading()
            self._timer.cancel()
            self._route(self._received[:end], self._received[end + 4 :])

    def _route(self, head: bytes, early: bytes) -> None:
        listeners = self._listeners
        first, *lines = head.split(b"\r\n")
        method, target, *_ = *first.decode("latin-1").split(" "), ""
        pairs = (line.partition(b":") for line in lines)
        headers = Headers(tuple((name, value.strip()) for name, _, value in pairs))
        if method in ("GET", "HEAD") and target == "/healthz":
            self.answer(200, "ok")
        elif listeners.dialer.via.encode() in head:
            self.answer(LOOP_STATUS, "The upstream proxy leads back to this proxy.")
        elif not listeners.access.admits(self.peer):
            self.answer(403, "This address is not in --allow-from.")
        elif listeners.pages and target.startswith("/"):
            listeners.spawn(self._show(listeners.pages, method, target.partition("?")[0], headers))
        elif not listeners.access.accepts(headers.get("Proxy-Authorization")):
            challenge = 'Proxy-Authenticate: Basic realm="armproxy"\r\n'
            self.answer(407, "This proxy needs its password.", challenge)
        elif method != "CONNECT":
            self.answer(405, "This proxy carries only HTTPS. Set HTTPS_PROXY, not HTTP_PROXY.")
        else:
            self._connect(target, early, Job.named_in(headers.get("Proxy-Authorization")))

    async def _show(self, pages: Pages, method: str, path: str, headers: Headers) -> None:
        is_admitted = self._listeners.access.may_monitor(self.peer, headers.get("Authorization"))
        page = await pages(method, path, headers, is_admitted)
        self._reply(page.status, page.body, page.headers.get("Content-Type"))

    def _connect(self, target: str, early: bytes, job: Job) -> None:
        listeners = self._listeners
        try:
            host, port = addresses.split_authority(target)
        except ValueError:
            self.answer(400, "CONNECT needs HOST:PORT.")
            return
        service = listeners.hosts.service_of(host)
        if service is None:
            listeners.spawn(listeners.tunnel(self, host, port, early))
        elif early:
            self.answer(400, "Wait for the reply to CONNECT before you start TLS.")
        else:
            listeners.spawn(listeners.decrypt(self.socket, Origin(host, port, service, job=job)))

    def answer(self, status: int, text: str, headers: str = "") -> None:
        """Reply and close."""
        self._reply(status, f"{text}\n".encode(), "text/plain", headers)

    def _reply(self, status: int, body: bytes, kind: str, headers: str = "") -> None:
        if self.socket.is_closing():
            return
        head = (
            f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\n{headers}"
            f"Content-Type: {kind}\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n"
        )
        self.socket.write(head.encode() + body)
        self.socket.close()
