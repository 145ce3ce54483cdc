"""A role that the simulated ARM enforces on every caller."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from armproxy.api import Request, Response, split_path, value_at

_VERBS = {"GET": "read", "HEAD": "read", "PUT": "write", "PATCH": "write", "DELETE": "delete"}
_JOIN = "Microsoft.Network/{}/join/action"
_LINKS = {
    "subnet": _JOIN.format("virtualNetworks/subnets"),
    "networkSecurityGroup": _JOIN.format("networkSecurityGroups"),
    "routeTable": _JOIN.format("routeTables"),
    "publicIPAddress": _JOIN.format("publicIPAddresses"),
}
_ASSIGN = "Microsoft.ManagedIdentity/userAssignedIdentities/assign/action"


def action_for(method: str, path: str) -> str | None:
    """As ARM derives it: the last namespace, its types without their names, and a verb."""
    steps = split_path(path)
    lowered = [step.lower() for step in steps]
    if lowered[:1] != ["subscriptions"] or len(steps) < 2:
        return None
    at = max((n for n in range(0, len(steps) - 1, 2) if lowered[n] == "providers"), default=None)
    if at is None and lowered[4:5] == ["deployments"]:
        namespace, rest = "Microsoft.Resources", steps[4:]
    elif at is None or (at == len(steps) - 2 and method == "GET"):
        namespace, rest = "Microsoft.Resources", steps
    else:
        namespace, rest = steps[at + 1], steps[at + 2 :]
    return "/".join([namespace, *rest[::2], _VERBS.get(method, "action")])


@dataclass
class Role:
    actions: list[str]
    scopes: list[str]

    def allows(self, action: str, scope: str) -> bool:
        place = "/" + "/".join(split_path(scope)).lower() + "/"
        return any(place.startswith(f"{one.lower()}/") for one in self.scopes) and any(
            fnmatchcase(action.lower(), one.lower()) for one in self.actions
        )

    def denial(self, request: Request) -> Response | None:
        action = action_for(request.method, request.path)
        if action is None:
            return None
        client, scope = _client(request), re.sub("/+", "/", request.path)
        if not self.allows(action, scope):
            message = (
                f"{client} does not have authorization to perform action '{action}' over scope "
                f"'{scope}' or the scope is invalid."
            )
            return Response.of_error(403, "AuthorizationFailed", message)
        for linked, target in _links(request.json) if request.method in ("PUT", "PATCH") else ():
            if not self.allows(linked, target):
                message = (
                    f"{client} has permission to perform action '{action}' on scope '{scope}'; "
                    f"however, it does not have permission to perform action(s) '{linked}' on the "
                    f"linked scope(s) '{target}' (respectively) or the linked scope(s) are invalid."
                )
                return Response.of_error(403, "LinkedAuthorizationFailed", message)
        return None

    def template_denial(self, request: Request, resource_ids: Iterable[str]) -> Response | None:
        """ARM checks each resource before it begins, also for validate and whatIf."""
        faults = [
            f"Authorization failed for template resource '{one.rpartition('/')[2]}'. "
            f"{_client(request)} does not have permission to perform action '{action}' "
            f"at scope '{one}'."
            for one in resource_ids
            if (action := action_for("PUT", one)) and not self.allows(action, one)
        ]
        message = f"The template deployment failed with error: '{':'.join(faults)}'."
        return Response.of_error(400, "InvalidTemplateDeployment", message) if faults else None


def _client(request: Request) -> str:
    return f"The client '{request.caller.app_id}' with object id '{request.caller.object_id}'"


def _links(body: Any) -> Iterable[tuple[str, str]]:
    if isinstance(body, list):
        return [link for item in body for link in _links(item)]
    if not isinstance(body, dict) or "template" in body:
        return []
    found = [(action, at) for key, action in _LINKS.items() if (at := value_at(body, f"/{key}/id"))]
    found += [(_ASSIGN, identity) for identity in body.get("userAssignedIdentities") or ()]
    return found + [link for item in body.values() for link in _links(item)]
