"""Time and peak memory of `armproxy report` on a million records.

    python -m benchmarks.report [--records N]

It exits with 1 if a format misses the target. It needs Linux or macOS, and 550 MB of disk.
"""

import argparse
import itertools
import os
import random
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import orjson

TARGET_PARSINGS = 3.2
"""As a multiple of the time that only parsing the log takes. It is 6 s where that is 1.9 s."""
TARGET_MB = 50
_CALLS_IN_A_RUN = 2000
_TYPES = (
    "Microsoft.Network/virtualNetworks/{0}/subnets/{1}",
    "Microsoft.Web/sites/{1}",
    "Microsoft.Storage/storageAccounts/{1}",
    "Microsoft.StorageSync/storageSyncServices/{0}/syncGroups/files/serverEndpoints/{1}",
    "Microsoft.Authorization/roleAssignments/{1}",
    "Microsoft.Resources/deployments/{1}",
)
_ERROR = {
    "code": "DeploymentFailed",
    "message": "At least one resource deployment operation failed. See the details.",
    "causes": [{"code": "SkuNotAvailable", "message": "The size [hidden] is not available here."}],
}
_DECISIONS = (
    {"rule": "busy-parent", "decision": "queue", "changes": []},
    {"rule": "read-after-create", "decision": "retry", "changes": []},
    {"rule": "explain", "decision": "note", "changes": []},
    {"rule": "storage-sync", "decision": "rewrite", "changes": [{"op": "remove", "path": "/tags"}]},
)
_ONLY_PARSE = "import orjson, sys\nfor line in open(sys.argv[1], 'rb'): orjson.loads(line)"

Timed = tuple[float, dict[str, Any]]


def _call(chance: random.Random, exchange: str, arrived: float) -> Iterator[Timed]:
    """Every path is new. A rule touches 30% of the calls, 40% begin an operation, 3% fail."""
    guid = str(uuid.UUID(int=chance.getrandbits(128)))
    resource = chance.choice(_TYPES).format(f"parent-{guid[:4]}", f"name-{guid[:8]}")
    path = f"/subscriptions/{guid}/resourceGroups/rg-{guid[:3]}/providers/{resource}"
    call = {"exchange": exchange, "method": "PUT", "host": "management.azure.com", "path": path}
    if chance.random() < 0.3:
        why = {"applied": True, "reason": "Azure is known to refuse this request as it stands."}
        yield arrived, {"event": "decision"} | call | chance.choice(_DECISIONS) | why
    error = {"error": _ERROR} if chance.random() < 0.03 else {}
    seconds = chance.uniform(0.1, 3)
    reply = {"status": 400 if error else 200, "api_version": "2024-05-01"} | error
    call["correlation_id"] = guid
    if chance.random() < 0.4:
        call["operation"], reply = exchange, {"status": 201, "api_version": "2024-05-01"}
        whole = seconds + chance.expovariate(1 / 60)
        ending = {"outcome": "failed" if error else "succeeded", "polls": int(whole / 10) + 1}
        ending |= {"duration_ms": round(whole * 1000, 1)} | error
        yield arrived + whole, {"event": "operation"} | call | ending
    reply |= dict.fromkeys(("tenant", "object_id", "request_id"), guid)
    reply["duration_ms"] = round(seconds * 1000, 1)
    yield arrived + seconds, {"event": "request"} | call | reply


def lines() -> Iterator[bytes]:
    """An endless log of one run after another, in the order of time."""
    chance = random.Random(1)
    for hour in itertools.count():
        run, began = f"{chance.getrandbits(48):012x}", 1_767_225_600 + hour * 3600
        records: list[Timed] = [
            (began, {"event": "start", "version": "0.1.0", "mode": "enforce"}),
            (began + 3599, {"event": "stop", "exit_code": 0}),
        ]
        for number in range(1, _CALLS_IN_A_RUN + 1):
            records += _call(chance, f"{run}-{number}", began + number / 2)
        for at, fields in sorted(records, key=lambda record: record[0]):
            record = {"v": 1, "time": datetime.fromtimestamp(at, UTC), "run": run} | fields
            yield orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE | orjson.OPT_UTC_Z)


def measure(*arguments: str | Path) -> tuple[float, float]:
    """Seconds and peak megabytes of one Python process, from its start to its exit."""
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments])
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"The process exited with {process.returncode}.")
    unit = 1 if sys.platform == "darwin" else 1024
    return time.perf_counter() - started, usage.ru_maxrss * unit / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=1_000_000)
    records = parser.parse_args().records
    missed = False
    with tempfile.TemporaryDirectory() as folder:
        log, output = Path(folder, "audit.jsonl"), Path(folder, "report")
        with log.open("wb") as stream:
            stream.writelines(itertools.islice(lines(), records))
        print(f"{records:,} records, {log.stat().st_size / 1e6:.0f} MB.", end=" ")
        print(f"Target for a million: {TARGET_PARSINGS} x parsing and {TARGET_MB} MB.")
        floor, _ = measure("-c", _ONLY_PARSE, log)
        print(f"{'only parsing':<13}{floor:6.1f} s")
        for form in ("text", "markdown", "html", "json"):
            seconds, mb = measure("-m", "armproxy", "report", "--format", form, "-o", output, log)
            met = seconds < TARGET_PARSINGS * floor and mb < TARGET_MB
            missed |= not met
            figures = f"{seconds:6.1f} s {mb:5.0f} MB {seconds / floor:5.1f} x parsing"
            print(f"{form:<13}{figures}  {'met' if met else 'MISSED'}")
        totals = orjson.loads(output.read_bytes())["totals"]
    if (totals["records"], totals["skipped_lines"]) != (records, 0):
        sys.exit("The report did not read every record.")
    if missed:
        sys.exit("The target was missed.")


if __name__ == "__main__":
    main()
