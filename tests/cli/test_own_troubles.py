"""What goes wrong on the proxy's own machine stalls no other call, and loses nothing unsaid."""

import json
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from armproxy import Response, files
from tests.cli.calls import WIDGET, curl, put_widget
from tests.cli.test_run import python
from tests.rules.faults import NETWORK
from tests.windows.marks import posix_only
from tests.workspace import ARMPROXY

LOG = "armproxy-audit.jsonl"


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize("flags", [(), ("--require-audit",)])
@posix_only("SIGTERM")
def test_a_log_that_is_deleted_is_begun_again_and_the_loss_is_told(workspace, flags):
    with workspace.serve(*flags) as served:
        (workspace.path / LOG).unlink()
        workspace.direct(*put_widget(), env=served.env)
        assert [record["path"] for record in workspace.records("request")] == [WIDGET]
    assert "was deleted with its records" in served.errors


def takes_lock(file):
    """The proxy may still be writing its start record."""
    try:
        files.lock(file.fileno())
    except BlockingIOError:
        return False
    return True


def test_while_the_log_is_locked_only_a_call_that_needs_a_record_waits(workspace):
    with workspace.serve() as served, ThreadPoolExecutor() as pool:
        with (workspace.path / LOG).open() as log:
            until(lambda: takes_lock(log))
            write = pool.submit(workspace.direct, *put_widget(), env=served.env)
            until(lambda: workspace.azure.writes)
            workspace.direct(*curl(), "--max-time", "20", env=served.env)
            assert not write.done()
        write.result()
    assert len(workspace.records("request")) == 1


def test_calls_work_under_verbose_when_the_reader_of_stderr_has_gone(workspace):
    script = python('sys.stdin.readline(); print([call("PUT", {"a": 1}) for _ in range(3)])')
    with subprocess.Popen(
        [*ARMPROXY, "run", "--verbose", "--", *script],
        cwd=workspace.path,
        env=workspace.env,
        text=True,
        **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE),
    ) as process:
        process.stderr.close()
        process.stdin.close()
        assert process.stdout.read() == "[201, 200, 200]\n"
    assert process.returncode == 0


@posix_only("ulimit")
def test_a_full_temporary_folder_is_named_and_the_command_does_not_run(workspace):
    (folder := workspace.path / "full").mkdir()
    no_room = 'ulimit -f 1; trap "" XFSZ; exec "$@"'
    command = ("bash", "-c", no_room, "-", *ARMPROXY, "run", "--", "echo", "ran")
    result = workspace.direct(*command, env={"TMPDIR": str(folder)}, check=False)
    assert (result.returncode != 0, result.stdout) == (True, "")
    assert str(folder) in result.stderr
    assert "Traceback" not in result.stderr


def test_with_log_format_json_every_line_is_json_and_a_call_names_its_exchange(workspace):
    result = workspace.proxied(*put_widget(), flags=("--log-format", "json", "--verbose"))
    lines = [json.loads(line) for line in result.stderr.splitlines()]
    assert all({"event", "level", "time"} <= line.keys() for line in lines)
    [call] = [line for line in lines if line["event"] == "call"]
    assert call["exchange"] == workspace.records("request")[0]["exchange"]


@pytest.mark.parametrize(("leaves", "sends"), [(True, 1), (False, 2)])
@posix_only("signals")
def test_a_proxy_that_was_paused_resends_only_for_a_client_that_stayed(workspace, leaves, sends):
    workspace.azure.resources.put(NETWORK, {})
    writes = []

    def busy_once(request, below):
        writes.extend([request] * request.is_write)
        if request.is_write and len(writes) == 1:
            return Response.of_error(409, "AnotherOperationInProgress", "Busy.")
        return below(request)

    workspace.azure.intercepts.append(busy_once)
    with workspace.serve() as served:
        command = curl(f"{NETWORK}/subnets/a", "PUT", "{}")
        with subprocess.Popen(command, env=workspace.env | served.env) as client:
            until(lambda: workspace.records("decision"))
            served.process.send_signal(signal.SIGSTOP)
            if leaves:
                client.kill()
            time.sleep(2)  # Longer than the pause before the resend.
            served.process.send_signal(signal.SIGCONT)
        until(lambda: workspace.records("request"))
    assert len(writes) == sends


@pytest.mark.parametrize("method", ["GET", "PUT"])
def test_run_waits_for_an_abandoned_write_and_not_for_an_abandoned_read(workspace, method):
    arrived, answer, answered = workspace.path / "arrived", threading.Event(), []

    def slow(request, below):
        arrived.touch()
        answer.wait(2 if request.is_write else 20)
        answered.append(request.method)
        return below(request)

    workspace.azure.intercepts.append(slow)
    script = f"""
        import threading
        threading.Thread(target=call, args=({method!r}, {{"a": 1}}), daemon=True).start()
        while not os.path.exists("arrived"):
            time.sleep(0.01)
    """
    workspace.proxied(*python(script))
    seen = list(answered)
    answer.set()
    statuses = [record["status"] for record in workspace.records("request")]
    assert (seen, statuses) == ((["PUT"], [201]) if method == "PUT" else ([], []))
