"""A client's decrypted connection. aiohttp parses its requests, and they are served in order.

aiohttp's own server would add headers to a reply and log the bytes of a bad request, which can be
a token. It also makes a task and a request object for each call, which nothing here needs.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from typing import cast

from armproxy.interfaces import Client
from armproxy.transport import limits
from armproxy.transport._aiohttp import (
    HttpProcessingError,
    HttpRequestParser,
    RawRequestMessage,
    RequestProtocol,
    StreamReader,
)
from armproxy.transport.access import Access
from armproxy.transport.connections import Connections, Origin

Call = tuple[RawRequestMessage, StreamReader]
Serve = Callable[["ClientConnection", Call | None], Awaitable[bool]]
"""Answers a call, or bytes that are none, and says whether the connection can take another."""

_MAX_PIPELINED = 32
_READ_BUFFER_BYTES = 2**18
_LINGER_TIME = 10


class ClientConnection(RequestProtocol):
    def __init__(
        self, serve: Serve, origin: Origin, access: Access, connections: Connections
    ) -> None:
        super().__init__(asyncio.get_running_loop())
        self._requests = HttpRequestParser(
            self,
            self.loop,
            _READ_BUFFER_BYTES,
            max_line_size=limits.MAX_HEAD_BYTES,
            max_field_size=limits.MAX_HEAD_BYTES,
            max_headers=limits.MAX_HEADERS,
            auto_decompress=False,
            max_msg_queue_size=_MAX_PIPELINED,
        )
        self.use_parser(self._requests)
        self.origin = origin
        self.client = Client(label=origin.job.label, is_read_only=origin.job.is_read_only)
        self.checked_host: str | None = None
        self.task: asyncio.Task[None] | None = None
        self._serve = serve
        self._access = access
        self._connections = connections
        self._waiting: deque[Call | None] = deque()
        self._latest_body: StreamReader | None = None
        self._is_http = True
        self._arrival: asyncio.Future[None] | None = None
        self._idle_since = 0.0
        self._watchdog: asyncio.TimerHandle | None = None

    @property
    def has_more(self) -> bool:
        """Whether another request can follow the one that is being served."""
        return self._is_http or bool(self._waiting)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        socket = cast(asyncio.Transport, transport)
        self.client.address = address = (socket.get_extra_info("peername") or ("", 0))[:2]
        if not (self._access.admits(address[0]) and self._connections.admit(socket)):
            socket.abort()
            return
        super().connection_made(socket)
        self._check_idleness()
        self.task = self.loop.create_task(self._serve_in_order(socket))

    def data_received(self, data: bytes) -> None:
        if not self._is_http:
            return
        try:
            calls, is_upgrade, _ = self._requests.feed_data(data)
        except HttpProcessingError:
            self._end_input()
            self._waiting.append(None)
        else:
            self._waiting += calls
            self._is_http = not is_upgrade
            if calls:
                self._latest_body = calls[-1][1]
            if len(self._waiting) >= _MAX_PIPELINED:
                self.pause_for_backlog()
        if self._waiting or not self._is_http:
            self._wake()

    def resume_reading(self, resume_parser: bool = True) -> None:
        # aiohttp calls this after every read of a body, and it runs the parser again.
        if self.is_paused_by_body:
            super().resume_reading(resume_parser)

    def connection_lost(self, exc: BaseException | None) -> None:
        if self.transport:
            self._connections.remove(self.transport)
        if self._watchdog:
            self._watchdog.cancel()
        if not self.client.left.done():
            self.client.left.set_result(None)
        super().connection_lost(exc)
        self._end_input()
        self._wake()

    def _end_input(self) -> None:
        self._is_http = False
        if self._latest_body and not self._latest_body.is_eof():
            self._latest_body.set_exception(ConnectionResetError())

    def _wake(self) -> None:
        if self._arrival and not self._arrival.done():
            self._arrival.set_result(None)

    async def _serve_in_order(self, socket: asyncio.Transport) -> None:
        stays_open = True
        try:
            while stays_open and self.transport and self.has_more:
                if not self._waiting:
                    self._arrival, self._idle_since = self.loop.create_future(), self.loop.time()
                    await self._arrival
                    self._arrival = None
                    continue
                call = self._take_call()
                stays_open = await self._serve(self, call)
                if call and not call[1].is_eof():
                    stays_open &= await _read_to_its_end(call[1])
        finally:
            socket.close()
            # The parser points back at this, and a cycle would wait for the collector.
            self._is_http, self._latest_body, self.task = False, None, None
            self.use_parser(None)
            del self._requests

    def _take_call(self) -> Call | None:
        call = self._waiting.popleft()
        self._requests.message_consumed()
        if self.is_paused_by_backlog and len(self._waiting) <= _MAX_PIPELINED // 2:
            self.data_received(b"")
            if len(self._waiting) < _MAX_PIPELINED:
                self.resume_after_backlog()
        return call

    def _check_idleness(self) -> None:
        """One timer serves many calls, since setting one is costly."""
        idle = self.loop.time() - self._idle_since if self._arrival else 0
        if idle < limits.CLIENT_IDLE_TIME:
            left = limits.CLIENT_IDLE_TIME - idle
            self._watchdog = self.loop.call_later(left, self._check_idleness)
        elif self.transport:
            self.transport.close()


async def _read_to_its_end(body: StreamReader) -> bool:
    """A close with unread bytes is a reset, which can destroy the reply that refused them."""
    try:
        async with asyncio.timeout(_LINGER_TIME):
            while await body.readany():
                pass
    except (OSError, RuntimeError, HttpProcessingError):
        return False
    return True
