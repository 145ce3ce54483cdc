"""One pass of a call, top to bottom: arrival, queue, request, send, response, and perhaps again."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from armproxy.api import (
    Answer,
    Decision,
    Note,
    Queue,
    Redeploy,
    Refuse,
    Request,
    Response,
    Retry,
    Rewrite,
    Rule,
    Watch,
)
from armproxy.engine import failed_reads, replies, retry
from armproxy.engine.context import Facilities
from armproxy.engine.exchange import Exchange
from armproxy.engine.guards import Guards
from armproxy.engine.hooks import Hooks
from armproxy.engine.index import Candidate, Index, Plan
from armproxy.engine.pacing import Pacer
from armproxy.engine.recorder import Recorder
from armproxy.engine.redeploying import Redeploying
from armproxy.engine.tracking import Tracking
from armproxy.engine.waits import Waits
from armproxy.engine.writes import Write
from armproxy.operations.readings import Source
from armproxy.operations.watch import WatchState
from armproxy.ports import LONG_PAUSE, LostError
from armproxy.protocol.clients import waits_long
from armproxy.protocol.throttling import is_throttling

_PARSE_IN_THREAD = 128 * 2**10
_BATCHES = frozenset({"/batch", "/v1.0/$batch", "/beta/$batch"})
_POLICY_TOKEN = "x-ms-policy-external-evaluations"

Queues = dict[str, tuple[str, Queue]]
"""By key, the strictest Queue for it, with its rule's ID."""


@dataclass(frozen=True)
class _Again:
    rule_id: str
    seconds: float
    refusal: Response


