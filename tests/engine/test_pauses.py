"""A pause of the whole process, as for garbage collection or at a CPU limit, delays all alike."""

import asyncio
import math

import pytest

from armproxy import Response
from armproxy.simulator import Azure, SkippingClock
from armproxy.testing import Client, Harness
from tests.engine.test_pipeline import R, busy, rule, setter

SHORT, LONG = 0.3, 3


class Clock(SkippingClock):
    """What reaches a socket during a pause is seen only when the loop next turns."""

    pause = 0

    def monotonic(self):
        now = super().monotonic()
        self.advance(self.pause)
        self.pause = 0
        return now

    async def catch_up(self):
        await self.alarm(0.005)


def paused_at_first_call(seconds, *rules, **options):
    proxy = Harness(*rules, azure=Azure(Clock()), **options)
    proxy.seen = busy(proxy, math.inf, Response.of(200, {}))
    proxy.clock.pause = seconds
    return proxy


async def two_writes(proxy, method):
    replies = await asyncio.gather(*(proxy.send(method, R, {"n": n}) for n in range(2)))
    return [reply.status for reply in replies], [body["n"] for _, body in proxy.seen]


@pytest.mark.parametrize("method", ["PUT", "PATCH", "POST"])
@pytest.mark.parametrize("require_audit", [False, True])
@pytest.mark.parametrize(
    "rules",
    [[], [rule(request=lambda _: None)], [rule(request=setter("a"))]],
    ids=["no rule", "a rule that reads", "a rule that rewrites"],
)
async def test_a_short_pause_neither_refuses_nor_reorders_writes(rules, require_audit, method):
    proxy = paused_at_first_call(SHORT, *rules, require_audit=require_audit)
    assert await two_writes(proxy, method) == ([200, 200], [0, 1])


async def test_a_short_pause_does_not_refuse_the_write_of_a_client_that_read_meanwhile():
    proxy = paused_at_first_call(SHORT)
    await asyncio.gather(proxy.send("PUT", R, {"n": 0}), proxy.send("GET", R, caller="other"))
    assert (await proxy.send("PUT", R, {"n": 1}, caller="other")).status == 200


async def test_a_write_that_a_rule_delays_leaves_ahead_of_one_that_overlaps_it():
    async def wait_with_first(request):
        if request.json["n"] == 0:
            await proxy.clock.alarm(SHORT)

    proxy = paused_at_first_call(0, rule(request=wait_with_first))
    assert await two_writes(proxy, "PUT") == ([200, 200], [0, 1])
    assert proxy.seen[1][0] - proxy.seen[0][0] < SHORT / 10
    assert "cut short" in proxy.decisions[0]["reason"]


async def test_after_a_long_pause_nothing_is_sent_for_a_client_that_left_in_it():
    proxy, client = paused_at_first_call(LONG), Client()
    asyncio.get_running_loop().call_soon(client.left.set_result, None)
    with pytest.raises(ConnectionError):
        await proxy.send("PUT", R, {}, client=client)
    assert proxy.seen == []
