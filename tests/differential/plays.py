"""Plays a schedule, and keeps what really happened at Azure. It uses only the public test kit."""

import asyncio
import math
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache

from armproxy import Response, is_throttling
from armproxy.simulator import Azure, token_for
from armproxy.simulator.services.busy_parents import BusyParents
from armproxy.simulator.services.nested_resources import NestedResources
from armproxy.simulator.services.replication import Replication
from armproxy.simulator.services.role_assignments import RoleAssignments
from armproxy.testing import Client, Harness, LostError, default_rules
from armproxy_rules.guards.protect import Protect, Settings
from tests.differential.changes import SECURITY_GROUP, populate
from tests.differential.schedules import Step
from tests.differential.virtual_time import Clock

LATENCY = 0.3
OPERATION = 3
_NEVER = 2**31
_THROTTLED = Response.of_error(429, "SubscriptionRequestsThrottled", "Too many writes.")


@dataclass(eq=False)
class Landing:
    """A write that Azure accepted."""

    step: Step
    attempt: int
    """Which of its client's own tries it was."""
    due: float
    """When it would have reached Azure with no proxy."""
    at: float
    finished: float
    met_busy: bool
    reads: list[tuple[float, bytes]]
    """When the proxy read its target since its wait began, and what it saw."""
    undid: list["Landing"] = field(default_factory=list)
    runs: int = 0
    """For an action, how often it had taken effect by its end."""


@dataclass
class _Try:
    """One of a client's own tries, which the proxy may send several times."""

    attempt: int
    due: float
    was_refused: bool = False
    met_busy: bool = False
    reads: list[tuple[float, bytes]] = field(default_factory=list)


@cache
def _rule_classes():
    return [type(rule) for rule in default_rules()]


