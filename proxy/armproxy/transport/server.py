"""Serves HTTP inside a decrypted connection: a Request for the engine, then its Response.

It uses aiohttp's parser and not its server, which would add headers to what must pass unchanged.
"""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from http.client import responses

from armproxy.interfaces import AbandonedError, Client, SendError
from armproxy.protocol.headers import Headers
from armproxy.protocol.messages import READ_METHODS, Request, Response
from armproxy.transport import addresses, limits, links, wire
from armproxy.transport._aiohttp import HttpVersion11, StreamWriter
from armproxy.transport.access import Access
from armproxy.transport.connections import Connections, Origin
from armproxy.transport.incoming import Call, ClientConnection

Handle = Callable[[Request, Client], Awaitable[Response | None]]


class _RejectedError(Exception):
    def __init__(self, status: int, code: str, message: str) -> None:
        self.response = Response.of_error(status, code, f"armproxy: {message}")


class Gateway:
    def __init__(
        self,
        handle: Handle,
        wants_body: Callable[[Request], bool],
        connections: Connections,
        on_bug: Callable[[BaseException], None],
    ) -> None:
        self.connections = connections
        self._methods: dict[ClientConnection, str] = {}
        """Of the calls that are being served."""
        self.draining = False
        self.rejected = 0
        """How many requests were answered without reaching the engine."""
        self._handle = handle
        self._wants_body = wants_body
        self._on_bug = on_bug
        self._held_bytes = 0

    def connection(self, origin: Origin, access: Access) -> ClientConnection:
        return ClientConnection(self._serve, origin, access, self.connections)

    @property
    def is_busy(self) -> bool:
        """A read whose client has left matters to nobody, but a write needs its record."""
        return any(
            method not in READ_METHODS or one.transport for one, method in self._methods.items()
        )

    @property
    def owes_write(self) -> bool:
        return any(m not in READ_METHODS and one.transport for one, m in self._methods.items())

    async def cancel_calls(self) -> None:
        if cancelled := [one.task for one in self._methods if one.task and one.task.cancel()]:
            await asyncio.wait(cancelled)

    async def _serve(self, connection: ClientConnection, call: Call | None) -> bool:
        socket = connection.transport
        if socket is None:
            return False
        self.connections.mark_busy(socket)
        self._methods[connection] = method = call[0].method if call else "GET"
        held, response = 0, None
        is_modern = call is None or call[0].version >= HttpVersion11
        try:
            try:
                if call is None:
                    message = "The request is not valid HTTP, or its head is too large."
                    raise _RejectedError(400, "ArmproxyBadRequest", message)
                request = await self._read(call, connection)
                held = _weight(request)
                self._held_bytes += held
                self._check_room(held)
                response = await self._handle(request, connection.client)
                if response and connection.origin.is_endpoint:
                    response = await _for_endpoint(call[0].headers["Host"], request, response)
                is_last = call[0].should_close or self.draining or not connection.has_more
                keep_alive = is_modern and not is_last
            except _RejectedError as rejection:
                self.rejected += 1
                response, keep_alive = rejection.response, False
            if response:
                await _reply(connection, method, response, keep_alive, can_chunk=is_modern)
                return keep_alive
        except (SendError, OSError):
            pass
        except Exception as error:
            self._on_bug(error)
        finally:
            if response and response.stream:
                response.stream.close()
            self._held_bytes -= held
            del self._methods[connection]
            self.connections.mark_idle(socket)
        # With no clean close, a client can take neither silence nor half a body for a reply.
        socket.abort()
        return False

    async def _read(self, call: Call, connection: ClientConnection) -> Request:
        head, reader = call
        origin, received, target = connection.origin, Headers(head.raw_headers), head.path
        if not target.startswith("/") or "#" in target or head.method == "CONNECT":
            raise _RejectedError(400, "ArmproxyBadTarget", "The request target must be a path.")
        if received.get("Transfer-Encoding", "chunked").lower() != "chunked":
            raise _RejectedError(400, "ArmproxyBadFraming", "The only transfer coding is chunked.")
        length = int(received.get("Content-Length", "-1"))
        if length > limits.MAX_BODY_BYTES:
            raise _too_large()
        headers = _addressed(wire.end_to_end(received), connection)
        arrived = reader.is_eof() and reader.total_bytes <= limits.BUFFERED_BODY_BYTES
        body = reader.read_nowait() if arrived else b""
        if arrived and "Transfer-Encoding" in received:
            headers = headers.with_value("Content-Length", str(len(body)))
        request = Request(
            head.method,
            target,
            origin.host,
            origin.service,
            origin.port,
            headers=headers,
            body=body,
        )
        if arrived:
            return request
        if received.get("Expect").lower() == "100-continue" and connection.transport:
            connection.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        stream = wire.IncomingBody(reader, limits.CLIENT_BODY_TIME, _cut_short)
        held = None
        if self._wants_body(request):
            held = await self._hold(stream)
        elif length <= (limit := self._buffer_limit()):
            async with asyncio.timeout(limits.CLIENT_BODY_TIME):
                held = await stream.whole(limit)
        if held is None:
            return replace(request, stream=stream)
        if length < 0:
            headers = headers.with_value("Content-Length", str(len(held)))
        return replace(request, headers=headers, body=held)

    async def _hold(self, stream: wire.IncomingBody) -> bytes:
        body = bytearray()
        try:
            async with asyncio.timeout(limits.CLIENT_BODY_TIME):
                while piece := await stream.read():
                    body += piece
                    self._held_bytes += len(piece)
                    if len(body) > limits.MAX_BODY_BYTES:
                        raise _too_large()
                    self._check_room(len(body) * limits.PARSED_FACTOR)
        finally:
            self._held_bytes -= len(body)
        return bytes(body)

    def _buffer_limit(self) -> int:
        """When room runs short, a body that no rule needs is streamed rather than refused."""
        has_room = self._held_bytes < limits.MAX_HELD_BYTES // 2
        return limits.BUFFERED_BODY_BYTES if has_room else limits.SMALL_BODY_BYTES

    def _check_room(self, weight: int) -> None:
        is_small = weight <= limits.SMALL_BODY_BYTES * limits.PARSED_FACTOR
        if self._held_bytes > limits.MAX_HELD_BYTES and not is_small:
            message = "Too many large requests are open. This one was not sent."
            raise _RejectedError(503, "ArmproxyBusy", message)


