"""CA folders that commit ed4ed62 wrote. They permit neither Bleu's hosts nor Delos's."""

import shutil
from datetime import timedelta
from pathlib import Path

import pytest

from armproxy.app import certificate_names
from armproxy.cli.checks.authority import check_authority
from armproxy.config import Settings
from armproxy.protocol.clouds import CLOUDS, OPTIONAL_HOSTS, Hosts
from armproxy.tls import authority
from tests.tls.test_authority import NAMES, handshake
from tests.windows.marks import posix_only

FIXTURES = Path(__file__).parents[1] / "fixtures" / "ed4ed62"
BLEU = CLOUDS["bleu"].arm
KINDS = pytest.mark.parametrize("kind", ["ca-serve", "ca-run"])


def restore(kind, tmp_path):
    """The folder, and the copy of its CA that a client holds."""
    folder = shutil.copytree(FIXTURES / kind, tmp_path / "ca")
    for key in folder.glob("*-key.pem"):
        key.chmod(0o600)
    return folder, (folder / "ca.pem").read_bytes()


@KINDS
@pytest.mark.parametrize("keep_key", [True, False])
@pytest.mark.parametrize("cloud", ["public", "china"])
def test_it_is_kept_as_it_is_and_its_clients_go_on(tmp_path, kind, keep_key, cloud):
    folder, trusted = restore(kind, tmp_path)
    before = {file.name: file.read_bytes() for file in folder.iterdir()}
    names = certificate_names(Settings(cloud=cloud))
    opened = authority.from_folder(folder, names, keep_key=keep_key)
    assert not opened.is_new
    assert {file.name: file.read_bytes() for file in folder.iterdir()} == before
    for name in (*names, "westus.management.azure.com"):
        assert handshake(opened.server, trusted, name)
    hosts = opened.certified(Hosts())
    assert hosts.service_of("westus.management.azure.com") == "arm"
    assert not any(map(hosts.service_of, [*OPTIONAL_HOSTS, f"francecentral.{BLEU}"]))


@KINDS
@pytest.mark.parametrize(
    "settings", [Settings(cloud="bleu"), Settings(arm_hosts=(BLEU,))], ids=["cloud", "arm_hosts"]
)
def test_it_is_replaced_once_when_the_settings_need_a_name_that_it_lacks(tmp_path, kind, settings):
    folder, _ = restore(kind, tmp_path)
    keep_key = kind == "ca-serve"
    opened = authority.from_folder(folder, certificate_names(settings), keep_key=keep_key)
    assert opened.is_new
    for name in (*NAMES, *OPTIONAL_HOSTS):
        assert handshake(opened.server, (folder / "ca.pem").read_bytes(), name)
    assert authority.from_folder(folder, NAMES, keep_key=keep_key).pem == opened.pem


def test_renewing_it_adds_no_name_so_the_copies_that_clients_hold_still_verify(
    tmp_path, monkeypatch
):
    folder, trusted = restore("ca-serve", tmp_path)
    monkeypatch.setattr(authority, "RENEW_BEFORE", timedelta(days=50_000))
    renewed = authority.from_folder(folder, NAMES, keep_key=True)
    assert renewed.pem != trusted
    assert handshake(renewed.server, trusted, "management.azure.com")


@KINDS
def test_doctor_accepts_it_unless_the_cloud_is_one_that_it_lacks(tmp_path, kind):
    folder, _ = restore(kind, tmp_path)
    for cloud, status in (("public", "ok"), ("bleu", "warning")):
        names = certificate_names(Settings(cloud=cloud))
        result = next(check_authority(folder, names, "linux", {}))
        assert (result.status, BLEU in result.text) == (status, True)


@KINDS
@posix_only("sh")
def test_behind_it_the_public_cloud_is_decrypted_and_bleu_is_still_tunnelled(workspace, kind):
    _, trusted = restore(kind, workspace.path)
    held = workspace.write("held.pem", trusted.decode())
    # Each call trusts one CA alone, so it shows whose certificate the client met.
    calls = (
        f"curl -fsS --cacert {held} https://management.azure.com/metadata/endpoints && "
        f"curl -fsS --cacert simulator-ca.pem https://{BLEU}/metadata/endpoints"
    )
    if kind == "ca-run":
        said = workspace.proxied("sh", "-c", calls, flags=["--ca-dir", "ca"]).stderr
    else:
        with workspace.serve() as served:
            workspace.direct("sh", "-c", calls, env=served.env)
        said = served.errors
    assert [request.host for request, _ in workspace.azure.calls] == ["management.azure.com", BLEU]
    assert "new CA" not in said
    assert "has changed" not in said


@KINDS
def test_a_folder_of_commit_dd0e691_opens_with_its_ca(tmp_path, kind):
    folder = shutil.copytree(FIXTURES.with_name("dd0e691") / kind, tmp_path / "ca")
    trusted = (folder / "ca.pem").read_bytes()
    opened = authority.from_folder(folder, NAMES, keep_key=kind == "ca-serve")
    assert not opened.is_new
    assert handshake(opened.server, trusted, BLEU)
