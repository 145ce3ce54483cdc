"""50 clients under a rotation and a reload every second, and the cost of the metrics."""

import json
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count, takewhile

from benchmarks.bench import BODY, GROUP, TARGET, TOKEN, Bench, Connection, Server, new_bench
from benchmarks.figures import ratios, show

CLIENTS = 50
SECONDS = 20
ROUNDS = 9
CALLS_A_ROUND = 16_000


def write_until(bench: Bench, port: int, name: int, end: float) -> dict[str, int]:
    connection, statuses = Connection(bench, port), {}
    for number in takewhile(lambda _: time.monotonic() < end, count()):
        path = f"{GROUP}/providers/A.B/new/{name}-{number}"
        statuses[path] = connection.call("PUT", f"{path}?api-version=2024-01-01", BODY.encode())
    connection.close()
    return statuses


def rotate_and_reload(bench: Bench) -> None:
    log = bench.folder / "rotated.jsonl"
    with bench.armproxy(f'audit_log = "{log.name}"') as proxy, ThreadPoolExecutor(CLIENTS) as pool:
        end = time.monotonic() + SECONDS + 1
        jobs = [pool.submit(write_until, bench, proxy.port, name, end) for name in range(CLIENTS)]
        config = bench.folder / f"{proxy.port}.toml"
        settings = config.read_text()
        for second in range(SECONDS):
            time.sleep(1)
            log.rename(f"{log}.{second}")
            config.write_text(f'{settings}\nprotect = ["/subscriptions/*/resourceGroups/{second}"]')
            proxy.process.send_signal(signal.SIGHUP)
        sent = {path: status for job in jobs for path, status in job.result().items()}
    parts = bench.folder.glob(f"{log.name}*")
    records = [json.loads(line) for part in parts for line in part.read_text().splitlines()]
    logged = [record["path"] for record in records if record["event"] == "request"]
    show("calls", [len(sent)])
    show("reloads", [sum(r["event"] == "reload" and r["applied"] for r in records)], SECONDS)
    show("calls that failed", [sum(status != 201 for status in sent.values())], at_most=0)
    show("records lost", [len(sent.keys() - logged)], at_most=0)
    show("records doubled", [len(logged) - len(set(logged))], at_most=0)


def processor_seconds(bench: Bench, proxies: list[Server]) -> list[float]:
    """For the same calls through each at the same time, so that a slow spell weighs on both."""
    command = ["hey", "-n", str(CALLS_A_ROUND), "-c", "32", "-cpus", "1", "-host", "localhost"]
    command += ["-H", f"Authorization: Bearer {TOKEN}"]
    url = f"https://localhost:{bench.azure}{TARGET}"
    before = [sum(proxy.process.cpu_times()[:2]) for proxy in proxies]
    loads = [
        subprocess.Popen(
            [*command, "-x", f"http://127.0.0.1:{p.port}", url], stdout=subprocess.PIPE
        )
        for p in proxies
    ]
    for load in loads:
        if f"[200]\t{CALLS_A_ROUND} responses".encode() not in load.communicate()[0]:
            raise RuntimeError("Not every call succeeded.")
    return [sum(p.process.cpu_times()[:2]) - was for p, was in zip(proxies, before, strict=True)]


def main() -> None:
    with new_bench() as (bench, _):
        rotate_and_reload(bench)
        rounds = []
        for _ in range(ROUNDS):  # New processes, since each has a speed of its own.
            with bench.armproxy() as counting, bench.armproxy("metrics = false") as plain:
                rounds.append(processor_seconds(bench, [plain, counting]))
    gain = ratios(*zip(*rounds, strict=True))
    show("GETs a processor second with metrics, against without", gain, at_least=0.97)
