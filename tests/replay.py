"""`python -m tests.replay FILE` plays recordings of live tenants through the default rules.

A recording has only what its client sent. So a lookup finds what the recording last showed of that
resource, and a resend gets the same error again unless the recording shows it cured.
"""

import asyncio
import gzip
import sys
from collections import Counter, defaultdict
from dataclasses import dataclass

import orjson

from armproxy import Response, effects
from armproxy.simulator import Azure
from armproxy.testing import Client, Harness, default_rules
from tests.differential.virtual_time import Clock, Loop

MAX_LOOKUPS_FOR_100_CALLS = 15
_AGENTS = {"cli": "AZURECLI/2.80.0", "ext": "AZURECLI/2.80.0", "aso": "aso-controller/v2"}
_ABSENT = Response.of_error(404, "ResourceNotFound", "The recording does not show it.")
_SECONDS_BETWEEN_CALLS = 1


@dataclass
class Call:
    recorded: dict
    request: object
    reply: Response
    is_needless: bool = False
    """It is the client's own repeat of a call that the proxy has cured."""

    def repeats(self, other):
        mine, theirs = self.request, other.request
        return (mine.method, mine.key, mine.body) == (theirs.method, theirs.key, theirs.body)


class Replay:
    def __init__(self, scenario, tally):
        self.name, self.tally, self.faults = scenario["source"]["path"], tally, []
        self.proxy = Harness(*default_rules(), azure=Azure(Clock()))
        self.proxy.azure.intercepts.append(self._azure)
        self.agent = _AGENTS[scenario["source"]["set"]]
        self.to_come = [self._call(recorded) for recorded in scenario["calls"]]
        self.shown, self.current, self.replies = {}, None, []

    def _call(self, recorded):
        headers = {"User-Agent": self.agent, **recorded.get("qh", {})}
        body = recorded.get("q", "").encode()
        request = self.proxy.build(recorded["m"], recorded["u"], body, headers)
        return Call(recorded, request, _reply(recorded))

    async def run(self):
        while self.to_come:
            call = self.to_come.pop(0)
            if not call.is_needless:
                await self._play(call)
        self.faults += [str(error["error"]) for error in self.proxy.events("rule_error")]
        await self.proxy.engine.close()

    async def _play(self, call):
        proxy, request, known = self.proxy, call.request, len(self.proxy.decisions)
        self.current, self.replies, began = call, [], proxy.clock.now()
        fresh_token = proxy.build("GET", "/").headers.get("Authorization")
        reply = await proxy.engine.handle(
            request.with_header("Authorization", fresh_token), Client()
        )
        waited, decisions = proxy.clock.now() - began, proxy.decisions[known:]
        self.tally["calls"] += 1
        for fault in self._faults_of(call, reply, waited, decisions):
            self.faults.append(f"call {call.recorded['n']}, {request.method}: {fault}")
        if call.recorded.get("transient"):
            self.tally["transient"] += 1
            self.tally["cured"] += reply.ok
        self._remember(request, self.replies[-1] if self.replies else reply)
        await proxy.clock.alarm(_SECONDS_BETWEEN_CALLS)

    def _faults_of(self, call, reply, waited, decisions):
        if call.reply.ok and not reply.ok:
            yield "it succeeded in the recording, and is refused"
        if call.request.is_write and call.reply.ok and not self.replies:
            yield "it succeeded in the recording, and is not sent"
        if call.request.is_write and sum(one.ok for one in self.replies) > 1:
            yield "it is accepted twice"
        is_answered = any(one["decision"] == "answer" for one in decisions)
        if reply.ok and is_answered and not call.reply.ok:
            self.tally["errors answered with success"] += 1
            if effects.differences(call.request, self.shown.get(call.request.key, _ABSENT).json):
                yield "its error is answered with a success that the recording does not show"
        is_lasting = not (call.reply.ok or call.recorded.get("transient"))
        if is_lasting and waited > 0 and not _asks_for_another_try(call.reply):
            yield f"its lasting {call.reply.status} is held for {waited:.0f} s"
        for decision in decisions:
            if decision["decision"] == "rewrite":
                self.tally[f"rewrites by {decision['rule']}"] += 1
                if not _may_rewrite(decision["rule"], call.request):
                    yield f"{decision['rule']} rewrites it"

    def _remember(self, request, reply):
        if request.method == "DELETE" and reply.ok:
            self.shown[request.key] = _ABSENT
        elif request.method == "GET" and reply.status in (200, 404):
            self.shown[request.key] = reply
        elif request.method in ("PUT", "PATCH") and reply.ok and reply.json:
            self.shown[request.key] = reply.with_status(200)

    def _azure(self, request, below):
        is_good_read = self.current.reply.ok and not self.current.request.is_write
        if is_good_read and request.key == self.current.request.key:
            return self.current.reply  # The proxy can repeat a poll for its client.
        if request.headers.get("User-Agent") == "armproxy":
            self.tally["lookups"] += 1
            return self._looked_up(request)
        self.replies.append(self._cure() if self.replies else self.current.reply)
        return self.replies[-1]

    def _looked_up(self, request):
        shown = self.shown.get(request.key)
        if shown and shown.ok and effects.is_at_rest(shown.json) and "status" not in shown.json:
            return shown
        # An operation goes on as the recording's next read of it shows.
        reads = (one for one in self.to_come if one.request.method == "GET")
        ahead = (one.reply for one in reads if one.request.key == request.key)
        is_running = shown.ok if shown else "operation" in request.key
        return [shown or _ABSENT, *(ahead if is_running else ())][-1]

    def _cure(self):
        call = self.current
        repeats = [one for one in self.to_come if one.repeats(call)]
        successes = [index for index, one in enumerate(repeats) if one.reply.ok]
        if not (call.recorded.get("transient") and successes):
            return call.reply
        for repeat in repeats[: successes[0] + 1]:
            repeat.is_needless = True
            self.tally.update(["transient", "cured"] * bool(repeat.recorded.get("transient")))
        return repeats[successes[0]].reply


def _reply(recorded):
    reply = Response(recorded["s"], body=recorded.get("b", "").encode())
    for name, value in recorded.get("h", {}).items():
        reply = reply.with_header(name, value)
    return reply


def _asks_for_another_try(reply):
    """Such an error is not lasting, although its recording ends before it is cured."""
    return reply.status == 429 or b"in progress" in reply.lowered


def _may_rewrite(rule, request):
    is_create = request.headers.get("CommandName").endswith("create")
    return rule == "identity-echo" or (rule == "child-loss" and is_create)


async def main(path):
    tally, faults = Counter(), defaultdict(list)
    with gzip.open(path) as lines:
        for scenario in map(orjson.loads, lines):
            if "calls" in scenario:
                replay = Replay(scenario, tally)
                await replay.run()
                faults[replay.name] += replay.faults
    for name, found in faults.items():
        print(*(f"{name}: {fault}\n" for fault in found), sep="", end="")
    count, lookups = sum(map(len, faults.values())), 100 * tally["lookups"] / tally["calls"]
    print(f"{tally['calls']} calls gave {count} faults, with {lookups:.1f} lookups for 100 calls.")
    print(f"{tally['cured']} of {tally['transient']} transient errors were cured.")
    print(
        *(f"There were {n} {what}.\n" for what, n in tally.items() if " " in what), sep="", end=""
    )
    return bool(count) or lookups > MAX_LOOKUPS_FOR_100_CALLS


if __name__ == "__main__":
    with asyncio.Runner(loop_factory=Loop) as runner:
        sys.exit(runner.run(main(sys.argv[1])))
