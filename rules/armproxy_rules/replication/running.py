"""A create that Azure has accepted, and whose resource is missing until it ends."""

from typing import Any

from armproxy import (
    Answer,
    AzureError,
    Context,
    LookupFailedError,
    Outcome,
    Request,
    Response,
)
from armproxy_rules.replication.recent import Creation, RecentCreations, lineage_of

_CREATE_FAILED = "The resource is missing because its create failed, so the client gets that error."
_NEXT_POLL = 60
"""Seconds in which a client that polls the resource reads it again."""
_FAILURES = frozenset({400, 409, 412, 422})
"""From a polling URL, any other error status can be about the poll itself."""


async def state_of(monitor: str, context: Context) -> AzureError | Outcome | None:
    """The error of the operation that this URL polls, SUCCEEDED, UNKNOWN, or None while it runs."""
    try:
        poll = await context.get(monitor)
    except LookupFailedError:
        return Outcome.UNKNOWN
    if poll.error:
        return poll.error if poll.ok or poll.status in _FAILURES else Outcome.UNKNOWN
    state = poll.text("/properties/provisioningState") or poll.text("/status")
    ended = poll.status != 202 and state.lower() in ("", "succeeded", "completed")
    return Outcome.SUCCEEDED if ended else None


def keep_failure(
    write: Request, error: AzureError, recent: RecentCreations, context: Context
) -> None:
    """For a client that polls only the resource, and so has not seen how its create ended."""
    failed = Creation(recent.now(), lineage_of(write.key))
    context.memory.set(("failure", write.key), (failed, error), _NEXT_POLL)


def take_failure(request: Request, recent: RecentCreations, context: Context) -> AzureError | None:
    failed, error = context.memory.pop(("failure", request.key), (None, None))
    return error if failed and recent.stands(failed) else None


def answer_with(error: AzureError, reason: str = _CREATE_FAILED) -> Answer:
    """As a 400, since a client takes a 404 for an absence and retries a 5xx."""
    return Answer(Response.of(400, {"error": _document(error)}), reason)


def _document(error: AzureError) -> dict[str, Any]:
    document = {
        "code": error.code or "OperationFailed",
        "message": error.message or "The operation on this resource did not succeed.",
        "target": error.target,
        "details": [_document(detail) for detail in error.details],
    }
    return {name: value for name, value in document.items() if value}
