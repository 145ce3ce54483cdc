"""The engine's side of the rule context.

A rule gets no object of the engine's, only this view. Each lookup goes out with the caller's own
token, and counts against that caller's rate limit.
"""

import asyncio
import math
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from armproxy.api import (
    Conflict,
    LookupFailedError,
    Memory,
    Operation,
    Request,
    ResourceId,
    Response,
    Rule,
    Run,
    effects,
    run_tool,
)
from armproxy.engine.exchange import Exchange, operation_of
from armproxy.engine.lookups import PASSING, EssentialLookup, look_up, send_if_room
from armproxy.engine.rate_limits import RateLimits
from armproxy.engine.time_limit import TimeLimit
from armproxy.engine.usage import Usage
from armproxy.engine.writes import Change, State, Writes
from armproxy.interfaces import Clock, Say, Send
from armproxy.protocol.lookups import lookup_for

MAX_PAGES = 200
MAX_ITEMS = 100_000
_WHAT_IF_INTERVAL = 5
_SPARE_SECONDS = 3
_MAX_LOOKUPS_COUNTED = 50
_LANDED = (State.SENT, State.RUNNING, State.DONE, State.LOST)


@dataclass
class Shared:
    """What all contexts share."""

    limits: RateLimits
    clock: Clock
    say: Say
    run: Run
    writes: Writes
    usage: Usage
    observing: bool = False
    observed: frozenset[str] = frozenset()
    """The IDs of the rules that are in observe mode by themselves."""
    memories: dict[str, Memory] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.send: Send = self.limits.send

    def observes(self, rule_id: str) -> bool:
        return self.observing or rule_id in self.observed

    async def fetch(self, lookup: Request) -> Response:
        """A lookup that can be spared. Raises LookupFailedError when there is no room for it."""
        return await send_if_room(self.limits, lookup)


class RuleRunContext:
    __slots__ = ("_rule", "_shared")

    def __init__(self, shared: Shared, rule: Rule) -> None:
        self._shared = shared
        self._rule = rule

    @property
    def run(self) -> Run:
        return self._shared.run

    @property
    def observing(self) -> bool:
        return self._shared.observes(self._rule.id)

    @property
    def shared_memory(self) -> Memory:
        name, memories = self._rule.memory_name or self._rule.id, self._shared.memories
        if name not in memories:
            memories[name] = Memory(self._shared.clock.monotonic)
        return memories[name]

    def now(self) -> float:
        return self._shared.clock.now()

    def monotonic(self) -> float:
        return self._shared.clock.monotonic()


