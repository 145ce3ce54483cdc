"""Asks the guards about a call. One that fails refuses it, and a refusal needs no record.

Guards run outside the order of priorities: before every rule, and again on the request as it will
be sent. So no rewrite gets round one.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from armproxy.api import Decision, Guard, Refuse, Request, Response, effects
from armproxy.engine import replies
from armproxy.engine.context import Shared
from armproxy.engine.exchange import Exchange
from armproxy.engine.hooks import Hooks
from armproxy.engine.index import Candidate, Index
from armproxy.engine.recorder import Recorder
from armproxy.interfaces import Client

_FAILED = "The guard failed, so the call was not sent. See the audit log."
_HAS_REFUSED = "armproxy.has_refused"


@dataclass
class Guards:
    shared: Shared
    hooks: Hooks
    recorder: Recorder
    of_read_only_jobs: Index | None = None
    refusal_of_plan: Callable[[Guard, Client], Awaitable[Refuse | None]] | None = None
    """Says what a guard made of the saved plan that a client is applying."""

    async def for_job(self, exchange: Exchange) -> Response | None:
        """A job that asked to be read-only is so in every mode."""
        request = exchange.original
        if self.of_read_only_jobs is None:
            return replies.refusal("read-only", Refuse(_FAILED), 403)
        guards = self.of_read_only_jobs.plan(request).guards_on_arrival
        hook = "on_arrival" if exchange.write else "on_request"
        return await self.refusal(guards, hook, exchange, request, is_enforced=True)

    async def refusal(
        self,
        guards: Sequence[Candidate],
        hook: str,
        exchange: Exchange,
        request: Request,
        *,
        is_enforced: bool = False,
    ) -> Response | None:
        """What the client gets, if a guard stops the request. Raises ClientLeft."""
        for candidate in guards:
            guard = candidate.rule
            assert isinstance(guard, Guard)
            if not candidate.wants_request(request):
                continue
            # An observing guard gives one record, as it would if its refusal had ended the call.
            if _HAS_REFUSED in (scratch := exchange.decided.scratch.setdefault(guard.id, {})):
                continue
            decisions = await self._ask(guard, hook, exchange, request)
            for decision in sorted(decisions, key=lambda one: isinstance(one, Refuse)):
                await self.recorder.decision(
                    guard.id, decision, exchange, request, is_enforced=is_enforced
                )
                if not isinstance(decision, Refuse):
                    continue
                if is_enforced or not self.shared.observes(guard.id):
                    # Clients swallow a 403 on a read, and azurerm then stores empty keys.
                    status = 400 if _may_read(request) else 403
                    return replies.refusal(guard.id, decision, status)
                scratch[_HAS_REFUSED] = True
        return None

    async def _ask(
        self, guard: Guard, hook: str, exchange: Exchange, request: Request
    ) -> Sequence[Decision]:
        may_change = hook == "on_request" and not effects.only_reads(request)
        # An observing guard names the plan once, at the end, and not at each of its writes.
        if self.refusal_of_plan and may_change and not self.shared.observes(guard.id):
            refusal = await self.refusal_of_plan(guard, exchange.client)
            if refusal:
                return [refusal]
        decisions = await self.hooks.ask(guard, hook, exchange, request)
        if decisions is None:
            return [Refuse(_FAILED, code=guard.code)] if guard.protective else []
        return decisions


def _may_read(request: Request) -> bool:
    return effects.only_reads(request) or effects.is_named_like_a_read(effects.action_of(request))
