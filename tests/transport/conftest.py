"""A proxy in this process, between a client and an upstream that both speak raw bytes."""

import asyncio
import contextlib
import json
import socket
import ssl
import struct
from dataclasses import dataclass
from datetime import timedelta

import pytest

from armproxy.app import Proxy, certificate_names
from armproxy.config import Configuration, Settings
from armproxy.config.catalog import Catalog
from armproxy.protocol.clouds import Hosts
from armproxy.tls import certificates
from armproxy.tls.authority import for_one_run
from armproxy.transport.access import Access
from tests.windows.marks import WINDOWS

ARM = "management.azure.com"
WIDGET = "/subscriptions/s/resourceGroups/g/providers/Contoso.Widgets/widgets/w"
OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}"
LIMIT = 2**21


def pytest_asyncio_loop_factories(config, item):
    """Windows has no uvloop, so the transport must work on both loops."""
    if WINDOWS:
        return {"asyncio": asyncio.new_event_loop}
    import uvloop

    return {"uvloop": uvloop.new_event_loop, "asyncio": asyncio.new_event_loop}


def request(method="GET", target=WIDGET, body=None, headers=b"", host=ARM):
    length = b"" if body is None else b"Content-Length: %d\r\n" % len(body)
    first = f"{method} {target} HTTP/1.1\r\nHost: {host}\r\n".encode()
    return first + headers + length + b"\r\n" + (body or b"")


def reply(status=200, body=b"", headers=b""):
    return b"HTTP/1.1 %d X\r\n%bContent-Length: %d\r\n\r\n%b" % (status, headers, len(body), body)


@dataclass
class Message:
    head: bytes
    body: bytes = b""

    @property
    def raw(self):
        return self.head + self.body

    @property
    def status(self):
        return int(self.head[9:12])

    @property
    def error(self):
        return json.loads(self.body)["error"]

    def header(self, name):
        for line in self.head.decode("latin-1").split("\r\n")[1:]:
            if line.lower().startswith(f"{name.lower()}:"):
                return line.partition(":")[2].strip()
        return None


class Peer:
    def __init__(self, reader, writer):
        self.reader, self.writer = reader, writer

    def write(self, data):
        self.writer.write(data)

    async def head(self):
        return Message(await self.reader.readuntil(b"\r\n\r\n"))

    async def body(self, message):
        if message.header("Transfer-Encoding"):
            while size := int(await self.reader.readuntil(b"\r\n"), 16):
                message.body += (await self.reader.readexactly(size + 2))[:-2]
            await self.reader.readexactly(2)
        else:
            message.body = await self.reader.readexactly(int(message.header("Content-Length") or 0))
        return message

    async def read(self):
        return await self.body(await self.head())

    async def call(self, data):
        self.write(data)
        return await self.read()

    async def rest(self):
        """Whatever still comes before the connection ends."""
        try:
            return await self.reader.read()
        except OSError:
            return b""

    def reset(self):
        with contextlib.suppress(OSError, AttributeError):
            raw = self.writer.get_extra_info("socket")
            raw.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.writer.transport.abort()


class Outside:
    """A company proxy with Azure behind it. Other hosts echo what they get."""

    def __init__(self):
        names = Hosts().names
        self.ca = certificates.new_authority(names, timedelta(days=1))
        self.tls = certificates.server_context(
            certificates.issue(self.ca, names, timedelta(days=1))
        )
        self.connects, self.heads, self.requests, self.peers = [], [], [], []
        self.connect_reply = b"HTTP/1.1 200 OK\r\n\r\n"
        self.connect_gate = asyncio.Event()
        self.connect_gate.set()
        self.answer = OK
        """Bytes, or an async function of the peer and the request."""

    async def serve(self, reader, writer):
        peer = Peer(reader, writer)
        self.peers.append(peer)
        with contextlib.suppress(OSError, asyncio.IncompleteReadError):
            connect = await peer.head()
            self.connects.append(connect)
            await self.connect_gate.wait()
            peer.write(self.connect_reply)
            host = connect.head.split()[1].decode().partition(":")[0]
            if Hosts().service_of(host):
                await writer.start_tls(self.tls)
                await self._serve_azure(peer)
            while data := await reader.read(65536):
                peer.write(data)
                await writer.drain()
        writer.close()

    async def _serve_azure(self, peer):
        while True:
            message = await peer.head()
            self.heads.append(message)
            self.requests.append(await peer.body(message))
            if callable(self.answer):
                await self.answer(peer, message)
            else:
                peer.write(self.answer)


class Rig:
    def __init__(self, path, outside, outside_port):
        self.outside = outside
        self.outside_port = outside_port
        self.said, self.peers = [], []
        self.proxy = None
        self._path = path
        (path / "outside.pem").write_bytes(certificates.public_pem(outside.ca.certificate))

    async def start(self, *rules, access=None, **changes):
        defaults = {
            "audit_log": str(self._path / "audit.jsonl"),
            "upstream_proxy": f"http://127.0.0.1:{self.outside_port}",
            "upstream_ca": str(self._path / "outside.pem"),
        }
        settings = Settings(**defaults | changes)
        self.authority = for_one_run(certificate_names(settings))
        self.trust = ssl.create_default_context(cadata=self.authority.pem.decode())
        self.trust.verify_flags |= ssl.VERIFY_X509_STRICT
        configuration = Configuration(settings, Catalog(), list(rules), None)
        self.proxy = Proxy(configuration, self.authority, access or Access(), self.say)
        self.port = await self.proxy.listen("127.0.0.1", 0)
        self.proxy.start()
        return self

    def say(self, text, level="info", **fields):
        self.said.append(text)

    async def open(self, port=None, **options):
        streams = await asyncio.open_connection(
            "127.0.0.1", port or self.port, limit=LIMIT, **options
        )
        self.peers.append(Peer(*streams))
        return self.peers[-1]

    async def tunnel(self, target, headers=b""):
        peer = await self.open()
        return peer, await peer.call(b"CONNECT %b HTTP/1.1\r\n%b\r\n" % (target.encode(), headers))

    async def connect(self, host=ARM, trust=None):
        peer, answer = await self.tunnel(f"{host}:443")
        assert answer.status == 200
        await peer.writer.start_tls(trust or self.trust, server_hostname=host.rstrip("."))
        return peer

    async def call(self, data):
        return await (await self.connect()).call(data)

    async def stop(self):
        proxy, self.proxy = self.proxy, None
        return await proxy.stop()

    def records(self, event):
        lines = (self._path / "audit.jsonl").read_text().splitlines()
        return [record for record in map(json.loads, lines) if record["event"] == event]


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.005)


@pytest.fixture
async def idle_rig(tmp_path):
    """A rig whose proxy the test starts itself."""
    outside = Outside()
    server = await asyncio.start_server(outside.serve, "127.0.0.1", 0, limit=LIMIT)
    rig = Rig(tmp_path, outside, server.sockets[0].getsockname()[1])
    yield rig
    for peer in (*rig.peers, *outside.peers):
        peer.writer.transport.abort()
    if rig.proxy:
        await rig.stop()
    server.close()
    assert not [line for line in rig.said if "internal error" in line]


@pytest.fixture
async def rig(idle_rig):
    return await idle_rig.start()
