"""Pulumi's names for resources, and their counterparts in the Terraform providers."""

import re
import shlex
from functools import cache

from armproxy.stacks.import_ids import terraform_types

_URN = re.compile(
    r"urn:pulumi:.+?::.+?::(?:[^:]+:[^:]*:[^:$]+\$)*(?P<type>[\w./:-]+)::(?P<name>.+)"
)
_CAPITAL = re.compile(r"(?<=[a-z0-9])(?=[A-Z])")
_NATIVE = "azure-native:"


def parts_of(urn: str) -> tuple[str, str] | None:
    """Its type and its name."""
    found = _URN.fullmatch(urn) if urn.isprintable() else None
    return (found["type"], found["name"]) if found else None


def is_native(token: str) -> bool:
    """Whether it is a type of the provider that uses ARM's own IDs."""
    return token.startswith(_NATIVE)


def snake_case(name: str) -> str:
    return _CAPITAL.sub("_", name).lower()


def terraform_type(token: str) -> str:
    """`azure:storage/account:Account` is `azurerm_storage_account`. Empty for other providers."""
    package, _, rest = token.partition(":")
    module, _, name = rest.rpartition(":")
    if package == "azuread":
        return f"azuread_{snake_case(name)}"
    if package != "azure" and not is_native(token):
        return ""
    known = _by_letters()
    in_module = known.get(f"{module.partition('/')[0]}{name}".lower())
    return in_module or known.get(name.lower()) or f"azurerm_{snake_case(name)}"


def import_command(token: str, name: str, identifier: str) -> str:
    """Without the flag, Pulumi would refuse to destroy what it has imported."""
    dashes = ["--"] if name.startswith("-") else []
    return shlex.join(["pulumi", "import", "--protect=false", *dashes, token, name, identifier])


@cache
def _by_letters() -> dict[str, str]:
    return {kind.removeprefix("azurerm_").replace("_", ""): kind for kind in terraform_types()}
