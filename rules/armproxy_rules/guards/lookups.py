"""The one read on which a guard decides."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from armproxy import Context, LookupFailedError, Refuse, Request, effects, is_throttling

_USUAL_PAUSE = 10


class OvertakenError(LookupFailedError):
    def __init__(self) -> None:
        super().__init__("Another write is changing the same resource.")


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


async def steady_read(write: Request, context: Context) -> Mapping[str, Any] | None:
    """Its target, unless another write is changing that. Raises LookupFailedError."""
    stored = await stored_at(write.target, context)
    # Some types rest in a state that looks like an operation, so that alone refuses nothing.
    is_changing = context.is_racing() and not effects.is_at_rest(stored)
    if is_changing and not effects.has_etag(write):
        raise OvertakenError
    return stored


@contextmanager
def unless_overtaken(write: Request, context: Context) -> Iterator[None]:
    """Raises OvertakenError if an overlapping write is sent while the block makes its lookups."""
    earlier = context.conflict(write)
    yield
    if context.conflict(write) not in (None, earlier):
        raise OvertakenError


def for_now(error: Exception, code: str) -> Refuse | None:
    """Such a failed read shows nothing against the call, so its client is asked to come again."""
    reply = error.response if isinstance(error, LookupFailedError) else None
    is_throttled = reply is not None and is_throttling(reply)
    if not (is_throttled or isinstance(error, OvertakenError)):
        return None
    reason = f"This call has to be checked against a read. {error} Send it again later."
    return Refuse(reason, code=code, retry_after=(reply and reply.retry_after) or _USUAL_PAUSE)
