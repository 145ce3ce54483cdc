"""Shows replies to the tracker, and passes each operation's end on to its write and the rules.

The tracker is pure, and knows nothing of rules or queues. This joins the two, so that a write's
queue key is free, and the rules have heard of its end, before its client sends the next call.
"""

import asyncio

from armproxy.api import Memory, Outcome, Request, Response, Rule
from armproxy.audit import fields
from armproxy.engine.context import Shared
from armproxy.engine.exchange import Exchange, operation_of
from armproxy.engine.hooks import Hooks
from armproxy.engine.index import Index
from armproxy.engine.recorder import Recorder
from armproxy.engine.watching import Watching
from armproxy.engine.writes import State, Write
from armproxy.operations import addresses, readings
from armproxy.operations.follower import GRACE, Follower, TokenSource
from armproxy.operations.readings import Source
from armproxy.operations.tracker import MAX_AGE, Tracked, Tracker
from armproxy.protocol.clients import keeps_state, waits_long

_LINGERS = 120
"""Seconds within which a client reads what it has deleted."""


class Tracking:
    def __init__(
        self,
        shared: Shared,
        index: Index,
        hooks: Hooks,
        recorder: Recorder,
        own_token: TokenSource | None,
    ) -> None:
        self.tracker: Tracker[Exchange] = Tracker(self._ended)
        take_room = shared.limits.take_room
        self.follower = Follower(self.tracker, shared.send, shared.clock, own_token, take_room)
        self._writes, self._usage, self._clock = shared.writes, shared.usage, shared.clock
        self.watching = Watching(self.tracker, shared.send, shared.clock, take_room)
        self.index, self._run = index, shared.run
        self._hooks = hooks
        self._recorder = recorder
        self._ending_hooks: dict[Tracked[Exchange], asyncio.Task[None]] = {}
        self._deletions = Memory(shared.clock.monotonic, 1000)
        self._monitors = Memory(shared.clock.monotonic)

    def note_end(self, exchange: Exchange, write: Write) -> None:
        """Some providers answer a DELETE with 200 or 204, and go on deleting."""
        if write.state is State.DONE and write.change.method == "DELETE":
            self._deletions.set((write.caller, exchange.original.key), exchange, _LINGERS)

    def follows(self, read: Request) -> bool:
        """Whether the reply to this read can say something about an operation."""
        return bool(self.tracker.find(read) or self._deletion_shown_by(read))

    def may_have_forgotten(self, read: Request) -> bool:
        """Whether a read that follows no operation may poll one that has ended."""
        return addresses.may_be_poll(read) or bool(self._monitors.get(read.key))

    def watched_by(self, poll: Request) -> tuple[Tracked[Exchange], Source] | None:
        polled = self.tracker.find(poll)
        is_watched = polled and polled[0].owner.watch and polled[0].outcome is None
        if not (polled and is_watched) or polled[1] is Source.RESOURCE:
            return None
        # Anybody can poll an operation, not only the client that began it.
        return polled if waits_long(poll) else None

    def take_in(self, exchange: Exchange, request: Request, response: Response) -> None:
        if request.is_write:
            self._begin(exchange, request, response)
            return
        deletion = self._deletion_shown_by(request)
        if deletion and deletion.sent and readings.is_deleting(response):
            self._begin(deletion, deletion.sent, response)
        if polled := self.tracker.find(request):
            exchange.operation = polled[0]
            polled[0].met_error = response.status >= 400 and response.status != 404
            self.tracker.observe(*polled, response, self._clock.monotonic(), request)

    async def rules_have_seen_end(self, operation: Tracked[Exchange]) -> None:
        """What rules learn from an operation's end must be in place before its client moves on."""
        if operation in self._ending_hooks:
            await asyncio.shield(self._ending_hooks[operation])

    async def close(self) -> None:
        """End what is still open as unknown."""
        self.follower.stop()
        for operation in list(self.tracker.open):
            self.tracker.give_up(operation)
        await asyncio.gather(*self._ending_hooks.values())

    def _deletion_shown_by(self, read: Request) -> Exchange | None:
        """A DELETE that looked finished, if this read may show it to be running."""
        deletion: Exchange | None = self._deletions.get((read.caller.key, read.key))
        write = deletion.write if deletion and read.method == "GET" and read.resource else None
        if write is None or write.state is not State.DONE:
            return None
        later = (other for other in self._writes.since(write.arrived) if other is not write)
        is_outdated = any(other.change.changes_any({read.key}) for other in later)
        return None if is_outdated else deletion

    def _begin(self, exchange: Exchange, sent: Request, response: Response) -> None:
        operation = self.tracker.begin(sent, response, exchange, self._clock.monotonic())
        if operation and exchange.write:
            exchange.began(operation)
            exchange.correlation_id = exchange.correlation_id or fields.correlation_id(response)
            self._writes.accept(exchange.write, exchange)
            self._deletions.pop((sent.caller.key, sent.key))
            self.tracker.observe_first(operation, response)

    def _is_abandoned(self, operation: Tracked[Exchange]) -> bool:
        """A tool with a state waits for each operation. az can be told not to."""
        if operation.met_error or not keeps_state(operation.request):
            return False
        silence = self._clock.monotonic() - operation.client_polled
        has_polled = operation.client_polled > operation.began
        has_stopped_polling = has_polled and silence > operation.interval + GRACE
        had_to_wait = has_polled or not operation.looked_done
        return has_stopped_polling or (had_to_wait and self._run.exit_code is not None)

    def _ended(self, operation: Tracked[Exchange]) -> None:
        exchange = operation.owner
        self.follower.forget(operation)
        operation.is_abandoned = self._is_abandoned(operation)
        for source, url in operation.urls.items() if operation.error else ():
            if source is not Source.RESOURCE:
                _, path = addresses.address_of(operation.request, url).place
                self._monitors.set(path, True, MAX_AGE)
        if exchange.watch:
            exchange.times.saved = exchange.watch.saved()
            self.watching.wake(exchange.watch)
        self._usage.count_contents(operation.request, operation.poller, exchange.client.label)
        if operation.error is None:
            self._recorder.operation(operation, None)
        if exchange.write and exchange.write.state is State.RUNNING:
            is_unknown = operation.outcome is Outcome.UNKNOWN
            self._writes.end(exchange.write, State.LOST if is_unknown else State.DONE)
        candidates = self.index.plan(exchange.original).on_operation_end
        rules = [c.rule for c in candidates if c.wants_request(exchange.original)]
        if rules or operation.error:
            self._ending_hooks[operation] = asyncio.create_task(
                self._run_end_hooks(rules, operation)
            )
        else:
            exchange.let_go()

    async def _run_end_hooks(self, rules: list[Rule], operation: Tracked[Exchange]) -> None:
        exchange = operation.owner
        ended = operation_of(operation)
        try:
            if operation.error:
                error = await self._recorder.error(operation.error, exchange)
                self._recorder.operation(operation, error)
            for rule in rules:
                for note in await self._hooks.ask(rule, "on_operation_end", exchange, ended) or ():
                    await self._recorder.decision(rule.id, note, exchange, operation.request)
        finally:
            del self._ending_hooks[operation]
            exchange.let_go()
