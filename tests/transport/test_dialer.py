"""The resolver is a mock that knows only loopback, so no name is ever looked up."""

import asyncio
import socket

import pytest

from armproxy.interfaces import MisconfiguredError, SendError, UnreachableError
from armproxy.transport import dialer
from armproxy.transport.dialer import Dialer


@pytest.fixture
async def known(monkeypatch):
    """The names that resolve."""
    names, loop = set(), asyncio.get_running_loop()
    connect = loop.create_connection

    # uvloop resolves inside create_connection, without calling the loop's getaddrinfo.
    async def resolve_and_connect(protocol, host, port, **options):
        if host not in names:
            code = socket.EAI_AGAIN if host == "busy.test" else socket.EAI_NONAME
            raise socket.gaierror(code, "no answer")
        return await connect(protocol, "127.0.0.1", port, **options)

    monkeypatch.setattr(loop, "create_connection", resolve_and_connect)
    return names


@pytest.fixture(params=["accepts", "refuses"])
async def port(request):
    def hang_up(_, writer):
        writer.close()

    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        if request.param == "refuses":
            yield bound.getsockname()[1]
        else:
            async with await asyncio.start_server(hang_up, sock=bound):
                yield bound.getsockname()[1]


class HangUp(asyncio.Protocol):
    def connection_made(self, transport):
        transport.close()


async def fault(way, host, port):
    try:
        await way.connect(host, port, HangUp(), tls=False)
    except SendError as error:
        return type(error)
    return None


@pytest.mark.parametrize("name", ["arm.test", "proxy.test"])
async def test_no_such_name_is_permanent_only_until_the_name_has_resolved(known, port, name):
    way = Dialer(f"http://{name}:{port}" if name == "proxy.test" else None, None, {})
    for _ in range(2):
        assert await fault(way, "arm.test", port) is MisconfiguredError
    known.add(name)
    await fault(way, "arm.test", port)
    known.clear()
    assert await fault(way, "arm.test", port) is UnreachableError


async def test_one_name_vouches_for_no_other_and_only_the_latest_are_kept(known, port, monkeypatch):
    monkeypatch.setattr(dialer, "_MAX_RESOLVED", 2)
    way = Dialer(None, None, {})
    for name in ("a.test", "b.test", "a.test", "c.test"):
        known.add(name)
        await fault(way, name, port)
    known.clear()
    assert await fault(way, "a.test", port) is UnreachableError
    assert await fault(way, "b.test", port) is MisconfiguredError
    assert await fault(way, "typo.test", port) is MisconfiguredError
    assert await fault(way, "busy.test", port) is UnreachableError
