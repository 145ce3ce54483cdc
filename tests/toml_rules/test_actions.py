import asyncio

import pytest

from armproxy import Response
from armproxy.testing import GROUP, Harness, try_rule

FARM = f"{GROUP}/providers/Contoso.Farms/farms/one"
NETWORK = f"{GROUP}/providers/Microsoft.Network/virtualNetworks/hub"
BUSY = Response.of_error(409, "Busy", "Another write is running.")


def one_write_at_a_time(proxy, error=None):
    """Every write is a 10 s operation, and one that overlaps another is refused."""
    running = []

    def farm(request, below):
        if not request.is_write:
            return below(request)
        proxy.azure.operations.advance()
        if running:
            return BUSY
        running.append(request)
        headers = proxy.azure.operations.start(
            request, lambda: running.clear() or error, seconds=10
        )
        return Response.of(201, {}, headers)

    proxy.azure.intercepts.append(farm)
    return proxy


async def write_three_fields(proxy):
    writes = (proxy.complete("PUT", f"{FARM}/fields/{name}", {}) for name in "abc")
    return [reply.ok for reply in await asyncio.gather(*writes)]


async def test_with_no_rule_parallel_writes_collide():
    assert await write_three_fields(one_write_at_a_time(Harness())) == [True, False, False]


@pytest.mark.parametrize(
    ("match", "action", "decision"),
    [("", "queue_by_parent = true", "queue"), ('error_code = "Busy"', "retry = true", "retry")],
)
async def test_a_queue_or_a_retry_gets_them_all_through(custom, match, action, decision):
    proxy = one_write_at_a_time(Harness(custom(match, action)))
    assert await write_three_fields(proxy) == [True] * 3
    assert {record["decision"] for record in proxy.decisions} == {decision}


async def second_write_waits(rule, first, second, body, headers=None):
    proxy = one_write_at_a_time(Harness(rule))
    await proxy.send("PUT", first, {})
    await proxy.send("PUT", second, body, headers)
    return any(record["decision"] == "queue" for record in proxy.decisions)


async def test_writes_under_other_parents_do_not_wait(custom):
    rule = custom("", "queue_by_parent = true")
    assert not await second_write_waits(rule, f"{FARM}/fields/a", f"{FARM}2/fields/a", {})


async def test_a_queue_on_an_ancestor_holds_all_below_it(custom):
    rule = custom("", 'queue_by_parent = { type = "contoso.farms/FARMS" }')
    assert await second_write_waits(rule, f"{FARM}/fields/a/rows/1", f"{FARM}/barns/b", {})


@pytest.mark.parametrize(("headers", "waits"), [(None, False), ({"If-Match": 'W/"1"'}, True)])
async def test_a_whole_collection_waits_only_with_if_match(custom, headers, waits):
    rule = custom("", 'queue_by_parent = { type = "Contoso.Farms/farms" }')
    body = {"properties": {"fields": [{"name": "old"}]}}
    assert await second_write_waits(rule, f"{FARM}/fields/new", FARM, body, headers) is waits


@pytest.mark.parametrize(
    ("method", "url", "body", "headers", "resent"),
    [
        ("PUT", NETWORK, {"properties": {"subnets": [{"name": "a"}]}}, None, True),
        ("PUT", NETWORK, {"properties": {"subnets": [{"name": "b"}]}}, None, False),
        ("PUT", NETWORK, {"location": "westus2"}, None, False),
        ("PUT", NETWORK, {}, {"If-Match": "*"}, False),
        ("PUT", NETWORK, {}, {"If-Match": '"*"'}, False),
        ("PUT", NETWORK, {}, {"If-Match": 'W/"1"'}, True),
        ("PUT", NETWORK, {}, {"If-None-Match": "*"}, True),
        ("PATCH", NETWORK, {"tags": {}}, None, True),
        ("PATCH", NETWORK, {"properties": {"subnets": None}}, None, False),
        ("PUT", FARM, {"properties": {}}, None, False),
        ("PUT", FARM, b"unreadable", None, False),
        ("DELETE", NETWORK, None, None, True),
    ],
)
def test_a_write_that_removes_an_entry_is_resent_only_with_if_match(
    custom, method, url, body, headers, resent
):
    rule = custom('error_code = "Busy"', "retry = { budget = 2 }")
    stored = {"properties": {"subnets": [{"name": "a"}]}}
    trial = try_rule(rule, method, url, body, headers=headers, reply=BUSY, existing=stored)
    assert (trial.decisions[0]["decision"] == "retry") is resent
    assert ("would remove an entry" in trial.response.error.message) is not resent


def test_another_code_with_the_same_status_is_not_resent(custom):
    rule = custom('status = 409, error_code = "Locked"', "retry = true")
    assert not try_rule(rule, "PUT", FARM, {}, reply=BUSY).decisions


def test_a_retry_ends_within_its_budget_with_azures_error_and_the_note(custom):
    actions = 'retry = { budget = 25, after = 10 }\nnote = "Ask the farmer."'
    trial = try_rule(custom('method = "GET", status = 409', actions), "GET", FARM, reply=BUSY)
    assert [record["decision"] for record in trial.decisions].count("retry") == 2
    assert trial.response.error.code == "Busy"
    assert trial.response.error.message.endswith("Ask the farmer.")


async def test_a_failed_operation_gets_the_note_and_is_not_tried_again(custom):
    rule = custom('error_code = "Drought"', 'retry = true\nnote = "Wait for rain."')
    proxy = one_write_at_a_time(Harness(rule), {"code": "Drought", "message": "Too dry."})
    reply = await proxy.complete("PUT", FARM, {})
    assert reply.error.message == "Too dry. armproxy (mine): Wait for rain."
    assert [record["decision"] for record in proxy.decisions] == ["note"]


def test_refuse_answers_400_and_sends_nothing(custom):
    trial = try_rule(custom('method = "DELETE"', 'refuse = "Not farms."'), "DELETE", FARM)
    assert (trial.sent, trial.response.status) == (None, 400)
    assert trial.response.error.message == "armproxy (mine): Not farms."


def test_refuse_on_an_error_stops_the_clients_retries_and_keeps_azures_words(custom):
    rule = custom("status = 503", 'refuse = "The farm is closed."')
    trial = try_rule(rule, "PUT", FARM, {}, reply=Response.of_error(503, "Down", "It is winter."))
    assert trial.response.status == 400
    assert "Azure answered 503. It is winter." in trial.response.error.message
