"""Judges a play by the promise in docs/writes.md, from what happened at Azure.

No write that lands later than it was due undoes a change that Azure had not finished by then, and
nothing takes effect twice. A writer outside the proxy is protected as far as its change shows
between the proxy's two reads, or as an entry after a busy refusal.
"""

import asyncio
import math
import random

from tests.differential.plays import LATENCY, Play
from tests.differential.virtual_time import Loop

_TICK = 1e-3
"""Times that are this close are the same."""


def plays(draw, seeds, **options):
    with asyncio.Runner(loop_factory=Loop) as runner:
        for seed in seeds:
            random.seed(seed)  # For the proxy's jitter.
            yield seed, runner.run(_play(draw(seed), options))


async def _play(schedule, options):
    return await Play(schedule, **options).run()


def faults_in(play):
    for index, landing in enumerate(play.landings):
        name = landing.step.change.label
        earlier = [one for one in play.landings[:index] if one.step is landing.step]
        if any(one.attempt == landing.attempt for one in earlier):
            yield f"{name} was sent twice"
        if landing.at - LATENCY > play.left_at.get(id(landing.step), math.inf) + _TICK:
            yield f"{name} was sent after its client had left"
        if landing.at < landing.due + _TICK:
            continue
        if landing.runs > 1:
            yield f"{name} landed late, and took effect twice"
        for undone in landing.undid:
            if undone.finished > landing.due + _TICK and _is_protected(undone, landing):
                yield f"{name} landed late, and undid {undone.step.change.label}"


def _is_protected(undone, landing):
    change = undone.step.change
    if not undone.step.is_outside:
        return True
    shows = landing.step.change.url in (change.shows_at or (change.url,))
    if not (shows and landing.reads):
        return False
    (first, before), (last, after) = landing.reads[0], landing.reads[-1]
    is_entry_after_busy = change.is_entry and landing.met_busy
    shows_between_reads = undone.finished > first and before != after
    return (is_entry_after_busy or shows_between_reads) and undone.finished < last
