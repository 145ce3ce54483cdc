"""`armproxy run` as a real process."""

import json
import os
import signal
import ssl
import subprocess
import sys
import textwrap

import pytest

from armproxy import Response
from armproxy.simulator import CLIENT_ID, TENANT, token_for
from armproxy.testing import GROUP
from armproxy.tls.trust import TRUST_VARIABLES
from tests.cli.calls import TRUE
from tests.windows.marks import WINDOWS, posix_only
from tests.workspace import ARMPROXY

THING = f"{GROUP}/providers/A.B/things/t"
PRELUDE = f"""
import json, os, signal, sys, time, urllib.error, urllib.request
def call(method, body=None, query="", headers=None, token="opaque-canary-token"):
    url = "https://management.azure.com{THING}?api-version=2022-09-01" + query
    headers = {{"Authorization": "Bearer " + token, **(headers or {{}})}}
    data = body and json.dumps(body).encode()
    try:
        request = urllib.request.Request(url, data, headers, method=method)
        return urllib.request.urlopen(request).status
    except urllib.error.HTTPError as error:
        return error.code
"""


def python(code):
    return [sys.executable, "-c", PRELUDE + textwrap.dedent(code)]


def fail_later(azure, message="It broke.", seconds=0):
    def layer(request, below):
        if not request.is_write:
            return below(request)
        error = {"code": "Broke", "message": message}
        return Response.of(
            202, None, azure.operations.start(request, lambda: error, seconds=seconds)
        )

    azure.intercepts.append(layer)


def test_the_command_keeps_its_streams_and_exit_code(workspace):
    program = python("print(input(), call('PUT', {'a': 1})); sys.exit(7)")
    result = workspace.proxied(*program, stdin="typed\n", check=False, env={"GITHUB_SHA": "abc123"})
    assert (result.stdout, result.returncode) == ("typed 201\n", 7)
    assert "armproxy: 1 Azure call, 0 decisions." in result.stderr
    [start], [stop] = workspace.records("start"), workspace.records("stop")
    assert (start["mode"], start["commit"], stop["totals"]["calls"]) == ("enforce", "abc123", 1)


@pytest.mark.parametrize(
    ("command", "code"),
    [
        (["no-such-tool"], 127),
        ([__file__], 126),
        pytest.param(["sh", "-c", "kill -9 $$"], 137, marks=posix_only("signals")),
    ],
)
def test_a_command_that_cannot_run_or_is_killed_exits_as_in_a_shell(workspace, command, code):
    result = workspace.proxied(*command, check=False)
    assert (result.returncode, "Traceback" in result.stderr) == (code, False)


def test_the_environment_keeps_old_trust_closes_bypasses_and_leaves_nothing_behind(workspace):
    (temporary := workspace.path / "tmp").mkdir()
    program = python("""
        files = {n: open(v).read() for n, v in os.environ.items() if v.endswith(".pem")}
        tree = os.walk(os.environ["TMPDIR"])
        left = [open(os.path.join(d, name)).read() for d, _, names in tree for name in names]
        print(json.dumps([dict(os.environ), files, left]))
    """)
    no_proxy = {
        "NO_PROXY": ".azure.com,corp.test,*,westus.management.azure.com",
        **({} if WINDOWS else {"no_proxy": "microsoft.com:443"}),
    }
    result = workspace.proxied(*program, env={"TMPDIR": str(temporary), **no_proxy})
    env, files, on_disk = json.loads(result.stdout)
    if WINDOWS:  # Its variables have no case.
        env |= {name.lower(): value for name, value in env.items()}
    assert env["NO_PROXY"] == env["no_proxy"] == "corp.test,localhost,127.0.0.1,::1,169.254.169.254"
    assert env["HTTPS_PROXY"] == env["https_proxy"] != workspace.simulator.url
    for name in TRUST_VARIABLES:
        assert workspace.simulator.ca_pem.decode() in files[name]
        assert files[name].count("BEGIN CERTIFICATE") == 2
    assert on_disk
    assert "PRIVATE KEY" not in "".join(on_disk)
    assert list(temporary.iterdir()) == []
    password = env["HTTPS_PROXY"].split(":")[2].partition("@")[0]
    assert len(password) > 30
    assert password not in result.stderr + json.dumps(workspace.records())


def test_the_listener_refuses_a_process_without_the_password(workspace):
    program = python("""
        os.environ["https_proxy"] = "http://" + os.environ["https_proxy"].partition("@")[2]
        call("GET")
    """)
    assert "407" in workspace.proxied(*program, check=False).stderr


def test_a_run_with_no_traffic_says_so_and_can_be_a_failure(workspace):
    assert "No Azure call came through" in workspace.proxied(*TRUE).stderr
    assert workspace.proxied(*TRUE, flags=["--require-traffic"], check=False).returncode == 1


def test_a_client_that_ignores_the_trust_variables_gets_the_fix(workspace):
    program = python("os.environ['SSL_CERT_FILE'] = 'simulator-ca.pem'; call('GET')")
    fix = "On this system" if WINDOWS else "It must read"
    assert f"rejected the proxy's CA. {fix}" in workspace.proxied(*program, check=False).stderr


COUNTS_SIGNALS = """
    got = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: got.append(number))
    call("GET")
    print("ready", flush=True)
    while not got:
        time.sleep(0.01)
    time.sleep(1.5)
    print("got", *map(int, got), "tty", os.isatty(0), "azure", call("PUT", {"a": 1}), flush=True)
"""


