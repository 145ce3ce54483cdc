"""Requests and templates for the tests of the PIM rules."""

from armproxy import Response
from armproxy.simulator import SUBSCRIPTION
from armproxy.simulator.services.pim import Pim
from armproxy.simulator.services.role_definitions import READER, role_id
from armproxy.testing import GROUP, Harness
from armproxy_rules.pim.references import Reading, reading_in
from armproxy_rules.templates.modules import UntouchableError

ELIGIBLE = "Microsoft.Authorization/roleEligibilityScheduleRequests"
ACTIVE = "Microsoft.Authorization/roleAssignmentScheduleRequests"
WHOLE_SUBSCRIPTION = f"/subscriptions/{SUBSCRIPTION}"
MANAGEMENT_GROUP = "/providers/Microsoft.Management/managementGroups/platform"
ROLE = role_id(GROUP, READER)
TEAM = "55555555-5555-4555-8555-555555555555"
OTHER_TEAM = "44444444-4444-4444-8444-444444444444"
DAY = 24 * 3600


def name(number):
    return f"abcdef00-0000-4000-8000-{number:012}"


def url(number=1, scope=GROUP, kind=ELIGIBLE):
    return f"{scope}/providers/{kind}/{name(number)}"


def asking(duration="P30D", **more):
    properties = {"principalId": TEAM, "roleDefinitionId": ROLE, "requestType": "AdminAssign"}
    if duration:
        properties["scheduleInfo"] = {"expiration": {"type": "AfterDuration", "duration": duration}}
    return properties | more


def removing(**more):
    return asking(None, requestType="AdminRemove", **more)


def declared(number=1, properties=None, **more):
    resource = {"type": ELIGIBLE, "apiVersion": "2020-10-01", "name": name(number)}
    return resource | {"properties": properties or asking()} | more


def module(template, label="inner", parameters=None, **more):
    properties = {
        "expressionEvaluationOptions": {"scope": "inner"},
        "mode": "Incremental",
        "parameters": parameters or {},
        "template": template,
    }
    return {
        "type": "Microsoft.Resources/deployments",
        "name": label,
        "properties": properties,
    } | more


def deployment_url(scope=GROUP):
    return f"{scope}/providers/Microsoft.Resources/deployments/main"


def deployment(*resources, mode="Incremental", given=None, **template):
    template = {"resources": list(resources)} | template
    return {"properties": {"mode": mode, "parameters": given or {}, "template": template}}


def succeeded(reply):
    return reply.text("/status") == "Succeeded"


def escaped(value):
    """A template as Bicep's loadJsonContent puts it in a variable."""
    if isinstance(value, dict):
        return {key: escaped(item) for key, item in value.items()}
    if isinstance(value, list):
        return [escaped(item) for item in value]
    return f"[{value}" if isinstance(value, str) and value.startswith("[") else value


class Tenant(Harness):
    def __init__(self, *rules, **options):
        super().__init__(*rules, **options)
        self.pim = self.azure.service(Pim)
        self.pim.shortest_life = 0

    async def send(self, *arguments, **options):
        reply = await super().send(*arguments, **options)
        assert self.events("rule_error") == []
        return reply

    async def put(self, number=1, properties=None, **where):
        return await self.send("PUT", url(number, **where), {"properties": properties or asking()})

    def elsewhere(self, number=1, properties=None, **where):
        """A request that does not pass through this proxy."""
        body = {"properties": properties or asking()}
        assert self.azure.dispatch(self.build("PUT", url(number, **where), body)).status == 201

    async def deploy(self, body, scope=GROUP):
        return await self.complete("PUT", deployment_url(scope), body)

    def answer(self, ending, reply):
        """Script the calls whose path ends so. `reply` may be a function of Azure's own."""

        def layer(request, below):
            if not request.key.endswith(ending.lower()):
                return below(request)
            return reply if isinstance(reply, Response) else reply(below(request))

        self.azure.intercepts.append(layer)

    @property
    def verbs(self):
        return [record["decision"] for record in self.decisions]

    @property
    def reasons(self):
        return " ".join(record["reason"] for record in self.decisions)


def may_read_pim(template):
    try:
        return reading_in(template) is not Reading.NONE
    except UntouchableError:
        return True