def _weight(request: Request) -> int:
    """About how much memory the body takes once a rule has inflated and parsed it."""
    size = len(request.body)
    if size and "Content-Encoding" in request.headers:
        size *= limits.INFLATED_FACTOR
    return min(size * limits.PARSED_FACTOR, limits.MAX_WEIGHT)


def _too_large() -> _RejectedError:
    message = f"A request body may have at most {limits.MAX_BODY_BYTES} bytes."
    return _RejectedError(413, "RequestEntityTooLarge", message)


def _cut_short() -> AbandonedError:
    return AbandonedError("The client stopped before the end of its request.")


def _addressed(headers: Headers, connection: ClientConnection) -> Headers:
    """The headers with a Host that names the connection's origin, and nothing else."""
    origin, given = connection.origin, headers.get("Host")
    if given != connection.checked_host:
        try:
            named = addresses.split_authority(given, origin.port)
        except ValueError:
            named = None
        if not named or not (origin.is_endpoint or named == (origin.host, origin.port)):
            message = f"The Host header must name {origin.host}, as the connection does."
            raise _RejectedError(400, "ArmproxyBadHost", message)
        connection.checked_host = given
    return headers.with_value("Host", origin.host) if origin.is_endpoint else headers


async def _for_endpoint(authority: str, request: Request, response: Response) -> Response:
    stream = response.stream
    if isinstance(stream, wire.IncomingBody) and "json" in response.headers.get("Content-Type"):
        body = await stream.whole(limits.MAX_BODY_BYTES)
        response = response if body is None else replace(response, body=body, stream=None)
    return links.pointed_at(authority, request, response)


async def _reply(
    client: ClientConnection, method: str, response: Response, keep_alive: bool, *, can_chunk: bool
) -> None:
    status, headers, stream = response.status, response.headers, response.stream
    has_body = method != "HEAD" and status not in (204, 304)
    length, framing = headers.get("Content-Length"), b""
    if has_body and not stream and length != str(len(response.body)):
        headers = headers.with_value("Content-Length", str(len(response.body)))
    chunked = bool(stream and not length and can_chunk)
    if chunked:
        framing = wire.CHUNKED
    if not keep_alive:
        framing += b"Connection: close\r\n"
    line = f"HTTP/1.1 {status} {response.reason or responses.get(status, '')}"
    head = wire.head_bytes(line.encode(errors="surrogateescape"), headers.raw, framing)
    transport = client.transport
    if transport is None or transport.is_closing():
        raise ConnectionResetError
    transport.write(head + response.body if has_body else head)
    if stream or client.writing_paused:
        writer = StreamWriter(client, asyncio.get_running_loop())
        if stream:
            await wire.relay(stream, writer, limits.CLIENT_BODY_TIME, chunked=chunked)
        async with asyncio.timeout(limits.CLIENT_BODY_TIME):
            await writer.drain()
