"""Sends requests to Azure on pooled connections.

aiohttp's ClientSession resends a PUT after a drop, rewrites targets and adds headers. So this
writes the bytes itself, and leaves only the parsing of the reply to aiohttp.
"""

import asyncio
from collections.abc import Callable

from armproxy.interfaces import AbandonedError, BodyTooLargeError, LostError
from armproxy.protocol.headers import Headers
from armproxy.protocol.messages import Request, Response
from armproxy.transport import limits, wire
from armproxy.transport._aiohttp import (
    ClientError,
    ClientPayloadError,
    EofStream,
    HttpProcessingError,
    RawResponseMessage,
    ResponseProtocol,
    StreamReader,
    StreamWriter,
)
from armproxy.transport.dialer import Dialer

_SWEEP_INTERVAL = 10


class _Connection(ResponseProtocol):
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__(loop)
        self.last_used = 0.0
        self.body: StreamReader | None = None
        self._for_head: bool | None = None
        self._waiting_since: float | None = None
        self._watchdog: asyncio.TimerHandle | None = None

    def expect_reply(self, *, for_head: bool) -> None:
        if for_head != self._for_head:
            self._for_head = for_head
            self.set_response_params(
                skip_payload=for_head,
                read_until_eof=True,
                auto_decompress=False,
                max_line_size=limits.MAX_HEAD_BYTES,
                max_field_size=limits.MAX_HEAD_BYTES,
                max_headers=limits.MAX_HEADERS,
            )

    async def final_head(self) -> tuple[RawResponseMessage, StreamReader]:
        """Raises TimeoutError. One timer serves many calls, since setting one is costly."""
        self._waiting_since = self.loop.time()
        if self._watchdog is None:
            self._check_silence()
        try:
            while (message := await self.read())[0].code < 200:
                pass
            return message
        finally:
            self._waiting_since = None

    def _check_silence(self) -> None:
        self._watchdog = None
        if self._waiting_since is None:
            return
        left = self._waiting_since + limits.UPSTREAM_SILENCE_TIME - self.loop.time()
        if left > 0:
            self._watchdog = self.loop.call_later(left, self._check_silence)
        else:
            self.set_exception(TimeoutError())

    def resume_reading(self, resume_parser: bool = True) -> None:
        # aiohttp calls this after every read of a body, and it runs the parser again.
        if self.is_paused_by_body:
            super().resume_reading(resume_parser)

    def connection_lost(self, exc: BaseException | None) -> None:
        if self._watchdog:
            self._watchdog.cancel()
        # A body with no length ends at the close, so a reset would pass for its end. And aiohttp
        # closes on a malformed chunk without telling the body's reader.
        has_failed = exc or self.exception()
        if has_failed and self.body and not self.body.is_eof():
            self.body.set_exception(ClientPayloadError())
        super().connection_lost(exc)

    @property
    def is_reusable(self) -> bool:
        return self.is_connected() and not self.should_close


