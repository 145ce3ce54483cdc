"""`python -m tests.differential COUNT [FIRST_SEED]` plays each seed's plain and harsh schedule."""

import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from tests.differential.schedules import harsh, plain
from tests.differential.verdicts import faults_in, plays

_BATCH = 250


def _batch(seeds):
    tally = Counter()
    for draw in (plain, harsh):
        for seed, play in plays(draw, seeds):
            tally["proxied"] += play.results.count("ok") * (draw is plain)
            tally["refused"] += sum(code.startswith("Armproxy") for code in play.results)
            for fault in faults_in(play):
                tally["faults"] += 1
                print(f"{draw.__name__} {seed}: {fault}", flush=True)
    for _, play in plays(plain, seeds, proxied=False):
        tally["direct"] += play.results.count("ok")
    return tally


if __name__ == "__main__":
    count, first = (*map(int, sys.argv[1:]), 0)[:2]
    seeds = range(first, first + count)
    with ProcessPoolExecutor() as pool:
        batches = (seeds[at : at + _BATCH] for at in range(0, count, _BATCH))
        tally = sum(pool.map(_batch, batches), Counter())
    print(f"{2 * count} schedules broke the promise {tally['faults']} times.")
    print(f"A guard or a protective rule refused {tally['refused']} writes.")
    print(
        f"In the plain ones, {tally['proxied']} writes succeeded, and {tally['direct']} with no "
        f"proxy: {tally['proxied'] / tally['direct']:.2f} times as many."
    )
    sys.exit(bool(tally["faults"]))
