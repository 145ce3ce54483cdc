"""Privileged Identity Management 2020-10-01: write-once requests, and the schedules they make."""

import re
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, ClassVar

import isodate

from armproxy.api import Request, ResourceId, Response, thaw
from armproxy.simulator.azure import Azure, Handler, Simulated
from armproxy.simulator.resources import Document, not_found, page
from armproxy.simulator.services.role_definitions import role_id

_TYPE = re.compile(r"microsoft\.authorization/role(eligibility|assignment)schedule(request)?s")
_ALIAS = "/providers/Microsoft.Subscription"
_SUBSCRIPTIONS = "microsoft.resources/subscriptions"

_NEVER = 1e12
"""Unlike infinity, it can be saved as JSON."""


@dataclass
class Entry:
    """A request or a schedule."""

    kind: str
    """`Eligibility` or `Assignment`."""
    document: Document
    since: float
    until: float = _NEVER
    """When it was removed. A listing shows both moments late."""
    ends: float = _NEVER

    @property
    def properties(self) -> dict[str, Any]:
        return dict(self.document["properties"])

    @property
    def access(self) -> tuple[str, ...]:
        keys = ("scope", "principalId", "roleDefinitionId")
        return (self.kind, *(self.document["properties"][key].lower() for key in keys))


class Pim(Simulated):
    kept: ClassVar = {"requests": dict[str, Entry], "schedules": list[Entry]}

    def __init__(self, azure: Azure) -> None:
        super().__init__(azure)
        self.requests: dict[str, Entry] = {}
        self.schedules: list[Entry] = []
        self.schedule_lag = 0.0
        self.request_lag = 0.0
        """Seconds by which each listing is behind."""
        self.shortest_life = 300.0
        """A removal is refused until the access is this old."""

    @property
    def live(self) -> list[Entry]:
        """The access that really exists, whatever a listing shows."""
        now = self.azure.clock.now()
        return [entry for entry in self.schedules if now < min(entry.until, entry.ends)]

    def purge(self) -> None:
        """Forget the requests, as Azure does after about 45 days."""
        self.requests.clear()

    def handle(self, request: Request, below: Handler) -> Response:
        found = _TYPE.fullmatch(request.type or "")
        if not (found and request.resource):
            response = below(request)
            if request.method == "DELETE" and response.ok:
                self._end_access_within(request.key)
            return response
        resource = ResourceId.parse(str(request.resource).removeprefix(_ALIAS))
        kind = found[1].capitalize()
        if missing := self.azure.resources.missing_ancestor(resource):
            return missing
        if request.method == "GET" and not resource.name:
            if found[2]:
                return self._list(request, resource, kind, [*self.requests.values()], True)
            return self._list(request, resource, kind, self.schedules, False)
        if request.method == "PUT" and found[2] and resource.name:
            return self._put(request, resource, kind)
        entry = self.requests.get(resource.key)
        if request.method == "GET":
            return Response.of(200, entry.document) if entry else not_found(resource)
        if request.resource.action == "cancel":
            return self._cancel(entry) if entry else not_found(resource)
        return Response.of_error(403, "AuthorizationFailed", "The action is not allowed.")

    def _end_access_within(self, scope: str) -> None:
        for entry in self.live:
            if f"{entry.access[1]}/".startswith(f"{scope}/"):
                entry.until = self.azure.clock.now()
        self.requests = {k: v for k, v in self.requests.items() if not k.startswith(f"{scope}/")}

    def _list(
        self, request: Request, at: ResourceId, kind: str, entries: list[Entry], requests: bool
    ) -> Response:
        now = self.azure.clock.now()
        moment = now - (self.request_lag if requests else self.schedule_lag)
        conditions = request.query.get("$filter", "")
        principal = re.search(r"principalId eq '([^']*)'", conditions)
        here = str(at.scope).lower()
        items = []
        for entry in entries:
            its_kind, scope, who, _ = entry.access
            if its_kind != kind or not entry.since <= moment < entry.until or entry.ends <= now:
                continue
            if principal and principal[1].lower() != who:
                continue
            if here.startswith(f"{scope}/"):
                inherited = {} if requests else {"memberType": "Inherited"}
                items.append(entry.document | {"properties": entry.properties | inherited})
            elif scope == here or (scope.startswith(f"{here}/") and "atScope()" not in conditions):
                items.append(entry.document)
        return page(request, items, self.azure.resources.page_size)

    def _put(self, request: Request, resource: ResourceId, kind: str) -> Response:
        if resource.key in self.requests:
            message = f"A role assignment request with Id: {resource.name} already exists"
            return Response.of_error(409, "Conflict", message)
        role = request.text("/properties/roleDefinitionId").rpartition("/")[2]
        try:
            uuid.UUID(role)
        except ValueError:
            message = f"The role definition ID '{role}' is not valid."
            return Response.of_error(400, "InvalidRoleDefinitionId", message)
        now = self.azure.clock.now()
        properties = {"ticketInfo": {}} | thaw(request.get("/properties"))
        properties |= {
            "scope": str(resource.scope),
            "roleDefinitionId": role_id(resource, role),
            "principalId": request.text("/properties/principalId"),
            "principalType": "User",
            "requestorId": request.caller.object_id,
            "createdOn": _stamp(now),
        }
        if not properties.get("justification"):
            properties.pop("justification", None)
        entry = Entry(kind, _document(resource, f"role{kind}ScheduleRequests", properties), now)
        existing = next((s for s in self.live if s.access == entry.access), None)
        match request.text("/properties/requestType").lower():
            case "adminremove":
                refusal = self._remove(entry, existing)
            case "adminassign" if existing:
                message = "The Role assignment already exists."
                refusal = Response.of_error(400, "RoleAssignmentExists", message)
            case _:
                refusal = self._grant(request, resource, entry, existing)
        if refusal:
            return refusal
        self.requests[resource.key] = entry
        return Response.of(201, entry.document)

    def _remove(self, entry: Entry, existing: Entry | None) -> Response | None:
        if existing is None:
            message = "The Role assignment does not exist."
            return Response.of_error(400, "RoleAssignmentDoesNotExist", message)
        if entry.since - existing.since < self.shortest_life:
            message = "The Active duration is too short. Miniumum Required is 5 minutes."
            return Response.of_error(400, "ActiveDurationTooShort", message)
        existing.until = entry.since
        entry.document["properties"]["status"] = "Revoked"
        return None

    def _grant(
        self, request: Request, resource: ResourceId, entry: Entry, replaced: Entry | None
    ) -> Response | None:
        now, kind, asked = entry.since, entry.kind, entry.document["properties"]
        try:
            start, end = _period(request, now)
        except ValueError:
            return Response.of_error(400, "InvalidRequestContent", "The schedule is not valid.")
        expiration = request.get("/properties/scheduleInfo/expiration") or {"type": "NoExpiration"}
        asked["status"] = "Granted" if start > now else "Provisioned"
        asked["scheduleInfo"] = {"startDateTime": _stamp(start), "expiration": expiration}
        shared = ("scope", "roleDefinitionId", "principalId", "principalType", "status")
        properties = {k: asked[k] for k in (*shared, "condition", "conditionVersion") if k in asked}
        properties |= {
            f"role{kind}ScheduleRequestId": entry.document["id"],
            "memberType": "Direct",
            "startDateTime": _stamp(start),
            "createdOn": _stamp(now),
            "updatedOn": _stamp(now),
        }
        if end < _NEVER:
            properties["endDateTime"] = _stamp(end)
        if kind == "Assignment":
            activated = request.text("/properties/requestType").lower() == "selfactivate"
            properties["assignmentType"] = "Activated" if activated else "Assigned"
        schedule = _document(resource, f"role{kind}Schedules", properties)
        asked[f"targetRole{kind}ScheduleId"] = schedule["id"]
        if replaced:
            replaced.until = now
        self.schedules.append(Entry(kind, schedule, now, ends=end))
        return None

    def _cancel(self, entry: Entry) -> Response:
        if entry.properties["status"] != "Granted":
            return Response.of_error(400, "BadRequest", "The request cannot be canceled.")
        entry.document["properties"]["status"] = "Canceled"
        for schedule in self.live:
            if schedule.access == entry.access:
                schedule.until = self.azure.clock.now()
        return Response.of(200)


def _document(request: ResourceId, collection: str, properties: dict[str, Any]) -> Document:
    scope, kind = request.scope, f"Microsoft.Authorization/{collection}"
    alias = _ALIAS if scope and scope.type.lower() == _SUBSCRIPTIONS else ""
    resource_id = f"{alias}{scope}/providers/{kind}/{request.name}"
    return {"id": resource_id, "name": request.name, "type": kind, "properties": properties}


def _period(request: Request, now: float) -> tuple[float, float]:
    """A start in the past becomes the server's time."""

    def field(path: str) -> str:
        return request.text(f"/properties/scheduleInfo/{path}")

    start = max(now, _seconds(field("startDateTime")) if field("startDateTime") else now)
    match field("expiration/type").lower():
        case "afterduration":
            length = isodate.parse_duration(field("expiration/duration"))
            return start, (datetime.fromtimestamp(start, UTC) + length).timestamp()
        case "afterdatetime":
            return start, _seconds(field("expiration/endDateTime"))
    return start, _NEVER


def _seconds(text: str) -> float:
    moment = datetime.fromisoformat(text)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _stamp(seconds: float) -> str:
    moment = datetime.fromtimestamp(seconds, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
