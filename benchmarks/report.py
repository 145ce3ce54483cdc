"""Time and peak memory of `armproxy report` on a million records, beside the first release.

    python -m benchmarks.report [--records N] [--rounds N]

It exits with 1 if a format misses the target. It needs Linux or macOS, git, and 550 MB of disk.
"""

import argparse
import compileall
import itertools
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
import uuid
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from statistics import median
from typing import Any

import orjson

from benchmarks.figures import ratios, show

FIRST_RELEASE = "ed4ed62"
_YARDSTICK = f"HTML of {FIRST_RELEASE}"
"""No format may take longer than this, which took 6 s on the machine where the target was set."""
_PARSING = "only parsing"
_FORMATS = ("html", "text", "markdown", "json")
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


def measure(*arguments: str | Path, source: Path | None = None) -> tuple[float, float]:
    """Seconds and peak megabytes of one Python process, from its start to its exit."""
    environment = os.environ | ({"PYTHONPATH": str(source)} if source else {})
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], env=environment)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"The process exited with {process.returncode}.")
    unit = 1 if sys.platform == "darwin" else 1024
    return time.perf_counter() - started, usage.ru_maxrss * unit / 1e6


def _first_release(folder: Path) -> Path:
    archive = folder / "release.zip"
    command = ["git", "archive", "-o", str(archive), f"{FIRST_RELEASE}:proxy"]
    if subprocess.run(command, cwd=Path(__file__).parents[1]).returncode:
        sys.exit(f"This part needs a clone whose history has the commit {FIRST_RELEASE}.")
    shutil.unpack_archive(archive, folder / "release")
    compileall.compile_dir(folder / "release", quiet=1)
    return folder / "release"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=7)
    asked = parser.parse_args()
    taken: dict[str, list[tuple[float, float]]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        release = _first_release(Path(folder))
        log, output = Path(folder, "audit.jsonl"), Path(folder, "report")
        with log.open("wb") as stream:
            stream.writelines(itertools.islice(lines(), asked.records))
        print(f"{asked.records:,} records, {log.stat().st_size / 1e6:.0f} MB.", flush=True)
        report = ("-m", "armproxy", "report", log, "-o", output, "--format")
        for _ in range(asked.rounds):
            taken[_PARSING].append(measure("-c", _ONLY_PARSE, log))
            taken[_YARDSTICK].append(measure(*report, "html", source=release))
            for form in _FORMATS:
                taken[form].append(measure(*report, form))
        totals = orjson.loads(output.read_bytes())["totals"]
    if (totals["records"], totals["skipped_lines"]) != (asked.records, 0):
        sys.exit("The report did not read every record.")
    if not _show(taken):
        sys.exit("The target was missed.")


def _show(taken: dict[str, list[tuple[float, float]]]) -> bool:
    """Whether every format met both targets."""
    seconds = {name: [time for time, _ in rounds] for name, rounds in taken.items()}
    show(f"{_PARSING}: seconds", seconds[_PARSING])
    is_met = True
    for name in (_YARDSTICK, *_FORMATS):
        show(f"{name}: seconds", seconds[name])
        show(f"{name}: times as long as only parsing", ratios(seconds[name], seconds[_PARSING]))
        peaks = [mb for _, mb in taken[name]]
        show(f"{name}: peak MB", peaks, at_most=TARGET_MB if name in _FORMATS else None)
        if name in _FORMATS:
            against = ratios(seconds[name], seconds[_YARDSTICK])
            show(f"{name}: times as long as {_YARDSTICK}", against, at_most=1)
            is_met &= median(against) <= 1 and median(peaks) <= TARGET_MB
    return is_met


if __name__ == "__main__":
    main()
