"""Rule `quick-polls`."""

from dataclasses import dataclass

from armproxy import Context, Decisions, Match, Request, Response, Rule, Watch, asks_to_wait


@dataclass(frozen=True)
class Settings:
    always: bool = False
    """Also poll sooner than a Retry-After that Azure gave, which departs from ARM's contract."""


class QuickPolls(Rule):
    """Clients sleep for 10 to 30 seconds between polls, long after an operation has ended.

    Where Azure leaves the pace to the client, the proxy delays the client's poll, polls in its
    place, and answers as soon as the operation ends. Where Azure gives a Retry-After, it does
    nothing unless `always` is set.
    """

    id = "quick-polls"
    priority = 1000
    settings_type = Settings
    match = Match(begins_operation=True, request_body=False)

    async def on_response(
        self, request: Request, response: Response, context: Context
    ) -> Decisions:
        if not asks_to_wait(response):
            return Watch("Azure left the pace of the polls to the client.")
        if self.settings.always and (response.retry_after or 0) > 1:
            return Watch("The setting `always` outranks Azure's Retry-After.", overrides=True)
        return None
