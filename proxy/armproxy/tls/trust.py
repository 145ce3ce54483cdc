"""Which roots the proxy trusts upstream, and which its clients are given."""

import os
import re
import ssl
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

from armproxy.errors import SettingsError

TRUST_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[^-]++-----END CERTIFICATE-----")


def certificates_in(path: str) -> list[bytes]:
    """The PEM certificates in a file or a folder. A key beside them is left behind."""
    files = sorted(Path(path).iterdir()) if os.path.isdir(path) else [Path(path)]
    found = (_CERTIFICATE.findall(file.read_bytes()) for file in files if not file.is_dir())
    return [block.replace(b"\r", b"") for blocks in found for block in blocks]


def named_roots(upstream_ca: str | None) -> list[bytes]:
    """The certificates of `--upstream-ca`."""
    if not upstream_ca:
        return []
    try:
        roots = certificates_in(upstream_ca)
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=pem(roots).decode())
    except (ssl.SSLError, ValueError):
        raise SettingsError(
            f"{upstream_ca}: it holds no PEM certificate. "
            "For a DER file, run: openssl x509 -inform der -in FILE -out FILE.pem"
        ) from None
    except OSError as error:
        raise SettingsError(f"{upstream_ca}: {error.strerror}.") from None
    return roots


def _public_roots() -> str:
    import certifi

    return certifi.where()


def trusted_before(variable: str, environment: Mapping[str, str]) -> list[bytes]:
    """What the runtime that reads `variable` would trust without the proxy."""
    path = environment.get(variable)
    if variable == "REQUESTS_CA_BUNDLE":
        path = path or environment.get("CURL_CA_BUNDLE") or _public_roots()
    elif variable != "NODE_EXTRA_CA_CERTS":
        path = path or environment.get("SSL_CERT_FILE")
        if not path:
            # Once it is given a file, Go 1.27 no longer asks the store of Windows or macOS.
            default = ssl.get_default_verify_paths().cafile or _public_roots()
            return [*_readable(default), *_system_roots()]
    return _readable(path) if path else []


def _system_roots() -> tuple[bytes, ...]:
    """Linux's store is OpenSSL's file."""
    if sys.platform not in ("win32", "darwin"):
        return ()
    from armproxy.tls import system_store

    return system_store.roots()


def _readable(path: str) -> list[bytes]:
    try:
        return certificates_in(path)
    except OSError:
        return []


def pem(certificates: Iterable[bytes]) -> bytes:
    return b"".join(block.strip() + b"\n" for block in dict.fromkeys(certificates))


def upstream_context(roots: list[bytes]) -> ssl.SSLContext:
    context = ssl.create_default_context()
    # Many company CAs lack extensions that only Python 3.13's strict mode demands.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.set_alpn_protocols(["http/1.1"])
    if not (context.cert_store_stats()["x509_ca"] or os.environ.get("SSL_CERT_FILE")):
        context.load_verify_locations(_public_roots())
    if roots:
        context.load_verify_locations(cadata=pem(roots).decode())
    return context
