import pytest

from armproxy import Headers, Request, effects
from armproxy.testing import GROUP
from tests.rules.faults import NETWORK

SUBNET = f"{NETWORK}/subnets/db"
SERVER = f"{GROUP}/providers/Microsoft.Sql/servers/s"
NOVEL = f"{GROUP}/providers/Contoso.Novel/things/t"
TABLE = {"id": f"{GROUP}/providers/Microsoft.Network/routeTables/t"}


def write(method, path, body=None, version="2022-09-01", **headers):
    request = Request(method, f"{path}?api-version={version}", headers=Headers.of(headers))
    return request if body is None else request.with_json(body)


def properties(**members):
    return {"properties": members}


@pytest.mark.parametrize(
    ("call", "after", "changed"),
    [
        (("PUT", SUBNET, {}), properties(ipConfigurations=[TABLE]) | {"etag": "2"}, []),
        (("PUT", SUBNET, {}), properties(serviceEndpointPolicies=[TABLE]), ["/properties"]),
        (("PUT", NOVEL, {}), properties(status="new"), ["/properties"]),
        (("PATCH", SUBNET, {"tags": {"a": "1"}}), properties(routeTable=TABLE), []),
        (("PATCH", SUBNET, {"tags": {"a": "1"}}), {"tags": {"etag": "2"}}, ["/tags"]),
    ],
)
def test_a_change_counts_where_the_write_replaces_a_writable_field(call, after, changed):
    assert effects.changed_fields(write(*call), {}, after) == changed


@pytest.mark.parametrize(
    ("body", "stored", "different"),
    [
        ({"location": "West US"}, {"location": "westus", "kind": "v12"}, []),
        (properties(version="12", state="Old"), properties(version="12", state="Ready"), []),
        (properties(keyId=TABLE["id"].upper()), properties(keyId=TABLE["id"]), []),
        (properties(version="11"), properties(version="12"), ["/properties/version"]),
        (properties(novel=1), properties(novel=True), ["/properties/novel"]),
        ({"tags": {"a": ""}}, {}, ["/tags/a"]),
        (
            properties(administratorLoginPassword="x"),
            properties(administratorLoginPassword="x"),
            ["/properties/administratorLoginPassword"],
        ),
    ],
)
def test_a_body_equals_what_is_stored_unless_a_value_differs_or_is_secret(body, stored, different):
    assert effects.differences(write("PUT", SERVER, body), stored) == different


STORED = {"tags": {"a": "1"}} | properties(
    subnets=[{"name": "db", **properties(routeTable=TABLE)}],
    dhcpOptions={"dnsServers": ["10.0.0.4"]},
    virtualNetworkPeerings=[{"name": "hub"}],
)


@pytest.mark.parametrize(
    ("call", "sure", "unsure"),
    [
        (("PUT", NETWORK, STORED), [], []),
        (("PUT", NETWORK, {}), ["tags/a", "subnets/db"], ["dhcpOptions/dnsServers/0"]),
        (
            ("PUT", NETWORK, {"tags": {"a": "2"}}, "2024-05-01"),
            [],
            ["subnets/db", "dhcpOptions/dnsServers/0"],
        ),
        (
            ("PATCH", NETWORK, properties(subnets=[{"name": "DB"}])),
            ["the link subnets/db/routeTable"],
            [],
        ),
        (("PATCH", NETWORK, {"tags": {"b": "1"}}), ["tags/a"], []),
        (("PATCH", NETWORK, properties(encryption={"enabled": True})), [], []),
        (("DELETE", NETWORK), [], []),
    ],
)
def test_what_a_write_removes(call, sure, unsure):
    removals = effects.removed_entries(write(*call), STORED)
    assert [str(one) for one in removals if one.is_sure] == sure
    assert [str(one) for one in removals if not one.is_sure] == unsure


def test_a_child_that_is_being_written_keeps_its_parent_from_rest():
    child = properties(provisioningState="Updating")
    assert effects.is_at_rest(properties(provisioningState="Failed", subnets=[{}]))
    assert not effects.is_at_rest(properties(provisioningState="Succeeded", subnets=[child]))
