"""The rule for waiting, clause by clause, with a user's rule that retries on `Busy`."""

import asyncio

import pytest

from armproxy import Response
from armproxy.engine.writes import Change, table
from armproxy.engine.writes.index import ByFamily
from armproxy.engine.writes.table import RECENT, UNSETTLED
from armproxy.testing import GRAPH, GROUP, Harness, LostError
from tests.engine.test_pipeline import BUSY, retry_when_busy
from tests.rules.faults import NETWORK, STRANGER, script

SUBNET = f"{NETWORK}/subnets/a"
TABLE = f"{GROUP}/providers/Microsoft.Network/routeTables/t"
VAULT = f"{GROUP}/providers/Microsoft.KeyVault/vaults/v"
SITE = f"{GROUP}/providers/Microsoft.Web/sites/s"
TAGS_OF_NETWORK = f"{NETWORK}/providers/Microsoft.Resources/tags/default"
GUID = "0a0a0a0a-0000-4000-8000-00000000000a"
APP = f"{GRAPH}/v1.0/applications/{GUID}"
TAGS = {"tags": {"a": "1"}}
SUBNETS = {"properties": {"subnets": []}}
ADD = ("PUT", f"{VAULT}/accessPolicies/add", {"properties": {"accessPolicies": [{}]}})
LAG = Response.of_error(404, "Busy", "It is not there yet.")


@pytest.mark.parametrize(
    ("one", "other", "overlap"),
    [
        (("PUT", SUBNET, {}), ("PUT", SUBNET.upper(), {}), True),
        (("PUT", SUBNET, {}), ("DELETE", SUBNET), True),
        (("PUT", SUBNET, {}), ("PUT", f"{SUBNET}b", {}), False),
        (("PUT", SUBNET, {}), ("PUT", NETWORK, {}), True),
        (("PUT", f"{TABLE}/routes/r", {}), ("PUT", TABLE, {}), True),
        (("PUT", f"{TABLE}/routes/r", {}), ("PATCH", TABLE, TAGS), False),
        (("PUT", SUBNET, {}), ("PATCH", NETWORK, SUBNETS), True),
        (("PUT", SUBNET, {}), ("DELETE", GROUP), True),
        (("PUT", SUBNET, {}), ("PUT", GROUP, {}), False),
        (("PUT", SUBNET, {}), ("POST", f"{NETWORK}/restart"), False),
        (("DELETE", SUBNET), ("DELETE", NETWORK), False),
        (("PATCH", NETWORK, TAGS), ("PATCH", NETWORK, {"tags": {"b": "2"}}), True),
        (("PATCH", NETWORK, TAGS), ("PATCH", NETWORK, SUBNETS), False),
        (("PATCH", NETWORK, b"not JSON"), ("PATCH", NETWORK, SUBNETS), True),
        (("PUT", NETWORK, {}), ("PATCH", TAGS_OF_NETWORK, {}), True),
        (("PUT", SUBNET, {}), ("PUT", TAGS_OF_NETWORK, {}), False),
        (("PATCH", VAULT, TAGS), ("PUT", f"{VAULT}/secrets/s", {}), False),
        (ADD, ADD, False),
        (ADD, ("PUT", VAULT, {}), True),
        (ADD, ("PUT", f"{VAULT}/accessPolicies/remove", {}), True),
        (("POST", f"{SITE}/start"), ("POST", f"{SITE}/stop"), True),
        (("PUT", SITE, {}), ("POST", f"{SITE}/config/appsettings/list"), False),
        (("PATCH", APP, {"keyCredentials": []}), ("POST", f"{APP}/addKey", {}), True),
        (("PATCH", APP, {"notes": ""}), ("POST", f"{APP}/addKey", {}), False),
        (("PATCH", APP, {"notes": ""}), ("DELETE", f"{GRAPH}/beta/directoryObjects/{GUID}"), True),
    ],
)
def test_which_writes_overlap(one, other, overlap):
    one, other = (Change(Harness().build(*call)) for call in (one, other))
    assert (one.overlaps(other), other.overlaps(one)) == (overlap, overlap)
    index = ByFamily()
    for change in (one, other):
        index.add(change, change.family)
    assert not overlap or set(index.near(one.family)) == set(index.near(other.family)) == set(index)


def test_a_write_is_compared_with_no_open_or_lost_write_to_another_resource():
    writes = table.Writes(lambda: 0)
    paths = (SUBNET, GROUP, TABLE) * 2
    made = [writes.arrive(Harness().build("PUT", path, {}), None) for path in paths]
    for write in made[3:]:
        writes.end(write, table.State.LOST)
    family = Change(Harness().build("DELETE", NETWORK)).family
    assert list(writes.open.near(family)) == made[:2]
    assert writes.lost(family) == made[3:5]


def test_the_oldest_lost_write_makes_room(monkeypatch):
    monkeypatch.setattr(table, "MAX_LOST", 2)
    writes = table.Writes(lambda: 0)
    made = [writes.arrive(Harness().build("PUT", TABLE, {}), None) for _ in range(3)]
    for write in made:
        writes.end(write, table.State.LOST)
    assert writes.lost() == made[1:]


@pytest.fixture
def proxy():
    proxy = Harness(retry_when_busy())
    for path in (NETWORK, SUBNET, SITE):
        proxy.azure.resources.put(path, {})
    return proxy


