"""What a report holds. `--format json` prints this as it is, so its names are a contract."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from msgspec import Struct, field

Outcome = Literal["succeeded", "failed", "canceled", "unknown", "recovered", "absent"]


class Cause(Struct):
    code: str | None
    message: str | None


class Edit(Struct):
    op: str
    path: str
    value: str | None = None
    """As JSON text, where the rule declared it safe to log."""


class Decision(Struct):
    time: datetime
    run: str
    exchange: str
    method: str
    path: str
    outcome: Outcome
    """How the call ended."""
    rule: str
    decision: str
    applied: bool
    times: int
    reason: str
    quote: str | None
    details: str | None
    changes: list[Edit]
    changes_left_out: int
    address: str | None = None


class Denial(Struct):
    action: str
    scope: str | None
    linked: bool
    """Whether the scope is another resource, which the request named."""


class Denied(Denial):
    caller: str | None
    """The object ID that its token claims."""
    calls: int = 0
    grant_at: str | None = None
    """`scope`, or what holds it if it is yet to be created."""


class Call(Struct):
    start: datetime
    run: str
    exchange: str
    method: str
    path: str
    outcome: Outcome
    seconds: float
    reply_seconds: float | None
    """Until the client had its first reply."""
    status: int | None
    polls: int | None
    """None unless an operation's end was recorded."""
    rules: list[str]
    code: str | None
    causes: list[Cause]
    """The innermost errors."""
    correlation_id: str | None
    request_id: str | None
    notes: list[str]
    denials: list[Denial]
    creates: bool
    tries: int
    """The client's and the proxy's."""
    recovered_by: list[str]
    """The rules that got it past an error."""
    recovered_after: float | None
    """Seconds from its first try to the one that worked."""
    label: str | None
    address: str | None = None
    abandoned: bool = False
    """Its client stopped waiting before its end."""


class Resource(Struct):
    """What a run's writes did to one resource."""

    run: str
    change: Literal["created", "changed", "replaced", "deleted", "written", "deployed"]
    """`written` is a PUT whose target was not read before, so that it may be new or unchanged."""
    path: str
    properties: list[str]
    seconds: float
    address: str | None = None


class Row(Struct, gc=False):
    """A call in few words, so that thousands fit."""

    start: datetime
    run: str
    method: str
    path: str
    outcome: Outcome
    seconds: float
    reply_seconds: float
    waited_seconds: float
    """In queues and between the proxy's tries, and until the client's own next try."""
    status: int | None
    code: str | None
    repairs: list[str]
    """Each is a rule and its decision."""
    address: str | None = None


class Orphan(Struct):
    run: str
    path: str
    address: str | None
    folder: str | None
    tool: str | None = None


class RefusedPlan(Struct):
    rule: str
    applied: bool
    addresses: list[str]


class RuleError(Struct):
    time: datetime
    run: str
    rule: str
    method: str
    path: str
    message: str


class RuleCount(Struct):
    rule: str
    decision: str
    applied: bool
    count: int


class TimeSpent(Struct):
    name: str
    calls: int = 0
    seconds: float = 0
    longest_seconds: float = 0


class Run(Struct):
    id: str
    start: datetime | None = None
    stop: datetime | None = None
    version: str | None = None
    mode: str | None = None
    ci_run: str | None = None
    commit: str | None = None
    exit_code: int | None = None
    simulated: bool = False
    interrupted: bool = False
    guards: list[str] = []
    observing: list[str] = []
    refused_plans: list[RefusedPlan] = []
    plan_has_changes: bool = False

    @property
    def has_failed(self) -> bool:
        return bool(self.exit_code) and not self.plan_has_changes

    @property
    def has_succeeded(self) -> bool:
        return self.exit_code is not None and not self.has_failed


class Skipped(Struct):
    log: str
    line: int
    fault: str


class Totals(Struct):
    records: int = 0
    """All that were read, whatever the filters."""
    skipped_lines: int = 0
    calls: int = 0
    operations: int = 0
    outcomes: dict[str, int] = {}
    operation_outcomes: dict[str, int] = {}
    changes: int = 0
    changes_not_applied: int = 0
    notes: int = 0
    rule_errors: int = 0
    throttled: int = 0
    throttled_seconds: float = 0
    """This and the next two are the time during which at least one call was waiting."""
    queued_seconds: float = 0
    retry_wait_seconds: float = 0
    saved_seconds: float = 0
    """Of the clients' sleep between polls, summed over the operations."""


class Report(Struct, kw_only=True):
    v: int = 1
    verdict: str = ""
    logs: list[str] = []
    filters: dict[str, list[str]] = {}
    start: datetime | None
    end: datetime | None
    totals: Totals
    by_rule: list[RuleCount]
    changes: list[Decision]
    notes: list[Decision]
    denials: list[Denied]
    failures: list[Call]
    abandoned: list[Call] = []
    resources: list[Resource] = []
    orphans: list[Orphan] = []
    recovered: list[Call]
    rule_errors: list[RuleError] = []
    time_by_type: list[TimeSpent]
    time_held_by_rule: list[TimeSpent]
    slowest: list[Call]
    timeline: list[Call]
    calls: list[Row]
    runs: list[Run] = []
    skipped: list[Skipped] = []
    left_out: dict[str, int] = field(default_factory=dict)
    """For each list that was cut short, how many entries it lacks."""

    def lists_of_calls(self) -> list[Sequence[Call | Decision | Row]]:
        lists = self.failures, self.abandoned, self.recovered, self.slowest, self.timeline
        return [self.changes, self.notes, *lists, self.calls]
