import pytest

from armproxy import ResourceId
from armproxy.stacks import StateError
from armproxy.stacks.import_ids import import_id, resource_key, type_at
from armproxy.stacks.inventory import parse_inventory
from armproxy.testing import GROUP
from tests.rules.faults import NETWORK, STRANGER
from tests.stacks.documents import SECRET, create, plan, state

SUBNET = f"{NETWORK}/subnets/web"
SITE = f"{GROUP}/providers/Microsoft.Web/sites/shop"
STATE = state(
    ("azurerm_resource_group", "g", GROUP),
    ("azurerm_subnet_route_table_association", "a", SUBNET),
    ("azurerm_subnet", "s", SUBNET, {"module": "module.net[0]", "index_key": 'w"${x}'}),
    ("azurerm_virtual_network", "seen", NETWORK, {"mode": "data"}),
    ("azurerm_linux_web_app", "shop", SITE, {"index_key": 2}),
    ("azuread_application", "app", f"/applications/{STRANGER}"),
    ("random_password", "p", SECRET),
)


@pytest.mark.parametrize(
    ("method", "path", "address"),
    [
        ("PUT", SUBNET.upper(), 'module.net[0].azurerm_subnet.s["w\\"$${x}"]'),
        ("PUT", f"/{GROUP}/", "azurerm_resource_group.g"),
        ("PUT", f"{SITE}/config/web", "azurerm_linux_web_app.shop[2]"),
        ("POST", f"{SITE}/restart", "azurerm_linux_web_app.shop[2]"),
        ("PATCH", f"/beta/applications/{STRANGER}", "azuread_application.app"),
        ("PUT", NETWORK, None),
        ("PUT", f"{SITE}/providers/Microsoft.Authorization/locks/l", None),
        ("PUT", "/not/an/id", None),
    ],
)
def test_a_path_is_joined_with_its_address(method, path, address):
    assert parse_inventory(STATE).address_of(method, path) == address
    assert address is None or type_at(address)


def test_no_value_is_kept():
    kept = parse_inventory(STATE), parse_inventory(plan(create("azurerm_a.b", name="c")))
    assert SECRET not in repr([(one, [p.values for p in one.planned]) for one in kept])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_state_as_windows_saves_it_reads_the_same(encoding):
    assert parse_inventory(STATE.decode().encode(encoding)) == parse_inventory(STATE)


@pytest.mark.parametrize("data", [b"", b"{", b"[]", b"{}", b'{"version": 4, "resources": [1]}'])
def test_anything_else_is_an_error(data):
    with pytest.raises(StateError):
        parse_inventory(data)


IN_GROUP = {"resource_group_name": "rg"}
SAME_NAME = [
    create(f"azurerm_{kind}.it", name="shop", **IN_GROUP)
    for kind in ("service_plan", "linux_web_app", "container_app", "lb", "public_ip", "key_vault")
]
SUBNETS = [
    create(f"azurerm_subnet.{net}", name="web", virtual_network_name=net, **IN_GROUP)
    for net in ("spoke", "hub")
]
ASSIGNMENT = f"{GROUP}/providers/Microsoft.Authorization/roleAssignments/{STRANGER}"
GRANT = create("azurerm_role_assignment.a", name=None, scope=GROUP)


