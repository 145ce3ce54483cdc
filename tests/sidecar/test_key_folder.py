"""The CA's key is never in the folder that clients mount."""

import shutil

import pytest

from tests.cli.calls import curl
from tests.tls.test_released_folders import restore
from tests.windows.marks import posix_only

pytestmark = posix_only("SIGTERM")


def keys_in(folder):
    return [file.name for file in folder.iterdir() if b"PRIVATE KEY" in file.read_bytes()]


def is_trusted_with(workspace, ca, *flags):
    held = workspace.write("held.pem", ca.decode())
    with workspace.serve(*flags) as served:
        assert keys_in(workspace.path / "ca") == []
        env = served.env | dict.fromkeys(("CURL_CA_BUNDLE", "SSL_CERT_FILE"), str(held))
        return workspace.direct(*curl(), env=env, check=False).returncode == 0


def test_a_new_ca_lasts_across_restarts(workspace):
    with workspace.serve():
        first = (workspace.path / "ca" / "ca.pem").read_bytes()
    assert is_trusted_with(workspace, first)


@pytest.mark.parametrize("flags", [(), ("--ca-key-dir", "keys")])
def test_the_folder_of_an_earlier_release_is_migrated_and_its_clients_go_on(workspace, flags):
    _, trusted = restore("ca-serve", workspace.path)
    assert is_trusted_with(workspace, trusted, *flags)
    assert is_trusted_with(workspace, trusted, *flags)


def test_the_key_is_found_after_the_folder_has_been_moved(workspace):
    with workspace.serve("--ca-dir", "elsewhere"):
        first = (workspace.path / "elsewhere" / "ca.pem").read_bytes()
    shutil.move(workspace.path / "elsewhere", workspace.path / "ca")
    assert is_trusted_with(workspace, first)


@pytest.mark.parametrize("inside", ["ca", "ca/keys"])
def test_a_key_folder_that_clients_can_reach_is_refused(workspace, inside):
    result = workspace.armproxy("serve", "--ca-dir", "ca", "--ca-key-dir", inside, check=False)
    assert result.returncode
    assert "the CA's key cannot lie in it" in result.stderr
