"""Counts the RBAC actions that a run uses, from which `armproxy role` makes its least role.

A write has a record of its own, so only what that record cannot show is counted for it.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable
from functools import partial

from armproxy.api import LookupFailedError, Request, ResourceId, ResourceIdError, Response, text_at
from armproxy.audit import fields, records
from armproxy.audit.log import AuditLog
from armproxy.engine.exchange import is_large
from armproxy.engine.lookups import PASSING, look_up
from armproxy.engine.rate_limits import RateLimits
from armproxy.interfaces import Clock
from armproxy.protocol.actions import Need, linked_needs, may_link, need_of, scope_of
from armproxy.protocol.templates import DEPLOYMENTS, Contents, contents_of

_MAX_PAGES = 200
_METHODS = {"create": "PUT", "read": "GET", "delete": "DELETE", "action": "POST"}


MAX_ENTRIES = 500
FLUSH_INTERVAL = 60
MAX_LOOKUPS = 5
"""In a whole run, since most runs are never asked for a role."""
_MAX_READING = 16
_TIMEOUT_AT_STOP = 10
_STACKS = "microsoft.resources/deploymentstacks"
_TEMPLATE_CALLS = (None, "validate", "whatif")


class Usage:
    def __init__(self, audit: AuditLog, limits: RateLimits, clock: Clock) -> None:
        self._audit, self._limits, self._clock = audit, limits, clock
        self._look_up = partial(look_up, self._send_in_time, self._sleep, again_on=PASSING)
        self._uses: dict[tuple[str | None, ...], records.Use | None] = {}
        self._lookups_left = MAX_LOOKUPS
        self._tasks: set[asyncio.Task[None]] = set()
        self._slots = asyncio.Semaphore(_MAX_READING)

    def count_read(self, read: Request, label: str | None) -> None:
        """This is on the path of every read, so the action is spelled out only once."""
        path = read.key
        place = path.partition("/providers/")[0] or "/".join(path.split("/", 5)[:5])
        key = read.type, place if read.resource else "", read.caller.object_id, label
        if use := self._uses.get(key):
            use.calls += 1
        elif key not in self._uses:
            self._put(key, _use_of(read), label)

    def count_lookup(self, lookup: Request, label: str | None) -> None:
        if lookup.is_write and lookup.resource:
            self._add(filter(None, [need_of(lookup.method, lookup.resource)]), lookup, label)
        else:
            self.count_read(lookup, label)

    def count_write(self, write: Request, label: str | None) -> None:
        resource = write.resource
        if resource is None or write.method == "DELETE":
            return
        if write.type == DEPLOYMENTS:
            if (resource.action and resource.action.lower()) in _TEMPLATE_CALLS:
                self._parse(write, label, lambda: _template_needs(write, scope_of(resource)))
        elif write.type == _STACKS and write.method == "PUT":
            unread = Need(records.UNREAD_DEPLOYMENT, scope := scope_of(resource))
            self._parse(write, label, lambda: {unread, *_template_needs(write, scope)})
        elif write.method != "POST" and may_link(write.lowered):
            kind, scope = resource.type, scope_of(resource)
            self._parse(
                write, label, lambda: list(linked_needs(kind, resource.key, write.document, scope))
            )

    def count_contents(self, deployment: Request, caller: Request, label: str | None) -> None:
        """Of a deployment that has ended. `caller` has its sender's freshest token."""
        if deployment.type == DEPLOYMENTS and deployment.method == "PUT" and deployment.resource:
            self._start(self._read_contents(deployment, deployment.resource, caller, label))

    def take(self) -> tuple[records.Use, ...]:
        """What has been counted since the last time."""
        uses, self._uses = tuple(filter(None, self._uses.values())), {}
        return uses

    async def flush_forever(self) -> None:
        while True:
            await self._clock.alarm(FLUSH_INTERVAL)
            self._flush()

    async def finish(self) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=_TIMEOUT_AT_STOP)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _flush(self) -> None:
        if uses := self.take():
            self._audit.post(records.Usage(**self._audit.stamp(), usage=uses))

    def _put(self, key: tuple[str | None, ...], use: records.Use | None, label: str | None) -> None:
        if use and label:
            use.label = label
        if len(self._uses) >= MAX_ENTRIES:
            self._flush()
        self._uses[key] = use

    def _add(self, needs: Iterable[Need], request: Request, label: str | None) -> None:
        caller = request.caller.object_id
        for need in set(needs):
            action, scope = records.IF_LISTED * need.is_guess + need.action, need.scope
            key = "need", action.lower(), scope.lower(), caller, label
            if use := self._uses.get(key):
                use.calls += 1
            else:
                self._put(key, records.Use(_short(action), _short(scope), caller), label)

    def _parse(
        self, write: Request, label: str | None, needs: Callable[[], Iterable[Need]]
    ) -> None:
        async def in_thread() -> None:
            self._add(await asyncio.to_thread(needs), write, label)

        if is_large(write):
            self._start(in_thread())
        else:
            self._add(needs(), write, label)

    def _start(self, work: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _sleep(self, seconds: float) -> None:
        await self._clock.alarm(seconds)

    async def _send_in_time(self, lookup: Request) -> Response:
        """No client waits for these reads, so they wait for room."""
        if self._lookups_left == 0:
            raise LookupFailedError("`role` reads the rest.", Response(429))
        self._lookups_left -= 1
        while not self._limits.take_room(lookup):
            await self._sleep(1)
        return await self._limits.send(lookup)

    async def _read_contents(
        self, write: Request, deployment: ResourceId, caller: Request, label: str | None
    ) -> None:
        scope, is_read = scope_of(deployment), False
        try:
            async with self._slots:
                contents = await asyncio.to_thread(contents_of, write, scope)
                if not contents.is_whole:
                    get = partial(self._look_up, caller)
                    async for need in needs_in_steps(deployment, contents, get):
                        self._add([need], caller, label)
                is_read = True
        except LookupFailedError:
            pass
        finally:
            self._add(
                [] if is_read else [Need(records.UNREAD_AT + deployment.path, scope)], caller, label
            )


def _use_of(read: Request) -> records.Use | None:
    if read.graph:
        return records.Use(
            _short(f"{records.GRAPH_USE}GET {read.graph.collection}"), "", read.caller.object_id
        )
    need = need_of("GET", read.resource) if read.resource else None
    caller = read.caller.object_id
    return records.Use(_short(need.action), _short(need.scope), caller) if need else None


def _short(text: str) -> str:
    return fields.plain(text[:300])


def _template_needs(call: Request, scope: str) -> set[Need]:
    """Azure checks these for validate and whatIf too, which list no operations afterwards."""
    contents = contents_of(call, scope)
    is_unread = call.method == "POST" and bool(
        contents.conditional or not call.get("/properties/template")
    )
    return contents.certain | ({Need(records.UNREAD_PREVIEW, scope)} if is_unread else set())


async def needs_in_steps(
    root: ResourceId, contents: Contents, get: Callable[[str], Awaitable[Response]]
) -> AsyncIterator[Need]:
    """Raises LookupFailedError unless all were read. A module has a list of its own."""
    waiting, seen = [_steps_url(root)], {root.key}
    for _ in range(_MAX_PAGES):
        page = await get(waiting.pop())
        if not (page.ok and isinstance(steps := page.get("/value"), list)):
            break
        waiting += filter(None, [page.text("/nextLink")])
        for method, target in filter(None, map(_target_of, steps)):
            linked = contents.conditional.get(target.type.lower(), ()) if method == "PUT" else ()
            for need in (need_of(method, target), *linked):
                if need:
                    yield need._replace(scope=scope_of(target))
            if method == "PUT" and target.type.lower() == DEPLOYMENTS and target.key not in seen:
                seen.add(target.key)
                waiting.append(_steps_url(target))
        if not waiting:
            return
    raise LookupFailedError("A deployment's operations could not be read.")


def _steps_url(deployment: ResourceId) -> str:
    return f"{deployment.path}/operations?api-version=2022-09-01"


def _target_of(step: object) -> tuple[str, ResourceId] | None:
    method = _METHODS.get(text_at(step, "/properties/provisioningOperation").lower())
    path = text_at(step, "/properties/targetResource/id")
    action = text_at(step, "/properties/targetResource/actionName")
    try:
        target = ResourceId.parse(path)._replace(action=action or None)
    except ResourceIdError:
        return None
    lacks_action = method == "POST" and not action
    return (method, target) if method and target.name and not lacks_action else None
