"""The engine's face: a request goes in, and the client's response comes out, on record.

Whatever happens in the pipeline, be it a refusal, a lost reply or a client that leaves, the call
ends here with its record written and its queue keys released. The engine is handed a `send`
function, so the test kit runs the very same code with no sockets.
"""

import asyncio
from collections.abc import Callable, Sequence

from armproxy.api import Finding, Request, Response, Rule, Run, effects
from armproxy.audit import fields, records
from armproxy.audit.log import AuditLog
from armproxy.engine import replies
from armproxy.engine.context import Shared
from armproxy.engine.exchange import ClientLeft, Exchange
from armproxy.engine.guards import Guards
from armproxy.engine.hooks import Hooks
from armproxy.engine.index import Index
from armproxy.engine.pacing import Pacer
from armproxy.engine.pipeline import Pipeline
from armproxy.engine.queueing import Queueing
from armproxy.engine.rate_limits import RateLimits
from armproxy.engine.recorder import FailedReads, Recorder
from armproxy.engine.redeploying import Redeploying
from armproxy.engine.tracking import Tracking
from armproxy.engine.usage import Usage
from armproxy.engine.waits import Waits
from armproxy.engine.writes import Write, Writes
from armproxy.interfaces import AbandonedError, Client, Clock, LostError, Say, Send, SendError
from armproxy.operations.follower import TokenSource