@dataclass
class Pipeline:
    shared: Facilities
    index: Index
    hooks: Hooks
    recorder: Recorder
    guards: Guards
    waits: Waits
    tracking: Tracking
    pacer: Pacer
    redeploying: Redeploying
    require_audit: bool = False

    async def run(self, exchange: Exchange) -> Response:
        """The client's response, before notes are added. Raises ClientLeft and SendError."""
        original, write, writes = exchange.original, exchange.write, self.shared.writes
        index = self.index
        plan = guarded = index.plan(original)
        is_heavy = len(original.body) > _PARSE_IN_THREAD or "Content-Encoding" in original.headers
        if is_heavy and plan.sees_early(original):
            # In a thread, so that other clients are served meanwhile.
            await asyncio.to_thread(getattr, original, "document")
        if exchange.client.is_read_only and (refusal := await self.guards.for_job(exchange)):
            return refusal
        guards = plan.guards_on_arrival if write else ()
        if guards and (
            refusal := await self.guards.refusal(guards, "on_arrival", exchange, original)
        ):
            return refusal
        if original.method == "POST" and original.key in _BATCHES and not plan.guards_on_request:
            note = Note("This is a batch. Rules did not look at the calls inside it.")
            await self.recorder.decision("engine", note, exchange)
        if write and writes.held:
            await self.waits.give_way(exchange, write)
        queues = await self._on_arrival(exchange, plan) if write and plan.on_arrival else None
        again: _Again | None = None
        while True:
            if write and queues and (late := await self._queue(exchange, write, queues)):
                return again.refusal if again else await self._refuse(*late, exchange)
            await self._pace(exchange)
            if self.index is not index:  # A reload while it waited can have brought a guard.
                index, guarded = self.index, self.index.plan(original)
                guards = guarded.guards_on_arrival if write else ()
                if refusal := await self.guards.refusal(guards, "on_arrival", exchange, original):
                    return refusal
            request = await self._on_request(exchange, plan) if plan.on_request else original
            if isinstance(request, Response):
                return request
            # A rewrite can bring a call under a guard that did not match it.
            guards = (guarded if request is original else index.plan(request)).guards_on_request
            if guards and (
                refusal := await self.guards.refusal(guards, "on_request", exchange, request)
            ):
                return refusal
            if write and request.is_write:
                if self.require_audit and not await self.recorder.write(exchange):
                    return replies.AUDIT_UNAVAILABLE
                is_late = self.shared.clock.monotonic() - exchange.arrived > LONG_PAUSE
                if (is_late or write.refusal or write.first_read) and (
                    why := await self.waits.why_not_send(exchange, write, request)
                ):
                    return await self._withhold(exchange, why, again)
                writes.send(write, request)
                self.shared.usage.count_write(request, exchange.client.label)
            response, asked = await self._send(exchange, request, plan)
            verdict = (
                await self._on_response(exchange, asked, request, response) if asked else response
            )
            if isinstance(verdict, Response):
                return verdict
            again = verdict
            exchange.waits_for = f"another try by {again.rule_id}, after a {again.refusal.status}"
            await self.waits.between_tries(exchange, again.seconds, again.refusal)
            exchange.attempt += 1

    def _rank(self, asked: tuple[str, Queue]) -> tuple[bool, bool, bool, float]:
        rule_id, queue = asked
        is_enforced = rule_id not in self.index.observed
        return is_enforced, queue.refuse_when_late, not queue.after_refusal, queue.budget

    async def _pace(self, exchange: Exchange) -> None:
        write, request = exchange.write, exchange.original
        if write is None or write.refusal or not self.pacer.is_strained(request):
            await self.pacer.admit(exchange)
        elif self.waits.may_pace(write, request):
            async with self.shared.writes.hold(write):
                await self.pacer.admit(exchange)
        else:
            await self.pacer.admit(exchange, may_wait=False)

    async def _on_arrival(self, exchange: Exchange, plan: Plan) -> Queues:
        request, queues = exchange.original, Queues()
        for candidate in plan.on_arrival:
            if not candidate.wants_request(request):
                continue
            rule = candidate.rule
            for decision in await self.hooks.ask(rule, "on_arrival", exchange, request) or ():
                if not isinstance(decision, Queue):
                    await self.recorder.decision(rule.id, decision, exchange)
                else:
                    asked = (rule.id, decision)
                    queues[decision.key] = max(
                        queues.get(decision.key, asked), asked, key=self._rank
                    )
        return queues

    async def _queue(
        self, exchange: Exchange, write: Write, queues: Queues
    ) -> tuple[str, str] | None:
        """Take the write's keys. Gives the rule and the reason if it must be refused instead."""
        table, is_first = self.shared.writes.queues, exchange.attempt == 1
        write.keys = {
            key: queue.budget > 0 and not (queue.after_refusal and is_first)
            for key, (_, queue) in queues.items()
        }
        if busy := table.blockers(write).values():
            rule_id, queue = max((queues[key] for key in busy), key=self._rank)
            # It waits for no key that only an observing rule asked for.
            write.keys = {
                key: waits and queues[key][0] not in self.index.observed
                for key, waits in write.keys.items()
            }
            may_wait = await self._may_queue(exchange, write, rule_id, queue)
            if may_wait and not await self.waits.for_turn(exchange, write, queue):
                waited = self.shared.clock.monotonic() - exchange.arrived
                reason = f"An earlier write was still running after {waited:.0f} s."
                if queue.refuse_when_late:
                    return rule_id, reason
                if is_first:
                    note = Note(f"{reason} This one was sent anyway.")
                    await self.recorder.decision(rule_id, note, exchange)
        table.take(write)
        return None

    async def _may_queue(
        self, exchange: Exchange, write: Write, rule_id: str, queue: Queue
    ) -> bool:
        # The check and the record of a retry cover its wait in the queue too.
        if exchange.attempt > 1:
            return True
        # A rule that would rather refuse a write than send it out of turn does its own checking.
        is_exempt = queue.refuse_when_late or self.shared.observes(rule_id)
        if not (is_exempt or await self.waits.may_queue(exchange, write, queue)):
            return False
        return await self.recorder.decision(rule_id, queue, exchange)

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
            if is_followed or plan.precedes_queued_write or failed_reads.is_failure(status):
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
                exchange.throttled += response.status == 429 and is_throttling(response)
        except LostError as error:
            if error.head and request.is_write:
                self.tracking.take_in(exchange, request, error.head)
            raise
        finally:
            exchange.upstream += self.shared.clock.monotonic() - began
        exchange.reply = response
        if response.status >= 400 and not is_followed:
            exchange.is_stray_poll = self.tracking.may_have_forgotten(request)
        if len(response.body) > _PARSE_IN_THREAD and hold(response.status):
            await asyncio.to_thread(getattr, response, "document")
        self.shared.writes.note_read(request, response)

        # Rules match on what the client asked for, even if an earlier rule changed the method.
        original, failed = exchange.original, request.is_write and response.error is not None
        asked = {
            candidate.rule: False
            for candidate in plan.on_status(response.status, failed)
            if candidate.wants_response(original, response, poll=failed)
        }
        if is_followed and not watched:
            self.tracking.take_in(exchange, request, response)
        if operation := exchange.operation:
            await self.tracking.told(operation)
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
            return response, sorted(asked.items(), key=lambda p: (p[0].priority, p[0].id))
        return response, [*asked.items()]

    async def _on_response(
        self,
        exchange: Exchange,
        asked: Sequence[tuple[Rule, bool]],
        request: Request,
        response: Response,
    ) -> Response | _Again:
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
        why = retry.why_not(wanted, exchange, request, response, now())
        why = why or self.pacer.why_not_resend(exchange, response)
        if write and not why:
            why = await self.waits.why_not_resend(exchange, write, request, wanted, response)
        if why:
            note = Note(f"{wanted.reason} The request was not sent again: {why}.")
            await self.recorder.decision(rule_id, note, exchange)
            return None
        if not await self.recorder.decision(rule_id, wanted, exchange, request, response):
            return None
        return _Again(rule_id, retry.pause(wanted, exchange, response, now()), response)

    async def _withhold(self, exchange: Exchange, why: str, again: _Again | None) -> Response:
        """The write has become unsafe. Its client gets Azure's own refusal, if there was one."""
        if again:
            note = Note(f"The request was not sent again: {why}.")
            await self.recorder.decision(again.rule_id, note, exchange)
            return again.refusal
        # The wait was a rule's doing, and so is stopping the loss that it would now cause.
        rule_id = next(iter(exchange.repairers), "engine")
        return await self._refuse(rule_id, f"This write was not sent: {why}.", exchange)

    async def _refuse(self, rule_id: str, reason: str, exchange: Exchange) -> Response:
        """Refuse whether or not the record can be written."""
        decision = Refuse(f"{reason} Sent as it is, this request could destroy data.")
        await self.recorder.decision(rule_id, decision, exchange)
        return replies.refusal(rule_id, decision)
