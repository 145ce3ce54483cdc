"""A detached proxy's whole life, with no signals and no shell."""

import json
import socket
from urllib.parse import urlsplit

import pytest

from tests.cli.calls import DETACH, put_widget, with_sidecar
from tests.windows.privacy import is_private

FOLDER = ("--ca-dir", "ca")


@pytest.fixture(autouse=True)
def stopped(workspace):
    yield
    workspace.armproxy("stop", *FOLDER, check=False)


def test_it_serves_shows_its_status_reloads_and_stops(workspace):
    workspace.write("named.toml", "")
    workspace.armproxy(*DETACH, "--config", "named.toml")
    workspace.direct(*with_sidecar(put_widget()))
    [key] = workspace.path.glob("home/**/ca-key.pem")
    for name in (key, "ca/control-token", "armproxy-audit.jsonl"):
        assert is_private(workspace.path / name)

    workspace.write("named.toml", "[rules.explain]\nenabled = false")
    assert "Reloaded" in workspace.armproxy("reload", *FOLDER, "--renew-ca").stderr
    status = json.loads(workspace.armproxy("status", *FOLDER, "--json").stdout)
    assert (status["calls"], "explain" in status["rules"]) == (1, False)
    assert "1 Azure call" in workspace.armproxy("stop", *FOLDER).stderr
    assert workspace.records()[-1]["event"] == "stop"


def test_the_unencoded_password_of_github_script_is_accepted(workspace):
    def status(credentials):
        with socket.create_connection((url.hostname, url.port)) as connection:
            head = (
                f"CONNECT management.azure.com:443 HTTP/1.1\r\nProxy-Authorization: {credentials}"
            )
            connection.sendall(f"{head}\r\n\r\n".encode())
            return int(connection.recv(999).split()[1])

    started = workspace.armproxy(*DETACH, env={"ARMPROXY_PASSWORD": "sesame"})
    url = urlsplit(started.stderr.partition("Listening on ")[2].split()[0])
    given = ["armproxy:sesame", "armproxy:wrong", "armproxy:", "sesame"]
    assert list(map(status, given)) == [200, 407, 407, 407]
