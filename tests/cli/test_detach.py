"""`serve --detach` and `stop`."""

import shutil
import subprocess
import sys
import threading
import time
from contextlib import suppress

import psutil
import pytest

from armproxy.errors import SettingsError
from armproxy.sidecar.detached import Detached
from tests.cli.calls import DETACH, curl, fail_writes_later, put_widget, with_sidecar
from tests.windows.marks import WINDOWS, posix_only

STOP = ("stop", "--ca-dir", "ca")


def proxies(workspace):
    """The live background proxies that were started in this test's folder."""
    found = []
    for pid in psutil.pids():
        # psutil passes on a plain OSError for some processes that are starting or ending.
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            if process.cwd() == str(workspace.path) and "--in-background" in process.cmdline():
                found.append(process)
    return found


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture(autouse=True)
def nothing_left_running(workspace):
    yield
    left = proxies(workspace)
    for process in left:
        process.kill()
    assert not left


def test_the_proxy_is_ready_when_detach_returns_and_gone_when_stop_does(workspace):
    started = workspace.armproxy(*DETACH)
    assert "Listening on http://127.0.0.1:" in started.stderr
    assert '"westus2"' in workspace.direct(*with_sidecar(curl())).stdout

    stopped = workspace.armproxy(*STOP)
    assert "1 Azure call, 0 decisions." in stopped.stderr
    assert "Listening on" not in stopped.stderr
    assert started.stdout == stopped.stdout == ""
    assert workspace.records()[-1]["event"] == "stop"
    again = workspace.armproxy(*STOP, check=False)
    assert again.returncode == 2
    assert "No proxy was started" in again.stderr


@pytest.mark.parametrize(("flags", "code"), [((), 0), (("--fail-on-failed-operation",), 1)])
def test_stop_reports_an_operation_that_its_client_left(workspace, flags, code):
    fail_writes_later(workspace.azure)
    workspace.armproxy(*DETACH, *flags)
    workspace.direct(*with_sidecar(put_widget()))
    summary = workspace.write("summary.md", "")
    github = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(summary)}

    stopped = workspace.armproxy(*STOP, env=github, check=False)
    assert stopped.returncode == code
    assert f"::{'error' if code else 'warning'} title=armproxy::operation failed" in stopped.stderr
    assert "WidgetBroke: It broke." in summary.read_text()


def test_stop_lets_a_call_in_flight_finish(workspace):
    arrived = threading.Event()

    def hold_until_stopping(request, below):
        arrived.set()
        wait_until(lambda: not (workspace.path / "ca" / "listeners.json").exists())
        return below(request)

    workspace.azure.intercepts.append(hold_until_stopping)
    workspace.armproxy(*DETACH)
    client = with_sidecar(put_widget())
    with subprocess.Popen(client, cwd=workspace.path, env=workspace.env) as call:
        assert arrived.wait(120)
        workspace.armproxy(*STOP)
    assert call.returncode == 0
    assert [record["status"] for record in workspace.records("request")] == [201]


def test_a_timeout_cuts_off_the_following(workspace):
    fail_writes_later(workspace.azure, seconds=3600)
    workspace.armproxy(*DETACH, "--follow", "3000")
    workspace.direct(*with_sidecar(put_widget()))
    assert "1 operation (1 unknown)" in workspace.armproxy(*STOP, "--timeout", "1").stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--audit-log", "-"), "A detached proxy has no standard output"),
        (("--config", "absent.toml"), "absent.toml: No such file"),
        (
            ("--listen", "127.0.0.1:{busy}"),
            "Cannot listen" if WINDOWS else "Address already in use",
        ),
        (("--ca-dir", "simulator-ca.pem/ca"), "simulator-ca.pem" if WINDOWS else "Not a directory"),
    ],
)
def test_a_proxy_that_cannot_start_says_why(workspace, flags, message):
    flags = [flag.format(busy=workspace.simulator.port) for flag in flags]
    result = workspace.armproxy(*DETACH, *flags, check=False)
    assert result.returncode == 2
    assert message in result.stderr
    assert "Traceback" not in result.stderr


