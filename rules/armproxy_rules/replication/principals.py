"""The principals and client IDs that replies name."""

import re
from collections.abc import Mapping
from typing import Any

from armproxy import Context, LookupFailedError, Request, Response
from armproxy_rules.replication import references
from armproxy_rules.replication.graph_objects import object_name
from armproxy_rules.replication.not_found import not_found_in
from armproxy_rules.replication.recent import Creation, RecentCreations
from armproxy_rules.tables import MAX_SECONDS, guid_at, objects_in

IDENTITIES = "microsoft.managedidentity/userassignedidentities"
_UNNAMED = ("unnamed identities",)
_MAX_UNNAMED = 20
_MAX_READ_BYTES = 64 * 2**10
_MAX_MISSING = 20
_PRINCIPAL_KIND = re.compile("(?:principal|subject|object)(?:id)?$")
_PRINCIPAL_FIELDS = r"\w*principalid|\w*objectid|sid"
_CLIENT_FIELDS = r"\w*clientid|\w*appid|\w*applicationid|sid"


def principal_in(resource_type: str | None, response: Response) -> str:
    """The principal that lives and dies with an ARM resource."""
    if b"rincipalId" not in response.content:
        return ""
    place = "/properties" if resource_type == IDENTITIES else "/identity"
    return guid_at(response.json, f"{place}/principalId")


def names_in_graph(write: Request, response: Response) -> list[str]:
    """The other keys by which clients look its principal up. Graph names it after the resource."""
    keys = {
        "appid": guid_at(response.json, "/properties/clientId") if write.type == IDENTITIES else "",
        "displayname": write.resource.name if write.resource else "",
    }
    return [object_name("serviceprincipals", name, key) for name, key in keys.items() if key]


def missing_in(write: Request, response: Response, context: Context) -> list[str]:
    """The IDs in an ARM write that its error calls missing, with client IDs resolved if allowed."""
    # After a 5xx a write may have taken effect, whatever the message says.
    is_readable = write.resource and response.status < 500
    not_found = not_found_in(response.error) if response.error and is_readable else None
    if not_found is None:
        return []
    if named := references.missing_guids(not_found):
        body = references.text_of(write)
        blamed = {guid for guid in named if f'"{guid}"' in body or write.key.endswith(guid)}
    elif any(map(_PRINCIPAL_KIND.search, not_found.kinds)):
        blamed = references.guids_under(_PRINCIPAL_FIELDS, write)
    else:
        return []
    clients = references.guids_under(_CLIENT_FIELDS, write)
    return [
        (guid in clients and principal_of_client(guid, context)) or guid
        for guid in sorted(blamed)[:_MAX_MISSING]
    ]


def record_client_ids(request: Request, response: Response, context: Context) -> None:
    if len(response.content) > _MAX_READ_BYTES:
        return
    bodies: list[Mapping[str, Any]] = objects_in(response.get("/value")) or [response.json]
    for body in bodies:
        if request.type == IDENTITIES:
            client = guid_at(body, "/properties/clientId")
            principal = guid_at(body, "/properties/principalId")
        else:
            client = guid_at(body, "/appId")
            principal = guid_at(body, "/id") if request.type == "serviceprincipals" else ""
        if client:
            principal = principal or principal_of_client(client, context) or ""
            context.memory.set(("client", client), principal, MAX_SECONDS)


def principal_of_client(client: str, context: Context) -> str | None:
    """None when this is no client ID that the caller has seen, and empty when no more is known."""
    is_own = client == (context.original.caller.app_id or "").lower()
    found: str | None = context.memory.get(("client", client), "" if is_own else None)
    return found


def record_unnamed(write: Request, creation: Creation, context: Context) -> None:
    """A resource with an identity of its own, whose reply did not give the principal."""
    waiting = context.memory.get(_UNNAMED, {}) | {write.key: (write.target, creation)}
    context.memory.set(_UNNAMED, dict([*waiting.items()][-_MAX_UNNAMED:]), MAX_SECONDS)


async def name_the_unnamed(wanted: str, recent: RecentCreations, context: Context) -> None:
    """Read those resources, newest first, until one has the wanted principal."""
    waiting = context.memory.get(_UNNAMED, {})
    for key, (target, creation) in reversed([*waiting.items()]):
        if recent.known(wanted):
            return
        if recent.is_new(creation):
            try:
                response = await context.get(target)
            except LookupFailedError:
                return
            if principal := principal_in(Request("GET", target).type, response):
                recent.add([principal], creation)
            elif response.status == 404:
                continue
        waiting.pop(key, None)
