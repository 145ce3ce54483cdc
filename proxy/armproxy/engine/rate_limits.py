"""What the proxy knows of Azure's limits on the rate of calls, and who may use how much of them.

Every call leaves through `send`, in observe mode too, so every reply corrects the picture. A bucket
has a model only from the first sign of strain until it has recovered, so that every other call
costs one look at its reply.

- A client's call is never turned away. It can wait for its turn, in order of arrival.
- A call that the proxy can do without needs room: its share of the bucket is not spent, and clients
  are not short. So those calls stop first, and long before a 429.
"""

import asyncio
from collections.abc import Awaitable, Callable, Hashable

from armproxy.api import Memory, Request, Response
from armproxy.engine.buckets import LOW, RESERVE, BucketModel
from armproxy.interfaces import Clock, Send
from armproxy.protocol import throttling
from armproxy.protocol.lookups import is_lookup
from armproxy.protocol.throttling import Bucket

MAX_MODELS = 1000
DEFAULT_BUDGET = 120.0
_IDLE = 60
_DEFAULT_PAUSE, _LONGEST_PAUSE = 1, 3600
_REPEATS_WITHIN = 150
"""Seconds after a 429 in which the same call counts as the client's own repeat. Pulumi's
longest gap is 120."""
_BURST = 100
"""Of each share. ARM's bucket holds 250 reads."""
_BACKGROUND_SHARE, _AWAITED_SHARE = 0.2, 0.4
"""Of a bucket's refill."""

Wait = Callable[..., Awaitable[None]]
"""Takes seconds, and futures that end the wait sooner."""


class RateLimits:
    def __init__(self, send: Send, clock: Clock) -> None:
        self.budget = DEFAULT_BUDGET
        """The longest wait of one call, with all of its client's repeats."""
        self._send, self._now = send, clock.monotonic
        self._models: dict[Bucket, BucketModel] = {}
        self._shares = Memory(clock.monotonic)
        self._refused_since = Memory(clock.monotonic)
        self._last_refusal = -float(_REPEATS_WITHIN)

    async def send(
        self,
        request: Request,
        hold: Callable[[int], bool] | None = None,
        abandoned: Callable[[], bool] | None = None,
    ) -> Response:
        sent_at = self._now()
        taken = {model: model.taken for model in self.models_of(request)} if self._models else {}
        response = await self._send(request, hold, abandoned)
        if response.status == 429 and throttling.is_throttling(response):
            self._note_refusal(request, response, sent_at)
        else:
            self._note_answer(request, response, sent_at, taken)
        return response

    def models_of(self, request: Request) -> list[BucketModel]:
        """Those of the strained buckets that this call counts against."""
        found = []
        for bucket in throttling.buckets_of(request) if self._models else ():
            model = self._models.get(bucket)
            if model is None:
                continue
            if self._now() > model.at + _IDLE and not model.waiting:
                del self._models[bucket]
            elif bucket.is_for_all or len(model.refused) > 1 or request.key in model.refused:
                found.append(model)
        return found

    def take_room(self, request: Request, is_awaited: bool = False) -> bool:
        """Whether a call of the proxy may go. If so it is counted, and must be sent now.

        Those that a client's call waits for have a share of their own, which polls cannot spend.
        """
        now, models = self._now(), self.models_of(request)
        if not all(model.has_room(now) for model in models):
            return False
        bucket, refill = throttling.tightest_limit(request)
        rate = refill * (_AWAITED_SHARE if is_awaited else _BACKGROUND_SHARE)
        level, at = self._shares.get((bucket, is_awaited), (_BURST, now))
        level = min(level + (now - at) * rate, _BURST)
        if level < 1:
            return False
        self._shares.set((bucket, is_awaited), (level - 1, now), _BURST / rate)
        for model in models:
            model.take(now)
        return True

    def end_of_waiting(self, request: Request) -> float:
        """The budget runs from the call's first 429, so that a repeat does not begin it afresh."""
        since: float = self._refused_since.get(_identity_of(request), self._now())
        return since + self.budget

    def delay(self, model: BucketModel, deadline: float) -> float:
        """How long a new call would wait for its turn. 0 too if that is past the deadline."""
        now = self._now()
        # Nobody sits out such a pause, so it goes untested. Azure is asked whether it still holds.
        if now < model.paused_until and model.paused_until - model.paused_at > self.budget:
            return 0
        delay = model.delay(now) + len(model.waiting) / model.rate
        return delay if now + delay < deadline else 0

    async def wait_for_turn(self, model: BucketModel, wait: Wait, deadline: float) -> None:
        """First come, first served. Only the first in line watches the time."""
        waiting, turn = model.waiting, asyncio.Future[None]()
        waiting.append(turn)
        try:
            while (now := self._now()) < deadline:
                delay = model.delay(now) if waiting[0] is turn else deadline - now
                if delay < 1e-6 or model.paused_until > deadline:
                    return
                await wait(min(delay, deadline - now), turn)
                if turn.done():
                    place, turn = waiting.index(turn), asyncio.Future[None]()
                    waiting[place] = turn
        finally:
            waiting.remove(turn)
            model.wake()

    def _note_refusal(self, request: Request, refusal: Response, sent_at: float) -> None:
        now, call = self._now(), _identity_of(request)
        since = self._refused_since.get(call, now)
        self._refused_since.set(call, since, _REPEATS_WITHIN)
        self._last_refusal = now
        bucket = throttling.bucket_named(request, refusal)
        is_lasting = now - since > self.budget and not bucket.is_for_all
        if is_lasting and not is_lookup(request):
            return  # Waiting has not helped this call, so it is no reason to hold up others.
        model = self._model(bucket, 0, now)
        pause = min(refusal.retry_after or _DEFAULT_PAUSE, _LONGEST_PAUSE)
        model.run_dry(refusal, pause, sent_at, now)
        if len(model.refused) < 2:
            model.refused.add(request.key)
        model.wake()

    def _note_answer(
        self, request: Request, response: Response, sent_at: float, taken: dict[BucketModel, int]
    ) -> None:
        now, remaining = self._now(), throttling.remaining(request, response)
        # A gateway's fault does not show that the call got past the limit.
        has_passed = response.status < 500
        if has_passed and now < self._last_refusal + _REPEATS_WITHIN:
            self._refused_since.pop(_identity_of(request))
        is_low = remaining is not None and remaining < LOW
        if not (is_low or self._models):
            return
        buckets = throttling.buckets_of(request)
        for bucket in buckets:
            model = self._models.get(bucket)
            if model in taken and has_passed:
                model.succeed(sent_at, now)
            if bucket is buckets[0] and remaining is not None and (is_low or model):
                model = self._model(bucket, remaining - RESERVE, now)
                model.count(remaining, sent_at, taken.get(model), now)
            if model in taken:
                model.wake()
                if model.has_recovered:
                    del self._models[bucket]

    def _model(self, bucket: Bucket, level: float, now: float) -> BucketModel:
        models = self._models
        if bucket not in models:
            if len(models) >= MAX_MODELS:
                del models[min(models, key=lambda one: models[one].at)]
            models[bucket] = BucketModel(bucket.refill, level, now)
        return models[bucket]


def _identity_of(request: Request) -> Hashable:
    return request.caller.key, request.method, request.host, request.key, is_lookup(request)
