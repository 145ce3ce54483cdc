"""What a rule can ask for. Only the engine acts on it.

`reason` and `details` go to the audit log, so they hold only values that are safe to keep.
"""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, TypeAlias

from armproxy.protocol.messages import Request, Response


@dataclass(frozen=True)
class Rewrite:
    """Send this request instead. It stays on the same host, with the same token."""

    request: Request
    reason: str
    _: KW_ONLY
    safe_paths: Sequence[str] = ()
    """JSON Pointers at and below which the new values may be logged."""
    details: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Answer:
    """Give the client this response."""

    response: Response
    reason: str
    _: KW_ONLY
    details: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Retry:
    """Start again from the client's own request, after a wait.

    A write is resent only when Azure refused it with an error code, and never when it could undo
    another write. After the budget, the client gets Azure's reply and a note.
    """

    reason: str
    _: KW_ONLY
    budget: float = 60
    """Seconds from the request's arrival, shared with its waits in queues and other retries."""
    after: float | None = None
    """The shortest wait. `Retry-After`, a growing back-off and jitter can lengthen it."""
    recheck: bool = False
    """The cause is another write, whatever the status says. So it may remove no stored entry."""


@dataclass(frozen=True)
class Redeploy:
    """For the poll that shows a deployment's failure: send this one in its place, once at most.

    The client's polls then follow the second attempt. The log calls it a retry.
    """

    request: Request
    reason: str
    _: KW_ONLY
    details: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Queue:
    """Hold `key` for this write until its operation ends, after waiting for earlier holders.

    A write that could undo another by waiting is sent at once.
    """

    key: str
    reason: str
    _: KW_ONLY
    budget: float = 60
    """The longest wait. With 0 the write never waits, but later writes wait for it."""
    refuse_when_late: bool = False
    """Never send the write out of turn: it always waits, and is refused when the wait runs out."""
    recheck: bool = False
    """Others may just have written past the proxy, so it waits only if it removes no entry."""
    after_refusal: bool = False
    """Let Azure have the first word: the write waits for its turn only when it is retried."""


@dataclass(frozen=True)
class Watch:
    """Hold the client's polls of the operation that this reply begins, and answer at its end.

    The reply gets a short Retry-After. An operation that is read only on its resource is left
    alone, since a poll there looks like any other read.
    """

    reason: str
    _: KW_ONLY
    overrides: bool = False
    """Go on although a poll's reply has a Retry-After."""


@dataclass(frozen=True)
class Refuse:
    """Answer in Azure's error shape: 400, or 403 when a Guard stops a write."""

    reason: str
    _: KW_ONLY
    code: str = "ArmproxyRefused"
    retry_after: float | None = None
    """The refusal is not final: the client gets 429, and is asked to wait that many seconds."""
    is_forbidden: bool = False
    """The user has forbidden such calls, so the client gets 403, as from a Guard."""
    details: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Note:
    """Tell the user: in the log, and at the end of the error's message if the call fails."""

    reason: str
    _: KW_ONLY
    quote: str = ""
    """Text from Azure or from a body. The client sees it whole, and the log sees it redacted."""
    details: Mapping[str, Any] = field(default_factory=dict)


Decision: TypeAlias = Rewrite | Answer | Retry | Redeploy | Queue | Watch | Refuse | Note
"""Any one thing that a rule can ask for."""
Decisions: TypeAlias = Decision | Sequence[Decision] | None
"""What a hook returns: nothing, one decision, or several."""


@dataclass(frozen=True)
class Finding:
    """Something to say when the proxy starts, or in its summary. It may have several lines."""

    text: str
    _: KW_ONLY
    fails_run: bool = False
