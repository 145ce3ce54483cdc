"""Real clients under the role that their own run gave, and under each role that is smaller."""

import copy
import json

from armproxy.simulator.roles import Role
from armproxy.testing import GROUP
from tests.clients.conftest import AZURERM
from tests.rules.faults import IDENTITY, NETWORK

INTERFACE = f"""{AZURERM}
    resource "azurerm_network_interface" "this" {{
      name                = "nic"
      resource_group_name = "rg"
      location            = "westus2"
      ip_configuration {{
        name                          = "first"
        subnet_id                     = "{NETWORK}/subnets/web"
        private_ip_address_allocation = "Dynamic"
      }}
    }}
    """
BICEP = """
param grant bool = false
resource identity 'Microsoft.ManagedIdentity/userAssignedIdentities@2023-01-31' = if (!grant) {
  name: 'deployer'
  location: 'westus2'
}
resource lock 'Microsoft.Authorization/locks@2020-05-01' = if (grant) {
  name: 'never'
  properties: { level: 'CanNotDelete' }
}
"""


def derived_role(clients, command):
    """Also gives a function that runs the command again from the start, under some actions."""
    before = copy.deepcopy(clients.azure.resources.documents)
    clients.proxied(*command)
    made = json.loads(clients.armproxy("role").stdout)

    def works_with(actions):
        clients.azure.resources.restore(copy.deepcopy(before).values())
        (clients.path / "terraform.tfstate").unlink(missing_ok=True)
        clients.azure.role = Role(actions, made["AssignableScopes"])
        result = clients.direct(*command, check=False)
        assert result.returncode == 0 or "Authorization" in result.stderr, result.output
        return result.returncode == 0

    return made, works_with


def test_azurerm_works_under_its_role_and_under_no_smaller_one(clients):
    clients.write("main.tf", INTERFACE)
    clients.init()
    made, works_with = derived_role(clients, ("terraform", "apply", "-auto-approve"))
    actions = made["Actions"]
    assert "Microsoft.Network/virtualNetworks/subnets/join/action" in actions
    assert works_with(actions)
    spare = [one for one in actions if works_with([a for a in actions if a != one])]
    assert spare == []

    clients.write("role/main.tf", AZURERM + clients.armproxy("role", "--format=terraform").stdout)
    clients.init("role")
    clients.direct("terraform", "-chdir=role", "validate")
    clients.write("role.bicep", clients.armproxy("role", "--format=bicep").stdout)
    assert actions[0] in clients.direct("bicep", "build", "role.bicep", "--stdout").stdout


def test_az_deploys_under_its_role_which_has_what_the_template_deployed(clients):
    clients.az_login()
    clients.azure.operations.seconds = 0
    clients.write("main.bicep", BICEP)
    clients.direct("bicep", "build", "main.bicep")
    deploy = ("az", "deployment", "group", "create", "-g", "rg", "-f", "main.json")
    made, works_with = derived_role(clients, deploy)
    actions = made["Actions"]
    assert (made["AssignableScopes"], "locks" in str(actions)) == ([GROUP], False)
    assert works_with(actions)
    assert clients.azure.resources.get(IDENTITY)
    spare = [one for one in actions if works_with([a for a in actions if a != one])]
    # az does without it, but child-loss then cannot keep the identity's tags.
    assert spare == ["Microsoft.ManagedIdentity/userAssignedIdentities/read"]

    clients.azure.role = None
    clients.write("role.json", json.dumps(made))
    clients.direct("az", "role", "definition", "create", "--role-definition", "role.json")
    assert clients.azure.writes[-1].get("/properties/permissions/0/actions") == actions
