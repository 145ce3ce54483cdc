import ssl
import stat
from datetime import timedelta

import pytest

from armproxy.app import certificate_names
from armproxy.config import Settings
from armproxy.errors import SettingsError
from armproxy.tls import authority, certificates, trust
from tests.windows.marks import posix_only

NAMES = certificate_names(Settings())


def handshake(server, ca_pem, name):
    """A strict TLS handshake in memory."""
    context = ssl.create_default_context(cadata=ca_pem.decode())
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = context.wrap_bio(down, up, server_hostname=name)
    peer = certificates.server_context(server).wrap_bio(up, down, server_side=True)
    for side in (client, peer):
        with pytest.raises(ssl.SSLWantReadError):
            side.do_handshake()
    client.do_handshake()
    return client.version()


@pytest.mark.parametrize("name", ["login.microsoftonline.com", "example.test", "10.0.0.1"])
def test_even_its_own_key_cannot_vouch_for_another_host(name):
    ca = certificates.new_authority(NAMES, timedelta(days=1))
    with pytest.raises(ssl.SSLCertVerificationError, match="permitted subtree"):
        handshake(
            certificates.issue(ca, [name], timedelta(days=1)),
            certificates.public_pem(ca.certificate),
            name,
        )


@posix_only("file modes")
def test_a_kept_ca_is_private_and_comes_back(tmp_path):
    first = authority.from_folder(tmp_path, NAMES, keep_key=True)
    again = authority.from_folder(tmp_path, NAMES, keep_key=True)
    assert (first.is_new, again.is_new, again.pem) == (True, False, first.pem)
    modes = {file.name: stat.S_IMODE(file.stat().st_mode) for file in tmp_path.iterdir()}
    assert modes == {"ca.pem": 0o644, "ca-key.pem": 0o600}


def test_a_ca_near_its_end_is_renewed_and_the_old_copy_still_verifies(tmp_path):
    old = certificates.new_authority(NAMES, timedelta(days=3))
    (tmp_path / "ca-key.pem").write_bytes(old.to_pem())
    renewed = authority.from_folder(tmp_path, NAMES, keep_key=True)
    assert certificates.time_left(renewed.certificate) > timedelta(days=1000)
    assert handshake(
        renewed.server, certificates.public_pem(old.certificate), "management.azure.com"
    )


def test_a_new_name_renews_the_constraints(tmp_path):
    authority.from_folder(tmp_path, NAMES, keep_key=True)
    wider = authority.from_folder(tmp_path, [*NAMES, "armproxy"], keep_key=True)
    assert wider.is_new
    assert handshake(wider.server, (tmp_path / "ca.pem").read_bytes(), "armproxy")


@pytest.mark.parametrize("keep_key", [True, False])
def test_a_ca_is_kept_when_a_name_is_dropped_or_spelled_another_way(tmp_path, keep_key):
    first = authority.from_folder(tmp_path, [*NAMES, "armproxy", "fd00::1"], keep_key=keep_key)
    again = authority.from_folder(tmp_path, [*NAMES, "fd00:0::1"], keep_key=keep_key)
    assert (again.is_new, again.pem) == (False, first.pem)
    assert handshake(again.server, first.pem, "fd00::1")


def test_a_damaged_key_is_reported_and_not_replaced(tmp_path):
    (tmp_path / "ca-key.pem").write_text("half a key")
    with pytest.raises(SettingsError, match=r"ca-key\.pem is damaged"):
        authority.from_folder(tmp_path, NAMES, keep_key=True)
    assert (tmp_path / "ca-key.pem").read_text() == "half a key"


def test_a_roots_file_is_read_as_windows_saves_it_and_its_key_stays_behind(tmp_path):
    ca = certificates.new_authority(NAMES, timedelta(days=1))
    file = tmp_path / "roots.pem"
    file.write_bytes(b"\xef\xbb\xbf" + ca.to_pem().replace(b"\n", b"\r\n"))
    assert trust.pem(trust.named_roots(str(file))) == certificates.public_pem(ca.certificate)
    file.write_bytes(b"\x30\x82")
    with pytest.raises(SettingsError, match="no PEM certificate"):
        trust.named_roots(str(file))
