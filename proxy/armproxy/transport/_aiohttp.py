"""Everything that the transport takes from aiohttp, and every use of its private members."""

import asyncio

from aiohttp import ClientError, ClientPayloadError, EofStream, StreamReader
from aiohttp.base_protocol import BaseProtocol
from aiohttp.client_proto import ResponseHandler
from aiohttp.http import (
    HttpProcessingError,
    HttpRequestParser,
    HttpVersion11,
    RawRequestMessage,
    RawResponseMessage,
    StreamWriter,
)

__all__ = [
    "BaseProtocol",
    "ClientError",
    "ClientPayloadError",
    "EofStream",
    "HttpProcessingError",
    "HttpRequestParser",
    "HttpVersion11",
    "RawRequestMessage",
    "RawResponseMessage",
    "RequestProtocol",
    "ResponseProtocol",
    "StreamReader",
    "StreamWriter",
]


class RequestProtocol(BaseProtocol):
    """A client's end, with public names for the private members that it needs."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__(loop)
        self.loop = loop

    @property
    def is_paused_by_body(self) -> bool:
        return self._reading_paused

    @property
    def is_paused_by_backlog(self) -> bool:
        return self._buffer_paused

    def use_parser(self, parser: HttpRequestParser | None) -> None:
        self._parser = parser

    def pause_for_backlog(self) -> None:
        self._pause_reading_for_buffer()

    def resume_after_backlog(self) -> None:
        self._resume_reading_for_buffer()


class ResponseProtocol(ResponseHandler):
    """The same for Azure's end."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__(loop)
        self.loop = loop

    @property
    def is_paused_by_body(self) -> bool:
        return self._reading_paused
