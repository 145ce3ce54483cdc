"""What the sender of a PUT means by leaving a key out. The body alone cannot say."""

import re
from enum import Enum, auto

from armproxy import Request

_ASKS_FOR_ALL = re.compile(
    r"terraform-provider-azurerm|pulumi-azure(?!-native|-?nextgen)|aso-controller", re.IGNORECASE
)
_HAS_STATE = re.compile(r"terraform-provider-azapi|pulumi-azure-native", re.IGNORECASE)


class Intent(Enum):
    REMOVAL = auto()
    ACCIDENT = auto()
    """The sender never managed that key."""
    UNKNOWN = auto()
    IN_STATE = auto()
    """It is a removal if the sender's state says that this resource declared the key."""


def intent_of(put: Request) -> Intent:
    # A body with these was built from a read, so what it lacks was taken out.
    if put.text("/id") or put.text("/etag"):
        return Intent.REMOVAL
    if command := put.headers.get("CommandName").split():
        return Intent.ACCIDENT if command[-1].lower() == "create" else Intent.REMOVAL
    agent = put.headers.get("User-Agent")
    if _HAS_STATE.search(agent):
        return Intent.IN_STATE
    return Intent.REMOVAL if _ASKS_FOR_ALL.search(agent) else Intent.UNKNOWN


def list_that_only_adds(put: Request) -> str:
    """The pointer to a list that the sender made of its one new entry. Empty for any other."""
    is_new_network = put.headers.get("CommandName").lower() == "network vnet create"
    # az names the flags that were typed. With --subnets the user wrote the whole list.
    is_whole = "--subnets" in put.headers.get("ParameterSetName").split()
    subnets = put.get("/properties/subnets")
    is_one = isinstance(subnets, list) and len(subnets) == 1
    return "/properties/subnets" if is_new_network and is_one and not is_whole else ""
