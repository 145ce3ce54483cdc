import asyncio
import json
import subprocess
import sys

import msgspec

from armproxy import Response
from armproxy.audit import fields
from armproxy.audit.log import AuditLog
from armproxy.audit.writer import LogFile
from armproxy.interfaces import Clock
from armproxy.reports.summary import describe_operation
from armproxy.simulator import OBJECT_ID, TENANT
from armproxy.testing import GROUP, Harness
from tests.reports.logs import log_of, report_of
from tests.windows.privacy import is_private

R = f"{GROUP}/providers/A.B/things/storage1"


async def test_a_write_is_recorded_with_exactly_the_allowed_fields_and_a_plain_read_is_not():
    proxy = Harness()
    answer = await proxy.send("PUT", f"{R}?sig=canary", {"password": "canary"})
    await proxy.send("GET", R)
    [record] = proxy.records
    assert record.pop("time").endswith("Z")
    assert len(record.pop("fingerprint")) == 12
    assert record == {
        "v": 1,
        "event": "request",
        "run": proxy.audit.run_id,
        "exchange": f"{proxy.audit.run_id}-1",
        "method": "PUT",
        "host": "management.azure.com",
        "path": R,
        "status": 201,
        "api_version": "2022-09-01",
        "duration_ms": 0,
        "tenant": TENANT,
        "object_id": OBJECT_ID,
        "request_id": answer.headers.get("x-ms-request-id"),
        "correlation_id": answer.headers.get("x-ms-correlation-request-id"),
    }


def test_a_setting_leaves_messages_out(tmp_path):
    log = AuditLog(LogFile(str(tmp_path / "log"), print), Clock(), print, error_messages=False)
    error = Response.of_error(400, "Code", "words").error
    kept = fields.error_of(error, log.redactor([Harness().build("PUT", R)]))
    assert msgspec.to_builtins(kept) == {"code": "Code"}


async def test_text_from_azure_cannot_drive_a_terminal_or_a_runner():
    proxy = Harness()
    error = {"code": "\x1b[2J", "message": "a\n::error::b\x1b]0;c\x07 ##vso[task.complete]\u202e"}
    proxy.azure.intercepts.append(
        lambda request, below: (
            Response.of(202, None, proxy.azure.operations.start(request, lambda: error))
            if request.is_write
            else below(request)
        )
    )
    await proxy.complete("PUT", R, {})
    line = describe_operation(report_of(log_of(proxy)).failures[0])
    assert line.isprintable()
    assert "##vso[" not in line


def test_the_log_is_private_and_appends_cleanly_after_a_torn_line(tmp_path):
    path = tmp_path / "log"
    log = LogFile(str(path), print)
    log.write(b"1\n")
    with path.open("ab") as other:
        other.write(b'{"torn')
    log.write(b"2\n")
    LogFile(str(path), print).write(b"3\n")
    assert path.read_bytes() == b'1\n{"torn\n2\n3\n'
    assert is_private(path)


def test_several_processes_append_whole_lines(tmp_path):
    program = (
        "import contextlib, sys; from armproxy.audit.writer import LogFile\n"
        "log, n = LogFile(sys.argv[1], print), 0\n"
        "while n < 500:\n"
        "  with contextlib.suppress(BlockingIOError):\n"
        "    log.write(b'[%d, \"%b\"]\\n' % (n, b'x' * 9000)); n += 1"
    )
    writers = [
        subprocess.Popen([sys.executable, "-c", program, tmp_path / "log"]) for _ in range(4)
    ]
    assert [writer.wait() for writer in writers] == [0] * 4
    numbers = [json.loads(line)[0] for line in (tmp_path / "log").read_text().splitlines()]
    assert sorted(numbers) == sorted([*range(500)] * 4)


async def test_calls_that_end_together_share_one_write_and_each_waits_for_its_record():
    client, sizes = Harness(), []
    sink = client.audit._sink
    write = sink.write
    sink.write = lambda lines: (sizes.append(lines.count(b"\n")), write(lines))

    async def recorded(number):
        await client.send("PUT", f"{GROUP}/providers/A.B/c/{number}", {})
        return any(record["path"].endswith(f"/{number}") for record in client.records)

    assert await asyncio.gather(*map(recorded, range(5))) == [True] * 5
    assert sizes == [5]
