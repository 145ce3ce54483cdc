"""An application in the simulator, the calls that the provider makes to it, and small states."""

import json

from armproxy import Response, stacks
from armproxy.simulator.services.graph_applications import GraphApplications
from armproxy.testing import GRAPH, Harness
from armproxy_rules.graph_application import GraphApplication
from armproxy_rules.graph_application.knowledge import Settings
from armproxy_rules.graph_application.states import ownership_in

ID = "0a0a0a0a-0000-4000-8000-00000000000a"
APP_ID = "0b0b0b0b-0000-4000-8000-00000000000b"
API = "00000003-0000-0000-c000-000000000000"
URL = f"{GRAPH}/v1.0/applications/{ID}"
PROVIDER = {"User-Agent": "HashiCorp Terraform/1.15.5 terraform-provider-azuread/dev"}
AZ = {"User-Agent": "AZURECLI/2.91.0"}
A, B = "https://a.example/", "https://b.example/"


def whole(**members):
    platforms = {name: {"redirectUris": []} for name in ("web", "spa", "publicClient")}
    return {
        "displayName": "app",
        "signInAudience": "AzureADMyOrg",
        "info": {},
        "tags": [],
        "api": {"knownClientApplications": [], "oauth2PermissionScopes": []},
        "appRoles": [],
        "identifierUris": [],
        "requiredResourceAccess": [],
        "optionalClaims": {},
        "isFallbackPublicClient": False,
        **platforms,
        **members,
    }


def web(*uris):
    return {"web": {"redirectUris": list(uris)}}


def roles(**enabled):
    return {"appRoles": [{"id": name, "isEnabled": on} for name, on in enabled.items()]}


def permissions(*ids, api=API, kind="Role"):
    accesses = [{"id": one, "type": kind} for one in ids]
    return {"requiredResourceAccess": [{"resourceAppId": api, "resourceAccess": accesses}]}


def pre_authorized(member="delegatedPermissionIds", **scopes):
    clients = [{"appId": client, member: ids} for client, ids in scopes.items()]
    return {"api": {"preAuthorizedApplications": clients}}


def resource(kind, name="x", application=ID, **attributes):
    """`kind` is what follows `azuread_application_`, or "" for the application's own resource."""
    instance = {
        "attributes": {"id": f"/applications/{application}/{kind}".rstrip("/")} | attributes
    }
    kind = f"azuread_application_{kind}".rstrip("_")
    return {"mode": "managed", "type": kind, "name": name, "instances": [instance]}


def web_owner(*uris):
    return resource("redirect_uris", type="Web", redirect_uris=list(uris))


def inline_web(*uris):
    return resource("", web=[{"redirect_uris": list(uris)}])


def state(*resources):
    return json.dumps({"version": 4, "resources": list(resources)})


class Scenario(Harness):
    """`resources` go into a state file. With None there is no state at all."""

    def __init__(
        self, folder, held, resources=(), *, observe=False, azure=None, run=None, **settings
    ):
        self.state_file = folder / "state.json"
        if resources is not None:
            self.write_state(*resources)
            settings.setdefault("state_files", (str(self.state_file),))
        rule = GraphApplication(Settings(**{"find_state": False} | settings))
        super().__init__(rule, observe=observe, azure=azure, run=run)
        graph = self.azure.service(GraphApplications)
        self.application = graph.create({"id": ID, "appId": APP_ID} | held)

    def write_state(self, *resources):
        self.state_file.write_text(state(resource(""), *resources))

    async def update(self, url=URL, **members):
        reply = await self.send("PATCH", url, whole(**members), PROVIDER)
        assert not self.events("rule_error")
        return reply

    async def narrow(self, body, headers=PROVIDER, url=URL):
        """Read and then write, as the provider and az do."""
        await self.send("GET", url, None, headers)
        return await self.send("PATCH", url, body, headers)

    def reads_give(self, reply, times=1000):
        """The next reads get this reply, or raise this error."""
        left = [reply] * times

        def intercept(request, below):
            if request.method != "GET" or not left:
                return below(request)
            if isinstance(left.pop(), Exception):
                raise reply
            return reply

        self.azure.intercepts.append(intercept)

    def lag(self):
        """From now on, reads show the application as it is at this moment."""
        self.reads_give(Response.of(200, self.application))

    def detail(self, name):
        found = (record.get("details", {}).get(name, ()) for record in self.decisions)
        return [item["entry"] for items in found for item in items]

    async def summary(self):
        return "\n".join(finding.text for finding in await self.finish())

    @property
    def web(self):
        return self.application["web"]["redirectUris"]

    @property
    def roles(self):
        return {role["id"]: role["isEnabled"] for role in self.application["appRoles"]}

    @property
    def permissions(self):
        required = self.application["requiredResourceAccess"]
        return [access["id"] for api in required for access in api["resourceAccess"]]


def parse_state(data):
    return ownership_in(stacks.parse_state(data))
