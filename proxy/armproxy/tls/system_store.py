"""The roots that Windows or macOS trusts for TLS servers, which include a company's own."""

import hashlib
import plistlib
import re
import ssl
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any
from xml.parsers.expat import ExpatError

from armproxy.files import temporary_folder

_SERVER_AUTHENTICATION = "1.3.6.1.5.5.7.3.1"
_SECURITY = "/usr/bin/security"
_TIME_LIMIT = 10
_TRUST_ROOT, _TRUST_AS_ROOT, _DENY = 1, 2, 3
_LIMITS = {"kSecTrustSettingsApplication", "kSecTrustSettingsPolicyString"}
_CERTIFICATE = re.compile("-----BEGIN CERTIFICATE-----[^-]++-----END CERTIFICATE-----")


@cache
def roots() -> tuple[bytes, ...]:
    """In PEM. Empty if the store cannot be read."""
    try:
        found = list(_of_windows() if sys.platform == "win32" else _of_macos())
    except (OSError, ValueError, ExpatError, subprocess.TimeoutExpired):
        return ()
    return tuple(ssl.DER_cert_to_PEM_cert(der).strip().encode() for der in found if _loads(der))


def _loads(der: bytes) -> bool:
    """OpenSSL refuses a whole bundle for one certificate that it cannot parse."""
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=der)
    except (ssl.SSLError, ValueError):
        return False
    return True


def _of_windows() -> list[bytes]:
    found: list[bytes] = []
    if sys.platform == "win32":
        distrusted = {der for der, _, _ in ssl.enum_certificates("Disallowed")}
        for der, encoding, uses in ssl.enum_certificates("ROOT"):
            for_servers = uses if isinstance(uses, bool) else _SERVER_AUTHENTICATION in uses
            if encoding == "x509_asn" and for_servers and der not in distrusted:
                found.append(der)
    return found


def _of_macos() -> Iterator[bytes]:
    """A keychain also holds certificates that nobody trusts, so the trust settings decide."""
    # The user's settings outrank the administrator's.
    settings = {**_trust_list("-d"), **_trust_list()}
    if not settings:
        return
    listed = _security("find-certificate", "-a", "-p").decode("ascii", "replace")
    for der in map(ssl.PEM_cert_to_DER_cert, _CERTIFICATE.findall(listed)):
        entry = settings.get(hashlib.sha1(der, usedforsecurity=False).hexdigest().upper())
        if entry is not None and _trusts_every_server(entry.get("trustSettings", ())):
            yield der


def _trust_list(*domain: str) -> Mapping[str, Any]:
    with temporary_folder() as folder:
        file = folder / "trust.plist"
        _security("trust-settings-export", *domain, str(file))
        # A domain with no settings gives no file.
        return plistlib.loads(file.read_bytes()).get("trustList", {}) if file.exists() else {}


def _trusts_every_server(settings: Sequence[Mapping[str, Any]]) -> bool:
    """An empty list means always. A bundle cannot limit a root to one host or program."""
    results = [
        (setting.get("kSecTrustSettingsResult", _TRUST_ROOT), bool(_LIMITS & setting.keys()))
        for setting in settings or [{}]
        if "kSecTrustSettingsPolicy" not in setting
        or setting.get("kSecTrustSettingsPolicyName") == "sslServer"
    ]
    return all(result != _DENY for result, _ in results) and any(
        result in (_TRUST_ROOT, _TRUST_AS_ROOT) and not is_limited for result, is_limited in results
    )


def _security(*arguments: str) -> bytes:
    return subprocess.run(
        [_SECURITY, *arguments], stdin=subprocess.DEVNULL, capture_output=True, timeout=_TIME_LIMIT
    ).stdout
