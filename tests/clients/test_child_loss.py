"""Each loss happens directly and not through the proxy, and each removal that is meant happens."""

import pytest

from armproxy.testing import GROUP
from tests.clients.conftest import AZURERM

NETWORKING = f"{GROUP}/providers/Microsoft.Network"
TABLE = f"{NETWORKING}/routeTables/t"
NETWORK = f"{NETWORKING}/virtualNetworks/hub"
APP = f"{GROUP}/providers/Microsoft.App/containerApps/shop"
HERE = {"location": "westus2"}
DOMAINS = [{"name": "shop.example", "bindingType": "Disabled"}]


@pytest.mark.parametrize("way", ["direct", "proxied"])
def test_a_second_create_with_az_keeps_routes_tags_and_subnets(clients, way):
    clients.az_login()
    resources, run = clients.azure.resources, getattr(clients, way)
    for parent in (GROUP, TABLE, NETWORK):
        resources.put(parent, HERE | {"tags": {"owner": "a"}})
    children = [f"{TABLE}/routes/out", f"{NETWORK}/subnets/db"]
    for child in children:
        resources.put(child, {})
    place = ("-g", "rg", "-l", "westus2")
    run("az", "group", "create", *place)
    run("az", "network", "route-table", "create", *place, "-n", "t")
    run("az", "network", "vnet", "create", *place, "-n", "hub", "--subnet-name", "web")
    kept = [bool(resources.get(one).get("tags")) for one in (GROUP, TABLE, NETWORK)]
    kept += [bool(resources.get(child)) for child in children]
    assert kept == [way == "proxied"] * 5
    assert resources.get(f"{NETWORK}/subnets/web")
    run("az", "group", "create", *place, "--tags", "")
    assert not resources.get(GROUP).get("tags")


def test_a_bicep_redeploy_keeps_a_domain_and_a_route_and_removes_what_it_dropped(clients):
    def deploy(run, port, tags=""):
        clients.write(
            "app.bicep",
            f"""
            param name string
            resource app 'Microsoft.App/containerApps@2024-03-01' = {{
              name: name
              location: resourceGroup().location
              {tags}
              properties: {{ configuration: {{ ingress: {{ targetPort: {port} }} }} }}
            }}
            """,
        )
        run("az", "deployment", "group", "create", "-g", "rg", "-f", "main.bicep")
        return resources.get(APP)["properties"]["configuration"]["ingress"]

    def add_by_hand(ingress):
        ingress["customDomains"] = DOMAINS
        resources.put(f"{TABLE}/routes/out", {})

    clients.az_login()
    resources = clients.azure.resources
    clients.write(
        "main.bicep",
        """
        param prefix string = 'sh'
        module app 'app.bicep' = { name: 'app', params: { name: '${prefix}op' } }
        resource table 'Microsoft.Network/routeTables@2024-05-01' = {
          name: 't'
          location: resourceGroup().location
        }
        """,
    )
    tags = "tags: { team: 'a' }"
    add_by_hand(deploy(clients.direct, 80, tags))
    ingress = deploy(clients.direct, 81, tags)
    assert (ingress, resources.get(f"{TABLE}/routes/out")) == ({"targetPort": 81}, None)

    add_by_hand(ingress)
    for port, written in ((82, tags), (83, "")):
        ingress = deploy(clients.proxied, port, written)
        assert ingress == {"targetPort": port, "customDomains": DOMAINS}
        assert resources.get(f"{TABLE}/routes/out")
        assert ("tags" in resources.get(APP)) == bool(written)


def test_azurerm_still_removes_a_rule_a_tag_and_an_association(clients):
    def apply(tags, rules, association):
        clients.write(
            "main.tf",
            AZURERM
            + f"""
            resource "azurerm_network_security_group" "g" {{
              name                = "g"
              resource_group_name = "rg"
              location            = "westus2"
              {tags}
              {rules}
            }}
            resource "azurerm_subnet_network_security_group_association" "a" {{
              count                     = {association}
              subnet_id                 = "{subnet}"
              network_security_group_id = azurerm_network_security_group.g.id
            }}
            """,
        )
        clients.init()
        clients.proxied("terraform", "apply", "-auto-approve")
        return [
            bool(resources.get(group).get("tags")),
            bool(resources.get(f"{group}/securityRules/web")),
            "networkSecurityGroup" in resources.get(subnet)["properties"],
        ]

    resources = clients.azure.resources
    group, subnet = f"{NETWORKING}/networkSecurityGroups/g", f"{NETWORK}/subnets/db"
    for resource in (NETWORK, subnet):
        resources.put(resource, HERE)
    rule = """security_rule {
      name                       = "web"
      priority                   = 100
      direction                  = "Inbound"
      access                     = "Allow"
      protocol                   = "Tcp"
      source_port_range          = "*"
      destination_port_range     = "443"
      source_address_prefix      = "*"
      destination_address_prefix = "*"
    }"""
    assert apply('tags = { a = "b" }', rule, 1) == [True] * 3
    assert apply("", "security_rule = []", 0) == [False] * 3
    assert "rewrite" not in {one["decision"] for one in clients.records("decision")}


def test_the_sdk_keeps_a_subnet_by_default_and_is_refused_by_a_setting(clients):
    for resource in (NETWORK, f"{NETWORK}/subnets/db"):
        clients.azure.resources.put(resource, {})
    retag = clients.sdk(
        f"""
        body = {{"location": "westus2", "tags": {{"a": "b"}}}}
        client.resources.begin_create_or_update_by_id(
            "{NETWORK}", api_version="2023-04-01", parameters=body
        ).result()
        """
    )
    assert 'send an empty value: "subnets": []' in clients.proxied(*retag).stderr
    clients.write("armproxy.toml", "[rules.child-loss]\nrefuse = true")
    assert "ArmproxyChildLoss" in clients.proxied(*retag, check=False).stderr
    assert clients.azure.resources.get(f"{NETWORK}/subnets/db")
    clients.direct(*retag)
    assert clients.azure.resources.get(f"{NETWORK}/subnets/db") is None
