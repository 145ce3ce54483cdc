"""Microsoft.StorageSync 2022-09-01, from its specification and recordings of real traffic."""

import uuid
from collections.abc import Mapping
from typing import Any

from armproxy.api import Request, ResourceId, Response, thaw
from armproxy.simulator.azure import Azure, Handler, Simulated
from armproxy.simulator.operations import Finish

_CHILDREN = "microsoft.storagesync/storagesyncservices/"
_SYNC_GROUPS = _CHILDREN + "syncgroups"
_ANSWERED_AT_ONCE = (_CHILDREN.rstrip("/"), _SYNC_GROUPS)
_NUMBERS = ("volumeFreeSpacePercent", "tierFilesOlderThanDays")
_NUMBERS_ARE_TEXT_UNTIL = "2019-06-01"
_DEFAULTS = {
    "cloudTiering": "Off",
    "volumeFreeSpacePercent": 20,
    "tierFilesOlderThanDays": 0,
    "offlineDataTransfer": "Off",
    "initialDownloadPolicy": "NamespaceOnly",
    "initialUploadPolicy": "Merge",
    "localCacheMode": "UpdateLocallyCachedFiles",
}
_UPDATE_PROPERTIES = {
    "cloudTiering",
    "volumeFreeSpacePercent",
    "tierFilesOlderThanDays",
    "offlineDataTransfer",
    "offlineDataTransferShareName",
    "localCacheMode",
}
_TAGS_ERROR = {
    "code": "MgmtBadArgument",
    "message": "Encountered an unexpected change in the value of property 'Tags'. old =  ; "
    "new : System.Collections.Generic.Dictionary`2[System.String,System.String]",
}


class StorageSync(Simulated):
    def __init__(self, azure: Azure) -> None:
        super().__init__(azure)
        self.adds_tags = False
        """The second reading of the report: the service itself turns absent tags into `{}`."""

    def _holds_a_sync_group(self, delete: Request) -> bool:
        """For the service, and for its resource group. The error's code is inferred."""
        below = (
            v for k, v in self.azure.resources.documents.items() if k.startswith(f"{delete.key}/")
        )
        return any(document["type"].lower() == _SYNC_GROUPS for document in below)

    def handle(self, request: Request, below: Handler) -> Response:
        resource, resources = request.resource, self.azure.resources
        if request.method == "DELETE" and self._holds_a_sync_group(request):
            message = "The Storage Sync Service cannot be deleted while it has sync groups."
            return Response.of_error(409, "MgmtStorageSyncServiceNotEmpty", message)
        if request.method == "PUT" and request.type in _ANSWERED_AT_ONCE:
            response = below(request)
            if not (response.ok and resource and (stored := resources.get(resource))):
                return response
            if request.type == _SYNC_GROUPS:
                stored.pop("tags", None)  # The specification gives only the service tags.
                unique_id = str(uuid.uuid5(uuid.NAMESPACE_URL, resource.key))
                stored["properties"] = {"syncGroupStatus": "0", "uniqueId": unique_id}
            return Response.of(200, stored)
        is_child = resource and resource.name and (request.type or "").startswith(_CHILDREN)
        is_old = (request.api_version or "") <= _NUMBERS_ARE_TEXT_UNTIL
        if is_child and is_old and request.method == "GET":
            return _with_numbers_as_text(below(request))
        if not (resource and is_child and request.method in ("PUT", "PATCH")):
            return below(request)
        existing = resources.get(resource)
        if resources.missing_ancestor(resource) or (request.method == "PATCH" and not existing):
            return below(request)
        asked = thaw(request.get("/properties") or {})
        for name in asked.keys() & {"cloudTiering", "offlineDataTransfer"}:
            asked[name] = str(asked[name]).capitalize()
        if existing and request.method == "PATCH":
            update = {name: asked[name] for name in asked.keys() & _UPDATE_PROPERTIES}
            return self._accept(request, resource, existing["properties"] | update)
        if existing and (self.adds_tags or request.get("/tags") is not None):
            return Response.of(202, None, self._start(request, lambda: _TAGS_ERROR))
        if resource.types[-1].lower() == "serverendpoints":
            asked = (
                _DEFAULTS | {"friendlyName": "host.example", "serverName": "host.example"} | asked
            )
        return self._accept(request, resource, asked)

    def _accept(
        self, request: Request, resource: ResourceId, wanted: Mapping[str, Any]
    ) -> Response:
        resources = self.azure.resources
        before = resources.get(resource) or {"properties": wanted}
        resources.put(resource, before, "runServerJob")

        def finish() -> None:
            resources.put(resource, {"properties": wanted})

        return Response.of(202, None, self._start(request, finish))

    def _start(self, request: Request, finish: Finish) -> dict[str, str]:
        return self.azure.operations.start(request, finish, running="runServerJob")


def _with_numbers_as_text(response: Response) -> Response:
    for path in (f"/properties/{name}" for name in _NUMBERS):
        if (number := response.get(path)) is not None:
            response = response.with_value(path, str(number))
    return response
