import pytest

from armproxy import ResourceId
from armproxy.protocol.actions import linked_needs, need_of
from armproxy.testing import GROUP
from tests.rules.faults import IDENTITY, NETWORK

HOME = GROUP.partition("/resourceGroups")[0]
SITE = f"{GROUP}/providers/Microsoft.Web/sites/s"
BOARD = "/providers/Microsoft.Management/managementGroups/board"


@pytest.mark.parametrize(
    ("method", "path", "action", "scope"),
    [
        ("GET", HOME, "Resources/subscriptions/read", HOME),
        ("HEAD", GROUP.lower(), "Resources/subscriptions/resourceGroups/read", GROUP),
        ("GET", f"{HOME}/resourcegroups", "Resources/subscriptions/resourceGroups/read", HOME),
        (
            "GET",
            f"{GROUP}/resources",
            "Resources/subscriptions/resourceGroups/resources/read",
            GROUP,
        ),
        ("GET", f"{HOME}/providers", "Resources/subscriptions/providers/read", HOME),
        ("GET", f"{HOME}/providers/Microsoft.Web", "Resources/subscriptions/providers/read", HOME),
        (
            "GET",
            f"{HOME}/operationresults/x",
            "Resources/subscriptions/operationresults/read",
            HOME,
        ),
        ("POST", f"{HOME}/providers/Microsoft.Web/register", "Web/register/action", HOME),
        ("GET", f"{NETWORK}/subnets", "Network/virtualNetworks/subnets/read", GROUP),
        (
            "POST",
            f"{HOME}/providers/Microsoft.Storage/checkNameAvailability",
            "Storage/checkNameAvailability/read",
            HOME,
        ),
        ("PATCH", SITE, "Web/sites/write", GROUP),
        (
            "DELETE",
            f"{SITE}/providers/Microsoft.Authorization/locks/l",
            "Authorization/locks/delete",
            GROUP,
        ),
        ("POST", f"{SITE}/config/appsettings/list", "Web/sites/config/list/action", GROUP),
        (
            "GET",
            f"{GROUP}/deployments/d/operations",
            "Resources/deployments/operations/read",
            GROUP,
        ),
        (
            "GET",
            f"{HOME}/providers/Microsoft.Features/providers/A.B/features/f",
            "Features/providers/features/read",
            HOME,
        ),
        (
            "PUT",
            f"{BOARD}/providers/Microsoft.Authorization/policyDefinitions/p",
            "Authorization/policyDefinitions/write",
            BOARD,
        ),
    ],
)
def test_a_path_gives_its_action_and_scope(method, path, action, scope):
    assert need_of(method, ResourceId.parse(path, method))[:2] == (f"Microsoft.{action}", scope)


@pytest.mark.parametrize("path", ["/subscriptions", "/tenants", "/providers"])
def test_what_any_caller_may_list_needs_none(path):
    assert need_of("GET", ResourceId.parse(path)) is None


SUBNET = f"{NETWORK}/subnets/a"
NSG = f"{GROUP}/providers/Microsoft.Network/networkSecurityGroups/g"
BY_EXPRESSION = "[resourceId('Microsoft.Network/virtualNetworks/subnets', 'a', 'b')]"
JOIN = "Network/virtualNetworks/subnets/join"


@pytest.mark.parametrize(
    ("own", "body", "actions"),
    [
        (SITE, {"properties": {"virtualNetworkSubnetId": SUBNET}}, [JOIN]),
        (SITE, {"properties": {"x": [{"subnet": {"id": "[parameters('s')]"}}]}}, [JOIN]),
        (
            SITE,
            {"identity": {"userAssignedIdentities": {IDENTITY: {}}}},
            ["ManagedIdentity/userAssignedIdentities/assign"],
        ),
        (SITE, {"identity": {"userAssignedIdentities": {IDENTITY: None}}}, []),
        (
            SITE,
            {"properties": {"networkAcls": {"virtualNetworkRules": [{"id": SUBNET}]}}},
            [JOIN + "ViaServiceEndpoint"],
        ),
        (SITE, {"tags": {"subnet": SUBNET}}, []),
        (SITE, {"properties": {"value": SUBNET, "scopes": [NSG]}}, []),
        (f"{SITE}/config/appsettings", {"properties": {"subnetId": SUBNET}}, []),
        (
            SITE,
            {"properties": {"pools": [{"vnetSubnetID": BY_EXPRESSION}]}},
            [JOIN],
        ),
        (
            SUBNET,
            {"id": SUBNET, "properties": {"networkSecurityGroup": {"id": NSG}}},
            ["Network/networkSecurityGroups/join"],
        ),
        (NSG, {"properties": {"subnets": [{"id": SUBNET}]}}, []),
        (NETWORK, {"properties": {"subnets": [{"id": SUBNET}]}}, []),
        (
            f"{NETWORK}2/virtualNetworkPeerings/p",
            {"properties": {"remoteVirtualNetwork": {"id": NETWORK}}},
            ["Network/virtualNetworks/peer"],
        ),
        (
            f"{SITE}/providers/Microsoft.Insights/diagnosticSettings/d",
            {"properties": {"workspaceId": f"{GROUP}/providers/A.B/c/d"}},
            ["OperationalInsights/workspaces/sharedKeys"],
        ),
        (
            f"{GROUP}/providers/Microsoft.Network/privateEndpoints/e",
            {
                "properties": {
                    "privateLinkServiceConnections": [
                        {"properties": {"privateLinkServiceId": SITE}}
                    ]
                }
            },
            ["Web/sites/privateEndpointConnectionsApproval"],
        ),
    ],
)
def test_a_body_needs_actions_on_what_it_links_to(own, body, actions):
    resource = ResourceId.parse(own)
    needs = linked_needs(resource.type, resource.key, body, GROUP)
    assert [need[:2] for need in needs] == [
        (f"Microsoft.{action}/action", GROUP) for action in actions
    ]
