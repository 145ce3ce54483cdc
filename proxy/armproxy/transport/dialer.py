"""Opens connections to the outside, directly or through an upstream proxy."""

import asyncio
import base64
import secrets
import socket
import ssl
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import cast
from urllib.parse import unquote, urlsplit

from armproxy.errors import SettingsError
from armproxy.interfaces import MisconfiguredError, SendError, UnreachableError
from armproxy.tls import trust
from armproxy.transport import addresses, limits
from armproxy.transport.nesting import Nesting

LOOP_STATUS = 508
_MAX_RESOLVED = 4096
_NO_SUCH_NAME = (socket.EAI_NONAME, getattr(socket, "EAI_NODATA", socket.EAI_NONAME))


class ForbiddenTargetError(Exception):
    """A remote client asked for an address that only this machine may reach."""


@dataclass(frozen=True)
class UpstreamProxy:
    host: str
    port: int
    tls: bool
    credentials: str | None = field(repr=False)

    @classmethod
    def parse(cls, url: str) -> "UpstreamProxy":
        """The message of an error never repeats the URL, which can hold a password."""
        try:
            parts = urlsplit(url.strip() if "://" in url else f"http://{url.strip()}")
            port = parts.port or {"http": 80, "https": 443}.get(parts.scheme)
        except ValueError:
            parts, port = urlsplit(""), None
        if parts.scheme not in ("http", "https") or not parts.hostname or not port:
            raise SettingsError(
                "The upstream proxy (HTTPS_PROXY or --upstream-proxy) must look like "
                "http://[USER:PASSWORD@]HOST:PORT, with special characters percent-encoded."
            )
        pair = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}"
        credentials = base64.b64encode(pair.encode()).decode() if parts.username else None
        return cls(parts.hostname, port, parts.scheme == "https", credentials)

    def __str__(self) -> str:
        return addresses.join_authority(self.host, self.port)


def inherited(name: str, environment: Mapping[str, str]) -> str:
    return environment.get(name) or environment.get(name.lower(), "")


