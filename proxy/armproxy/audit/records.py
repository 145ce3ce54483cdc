"""The audit log's records, as they are written and as they are read.

A value reaches the log only by having a field here. A field that is UNSET is left out of the line.
A reader passes over fields that a later release adds.
"""

from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Raw, Struct, UnsetType

VERSION: Literal[1] = 1

Absent = UnsetType | None
Outcome = Literal["succeeded", "failed", "canceled", "unknown"]
Milliseconds = Annotated[float, Meta(gt=-1e12, lt=1e12)]
Count = Annotated[int, Meta(ge=0, lt=10**12)]


class Cause(Struct, gc=False):
    code: str | None = None
    message: str | Absent = UNSET


class Denial(Struct, omit_defaults=True, gc=False):
    action: str
    scope: str | None = None
    """None where messages are left out and the request's path does not hold it."""
    linked: bool = False


class Error(Cause, gc=False):
    causes: tuple[Cause, ...] | UnsetType = UNSET
    """The innermost errors."""
    denials: tuple[Denial, ...] | UnsetType = UNSET
    """What the caller lacks."""


class Edit(Struct, omit_defaults=True, gc=False):
    op: str
    path: str
    value: Raw = Raw()
    """As JSON, where the rule declared it safe."""


GRAPH_USE = "Graph "
"""Starts the action of a Graph call, which is then its method and collection."""
UNREAD_DEPLOYMENT = "(unread deployment)"
UNREAD_AT = "(unread deployment) "
"""Before the ID of one whose operations `role` can still read."""
IF_LISTED = "(if listed) "
"""Before a linked action that is needed only if Azure has one of that name."""
UNREAD_PREVIEW = "(unread preview)"


class Use(Struct, gc=False):
    action: str
    scope: str
    caller: str | None = None
    calls: Count = 1
    label: str | UnsetType = UNSET


class Record(Struct, tag_field="event", kw_only=True, gc=False):
    v: Literal[1]
    time: Annotated[datetime, Meta(tz=True)]
    run: str
    label: str | UnsetType = UNSET
    """The job's, as its client gave it."""


class InForce(Record, kw_only=True):
    mode: str | None = None
    rules: tuple[str, ...] = ()
    observing: tuple[str, ...] = ()
    """Those of `rules` whose decisions are only recorded."""
    settings_hash: str | None = None


class Start(InForce, tag="start", kw_only=True):
    version: str | None = None
    ci_run: str | Absent = UNSET
    commit: str | Absent = UNSET
    simulated: bool | UnsetType = UNSET


class Reload(InForce, tag="reload", kw_only=True):
    applied: bool
    needs_restart: tuple[str, ...] = ()
    lifted: tuple[str, ...] = ()
    error: str | UnsetType = UNSET


class Stop(Record, tag="stop", kw_only=True):
    totals: dict[str, Any] = {}
    exit_code: int | None = None
    plan_has_changes: bool | UnsetType = UNSET
    """The exit code is the 2 of -detailed-exitcode, and so no failure."""
    interrupted: bool | UnsetType = UNSET
    usage: tuple[Use, ...] | UnsetType = UNSET
    """What no `usage` record has had."""


class Usage(Record, tag="usage", kw_only=True):
    usage: tuple[Use, ...]


class RuleError(Record, tag="rule_error", kw_only=True):
    exchange: str | Absent = UNSET
    method: str | Absent = UNSET
    host: str | Absent = UNSET
    path: str | Absent = UNSET
    operation: str | Absent = UNSET
    rule: str
    error: Cause


class Address(Record, tag="address", kw_only=True, omit_defaults=True):
    """What the tool calls the path of a recorded call."""

    path: str
    address: str | None = None
    orphan: bool = False
    """The run created it, or may have, and the state lacked it when the command had ended."""
    folder: str | None = None
    """Where the tool ran for an orphan, if that was below the working folder."""
    stack: str | None = None
    """A hash of the project's folder and workspace, where it is known whose the path is."""
    unit: str | None = None
    """The folder of its Terragrunt unit."""
    tool: str | None = None
    """Only for Pulumi."""
    changed: tuple[str, ...] = ()
    """The attributes in which the state differs from the one in the saved plan."""


class Plan(Record, tag="plan", kw_only=True, omit_defaults=True):
    """A saved plan that the run made or applied."""

    command: Literal["plan", "apply"]
    digest: str | None = None
    rule: str | None = None
    """The guard that refused it."""
    applied: bool = False
    addresses: tuple[str, ...] = ()
    """What that guard spared. None is named if the plan could not be read."""


class CallRecord(Record, kw_only=True):
    exchange: str
    method: str
    host: str = ""
    path: str
    operation: str | Absent = UNSET
    """The exchange of the write that began the operation."""


class Write(CallRecord, tag="write", kw_only=True):
    pass


class Decision(CallRecord, tag="decision", kw_only=True, omit_defaults=True):
    rule: str
    applied: bool
    decision: str
    reason: str
    changes: tuple[Edit, ...] | UnsetType = UNSET
    sent_method: str | None = None
    sent_path: str | None = None
    changed_query: tuple[str, ...] = ()
    changed_headers: tuple[str, ...] = ()
    status: int | None = None
    azure_status: int | None = None
    details: Raw = Raw()
    quote: str | None = None
    changes_left_out: int = 0
    """Never written. A report sets it when it keeps only some of the changes."""


class Ending(CallRecord, kw_only=True):
    duration_ms: Milliseconds
    correlation_id: str | Absent = UNSET
    error: Error | Absent = UNSET
    abandoned: bool | UnsetType = UNSET
    """Its client had stopped waiting for it."""
    settling: bool | UnsetType = UNSET
    """A `settled` record will follow."""


class Settled(CallRecord, tag="settled", kw_only=True):
    """The client has stopped reading what it wrote."""

    duration_ms: Milliseconds


class Request(Ending, tag="request", kw_only=True):
    status: int | None = None
    api_version: str | None = None
    tenant: str | None = None
    object_id: str | None = None
    request_id: str | Absent = UNSET
    attempts: int | Absent = UNSET
    fingerprint: str | UnsetType = UNSET
    """The same for calls of one run with the same caller, query and body."""
    creates: bool | UnsetType = UNSET
    """It is a PUT whose caller had just read its target as missing."""
    existed: bool | UnsetType = UNSET
    """It is a PUT that failed, and its target had just been read."""
    changed: tuple[str, ...] | UnsetType = UNSET
    """The properties that a write changed, if its target had been read before."""
    created: str | UnsetType = UNSET
    """The path of the object that a POST to Graph made."""
    throttled: Count | UnsetType = UNSET
    """How many of Azure's replies to it were throttling. A busy resource's 429 is not."""
    throttled_ms: Milliseconds | UnsetType = UNSET
    queued_ms: Milliseconds | UnsetType = UNSET
    retry_wait_ms: Milliseconds | UnsetType = UNSET


class Operation(Ending, tag="operation", kw_only=True):
    outcome: Outcome
    polls: int = 0
    saved_ms: Milliseconds | UnsetType = UNSET


AnyRecord = (Start | Reload | Stop | Usage | RuleError | Address | Plan) | (
    Write | Decision | Request | Operation | Settled
)