class Engine:
    def __init__(
        self,
        rules: Sequence[Rule],
        send: Send,
        audit: AuditLog,
        clock: Clock,
        say: Say,
        *,
        run: Run | None = None,
        observing: bool = False,
        require_audit: bool = False,
        own_token: TokenSource | None = None,
        verbose: bool = False,
    ) -> None:
        """Raises SettingsError for a rule that does not have the shape of one."""
        self.run = run or Run()
        self.calls = 0
        self.on_call: Callable[[], None] = lambda: None
        self.on_answered: Callable[[Exchange, int | None, float], None] = lambda *_: None
        """Gets each exchange with its status, and the monotonic time."""
        self.index = index = Index(())
        self.writes = Writes(clock.monotonic)
        self._audit, self._clock, self._say, self._verbose = audit, clock, say, verbose
        self._failed_reads = FailedReads()
        limits = RateLimits(send, clock)
        self.usage = Usage(audit, limits, clock)
        self._shared = shared = Shared(limits, clock, say, self.run, self.writes, self.usage)
        self._recorder = recorder = Recorder(audit, clock, shared.observes)
        self.settling = recorder.settling
        self.hooks = hooks = Hooks(shared, recorder)
        pacer = Pacer(limits, recorder, clock)
        self._tracking = Tracking(shared, index, hooks, recorder, own_token)
        self.release_polls = self._tracking.watching.release
        self.tracker, self.follower = self._tracking.tracker, self._tracking.follower
        waits = Waits(shared, self.follower)
        self._redeploying = again = Redeploying(shared, recorder, self.handle)
        self.guards = Guards(shared, hooks, recorder)
        self._pipeline = Pipeline(
            shared,
            index,
            hooks,
            recorder,
            self.guards,
            waits,
            Queueing(shared, hooks, recorder, waits),
            self._tracking,
            pacer,
            again,
        )
        self.use_rules(rules, observing=observing, require_audit=require_audit)

    def use_rules(self, rules: Sequence[Rule], *, observing: bool, require_audit: bool) -> None:
        """Queues, operations and memories stay. A call that has begun ends with its own rules."""
        index, shared = Index(rules), self._shared
        still_at_work = shared.observed - {rule.id for rule in rules}
        shared.observing, shared.observed = observing, index.observed | still_at_work
        self.index = self._pipeline.index = self._tracking.index = index
        self._pipeline.require_audit = require_audit
        paces = (rule for rule in index.rules if rule.pacing and not shared.observes(rule.id))
        self._pipeline.pacer.use(next(paces, None))

    def waiting(self) -> list[tuple[Exchange, str]]:
        """The writes that wait now, each with what for."""
        found = []
        queues = self.writes.queues
        for write in self.writes.open:
            holders = queues.blockers(write) if write in queues.waiting else ()
            ahead = (one.owner.original for one in holders if one.owner)
            why = ", ".join(f"{request.method} {fields.path_of(request)}" for request in ahead)
            found += [(write.owner, why)] if (why := why or write.owner.times.waiting_for) else []
        return found

    def wants_body(self, request: Request) -> bool:
        """Whether to hold the body of a request of which only the head has come."""
        plan = self.index.plan(request)
        # Behind an unread body a client's leaving goes unseen, so a write that may wait is read.
        return plan.request_body or plan.sees_early(request)

    def start_findings(self, known: Sequence[Rule] = ()) -> list[Finding]:
        """`known` are the rules that have had their say before a reload."""
        rules = (rule for rule in self.index.rules if rule not in known)
        return [finding for rule in rules for finding in self.hooks.at_start(rule)]

    def summary_findings(self) -> list[Finding]:
        return [finding for rule in self.index.rules for finding in self.hooks.at_stop(rule)]

    async def close(self) -> None:
        await self._tracking.close()
        self.settling.close()
        await self.usage.close()

    async def handle(
        self, request: Request, client: Client, first_attempt: Request | None = None
    ) -> Response | None:
        """The client's response, or None when its connection must be closed without one."""
        self.calls += 1
        self.on_call()
        request = self._redeploying.follow(request)
        clock, name = self._clock, f"{self._audit.run_id}-{self.calls}"
        exchange = Exchange(
            name, request, client, clock.monotonic(), clock.now(), self.writes.tick(), first_attempt
        )
        write = exchange.write = self.writes.arrive(request, exchange) if request.is_write else None
        if write and not effects.only_reads(request):
            self.settling.note_write(request)
        response: Response | None = None
        fault: SendError | None = None
        error: records.Error | None = None
        written: asyncio.Future[bool] | None = None
        is_notable = write is not None
        try:
            response = await self._pipeline.run(exchange)
            # The operation's own record tells of a poll that ends it.
            if not (is_notable or (exchange.operation and exchange.operation.outcome)):
                is_notable = self._failed_reads.is_notable(request, response)
            is_notable = is_notable or exchange.times.throttled_replies > 0
            if (is_notable or exchange.decided.anything) and response.error:
                error = await self._recorder.error(response.error, exchange)
        except ClientLeft:
            again = " again" if exchange.sent else ""
            fault = AbandonedError(f"The client left before the request was sent{again}.")
        except asyncio.CancelledError:
            fault = LostError("The proxy stopped before the reply came.") if exchange.sent else None
            raise
        except SendError as failure:
            fault = failure
            if not (is_notable or isinstance(fault, AbandonedError)):
                is_notable = self._failed_reads.is_notable(request, None)
            response = replies.for_fault(request, fault, write.last_read if write else None)
        finally:
            if fault:
                error = records.Error(fault.code, fields.plain(str(fault)))
            if is_notable or exchange.decided.anything:
                written = self._audit.post_soon(self._recorder.request(exchange, response, error))
            if write:
                self._close(exchange, write, is_lost=isinstance(fault, LostError))
            self._count(exchange)
            self.on_answered(exchange, response.status if response else None, clock.monotonic())
            notes = exchange.finish()
        if written:
            await written
        if self._verbose:
            status = response.status if response else None
            call = {"method": request.method, "host": request.host, "path": request.path}
            self._say("call", level="debug", exchange=name, **call, status=status)
        return replies.with_notes(response, notes) if notes and response else response

    def _close(self, exchange: Exchange, write: Write, *, is_lost: bool) -> None:
        reply = exchange.reply
        # A client that has not heard of its action's success may well repeat it.
        is_unheard = write.change.method == "POST" and exchange.client.left.done()
        self.writes.close(write, reply, lost=is_lost or bool(is_unheard and reply and reply.ok))
        self._tracking.note_end(exchange, write)

    def _count(self, exchange: Exchange) -> None:
        label = exchange.client.label
        if exchange.write is None:
            self.usage.count_read(exchange.original, label)
            self.settling.note_read(exchange.original)
        for lookup in exchange.needed_lookups() if exchange.decided.lookups else ():
            self.usage.count_lookup(lookup, label)
