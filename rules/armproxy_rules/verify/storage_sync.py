"""What `storage-sync` believes about tags. A sync group is the only child that needs no server."""

from typing import Any

from armproxy import Answer, LookupFailedError, Request, Response
from armproxy_rules.storage_sync import StorageSync
from armproxy_rules.verify.assumption import Assumption, Seen, Tenant, conclusive, create, succeeded

_CREATES = ("A Storage Sync Service with one sync group, and no server or storage account",)
_SERVICE = "providers/Microsoft.StorageSync/storageSyncServices/verify"
_QUERY = "?api-version=2022-09-01"


def _put(tenant: Tenant, **members: Any) -> Request:
    url = f"{tenant.group}/{_SERVICE}/syncGroups/verify{_QUERY}"
    return tenant.request("PUT", url, {"properties": {}, **members})


async def _sync_group(tenant: Tenant) -> None:
    body = {"location": tenant.location, "properties": {}}
    service = tenant.request("PUT", f"{tenant.group}/{_SERVICE}{_QUERY}", body)
    await create(tenant, service, "the Storage Sync Service")
    await create(tenant, _put(tenant), "the sync group")
    await _stored(tenant)


async def _stored(tenant: Tenant) -> Response:
    reply = await tenant.get(_put(tenant).target, expected=True)
    if not reply.ok:
        raise LookupFailedError("The sync group cannot be read.", reply)
    return reply


async def _unchanged(tenant: Tenant) -> Seen:
    await tenant.once(_sync_group)
    rule, request = StorageSync(), _put(tenant, tags={})
    if isinstance(await rule.on_request(request, tenant.context(rule, request)), Answer):
        return True, "The rule would answer the PUT from Azure's copy."
    await _stored(tenant)  # The rule is silent about a read that fails.
    return False, "The rule finds a difference between the PUT and Azure's copy."


async def _untagged(tenant: Tenant) -> Seen:
    await tenant.once(_sync_group)
    reply = conclusive(await tenant.complete(_put(tenant)))
    return succeeded(reply), f"The second PUT got {tenant.describe(reply)}."


async def _tags(tenant: Tenant) -> Seen:
    await tenant.once(_sync_group)
    rule, request = StorageSync(), _put(tenant, tags={"armproxy": "verify"})
    reply = conclusive(await tenant.complete(request))
    if not succeeded(reply):
        note = await rule.on_response(request, reply, tenant.context(rule, request))
        return note is not None, f"The PUT with a tag got {tenant.describe(reply)}."
    is_kept = bool((await _stored(tenant)).get("/tags"))
    return not is_kept, f"Azure {'kept' if is_kept else 'dropped'} the tag."


ASSUMPTIONS = (
    Assumption(
        "sync-unchanged",
        "Azure's copy of a sync group matches the PUT that made it, with empty tags or none.",
        _unchanged,
        _CREATES,
    ),
    Assumption(
        "sync-untagged", "A sync group takes a second PUT without tags.", _untagged, _CREATES
    ),
    Assumption(
        "sync-tags",
        "Azure drops a sync group's tags, or refuses them with the error that the rule explains.",
        _tags,
        _CREATES,
    ),
    Assumption(
        "sync-server-endpoint",
        "A server endpoint has the rule's defaults, and a PATCH escapes the error about tags.",
        "It needs a registered Windows server and a file share, which cost money.",
    ),
)
