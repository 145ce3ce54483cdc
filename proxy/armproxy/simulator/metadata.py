"""ARM's `/metadata/endpoints` document, cut down to the fields that clients read."""

from typing import Any

from armproxy.api import Request, Response

_ARRAY_VERSIONS = ("2019-05-01", "2020-06-01")
_PUBLIC: dict[str, Any] = {
    "name": "AzureCloud",
    "portal": "https://portal.azure.com",
    "resourceManager": "https://management.azure.com/",
    "graph": "https://graph.windows.net/",
    "graphAudience": "https://graph.windows.net/",
    "microsoftGraphResourceId": "https://graph.microsoft.com/",
    "authentication": {
        "loginEndpoint": "https://login.microsoftonline.com",
        "audiences": ["https://management.core.windows.net/", "https://management.azure.com/"],
        "tenant": "common",
        "identityProvider": "AAD",
    },
    "suffixes": {"storage": "core.windows.net", "keyVaultDns": "vault.azure.net"},
}
ENVIRONMENT = _PUBLIC | {
    "authentication": _PUBLIC["authentication"]
    | {"loginEndpoint": "https://login.microsoftonline.com/"},
    "activeDirectoryDataLake": "https://datalake.azure.net/",
    "batch": "https://batch.core.windows.net/",
    "media": "https://rest.media.azure.net",
    "sqlManagement": "https://management.core.windows.net:8443/",
    "suffixes": {
        "acrLoginServer": ".azurecr.io",
        "azureFrontDoorEndpointSuffix": "azurefd.net",
        "keyvaultDns": ".vault.azure.net",
        "sqlServerHostname": ".database.windows.net",
        "storage": "core.windows.net",
    },
}
"""What a template's `environment()` gives."""


def metadata(request: Request) -> Response:
    if request.api_version == "2018-01-01":
        locations = ["westus2", "westeurope", "eastus"]
        endpoint = {"endpoint": "management.azure.com", "locations": locations}
        return Response.of(200, {"cloudEndpoint": {"public": endpoint}})
    return Response.of(200, [_PUBLIC] if request.api_version in _ARRAY_VERSIONS else _PUBLIC)