class Dialer:
    def __init__(
        self, proxy_url: str | None, upstream_ca: str | None, environment: Mapping[str, str]
    ) -> None:
        self.proxy_url = proxy_url or inherited("HTTPS_PROXY", environment)
        self.proxy = UpstreamProxy.parse(self.proxy_url) if self.proxy_url else None
        self.roots = trust.named_roots(upstream_ca)
        self.via = f"1.1 armproxy-{secrets.token_hex(8)}"
        """Marks this proxy's own CONNECTs, so that it knows one that comes back."""
        self.nesting = Nesting((), lambda warning: None)
        self._no_proxy = addresses.no_proxy_entries(inherited("NO_PROXY", environment))
        self._resolved: dict[str, None] = {}
        """The names that have resolved, the latest last."""

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return trust.upstream_context(self.roots)

    def proxy_for(self, host: str, port: int) -> UpstreamProxy | None:
        direct = addresses.is_loopback(host) or addresses.bypasses(self._no_proxy, host, port)
        return None if direct else self.proxy

    def check_no_loop(self, host: str, port: int) -> None:
        """Refuse an upstream proxy that is this listener."""
        proxy = self.proxy
        is_here = proxy and (proxy.host == host or addresses.is_loopback(proxy.host))
        if proxy and is_here and proxy.port == port:
            raise SettingsError(_loop_message(proxy))

    async def connect(
        self, host: str, port: int, protocol: asyncio.Protocol, *, tls: bool, guarded: bool = False
    ) -> None:
        """Connect `protocol` to a host. `guarded` keeps it from local-only addresses."""
        proxy = self.proxy_for(host, port)
        peer = f"the upstream proxy {proxy}" if proxy else host
        if guarded and addresses.is_local_only(host):
            raise ForbiddenTargetError
        try:
            async with asyncio.timeout(limits.CONNECT_TIME):
                if proxy is None:
                    with self._resolving(host):
                        await self._directly(host, port, protocol, tls=tls, guarded=guarded)
                    return
                with self._resolving(proxy.host):
                    transport, early = await self._through(proxy, host, port)
                peer = host
                await self._hand_over(transport, early, host, protocol, tls=tls)
        except ssl.SSLCertVerificationError as error:
            raise MisconfiguredError(
                f"The certificate of {peer} was refused: {error.verify_message}. "
                "If your company inspects TLS, name its CA with --upstream-ca."
            ) from None
        except ssl.SSLError as error:
            kind = (
                MisconfiguredError if error.reason == "WRONG_VERSION_NUMBER" else UnreachableError
            )
            raise kind(f"TLS with {peer} failed: {error.reason}.") from None
        except socket.gaierror as error:
            # A resolver in trouble also says "no such name", so only a new name can be a typo.
            is_new = (proxy.host if proxy else host) not in self._resolved
            is_typo = is_new and error.errno in _NO_SUCH_NAME
            kind = MisconfiguredError if is_typo else UnreachableError
            raise kind(f"The name of {peer} does not resolve.") from None
        except (OSError, UnicodeError) as error:
            cause = "no answer" if isinstance(error, TimeoutError) else type(error).__name__
            raise UnreachableError(f"Could not connect to {peer}: {cause}.") from None

    @contextmanager
    def _resolving(self, name: str) -> Iterator[None]:
        """Remember that `name` resolved, also if the connection then fails."""
        try:
            yield
        except (OSError, SendError) as error:
            if not isinstance(error, socket.gaierror):
                self._remember(name)
            raise
        self._remember(name)

    def _remember(self, name: str) -> None:
        self._resolved.pop(name, None)
        self._resolved[name] = None
        if len(self._resolved) > _MAX_RESOLVED:
            del self._resolved[next(iter(self._resolved))]

    async def _directly(
        self, host: str, port: int, protocol: asyncio.Protocol, *, tls: bool, guarded: bool
    ) -> None:
        loop = asyncio.get_running_loop()
        targets = [host]
        if guarded:
            # Connect to the addresses that were checked, since a second lookup could differ.
            found = await loop.getaddrinfo(host, port, type=socket.SOCK_STREAM)
            targets = [str(info[4][0]) for info in found]
            if any(map(addresses.is_local_only, targets)):
                raise ForbiddenTargetError
        context, name = (self._tls, host) if tls else (None, None)
        for target in targets:
            try:
                await loop.create_connection(
                    lambda: protocol, target, port, ssl=context, server_hostname=name
                )
                return
            except OSError:
                if target == targets[-1]:
                    raise

    async def _through(
        self, proxy: UpstreamProxy, host: str, port: int
    ) -> tuple[asyncio.Transport, bytes]:
        """A paused tunnel, and any bytes that the far end has already sent."""
        transport, reply = await asyncio.get_running_loop().create_connection(
            _ConnectReply, proxy.host, proxy.port, ssl=self._tls if proxy.tls else None
        )
        try:
            target = addresses.join_authority(host, port)
            lines = [f"CONNECT {target} HTTP/1.1", f"Host: {target}", f"Via: {self.via}"]
            if proxy.credentials:
                lines.append(f"Proxy-Authorization: Basic {proxy.credentials}")
            transport.write("\r\n".join([*lines, "", ""]).encode())
            head, early = await reply.done
            self.nesting.read_reply(head)
            _check_status(int(head[9:12]), proxy, host)
        except BaseException:
            transport.abort()
            raise
        return transport, early

    async def _hand_over(
        self,
        transport: asyncio.Transport,
        early: bytes,
        host: str,
        protocol: asyncio.Protocol,
        *,
        tls: bool,
    ) -> None:
        if tls:
            loop = asyncio.get_running_loop()
            secured = await loop.start_tls(transport, protocol, self._tls, server_hostname=host)
            if secured is None:
                raise ConnectionResetError
            protocol.connection_made(secured)
            return
        if transport.is_closing():
            raise ConnectionResetError
        transport.set_protocol(protocol)
        transport.resume_reading()
        protocol.connection_made(transport)
        if early:
            protocol.data_received(early)


def _loop_message(proxy: UpstreamProxy) -> str:
    return (
        f"The upstream proxy {proxy} leads back to this proxy. "
        "Unset HTTPS_PROXY for armproxy itself, or point it at your upstream proxy."
    )


def _check_status(status: int, proxy: UpstreamProxy, host: str) -> None:
    if 200 <= status < 300:
        return
    if status == LOOP_STATUS:
        raise MisconfiguredError(_loop_message(proxy))
    message = f"The upstream proxy {proxy} answered {status} for {host}."
    if status == 407:
        message += " It wants a user and password: put them in its URL."
    lasting = status < 500 and status not in (408, 429)
    raise (MisconfiguredError if lasting else UnreachableError)(message)


class _ConnectReply(asyncio.Protocol):
    def __init__(self) -> None:
        self.done = asyncio.Future[tuple[bytes, bytes]]()
        self._received = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._received += data
        head, end, rest = self._received.partition(b"\r\n\r\n")
        if self.done.done() or not (end or len(head) > limits.MAX_HEAD_BYTES):
            return
        self._transport.pause_reading()
        if end and head.startswith(b"HTTP/1.") and head[9:12].isdigit():
            self.done.set_result((head, rest))
        else:
            self.done.set_exception(MisconfiguredError("The upstream proxy does not speak HTTP."))

    def connection_lost(self, exc: Exception | None) -> None:
        if not self.done.done():
            self.done.set_exception(ConnectionResetError())
