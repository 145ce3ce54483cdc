"""The test kit for rule authors: the real engine in front of the simulated Azure, with no sockets.

Waits take no real time, so a test of a five-minute retry ends at once.
"""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson

from armproxy import config
from armproxy.api import Finding, Headers, Request, Response, Rule, Run, Service
from armproxy.audit.log import AuditLog
from armproxy.config.catalog import Catalog
from armproxy.engine.engine import Engine
from armproxy.errors import unknown
from armproxy.interfaces import AbandonedError, Client, LostError
from armproxy.protocol.clouds import CLOUDS, Hosts
from armproxy.simulator import OBJECT_ID, SUBSCRIPTION, Azure, SkippingClock, token_for

__all__ = [
    "GRAPH",
    "GROUP",
    "Client",
    "Harness",
    "LostError",
    "Trial",
    "default_rules",
    "load_rule",
    "try_call",
    "try_rule",
]

GROUP = f"/subscriptions/{SUBSCRIPTION}/resourceGroups/rg"
"""A resource group that exists in every harness."""
GRAPH = f"https://{CLOUDS['public'].graph[0]}"
"""The base URL of Microsoft Graph."""
_API_VERSION = "2022-09-01"

Record = dict[str, Any]


def default_rules() -> list[Rule]:
    """Every installed rule that is on by default."""
    return Catalog.installed().build({}, "defaults")


def load_rule(rule_id: str, settings_file: str | Path) -> Rule:
    """A rule as a settings file makes it: a `[[custom_rule]]`, or another with its settings."""
    rules = {rule.id: rule for rule in config.load(Path(settings_file)).rules}
    if rule_id not in rules:
        raise unknown("enabled rule", rule_id, rules, str(settings_file))
    return rules[rule_id]


class Harness:
    """A client's view of the proxy. With no rules it is the control: Azure as it is."""

    def __init__(
        self,
        *rules: Rule,
        observe: bool = False,
        require_audit: bool = False,
        run: Run | None = None,
        azure: Azure | None = None,
    ) -> None:
        self.azure = azure or Azure(SkippingClock())
        self.clock = self.azure.clock
        self.azure.resources.put(GROUP, {"location": "westus2"})
        self.records: list[Record] = []
        """The audit log, as read back from its lines."""
        self.said: list[str] = []
        """Progress lines and warnings."""
        self.disk_full = False
        self.latency = 0.0
        """Seconds that each call takes to reach Azure. Set it to make parallel calls overlap."""
        self.audit = AuditLog(_Lines(self), self.clock, self._say)
        self.engine = Engine(
            rules,
            self._send,
            self.audit,
            self.clock,
            self._say,
            run=run,
            observing=observe,
            require_audit=require_audit,
        )
        self.failures: list[BaseException] = []
        """What the rules raised, with its traceback."""
        self.engine.hooks.on_failure = self.failures.append

    @property
    def decisions(self) -> list[Record]:
        """The `decision` records so far."""
        return self.events("decision")

    def events(self, event: str) -> list[Record]:
        """The records of one event so far."""
        return [record for record in self.records if record["event"] == event]

    def build(
        self,
        method: str,
        url: str,
        body: Any = None,
        headers: Mapping[str, str] | None = None,
        caller: str = OBJECT_ID,
    ) -> Request:
        """`url` is an ARM path or a whole URL. `body` is JSON to encode, or bytes as they are."""
        host, target = CLOUDS["public"].arm, url
        if not url.startswith("/"):
            host, target = Request(method, "/").link(url) or (host, url)
        service = Hosts().service_of(host) or Service.ARM
        if service is Service.ARM and "api-version=" not in target:
            target += f"{'&' if '?' in target else '?'}api-version={_API_VERSION}"
        token = token_for(self.clock.now() + 3600, caller)
        head = Headers.of({"Host": host, "Authorization": f"Bearer {token}", **(headers or {})})
        if isinstance(body, bytes):
            return Request(method.upper(), target, host, service, headers=head, body=body)
        request = Request(method.upper(), target, host, service, headers=head)
        return request if body is None else request.with_json(body)

    async def send(
        self,
        method: str,
        url: str,
        body: Any = None,
        headers: Mapping[str, str] | None = None,
        *,
        caller: str = OBJECT_ID,
        client: Client | None = None,
    ) -> Response:
        """One call. Raises ConnectionError if the proxy closes the connection."""
        request = self.build(method, url, body, headers, caller)
        if isinstance(self.clock, SkippingClock):
            self.clock.watch_threads()
        response = await self.engine.handle(request, client or Client())
        if response is None:
            raise ConnectionError("The proxy closed the connection.")
        return response

    async def complete(
        self, method: str, url: str, body: Any = None, headers: Mapping[str, str] | None = None
    ) -> Response:
        """Send a write and poll it as a client does. The last reply has `error` if it failed."""
        response = await self.send(method, url, body, headers)
        status_url = response.headers.get("Azure-AsyncOperation")
        location = response.headers.get("Location") if response.status == 202 else ""
        while response.ok and (status_url or (location and response.status == 202)):
            await self.clock.alarm(response.retry_after or 1)
            response = await self.send("GET", status_url or location)
            if response.error or response.text("/status") == "Succeeded":
                break
        return response

    async def finish(self, exit_code: int = 0) -> list[Finding]:
        """Stop as `run` does when its command exits, and give what the rules add to the summary."""
        self.engine.run.exit_code = exit_code
        await self.engine.follower.finish(0)
        await self.engine.usage.finish()
        await self.engine.close()
        return self.engine.summary_findings()

    def _say(self, text: str, /, level: str = "info", **fields: object) -> None:
        self.said.append(text)

    async def _send(
        self,
        request: Request,
        hold: Callable[[int], bool] | None = None,
        abandoned: Callable[[], bool] | None = None,
    ) -> Response:
        if abandoned and abandoned():
            raise AbandonedError("The client left before the request was sent.")
        await (self.clock.alarm(self.latency) if self.latency else asyncio.sleep(0))
        return self.azure.handle(request)


