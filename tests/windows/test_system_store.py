"""The bundle keeps the roots that only the store of Windows or macOS has."""

import hashlib
import plistlib
import ssl
from pathlib import Path

import pytest

from armproxy.app import ca_fix
from armproxy.tls import system_store, trust
from armproxy.tls.authority import for_one_run
from tests.windows.marks import windows_only

PEM = for_one_run(["localhost"]).pem.strip()
DER = ssl.PEM_cert_to_DER_cert(PEM.decode())
SERVERS, CODE_SIGNING = "1.3.6.1.5.5.7.3.1", "1.3.6.1.5.5.7.3.3"
TLS = {"kSecTrustSettingsPolicy": b"", "kSecTrustSettingsPolicyName": "sslServer"}
DENY = {"kSecTrustSettingsResult": 3}


@pytest.fixture(autouse=True)
def unread_store():
    system_store.roots.cache_clear()
    yield
    system_store.roots.cache_clear()


def as_windows(monkeypatch, roots, disallowed=()):
    stores = {"ROOT": roots, "Disallowed": disallowed}
    monkeypatch.setattr("ssl.enum_certificates", stores.get, raising=False)
    monkeypatch.setattr("sys.platform", "win32")


@pytest.mark.parametrize(
    ("uses", "is_disallowed", "is_kept"),
    [
        (True, False, True),
        ({SERVERS}, False, True),
        ({CODE_SIGNING}, False, False),
        (True, True, False),
    ],
)
def test_a_windows_root_is_kept_if_it_may_vouch_for_servers(
    monkeypatch, uses, is_disallowed, is_kept
):
    entry = (DER, "x509_asn", uses)
    as_windows(monkeypatch, [(b"damaged", "x509_asn", True), entry], [entry] * is_disallowed)
    bundle = trust.trusted_before("SSL_CERT_FILE", {})
    assert (PEM in bundle) == is_kept
    context = ssl.create_default_context(cadata=trust.pem(bundle).decode())
    assert len(context.get_ca_certs()) > 50


def test_a_bundle_that_the_user_named_is_not_widened(monkeypatch, tmp_path):
    (named := tmp_path / "named.pem").write_bytes(own := for_one_run(["localhost"]).pem)
    as_windows(monkeypatch, [(DER, "x509_asn", True)])
    assert trust.trusted_before("SSL_CERT_FILE", {"SSL_CERT_FILE": str(named)}) == [own.strip()]
    assert trust.trusted_before("NODE_EXTRA_CA_CERTS", {}) == []


@windows_only
def test_the_real_store_of_windows_is_read():
    roots = system_store.roots()
    assert roots
    assert set(roots) <= set(trust.trusted_before("SSL_CERT_FILE", {}))


@pytest.mark.parametrize(
    ("administrator", "user", "is_kept"),
    [
        ([], None, True),
        (None, [TLS], True),
        (None, None, False),
        ([], [TLS | DENY], False),
        ([TLS | {"kSecTrustSettingsPolicyName": "CodeSigning"}], None, False),
        ([TLS | {"kSecTrustSettingsPolicyString": "one.example.test"}], None, False),
        ([TLS | {"kSecTrustSettingsResult": 4}], None, False),
    ],
)
def test_a_macos_root_is_kept_if_its_settings_trust_it(monkeypatch, administrator, user, is_kept):
    def security(command, *arguments):
        settings = administrator if "-d" in arguments else user
        if command == "trust-settings-export" and settings is not None:
            entries = {hashlib.sha1(DER).hexdigest().upper(): {"trustSettings": settings}}
            Path(arguments[-1]).write_bytes(plistlib.dumps({"trustList": entries}))
        return PEM if command == "find-certificate" else b""

    monkeypatch.setattr(system_store, "_security", security)
    monkeypatch.setattr("sys.platform", "darwin")
    assert (PEM in trust.trusted_before("SSL_CERT_FILE", {})) == is_kept


def test_a_store_that_cannot_be_read_leaves_the_public_roots(monkeypatch, tmp_path):
    monkeypatch.setattr(system_store, "_SECURITY", str(tmp_path / "absent"))
    monkeypatch.setattr("sys.platform", "darwin")
    assert len(trust.trusted_before("SSL_CERT_FILE", {})) > 50


@pytest.mark.parametrize("platform", ["darwin", "win32"])
def test_the_advice_names_the_go_versions(platform):
    assert "Go 1.26 or earlier" in ca_fix(platform)
    assert "Go 1.27 and later read it" in ca_fix(platform)
