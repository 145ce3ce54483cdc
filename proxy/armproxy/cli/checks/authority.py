"""The CA, and who trusts it."""

import ssl
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from armproxy.app import ca_fix
from armproxy.cli.checks import Result
from armproxy.cli.trust_commands import trust_commands
from armproxy.protocol.clouds import OPTIONAL_HOSTS
from armproxy.tls import certificates, trust
from armproxy.tls.authority import BUNDLE_FILE, CA_FILE, KEY_FILE, RENEW_BEFORE, SERVER_FILE

_STORE_PLATFORMS = ("darwin", "win32")
_RENEW = "The next `run` or `serve` with this folder replaces it. Then trust the new one."


def check_trust_variables(environment: Mapping[str, str]) -> Iterator[Result]:
    for name in trust.TRUST_VARIABLES:
        if environment.get(name) and not trust.trusted_before(name, environment):
            text = f"{name} names {environment[name]}, where no PEM certificate can be read."
            yield Result("problem", "trust", text, f"Point {name} at a PEM bundle, or unset it.")


def check_authority(
    folder: Path | None, names: Sequence[str], platform: str, environment: Mapping[str, str]
) -> Iterator[Result]:
    if folder is None:
        text = "`run` makes a CA for each command, and hands it over in the trust variables."
        if platform in _STORE_PLATFORMS:
            yield Result("warning", "CA", text, ca_fix(platform))
        else:
            yield Result("ok", "CA", text)
        return
    file = folder / CA_FILE
    try:
        certificate = x509.load_pem_x509_certificate(file.read_bytes())
        lacking = [name for name in names if not certificates.permits(certificate, name)]
    except FileNotFoundError:
        fix = "The first `run` or `serve` with this --ca-dir makes one."
        yield Result("warning", "CA", f"{folder} has no CA yet.", fix)
        return
    except OSError as error:
        yield Result("problem", "CA", f"{file}: {error.strerror}.", "Let this user read it.")
        return
    except (ValueError, x509.ExtensionNotFound):
        fix = "Restore it, or delete it to get a new one."
        yield Result("problem", "CA", f"{file} is not a CA that armproxy made.", fix)
        return
    yield _validity(file, certificate, lacking)
    yield from _keys(folder, platform)
    if (folder / BUNDLE_FILE).exists():
        yield _trusted_by_variables(folder, certificate, environment)
    else:
        yield Result("ok", "trust", "`run` hands the CA to its command in the trust variables.")
    if platform in _STORE_PLATFORMS:
        commands = trust_commands(platform, file.resolve(), certificate)
        if _is_in_system_store(certificate):
            yield Result("ok", "trust", f"The system's store trusts the CA.\n{commands}")
        else:
            text = "The system's store does not trust the CA, so Terraform and Bicep will not."
            yield Result("problem", "trust", text, commands)


def _validity(file: Path, certificate: x509.Certificate, lacking: Sequence[str]) -> Result:
    left, end = certificates.time_left(certificate), f"{certificate.not_valid_after_utc:%Y-%m-%d}"
    if left < timedelta(0):
        return Result("problem", "CA", f"{file} expired on {end}.", _RENEW)
    if left < RENEW_BEFORE:
        return Result("warning", "CA", f"{file} expires on {end}.", _RENEW)
    if lacking:
        text = f"{file} was made for other hosts, and does not permit {', '.join(lacking)}."
        return Result("warning", "CA", text, f"Give doctor the proxy's settings. Or: {_RENEW}")
    text = f"{file} is valid until {end}, for armproxy's hosts only."
    if tunnelled := [h for h in OPTIONAL_HOSTS if not certificates.permits(certificate, h)]:
        text += (
            f"\nIt does not permit {', '.join(tunnelled)}, so calls there pass unrepaired. "
            "Naming their cloud with --cloud replaces it."
        )
    return Result("ok", "CA", text)


def _keys(folder: Path, platform: str) -> Iterator[Result]:
    for key in (folder / KEY_FILE, folder / SERVER_FILE):
        if key.exists() and platform != "win32" and key.stat().st_mode & 0o077:
            fix = "Delete it to get a new CA, or give it mode 600 if nobody can have read it."
            yield Result("problem", "CA", f"Other users can read {key}.", fix)
    if (folder / KEY_FILE).exists():
        fix = "`armproxy serve` moves it out of its clients' reach when it next starts."
        yield Result("warning", "CA", f"The CA's key lies in {folder}.", fix)


def _trusted_by_variables(
    folder: Path, certificate: x509.Certificate, environment: Mapping[str, str]
) -> Result:
    pem = certificates.public_pem(certificate).strip()
    lacking = [n for n in trust.TRUST_VARIABLES if pem not in trust.trusted_before(n, environment)]
    if not lacking:
        return Result("ok", "trust", "Go, Python, curl and Node find the CA in their variables.")
    fix = f"Before you use the sidecar, apply what `armproxy env --ca-dir {folder}` prints."
    return Result("warning", "trust", f"The CA is not in {', '.join(lacking)}.", fix)


def _is_in_system_store(certificate: x509.Certificate) -> bool:
    if sys.platform == "win32":
        encoded = certificate.public_bytes(Encoding.DER)
        return any(found == encoded for found, _, _ in ssl.enum_certificates("ROOT"))
    name = certificate.subject.rfc4514_string().removeprefix("CN=")
    # The user's settings, then the administrator's. Each CA's name has a random part.
    for domain in ([], ["-d"]):
        with suppress(OSError, subprocess.TimeoutExpired):
            command = ["security", "dump-trust-settings", *domain]
            dump = subprocess.run(command, capture_output=True, timeout=30).stdout
            for entry in dump.split(b"\nCert "):
                if name.encode() in entry:
                    return b"kSecTrustSettingsResultDeny" not in entry
    return False
