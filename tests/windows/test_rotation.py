import json
import subprocess
import sys

from armproxy.audit.writer import LogFile
from tests.windows.marks import windows_only
from tests.windows.privacy import is_private

WRITER = """
import sys, time
from armproxy.audit.writer import LogFile
log, number = LogFile(sys.argv[1], lambda text, level: print(text), 20_000, 100), 0
while number < 200:
    try:
        log.write(b'[%d, "%b"]\\n' % (number, b"x" * 1000))
        number += 1
    except BlockingIOError:
        time.sleep(0.001)
"""


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def opened(folder, said):
    return LogFile(str(folder / "log"), lambda text, level: said.append(text), 2, keep=2)


def test_the_oldest_log_goes_although_an_idle_process_has_it_open(tmp_path):
    said = []
    idle, busy = opened(tmp_path, said), opened(tmp_path, said)
    for line in (b"1\n", b"2\n", b"3\n", b"4\n"):
        busy.write(line)
    idle.write(b"5\n")
    assert contents(tmp_path) == {"log": b"5\n", "log.1": b"4\n", "log.2": b"3\n"}
    assert all(map(is_private, tmp_path.iterdir()))
    assert said == []


def test_several_processes_rotate_one_log_and_lose_no_line(tmp_path):
    command = [sys.executable, "-c", WRITER, tmp_path / "log"]
    writers = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(3)]
    assert [(writer.communicate()[0], writer.returncode) for writer in writers] == [(b"", 0)] * 3
    logs = contents(tmp_path).values()
    numbers = [json.loads(line)[0] for log in logs for line in log.splitlines()]
    assert sorted(numbers) == sorted([*range(200)] * 3)
    assert max(map(len, logs)) < 25_000


@windows_only
def test_a_reader_only_delays_the_rotation(tmp_path):
    log = opened(tmp_path, said := [])
    log.write(b"1\n")
    log.write(b"2\n")
    with open(tmp_path / "log", "rb", opener=without_sharing):
        log.write(b"3\n")
        log.write(b"4\n")
    log.write(b"5\n")
    assert contents(tmp_path) == {"log": b"5\n", "log.1": b"2\n3\n4\n", "log.2": b"1\n"}
    assert said == []


def without_sharing(path, flags):
    """Shares all but the right to move it, as most readers do."""
    import _winapi
    import msvcrt

    handle = _winapi.CreateFile(str(path), _winapi.GENERIC_READ, 3, 0, _winapi.OPEN_EXISTING, 0, 0)
    return msvcrt.open_osfhandle(handle, 0)
