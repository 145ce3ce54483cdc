"""`run --ca-dir`, and the commands that trust its CA."""

import hashlib
import shlex
import ssl
import stat
from pathlib import PurePosixPath, PureWindowsPath

import pytest
from cryptography import x509

from armproxy.cli.commands import run
from armproxy.cli.trust_commands import RUNNER_VARIABLES, trust_commands
from armproxy.config import load
from armproxy.tls.authority import for_one_run
from armproxy.tls.certificates import Identity
from tests.cli.calls import TRUE, curl
from tests.windows.marks import WINDOWS, posix_only

LASTING = ["--ca-dir", "ca"]


@posix_only("curl that reads the trust variables")
def test_a_client_that_trusts_only_the_first_runs_ca_works_in_the_next(workspace):
    assert "Made a new CA" in workspace.proxied(*TRUE, flags=LASTING).stderr
    store = workspace.write("store.pem", (workspace.path / "ca" / "ca.pem").read_text())
    ignoring_the_variables = [*curl(), "--cacert", store]

    assert workspace.proxied(*ignoring_the_variables, check=False).returncode == 60
    assert "Made a new CA" not in workspace.proxied(*ignoring_the_variables, flags=LASTING).stderr
    assert len(workspace.azure.calls) == 1


def test_the_only_key_on_disk_is_private_and_cannot_sign_a_certificate(workspace):
    workspace.proxied(*TRUE, flags=LASTING)
    folder = workspace.path / "ca"
    [key_file] = [file for file in folder.iterdir() if b"PRIVATE KEY" in file.read_bytes()]
    assert key_file.read_bytes().count(b"BEGIN PRIVATE KEY") == 1
    assert WINDOWS or stat.S_IMODE(key_file.stat().st_mode) == 0o600
    server = Identity.from_pem(key_file.read_bytes()).certificate
    ca = x509.load_pem_x509_certificate((folder / "ca.pem").read_bytes())
    server.verify_directly_issued_by(ca)
    assert server.public_key() != ca.public_key()
    assert not server.extensions.get_extension_for_class(x509.BasicConstraints).value.ca
    assert (server.not_valid_after_utc - server.not_valid_before_utc).days <= 825


def test_another_host_needs_a_new_ca_and_the_user_is_told(workspace):
    workspace.proxied(*TRUE, flags=LASTING)
    before = (workspace.path / "ca" / "ca.pem").read_bytes()
    workspace.write("named.toml", 'arm_hosts = ["arm.stack.example"]')
    result = workspace.proxied(*TRUE, flags=[*LASTING, "--config", "named.toml"])
    assert "Made a new CA" in result.stderr
    assert (workspace.path / "ca" / "ca.pem").read_bytes() != before


def test_a_damaged_ca_is_named_and_left_alone(workspace):
    workspace.proxied(*TRUE, flags=LASTING)
    file = workspace.write("ca/ca.pem", "half a certificate")
    result = workspace.proxied(*TRUE, flags=LASTING, check=False)
    assert result.returncode == 2
    assert "ca.pem is damaged" in result.stderr
    assert file.read_text() == "half a certificate"


def test_run_never_replaces_the_ca_that_a_sidecar_has_published(workspace):
    with workspace.serve("--ca-key-dir", "key"):
        before = (workspace.path / "ca" / "ca.pem").read_bytes()
        result = workspace.proxied(*TRUE, env={"ARMPROXY_CA_DIR": "ca"}, check=False)
    assert result.returncode == 2
    assert "would cut off its clients" in result.stderr
    assert (workspace.path / "ca" / "ca.pem").read_bytes() == before


@pytest.mark.parametrize(("platform", "tool"), [("darwin", "security"), ("win32", "certutil")])
def test_the_commands_are_printed_with_a_new_ca_only(tmp_path, monkeypatch, capsys, platform, tool):
    monkeypatch.chdir(tmp_path)
    configuration = load()
    monkeypatch.setattr("sys.platform", platform)
    run._authority(configuration, tmp_path / "ca")
    said = capsys.readouterr().err
    assert f"To trust it:   {tool} " in said
    assert f"To untrust it: {tool} " in said
    run._authority(configuration, tmp_path / "ca")
    assert capsys.readouterr().err == ""


AUTHORITY = for_one_run(["localhost"])
THUMBPRINT = hashlib.sha1(ssl.PEM_cert_to_DER_cert(AUTHORITY.pem.decode())).hexdigest().upper()


def both(platform, path):
    lines = trust_commands(platform, path, AUTHORITY.certificate).splitlines()
    return [line.partition(":")[2].strip() for line in lines]


def test_on_macos_the_ca_is_trusted_for_tls_in_the_users_keychain():
    path = "/Users/o'neil/My $CA/ca.pem"
    keychain = "~/Library/Keychains/login.keychain-db"
    add, remove = map(shlex.split, both("darwin", PurePosixPath(path)))
    assert add == [*shlex.split("security add-trusted-cert -r trustRoot -p ssl -k"), keychain, path]
    assert remove == ["security", "delete-certificate", "-t", "-Z", THUMBPRINT, keychain]


@pytest.mark.parametrize(
    ("path", "quoted"),
    [
        (r"C:\Users\o'neil\My CA\ca.pem", r'''"C:\Users\o'neil\My CA\ca.pem"'''),
        (r"C:\Users\o'neil$\ca.pem", r"'C:\Users\o''neil$\ca.pem'"),
    ],
)
def test_on_windows_the_ca_goes_in_the_users_own_store(path, quoted):
    assert both("win32", PureWindowsPath(path)) == [
        f"certutil -user -addstore Root {quoted}",
        f"certutil -user -delstore Root {THUMBPRINT}",
    ]


@pytest.mark.parametrize("variable", RUNNER_VARIABLES)
def test_a_runner_gets_the_machines_store_which_opens_no_dialog(monkeypatch, variable):
    monkeypatch.setenv(variable, "True")
    keychain = "/Library/Keychains/System.keychain"
    add, remove = both("darwin", PurePosixPath("/ca.pem"))
    assert add == f"sudo security add-trusted-cert -d -r trustRoot -p ssl -k {keychain} /ca.pem"
    assert remove.startswith(f"sudo security delete-certificate -t -Z {THUMBPRINT} {keychain}  # ")
    assert both("win32", PureWindowsPath("ca.pem")) == [
        'certutil -addstore Root "ca.pem"',
        f"certutil -delstore Root {THUMBPRINT}",
    ]
    monkeypatch.setenv(variable, "false")
    assert "-user" in both("win32", PureWindowsPath("ca.pem"))[0]


def test_linux_needs_no_command():
    assert both("linux", PurePosixPath("/ca.pem")) == []
