import asyncio

import pytest

from armproxy.testing import GROUP, Harness, try_call
from armproxy_rules.guards.child_loss import ChildLoss, Settings
from tests.rules.faults import NETWORK, STRANGER, always

PROVIDERS = f"{GROUP}/providers/Microsoft"
TWO_SUBNETS = {"properties": {"subnets": [{"name": "web"}, {"name": "db"}]}}


@pytest.mark.parametrize(
    ("path", "name", "child", "named"),
    [
        (NETWORK, "subnets", {"name": "db"}, "subnets/db"),
        (
            f"{PROVIDERS}.Network/networkSecurityGroups/g",
            "securityRules",
            {"name": "r"},
            "securityRules/r",
        ),
        (f"{PROVIDERS}.Network/routeTables/t", "routes", {"name": "out"}, "routes/out"),
        (f"{PROVIDERS}.KeyVault/vaults/v", "accessPolicies", {"objectId": STRANGER}, STRANGER),
    ],
)
async def test_a_note_names_what_goes_and_the_put_is_unchanged(path, name, child, named):
    proxy, stored = Harness(ChildLoss()), {"properties": {name: [child]}}
    proxy.azure.resources.put(path, stored)
    assert ((await proxy.send("PUT", path, stored)).status, proxy.decisions) == (200, [])
    assert (await proxy.send("PUT", path, b'{"properties":  {}}')).status == 200
    assert [named in one["reason"] for one in proxy.decisions] == [True]
    assert [call.method for call, _ in proxy.azure.calls] == ["GET", "PUT"] * 2
    assert proxy.azure.writes[-1].body == b'{"properties":  {}}'


@pytest.mark.parametrize(
    "call",
    [
        ("PUT", f"{NETWORK}?api-version=2024-05-01", {"properties": {}}),
        ("PUT", f"{PROVIDERS}.Web/sites/s", {"properties": {"hostNames": []}}),
        ("PATCH", NETWORK, {"tags": {}}),
    ],
)
async def test_no_other_call_costs_a_lookup(call):
    proxy = Harness(ChildLoss())
    await proxy.send(*call)
    assert len(proxy.azure.calls) == 1


@pytest.mark.parametrize(
    ("open_write", "refuse", "is_read"),
    [
        (NETWORK, False, False),
        (f"{NETWORK}/subnets/web", False, False),
        (f"{NETWORK}2", False, True),
        (f"{NETWORK}/subnets/web", True, True),
    ],
)
async def test_no_note_is_worth_delaying_a_put_that_races_another_write(
    open_write, refuse, is_read
):
    proxy = Harness(ChildLoss(Settings(refuse)))
    for network in (NETWORK, f"{NETWORK}2"):
        proxy.azure.resources.put(network, TWO_SUBNETS)
    proxy.latency = 1
    other = asyncio.create_task(proxy.send("PATCH", open_write, {"tags": {}}))
    await proxy.clock.alarm(0.5)
    await proxy.send("PUT", NETWORK, TWO_SUBNETS)
    await other
    assert any(call.method == "GET" for call, _ in proxy.azure.calls) == is_read


async def test_a_new_parent_gets_no_note():
    assert (await try_call(Harness(ChildLoss()), "PUT", NETWORK, {})).decisions == []


async def test_a_setting_makes_it_refuse():
    trial = await try_call(
        Harness(ChildLoss(Settings(True))), "PUT", NETWORK, {}, existing=TWO_SUBNETS
    )
    assert (trial.sent, trial.response.status) == (None, 403)
    assert "subnets/web, subnets/db" in trial.response.error.message


@pytest.mark.parametrize(("refuse", "status"), [(False, 201), (True, 403)])
async def test_a_read_that_fails_stops_the_put_only_where_the_rule_refuses(refuse, status):
    proxy = Harness(ChildLoss(Settings(refuse)))
    always(proxy, "GET", 403, "AuthorizationFailed")
    assert (await proxy.send("PUT", NETWORK, {})).status == status
