"""Every doctor that runs here has a upstream proxy on loopback, so that none can dial out."""

import os
import re
import socket
import ssl
import threading
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from armproxy.api import Response
from armproxy.cli.checks.authority import check_authority, check_trust_variables
from armproxy.cli.checks.network import check_no_proxy, check_proxy_variables
from armproxy.protocol.clouds import CLOUDS, Hosts
from armproxy.simulator import CLIENT_ID, TENANT
from armproxy.tls import certificates
from armproxy.tls.authority import for_one_run, from_folder
from armproxy.tls.trust import TRUST_VARIABLES
from tests.cli.calls import with_sidecar
from tests.windows.marks import posix_only
from tests.workspace import ARMPROXY

NAMES = ["management.azure.com"]
SECRET = "canary-secret"
LOGIN = {"AZURE_TENANT_ID": TENANT, "AZURE_CLIENT_ID": CLIENT_ID, "AZURE_CLIENT_SECRET": SECRET}


def doctor(workspace, *flags, env=None):
    """Its entries, each on one line. Whatever is wrong has a fix, and sets the exit code."""
    result = workspace.armproxy("doctor", *flags, env=env, check=False)
    assert result.stderr == ""
    assert SECRET not in result.stdout
    entries = [" ".join(entry.split()) for entry in re.split(r"\n(?=\S)", result.stdout)]
    assert all("Fix: " in entry for entry in entries if entry.startswith(("problem", "warning")))
    assert result.returncode == any(entry.startswith("problem") for entry in entries)
    return "\n".join(entries)


@posix_only("trust by variables alone")
def test_a_sound_set_up_passes_and_nothing_is_written_or_sent_with_a_token(workspace):
    before = set(workspace.path.rglob("*"))
    said = doctor(workspace, env=LOGIN)
    for subject in ("settings", "audit log", "CA", "NO_PROXY", "upstream proxy", "Graph", "login"):
        assert f"ok {subject} " in said
    assert "ok ARM management.azure.com answers, through 127.0.0.1:" in said
    assert "ok credential Off." in said
    assert said.endswith("0 problems, 0 warnings.")
    assert set(workspace.path.rglob("*")) == before
    [(request, _)] = workspace.azure.calls
    assert "Authorization" not in request.headers


@pytest.mark.parametrize("cloud", ["china", "bleu", "delos"])
def test_it_checks_the_cloud_that_is_set(workspace, cloud):
    assert f"ok ARM {CLOUDS[cloud].arm} answers" in doctor(workspace, "--cloud", cloud)


def test_a_wrong_setting_and_a_mistyped_variable_are_named(workspace):
    workspace.write("armproxy.toml", 'mod = "observe"')
    env = {"ARMPROXY_AUDITLOG": SECRET, "ARMPROXY_LISTEN": "x", "ARMPROXY_PASSWORD": SECRET}
    said = doctor(workspace, env=env)
    assert "problem settings armproxy.toml: unknown key 'mod'. Did you mean 'mode'?" in said
    assert "does not read ARMPROXY_AUDITLOG. Fix: Did you mean ARMPROXY_AUDIT_LOG?" in said
    assert said.endswith("1 problem, 1 warning.")


@pytest.mark.parametrize("path", ["absent/log.jsonl", "home"])
def test_an_audit_log_that_cannot_be_written_is_a_problem(workspace, path):
    assert "problem audit log" in doctor(workspace, "--audit-log", path)


def test_tls_inspection_is_found_and_its_fix_works(workspace):
    other = workspace.write("other.pem", for_one_run(NAMES).pem.decode())
    untrusting = dict.fromkeys(TRUST_VARIABLES, str(other))
    said = doctor(workspace, "--credential", "environment", env=untrusting | LOGIN)
    assert re.search("problem ARM The certificate .* Fix: .* ARMPROXY_UPSTREAM_CA", said)
    assert "skipped credential" in said
    fixed = untrusting | LOGIN | {"ARMPROXY_UPSTREAM_CA": "simulator-ca.pem"}
    assert "ok credential ARM accepts" in doctor(
        workspace, "--credential", "environment", env=fixed
    )


