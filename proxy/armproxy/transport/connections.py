"""Client connections: where each one leads, and the bound on their number."""

import asyncio
from collections import OrderedDict
from dataclasses import dataclass

from armproxy.protocol.clouds import Service
from armproxy.transport.access import Job


@dataclass(frozen=True)
class Origin:
    """Where every request of one connection goes, whatever the request says."""

    host: str
    port: int
    service: Service
    is_endpoint: bool = False
    job: Job = Job()  # noqa: RUF009 (it cannot be changed)


class Connections:
    """When it is full, the connection that has been idle longest makes room for a new one."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.busy: set[asyncio.Transport] = set()
        self._idle: OrderedDict[asyncio.Transport, None] = OrderedDict()

    def __len__(self) -> int:
        return len(self.busy) + len(self._idle)

    def admit(self, transport: asyncio.Transport) -> bool:
        if len(self) >= self.limit:
            if not self._idle:
                return False
            self._idle.popitem(last=False)[0].abort()
        self._idle[transport] = None
        return True

    def mark_busy(self, transport: asyncio.Transport) -> None:
        if transport in self._idle:
            del self._idle[transport]
            self.busy.add(transport)

    def mark_idle(self, transport: asyncio.Transport) -> None:
        if transport in self.busy:
            self.busy.remove(transport)
            self._idle[transport] = None

    def remove(self, transport: asyncio.Transport) -> None:
        self.busy.discard(transport)
        self._idle.pop(transport, None)

    def has_unsent_bytes(self) -> bool:
        return any(transport.get_write_buffer_size() for transport in self._idle)

    def abort_all(self) -> None:
        for transport in (*self.busy, *self._idle):
            transport.abort()
