"""Rule `protect`.

Each kind of call is turned into the resources that it could lose, and only those meet the patterns.
A call whose losses cannot be told is refused.
"""

from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import dataclass

from armproxy import (
    Context,
    Decisions,
    Deletion,
    Finding,
    GraphPath,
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
from armproxy_rules.guards.lookups import for_now, unless_overtaken
from armproxy_rules.guards.patterns import Loss, Pattern, Steps, graph_steps, steps_of

_LIFT = (
    "To allow it, take that pattern out of --protect, ARMPROXY_PROTECT or protect in the settings."
)


@dataclass(frozen=True)
class Settings:
    patterns: tuple[str, ...] = ()
    """Resource IDs and Graph objects, to which `protect` and --protect add."""
    message: str = ""
    """A line of your own at the end of each refusal, such as whom to ask."""


class Protect(Guard):
    """Refuses every call that would lose a protected resource. Turn it on with --protect PATTERN.

    That covers its own delete and an ancestor's, a purge, a move, a Complete deployment, a stack,
    a batch, a bulk delete, the delete of its owner, a parent's PUT that drops it, and the end of
    its links and PIM grants. Updates, neighbours and incremental deployments pass. A plan
    that would delete it fails, and is not applied.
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
        parsed = map(Pattern.parse, dict.fromkeys(self.settings.patterns))
        patterns = [form for one in parsed for form in (one, *one.other_forms())]
        self._advice = f"{_LIFT} {self.settings.message}".strip()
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
            with unless_overtaken(request, context):
                for call in calls_in(request):
                    if call.is_write and (found := await _loss_in(call, patterns, context)):
                        reason = _reason(*found, in_batch=call is not request)
                        return Refuse(f"{reason} {self._advice}", code=self.code)
        except (UnclearError, LookupFailedError) as error:
            named = ", ".join(dict.fromkeys(one.text for one in patterns))
            doubt = f"Whether this call spares {named} cannot be told: {str(error).rstrip('.')}."
            return for_now(error, self.code) or Refuse(f"{doubt} {self._advice}", code=self.code)
        return None

    def on_plan(self, deletions: Sequence[Deletion]) -> Refuse | None:
        lost = {one: pattern for one in deletions if (pattern := self._protecting(one))}
        if not lost:
            return None
        lines = [
            f"{'replace' if one.is_replaced else 'delete'} {one.address} ({pattern.text})"
            for one, pattern in lost.items()
        ]
        reason = "\n".join(["The plan would destroy what is protected:", *lines, self._advice])
        return Refuse(reason, code=self.code, details={"addresses": [one.address for one in lost]})

    def _protecting(self, deletion: Deletion) -> Pattern | None:
        for path in deletion.paths:
            graph = GraphPath.parse(path)
            steps = graph_steps(graph) if graph else steps_of(path)
            for pattern in self._patterns[Service.GRAPH if graph else Service.ARM]:
                if pattern.covers(steps) or pattern.could_be_below(steps):
                    return pattern
        return None


def _reason(loss: Loss, pattern: Pattern, *, in_batch: bool) -> str:
    subject = "A call in this batch" if in_batch else "This call"
    return f"{subject} would {loss.how} what {pattern.text} protects. {loss.advice}".strip()


async def _loss_in(
    call: Request, patterns: list[Pattern], context: Context
) -> tuple[Loss, Pattern] | None:
    """What it would lose that is protected, and the pattern that names that."""

    def is_near(steps: Steps) -> bool:
        return any(one.covers(steps) or one.could_be_below(steps) for one in patterns)

    losses = (
        graph_losses(call, context, patterns)
        if call.service is Service.GRAPH
        else arm_losses(call, context, is_near)
    )
    async with aclosing(losses):
        async for loss in losses:
            for pattern in patterns:
                is_below = loss.takes_children and pattern.could_be_below(loss.steps)
                if is_below or pattern.covers(loss.steps):
                    return loss, pattern
    return None
