"""The one read on which a guard decides."""

from collections.abc import Mapping
from typing import Any

from armproxy import Context, LookupFailedError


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
