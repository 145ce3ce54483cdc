"""Whether a schedule went worse through the proxy than without it.

A repair lets a write succeed that Azure would have refused, and from then on the two plays differ.
So a difference is let pass in these cases only, each judged by what really happened at Azure:
- a change was undone by a deletion that was asked for after the change had landed;
- the proxy delayed neither the change nor the write that undid it;
- the same write undid the change with no proxy too, where a stale body then put it back;
- a call failed whose client left, whose reply was lost, or whose target had been deleted;
- a call failed that would have replaced a change which its sender had not read.
"""

import asyncio
import random

from tests.differential.changes import NETWORK
from tests.differential.schedules import LATENCY, OPERATION, Play, draw
from tests.differential.virtual_time import Loop


def faults_in(seeds):
    """Gives each seed that went worse, with how."""
    with asyncio.Runner(loop_factory=Loop) as runner:
        for seed in seeds:
            random.seed(seed)  # For the proxy's jitter.
            steps = draw(seed)
            direct, proxied = (runner.run(_play(steps, proxied)) for proxied in (False, True))
            for fault in _faults(steps, direct, proxied):
                yield seed, fault


async def _play(steps, proxied):
    return await Play(steps, proxied=proxied).run()


def _faults(steps, direct, proxied):
    for number, (step, alone, fate) in enumerate(zip(steps, direct, proxied, strict=True)):
        name = f"step {number} ({step.change.label})"
        tries = [attempt for attempt, _ in fate.landed]
        if len(tries) > len(set(tries)) or (len(tries) > 1 and not step.change.replaces):
            yield f"{name} took effect twice"
        if fate.result == "left" and any(_sent(at) > _left(step, fate) for _, at in fate.landed):
            yield f"{name} was sent after its client had left"
        if alone.result != "ok":
            continue
        if fate.result != "ok" and not _rightly_failed(number, steps, proxied):
            yield f"{name} failed: {fate.result}"
        is_lost = fate.result == "ok" and alone.survives and not fate.survives
        is_lost_in_both = alone.undone_by is not None and alone.undone_by == fate.undone_by
        if is_lost and not is_lost_in_both and not _rightly_lost(fate, steps, proxied):
            culprit = steps[fate.undone_by].change.label
            yield f"{name} was undone by step {fate.undone_by} ({culprit})"


def _sent(landed_at):
    return landed_at - LATENCY - 1e-3


def _left(step, fate):
    return fate.wrote_at + step.leaves_after


def _was_delayed(fate):
    return _sent(fate.landed[-1][1]) > fate.wrote_at


def _rightly_lost(fate, steps, fates):
    culprit = fates[fate.undone_by]
    if steps[fate.undone_by].change.method == "DELETE" and culprit.wrote_at > fate.landed[0][1]:
        return True
    return not (_was_delayed(fate) or _was_delayed(culprit))


def _rightly_failed(number, steps, fates):
    step, fate = steps[number], fates[number]
    if fate.result == "left" or (step.loses_reply and fate.landed):
        return True
    knew_until = fate.read_at if step.change.reads else fate.wrote_at
    lasts = OPERATION if step.change.url.startswith(NETWORK) else 0
    for other, theirs in zip(steps, fates, strict=True):
        if other is step or not (
            step.change.covers(other.change) or other.change.covers(step.change)
        ):
            continue
        if not theirs.landed or theirs.wrote_at > fate.answered_at:
            continue
        is_gone = other.change.method == "DELETE" and fate.result.startswith(("404", "did not"))
        if is_gone or (step.change.replaces and theirs.landed[-1][1] + lasts > knew_until):
            return True
    return False