async def refused_once(proxy, *call, meanwhile=None, refusal=BUSY):
    """Whether the write is resent. If it is not, its client must get Azure's own error."""
    script(proxy, call[0], refusal)
    write = asyncio.ensure_future(proxy.send(*call))
    await proxy.clock.alarm(0.5)
    if meanwhile and asyncio.iscoroutine(result := meanwhile()):
        await result
    reply = await write
    if not reply.ok:
        assert (reply.status, reply.error.code) == (refusal.status, "Busy")
        assert "was not sent again" in reply.error.message
    return reply.ok


def lose_next_reply(proxy):
    def layer(request, below):
        proxy.azure.intercepts.remove(layer)
        raise LostError("The connection was reset.")

    proxy.azure.intercepts.append(layer)


@pytest.mark.parametrize(("status", "is_resent"), [(200, False), (400, True), (500, False)])
async def test_a_write_meanwhile_counts_unless_it_had_no_effect(proxy, status, is_resent):
    async def write():
        script(proxy, "PUT", Response.of(status, {}))
        await proxy.send("PUT", NETWORK, {})

    assert await refused_once(proxy, "PUT", SUBNET, {}, meanwhile=write) == is_resent


@pytest.mark.parametrize(
    ("who", "age", "is_resent"),
    [({}, 1, True), ({"caller": STRANGER}, 1, False), ({"caller": STRANGER}, RECENT + 1, True)],
)
async def test_an_earlier_write_counts_only_if_it_is_recent_and_anothers(
    proxy, who, age, is_resent
):
    await proxy.send("PUT", SUBNET, {}, **who)
    await proxy.clock.alarm(age)
    assert await refused_once(proxy, "PUT", SUBNET, {}) == is_resent


@pytest.mark.parametrize(("age", "is_resent"), [(UNSETTLED - 5, False), (UNSETTLED + 1, True)])
async def test_a_write_whose_outcome_is_unknown_stays_open_for_ten_minutes(proxy, age, is_resent):
    lose_next_reply(proxy)
    with pytest.raises(ConnectionError):
        await proxy.send("PATCH", SUBNET, TAGS)
    await proxy.clock.alarm(age)
    assert await refused_once(proxy, "PUT", SUBNET, {}) == is_resent


async def test_a_write_is_not_resent_once_the_table_has_forgotten_what_passed(proxy, monkeypatch):
    def write():
        return proxy.send("PUT", SITE, {})

    assert await refused_once(proxy, "PUT", SUBNET, {}, meanwhile=write)
    monkeypatch.setattr(table, "MAX_ENDED_BYTES", 0)
    assert not await refused_once(proxy, "PUT", SUBNET, {}, meanwhile=write)


@pytest.mark.parametrize(
    ("call", "stored", "is_resent"),
    [
        (("PUT", SUBNET, {}), {"properties": {"routeTable": {"id": TABLE}}}, False),
        (
            ("PUT", SUBNET, {}),
            {"etag": "2", "properties": {"ipConfigurations": [{"id": "i"}]}},
            True,
        ),
        (("PATCH", SUBNET, TAGS), {"properties": {"addressPrefix": "10.0.0.0/8"}}, True),
        (("PATCH", SUBNET, TAGS), {"tags": {"b": "2"}}, False),
        (("DELETE", SUBNET), {"tags": {"b": "2"}}, False),
        (("PUT", SUBNET, {}, {"If-Match": '"1"'}), {"tags": {"b": "2"}}, True),
        (("PUT", SUBNET, {}, {"If-Match": "*"}), {"tags": {"b": "2"}}, False),
    ],
)
async def test_a_change_from_outside_counts_in_the_writable_fields_that_it_replaces(
    proxy, call, stored, is_resent
):
    def change():
        proxy.azure.resources.put(SUBNET, stored)

    assert await refused_once(proxy, *call, meanwhile=change, refusal=LAG) == is_resent


async def test_a_put_does_not_bring_back_what_was_deleted_meanwhile(proxy):
    def delete():
        proxy.azure.resources.delete(SUBNET)

    assert not await refused_once(proxy, "PUT", SUBNET, {}, meanwhile=delete)


async def test_a_target_that_is_not_at_rest_is_not_written_late(proxy):
    proxy.azure.resources.put(SUBNET, {}, "Updating")
    assert not await refused_once(proxy, "PUT", SUBNET, {})


@pytest.mark.parametrize(("status", "is_resent"), [(403, True), (404, True), (500, False)])
async def test_the_same_denial_or_absence_twice_is_unchanged(proxy, status, is_resent):
    script(proxy, "GET", *[Response.of_error(status, "No", "No.")] * 9)
    assert await refused_once(proxy, "PUT", SUBNET, {}) == is_resent


async def test_an_add_is_resent_with_no_read(proxy):
    proxy.azure.resources.put(VAULT, {})
    assert await refused_once(proxy, *ADD)
    assert {request.method for request, _ in proxy.azure.calls} == {"PUT"}


@pytest.mark.parametrize(
    ("refusal", "names", "is_resent"), [(BUSY, "", False), (BUSY, "a", True), (LAG, "", True)]
)
async def test_after_a_busy_refusal_no_entry_is_removed(proxy, refusal, names, is_resent):
    body = {"properties": {"subnets": [{"name": name} for name in names]}}
    assert await refused_once(proxy, "PUT", NETWORK, body, refusal=refusal) == is_resent


async def test_an_action_is_not_resent_while_its_twin_may_have_run_even_with_an_etag(proxy):
    action = ("POST", f"{SITE}/restoreSnapshot", {}, {"If-Match": '"1"'})
    assert await refused_once(proxy, *action)
    script(proxy, "POST", Response.of_error(504, "GatewayTimeout", "No reply came."))
    await proxy.send(*action)
    assert not await refused_once(proxy, *action)