class Upstream:
    def __init__(self, dialer: Dialer) -> None:
        self._dialer = dialer
        self._loop = asyncio.get_running_loop()
        self._idle: dict[tuple[str, int], list[_Connection]] = {}
        self._sweeper = self._loop.call_later(_SWEEP_INTERVAL, self._sweep)

    async def send(
        self,
        request: Request,
        hold: Callable[[int], bool] | None = None,
        abandoned: Callable[[], bool] | None = None,
    ) -> Response:
        if (connection := self._pooled(request)) is not None:
            try:
                return await self._call(connection, request, hold, abandoned)
            except LostError as error:
                # Azure may have closed the connection while it lay idle. Only a read can go again.
                if request.is_write or request.stream or isinstance(error, _SilenceError):
                    raise
        connection = _Connection(self._loop)
        await self._dialer.connect(request.host, request.port, connection, tls=True)
        return await self._call(connection, request, hold, abandoned)

    def close(self) -> None:
        self._sweeper.cancel()
        for connections in self._idle.values():
            for connection in connections:
                connection.abort()
        self._idle.clear()

    async def _call(
        self,
        connection: _Connection,
        request: Request,
        hold: Callable[[int], bool] | None,
        abandoned: Callable[[], bool] | None,
    ) -> Response:
        try:
            if abandoned and abandoned():
                raise AbandonedError("The client left before the request was sent.")
            await self._write(connection, request)
            head, reader = await connection.final_head()
            return await self._response(connection, request, head, reader, hold)
        except BaseException as error:
            connection.abort()
            if isinstance(error, TimeoutError):
                raise _SilenceError(f"{request.host} stopped answering.") from None
            if isinstance(error, ClientError | HttpProcessingError | OSError | EofStream):
                raise _lost(request) from None
            raise

    async def _write(self, connection: _Connection, request: Request) -> None:
        connection.expect_reply(for_head=request.method == "HEAD")
        headers, stream, framing = request.headers, request.stream, b""
        length = headers.get("Content-Length")
        if stream:
            framing = b"" if length else wire.CHUNKED
        elif (length or request.body) and length != str(len(request.body)):
            headers = headers.with_value("Content-Length", str(len(request.body)))
        line = f"{request.method} {request.target} HTTP/1.1".encode(errors="surrogateescape")
        if connection.transport is None:
            raise ConnectionResetError
        connection.transport.write(wire.head_bytes(line, headers.raw, framing) + request.body)
        if stream:
            writer = StreamWriter(connection, self._loop)
            seconds = limits.UPSTREAM_SILENCE_TIME
            try:
                await wire.relay(stream, writer, seconds, chunked=not length, check=_check_size)
            except ConnectionError:
                # Azure can refuse a request by its head, and that reply is still to be read.
                connection.force_close()

    async def _response(
        self,
        connection: _Connection,
        request: Request,
        head: RawResponseMessage,
        reader: StreamReader,
        hold: Callable[[int], bool] | None,
    ) -> Response:
        headers = wire.end_to_end(Headers(head.raw_headers))
        if reader.is_eof():
            body = reader.read_nowait()
            self._release(connection, request)
            return Response(head.code, head.reason, headers=headers, body=body)
        connection.body = reader
        stream = wire.IncomingBody(
            reader,
            limits.UPSTREAM_SILENCE_TIME,
            lambda: _lost(request),
            lambda: self._release(connection, request),
        )
        if hold is None or hold(head.code):
            try:
                whole = await stream.whole(limits.MAX_BODY_BYTES)
            except LostError as error:
                error.head = Response(head.code, headers=headers)
                raise
            if whole is not None:
                return Response(head.code, head.reason, headers=headers, body=whole)
        return Response(head.code, head.reason, headers=headers, stream=stream)

    def _pooled(self, request: Request) -> _Connection | None:
        """The connection that was used last, if it is fresh enough for this request."""
        idle = self._idle.get((request.host, request.port))
        limit = limits.WRITE_REUSE_TIME if request.is_write else limits.READ_REUSE_TIME
        while idle and self._loop.time() - idle[-1].last_used < limit:
            connection = idle.pop()
            if connection.is_reusable:
                return connection
            connection.abort()
        return None

    def _release(self, connection: _Connection, request: Request) -> None:
        connection.body = None
        if not connection.is_reusable:
            connection.abort()
            return
        connection.last_used = self._loop.time()
        idle = self._idle.setdefault((request.host, request.port), [])
        idle.append(connection)
        if len(idle) > limits.MAX_IDLE_UPSTREAM:
            idle.pop(0).abort()

    def _sweep(self) -> None:
        oldest = self._loop.time() - limits.READ_REUSE_TIME
        for origin, idle in list(self._idle.items()):
            while idle and idle[0].last_used < oldest:
                idle.pop(0).abort()
            if not idle:
                del self._idle[origin]
        self._sweeper = self._loop.call_later(_SWEEP_INTERVAL, self._sweep)


class _SilenceError(LostError):
    """The connection is open, but nothing comes."""


def _lost(request: Request) -> LostError:
    return LostError(f"The connection to {request.host} was lost before its reply was complete.")


def _check_size(size: int) -> None:
    if size > limits.MAX_BODY_BYTES:
        raise BodyTooLargeError(f"A request body may have at most {limits.MAX_BODY_BYTES} bytes.")
