import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from armproxy.sidecar import listeners_file
from armproxy.sidecar.listeners_file import Listening
from tests.cli.calls import curl, with_sidecar
from tests.windows.marks import WINDOWS, posix_only

PASSWORD = {"ARMPROXY_PASSWORD": "p@ss:w/rd '$x é"}
ENCODED = "p%40ss%3Aw%2Frd%20%27%24x%20%C3%A9"


def printed(workspace, *flags, env=None):
    shell = "github" if WINDOWS else "dotenv"  # dotenv quotes a path with backslashes.
    output = workspace.armproxy("env", "--ca-dir", "ca", "--shell", shell, *flags, env=env)
    return dict(line.split("=", 1) for line in output.stdout.splitlines())


@posix_only("SIGTERM")
def test_a_client_gets_through_a_guarded_sidecar_and_no_file_holds_the_password(workspace):
    with workspace.serve(env=PASSWORD) as served:
        workspace.direct(*with_sidecar(curl()), env=PASSWORD)
        for file in (workspace.path / "ca").iterdir():
            assert b"w/rd" not in file.read_bytes()
            assert ENCODED.encode() not in file.read_bytes()
    assert "1 Azure call" in served.errors


@pytest.mark.parametrize("given", [{}, {"ARMPROXY_PASSWORD": "wrong"}])
def test_without_the_password_the_shell_stops_before_a_tool_goes_around(workspace, given):
    with workspace.serve(env=PASSWORD):
        result = workspace.direct(*with_sidecar(curl()), env=given, check=False)
    assert result.returncode == 1
    assert "wants its password in ARMPROXY_PASSWORD" in result.stderr
    assert not workspace.azure.calls


def test_it_prints_the_proxy_the_bundle_and_the_endpoint(workspace):
    bundle = str(workspace.path / "ca" / "bundle.pem")
    with workspace.serve("--endpoint-listen", "127.0.0.1:0") as served:
        variables = printed(workspace, env={"NO_PROXY": ".azure.com,intranet"} | PASSWORD)
        named = printed(workspace, "--host", "LocalHost")
    direct = "intranet,localhost,127.0.0.1,::1,169.254.169.254"
    assert variables == {
        **dict.fromkeys(("HTTPS_PROXY", "https_proxy"), served.url),
        **dict.fromkeys(("NO_PROXY", "no_proxy"), direct),
        **dict.fromkeys(("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"), bundle),
        "NODE_EXTRA_CA_CERTS": bundle,
        **dict.fromkeys(("ARM_ENDPOINT", "ARM_RESOURCE_MANAGER_ENDPOINT"), served.endpoint),
    }
    assert named["HTTPS_PROXY"] == served.url.replace("127.0.0.1", "localhost")
    assert named["ARM_ENDPOINT"] == served.endpoint.replace("127.0.0.1", "localhost")


def test_the_sidecars_extra_hosts_are_taken_out_of_no_proxy(workspace):
    workspace.write("named.toml", 'arm_hosts = ["arm.stack.example"]')
    with workspace.serve("--config", "named.toml"):
        variables = printed(workspace, env={"NO_PROXY": ".stack.example,other.example"})
    assert variables["NO_PROXY"].startswith("other.example,")


def test_on_github_the_password_is_masked(workspace):
    with workspace.serve(env=PASSWORD):
        env = PASSWORD | {"GITHUB_ACTIONS": "true"}
        result = workspace.armproxy("env", "--ca-dir", "ca", "--shell", "GitHub", env=env)
    assert f"HTTPS_PROXY=http://armproxy:{ENCODED}@127.0.0.1:" in result.stdout
    assert result.stderr == f"::add-mask::{ENCODED.replace('%', '%25')}\n"


def refusal(workspace):
    result = workspace.armproxy("env", "--ca-dir", "ca", env=PASSWORD, check=False)
    assert (result.returncode, result.stdout) == (2, "false\n")
    return result.stderr


@posix_only("SIGTERM")
def test_a_proxy_that_stopped_has_no_settings(workspace):
    with workspace.serve():
        pass
    assert "No proxy is running for ca" in refusal(workspace)


def test_a_proxy_that_died_has_no_settings(workspace):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        workspace.write("ca/ca.pem", "")
        listeners_file.publish(workspace.path / "ca", Listening(deaf.getsockname(), None, []))
        assert "Nothing answers on 127.0.0.1:" in refusal(workspace)


def test_another_program_on_the_port_never_sees_the_password(workspace):
    heads = []

    class Other(BaseHTTPRequestHandler):
        def do_OPTIONS(self):
            heads.append(str(self.headers))
            self.send_error(407)

    with HTTPServer(("127.0.0.1", 0), Other) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        workspace.write("ca/ca.pem", "")
        listeners_file.publish(workspace.path / "ca", Listening(server.server_address, None, []))
        assert "is not armproxy" in refusal(workspace)
    assert len(heads) == 1
    assert "Authorization" not in heads[0]


@pytest.mark.parametrize(
    "text", ["", "[]", json.dumps({"v": 2, "proxy": ["::1", 1], "endpoint": None, "hosts": []})]
)
def test_a_damaged_file_is_named(workspace, text):
    workspace.write("ca/listeners.json", text)
    assert "listeners.json is damaged" in refusal(workspace)


def test_a_proxy_that_stops_leaves_its_successors_file(tmp_path):
    old, new = (Listening(("127.0.0.1", port), None, []) for port in (1, 2))
    listeners_file.publish(tmp_path, new)
    listeners_file.withdraw(tmp_path, old)
    assert listeners_file.read(tmp_path) == new


@posix_only("SIGTERM")
@pytest.mark.parametrize("source", ["flag", "variable"])
def test_the_password_of_the_upstream_proxy_is_lent_to_no_client_without_one(workspace, source):
    upstream = workspace.simulator.url.replace("//", "//me:secret@")
    flags = ("--upstream-proxy", upstream) if source == "flag" else ()
    with workspace.serve(*flags, env={} if flags else {"HTTPS_PROXY": upstream}) as served:
        assert workspace.direct(*curl(), env=served.env, check=False).returncode
        assert not workspace.azure.calls
        workspace.direct(*with_sidecar(curl()))
    assert len(workspace.azure.calls) == 1
