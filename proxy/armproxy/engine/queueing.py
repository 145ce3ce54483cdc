"""Gives a write its turn under the keys that rules ask for.

All keys are taken at once and before any lookup, so two writes cannot block each other, and no rule
reads a resource that an earlier write is about to change.
"""

from dataclasses import dataclass

from armproxy.api import Note, Queue, Rule
from armproxy.engine.context import Shared
from armproxy.engine.exchange import Exchange
from armproxy.engine.hooks import Hooks
from armproxy.engine.index import Plan
from armproxy.engine.recorder import Recorder
from armproxy.engine.waits import Waits
from armproxy.engine.writes import Write

Queues = dict[str, tuple[Rule, Queue]]
"""By key, the strictest Queue for it, with its rule."""


@dataclass
class Queueing:
    shared: Shared
    hooks: Hooks
    recorder: Recorder
    waits: Waits

    async def asked_by_rules(self, exchange: Exchange, plan: Plan) -> Queues:
        request, queues = exchange.original, Queues()
        for candidate in plan.on_arrival:
            if not candidate.wants_request(request):
                continue
            rule = candidate.rule
            for decision in await self.hooks.ask(rule, "on_arrival", exchange, request) or ():
                if not isinstance(decision, Queue):
                    await self.recorder.decision(rule.id, decision, exchange)
                else:
                    asked = (rule, decision)
                    queues[decision.key] = max(
                        queues.get(decision.key, asked), asked, key=self._rank
                    )
        return queues

    async def take_turn(
        self, exchange: Exchange, write: Write, queues: Queues
    ) -> tuple[str, str] | None:
        """Take the write's keys. Gives the rule and the reason if it must be refused instead."""
        table, is_first = self.shared.writes.queues, exchange.attempt == 1
        write.keys = {
            key: queue.budget > 0 and not (queue.after_refusal and is_first)
            for key, (_, queue) in queues.items()
        }
        if busy := table.blockers(write).values():
            rule, queue = max((queues[key] for key in busy), key=self._rank)
            # It waits for no key that only an observing rule asked for.
            write.keys = {
                key: waits and not self.shared.observes(queues[key][0].id)
                for key, waits in write.keys.items()
            }
            may_wait = await self._may_queue(exchange, write, rule, queue)
            can_leave = not _checks_for_itself(rule, queue)
            if may_wait and not await self.waits.for_turn(exchange, write, queue, can_leave):
                waited = self.shared.clock.monotonic() - exchange.arrived
                reason = f"An earlier write was still running after {waited:.0f} s."
                if queue.refuse_when_late:
                    return rule.id, reason
                if is_first:
                    note = Note(f"{reason} This one was sent anyway.")
                    await self.recorder.decision(rule.id, note, exchange)
        table.take(write)
        return None

    async def _may_queue(self, exchange: Exchange, write: Write, rule: Rule, queue: Queue) -> bool:
        # The check and the record of a retry cover its wait in the queue too.
        if exchange.attempt > 1:
            return True
        is_exempt = _checks_for_itself(rule, queue) or self.shared.observes(rule.id)
        if not (is_exempt or await self.waits.may_queue(exchange, write, queue)):
            return False
        return await self.recorder.decision(rule.id, queue, exchange)

    def _rank(self, asked: tuple[Rule, Queue]) -> tuple[bool, bool, bool, float]:
        rule, queue = asked
        is_enforced = not self.shared.observes(rule.id)
        return is_enforced, queue.refuse_when_late, not queue.after_refusal, queue.budget


def _checks_for_itself(rule: Rule, queue: Queue) -> bool:
    """The one exemption from the rule for waiting: out of turn, the write would destroy data."""
    return rule.protective and queue.refuse_when_late
