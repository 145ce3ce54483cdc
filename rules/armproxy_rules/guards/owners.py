"""What Azure deletes with a resource, although it stands under another ID."""

from armproxy import Context, Request, ResourceId, ScopeKind, effects, text_at
from armproxy_rules.guards.lookups import stored_at
from armproxy_rules.guards.patterns import IsNear, Loss, anywhere, steps_of
from armproxy_rules.tables import parsed_id

_GROUPS = "microsoft.resources/resourcegroups"
_STILL_LISTED = 120
"""Seconds for which a listing may show a member that was deleted."""


async def lost_with(
    owner: ResourceId, api_version: str | None, context: Context, is_near: IsNear
) -> list[Loss]:
    """Its managed group, and the disks that it marks for deletion. Raises LookupFailedError."""
    if effects.may_own_others(owner.type):
        version = api_version or effects.newest_version(owner.type)
        stored = await stored_at(f"{owner.path}?api-version={version}", context)
        owned = effects.deleted_with(owner, stored)
    elif _may_hide_an_owner(owner) and is_near([*steps_of(owner.path)[:3], None]):
        owned = await _groups_managed_from(owner, context)
    else:
        owned = []
    return [Loss(steps_of(one), "delete, with its owner,") for one in owned]


async def lost_with_host(call: Request, context: Context, is_near: IsNear) -> list[Loss]:
    """The plan that goes with its last app. Raises LookupFailedError."""
    kind = effects.host_emptied_by(call)
    if not (kind and is_near(anywhere(*kind.type.lower().split("/")))):
        return []
    version = f"?api-version={call.api_version}"
    host = parsed_id(text_at(await stored_at(call.path + version, context), kind.field))
    if not (host and is_near(steps_of(host.path))):
        return []
    members = await context.get_all(f"{host.path}/{kind.members}{version}", patient=True)
    others = filter(None, (parsed_id(text_at(member, "/id")) for member in members))
    # The other calls of a batch can delete the other members.
    is_alone = call.key == context.original.key
    if is_alone and any(one.key != call.key and _stays(one, context) for one in others):
        return []
    advice = f"Send {kind.spared_by}=false, as az does with --keep-empty-plan."
    return [Loss(steps_of(host.path), "delete, with its last app,", advice=advice)]


def _may_hide_an_owner(resource: ResourceId) -> bool:
    """A group can hold one, and a type that the catalog lacks can be one."""
    if resource.type.lower() == _GROUPS:
        return True
    is_top_level = resource.scope_kind is ScopeKind.RESOURCE_GROUP and len(resource.types) == 1
    return is_top_level and not effects.is_known_type(resource.type)


async def _groups_managed_from(deleted: ResourceId, context: Context) -> list[str]:
    url = f"/subscriptions/{deleted.subscription}/resourceGroups?api-version=2021-04-01"
    return [
        text_at(group, "/id")
        for group in await context.get_all(url, patient=True)
        if f"{text_at(group, '/managedBy').lower()}/".startswith(f"{deleted.key}/")
    ]


def _stays(member: ResourceId, context: Context) -> bool:
    """Two members that are deleted side by side would each count on the other."""
    age = context.deleted_ago(member)
    return age is None or age > _STILL_LISTED
