"""Pulumi's real engine with a local backend. Its providers are Terraform's, behind a bridge."""

import json
import shlex
import textwrap
from pathlib import Path

import pytest

from armproxy import Response
from armproxy.simulator.services.graph_applications import GraphApplications
from armproxy.testing import GROUP
from tests.clients.conftest import CLIENTS, TOOLS
from tests.rules.pim.kit import ROLE, TEAM, Tenant

PYTHON = CLIENTS / "pulumi-python" / "bin" / "python"
UP = ("pulumi", "up", "--yes", "--skip-preview")
GRANT = "azure:pim/eligibleRoleAssignment:EligibleRoleAssignment"
NETWORK = "azure:network/virtualNetwork:VirtualNetwork"
PRELUDE = """
import pulumi

def resource(token, name, /, **inputs):
    return pulumi.CustomResource(token, name, inputs)
"""


@pytest.fixture
def program(clients):
    """Writes the program of a new stack."""
    bridge = Path(__file__).with_name("pulumi_bridge.py")
    for package, prefix in (("azure", "azurerm"), ("azuread", "azuread")):
        [provider] = (TOOLS / "plugins").glob(f"*/*/{prefix}/*/*/terraform-provider-*")
        command = shlex.join(map(str, (PYTHON, bridge, prefix, provider)))
        plugin = clients.write(f"bin/pulumi-resource-{package}", f"#!/bin/sh\nexec {command}\n")
        plugin.chmod(0o755)
    clients.env |= {
        "PATH": f"{clients.path / 'bin'}:{CLIENTS / 'pulumi' / 'bin'}:{clients.env['PATH']}",
        "PULUMI_BACKEND_URL": f"file://{clients.path / 'home'}",
        "PULUMI_CONFIG_PASSPHRASE": "",
        "PULUMI_PYTHON_CMD": str(PYTHON),
        "PULUMI_SKIP_UPDATE_CHECK": "true",
        "NO_PROXY": "127.0.0.1",
        "BRIDGE_TYPES": f"{GRANT} {NETWORK}",
    }
    clients.write("Pulumi.yaml", "name: shop\nruntime: python\n")
    clients.direct("pulumi", "stack", "init", "dev")
    return lambda text: clients.write("__main__.py", PRELUDE + textwrap.dedent(text))


def application(name):
    return f"""
    app = resource("azuread:index/application:Application", "app", displayName="{name}")
    resource(
        "azuread:index/applicationRedirectUris:ApplicationRedirectUris", "login",
        applicationId=app.id, type="Web", redirectUris=["https://shop.example/login"],
    )
    """


def stack_types(clients):
    export = json.loads(clients.direct("pulumi", "stack", "export").stdout)
    return [one["type"] for one in export["deployment"]["resources"]]


def test_an_update_keeps_what_a_standalone_resource_owns_and_the_summary_has_urns(clients, program):
    program(application("one"))
    created = clients.proxied(*UP).stderr
    assert "created urn:pulumi:dev::shop::azuread:index/application:Application::app" in created
    [app] = clients.azure.service(GraphApplications).documents.values()

    program(application("two"))
    said = clients.proxied(*UP).stderr
    assert app["web"]["redirectUris"] == ["https://shop.example/login"]
    assert "Application::app: displayName" in said
    assert "azuread.ApplicationRegistration" in said
    assert "azuread_application" not in said

    program(application("three"))
    clients.direct(*UP)
    assert app["web"]["redirectUris"] == []


def grant(label="team"):
    return f"""
    resource(
        "{GRANT}", "{label}", scope="{GROUP}", principalId="{TEAM}",
        roleDefinitionId="{ROLE}",
        schedule={{"expiration": {{"durationDays": 30}}}},
    )
    """


def test_a_grant_survives_a_lost_reply(clients, program):
    def lose_the_reply(request, below):
        reply = below(request)
        if reply.status == 201 and reply.text("/properties/requestType") == "AdminAssign":
            return Response.of_error(504, "GatewayTimeout", "The gateway got no response in time.")
        return reply

    tenant = Tenant(azure=clients.azure)
    clients.azure.intercepts.append(lose_the_reply)
    program(grant())
    control = clients.proxied(*UP, flags=["--mode", "observe"], check=False)
    assert "already exists" in control.stdout
    assert f"pulumi import --protect=false {GRANT} granted_1 '{GROUP}|" in control.stderr
    assert "terraform" not in control.stderr.lower()
    tenant.pim.purge()
    tenant.pim.schedules.clear()

    clients.proxied(*UP)
    assert len(tenant.pim.live) == 1
    assert GRANT in stack_types(clients)


def test_what_the_stack_lacks_is_imported_by_the_command_that_is_printed(clients, program):
    def deny_reads_of_it(request, below):
        is_there = clients.azure.resources.get(
            f"{GROUP}/providers/Microsoft.Network/virtualNetworks/hub"
        )
        if is_there and request.method == "GET" and request.key.endswith("/hub"):
            return Response.of_error(400, "Broken", "It broke.")
        return below(request)

    program(f"""
    resource(
        "{NETWORK}", "hub", name="hub", resourceGroupName="rg", location="westus2",
        addressSpace=["10.0.0.0/16"],
    )
    """)
    clients.azure.intercepts.append(deny_reads_of_it)
    said = clients.proxied(*UP, check=False).stderr
    assert "For their `pulumi import` commands, run: armproxy imports" in said
    clients.azure.intercepts.clear()

    script = clients.armproxy("imports").stdout
    assert script.startswith(f"pulumi import --protect=false {NETWORK} hub {GROUP}/")
    clients.direct("sh", "-c", f"{script.strip()} --yes --generate-code=false")
    assert NETWORK in stack_types(clients)
