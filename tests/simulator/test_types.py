"""What the simulator makes of any type, from its data."""

import pytest

from armproxy import effects
from armproxy.protocol import catalog
from armproxy.simulate import everyday_azure
from armproxy.simulator.types.knowledge import known, particulars
from armproxy.testing import GROUP, Harness

PROVIDERS = f"{GROUP}/providers"
ACCOUNT = f"{PROVIDERS}/Microsoft.Storage/storageAccounts/data"


@pytest.fixture
def client():
    return Harness(azure=everyday_azure())


def test_all_data_loads_and_is_about_types_that_exist():
    assert [name for name in particulars() if not effects.is_known_type(name)] == []
    assert all(200 <= known(name).status_of("create") < 300 for name in catalog.type_names())


async def test_a_create_gets_the_status_that_its_clients_accept(client):
    assert (await client.send("PUT", ACCOUNT, {})).status == 202
    assert (await client.send("PUT", f"{PROVIDERS}/Microsoft.KeyVault/vaults/v", {})).status == 200
    assert (await client.send("PUT", f"{PROVIDERS}/Contoso.Widgets/widgets/w", {})).status == 201


@pytest.mark.parametrize("scope", [GROUP, GROUP.partition("/resourceGroups")[0]])
async def test_a_scope_lists_its_resources(client, scope):
    await client.send("PUT", ACCOUNT, {"location": "westus2"})
    listed = await client.send("GET", f"{scope}/resources?$filter=name eq 'data'")
    assert [one["id"] for one in listed.get("/value")] == [ACCOUNT]


async def test_a_default_gives_way_to_what_was_sent_and_a_key_stays_the_same(client):
    await client.send("PUT", ACCOUNT, {"properties": {"accessTier": "Cool"}})
    properties = (await client.send("GET", ACCOUNT)).get("/properties")
    assert (properties["accessTier"], properties["supportsHttpsTrafficOnly"]) == ("Cool", True)
    first, again = [(await client.send("POST", f"{ACCOUNT}/listKeys")).get("/keys") for _ in "12"]
    assert first == again
    assert first[0]["value"] != first[1]["value"]


async def test_only_a_child_that_cannot_be_deleted_is_there_from_the_start(client):
    assert (await client.send("GET", f"{ACCOUNT}/blobServices/default")).status == 404
    await client.send("PUT", ACCOUNT, {})
    assert (await client.send("GET", f"{ACCOUNT}/blobServices/default")).status == 200
    assert (await client.send("GET", f"{ACCOUNT}/managementPolicies/default")).status == 404
    # This one is deleted by an action.
    fabrics = "microsoft.recoveryservices/vaults/replicationfabrics"
    assert not known(f"{fabrics}/replicationprotectioncontainers").always_there


async def test_a_part_of_a_body_has_an_id_at_which_it_can_be_read_and_deleted(client):
    balancer = f"{PROVIDERS}/Microsoft.Network/loadBalancers/lb"
    made = await client.send(
        "PUT", balancer, {"properties": {"backendAddressPools": [{"name": "a"}]}}
    )
    pool = made.text("/properties/backendAddressPools/0/id")
    assert (await client.send("GET", pool)).text("/name") == "a"
    await client.send("DELETE", pool)
    assert (await client.send("GET", balancer)).get("/properties/backendAddressPools") == []


async def test_an_access_policy_is_added_to_its_vault_and_removed_again(client):
    vault = f"{PROVIDERS}/Microsoft.KeyVault/vaults/v"
    await client.send("PUT", vault, {"properties": {"accessPolicies": [{"objectId": "a"}]}})
    for action, holder, left in (("add", "b", ["a", "b"]), ("remove", "a", ["b"])):
        body = {"properties": {"accessPolicies": [{"objectId": holder}]}}
        await client.send("PUT", f"{vault}/accessPolicies/{action}", body)
        policies = (await client.send("GET", vault)).get("/properties/accessPolicies")
        assert [one["objectId"] for one in policies] == left
