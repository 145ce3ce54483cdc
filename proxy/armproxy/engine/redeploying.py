"""Sends a failed deployment once more, and leads its client's polls to the second attempt.

The second attempt is a call like any other: guards and rules see it, and it has its own records.
"""

from collections.abc import Awaitable, Callable

from armproxy.api import Memory, Note, Outcome, Redeploy, Request, Response
from armproxy.engine.context import Shared
from armproxy.engine.exchange import Exchange
from armproxy.engine.recorder import Recorder
from armproxy.engine.writes import rule
from armproxy.operations import addresses
from armproxy.operations.readings import Source
from armproxy.operations.tracker import MAX_AGE
from armproxy.protocol.paths import path_key
from armproxy.protocol.templates import DEPLOYMENTS

Handle = Callable[..., Awaitable[Response | None]]
"""`Engine.handle`."""


class Redeploying:
    def __init__(self, shared: Shared, recorder: Recorder, handle: Handle) -> None:
        self._writes, self._recorder, self._handle = shared.writes, recorder, handle
        self._moved = Memory(shared.clock.monotonic)
        """By the path of a first attempt's monitor, the target of the second's."""
        self._is_used = False

    def follow(self, poll: Request) -> Request:
        target = self._moved.get(poll.key) if self._is_used and poll.method == "GET" else None
        return poll.with_target(target) if target else poll

    async def redeploy(self, rule_id: str, wanted: Redeploy, poll: Exchange) -> Response | None:
        """What the client gets for its poll. None if that is the first attempt's failure."""
        if why := self._why_not(wanted, poll):
            note = Note(f"{wanted.reason} The deployment was not sent again: {why}.")
            await self._recorder.decision(rule_id, note, poll)
            return None
        assert poll.operation
        first, urls = poll.operation.owner, dict(poll.operation.urls)
        if not await self._recorder.decision(rule_id, wanted, first, first.original):
            return None
        # The token that began it may have expired.
        token = poll.original.headers.get("Authorization")
        second = wanted.request.with_header("Authorization", token)
        reply = await self._handle(second, poll.client, first.original)
        if reply is None or not reply.ok:
            said = reply.error.message if reply and reply.error else ""
            note = Note("Azure did not accept the deployment again.", quote=said)
            await self._recorder.decision(rule_id, note, poll)
            return None
        moved_to = addresses.sources(second, reply)
        for source in urls.keys() - {Source.RESOURCE}:
            old, new = (second.link(url) for url in (urls[source], moved_to.get(source, "")))
            if old and new:
                self._is_used = True
                self._moved.set(path_key(old[1]), new[1], MAX_AGE)
        return await self._handle(poll.original, poll.client)

    def _why_not(self, wanted: Redeploy, poll: Exchange) -> str | None:
        operation = poll.operation
        if not (operation and operation.owner.write and operation.outcome is Outcome.FAILED):
            return "it has not failed"
        first, again = operation.owner.original, wanted.request
        is_same = (first.method, first.host, first.target) == ("PUT", again.host, again.target)
        if not (is_same and again.method == "PUT" and first.type == DEPLOYMENTS):
            return "only the same deployment can be"
        if operation.owner.first_attempt or operation.owner is poll:
            return "it is sent once more at most, and only after it has run"
        if poll.original.caller.key != first.caller.key or poll.client.left.done():
            return "its own client is not waiting for it"
        return rule.overlapping_write(operation.owner.write, self._writes)
