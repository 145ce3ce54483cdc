"""Who may use a listener."""

import base64
import hashlib
import hmac
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from armproxy.errors import SettingsError
from armproxy.transport import addresses

LABEL = re.compile(r"[A-Za-z0-9_.-]{1,100}")


class Job(NamedTuple):
    """It travels as the user name in the proxy's URL, which every client sends."""

    label: str | None = None
    is_read_only: bool = False

    @property
    def user(self) -> str:
        if self.is_read_only:
            return f"reader.{self.label or ''}"
        return f"job.{self.label}" if self.label else "armproxy"

    @classmethod
    def named_in(cls, proxy_authorization: str) -> "Job":
        user = _credentials(proxy_authorization).partition(b":")[0].decode("latin-1")
        kind, dot, label = user.partition(".")
        has_label = kind in ("job", "reader") and LABEL.fullmatch(label)
        return cls(label if has_label else None, kind + dot == "reader.")


@dataclass(frozen=True)
class Access:
    """With a password and networks, a client needs both. Loopback is always among them."""

    password: str | None = field(default=None, repr=False)
    networks: Sequence[addresses.Network] = ()

    def check_listener(self, host: str, *, endpoint: bool) -> None:
        if addresses.is_loopback(host) or self.networks:
            return
        if endpoint:
            raise SettingsError(
                f"An endpoint listener on {host} needs --allow-from CIDR, "
                "because its clients cannot send a proxy password."
            )
        if not self.password:
            raise SettingsError(
                f"Listening on {host} lets other machines use this proxy. "
                "Set ARMPROXY_PASSWORD, or name them with --allow-from CIDR."
            )

    def admits(self, peer: str) -> bool:
        unrestricted = not self.networks or addresses.is_loopback(peer)
        return unrestricted or addresses.is_within(peer, self.networks)

    def accepts(self, proxy_authorization: str) -> bool:
        """Any user name will do. Hashing first hides the password's length too."""
        if not self.password:
            return True
        expected = hashlib.sha256(self.password.encode(errors="surrogateescape")).digest()
        given = _credentials(proxy_authorization).partition(b":")[2]
        return hmac.compare_digest(hashlib.sha256(given).digest(), expected)

    def may_monitor(self, peer: str, authorization: str) -> bool:
        """A scraper is no client of the proxy, so an admitted address needs no password."""
        is_known = self.networks or addresses.is_loopback(peer)
        return self.admits(peer) and bool(is_known or self.accepts(authorization))


def _credentials(header: str) -> bytes:
    """The HTTP client of many GitHub actions sends them with no scheme and no encoding."""
    scheme, _, encoded = header.partition(" ")
    if scheme.lower() != "basic":
        return header.encode("latin-1") if ":" in scheme else b""
    try:
        return base64.b64decode(encoded)
    except ValueError:
        return b""
