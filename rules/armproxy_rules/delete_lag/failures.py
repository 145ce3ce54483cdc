"""A deletion that fails inside its operation, for a client that only reads the resource.

Such a client sees the resource stay, and waits for its whole time-out.
"""

from dataclasses import dataclass

from armproxy import Answer, AzureError, Context, Outcome, Request, Response, keeps_state
from armproxy_rules.replication import running

_NEXT_READ = 120
"""Seconds in which a client that waits for a deletion reads the resource again."""


@dataclass
class _Awaited:
    monitor: str
    error: AzureError | None = None
    is_polled: bool = False
    """Whether its client is known to wait, and has not just gone on after `--no-wait`."""


def begin(delete: Request, reply: Response, context: Context) -> None:
    if monitor := reply.headers.get("Azure-AsyncOperation") or reply.headers.get("Location"):
        awaited = _Awaited(monitor, is_polled=keeps_state(delete))
        context.memory.set(("awaited", delete.key), awaited, _NEXT_READ)


def forget(key: str, context: Context) -> None:
    context.memory.pop(("awaited", key))


def end(delete: Request, error: AzureError, context: Context) -> None:
    if awaited := context.memory.get(("awaited", delete.key)):
        awaited.error = error


async def answer_for(read: Request, context: Context) -> Answer | None:
    """For a read that still shows the resource."""
    awaited: _Awaited | None = context.memory.pop(("awaited", read.key))
    if awaited is None:
        return None
    state = awaited.error or await running.state_of(awaited.monitor, context)
    if isinstance(state, AzureError):
        reason = "The resource is still there because its deletion failed, so the client gets that."
        return running.answer_with(state, reason) if awaited.is_polled else None
    if state is not Outcome.SUCCEEDED:
        awaited.is_polled = True
        context.memory.set(("awaited", read.key), awaited, _NEXT_READ)
    return None
