import json
import shlex

import pytest

from armproxy import Response
from armproxy.simulator.services.role_definitions import READER, role_id
from armproxy.testing import LostError
from armproxy_rules.pim import PimAdvice, PimDuplicate
from tests.rules.pim.kit import (
    ACTIVE,
    GROUP,
    MANAGEMENT_GROUP,
    OTHER_TEAM,
    ROLE,
    TEAM,
    Tenant,
    asking,
    name,
    removing,
)

TENANT_FORM = role_id(MANAGEMENT_GROUP, READER)


@pytest.fixture
def tenant():
    return Tenant(PimAdvice())


async def summary(tenant, exit_code=1):
    return "\n".join(finding.text for finding in await tenant.finish(exit_code))


def lose_first_reply(tenant):
    def lose(reply):
        if reply.status == 201:
            raise LostError("reset")
        return reply

    tenant.answer(name(1), lose)


@pytest.mark.parametrize("written", ["Reader", "reader", ROLE.replace(READER, "Reader")])
@pytest.mark.parametrize(("scope", "expected"), [(GROUP, ROLE), (MANAGEMENT_GROUP, TENANT_FORM)])
async def test_a_roles_name_is_answered_with_its_id(tenant, written, scope, expected):
    reply = await tenant.put(1, asking(roleDefinitionId=written), scope=scope)
    assert reply.status == 400
    assert reply.error.message.endswith(f"Use {expected}")
    assert (await summary(tenant)).endswith(f"Use {expected}")
    assert tenant.pim.schedules == []


async def test_a_roles_name_stays_text_in_the_filter_and_out_of_the_log(tenant):
    role = "Canary's ops/dev & more"
    tenant.azure.resources.put(role_id(GROUP, name(8)), {"properties": {"roleName": role}})
    reply = await tenant.put(1, asking(roleDefinitionId=role))
    assert reply.error.message.endswith(role_id(GROUP, name(8)))
    assert "Canary" not in json.dumps(tenant.decisions)


async def test_an_unknown_role_is_called_so(tenant):
    reply = await tenant.put(1, asking(roleDefinitionId="Readr"))
    assert "neither an ID nor the name of a role" in reply.error.message


@pytest.mark.parametrize("written", [TENANT_FORM, READER])
async def test_another_spelling_of_the_role_id_is_warned_of_at_once(tenant, written):
    assert (await tenant.put(1, asking(roleDefinitionId=written))).status == 201
    assert "will time out" in tenant.reasons
    assert tenant.reasons.endswith(f"the role definition's ID to {ROLE}")
    assert f"the role definition's ID to {ROLE}" in await summary(tenant, 0)


async def test_a_right_request_in_a_command_that_succeeds_gets_no_advice(tenant):
    await tenant.put(1, asking(roleDefinitionId=ROLE.upper()))
    await tenant.put(1, asking(roleDefinitionId=TENANT_FORM), scope=MANAGEMENT_GROUP)
    assert (tenant.decisions, await summary(tenant, 0)) == ([], "")


async def test_a_failed_command_lists_what_it_granted_and_left(tenant):
    await tenant.put(1, asking(roleDefinitionId=TENANT_FORM), kind=ACTIVE)
    await tenant.put(2, asking(principalId=OTHER_TEAM))
    await tenant.put(3, removing(principalId=OTHER_TEAM))
    tenant.elsewhere(4)
    assert (await tenant.put(4)).status == 409
    assert (await tenant.put(5)).status == 400
    address, identifier = "azurerm_pim_active_role_assignment.granted_1", f"{GROUP}|{ROLE}|{TEAM}"
    assert (await summary(tenant)).splitlines()[2:] == [
        *("import {", f"  to = {address}", f'  id = "{identifier}"', "}"),
        f"# POSIX shell: terraform import {address} '{identifier}'",
        f"# PowerShell:  terraform import {address} '{identifier}'",
    ]


async def test_a_scope_stays_text_in_each_language(tenant):
    tenant.answer(name(1), Response.of(201, {"properties": {"status": "Provisioned"}}))
    await tenant.put(scope=f"{GROUP}'%22$%7Bx%7D%E2%80%99")
    *_, block, _, posix, powershell = (await summary(tenant)).splitlines()
    assert f"{GROUP}'\\\"$${{x}}\u2019|" in block
    assert shlex.split(posix)[-1] == f"{GROUP}'\"${{x}}\u2019|{ROLE}|{TEAM}"
    assert f"'{GROUP}''\"${{x}}\u2019\u2019|" in powershell


async def test_a_grant_whose_reply_never_came_is_listed_as_unconfirmed(tenant):
    lose_first_reply(tenant)
    await tenant.put()
    assert "may have been granted" in await summary(tenant)


@pytest.mark.parametrize("more", [(), (PimDuplicate(),)])
async def test_a_resend_confirms_the_grant_and_its_spelling(more):
    tenant = Tenant(PimAdvice(), *more)
    lose_first_reply(tenant)
    for _ in range(2):
        await tenant.put(1, asking(roleDefinitionId=TENANT_FORM))
    assert "will time out" in tenant.reasons
    assert "this access was granted" in await summary(tenant)