@posix_only("signals")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("send", ["kill", "killpg"], ids=["to armproxy", "to its group"])
def test_a_signal_reaches_the_command_once_and_azure_stays_reachable(workspace, send, number):
    with subprocess.Popen(
        [*ARMPROXY, "run", "--", *python(COUNTS_SIGNALS)],
        cwd=workspace.path,
        env=workspace.env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        assert process.stdout.readline() == "ready\n"
        getattr(os, send)(process.pid, number)
        assert process.stdout.read() == f"got {int(number)} tty False azure 201\n"
    assert process.returncode == 0


@posix_only("pseudo-terminal")
def test_ctrl_c_at_a_terminal_reaches_the_command_once(workspace):
    keyboard, terminal = os.openpty()
    login = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
    command = [sys.executable, "-c", login, *ARMPROXY, "run", "--", *python(COUNTS_SIGNALS)]
    with subprocess.Popen(
        command, cwd=workspace.path, env=workspace.env, stdin=terminal
    ) as process:
        os.close(terminal)
        screen = b""
        while b"ready" not in screen:
            screen += os.read(keyboard, 9999)
        os.write(keyboard, b"\x03")
        while b"Azure calls" not in screen:
            screen += os.read(keyboard, 9999)
    os.close(keyboard)
    assert b"got 2 tty True azure 201" in screen
    assert process.returncode == 0


def test_a_failure_that_the_command_hid_is_reported_and_can_fail_the_run(workspace):
    fail_later(workspace.azure)
    program = python("call('PUT', {'a': 1})")
    assert f"operation failed: PUT {THING}: Broke: It broke." in workspace.proxied(*program).stderr
    assert (
        workspace.proxied(*program, flags=["--fail-on-failed-operation"], check=False).returncode
        == 1
    )


def test_follow_outlasts_the_token_with_the_named_credential(workspace):
    azure = workspace.azure
    fail_later(azure, seconds=2)
    program = python(f"call('PUT', {{'a': 1}}, token={token_for(azure.clock.now() - 1, 'gone')!r})")
    workspace.proxied(*program, flags=["--follow", "60"])
    login = {
        "AZURE_TENANT_ID": TENANT,
        "AZURE_CLIENT_ID": CLIENT_ID,
        "AZURE_CLIENT_SECRET": "canary",
    }
    result = workspace.proxied(
        *program, flags=["--follow", "60", "--credential", "environment"], env=login
    )
    assert [record["outcome"] for record in workspace.records("operation")] == ["unknown", "failed"]
    assert "canary" not in result.stderr


def test_canaries_in_headers_queries_and_bodies_appear_nowhere(workspace):
    fail_later(
        workspace.azure, "Refused canary-body, canary-query, canary-header and opaque-canary-token."
    )
    program = python("""
        call("PUT", {"p": "canary-body"}, "&sig=canary-query", {"X-Key": "canary-header"})
        call("GET", None, "&api-version=canary", {"Bad Header": "canary"})
    """)
    result = workspace.proxied(*program, flags=["--verbose"])
    everything = result.output + json.dumps(workspace.records())
    assert "Refused [hidden]" in everything
    assert "canary" not in everything


@posix_only("/dev/full")
def test_with_a_full_disk_writes_pass_unless_audit_is_required(workspace):
    program = python("print(call('PUT', {'a': 1}))")
    result = workspace.proxied(*program, flags=["--audit-log", "/dev/full"])
    assert (result.stdout, "No space left on device" in result.stderr) == ("201\n", True)
    result = workspace.proxied(
        *program, flags=["--audit-log", "/dev/full", "--require-audit"], check=False
    )
    assert (result.stdout, result.returncode, len(workspace.azure.writes)) == ("400\n", 1, 1)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--audit-log", "-"], "Standard output belongs to the command"),
        (["--audit-log", "no/such/log"], "Cannot open the audit log"),
        (["--upstream-ca", "missing.pem"], "missing.pem: No such file"),
        (["--upstream-proxy", "ftp://x"], "must look like"),
        (["--follow", "nan"], "Expected a number"),
    ],
)
def test_a_bad_flag_is_a_clear_error_and_the_command_does_not_run(workspace, flags, message):
    result = workspace.proxied("echo", "ran", flags=flags, check=False)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr


@posix_only("sh")
@pytest.mark.parametrize("closed", ["<&-", ">&-", "2>&-"])
def test_a_closed_standard_stream_does_not_cost_the_exit_code(workspace, closed):
    command = [*ARMPROXY, "run", "--", "sh", "-c", "exit 7"]
    assert (
        workspace.direct("sh", "-c", f'"$@" {closed}', "sh", *command, check=False).returncode == 7
    )


@posix_only("symbolic links without a privilege")
def test_a_link_in_place_of_the_default_log_is_not_followed(workspace):
    script = workspace.write("script.sh", "")
    (workspace.path / "armproxy-audit.jsonl").symlink_to(script)
    assert "is a link" in workspace.proxied(*TRUE, check=False).stderr
    assert script.read_text() == ""


@pytest.mark.parametrize(
    "flags",
    [["--endpoint-name", "bücher.test"], ["--listen", "a..b:0", "--allow-from", "192.0.2.0/24"]],
)
def test_serve_refuses_a_name_that_is_none(workspace, flags):
    result = workspace.armproxy("serve", "--ca-dir", "ca", *flags, check=False)
    assert (result.returncode, "not a host name" in result.stderr) == (2, True)


def test_run_takes_another_name_for_its_certificate(workspace):
    workspace.proxied(*TRUE, flags=["--ca-dir", "ca", "--endpoint-name", "arm.test"])
    assert b"arm.test" in ssl.PEM_cert_to_DER_cert((workspace.path / "ca/ca.pem").read_text())
