"""Rule `storage-sync`.

It is not known whether the client or the service supplies the tags that cause the error. So the
rule avoids the PUT where it can, and drops unchanged tags where it cannot.
"""

from collections.abc import Mapping
from typing import Any

from armproxy import (
    Answer,
    Context,
    Decisions,
    Match,
    Note,
    Request,
    Response,
    Rewrite,
    Rule,
    effects,
    pointer,
    value_at,
)
from armproxy_rules.tables import AFTER_EDITS, read_target

_CHILDREN = {"Microsoft.StorageSync/storageSyncServices/*"}
_SERVER_ENDPOINTS = "syncgroups/serverendpoints"
_UNSET = ()
# Each setting that a PUT can carry, with the values that leaving it out stands for.
_SETTINGS: dict[str, dict[str, tuple[Any, ...]]] = {
    "syncgroups": {},
    "syncgroups/cloudendpoints": {
        "storageAccountResourceId": _UNSET,
        "azureFileShareName": _UNSET,
        "storageAccountTenantId": _UNSET,
        "friendlyName": _UNSET,
    },
    _SERVER_ENDPOINTS: {
        "serverLocalPath": _UNSET,
        "serverResourceId": _UNSET,
        "friendlyName": _UNSET,
        "cloudTiering": ("Off",),
        "volumeFreeSpacePercent": (20,),
        "tierFilesOlderThanDays": (0,),
        "offlineDataTransfer": ("Off",),
        "offlineDataTransferShareName": _UNSET,
        "localCacheMode": ("UpdateLocallyCachedFiles",),
        "initialDownloadPolicy": ("NamespaceOnly", "NamespaceThenModifiedFiles"),
        "initialUploadPolicy": ("Merge",),
    },
}
_PATCHABLE = {
    "cloudTiering",
    "volumeFreeSpacePercent",
    "tierFilesOlderThanDays",
    "offlineDataTransfer",
    "offlineDataTransferShareName",
    "localCacheMode",
}
# Some API versions give these back as strings.
_NUMBERS = {"volumeFreeSpacePercent", "tierFilesOlderThanDays"}
_CASE_MATTERS = {"friendlyName", "serverLocalPath"}
_ENVELOPE = {"id", "name", "type", "systemdata", "location", "tags", "properties"}


class StorageSync(Rule):
    """Repeating the PUT of a StorageSync endpoint fails with MgmtBadArgument about Tags.

    For a child resource that exists, the rule answers from Azure's own copy when the PUT changes
    nothing, and sends a PATCH when only patchable settings of a server endpoint change. Otherwise
    it drops unchanged tags, forwards the PUT, and explains the failure if it comes.
    """

    id = "storage-sync"
    priority = AFTER_EDITS
    match = (
        Match(methods={"PUT"}, types=_CHILDREN),
        Match(methods={"PUT"}, types=_CHILDREN, error_codes={"MgmtBadArgument"}, polls=True),
    )

    async def on_request(self, request: Request, context: Context) -> Decisions:
        resource = request.resource
        if not (resource and resource.name and isinstance(request.document, dict)):
            return None
        if context.is_racing():
            return None
        current, is_settled = await read_target(request, context)
        if current is None:
            return None
        if _member(request, "/tags") != _member(current, "/tags"):
            return None

        kind = "/".join(resource.types[1:]).lower()
        is_comparable = is_settled and not request.is_conditional
        changes = _changes(request, current, kind) if is_comparable else None
        if changes == {}:
            return Answer(current, "The resource already is as the PUT asks, so it was not sent.")
        if changes and kind == _SERVER_ENDPOINTS and changes.keys() <= _PATCHABLE:
            patch = request.with_method("PATCH").with_json({"properties": changes})
            return Rewrite(patch, f"Only {', '.join(changes)} changed, so a PATCH was sent.")
        untagged = request.without("/tags")
        if untagged is not request:
            return Rewrite(untagged, "Unchanged tags make Azure fail this PUT.")
        return None

    async def on_response(
        self, request: Request, response: Response, context: Context
    ) -> Decisions:
        error = response.error
        if not (error and "mgmtbadargument" in error.codes):
            return None
        if not any("tags" in cause.message.lower() for cause in error.walk()):
            return None
        return Note(
            "StorageSync child resources have no tags, and Azure can fail any PUT of one that "
            "exists. Remove its tags, also those from an Azure Policy. To change a setting that "
            "PATCH cannot change, recreate the resource."
        )


def _member(message: Request | Response, path: str) -> Any:
    """Absent, null and `{}` are the same."""
    value = message.get(path)
    return {} if value is None else value


def _changes(request: Request, current: Response, kind: str) -> dict[str, Any] | None:
    """The settings that the PUT would change, with their new values. None when that is unclear."""
    settings = _SETTINGS.get(kind)
    asked, stored = _member(request, "/properties"), _member(current, "/properties")
    if settings is None or not (isinstance(asked, Mapping) and isinstance(stored, Mapping)):
        return None
    # Clients that read, edit and write send Azure's own fields back, and Azure ignores them.
    own = (
        n
        for n in (*asked, *stored)
        if effects.is_read_only(request.type or "", pointer("properties", n))
    )
    known = {name.lower() for name in (*settings, *own)}
    for document, there, expected in (
        (request.json, current.json, _ENVELOPE),
        (asked, stored, known),
        # It may be a setting of a later API version, which a PUT without it resets.
        (stored, asked, known),
    ):
        for name, value in document.items():
            if name.lower() not in expected and value != value_at(there, pointer(name)):
                return None

    changes = {}
    for name, defaults in settings.items():
        wanted, found = value_at(asked, f"/{name}"), value_at(stored, f"/{name}")
        if wanted is not None:
            if not _same(name, wanted, found if found is not None else (*defaults, None)[0]):
                changes[name] = wanted
        elif found not in (None, "") and not _is_default(name, found, defaults, stored):
            if not defaults:
                return None
            changes[name] = defaults[0]
    return changes


def _is_default(name: str, found: Any, defaults: tuple[Any, ...], stored: Any) -> bool:
    if name == "friendlyName":
        # Azure names an endpoint after its server or its share.
        return found in (value_at(stored, "/serverName"), value_at(stored, "/azureFileShareName"))
    return any(_same(name, found, default) for default in defaults)


def _same(name: str, left: Any, right: Any) -> bool:
    if name in _NUMBERS and str(left) == str(right):
        return True
    if isinstance(left, str) and isinstance(right, str) and name not in _CASE_MATTERS:
        return left.lower() == right.lower()
    return bool(left == right) and isinstance(left, bool) == isinstance(right, bool)
