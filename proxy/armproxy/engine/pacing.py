"""Spaces clients' calls out while one of Azure's buckets is low or empty, on a rule's record.

Clients give up after a few 429s, and each finds the limit by itself. One model of each bucket
serves them all, and a call waits only once Azure has said that little is left.
"""

import math
from functools import partial

from armproxy.api import Queue, Request, Response, Rule, is_throttling
from armproxy.engine.exchange import Exchange
from armproxy.engine.rate_limits import DEFAULT_BUDGET, RateLimits
from armproxy.engine.recorder import Recorder
from armproxy.interfaces import Clock

_REASON = "Azure's limit on the rate of these calls is used up, or nearly."


class Pacer:
    def __init__(self, limits: RateLimits, recorder: Recorder, clock: Clock) -> None:
        self._limits, self._recorder, self._clock = limits, recorder, clock
        self._rule: Rule | None = None

    def use(self, rule: Rule | None) -> None:
        """The one on whose record calls wait. With none, no call does."""
        self._rule = rule
        self._limits.budget = rule.pacing if rule else DEFAULT_BUDGET

    def is_strained(self, request: Request) -> bool:
        """Whether the call would have to wait for its turn."""
        models = self._limits.models_of(request) if self._rule else ()
        return any(self._limits.delay(model, math.inf) for model in models)

    async def admit(self, exchange: Exchange, *, may_wait: bool = True) -> None:
        """Wait for its turn, unless that is too far off. Raises ClientLeft."""
        rule, limits, now = self._rule, self._limits, self._clock.monotonic
        if rule is None:
            return
        for model in limits.models_of(exchange.original):
            deadline = min(exchange.deadline(rule.pacing), limits.end_of_waiting(exchange.original))
            began = now()
            if may_wait and limits.delay(model, deadline) and await self._may_hold(rule, exchange):
                exchange.times.waiting_for = "Azure's rate limit"
                try:
                    await limits.wait_for_turn(model, partial(exchange.wait, self._clock), deadline)
                finally:
                    exchange.times.waiting_for = ""
                    exchange.times.throttled += now() - began
            model.take(now())
            model.wake()

    def why_not_resend(self, exchange: Exchange, refusal: Response) -> str | None:
        """A client's own repeat of a throttled call gets only what is left of the first's wait."""
        if not (self._rule and is_throttling(refusal)):
            return None
        next_try = self._clock.monotonic() + (refusal.retry_after or 0)
        if next_try < self._limits.end_of_waiting(exchange.original):
            return None
        return f"waiting {self._limits.budget:g} s from its first 429 does not end the throttling"

    async def _may_hold(self, rule: Rule, exchange: Exchange) -> bool:
        if exchange.original.stream:  # Behind an unread body, a client's leaving goes unseen.
            return False
        # The record of a retry, or of an earlier wait, covers this wait too.
        if rule.id in exchange.decided.repairers:
            return True
        return await self._recorder.decision(rule.id, Queue("", _REASON), exchange)
