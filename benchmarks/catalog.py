"""What the first use of the catalog costs, in a process that has imported the proxy."""

import time

import psutil

import armproxy.app  # noqa: F401
from armproxy import effects
from armproxy.protocol import catalog


def main() -> None:
    process = psutil.Process()
    before, began = process.memory_info().rss, time.perf_counter()
    effects.is_read_only("Microsoft.Network/virtualNetworks", "/properties/subnets")
    milliseconds = (time.perf_counter() - began) * 1000
    added = process.memory_info().rss - before
    print(f"{len(list(catalog.type_names()))} types load in {milliseconds:.1f} ms.")
    print(f"They add {added / 2**20:.1f} MiB, or {added / before:.0%}, to the process.")
