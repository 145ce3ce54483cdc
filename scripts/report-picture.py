"""Makes docs/images/report.png from a real `terraform apply` against the simulator.

scripts/loopback-only.sh .venv/bin/python scripts/report-picture.py

It needs the real clients and chromium.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from armproxy import Response  # noqa: E402
from armproxy.simulator import Azure  # noqa: E402
from armproxy.simulator.server import Server  # noqa: E402
from armproxy.simulator.services.busy_parents import BusyParents  # noqa: E402
from tests.clients.conftest import AZURERM, Clients  # noqa: E402

CHROMIUM = (
    "chromium --headless --disable-gpu --disable-quic --no-first-run --disable-sync "
    "--disable-background-networking --disable-component-update --hide-scrollbars"
)
CONFIGURATION = """
resource "azurerm_resource_group" "shop" {
  name     = "shop"
  location = "westus2"
}
resource "azurerm_virtual_network" "hub" {
  name                = "hub"
  resource_group_name = azurerm_resource_group.shop.name
  location            = "westus2"
  address_space       = ["10.0.0.0/16"]
}
resource "azurerm_subnet" "tier" {
  for_each             = { web = 1, app = 2, data = 3 }
  name                 = each.key
  resource_group_name  = azurerm_resource_group.shop.name
  virtual_network_name = azurerm_virtual_network.hub.name
  address_prefixes     = ["10.0.${each.value}.0/24"]
}
resource "azurerm_user_assigned_identity" "deployer" {
  name                = "deployer"
  resource_group_name = azurerm_resource_group.shop.name
  location            = "westus2"
}
resource "azurerm_role_assignment" "reader" {
  scope              = azurerm_resource_group.shop.id
  role_definition_id = "/providers/Microsoft.Authorization/roleDefinitions/acdd72a7-3385-48ef-bd42-f606fba81ae7"
  principal_id       = azurerm_user_assigned_identity.deployer.principal_id
  depends_on         = [azurerm_subnet.tier]
}
"""  # noqa: E501
throttled = set()


def bad_day(request, below):
    if request.method == "PUT" and request.type.endswith("/roleassignments"):
        message = (
            "The client does not have authorization to perform action 'Microsoft.Authorization/"
            f"roleAssignments/write' over scope '{request.resource.scope}'."
        )
        return Response.of_error(403, "AuthorizationFailed", message)
    if request.method == "PUT" and "identities" in request.type and not throttled:
        throttled.add(request.key)
        refusal = Response.of_error(429, "SubscriptionRequestsThrottled", "Too many requests.")
        return refusal.with_header("Retry-After", "3")
    return below(request)


azure = Azure()
azure.operations.seconds, azure.service(BusyParents).enabled = 3, True
azure.intercepts.append(bad_day)
with tempfile.TemporaryDirectory() as folder, Server(azure, 0.08).in_thread() as simulator:
    clients = Clients(Path(folder), simulator, [])
    clients.write("main.tf", AZURERM + CONFIGURATION)
    clients.init()
    clients.direct("terraform", "plan", "-out=plan")
    print(clients.proxied("terraform", "apply", "plan", check=False).stderr)
    clients.armproxy("report", "-o", "report.html")
    flags = [f"--user-data-dir={folder}/profile", "--window-size=1240,1180"]
    flags += ["--no-sandbox"] if os.geteuid() == 0 else []
    flags += [f"--screenshot={ROOT / 'docs' / 'images' / 'report.png'}"]
    subprocess.run([*CHROMIUM.split(), *flags, Path(folder, "report.html").as_uri()], check=True)
