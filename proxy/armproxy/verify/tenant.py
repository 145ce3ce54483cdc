"""What a check is lent: calls to Azure that can write only inside the scratch group."""

import re
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar, cast

from armproxy.api import Context, Headers, LookupFailedError, Request, Response, Rule, Run
from armproxy.audit.log import AuditLog
from armproxy.engine.context import RuleContext, Shared
from armproxy.engine.exchange import Exchange
from armproxy.engine.lookups import PASSING, look_up
from armproxy.engine.rate_limits import RateLimits
from armproxy.engine.usage import Usage
from armproxy.engine.writes import Writes
from armproxy.interfaces import Client, SendError
from armproxy.operations.follower import Follower
from armproxy.operations.tracker import Tracker
from armproxy.protocol.lookups import lookup_for
from armproxy.verify.connection import Connection

Result = TypeVar("Result")

_OPERATION_TIME = 900
# Capitalised words and no digits. A GUID, a path, an address or one of our names does not fit.
_CODE = re.compile(r"[A-Z][A-Za-z_]{1,79}")
_MAX_CODES = 5


def describe(reply: Response) -> str:
    """The status and error codes. Messages are left out, since they quote IDs and names."""
    errors = reply.error.walk() if reply.error else ()
    codes = list(dict.fromkeys(error.code for error in errors if _CODE.fullmatch(error.code)))
    return f"HTTP {reply.status} {', '.join(codes[-_MAX_CODES:])}".strip()


class Tenant:
    describe = staticmethod(describe)

    def __init__(self, connection: Connection, group: str, location: str) -> None:
        self.group, self.location = group, location
        self._connection = connection
        self.children: dict[str, str] = {}
        """The target of each child resource that a check has written, in their order."""
        self._made: dict[Callable[..., Any], Any] = {}
        send, clock, say = connection.send, connection.clock, connection.say
        limits = RateLimits(send, clock)
        usage = Usage(AuditLog(_Nowhere(), clock, say), limits, clock)
        self._shared = Shared(limits, clock, say, Run(), Writes(clock.monotonic), usage)

    def request(self, method: str, target: str, body: Any = None) -> Request:
        headers = Headers.of({"Authorization": self._connection.authorization})
        origin = Request("GET", "/", self._connection.host, headers=headers)
        request = lookup_for(origin, target, method, body)
        if request is None:
            raise LookupFailedError("The check tried to call another host than ARM.")
        return request

    def context(self, rule: Rule, request: Request) -> Context:
        """What the proxy would lend the rule for this request."""
        shared, clock = self._shared, self._connection.clock
        tick = shared.writes.tick()
        exchange = Exchange("", request, Client(), clock.monotonic(), clock.now(), tick)
        return RuleContext(shared, rule, exchange, as_poll=False)

    async def sleep(self, seconds: float) -> None:
        await self._connection.clock.alarm(seconds)

    async def once(self, make: Callable[[Any], Awaitable[Result]]) -> Result:
        """For what several checks need. Each gets the first call's result, or its failure."""
        if make not in self._made:
            try:
                self._made[make] = await make(self)
            except LookupFailedError as error:
                self._made[make] = error
        if isinstance(made := self._made[make], LookupFailedError):
            raise made
        return cast(Result, made)

    async def get(self, target: str, *, expected: bool = False) -> Response:
        """Tries again past throttling and server errors, and with `expected` past a 404."""
        again_on = PASSING | {404} if expected else PASSING
        origin = self.request("GET", "/")
        return await look_up(self._connection.send, self.sleep, origin, target, again_on)

    async def send(self, request: Request) -> Response:
        """Send it once, and give the first reply."""
        is_inside = f"{request.key}/".startswith(f"{self.group.lower()}/")
        if request.is_write and (not is_inside or ".." in request.key.split("/")):
            raise LookupFailedError("The check tried to write outside the scratch group.")
        if request.method == "PUT" and request.resource and len(request.resource.types) > 1:
            self.children.setdefault(request.key, request.target)
        try:
            return await self._connection.send(request)
        except SendError as error:
            raise LookupFailedError(str(error)) from None

    async def settle(self, request: Request, reply: Response) -> Response:
        """The last reply of the operation that `reply` begins. It has `error` if that failed."""
        clock, replies = self._connection.clock, [reply]

        async def poll(request: Request, hold: Any = None, abandoned: Any = None) -> Response:
            replies.append(await self._connection.send(request))
            return replies[-1]

        tracker = Tracker[None](lambda operation: None)
        if operation := tracker.begin(request, reply, None, clock.monotonic()):
            tracker.observe_first(operation, reply)
            follower = Follower(tracker, poll, clock, None)
            try:
                await follower.finish(_OPERATION_TIME)
            finally:
                follower.stop()
            if operation.outcome is None:
                raise LookupFailedError("The end of an operation was not seen.", replies[-1])
        return replies[-1]

    async def complete(self, request: Request) -> Response:
        return await self.settle(request, await self.send(request))


class _Nowhere:
    def write(self, line: bytes) -> None:
        """The rules decide nothing here, so there is nothing to record."""

    def close(self) -> None:
        """Nothing is open."""