class _Lines:
    def __init__(self, harness: Harness) -> None:
        self._harness = harness

    def write(self, line: bytes) -> None:
        if self._harness.disk_full:
            raise OSError(28, "No space left on device")
        self._harness.records += map(orjson.loads, line.splitlines())

    def close(self) -> None:
        """Nothing is open."""


@dataclass(frozen=True)
class Trial:
    """What came of one call."""

    sent: Request | None
    """What last reached Azure for the call, lookups aside. None if a rule answered or refused."""
    response: Response
    decisions: list[Record]


async def try_call(
    harness: Harness,
    method: str,
    url: str,
    body: Any = None,
    *,
    headers: Mapping[str, str] | None = None,
    existing: Any = None,
    reply: Response | None = None,
) -> Trial:
    """`try_rule` for an async test, or for several rules: the harness holds them."""
    target = harness.build(method, url).key
    known = len(harness.decisions)
    sent: list[Request] = []

    def script(request: Request, below: Callable[[Request], Response]) -> Response:
        if request.headers.get("User-Agent") != "armproxy":
            sent.append(request)
            return reply or Response.of(200, request.json)
        found = existing is not None and request.key == target
        return Response.of(200, existing) if found else below(request)

    harness.azure.intercepts.append(script)
    try:
        response = await harness.send(method, url, body, headers)
    finally:
        harness.azure.intercepts.remove(script)
    return Trial(sent[-1] if sent else None, response, harness.decisions[known:])


def try_rule(
    rule: Rule,
    method: str,
    url: str,
    body: Any = None,
    *,
    headers: Mapping[str, str] | None = None,
    existing: Any = None,
    reply: Response | None = None,
) -> Trial:
    """Pass one call through one rule. Raises AssertionError from the rule's own error.

    `existing` is what a lookup of the same URL finds, and `reply` what Azure answers to the call.
    """

    async def trial() -> Trial:
        harness = Harness(rule)
        result = await try_call(
            harness, method, url, body, headers=headers, existing=existing, reply=reply
        )
        for failure in harness.events("rule_error"):
            raise AssertionError(f"{rule.id}: {failure['error']['message']}") from harness.failures[
                0
            ]
        return result

    return asyncio.run(trial())
