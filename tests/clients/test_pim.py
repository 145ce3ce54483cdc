import re
import textwrap

import pytest

from armproxy import Response
from armproxy.simulator.services.role_definitions import READER, role_id
from tests.clients.conftest import AZURERM
from tests.rules.pim.kit import GROUP, MANAGEMENT_GROUP, ROLE, TEAM, Tenant

APPLY = ("terraform", "apply", "-auto-approve")
PLAN = ("terraform", "plan", "-detailed-exitcode")


@pytest.fixture
def tenant(clients):
    """The test's own way into the same Azure."""
    return Tenant(azure=clients.azure)


def grant(kind="eligible", label="team", role=ROLE, more=""):
    return f"""
    resource "azurerm_pim_{kind}_role_assignment" "{label}" {{
      scope              = "{GROUP}"
      role_definition_id = "{role}"
      principal_id       = "{TEAM}"
      schedule {{
        expiration {{ duration_days = 30 }}
      }}
      {more}
    }}
    """


def start(clients, *grants):
    clients.write("main.tf", AZURERM + "".join(grants))
    clients.init()


def test_both_kinds_survive_a_lost_reply_then_plan_clean_and_destroy(clients, tenant):
    def lose_the_reply(request, below):
        reply = below(request)
        if reply.status == 201 and reply.text("/properties/requestType") == "AdminAssign":
            return Response.of_error(504, "GatewayTimeout", "The gateway got no response in time.")
        return reply

    clients.azure.intercepts.append(lose_the_reply)
    start(clients, grant("eligible"), grant("active"))
    control = clients.direct(*APPLY, check=False)
    assert (control.returncode, control.stderr.count("Error: ")) == (1, 2)
    assert "already exists" in control.stderr
    assert len(tenant.pim.live) == 2
    tenant.pim.purge()
    tenant.pim.schedules.clear()

    clients.proxied(*APPLY)
    assert len(tenant.pim.requests) == len(tenant.pim.live) == 2
    answers = [r for r in clients.records("decision") if r["rule"] == "pim-duplicate"]
    assert [(r["azure_status"], r["status"]) for r in answers] == [(409, 201)] * 2
    assert "No changes" in clients.proxied(*PLAN).stdout
    clients.proxied("terraform", "destroy", "-auto-approve")
    assert tenant.pim.live == []


def test_a_grant_under_another_name_is_adopted_only_on_request(clients, tenant):
    def lag_for_the_check_before_a_create(request, below):
        is_listing = (
            request.key.endswith("schedules") and request.headers.get("User-Agent") != "armproxy"
        )
        if is_listing and len(clients.azure.writes) == writes:
            return Response.of(200, {"value": []})
        return below(request)

    tenant.elsewhere()
    clients.azure.intercepts.append(lag_for_the_check_before_a_create)
    start(clients, grant())
    writes = 0
    assert "RoleAssignmentExists" in clients.direct(*APPLY, check=False).stderr

    writes = 1
    error = clients.proxied(*APPLY, check=False).stderr.partition("Error:")[2]
    assert f"{GROUP}|{ROLE}|{TEAM}" in error
    assert "adopt_existing" in error

    writes = 2
    clients.write("armproxy.toml", "[rules.pim-duplicate]\nadopt_existing = true\n")
    adopt = {"flags": ["--config", "armproxy.toml"], "check": False}
    assert "Adopted the eligible role" in clients.proxied(*APPLY, **adopt).stderr
    assert "No changes" in clients.direct(*PLAN).stdout

    writes = 3
    (clients.path / "terraform.tfstate").unlink()
    script = "terraform apply -auto-approve && terraform destroy -auto-approve"
    result = clients.proxied("sh", "-c", script, **adopt)
    assert "Destroy complete" in result.stdout
    assert (result.returncode != 0, tenant.pim.live) == (True, [])
    assert "also sent its removal" in result.stderr


def test_the_advice_after_a_time_out_rescues_the_grant(clients, tenant):
    impatient = 'timeouts { create = "3s" }'
    start(
        clients,
        grant(role=role_id(MANAGEMENT_GROUP, READER), more=impatient),
        grant("active", role="Reader"),
    )
    control = clients.direct(*APPLY, check=False)
    assert (control.returncode, len(tenant.pim.live)) == (1, 1)
    assert ROLE not in control.stderr
    tenant.pim.schedules.clear()

    said = clients.proxied(*APPLY, check=False).stderr
    warning, _, errors = said.partition("Error:")
    assert f"the role definition's ID to {ROLE}" in warning
    assert f"Use {ROLE}" in " ".join(errors.partition("armproxy: ")[0].split())

    block = textwrap.dedent(re.search(r" *import \{.*?\}", said, re.DOTALL)[0])
    clients.write("main.tf", AZURERM + grant(label="granted_1") + block)
    assert (
        "1 to import, 0 to add, 0 to change, 0 to destroy"
        in clients.direct("terraform", "plan").stdout
    )
    command = re.search(r"# POSIX shell: (.*)", said)[1]
    clients.direct("sh", "-c", command)
    assert "No changes" in clients.direct(*PLAN).stdout


def test_no_import_is_advised_for_a_grant_that_the_state_has(clients, tenant):
    start(clients, grant(), grant("active", role="Reader"))
    result = clients.proxied(*APPLY, check=False)
    assert (result.returncode, len(tenant.pim.live)) == (1, 1)
    assert "import" not in result.stderr
