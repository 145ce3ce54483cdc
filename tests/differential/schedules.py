"""Draws a schedule from a seed."""

import math
import random
from dataclasses import dataclass

from tests.differential.changes import (
    FAMILIES,
    MORE_FAMILIES,
    Change,
    application_changes,
    rewritten_changes,
    site_changes,
)


@dataclass
class Step:
    """One client: it reads, thinks, writes, and polls to the end."""

    change: Change
    start: float = 0
    think: float = 0
    caller: str = "shared"
    only_reads: bool = False
    loses_reply: bool = False
    leaves_after: float = math.inf
    times_out: bool = False
    """Its first write takes effect, and a gateway answers 504."""
    sends_etag: bool = False
    is_outside: bool = False
    """It goes to Azure directly."""


@dataclass
class Schedule:
    steps: list[Step]
    throttled: tuple[float, float] = (0, 0)
    """From when and until when Azure throttles every write."""
    lag: float = 0
    is_protected: bool = False
    says_when_to_poll: bool = True


def plain(seed):
    """Clients that collide, lose replies and leave. Its figures compare between releases."""
    return Schedule(_steps(random.Random(seed), FAMILIES)[0])


def harsh(seed):
    """The same with more services, ETags, throttling, lag, a guard and a writer outside."""
    rng = random.Random(f"harsh {seed}")
    steps, span = _steps(rng, MORE_FAMILIES)
    for step in steps:
        step.times_out, step.sends_etag = rng.random() < 0.1, rng.random() < 0.15
    steps[0].is_outside = rng.random() < 0.3
    if steps[0].is_outside and rng.random() < 0.5:
        # The narrowest gap: it ends between the next client's refusal and the proxy's first read.
        steps[1].think = 3 + steps[0].think + rng.uniform(-0.6, -0.3) + steps[0].start
        steps[1].start = 0
    begins = rng.uniform(0, span)
    return Schedule(
        steps,
        throttled=(begins, begins + rng.choice((0, 0, 1, 5))),
        lag=rng.choice((0, 0, 2, 5)),
        is_protected=rng.random() < 0.2,
        says_when_to_poll=rng.random() < 0.8,
    )


def _steps(rng, families):
    family = rng.choice(families)
    is_quick = family in (site_changes, application_changes, rewritten_changes)
    span = rng.choice((2, 6, 15)) / (6 if is_quick else 1)
    one_identity = rng.random() < 0.5
    steps = [
        Step(
            rng.choice(family(rng.choice, f"new{number}")),
            start=rng.uniform(0, span),
            think=rng.choice((0.01, 0.01, rng.uniform(0, span))),
            caller="shared" if one_identity else f"caller{number}",
            only_reads=rng.random() < 0.1,
            loses_reply=rng.random() < 0.1,
            leaves_after=rng.uniform(0, span) if rng.random() < 0.1 else math.inf,
        )
        for number in range(rng.randint(2, 6))
    ]
    return steps, span
