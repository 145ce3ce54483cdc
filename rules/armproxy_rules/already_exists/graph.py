"""The same in Graph, where a POST makes a link or an object and the client chooses no ID."""

from collections.abc import Iterator, Mapping
from typing import Any

from armproxy import (
    Answer,
    Context,
    Decisions,
    Note,
    Request,
    Response,
    keeps_state,
    pointer,
    text_at,
    value_at,
)
from armproxy_rules.already_exists.notes import differs_in
from armproxy_rules.tables import guid, guid_at, objects_in, read_if_there

_GRANTS = "oauth2permissiongrants"
_APP_ROLE = ("principalId", "resourceId", "appRoleId")
# By a collection's last segment, the members of which Graph allows each combination only once.
_IDENTITY = {
    "approleassignedto": _APP_ROLE,
    "approleassignments": _APP_ROLE,
    "federatedidentitycredentials": ("name",),
    "roleassignments": ("principalId", "roleDefinitionId", "directoryScopeId", "appScopeId"),
    "serviceprincipals": ("appId",),
    _GRANTS: ("clientId", "resourceId", "consentType", "principalId"),
}
_WHOLE_TENANT = ("roleassignments", "serviceprincipals", _GRANTS)
"""These are listed by a filter on their first member."""


async def decide(post: Request, context: Context) -> Decisions:
    """For a POST that Graph refused because something exists. Raises LookupFailedError."""
    segments = post.key.split("/")
    if segments[-1] == "$ref":
        return await _link(post, context)
    if not (stored := await _same_object(post, segments[-1], context)):
        return None
    differing = list(_differences(post.json, stored, ""))
    if differing and segments[-1] == _GRANTS:
        return Note(
            "One grant holds all the scopes of a client for an API. Add yours to the scopes of "
            f"oauth2PermissionGrants/{text_at(stored, '/id')}, and manage it in one place."
        )
    if differing:
        return Note(differs_in(differing))
    if keeps_state(post):
        return Note(f"The same object exists, with the ID {text_at(stored, '/id')}. Import it.")
    return Answer(Response.of(201, stored), "The same object exists, so that was returned.")


async def _link(post: Request, context: Context) -> Decisions:
    member = guid(post.text("/@odata.id").rpartition("/")[2])
    listing = post.path.rstrip("/").rpartition("/")[0]
    if not member:
        return None
    if not await read_if_there(f"{listing}/{member}", context):
        listed = await context.get_all(f"{listing}?$select=id")
        if member not in (guid_at(one, "/id") for one in listed):
            return None
    if keeps_state(post):
        return Note(f"{member} is linked already. Import that link.")
    return Answer(Response.of(204), "The link exists already.")


async def _same_object(post: Request, kind: str, context: Context) -> Any:
    if not (members := _IDENTITY.get(kind)):
        return None
    url = post.path
    if kind in _WHOLE_TENANT:
        if not (first := guid_at(post.json, pointer(members[0]))):
            return None
        url += f"?$filter={members[0]} eq '{first}'"

    def identity(body: Any) -> list[str]:
        return [text_at(body, pointer(name)).lower() for name in members]

    listed = objects_in(await context.get_all(url))
    return next((one for one in listed if identity(one) == identity(post.json)), None)


def _differences(sent: Any, stored: Any, at: str) -> Iterator[str]:
    if isinstance(sent, Mapping) and isinstance(stored, Mapping):
        for name, value in sent.items():
            if name != "@odata.type":
                yield from _differences(value, value_at(stored, pointer(name)), at + pointer(name))
    elif _comparable(sent, at) != _comparable(stored, at):
        yield at


def _comparable(value: Any, at: str) -> Any:
    if not isinstance(value, str):
        return value
    return sorted(value.split()) if at == "/scope" else guid(value) or value
