"""Rule `child-loss`."""

import asyncio
from dataclasses import dataclass

from armproxy import (
    Context,
    Decisions,
    Guard,
    LookupFailedError,
    Match,
    Note,
    Refuse,
    Request,
    effects,
)
from armproxy_rules.guards.lookups import for_now, stored_at

_MAX_NAMED = 10
_SECONDS_FOR_A_NOTE = 3


@dataclass(frozen=True)
class Settings:
    refuse: bool = False
    """Refuse such a PUT, and one whose target cannot be read, in place of the note."""


class ChildLoss(Guard):
    """A parent's PUT deletes the subnets, rules, routes or access policies that it leaves out.

    Azure gives no error. The rule reads the parent first, names what the PUT will delete in a
    note, and lets it go. With `refuse = true` it stops the PUT.
    """

    id = "child-loss"
    code = "ArmproxyChildLoss"
    protective = False
    settings_type = Settings
    match = Match(methods={"PUT"}, types={"Microsoft.Network/*", "Microsoft.KeyVault/vaults"})

    def __init__(self, settings: Settings | None = None) -> None:
        super().__init__(settings)
        self.protective = self.settings.refuse

    async def on_request(self, request: Request, context: Context) -> Decisions:
        # Azure refuses a body that is not JSON, and a note on an earlier try has said it all.
        is_pointless = request.document is None or context.attempt > 1
        if not effects.can_drop_children(request):
            return None
        if not self.protective and (is_pointless or context.is_racing()):
            return None
        try:
            async with asyncio.timeout(None if self.protective else _SECONDS_FOR_A_NOTE):
                stored = await stored_at(request.target, context, patient=self.protective)
        except (LookupFailedError, TimeoutError) as error:
            reason = f"What this PUT would delete could not be read. {error}"
            refusal = for_now(error, self.code) or Refuse(reason, code=self.code)
            return refusal if self.protective else None
        if not (lost := [str(one) for one in effects.dropped_children(request, stored or {})]):
            return None
        more = f", and {len(lost) - _MAX_NAMED} more" if len(lost) > _MAX_NAMED else ""
        named = ", ".join(lost[:_MAX_NAMED]) + more
        if not self.protective:
            return Note(f"This PUT deletes what it leaves out: {named}.")
        lift = "Put them in the request, or set refuse = false under [rules.child-loss]."
        return Refuse(f"This PUT would delete what it leaves out: {named}. {lift}", code=self.code)