def test_a_company_proxy_that_is_down_is_named_without_its_password(workspace):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        where = f"127.0.0.1:{deaf.getsockname()[1]}"
        said = doctor(workspace, "--upstream-proxy", f"http://me:{SECRET}@{where}")
    assert f"problem upstream proxy No connection to {where}" in said
    assert "skipped ARM" in said


def test_a_company_proxy_that_wants_a_password_is_explained(workspace):
    class Guarded(BaseHTTPRequestHandler):
        def do_CONNECT(self):
            self.send_error(407)

    with ThreadingHTTPServer(("127.0.0.1", 0), Guarded) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        said = doctor(workspace, env={"HTTPS_PROXY": f"http://127.0.0.1:{server.server_port}"})
        server.shutdown()
    assert re.search("problem ARM .* answered 407 .* It wants a user and password", said)


def test_a_proxy_url_that_does_not_parse_is_not_repeated(workspace):
    said = doctor(workspace, env={"HTTPS_PROXY": f"socks5://me:{SECRET}@127.0.0.1:1"})
    assert "problem upstream proxy The upstream proxy" in said


def test_a_filters_page_does_not_pass_for_arm(workspace):
    workspace.azure.intercepts.append(lambda *_: Response(200, body=b"<html>Blocked</html>"))
    assert "problem ARM The answer from management.azure.com (status 200)" in doctor(workspace)


@pytest.mark.parametrize(
    ("login", "reply", "expected"),
    [
        (LOGIN, None, "ok credential ARM accepts the token of 'environment'."),
        ({}, None, "problem credential The credential 'environment' gave no token"),
        (LOGIN, Response.of_error(401, "Invalid", SECRET), "problem credential ARM answered 401"),
        (LOGIN, Response.of(200, {"value": []}), "warning credential 'environment' can see no"),
    ],
)
def test_the_credential_is_tried_against_arm(workspace, login, reply, expected):
    workspace.azure.intercepts.append(
        lambda request, below: (request.path == "/subscriptions" and reply) or below(request)
    )
    assert expected in doctor(workspace, "--credential", "environment", env=login)


@posix_only("trust by variables alone")
def test_it_tells_whether_this_shell_trusts_a_sidecar(workspace):
    with workspace.serve("--ca-key-dir", "key"):
        before = doctor(workspace, "--ca-dir", "ca")
        after = workspace.direct(*with_sidecar([*ARMPROXY, "doctor", "--ca-dir", "ca"])).stdout
    assert "warning trust The CA is not in SSL_CERT_FILE, REQUESTS_CA_BUNDLE" in before
    assert "find the CA in their variables" in after
    assert "0 problems, 0 warnings." in after


def findings(folder, platform="linux", names=NAMES):
    results = check_authority(folder, names, platform, {})
    return [f"{r.status}: {r.text} {r.fix}" for r in results if r.status != "ok"]


@pytest.mark.parametrize(
    ("days", "names", "expected"),
    [
        (-0.01, NAMES, "problem: .* expired on"),
        (5, NAMES, "warning: .* expires on"),
        (500, ["arm.stack.example"], "warning: .* made for other hosts"),
    ],
)
def test_a_ca_that_will_be_replaced_is_reported(tmp_path, days, names, expected):
    ca = certificates.new_authority(names, timedelta(days=days))
    (tmp_path / "ca.pem").write_bytes(certificates.public_pem(ca.certificate))
    [finding] = findings(tmp_path)
    assert re.match(expected, finding)


def test_a_missing_damaged_or_foreign_ca_is_reported(tmp_path):
    assert "has no CA yet" in findings(tmp_path)[0]
    for content in (b"text", certificates.public_pem(for_one_run(NAMES).server.certificate)):
        (tmp_path / "ca.pem").write_bytes(content)
        assert "is not a CA that armproxy made" in findings(tmp_path)[0]


