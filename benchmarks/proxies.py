"""armproxy beside mitmdump, nginx and its last release: throughput, latency, start-up, memory."""

import re
import subprocess
import time
from collections import defaultdict
from statistics import median

from benchmarks.bench import TARGET, TOKEN, Bench, Connection, new_bench
from benchmarks.figures import ratios, show

ROUNDS = 7
SECONDS = 3
LOADS = {
    "GET": [],
    "PUT": ["-m", "PUT", "-D", "body.json", "-T", "application/json"],
    # It could wipe tags, so `child-loss` reads its target first.
    "PUT, read first": ["-m", "PUT", "-D", "untagged.json", "-T", "application/json"],
    "GET, new TLS each": ["-disable-keepalive"],
    "PUT, new TLS each": ["-m", "PUT", "-D", "body.json", "-disable-keepalive"],
}
TARGETS = {"GET": 10, "PUT": 7, "PUT, read first": 7}
CUSTOM_RULES = "".join(
    f'[[custom_rule]]\nid = "rule-{number}"\nremove = ["/properties/zoneRedundant"]\n'
    f'match = {{ method = "PUT", type = "Contoso.Service{number}/*" }}\n'
    for number in range(200)
)


def requests_a_second(bench: Bench, port: int, *, forward: bool, flags: list[str]) -> float:
    command = ["hey", "-z", f"{SECONDS}s", "-c", "32", "-t", "10", "-cpus", "1", *flags]
    command += [
        "-disable-compression",
        "-host",
        "localhost",
        "-H",
        f"Authorization: Bearer {TOKEN}",
    ]
    command += ["-x", f"http://127.0.0.1:{port}"] * forward
    command += [f"https://localhost:{bench.azure if forward else port}{TARGET}"]
    output = subprocess.run(command, cwd=bench.folder, capture_output=True, text=True).stdout
    statuses = re.findall(r"\[(\d{3})\]\s+\d+ responses", output)
    if statuses != ["200"] or "Error distribution" in output:
        raise RuntimeError(f"Not every call succeeded:\n{output[-1000:]}")
    return float(re.findall(r"Requests/sec:\s+([\d.]+)", output)[0])


def latency(bench: Bench, port: int | None) -> float:
    connection, times = Connection(bench, port), []
    for _ in range(1500):
        began = time.perf_counter()
        if connection.call("GET", TARGET) != 200:
            raise RuntimeError("A call failed.")
        times.append(time.perf_counter() - began)
    connection.close()
    return median(times) * 1e6


def main() -> None:
    results = defaultdict(list)
    with new_bench() as (bench, stack):
        servers = {
            "armproxy": stack.enter_context(bench.armproxy()),
            "200 rules": stack.enter_context(bench.armproxy(CUSTOM_RULES)),
            "release": stack.enter_context(bench.armproxy(install="release")),
            "mitmdump": stack.enter_context(bench.mitmdump()),
            "nginx": stack.enter_context(bench.nginx(reverse=True)),
        }
        for number in range(ROUNDS):
            order = list(servers)[:: 1 if number % 2 else -1]
            for load, flags in LOADS.items():
                for name in order:
                    if name != "200 rules" or load == "PUT":
                        port, forward = servers[name].port, name != "nginx"
                        rate = requests_a_second(bench, port, forward=forward, flags=flags)
                        results[load, name].append(rate)
            direct = latency(bench, None)
            for name, launch in (("armproxy", bench.armproxy), ("mitmdump", bench.mitmdump)):
                results["latency", name].append(latency(bench, servers[name].port) - direct)
                results["memory", name].append(servers[name].megabytes)
                with launch() as fresh:
                    results["start-up", name].append(fresh.start_up * 1000)
                    began = time.perf_counter()
                    Connection(bench, fresh.port).call("GET", TARGET)
                    first_call = fresh.start_up + time.perf_counter() - began
                    results["first reply", name].append(first_call * 1000)

    def against(measure: str, peer: str = "mitmdump") -> list[float]:
        return ratios(results[measure, "armproxy"], results[measure, peer])

    for load in LOADS:
        show(f"{load}: requests a second", results[load, "armproxy"])
        show(f"{load}: against mitmdump", against(load), at_least=TARGETS.get(load, 3))
        show(f"{load}: against nginx", against(load, "nginx"))
        show(f"{load}: against the last release", against(load, "release"), at_least=0.9)
    for measure, unit, target in (
        ("latency", "us", 0.33),
        ("start-up", "ms", 0.6),
        ("first reply", "ms", None),
        ("memory", "MB", 1),
    ):
        show(f"{measure}: {unit}", results[measure, "armproxy"])
        show(f"{measure}: against mitmdump", against(measure), at_most=target)
    with_rules = ratios(results["PUT", "200 rules"], results["PUT", "armproxy"])
    show("PUT with 200 custom rules, against none", with_rules, at_least=0.95)
