import asyncio
import math

import pytest

from armproxy import Response
from armproxy.testing import GROUP, Client, Harness, LostError, default_rules
from armproxy_rules.quick_polls import QuickPolls, Settings
from tests.reports.logs import log_of, report_of
from tests.rules.faults import STRANGER, script

DEPLOYMENT = f"{GROUP}/providers/Microsoft.Resources/deployments/d"
AZURERM = {"User-Agent": "HashiCorp/go-azure-sdk terraform-provider-azurerm/4.37.0"}
EMPTY = {"properties": {"template": {"resources": []}}}
MISSING = Response.of_error(404, "NotFound", "Not yet.")


class Azurerm(Harness):
    def build(self, method, url, body=None, headers=None, *caller):
        return super().build(method, url, body, {**AZURERM, **(headers or {})}, *caller)


def slow(seconds, *rules, waits=(None, None), **options):
    proxy = Azurerm(*(rules or default_rules()), **options)
    operations = proxy.azure.operations
    operations.seconds, (operations.first_wait, operations.poll_wait) = seconds, waits
    return proxy


async def begin(proxy, deployment=DEPLOYMENT):
    reply = await proxy.send("PUT", deployment, EMPTY)
    return reply, reply.headers.get("Azure-AsyncOperation")


async def as_azurerm(proxy, deployment=DEPLOYMENT):
    """The seconds until it saw the end, and each poll's reply. It keeps the first wait."""
    began, replies = proxy.clock.now(), []
    first, monitor = await begin(proxy, deployment)
    same_token = {"Authorization": proxy.build("GET", monitor).headers.get("Authorization")}
    while not replies or replies[-1].text("/status") == "Running":
        await proxy.clock.alarm((replies or [first])[-1].retry_after or first.retry_after or 10)
        replies.append(await proxy.send("GET", monitor, headers=same_token))
    return proxy.clock.now() - began, replies


def polls(proxy):
    return [reply for call, reply in proxy.azure.calls if "/operationstatuses/" in call.key]


async def test_the_client_learns_of_the_end_at_once_and_gets_azures_last_reply_as_it_is():
    proxy = slow(3)
    seconds, replies = await as_azurerm(proxy)
    assert (seconds, replies) == (3, polls(proxy)[-1:])
    assert [(one["decision"], one["changed_headers"]) for one in proxy.decisions] == [
        ("watch", ["Retry-After"])
    ]
    assert report_of(log_of(proxy)).totals.saved_seconds == 7


@pytest.mark.parametrize(
    ("waits", "options"), [((3, 10), {}), ((10, None), {}), ((None, None), {"observe": True})]
)
async def test_every_reply_stays_as_it_is_where_azure_set_the_pace_or_in_observe_mode(
    waits, options
):
    proxy = slow(12, waits=waits, **options)
    _, replies = await as_azurerm(proxy)
    assert replies == polls(proxy)


async def test_a_retry_after_on_a_poll_ends_the_watch():
    proxy = slow(30, waits=(None, 12))
    _, replies = await as_azurerm(proxy)
    assert replies == polls(proxy)


async def test_a_setting_extends_it_to_the_rest():
    assert (await as_azurerm(slow(4, QuickPolls(Settings(always=True)), waits=(3, 10))))[0] == 4


async def test_nothing_changes_without_a_record():
    proxy = slow(3)
    proxy.disk_full = True
    assert (await as_azurerm(proxy))[0] == 10


async def test_the_pace_backs_off_within_computes_limit_and_no_poll_is_held_for_long():
    proxy, times = slow(1800), []
    proxy.azure.intercepts.append(
        lambda call, below: times.append(proxy.clock.now()) or below(call)
    )
    seconds, replies = await as_azurerm(proxy)
    assert all(count <= 45 + (time - times[0]) / 4 for count, time in enumerate(times))
    assert (seconds <= 1810, len(replies) >= 1800 / 26) == (True, True)
    assert len(times) < 1.4 * 1800 / 10


@pytest.mark.parametrize("fault", [MISSING, Response.of(500), Response.of_error(403, "No", "No.")])
@pytest.mark.parametrize("first_fault", [0, 1])
async def test_the_client_sees_no_error_from_a_poll_that_it_would_not_have_made(fault, first_fault):
    proxy = slow(6)
    script(proxy, "GET", *[Response.of(200, {"status": "Running"})] * first_fault, fault, fault)
    seconds, replies = await as_azurerm(proxy)
    assert ([reply.status for reply in replies], seconds < 10) == ([200], True)


async def test_a_lost_poll_is_not_seen_either():
    def lose_the_second(call, below):
        if len(proxy.azure.calls) == 2 and not lost:
            lost.append(call)
            raise LostError("Lost.")
        return below(call)

    proxy, lost = slow(4), []
    proxy.azure.intercepts.append(lose_the_second)
    assert ([reply.status for reply in (await as_azurerm(proxy))[1]], len(lost)) == ([200], 1)


async def test_an_error_that_lasts_reaches_the_client_when_it_would_have():
    proxy = slow(60)
    script(proxy, "GET", *[MISSING] * 100)
    seconds, replies = await as_azurerm(proxy)
    assert (seconds, replies[-1].status) == (10, 404)