class Play:
    def __init__(self, schedule, *, proxied=True, without=()):
        self.schedule, self.proxied = schedule, proxied
        self.landings, self.results, self.left_at = [], [], {}
        self.clock = Clock()
        self.azure = Azure(self.clock)
        rules = [kind() for kind in _rule_classes() if kind.id not in without] if proxied else []
        if schedule.is_protected:
            rules.append(Protect(Settings((f"{SECURITY_GROUP}-other",))))
        self.harness = Harness(*rules, azure=self.azure)
        self.harness.latency = LATENCY
        self.azure.operations.seconds = OPERATION
        self.azure.service(BusyParents).enabled = True
        populate(self.azure)
        replication = self.azure.service(Replication)
        replication.lag = replication.principal_lag = schedule.lag
        self.azure.service(NestedResources).lag = schedule.lag
        self.azure.service(RoleAssignments).checks_principals = True
        if not schedule.says_when_to_poll:
            self.azure.operations.first_wait = self.azure.operations.poll_wait = None
        self.azure.intercepts.append(self._at_azure)
        self._start, self.azure.operations.start = self.azure.operations.start, self._start_watched
        self._landing, self._tries, self._in_place = None, {}, []

    async def run(self):
        self.results = await asyncio.gather(*map(self._client, range(len(self.schedule.steps))))
        await self.clock.alarm(2 * OPERATION)
        self.azure.operations.advance()
        await self.harness.finish()
        assert self.harness.events("rule_error") == []
        return self

    @contextmanager
    def _effects_of(self, landing):
        """Whatever stops holding inside the block was undone by this write."""
        holds = landing.step.change.holds
        was_in_place = holds(self.azure)
        yield
        undone = [one for one in self._in_place if not one.step.change.holds(self.azure)]
        landing.undid += undone
        self._in_place = [one for one in self._in_place if one not in undone]
        if holds(self.azure) and not was_in_place:
            self._in_place.append(landing)
        if count := landing.step.change.count:
            landing.runs = count(self.azure)

    def _start_watched(self, request, finish, **options):
        landing = self._landing
        if landing is None:
            return self._start(request, finish, **options)
        landing.finished = landing.at + options.get("seconds", OPERATION)

        def watched():
            with self._effects_of(landing):
                return finish()

        return self._start(request, watched, **options)

    def _at_azure(self, request, below):
        self.azure.operations.advance()
        number, now = int(request.caller.expires - _NEVER), self.clock.monotonic()
        step = self.schedule.steps[number]
        if "x-try" not in request.headers:
            is_lookup = request.headers.get("User-Agent") == "armproxy"
            response = below(request)
            if is_lookup and step.change.url.endswith(request.path):
                self._tries[number].reads.append((now, response.body))
            self._in_place = [one for one in self._in_place if one.step.change.holds(self.azure)]
            return response
        tried = self._tries[number]
        landing = Landing(step, tried.attempt, tried.due, now, now, tried.met_busy, tried.reads)
        response = self._throttling(step, now) or self._land(landing, request, below)
        if not response.ok:
            tried.met_busy |= response.status in (409, 429) and not is_throttling(response)
            # A rule's lookup before the first send begins no wait.
            tried.reads = tried.reads if tried.was_refused else []
            tried.was_refused = True
            return response
        self.landings.append(landing)
        if step.loses_reply and tried.attempt == 0:
            raise LostError("The connection was lost.")
        if step.times_out and tried.attempt == 0:
            return Response.of_error(504, "GatewayTimeout", "No reply came.")
        return response

    def _throttling(self, step, now):
        begins, ends = self.schedule.throttled
        if begins <= now < ends and not step.is_outside:
            return _THROTTLED.with_header("Retry-After", str(math.ceil(ends - now)))
        return None

    def _land(self, landing, request, below):
        self._landing = landing
        with self._effects_of(landing):
            response = below(request)
        self._landing = None
        return response

    async def _call(self, step, client, method, url, body=None, headers=()):
        """None when no reply comes."""
        # The proxy's lookups carry the token too, so its expiry tells whose they are.
        number = [one is step for one in self.schedule.steps].index(True)
        token = f"Bearer {token_for(_NEVER + number, step.caller)}"
        headers = {"Authorization": token, "User-Agent": "azsdk-python", **dict(headers)}
        try:
            if self.proxied and not step.is_outside:
                return await self.harness.send(method, url, body, headers, client=client)
            await self.clock.alarm(LATENCY)
            return self.azure.handle(self.harness.build(method, url, body, headers))
        except (ConnectionError, LostError):
            return None

    async def _client(self, number):
        step, client = self.schedule.steps[number], Client()
        await self.clock.alarm(step.start)
        read = [await self._call(step, client, "GET", url) for url in step.change.reads]
        if step.change.makes:
            read = [await self._call(step, client, "PUT", step.change.makes, {"location": "here"})]
        if step.only_reads or not all(reply and reply.ok for reply in read):
            return "did not write"
        await self.clock.alarm(step.think)
        if step.leaves_after < math.inf:
            self.left_at[id(step)] = self.clock.monotonic() + step.leaves_after
            leaving = self.clock.alarm(step.leaves_after)
            leaving.add_done_callback(lambda _: client.left.set_result(None))
        etag = read[0].text("/etag") if read and step.sends_etag else ""
        body = step.change.build(*(reply.json for reply in read))
        return await self._write(
            number, client, body, {"x-try": ""} | ({"If-Match": etag} if etag else {})
        )

    async def _write(self, number, client, body, headers):
        """As azurerm does: again after a 5xx, but not after a closed connection."""
        step = self.schedule.steps[number]
        for attempt in range(3):
            self._tries[number] = _Try(attempt, due=self.clock.monotonic() + LATENCY)
            reply = await self._call(
                step, client, step.change.method, step.change.url, body, headers
            )
            if reply is None or client.left.done():
                return "no reply"
            if reply.status < 500:
                break
            await self.clock.alarm(0.1 if step.times_out else 1)
            if client.left.done():
                return "no reply"
        status_url = reply.headers.get("Azure-AsyncOperation")
        while status_url and reply.ok and reply.text("/status") not in ("Succeeded", "Failed"):
            await self.clock.alarm(1)
            reply = (
                None if client.left.done() else await self._call(step, client, "GET", status_url)
            )
            if reply is None:
                return "no reply"
        return reply.error.code if reply.error else "ok"
