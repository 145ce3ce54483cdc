"""The one read on which a guard decides."""

from collections.abc import Mapping
from typing import Any

from armproxy import Context, LookupFailedError, Refuse, is_throttling

_USUAL_PAUSE = 10


async def stored_at(
    url: str, context: Context, *, patient: bool = True
) -> Mapping[str, Any] | None:
    """None if it does not exist, or is of a type that has no GET.

    Raises LookupFailedError if that cannot be told.
    """
    reply = await context.get(url, patient=patient)
    if reply.status in (404, 405):
        return None
    if reply.status != 200 or reply.document is None:
        raise LookupFailedError(f"Azure answered the read with {reply.status}.", reply)
    return reply.json


def while_throttled(error: Exception, code: str) -> Refuse | None:
    """A throttled read shows nothing against the call, so its client is asked to come again."""
    reply = error.response if isinstance(error, LookupFailedError) else None
    if not (reply and is_throttling(reply)):
        return None
    reason = "Azure throttles the read that must come before this call. Send it again later."
    return Refuse(reason, code=code, retry_after=reply.retry_after or _USUAL_PAUSE)
