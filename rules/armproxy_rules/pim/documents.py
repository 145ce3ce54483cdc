"""Reads what a client asks for, and what Azure lists."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from armproxy import Request, ResourceId, Response, text_at, value_at
from armproxy_rules.pim.access import KINDS, Access, Kind, last_segment, scope_at, scope_of
from armproxy_rules.pim.times import NEVER, after, moment
from armproxy_rules.templates.expressions import is_expression

ASSIGN, UPDATE, REMOVE = "adminassign", "adminupdate", "adminremove"
EDITS = (UPDATE, "adminextend", "adminrenew")
GRANTED = ("provisioned", "granted")
_UTC_NOW = re.compile(r"\[\s*utcNow\(\s*(?:'[^']*'\s*)?\)\s*\]", re.IGNORECASE)


def request_type(properties: Any) -> str:
    return text_at(properties, "/requestType").lower()


def access_in(request: Request) -> Access | None:
    """What the PUT of a schedule request is about. Parts that cannot be read are empty."""
    kind, resource = KINDS.get(request.type or ""), request.resource
    if not (kind and resource and resource.name):
        return None
    return Access.of(kind, scope_of(resource), request.get("/properties"))


def is_name_taken(request: Request, response: Response) -> bool:
    """The code of this 409 is not known for sure, but its message has the request's name."""
    errors = response.error.walk() if response.status == 409 and response.error else ()
    return any(last_segment(request.key) in error.message.lower() for error in errors)


def _condition(properties: Any) -> tuple[str, str] | None:
    text = text_at(properties, "/condition").strip()
    return (text, text_at(properties, "/conditionVersion") or "2.0") if text else None


@dataclass(frozen=True)
class Intent:
    """An AdminAssign or AdminUpdate. Its justification and ticket are not part of it."""

    access: Access
    name: str
    is_update: bool
    condition: tuple[str, str] | None
    start: float | None
    """None means now."""
    duration: str = ""
    end: float = NEVER
    """Counts only without a duration."""


def read_intent(resource: ResourceId, properties: Any) -> Intent | None:
    """None for another type of request, and when any part is missing, unevaluated or unknown."""
    access = Access.of(KINDS[resource.type.lower()], scope_of(resource), properties)
    if not access.is_exact or request_type(properties) not in (ASSIGN, UPDATE):
        return None
    for path, expected in (
        ("/scheduleInfo", Mapping),
        ("/scheduleInfo/expiration", Mapping),
        ("/scheduleInfo/startDateTime", str),
        ("/condition", str),
    ):
        if (value := value_at(properties, path)) is not None and not isinstance(value, expected):
            return None
    condition = _condition(properties)
    if any(map(is_expression, condition or ())):
        return None
    begins = text_at(properties, "/scheduleInfo/startDateTime")
    start = moment(begins)
    if begins and start is None and not _UTC_NOW.fullmatch(begins):
        return None

    name = (resource.name or "").lower()
    common = (access, name, request_type(properties) == UPDATE, condition, start)
    expiration = value_at(properties, "/scheduleInfo/expiration")
    form = text_at(expiration, "/type").lower()
    if not expiration or form == "noexpiration":
        return Intent(*common)
    duration = text_at(expiration, "/duration").upper()
    if form == "afterduration" and after(0, duration):
        return Intent(*common, duration=duration)
    if form == "afterdatetime" and (end := moment(text_at(expiration, "/endDateTime"))):
        return Intent(*common, end=end)
    return None


@dataclass(frozen=True)
class Schedule:
    """The access itself."""

    access: Access
    request_name: str
    status: str
    is_direct: bool
    is_activated: bool
    condition: tuple[str, str] | None
    start: float | None
    end: float | None
    """Either is None when it cannot be read."""
    created: float
    updated: float
    document: Any

    @classmethod
    def of(cls, kind: Kind, document: Any) -> "Schedule":
        properties = value_at(document, "/properties")

        def text(name: str) -> str:
            return text_at(properties, f"/{name}")

        is_permanent = value_at(properties, "/endDateTime") is None
        created = moment(text("createdOn")) or -math.inf
        return cls(
            Access.of(kind, scope_at(text("scope")), properties),
            last_segment(text(f"{kind.schedule}RequestId")),
            text("status").lower(),
            text("memberType").lower() == "direct",
            kind is Kind.ACTIVE and text("assignmentType").lower() != "assigned",
            _condition(properties),
            moment(text("startDateTime")),
            NEVER if is_permanent else moment(text("endDateTime")),
            created,
            max(created, moment(text("updatedOn")) or created),
            document,
        )


@dataclass(frozen=True)
class PastRequest:
    """An entry in Azure's log of requests."""

    access: Access
    name: str
    type: str
    status: str
    created: float
    """NEVER when it cannot be read, so that it counts as the latest."""

    @classmethod
    def of(cls, kind: Kind, document: Any) -> "PastRequest":
        properties = value_at(document, "/properties")
        return cls(
            Access.of(kind, scope_at(text_at(properties, "/scope")), properties),
            text_at(document, "/name").lower(),
            request_type(properties),
            text_at(properties, "/status").lower(),
            moment(text_at(properties, "/createdOn")) or NEVER,
        )


@dataclass(frozen=True)
class Removal:
    """One that passed through this proxy, or is part of the deployment at hand."""

    access: Access
    name: str = ""
    """Of the request that removes, if that is known."""
    cancels: str = ""
    """For a cancellation: the name of the only request whose access it ends."""
    seen: float = NEVER
    """NEVER while it is still to come."""
    edits: bool = False
    """It replaces the access with another form of it, as an AdminUpdate does."""

    def ends(self, access: Access, granted_by: str) -> bool:
        return self.access.covers(access) and self.cancels in ("", granted_by)
