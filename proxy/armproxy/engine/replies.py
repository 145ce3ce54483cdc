"""The replies that the engine makes or edits itself."""

import math
from collections.abc import Sequence

from armproxy import interfaces
from armproxy.api import AzureError, Refuse, Request, Response, effects
from armproxy.protocol import errors
from armproxy.protocol.text import one_line

AUDIT_UNAVAILABLE = Response.of_error(
    400,
    "ArmproxyAuditUnavailable",
    "armproxy: The audit log cannot be written, and --require-audit is set.",
)


def refusal(rule_id: str, decision: Refuse, status: int = 400) -> Response:
    message = f"armproxy ({rule_id}): {one_line(decision.reason)}"
    if decision.retry_after is None:
        return Response.of_error(403 if decision.is_forbidden else status, decision.code, message)
    seconds = str(math.ceil(decision.retry_after))
    return Response.of_error(429, decision.code, message).with_header("Retry-After", seconds)


def is_refusal(error: AzureError) -> bool:
    return error.message.startswith("armproxy (") and not error.details


def with_notes(response: Response, notes: Sequence[str]) -> Response:
    """The response with the notes at the end of its error's message, if it has one."""
    path = errors.message_pointer(response.json) if response.error else None
    if path is None:
        return response
    added = " ".join(one_line(note) for note in dict.fromkeys(notes))
    if response.error and "missingsubscriptionregistration" in response.error.codes:
        # The Python SDK registers whichever word is quoted last in this message.
        added = added.replace("'", "\N{RIGHT SINGLE QUOTATION MARK}")
    text = f"{response.text(path)} {added}"
    try:
        return response.with_value(path, text)
    except TypeError:  # The body holds half a surrogate pair, which cannot be written back.
        return response


def for_fault(
    request: Request, error: interfaces.SendError, read: Response | None
) -> Response | None:
    """What a client gets when Azure gave no reply. None means to close its connection.

    `read` is the last read of a write's target, if there was one.
    """
    if isinstance(error, interfaces.AbandonedError):
        return None
    # Clients resend any method after a 5xx, but no write after a closed connection.
    if isinstance(error, interfaces.LostError) and not _may_be_repeated(request, read):
        return None
    status = 502
    if isinstance(error, interfaces.MisconfiguredError):
        status = 400
    elif isinstance(error, interfaces.BodyTooLargeError):
        status = 413
    return Response.of_error(status, error.code, f"armproxy: {error}")


def _may_be_repeated(request: Request, read: Response | None) -> bool:
    """A read, a deletion and a creation do no harm when they land twice."""
    if not request.is_write:
        return True
    if request.is_conditional:
        return False
    is_update = read is not None and read.ok
    is_creation = request.method == "PUT" and not is_update
    return request.method == "DELETE" or (is_creation and not effects.replaces_collection(request))