@posix_only("file modes")
def test_a_key_within_reach_of_others_is_reported(tmp_path):
    from_folder(tmp_path / "run", NAMES, keep_key=False)
    assert findings(tmp_path / "run") == []
    (tmp_path / "run" / "server-key.pem").chmod(0o644)
    assert findings(tmp_path / "run")[0].startswith("problem: Other users can read")
    from_folder(tmp_path / "serve", NAMES, keep_key=True)
    assert "`armproxy serve` moves it" in findings(tmp_path / "serve")[0]


@pytest.mark.parametrize("platform", ["darwin", "win32"])
def test_where_go_ignores_the_variables_a_lasting_ca_is_advised(platform):
    assert "armproxy run --ca-dir" in findings(None, platform)[0]


@pytest.mark.parametrize(
    ("entry", "trusted"),
    [
        ("Cert 1: {name}\n   Number of trust settings : 1", True),
        ("Cert 1: {name}\n      Result Type : kSecTrustSettingsResultDeny", False),
        ("Cert 1: armproxy CA of another folder", False),
    ],
)
@posix_only("sh")
def test_on_macos_the_keychain_is_asked(tmp_path, monkeypatch, entry, trusted):
    subject = from_folder(tmp_path, NAMES, keep_key=False).certificate.subject
    entry = entry.format(name=next(iter(subject)).value)
    other = "Cert 0: Other\n      Result Type : kSecTrustSettingsResultDeny"
    (tmp_path / "security").write_text(f"#!/bin/sh\necho 'Trusted certs = 2\n{other}\n{entry}'")
    (tmp_path / "security").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    problems = findings(tmp_path, "darwin")
    assert ["security add-trusted-cert" in problem for problem in problems] == [True] * (
        not trusted
    )


def test_on_windows_the_root_store_is_asked(tmp_path, monkeypatch):
    ca = from_folder(tmp_path, NAMES, keep_key=False)
    store = []
    monkeypatch.setattr("ssl.enum_certificates", {"ROOT": store}.get, raising=False)
    monkeypatch.setattr("sys.platform", "win32")
    assert "certutil -user -addstore Root" in findings(tmp_path, "win32")[0]
    store.append((ssl.PEM_cert_to_DER_cert(ca.pem.decode()), "x509_asn", True))
    assert findings(tmp_path, "win32") == []


def test_a_trust_variable_that_leads_nowhere_is_a_problem(tmp_path):
    (tmp_path / "good.pem").write_bytes(for_one_run(NAMES).pem)
    environment = {"SSL_CERT_FILE": f"{tmp_path}/good.pem", "CURL_CA_BUNDLE": f"{tmp_path}/gone"}
    [result] = check_trust_variables(environment)
    assert (result.status, result.text.split()[0]) == ("problem", "CURL_CA_BUNDLE")


@pytest.mark.parametrize(
    ("entries", "status"),
    [
        ("*", "warning"),
        ("localhost,.AZURE.com", "warning"),
        ("graph.microsoft.com:443", "warning"),
        ("westus.management.azure.com", "warning"),
        ("localhost,10.0.0.0/8,.vault.azure.net", "ok"),
        ("", "ok"),
    ],
)
@pytest.mark.parametrize("name", ["NO_PROXY", "no_proxy"])
def test_no_proxy_is_reported_when_it_covers_azure(name, entries, status):
    assert check_no_proxy({name: entries}, Hosts()).status == status


@pytest.mark.parametrize(
    ("environment", "has_proxy", "expected"),
    [
        ({"HTTPS_PROXY": "a", "https_proxy": "b"}, True, ["HTTPS_PROXY and https_proxy differ,"]),
        ({"HTTPS_PROXY": "a", "https_proxy": "a", "HTTP_PROXY": "b"}, True, []),
        ({"http_proxy": "a"}, False, ["http_proxy is set, but"]),
    ],
)
def test_proxy_variables_that_mislead_are_reported(environment, has_proxy, expected):
    results = check_proxy_variables(environment, has_proxy)
    assert [" ".join(result.text.split()[:4]) for result in results] == expected
