"""Copies bytes both ways without looking at them."""

import asyncio
from collections.abc import Callable
from typing import cast

from armproxy.transport import limits


class Tunnel:
    def __init__(self, on_close: Callable[["Tunnel"], None]) -> None:
        self.loop = asyncio.get_running_loop()
        self.last_active = self.loop.time()
        self.near, self.far = _End(self), _End(self)
        self.near.other, self.far.other = self.far, self.near
        self._on_close = on_close
        self._timer: asyncio.TimerHandle | None = None

    def open(self, client: asyncio.Transport, early: bytes) -> None:
        """Join the paused client to the far end, which is connected."""
        client.set_protocol(self.near)
        self.near.transport = client
        self._timer = self.loop.call_later(limits.TUNNEL_IDLE_TIME, self._close_if_idle)
        self.near.data_received(early)
        client.write(self.far.early)
        if self.far.transport is None or self.far.transport.is_closing():
            self.close()
            return
        client.resume_reading()
        self.far.transport.resume_reading()

    def close(self) -> None:
        """Close both ends once what they hold is written."""
        if self._timer:
            self._timer.cancel()
        for transport in (self.near.transport, self.far.transport):
            if transport:
                transport.close()
                self.loop.call_later(limits.DRAIN_TIME, transport.abort)
        self.near.transport = self.far.transport = None
        self._on_close(self)

    def _close_if_idle(self) -> None:
        left = self.last_active + limits.TUNNEL_IDLE_TIME - self.loop.time()
        if left > 0:
            self._timer = self.loop.call_later(left, self._close_if_idle)
        else:
            self.close()


class _End(asyncio.Protocol):
    other: "_End"

    def __init__(self, tunnel: Tunnel) -> None:
        self.transport: asyncio.Transport | None = None
        self.early = b""
        self.ended = False
        self._tunnel = tunnel

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.transport.pause_reading()

    def data_received(self, data: bytes) -> None:
        self._tunnel.last_active = self._tunnel.loop.time()
        if self.other.transport is None:
            self.early += data
        elif not self.other.transport.is_closing():
            self.other.transport.write(data)

    def eof_received(self) -> bool:
        self.ended = True
        peer = self.other.transport
        if self.other.ended or peer is None:
            return False
        if peer.is_closing() or not peer.can_write_eof():
            return False
        peer.write_eof()
        return True

    def pause_writing(self) -> None:
        if self.other.transport and not self.other.transport.is_closing():
            self.other.transport.pause_reading()

    def resume_writing(self) -> None:
        if self.other.transport and not self.other.transport.is_closing():
            self.other.transport.resume_reading()

    def connection_lost(self, exc: Exception | None) -> None:
        if self.transport and self.other.transport:
            self._tunnel.close()