@pytest.mark.parametrize(
    ("path", "changes", "address"),
    [
        (SITE, SAME_NAME, "azurerm_linux_web_app.it"),
        (f"{GROUP}/providers/Microsoft.Web/serverFarms/SHOP", SAME_NAME, "azurerm_service_plan.it"),
        (f"{GROUP}/providers/Microsoft.Network/loadBalancers/shop", SAME_NAME, "azurerm_lb.it"),
        (f"{GROUP}/providers/Microsoft.KeyVault/vaults/shop", SAME_NAME, "azurerm_key_vault.it"),
        (f"{GROUP}/providers/A.B/unheardOf/shop", SAME_NAME, None),
        (SITE.replace("/rg/", "/other/"), SAME_NAME, None),
        (SITE + "2", SAME_NAME, None),
        (SUBNET, SUBNETS, "azurerm_subnet.hub"),
        (SUBNET, SUBNETS[:1], None),
        (
            SUBNET,
            [create("azurerm_subnet.s", name="web", virtual_network_name="spoke", x_id=None)],
            None,
        ),
        (
            SUBNET,
            [create("azurerm_subnet.s", name="web", virtual_network_name=None)],
            "azurerm_subnet.s",
        ),
        (GROUP, [create("azurerm_virtual_network.n", name="rg", **IN_GROUP)], None),
        (f"{GROUP}/providers/Microsoft.Network/networkSecurityGroups/shop", SAME_NAME, None),
        (GROUP, [create("azurerm_resource_group.g", name="rg")], "azurerm_resource_group.g"),
        (ASSIGNMENT, [GRANT], "azurerm_role_assignment.a"),
        (ASSIGNMENT, [GRANT, GRANT | {"address": "azurerm_role_assignment.b"}], None),
        (ASSIGNMENT, [create("azurerm_role_assignment.a", name=None, scope=SITE)], None),
        (SITE, [create("azurerm_storage_account.s", name=None, **IN_GROUP)], None),
        (
            SITE,
            [
                create(
                    "azapi_resource.z", name="shop", type="Microsoft.Web/sites@1", parent_id=GROUP
                )
            ],
            "azapi_resource.z",
        ),
        (SITE, [create("azapi_resource.z", name="shop", type="A.B/c@1", parent_id=GROUP)], None),
    ],
)
def test_a_create_is_found_in_the_plan_or_not_guessed(path, changes, address):
    resource = ResourceId.parse(path)
    found = parse_inventory(plan(*changes)).planned_addresses([resource], ())
    assert found.get(resource.key) == address


def test_one_address_is_not_given_to_two_resources():
    resources = [ResourceId.parse(ASSIGNMENT + end) for end in "12"]
    assert parse_inventory(plan(GRANT)).planned_addresses(resources, ()) == {}


ROLE = f"providers/Microsoft.Authorization/roleDefinitions/{STRANGER}"


@pytest.mark.parametrize(
    ("kind", "path", "expected"),
    [
        ("azurerm_resource_group", GROUP.lower(), GROUP),
        ("azurerm_role_assignment", f"/{ASSIGNMENT}", ASSIGNMENT),
        ("azapi_resource", SITE, f"{SITE}?api-version=2024-01-01"),
        (
            "azurerm_monitor_diagnostic_setting",
            f"{SITE}/providers/Microsoft.Insights/diagnosticSettings/to%20logs",
            f"{SITE}|to logs",
        ),
        ("azurerm_role_definition", f"{GROUP}/{ROLE}", f"{GROUP[:51]}/{ROLE}|{GROUP}"),
    ],
)
def test_an_id_has_the_providers_form_and_leads_back_to_its_resource(kind, path, expected):
    resource = ResourceId.parse(path)
    assert import_id(kind, resource, "2024-01-01") == expected
    assert resource_key(kind, expected) == resource.key


@pytest.mark.parametrize(
    "address", ["a.b\n}", 'a.b["${file("x")}"]', "a.b[var.x]", "a", "a.b # c", 'a.b["x"] }']
)
def test_only_an_address_can_stand_in_a_block(address):
    assert type_at(address) is None


API = f"{GROUP}/providers/Microsoft.ApiManagement/service/s/apis/a"
RULE_LINK = f"{SITE}/providers/Microsoft.Insights/dataCollectionRuleAssociations/d"
PLANS = f"{GROUP}/providers/Microsoft.Web"


@pytest.mark.parametrize(
    ("kind", "path", "expected"),
    [
        ("api_management_api_policy", f"{API}/policies/policy", API),
        (
            "active_directory_domain_service",
            f"{GROUP}/providers/Microsoft.AAD/domainServices/d",
            None,
        ),
        ("monitor_data_collection_rule_association", RULE_LINK, RULE_LINK),
        ("network_interface_security_group_association", NETWORK, None),
        ("service_plan", f"{PLANS}/serverfarms/p", f"{PLANS}/serverFarms/p"),
        ("service_plan", SITE, None),
        ("of_a_later_version", SITE, None),
    ],
)
def test_an_id_is_given_only_in_a_form_that_the_providers_examples_show(kind, path, expected):
    assert import_id(f"azurerm_{kind}", ResourceId.parse(path), None) == expected


def test_a_type_with_an_unusual_name_gets_its_address():
    job = ResourceId.parse(f"{GROUP}/providers/Microsoft.DataProtection/backupVaults/v")
    changes = (
        create("azurerm_data_protection_backup_vault.a", name="v"),
        create("azurerm_key_vault.b", name="v"),
    )
    found = parse_inventory(plan(*changes)).planned_addresses([job], ())
    assert found == {job.key: "azurerm_data_protection_backup_vault.a"}
