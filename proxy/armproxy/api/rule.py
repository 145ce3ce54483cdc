"""The base class of every rule."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from armproxy.api.context import Context, Deletion, Operation, Run
from armproxy.api.decisions import Decisions, Finding, Refuse
from armproxy.api.match import Match
from armproxy.protocol.messages import Request, Response


@dataclass(frozen=True)
class NoSettings:
    """For a rule whose only setting is `enabled`."""


class Rule:
    """Looks at a call and returns decisions. Override only the hooks that you need.

    The first line of a rule's docstring is its summary, and `armproxy rules ID` prints the rest.
    """

    id: str
    match: Match | Sequence[Match] = Match()
    priority: int = 100
    """Lower runs first. Ties go by ID."""
    time_limit: float = 30
    """Seconds for one call of one hook."""
    protective: bool = False
    """The unchanged request would destroy data, so refuse it when `on_request` cannot finish."""
    enabled_by_default: bool = True
    settings_type: type[Any] = NoSettings
    """A dataclass with a default for each field, filled from `[rules.ID]`."""
    trusted_settings: Collection[str] = ()
    """Settings that a file which was merely found may not set, such as a command to run."""
    memory_name: str | None = None
    """Rules that give the same name share their memory."""
    pacing: float = 0
    """Seconds for which the engine may delay any call, so that it stays within Azure's limits."""
    observes_only: bool = False
    """Its decisions are only recorded, while other rules enforce. Its `mode` setting sets this."""

    def __init__(self, settings: Any = None) -> None:
        self.settings: Any = self.settings_type() if settings is None else settings

    @property
    def summary(self) -> str:
        """The first line of the docstring."""
        return (self.__doc__ or "").strip().partition("\n")[0]

    async def on_arrival(self, request: Request, context: Context) -> Decisions:
        """Once for each write, before any `on_request`. May return Queue and Note."""
        return None

    async def on_request(self, request: Request, context: Context) -> Decisions:
        """Before each send. May return Rewrite, Answer, Refuse and Note."""
        return None

    async def on_response(
        self, request: Request, response: Response, context: Context
    ) -> Decisions:
        """After each reply from Azure. May return Answer, Retry, Watch, Refuse and Note."""
        return None

    async def on_operation_end(self, operation: Operation, context: Context) -> Decisions:
        """Once for each operation whose write this rule matches. May return Note."""
        return None

    def on_start(self, run: Run, *_: Any, **__: Any) -> Sequence[Finding]:
        """What to say when the proxy starts. Add a parameter `context` to get a RunContext."""
        return ()

    def on_summary(self, run: Run, *_: Any, **__: Any) -> Sequence[Finding]:
        """What to say when the proxy stops. Add a parameter `context` to get a RunContext."""
        return ()


class Guard(Rule):
    """A rule that stops calls, and that no other rule can get round.

    Its `on_arrival` runs before every other rule's and may return Refuse. Its `on_request` runs
    after every other rule's, on the request as it will be sent, and may return only Refuse and
    Note. A write that it refuses gets 403.
    """

    protective = True
    code: str = "ArmproxyRefused"
    """The error code with which a call is refused when the guard itself fails."""

    @property
    def label(self) -> str:
        """How the first line of a run names it."""
        return self.id

    def on_plan(self, deletions: Sequence[Deletion]) -> Refuse | None:
        """Under `run`, for a plan that is made or applied. A refusal fails the run."""
        return None