async def test_a_429_stops_the_extra_polls_and_gives_the_client_its_own_pace():
    proxy = slow(100)
    throttled = Response.of_error(429, "TooManyRequests", "No.").with_header("Retry-After", "17")
    script(proxy, "GET", Response.of(200, {"status": "Running"}), throttled)
    _, replies = await as_azurerm(proxy)
    assert {(reply.status, reply.retry_after) for reply in replies[:-1]} == {(200, 10)}
    assert len(polls(proxy)) == len(replies) - 1
    assert report_of(log_of(proxy)).totals.throttled == 1


async def test_clients_share_the_polls_but_never_a_reply_to_another_token():
    alone, shared = slow(20), slow(20)
    await alone.send("GET", (await begin(alone))[1])
    _, monitor = await begin(shared)
    same = [shared.send("GET", monitor) for _ in range(5)]
    *ours, theirs = await asyncio.gather(*same, shared.send("GET", monitor, caller=STRANGER))
    assert {reply.text("/status") for reply in (*ours, theirs)} == {"Succeeded"}
    assert len(polls(shared)) <= len(polls(alone)) + 5 + 1
    assert [call.caller.object_id for call, reply in shared.azure.calls if reply is theirs] == [
        STRANGER
    ]


async def test_no_poll_is_made_for_a_client_that_has_gone():
    proxy, client = slow(60), Client()
    held = asyncio.create_task(proxy.send("GET", (await begin(proxy))[1], client=client))
    await proxy.clock.alarm(2.5)
    client.left.set_result(None)
    made = len(proxy.azure.calls)
    with pytest.raises(ConnectionError):
        await held
    await proxy.clock.alarm(50)
    assert len(proxy.azure.calls) == made


async def test_many_operations_stay_within_the_callers_bucket():
    proxy = slow(20)
    firsts = [await proxy.send("PUT", f"{DEPLOYMENT}{n}", EMPTY) for n in range(100)]
    began = proxy.clock.now()
    await asyncio.gather(
        *(proxy.send("GET", one.headers.get("Azure-AsyncOperation")) for one in firsts)
    )
    seconds = proxy.clock.now() - began
    clients_own = 100 * (1 + seconds // 10)
    assert len(polls(proxy)) <= clients_own + 5 * (seconds + 1)


async def test_a_state_that_the_proxy_does_not_know_goes_to_the_client_at_once():
    proxy = slow(60)
    _, monitor = await begin(proxy)
    script(proxy, "GET", Response.of(200, {"status": "PartiallySucceeded"}))
    began = proxy.clock.now()
    assert (await proxy.send("GET", monitor)).text("/status") == "PartiallySucceeded"
    assert proxy.clock.now() == began


async def test_a_read_of_the_resource_is_never_held():
    proxy = slow(60)
    await begin(proxy)
    began = proxy.clock.now()
    assert (await proxy.send("GET", DEPLOYMENT)) is proxy.azure.calls[-1][1]
    assert proxy.clock.now() == began


async def test_a_proxy_that_stops_answers_what_it_holds():
    proxy = slow(60)
    held = asyncio.create_task(proxy.send("GET", (await begin(proxy))[1]))
    await proxy.clock.alarm(1.5)
    stopped = proxy.clock.now()
    proxy.engine.release_polls()
    assert ((await held).text("/status"), proxy.clock.now()) == ("Running", stopped)


@pytest.mark.parametrize(("count", "seconds"), [(60, 8), (60, 29.5), (1, 59.5), (1, 139.5)])
async def test_however_many_there_are_none_is_seen_later_than_with_no_proxy(count, seconds):
    proxy = slow(seconds)

    async def client(number):
        await proxy.clock.alarm(number / 30)
        return (await as_azurerm(proxy, f"{DEPLOYMENT}{number}"))[0]

    direct, took = math.ceil(seconds / 10) * 10, await asyncio.gather(*map(client, range(count)))
    assert max(took) <= direct + 1e-3
    saved = sum(one.get("saved_ms", 0) for one in proxy.events("operation")) / 1000
    assert saved == pytest.approx(count * direct - sum(took), abs=0.1)


async def test_the_wait_that_an_extra_polls_429_asks_for_is_not_the_clients():
    proxy = slow(8)
    refusal = Response.of_error(429, "TooManyRequests", "Later.").with_header("Retry-After", "300")
    at = proxy.clock.now() + 2
    proxy.azure.intercepts.append(
        lambda request, below: refusal if proxy.clock.now() == at else below(request)
    )
    assert 8 < (await as_azurerm(proxy))[0] <= 12


async def test_a_status_that_it_does_not_know_is_polled_at_the_clients_own_pace():
    proxy = slow(600)
    proxy.azure.intercepts.append(
        lambda call, below: (
            Response.of(200, {"status": "Started"}) if call.method == "GET" else below(call)
        )
    )
    _, monitor = await begin(proxy)
    assert (await proxy.send("GET", monitor)).retry_after == 10
