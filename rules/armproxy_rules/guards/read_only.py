"""Rule `read-only`."""

from dataclasses import dataclass

from armproxy import Context, Decisions, Guard, Refuse, Request, effects
from armproxy_rules.guards.batches import ANY_WRITE, UnclearError, calls_in

_REGISTRATION = "Set ARM_RESOURCE_PROVIDER_REGISTRATIONS=none, so that azurerm registers nothing."
_LIFT = "To allow it, run without --read-only, or read_only in the settings."


@dataclass(frozen=True)
class Settings:
    also_allow: tuple[str, ...] = ()
    """More POSTs that only read, each by its action, such as "runQuery"."""
    message: str = ""
    """A line of your own at the end of each refusal, such as whom to ask."""


class ReadOnly(Guard):
    """Refuses every call that could change something. Turn it on with --read-only.

    Reads pass, with the POSTs that only read, such as listKeys, whatIf and getByIds, and batches
    of those.
    """

    id = "read-only"
    code = "ArmproxyReadOnly"
    priority = 10
    enabled_by_default = False
    settings_type = Settings
    trusted_settings = ("also_allow",)
    match = ANY_WRITE

    async def on_arrival(self, request: Request, context: Context) -> Decisions:
        try:
            writes = [call for call in calls_in(request) if not self._only_reads(call)]
        except UnclearError as error:
            return self._refusal(f"{error}. {_LIFT}")
        if not writes:
            return None
        subject = "this call" if writes == [request] else "a call in this batch"
        advice = _REGISTRATION if effects.action_of(writes[0]) == "register" else _LIFT
        return self._refusal(f"{subject} could change something. {advice}")

    async def on_request(self, request: Request, context: Context) -> Decisions:
        is_judged = request is context.original and request.is_write
        return None if is_judged else await self.on_arrival(request, context)

    def _refusal(self, why: str) -> Refuse:
        reason = f"This run is read-only, and {why} {self.settings.message}"
        return Refuse(reason.strip(), code=self.code)

    def _only_reads(self, call: Request) -> bool:
        action = effects.action_of(call)
        is_allowed = bool(action) and action in map(str.lower, self.settings.also_allow)
        return is_allowed or effects.only_reads(call)
