"""One call, from top to bottom. `Pipeline.run` names the stages, and each is one method.

Rules only return decisions, and this is the one place that acts on them. So observe mode, the audit
record and the rule for waiting hold for every rule, with no help from its author. A retry starts
again from the client's own request, so that no stale rewrite is resent.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from armproxy.api import (
    Answer,
    Decision,
    Note,
    Redeploy,
    Refuse,
    Request,
    Response,
    Retry,
    Rewrite,
    Rule,
    Watch,
)
from armproxy.engine import recorder, replies, waits
from armproxy.engine.context import Shared
from armproxy.engine.exchange import Exchange, is_large
from armproxy.engine.guards import Guards
from armproxy.engine.hooks import Hooks
from armproxy.engine.index import Candidate, Index, Plan
from armproxy.engine.pacing import Pacer
from armproxy.engine.queueing import Queueing, Queues
from armproxy.engine.recorder import Recorder
from armproxy.engine.redeploying import Redeploying
from armproxy.engine.tracking import Tracking
from armproxy.engine.waits import Waits
from armproxy.interfaces import LONG_PAUSE, LostError
from armproxy.operations.readings import Source
from armproxy.operations.watch import WatchState
from armproxy.protocol.clients import waits_long
from armproxy.protocol.throttling import is_throttling

_PARSE_IN_THREAD = 128 * 2**10
_BATCHES = frozenset({"/batch", "/v1.0/$batch", "/beta/$batch"})
_POLICY_TOKEN = "x-ms-policy-external-evaluations"


@dataclass(frozen=True)
class _Again:
    rule_id: str
    seconds: float
    refusal: Response


@dataclass
class Pipeline:
    shared: Shared
    index: Index
    hooks: Hooks
    recorder: Recorder
    guards: Guards
    waits: Waits
    queueing: Queueing
    tracking: Tracking
    pacer: Pacer
    redeploying: Redeploying
    require_audit: bool = False

    async def run(self, exchange: Exchange) -> Response:
        """The client's response, before notes are added. Raises ClientLeft and SendError."""
        index = self.index
        plan = index.plan(exchange.original)
        if refusal := await self._admit(exchange, plan):
            return refusal
        queues = await self._announce(exchange, plan)
        again: _Again | None = None
        while True:
            if refusal := await self._wait(exchange, queues, again):
                return refusal
            request = await self._prepare(exchange, plan, is_reloaded=self.index is not index)
            if isinstance(request, Response):
                return request
            if refusal := await self._clear(exchange, request, again):
                return refusal
            response, asked = await self._send(exchange, request, plan)
            verdict = await self._on_response(exchange, asked, request, response)
            if isinstance(verdict, Response):
                return verdict
            again = verdict
            await self._pause(exchange, again)

    async def _admit(self, exchange: Exchange, plan: Plan) -> Response | None:
        """The guards have the first word, so that no rule acts on a call that they forbid."""
        original = exchange.original
        if is_large(original, _PARSE_IN_THREAD) and plan.sees_early(original):
            # In a thread, so that other clients are served meanwhile.
            await asyncio.to_thread(getattr, original, "document")
        if exchange.client.is_read_only and (refusal := await self.guards.for_job(exchange)):
            return refusal
        if not (exchange.write and plan.guards_on_arrival):
            return None
        return await self.guards.refusal(plan.guards_on_arrival, "on_arrival", exchange, original)

    async def _announce(self, exchange: Exchange, plan: Plan) -> Queues:
        """Tell the rules of a write, and learn which queues they want it in."""
        original, write = exchange.original, exchange.write
        if write is None:
            return {}
        if original.method == "POST" and original.key in _BATCHES and not plan.guards_on_request:
            note = Note("This is a batch. Rules did not look at the calls inside it.")
            await self.recorder.decision("engine", note, exchange)
        if self.shared.writes.held:
            await self.waits.give_way(exchange, write)
        return await self.queueing.asked_by_rules(exchange, plan)

    async def _wait(
        self, exchange: Exchange, queues: Queues, again: _Again | None
    ) -> Response | None:
        """For its turn in the queues, and then in the rate limit."""
        if exchange.write and queues:
            late = await self.queueing.take_turn(exchange, exchange.write, queues)
            if late:
                return again.refusal if again else await self._refuse(*late, exchange)
        await self._pace(exchange)
        return None

    async def _prepare(
        self, exchange: Exchange, plan: Plan, *, is_reloaded: bool
    ) -> Request | Response:
        """The request as the rules leave it and the guards allow it, or a response in its place."""
        original = exchange.original
        # A reload while it waited can have brought a guard.
        if is_reloaded and (refusal := await self._admit(exchange, self.index.plan(original))):
            return refusal
        request = await self._on_request(exchange, plan)
        if isinstance(request, Response):
            return request
        # So can a rewrite.
        is_as_planned = request is original and not is_reloaded
        guards = (plan if is_as_planned else self.index.plan(request)).guards_on_request
        refusal = (
            await self.guards.refusal(guards, "on_request", exchange, request) if guards else None
        )
        return refusal or request

    async def _clear(
        self, exchange: Exchange, request: Request, again: _Again | None
    ) -> Response | None:
        """The last check of a write. Nothing may wait between this and the send."""
        write = exchange.write
        if not (write and request.is_write):
            return None
        if self.require_audit and not await self.recorder.write(exchange):
            return replies.AUDIT_UNAVAILABLE
        is_late = self.shared.clock.monotonic() - exchange.arrived > LONG_PAUSE
        has_waited = is_late or write.refusal or write.first_read
        if has_waited and (why := await self.waits.why_not_send(exchange, write, request)):
            return await self._withhold(exchange, why, again)
        self.shared.writes.send(write, request)
        self.shared.usage.count_write(request, exchange.client.label)
        return None

    async def _pause(self, exchange: Exchange, again: _Again) -> None:
        exchange.times.waiting_for = (
            f"another try by {again.rule_id}, after a {again.refusal.status}"
        )
        await self.waits.between_tries(exchange, again.seconds, again.refusal)
        exchange.attempt += 1

    async def _pace(self, exchange: Exchange) -> None:
        write, request = exchange.write, exchange.original
        if write is None or write.refusal or not self.pacer.is_strained(request):
            await self.pacer.admit(exchange)
        elif self.waits.may_pace(write, request):
            async with self.shared.writes.hold(write):
                await self.pacer.admit(exchange)
        else:
            await self.pacer.admit(exchange, may_wait=False)

    async def _on_request(self, exchange: Exchange, plan: Plan) -> Request | Response:
        """The request to send, or the response that ends the exchange."""
        request = exchange.original
        for candidate in plan.on_request:
            if not candidate.wants_request(request):
                continue
            rule = candidate.rule
            guarding = rule.protective and not self.shared.observes(rule.id)
            decisions = await self.hooks.ask(rule, "on_request", exchange, request)
            if decisions is None and guarding:
                return await self._refuse(rule.id, "The rule failed; see the audit log.", exchange)
            for decision in sorted(decisions or (), key=lambda one: not isinstance(one, Note)):
                if isinstance(decision, Rewrite) and _POLICY_TOKEN in request.headers:
                    bound = f"{decision.reason} It was not repaired, since its policy token fits "
                    bound += "only the request as it is."
                    if guarding:
                        return await self._refuse(rule.id, bound, exchange)
                    decision = Note(bound)
                applied = await self.recorder.decision(rule.id, decision, exchange, request)
                if isinstance(decision, Refuse) and (applied or guarding):
                    return replies.refusal(rule.id, decision)
                if applied and isinstance(decision, Answer):
                    return decision.response
                if applied and isinstance(decision, Rewrite):
                    request = decision.request
                elif guarding and not isinstance(decision, Note):
                    return await self._refuse(
                        rule.id, "The repair could not be recorded.", exchange
                    )
        return request

    async def _send(
        self, exchange: Exchange, request: Request, plan: Plan
    ) -> tuple[Response, Sequence[tuple[Rule, bool]]]:
        """Azure's response, and the rules that want it, each with whether it does so as a poll."""
        is_followed = request.is_write or self.tracking.follows(request)

        def hold(status: int) -> bool:
            if is_followed or plan.precedes_queued_write or recorder.is_failure(status):
                return True
            return any(one.wants_request(exchange.original) for one in plan.on_status(status))

        exchange.sent, exchange.reply = request, None
        watched = is_followed and not request.is_write and self.tracking.watched_by(request)
        began = self.shared.clock.monotonic()
        try:
            if watched:
                exchange.operation = watched[0]
                response = await self.tracking.watching.poll(exchange, request, *watched)
            else:
                response = await self.shared.send(request, hold, exchange.client.left.done)
                exchange.times.throttled_replies += response.status == 429 and is_throttling(
                    response
                )
        except LostError as error:
            if error.head and request.is_write:
                self.tracking.take_in(exchange, request, error.head)
            raise
        finally:
            exchange.times.upstream += self.shared.clock.monotonic() - began
        exchange.reply = response
        if response.status >= 400 and not is_followed:
            exchange.is_stray_poll = self.tracking.may_have_forgotten(request)
        if len(response.body) > _PARSE_IN_THREAD and hold(response.status):
            await asyncio.to_thread(getattr, response, "document")
        self.shared.writes.note_read(request, response)
        if is_followed and not watched:
            self.tracking.take_in(exchange, request, response)
        return response, await self._who_wants(exchange, request, response, plan)

    async def _who_wants(
        self, exchange: Exchange, request: Request, response: Response, plan: Plan
    ) -> Sequence[tuple[Rule, bool]]:
        # Rules match on what the client asked for, even if an earlier rule changed the method.
        original, failed = exchange.original, request.is_write and response.error is not None
        asked = {
            candidate.rule: False
            for candidate in plan.on_status(response.status, failed)
            if candidate.wants_response(original, response, poll=failed)
        }
        if operation := exchange.operation:
            await self.tracking.rules_have_seen_end(operation)
            if not request.is_write:
                write = operation.owner.original
                polls: Sequence[Candidate] = self.index.plan(write).on_poll
                asked |= {
                    c.rule: True for c in polls if c.wants_response(write, response, poll=True)
                }
            else:
                asked |= {
                    c.rule: False for c in plan.on_operation_begun if c.wants_request(original)
                }
            return sorted(asked.items(), key=lambda p: (p[0].priority, p[0].id))
        return [*asked.items()]

    async def _on_response(
        self,
        exchange: Exchange,
        asked: Sequence[tuple[Rule, bool]],
        request: Request,
        response: Response,
    ) -> Response | _Again:
        if not asked:
            return response
        retries: list[tuple[str, Retry]] = []
        notes: list[tuple[str, Decision]] = []
        watch: tuple[str, Watch] | None = None
        verdict: Response | _Again | None = None
        for rule, as_poll in asked:
            decisions = await self.hooks.ask(
                rule, "on_response", exchange, request, response, as_poll=as_poll
            )
            for decision in decisions or ():
                if isinstance(decision, Note):
                    notes.append((rule.id, decision))
                elif isinstance(decision, Retry):
                    retries.append((rule.id, decision))
                elif isinstance(decision, Watch):
                    watch = watch or (rule.id, decision)
                elif isinstance(decision, Redeploy):
                    verdict = verdict or await self.redeploying.redeploy(
                        rule.id, decision, exchange
                    )
                    notes = [] if verdict else notes
                elif verdict is None:
                    verdict = await self._answer(rule.id, decision, exchange, request, response)
            if verdict:
                break
        if retries and verdict is None:
            enforced = [pair for pair in retries if pair[0] not in self.index.observed]
            rule_id, longest = max(enforced or retries, key=lambda pair: pair[1].budget)
            verdict = await self._retry(rule_id, longest, exchange, request, response)
        if watch and verdict is None:
            verdict = await self._watch(*watch, exchange, response)
        # A note is about the reply that the client gets, so one on a retried reply is dropped.
        for rule_id, note in () if isinstance(verdict, _Again) else notes:
            await self.recorder.decision(rule_id, note, exchange, request, response)
        if verdict and response.stream and getattr(verdict, "stream", None) is not response.stream:
            response.stream.close()
        return verdict or response

    async def _watch(
        self, rule_id: str, wanted: Watch, exchange: Exchange, response: Response
    ) -> Response | None:
        operation, now = exchange.operation, self.shared.clock.monotonic()
        is_own = operation and operation.owner is exchange and operation.outcome is None
        if not (operation and is_own) or operation.best_source is Source.RESOURCE:
            return None
        if not waits_long(exchange.original):
            return None
        if not await self.recorder.decision(rule_id, wanted, exchange):
            return None
        exchange.watch = WatchState.of(operation.request, response, now, overrides=wanted.overrides)
        return exchange.watch.for_client(response, now)

    async def _answer(
        self,
        rule_id: str,
        decision: Decision,
        exchange: Exchange,
        request: Request,
        response: Response,
    ) -> Response | None:
        if not await self.recorder.decision(rule_id, decision, exchange, request, response):
            return None
        if isinstance(decision, Refuse):
            return replies.refusal(rule_id, decision)
        return decision.response if isinstance(decision, Answer) else None

    async def _retry(
        self, rule_id: str, wanted: Retry, exchange: Exchange, request: Request, response: Response
    ) -> _Again | None:
        write, now = exchange.write if request.is_write else None, self.shared.clock.monotonic
        why = waits.why_not_retry(wanted, exchange, request, response, now())
        why = why or self.pacer.why_not_resend(exchange, response)
        if write and not why:
            why = await self.waits.why_not_resend(exchange, write, request, wanted, response)
        if why:
            note = Note(f"{wanted.reason} The request was not sent again: {why}.")
            await self.recorder.decision(rule_id, note, exchange)
            return None
        if not await self.recorder.decision(rule_id, wanted, exchange, request, response):
            return None
        return _Again(rule_id, waits.retry_pause(wanted, exchange, response, now()), response)

    async def _withhold(self, exchange: Exchange, why: str, again: _Again | None) -> Response:
        """The write has become unsafe. Its client gets Azure's own refusal, if there was one."""
        if again:
            note = Note(f"The request was not sent again: {why}.")
            await self.recorder.decision(again.rule_id, note, exchange)
            return again.refusal
        # The wait was a rule's doing, and so is stopping the loss that it would now cause.
        rule_id = next(iter(exchange.decided.repairers), "engine")
        return await self._refuse(rule_id, f"This write was not sent: {why}.", exchange)

    async def _refuse(self, rule_id: str, reason: str, exchange: Exchange) -> Response:
        """Refuse whether or not the record can be written."""
        decision = Refuse(f"{reason} Sent as it is, this request could destroy data.")
        await self.recorder.decision(rule_id, decision, exchange)
        return replies.refusal(rule_id, decision)
