"""The built-in roles, read by their ID or listed by their name."""

import re

from armproxy.api import Request, ResourceId, Response
from armproxy.simulator.azure import Azure, Handler, Simulated
from armproxy.simulator.resources import Document

READER = "acdd72a7-3385-48ef-bd42-f606fba81ae7"
CONTRIBUTOR = "b24988ac-6180-42a0-ab88-20f7382dd24c"
OWNER = "8e3af657-a8ff-443c-a75c-2fe8c4bcb635"
_ROLES = {READER: "Reader", CONTRIBUTOR: "Contributor", OWNER: "Owner"}
_TYPE = "Microsoft.Authorization/roleDefinitions"


def role_id(scope: ResourceId | str, guid: str) -> str:
    """A role's ID as Azure spells it in its replies at this scope."""
    subscription = ResourceId.parse(str(scope)).subscription
    return (f"/subscriptions/{subscription}" if subscription else "") + f"/providers/{_TYPE}/{guid}"


class RoleDefinitions(Simulated):
    def __init__(self, azure: Azure) -> None:
        super().__init__(azure)
        self.built_in = dict(_ROLES)
        """Their names, by GUID."""

    def handle(self, request: Request, below: Handler) -> Response:
        resource = request.resource
        if not (resource and request.method == "GET" and request.type == _TYPE.lower()):
            return below(request)
        if resource.name:
            guid = resource.name.lower()
            is_built_in = guid in self.built_in
            return Response.of(200, self._role(resource, guid)) if is_built_in else below(request)
        roles = [self._role(resource, guid) for guid in self.built_in]
        roles += self.azure.resources.of_type(_TYPE)
        if named := re.fullmatch(r"roleName eq '(.*)'", request.query.get("$filter", "")):
            name = named[1].replace("''", "'").lower()
            roles = [r for r in roles if r["properties"].get("roleName", "").lower() == name]
        return Response.of(200, {"value": roles})

    def _role(self, scope: ResourceId, guid: str) -> Document:
        properties = {
            "roleName": self.built_in[guid],
            "type": "BuiltInRole",
            "assignableScopes": ["/"],
            "permissions": [],
        }
        return {"id": role_id(scope, guid), "name": guid, "type": _TYPE, "properties": properties}
