"""Rule `throttling`."""

from dataclasses import dataclass

from armproxy import Context, Decisions, Match, Request, Response, Retry, Rule, is_throttling
from armproxy_rules.tables import MAX_SECONDS


@dataclass(frozen=True)
class Settings:
    budget: float = 120
    """The longest wait of one call, in seconds. After it the client gets Azure's 429."""

    def __post_init__(self) -> None:
        if not 0 <= self.budget <= MAX_SECONDS:
            raise ValueError(f"budget must be from 0 to {MAX_SECONDS} seconds")


class Throttling(Rule):
    """Each client meets Azure's limits on its own, and gives up after a few 429s.

    The proxy keeps one pause for each of Azure's buckets, shared by all its clients. It sends a
    throttled call again after the wait, and slows down beforehand when Azure's remaining counts
    run low. A 429 that means a busy resource is left to busy-parent.
    """

    id = "throttling"
    settings_type = Settings
    match = Match(service=None, statuses={429}, request_body=False)

    def __init__(self, settings: Settings | None = None) -> None:
        super().__init__(settings)
        self.pacing = self.settings.budget

    async def on_response(
        self, request: Request, response: Response, context: Context
    ) -> Decisions:
        if not is_throttling(response):
            return None
        return Retry("Azure throttled the call, and did not process it.", budget=self.pacing)
