import asyncio
import random
from dataclasses import replace
from unittest.mock import Mock

import pytest

from armproxy import Response, config
from armproxy.simulator.limits import Limits
from armproxy.testing import GRAPH, GROUP, Client, Harness, default_rules
from armproxy_rules.throttling import Throttling
from tests.reports.logs import log_of, report_of
from tests.rules.faults import STRANGER, always, at_once, script

THING = f"{GROUP}/providers/A.B/things/t"
NEW = {"If-None-Match": "*"}


def throttled(seconds, code="SubscriptionRequestsThrottled", message="Slow down."):
    return Response.of_error(429, code, message).with_header("Retry-After", str(seconds))


@pytest.fixture(autouse=True)
def same_jitter():
    random.seed(1)


async def storm(proxy, method, calls=400, threads=16):
    async def thread(number):
        paths = (f"{THING}{number}-{n}" for n in range(calls // threads))
        return [
            (await proxy.send(method, path, *(({}, NEW) if method == "PUT" else ()))).status
            for path in paths
        ]

    proxy.latency, began = 0.02, proxy.clock.now()
    statuses = await asyncio.gather(*map(thread, range(threads)))
    return {status for some in statuses for status in some}, proxy.clock.now() - began


@pytest.mark.parametrize("tells_remaining", [True, False])
@pytest.mark.parametrize(("method", "status"), [("GET", 404), ("PUT", 201)])
async def test_400_calls_all_pass_with_few_refusals_in_nearly_the_least_time(
    method, status, tells_remaining
):
    proxy = Harness(*default_rules())
    limits = proxy.azure.limits = Limits(
        dict.fromkeys(("reads", "writes"), (100, 25)), tells_remaining
    )
    statuses, seconds = await storm(proxy, method)
    assert (statuses, limits.refusals <= 20, seconds <= 1.2 * 12) == ({status}, True, True), (
        limits.refusals,
        seconds,
    )
    report = report_of(log_of(proxy))
    assert (report.failures, report.totals.throttled) == ([], limits.refusals)
    assert 10 <= report.totals.throttled_seconds <= seconds


@pytest.mark.parametrize("refill", [2, 100])
async def test_it_finds_a_refill_that_is_not_the_documented_one(refill):
    proxy = Harness(Throttling())
    limits = proxy.azure.limits = Limits({"reads": (100, refill)})
    statuses, seconds = await storm(proxy, "GET")
    assert (statuses, limits.refusals <= 20, seconds <= 1.2 * 300 / refill) == (
        {404},
        True,
        True,
    ), (limits.refusals, seconds)


async def test_with_no_throttling_it_adds_no_wait_and_no_record():
    proxy = Harness(*default_rules())
    proxy.azure.limits = Limits()
    assert (await storm(proxy, "GET", calls=240))[1] == pytest.approx(15 * 0.02, abs=1e-4)
    assert proxy.records == []


async def seconds_for(proxy, *call, **options):
    began = proxy.clock.now()
    assert (await proxy.send(*call, **options)).status != 429
    return proxy.clock.now() - began


@pytest.mark.parametrize(
    ("refusal", "call", "options", "waits"),
    [
        (throttled(20), ("GET", GROUP), {}, True),
        (throttled(20), ("GET", GROUP), {"caller": STRANGER}, False),
        (throttled(20), ("PUT", THING, {}), {}, False),
        (throttled(20), ("GET", "/subscriptions/other/resourceGroups/rg"), {}, False),
        (throttled(20), ("GET", f"{GRAPH}/v1.0/groups/g"), {}, False),
        (throttled(20, "ResourceRequestsThrottled"), ("GET", THING), {}, True),
        (throttled(20, "ResourceRequestsThrottled"), ("GET", THING + "2"), {}, False),
        (throttled(20, "ResourceRequestsThrottled"), ("GET", GROUP), {}, False),
        (
            throttled(20, message="For subscription 's' and operation 'GET/X'"),
            ("GET", GROUP),
            {},
            False,
        ),
    ],
)
async def test_a_pause_holds_for_its_own_bucket_alone(refusal, call, options, waits):
    proxy = Harness(Throttling())
    script(proxy, "GET", refusal)
    first = asyncio.create_task(seconds_for(proxy, "GET", THING))
    await proxy.clock.alarm(1)
    assert await seconds_for(proxy, *call, **options) == (19 if waits else 0)
    assert await first >= 20


@pytest.mark.parametrize(
    "refusal",
    [
        throttled(5, "RetryableError", "ReferencedResourceNotProvisioned"),
        throttled(5, "429", "Cannot acquire exclusive lock to update this server farm."),
        throttled(5, "NamespaceInTransition"),
        Response.of_error(429, "QuotaExceeded", "Only 4 cores are left."),
    ],
)
async def test_another_kind_of_429_pauses_nothing(refusal):
    proxy = Harness(Throttling())
    script(proxy, "PUT", refusal)
    assert [(await at_once(proxy, "PUT", THING, {})).status for _ in range(2)] == [429, 201]


@pytest.mark.parametrize(("seconds", "agent"), [(372, "az"), (95, "azsdk-net-ResourceManager")])
async def test_a_wait_past_the_clients_time_is_left_to_the_client(seconds, agent):
    proxy = Harness(Throttling())
    script(proxy, "GET", *[throttled(seconds)] * 2)
    for _ in range(2):
        assert (
            await at_once(proxy, "GET", THING, headers={"User-Agent": agent})
        ).retry_after == seconds


async def test_it_gives_up_with_azures_own_refusal():
    proxy = Harness(Throttling())
    always(proxy, "GET", 429, "TooManyRequests")
    began = proxy.clock.now()
    assert (await proxy.send("GET", THING)).error.code == "TooManyRequests"
    assert proxy.clock.now() - began <= 120


async def test_a_throttled_write_does_not_undo_the_one_that_passed_it():
    proxy = Harness(Throttling())
    script(proxy, "PUT", throttled(5))
    older = asyncio.create_task(proxy.send("PUT", THING, {"tags": {"a": "old"}}))
    await proxy.clock.alarm(1)
    await proxy.send("PUT", THING, {"tags": {"a": "new"}}, caller=STRANGER)
    assert ((await older).status, proxy.azure.resources.get(THING)["tags"]) == (429, {"a": "new"})


async def test_a_write_whose_client_left_while_it_waited_is_never_sent_and_holds_nobody_up():
    proxy, client = Harness(Throttling()), Client()
    script(proxy, "PUT", throttled(5))
    for name in ("-left", "-last"):
        await proxy.send("GET", THING + name)
    first = asyncio.create_task(proxy.send("PUT", THING, {}))
    await proxy.clock.alarm(1)
    left = asyncio.create_task(proxy.send("PUT", THING + "-left", {}, client=client))
    last = asyncio.create_task(seconds_for(proxy, "PUT", THING + "-last", {}))
    await proxy.clock.alarm(1)
    client.left.set_result(None)
    await asyncio.gather(first, left, last, return_exceptions=True)
    assert (last.result(), proxy.azure.resources.get(THING + "-left")) == (4, None)


async def test_conditional_access_gets_through_at_one_call_a_second():
    proxy = Harness(Throttling())
    proxy.azure.limits = Limits()
    calls = (
        proxy.send("GET", f"{GRAPH}/v1.0/identity/conditionalAccess/policies/{n}")
        for n in range(10)
    )
    assert {reply.status for reply in await asyncio.gather(*calls)} == {404}
    assert proxy.azure.limits.refusals <= 12


async def test_in_observe_mode_nothing_waits():
    proxy = Harness(Throttling(), observe=True)
    script(proxy, "GET", throttled(5))
    assert [(await at_once(proxy, "GET", GROUP)).status for _ in range(2)] == [429, 200]


@pytest.mark.parametrize(
    ("refused", "call", "waits"),
    [
        (("GET", f"{THING}%s"), ("GET", f"{THING}3"), True),
        (("GET", f"{GROUP}%s/providers/A.B/things"), ("GET", THING), False),
        (("POST", f"{THING}%s/listKeys"), ("PUT", THING, {}), False),
    ],
)
async def test_a_second_refused_resource_widens_a_providers_pause_to_like_calls(
    refused, call, waits
):
    proxy, (method, path) = Harness(Throttling()), refused
    script(proxy, method, *[throttled(20, "TooManyRequests")] * 2)
    first = asyncio.gather(*(proxy.send(method, path % number) for number in (1, 2)))
    await proxy.clock.alarm(1)
    assert (await seconds_for(proxy, *call) >= 19) == waits
    await first


@pytest.mark.parametrize(("gap", "calls_between", "most"), [(30, 0, 4), (30, 30, 4), (0, 0, 30)])
async def test_two_stray_429s_do_not_throttle_all_that_follows(gap, calls_between, most):
    proxy = Harness(Throttling())
    script(proxy, "GET", throttled(1))
    await proxy.send("GET", THING)
    for _ in range(calls_between or 1):
        await proxy.clock.alarm(gap / (calls_between or 1))
        await proxy.send("GET", THING)
    script(proxy, "GET", throttled(1))
    await proxy.send("GET", THING)
    assert (await storm(proxy, "GET", calls=200, threads=10))[1] < most


async def test_a_write_whose_body_is_still_unread_is_never_held():
    proxy = Harness(Throttling())
    script(proxy, "PUT", throttled(20))
    first = asyncio.create_task(proxy.send("PUT", THING, {}))
    await proxy.clock.alarm(1)
    began, streamed = proxy.clock.now(), replace(proxy.build("PUT", THING + "2"), stream=Mock())
    await proxy.engine.handle(streamed, Client())
    assert proxy.clock.now() == began
    await first


@pytest.mark.parametrize("guard", [{"read_only": True}, {"protect": [THING]}])
async def test_a_guard_that_a_reload_brings_stops_a_write_that_was_waiting(guard):
    proxy = Harness(*default_rules())
    proxy.azure.resources.put(THING, {})
    script(proxy, "DELETE", throttled(60))
    waiting = asyncio.create_task(proxy.send("DELETE", THING))
    await proxy.clock.alarm(1)
    proxy.engine.use_rules(config.load(None, guard).rules, observing=False, require_audit=False)
    assert (await waiting).status == 403
    assert proxy.azure.resources.get(THING)
