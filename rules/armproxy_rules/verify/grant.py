"""The one grant that the checks make: Reader on the scratch group, for the caller, for an hour."""

import uuid
from dataclasses import dataclass
from typing import Any

from armproxy import LookupFailedError, Request, ResourceId
from armproxy_rules.pim.access import Kind, role_id_at
from armproxy_rules.pim.documents import GRANTED, Intent, read_intent
from armproxy_rules.tables import guid
from armproxy_rules.verify.assumption import Tenant, conclusive

API_VERSION = "2020-10-01"
CREATES = (
    "One Privileged Identity Management (PIM) grant of Reader on that group, to you alone, "
    "which expires after an hour",
)
_READER = "acdd72a7-3385-48ef-bd42-f606fba81ae7"


@dataclass(frozen=True)
class Grant:
    kind: Kind
    name: str
    properties: dict[str, Any]

    def put(self, tenant: Tenant, name: str, request_type: str = "AdminAssign") -> Request:
        url = f"{tenant.group}/providers/{self.kind.request_type}/{name}?api-version={API_VERSION}"
        properties = self.properties | {"requestType": request_type}
        return tenant.request("PUT", url, {"properties": properties})

    def intent(self, tenant: Tenant, name: str) -> Intent:
        resource = self.put(tenant, name).resource
        intent = read_intent(resource, self.properties) if resource else None
        assert intent
        return intent


def new_name() -> str:
    return str(uuid.uuid4())


async def granted(tenant: Tenant) -> Grant:
    return await tenant.once(_grant)


async def _grant(tenant: Tenant) -> Grant:
    caller = guid(tenant.request("GET", "/").caller.object_id or "")
    if not caller:
        raise LookupFailedError("The token does not say who the caller is.")
    properties = {
        "principalId": caller,
        "roleDefinitionId": role_id_at(ResourceId.parse(tenant.group), _READER),
        "requestType": "AdminAssign",
        "justification": "armproxy verify",
        "scheduleInfo": {"expiration": {"type": "AfterDuration", "duration": "PT1H"}},
    }
    # Eligibility gives less, but Azure may refuse it, as for a service principal.
    for kind in (Kind.ELIGIBLE, Kind.ACTIVE):
        grant = Grant(kind, new_name(), properties)
        reply = await tenant.send(grant.put(tenant, grant.name))
        if reply.status != 400:
            break
    if conclusive(reply).text("/properties/status").lower() not in GRANTED:
        raise LookupFailedError("PIM did not make the grant that the check needs.", reply)
    return grant