def test_a_second_proxy_for_one_folder_is_refused_and_the_first_goes_on(workspace):
    workspace.armproxy(*DETACH)
    second = workspace.armproxy(*DETACH, check=False)
    assert second.returncode == 2
    assert "already running" in second.stderr
    workspace.direct(*with_sidecar(curl()))
    assert "1 Azure call" in workspace.armproxy(*STOP).stderr


def test_a_proxy_that_died_fails_stop_and_does_not_block_the_next(workspace):
    def start_and_kill():
        workspace.armproxy(*DETACH)
        [proxy] = proxies(workspace)
        proxy.kill()
        wait_until(lambda: not proxies(workspace))

    start_and_kill()
    start_and_kill()
    result = workspace.armproxy(*STOP, env={"GITHUB_ACTIONS": "true"}, check=False)
    assert result.returncode == 1
    assert "::error title=armproxy::The proxy had died" in result.stderr


@posix_only("SIGTERM that a process can catch")
def test_stop_reports_for_a_proxy_that_a_signal_ended_earlier(workspace):
    workspace.armproxy(*DETACH, "--require-traffic")
    [proxy] = proxies(workspace)
    proxy.terminate()
    wait_until(lambda: not proxies(workspace))
    result = workspace.armproxy(*STOP, check=False)
    assert result.returncode == 1
    assert "No Azure call came through" in result.stderr


def test_a_copy_of_the_folder_cannot_stop_the_proxy(workspace):
    """As after a restored cache, whose files describe a process that is not theirs."""
    workspace.armproxy(*DETACH)
    shutil.copytree(workspace.path / "ca", workspace.path / "copy")
    assert "had died" in workspace.armproxy("stop", "--ca-dir", "copy", check=False).stderr
    workspace.direct(*with_sidecar(curl()))
    assert "1 Azure call" in workspace.armproxy(*STOP).stderr


@posix_only("way to remove a folder with an open file")
def test_a_proxy_whose_folder_is_removed_stops_by_itself(workspace):
    workspace.armproxy(*DETACH)
    shutil.rmtree(workspace.path / "ca")
    wait_until(lambda: not proxies(workspace))
    assert workspace.records()[-1]["event"] == "stop"


def test_stop_gives_up_on_a_proxy_that_hangs_and_can_be_tried_again(workspace):
    workspace.armproxy(*DETACH)
    [proxy] = proxies(workspace)
    proxy.suspend()
    with pytest.raises(SettingsError, match="has not stopped"):
        Detached(workspace.path / "ca").stop(0, hurry_time=0.1)
    proxy.resume()
    assert "0 Azure calls" in workspace.armproxy(*STOP).stderr


def test_the_background_process_imports_nothing_from_the_working_folder(workspace):
    workspace.write("click.py", "raise SystemExit('imported from the working folder')")
    armproxy = [sys.executable, "-P", "-m", "armproxy"]
    workspace.direct(*armproxy, *DETACH)
    assert "0 Azure calls" in workspace.direct(*armproxy, *STOP).stderr


def test_stop_makes_no_folder(workspace):
    assert workspace.armproxy(*STOP, check=False).returncode == 2
    assert not (workspace.path / "ca").exists()


def test_a_variable_lists_networks_with_commas_or_spaces(workspace):
    networks = {"ARMPROXY_ALLOW_FROM": "192.0.2.0/24,127.0.0.0/8, 198.51.100.0/24"}
    workspace.armproxy(*DETACH, env=networks)
    assert "HTTPS_PROXY" in workspace.armproxy("env", "--ca-dir", "ca").stdout
    workspace.armproxy(*STOP)


@pytest.mark.parametrize("text", ["", ",", " "])
def test_an_empty_list_of_networks_is_refused(workspace, text):
    result = workspace.armproxy(*DETACH, "--allow-from", text, check=False)
    assert (result.returncode, "--allow-from" in result.stderr) == (2, True)
