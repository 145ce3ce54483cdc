"""As much of the data planes as Terraform's provider needs. `--simulate` turns this on."""

from armproxy.api import Request, Response
from armproxy.protocol.clouds import Hosts
from armproxy.simulator.azure import Azure, Handler
from armproxy.simulator.data_planes import key_vault, storage
from armproxy.simulator.data_planes.contents import Contents, not_imitated

_SERVICES = {
    ".vault.azure.net": ("microsoft.keyvault/vaults", key_vault.handle),
    ".core.windows.net": ("microsoft.storage/storageaccounts", storage.handle),
}


def serve(azure: Azure, request: Request, below: Handler) -> Response:
    """A layer above all others, which takes every host but ARM's and Graph's."""
    if Hosts().service_of(request.host):
        return below(request)
    name = request.host.partition(".")[0]
    for suffix, (owner_type, handle) in _SERVICES.items():
        if request.host.endswith(suffix):
            owners = (
                one for one in azure.resources.of_type(owner_type) if one["name"].lower() == name
            )
            if owner := next(owners, None):
                return handle(request, Contents(azure.resources, owner["id"]))
            return Response.of_error(404, "ResourceNotFound", f"{request.host} was not found.")
    return not_imitated(request)
