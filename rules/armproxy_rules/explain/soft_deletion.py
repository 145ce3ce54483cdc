"""A deleted resource that still holds its name. The proxy never purges or restores one itself."""

import re
import shlex
from typing import NamedTuple

from armproxy import AzureError, Note, Request
from armproxy_rules.tables import parsed_id


class _Service(NamedTuple):
    said: str
    """A pattern for the code and the message together, in lower case."""
    purge: str
    restore: str


_PLACE = "--name {name} --resource-group {group} --location {location}"
_REGION = "--name {name} --location {location}"
_SERVICES = {
    "microsoft.cognitiveservices/accounts": _Service(
        "flagmustbesetforrestore",
        f"az cognitiveservices account purge {_PLACE}",
        f"az cognitiveservices account recover {_PLACE}",
    ),
    "microsoft.keyvault/managedhsms": _Service(
        "hsm.{0,200}deleted state",
        "az keyvault purge --hsm-name {name} --location {location}",
        "az keyvault recover --hsm-name {name} --resource-group {group} --location {location}",
    ),
    "microsoft.keyvault/vaults": _Service(
        "vault.{0,200}(?:deleted state|recoverable state|recently deleted)",
        f"az keyvault purge {_REGION}",
        f"az keyvault recover {_PLACE}",
    ),
    "microsoft.apimanagement/service": _Service(
        "servicealreadyexistsinsoftdeletedstate",
        "az apim deletedservice purge --service-name {name} --location {location}",
        "the same PUT with properties.restore set to true",
    ),
    "microsoft.appconfiguration/configurationstores": _Service(
        "(?:configuration store|nameunavailable).{0,200}deleted",
        f"az appconfig purge {_REGION}",
        f"az appconfig recover {_REGION}",
    ),
    "microsoft.machinelearningservices/workspaces": _Service(
        "soft.deleted workspace exists",
        "az ml workspace delete --permanently-delete --name {name} --resource-group {group}",
        "Recently deleted, on the portal's list of Machine Learning workspaces",
    ),
    "microsoft.operationalinsights/workspaces": _Service(
        "workspace.{0,200}soft.delet",
        "az monitor log-analytics workspace delete --force --name {name} --resource-group {group}",
        "az monitor log-analytics workspace recover --name {name} --resource-group {group}",
    ),
}
_SOFT_DELETED = re.compile(r"soft.?delet|deleted state")
_LONGEST_READ = 2000


def note_on(call: Request, error: AzureError) -> Note | None:
    """The commands are a quote, since they hold the body's location."""
    said = " ".join(f"{error.code} {error.message[:_LONGEST_READ]}".lower().split())
    is_own = call.type in _SERVICES
    resource = call.resource if is_own else parsed_id(error.target)
    kind = resource.type.lower() if resource else ""
    candidates = [_SERVICES[kind]] if kind in _SERVICES else _SERVICES.values()
    service = next((one for one in candidates if re.search(one.said, said)), None)
    if service is None and kind in _SERVICES and _SOFT_DELETED.search(said):
        service = _SERVICES[kind]
    if service is None or call.method != "PUT":
        return None
    known = resource if kind in _SERVICES else None
    words = {
        "name": (known and known.name) or "NAME",
        "group": (known and known.resource_group) or "GROUP",
        "location": (is_own and call.text("/location")) or "LOCATION",
    }
    purge, restore = (
        command.format(**{key: shlex.quote(word) for key, word in words.items()})
        for command in (service.purge, service.restore)
    )
    return Note(
        "A deleted resource still holds this name. Restore it, or purge it and lose its data.",
        quote=f"To restore: {restore} ; to purge: {purge}",
    )