class RuleContext(RuleRunContext):
    __slots__ = ("_exchange", "_scratch", "time_limit")

    def __init__(self, shared: Shared, rule: Rule, exchange: Exchange, as_poll: bool) -> None:
        self._shared = shared
        self._rule = rule
        self._exchange = exchange
        self.time_limit = TimeLimit(rule.time_limit)
        polled = exchange.operation if as_poll else None
        self._scratch = (polled.owner if polled else exchange).decided.scratch

    @property
    def original(self) -> Request:
        return self._exchange.original

    @property
    def operation(self) -> Operation | None:
        tracked = self._exchange.operation
        return operation_of(tracked) if tracked else None

    @property
    def attempt(self) -> int:
        return self._exchange.attempt

    @property
    def client_address(self) -> tuple[str, int] | None:
        return self._exchange.client.address

    @property
    def scratch(self) -> dict[str, Any]:
        return self._scratch.setdefault(self._rule.id, {})

    @property
    def memory(self) -> Memory:
        return self.shared_memory.of(self.original.caller.key)

    async def sleep(self, seconds: float) -> None:
        if self._exchange.sent:
            # What Azure did must be understood and recorded even if the client has gone.
            await self._shared.clock.alarm(seconds)
        else:
            await self._exchange.wait(self._shared.clock, seconds)

    def progress(self, text: str) -> None:
        self._shared.say(f"{self._rule.id}: {text}", exchange=self._exchange.id, rule=self._rule.id)

    def is_unsettled(self, resource: ResourceId) -> bool:
        exchange = self._exchange
        return self._shared.writes.is_unsettled(resource, exchange.write, exchange.tick)

    def is_racing(self) -> bool:
        write = self._exchange.write
        if write is None or write.refusal or write.first_read:
            return False  # After a wait, the engine checks it again before the send.
        writes, family = self._shared.writes, write.change.family
        others = (*writes.open.near(family), *writes.lost(family))
        return any(write.overlaps(one) for one in others if one.state is not State.REFUSED)

    def deleted_ago(self, resource: ResourceId) -> float | None:
        return self._shared.writes.deletion_age(resource)

    def replaces_collection(self, request: Request) -> bool:
        return effects.replaces_collection(request)

    def conflict(self, request: Request) -> Conflict | None:
        write = self._exchange.write
        if write is None:
            return None
        if effects.has_etag(request):
            return None
        mine = replace(write, change=Change(request))
        others = self._shared.writes.since(write.arrived, mine.change.family)
        landed = (one for one in others if one.state in _LANDED and one is not write)
        found = [
            one for one in landed if mine.overlaps(one) and not mine.change.repeats(one.change)
        ]
        if not found:
            return None
        # A body of the same kind is one that the rule can compare.
        other = max(found, key=lambda one: (one.change.method == request.method, one.arrived))
        before = other.last_read.document if other.last_read else None
        reason = f"another write to the same resource has landed meanwhile ({other.change})"
        return Conflict(reason, other.change.request.document, before)

    @property
    def last_read(self) -> Response | None:
        write = self._exchange.write
        return write.last_read if write and write.reader == write.caller else None

    async def get(
        self, url: str, *, patient: bool = False, expected: bool = False, spare: bool = False
    ) -> Response:
        if spare:
            return await self._look_up_if_spare(url)
        again_on = PASSING | {404} if expected else PASSING
        return await self._look_up(url, again_on if patient else ())

    async def post(self, url: str, *, patient: bool = False, spare: bool = False) -> Response:
        probe = lookup_for(self.original, url, "POST")
        if probe and not effects.only_reads(probe):
            raise ValueError("post makes only calls that are known to read")
        if spare:
            return await self._look_up_if_spare(url, {})
        return await self._look_up(url, PASSING if patient else (), {})

    async def get_all(self, url: str, *, patient: bool = False) -> list[Any]:
        items: list[Any] = []
        for _ in range(MAX_PAGES):
            page = await self.get(url, patient=patient)
            values = page.get("/value")
            if not page.ok or not isinstance(values, list):
                raise LookupFailedError(f"Azure answered a listing with {page.status}.", page)
            items += values
            url = page.text("/nextLink") or page.text("/@odata.nextLink")
            if not url:
                return items
            if len(items) > MAX_ITEMS:
                break
        raise LookupFailedError(f"A listing has more than {MAX_PAGES} pages or {MAX_ITEMS} items.")

    async def what_if(self, url: str, body: Mapping[str, Any], seconds: float) -> Response:
        probe = Request("POST", url).resource
        call = f"{probe.type}/{probe.action}".lower() if probe else ""
        if call != "microsoft.resources/deployments/whatif":
            raise ValueError("what_if posts only to a deployment's whatIf")
        seconds = max(min(seconds, self._exchange.deadline(math.inf) - self.monotonic()), 0)
        deadline = self.monotonic() + seconds
        response = await self._look_up(url, PASSING, body)
        location = ""
        while response.status == 202:
            location = response.headers.get("Location") or location
            left = deadline - self.monotonic()
            if left <= 0 or not location:
                raise LookupFailedError(f"whatIf did not finish within {seconds:.3g} s.")
            await self.sleep(min(response.retry_after or _WHAT_IF_INTERVAL, left))
            response = await self._look_up(location, PASSING)
        return response

    async def run_tool(
        self,
        command: Sequence[str],
        *,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        seconds: float = 60,
        max_bytes: int = 256 * 2**20,
    ) -> bytes:
        with self._shared.clock.real_work():
            return await run_tool(command, cwd, env, seconds, max_bytes)

    async def _look_up(self, url: str, again_on: Collection[int], body: Any = None) -> Response:
        tracked = self._exchange.operation
        # An operation can outlast the token that began it.
        origin = tracked.poller if tracked and tracked.owner is self._exchange else self.original
        fetch = partial(self._fetch, is_patient=bool(again_on))
        return await look_up(fetch, self.sleep, origin, url, again_on, body)

    async def _look_up_if_spare(self, url: str, body: Any = None) -> Response:
        shared, exchange = self._shared, self._exchange
        if not self.is_racing():
            with suppress(TimeoutError):
                write = None if exchange.sent else exchange.write
                async with shared.writes.hold(write), asyncio.timeout(_SPARE_SECONDS):
                    return await look_up(shared.fetch, self.sleep, self.original, url, (), body)
        raise LookupFailedError("A lookup was left out, so as not to delay the call.")

    async def _fetch(self, lookup: Request, *, is_patient: bool) -> Response:
        if len(self._exchange.decided.lookups) < _MAX_LOOKUPS_COUNTED:
            self._exchange.decided.lookups += ((self._rule, replace(lookup, body=b"")),)
        response = await self._send(lookup, is_patient=is_patient)
        self._shared.writes.note_read(lookup, response)
        return response

    async def _send(self, lookup: Request, *, is_patient: bool) -> Response:
        shared, exchange = self._shared, self._exchange
        if not self._rule.protective or self.observing:
            return await shared.fetch(lookup)
        if exchange.write:
            shared.writes.let_pass(exchange.write)
        if not is_patient:
            return await shared.send(lookup)
        budget_left = shared.limits.budget - exchange.times.throttled
        deadline = min(self.monotonic() + budget_left, exchange.deadline(math.inf))
        essential = EssentialLookup(
            shared.limits, shared.clock, self._wait_out_throttling, deadline, self._may_go_on
        )
        return await essential.send(lookup)

    async def _wait_out_throttling(self, seconds: float, *wakers: asyncio.Future[None]) -> None:
        exchange, began = self._exchange, self.monotonic()
        exchange.decided.anything, exchange.times.waiting_for = True, "Azure's rate limit"
        try:
            with self.time_limit.stopped():
                await exchange.wait(self._shared.clock, seconds, *wakers)
        finally:
            exchange.times.waiting_for = ""
            exchange.times.throttled += self.monotonic() - began

    def _may_go_on(self) -> bool:
        return self.conflict(self.original) is None
