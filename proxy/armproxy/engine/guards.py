"""Asks the guards about a call. One that fails refuses it, and a refusal needs no record."""

from collections.abc import Sequence
from dataclasses import dataclass

from armproxy.api import Guard, Refuse, Request, Response, effects
from armproxy.engine import replies
from armproxy.engine.context import Facilities
from armproxy.engine.exchange import Exchange
from armproxy.engine.hooks import Hooks
from armproxy.engine.index import Candidate
from armproxy.engine.recorder import Recorder

_FAILED = "The guard failed, so the call was not sent. See the audit log."
_HAS_REFUSED = "armproxy.has_refused"


@dataclass(frozen=True)
class Guards:
    shared: Facilities
    hooks: Hooks
    recorder: Recorder

    async def refusal(
        self, guards: Sequence[Candidate], hook: str, exchange: Exchange, request: Request
    ) -> Response | None:
        """What the client gets, if a guard stops the request. Raises ClientLeft."""
        for candidate in guards:
            guard = candidate.rule
            assert isinstance(guard, Guard)
            if not candidate.wants_request(request):
                continue
            # An observing guard gives one record, as it would if its refusal had ended the call.
            if _HAS_REFUSED in (scratch := exchange.scratch.setdefault(guard.id, {})):
                continue
            decisions = await self.hooks.ask(guard, hook, exchange, request)
            if decisions is None:
                decisions = [Refuse(_FAILED, code=guard.code)] if guard.protective else []
            for decision in sorted(decisions, key=lambda one: isinstance(one, Refuse)):
                await self.recorder.decision(guard.id, decision, exchange, request)
                if not isinstance(decision, Refuse):
                    continue
                if not self.shared.observes(guard.id):
                    # Clients swallow a 403 on a read, and azurerm then stores empty keys.
                    status = 400 if _may_read(request) else 403
                    return replies.refusal(guard.id, decision, status)
                scratch[_HAS_REFUSED] = True
        return None


def _may_read(request: Request) -> bool:
    return effects.only_reads(request) or effects.is_named_like_a_read(effects.action_of(request))
