"""Where the CA lives: nowhere, in a folder with its key, or in a folder with the key discarded.

`names` are those that the settings need. A new CA also permits the optional clouds' hosts. A CA
that is already there is kept without them, and since a client refuses a certificate that has even
one name outside its CA's constraints, the server's certificate then leaves them out.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from pathlib import Path

from cryptography import x509

from armproxy.errors import SettingsError
from armproxy.files import replace_file
from armproxy.protocol.clouds import OPTIONAL_HOSTS, Hosts
from armproxy.tls import certificates
from armproxy.tls.certificates import Identity

CA_FILE = "ca.pem"
BUNDLE_FILE = "bundle.pem"
KEY_FILE = "ca-key.pem"
"""The CA's key and certificate."""
SERVER_FILE = "server-key.pem"
"""The server's key and certificate, where the CA's key was discarded."""

RENEW_BEFORE = timedelta(days=30)
_KEPT_LIFETIME = timedelta(days=5 * 365)
_SERVER_LIFETIME = timedelta(days=90)
_KEYLESS_LIFETIME = timedelta(days=820)  # Apple refuses a server certificate of over 825 days.
_ONE_RUN_LIFETIME = timedelta(days=30)


@dataclass(frozen=True)
class Authority:
    certificate: x509.Certificate
    server: Identity
    is_new: bool
    """Whether clients must be given the CA again."""

    @property
    def pem(self) -> bytes:
        return certificates.public_pem(self.certificate)

    def certified(self, hosts: Hosts) -> Hosts:
        """Those of `hosts` for which a client would accept the server's certificate."""
        is_certified = partial(certificates.is_valid_for, self.server.certificate)
        return replace(hosts, is_certified=is_certified)


def for_one_run(names: Sequence[str]) -> Authority:
    """A CA whose key is forgotten as soon as it has signed."""
    return _without_key(names, _ONE_RUN_LIFETIME)


def from_folder(
    folder: Path,
    names: Sequence[str],
    *,
    keep_key: bool,
    key_folder: Path | None = None,
    renew: bool = False,
) -> Authority:
    """Open the folder's CA, renew it, or make one."""
    private = key_folder or folder
    try:
        folder.mkdir(parents=True, exist_ok=True)
        private.mkdir(0o700, parents=True, exist_ok=True)
        ca = _read(private / KEY_FILE)
        authority = None if ca or renew else _keyless(folder, private, names)
        if authority is None and (ca or keep_key):
            authority = _with_key(ca, private, names, renew)
        elif authority is None:
            authority = _without_key(names, _KEYLESS_LIFETIME)
            replace_file(private / SERVER_FILE, authority.server.to_pem(), 0o600)
        replace_file(folder / CA_FILE, authority.pem, 0o644)
    except OSError as error:
        raise SettingsError(f"{error.filename or folder}: {error.strerror}.") from None
    return authority


def _with_optional(names: Sequence[str]) -> list[str]:
    return list(dict.fromkeys([*names, *OPTIONAL_HOSTS]))


def _is_fresh(certificate: x509.Certificate) -> bool:
    return certificates.time_left(certificate) > RENEW_BEFORE


def _without_key(names: Sequence[str], lifetime: timedelta) -> Authority:
    ca = certificates.new_authority(_with_optional(names), lifetime)
    return Authority(ca.certificate, certificates.issue(ca, _with_optional(names), lifetime), True)


def _with_key(kept: Identity | None, private: Path, names: Sequence[str], renew: bool) -> Authority:
    wanted = _with_optional(names)
    if kept is None or not all(certificates.permits(kept.certificate, name) for name in names):
        ca = certificates.new_authority(wanted, _KEPT_LIFETIME, kept)
    elif _is_fresh(kept.certificate) and not renew:
        ca = kept
    else:
        # With the same constraints, the copies that clients hold go on working until they expire.
        same = certificates.permitted_names(kept.certificate)
        ca = certificates.new_authority(same, _KEPT_LIFETIME, kept)
    if ca is not kept:
        replace_file(private / KEY_FILE, ca.to_pem(), 0o600)
    os.chmod(private / KEY_FILE, 0o600)
    permitted = [name for name in wanted if certificates.permits(ca.certificate, name)]
    server = certificates.issue(ca, permitted, _SERVER_LIFETIME)
    return Authority(ca.certificate, server, ca is not kept)


def _keyless(folder: Path, private: Path, names: Sequence[str]) -> Authority | None:
    server = _read(private / SERVER_FILE)
    if server is None or not (folder / CA_FILE).exists():
        return None
    try:
        certificate = x509.load_pem_x509_certificate((folder / CA_FILE).read_bytes())
    except ValueError:
        raise _damaged(folder / CA_FILE) from None
    usable = (
        server.certificate.issuer == certificate.subject
        and _is_fresh(certificate)
        and all(certificates.is_valid_for(server.certificate, name) for name in names)
    )
    return Authority(certificate, server, False) if usable else None


def _read(path: Path) -> Identity | None:
    try:
        return Identity.from_pem(path.read_bytes())
    except FileNotFoundError:
        return None
    except (ValueError, TypeError):
        raise _damaged(path) from None


def _damaged(path: Path) -> SettingsError:
    return SettingsError(f"{path} is damaged. Restore it, or delete it to get a new CA.")
