"""Rule `protect`."""

from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace

from armproxy import (
    Context,
    Decisions,
    Finding,
    Guard,
    LookupFailedError,
    Refuse,
    Request,
    Run,
    Service,
)
from armproxy_rules.guards.arm_losses import arm_losses
from armproxy_rules.guards.batches import ANY_WRITE, UnclearError, calls_in
from armproxy_rules.guards.graph_losses import graph_losses
from armproxy_rules.guards.patterns import Pattern, Steps
from armproxy_rules.tables import GUID

_LIFT = (
    "To allow it, take that pattern out of --protect, ARMPROXY_PROTECT or protect in the settings."
)


@dataclass(frozen=True)
class Settings:
    patterns: tuple[str, ...] = ()
    """Resource IDs and Graph objects, to which `protect` and --protect add."""


class Protect(Guard):
    """Refuses every call that would lose a protected resource. Turn it on with --protect PATTERN.

    That covers its own delete and an ancestor's, a purge, a move, a Complete deployment, a stack,
    a batch, a parent's PUT that drops it, and the end of its links and PIM grants. Updates,
    neighbours and incremental deployments pass.
    """

    id = "protect"
    code = "ArmproxyProtected"
    priority = 20
    time_limit = 60
    enabled_by_default = False
    settings_type = Settings
    match = ANY_WRITE

    def __init__(self, settings: Settings | None = None) -> None:
        super().__init__(settings)
        patterns = [Pattern.parse(text) for text in dict.fromkeys(self.settings.patterns)]
        # An ID that stands alone can be a subscription's too.
        alone = (one.text for one in patterns if GUID.fullmatch(one.text.lower()))
        patterns += [replace(Pattern.parse(f"/subscriptions/{text}"), text=text) for text in alone]
        self._patterns = {
            service: [one for one in patterns if one.is_graph == (service is Service.GRAPH)]
            for service in Service
        }

    @property
    def label(self) -> str:
        return " ".join([self.id, *dict.fromkeys(self.settings.patterns)])

    def on_start(self, run: Run) -> Sequence[Finding]:
        patterns = (one for some in self._patterns.values() for one in some)
        return [
            Finding(f"Check {one.text}: {doubt}.") for one in patterns if (doubt := one.doubt())
        ]

    async def on_request(self, request: Request, context: Context) -> Decisions:
        if not (patterns := self._patterns[request.service]):
            return None
        try:
            for call in calls_in(request):
                if call.is_write and (found := await _loss_in(call, patterns, context)):
                    subject = "This call" if call is request else "A call in this batch"
                    reason = f"{subject} would {found[0]} what {found[1].text} protects. {_LIFT}"
                    return Refuse(reason, code=self.code)
        except (UnclearError, LookupFailedError) as error:
            named = ", ".join(one.text for one in patterns)
            doubt = f"Whether this call spares {named} cannot be told: {str(error).rstrip('.')}."
            return Refuse(f"{doubt} {_LIFT}", code=self.code)
        return None


async def _loss_in(
    call: Request, patterns: list[Pattern], context: Context
) -> tuple[str, Pattern] | None:
    """How it would lose something protected, and the pattern that names that."""

    def is_near(steps: Steps) -> bool:
        return any(one.covers(steps) or one.could_be_below(steps) for one in patterns)

    losses = (
        graph_losses(call, context, patterns)
        if call.service is Service.GRAPH
        else arm_losses(call, context, is_near)
    )
    async with aclosing(losses):
        async for steps, how, takes_children in losses:
            for pattern in patterns:
                if pattern.covers(steps) or (takes_children and pattern.could_be_below(steps)):
                    return how, pattern
    return None
