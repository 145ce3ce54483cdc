"""What is known of a client from its User-Agent."""

import re

from armproxy.protocol.messages import Request

# az and the Python SDK wait 300 s, and .NET and PowerShell 100 s. Terraform's and Pulumi's
# providers wait for the resource's own time-out, which is minutes.
_WAITS_LONG = re.compile(
    r"terraform-provider-az|pulumi-azure|azurecli|azsdk-python|azsdk-net-|azurepowershell",
    re.IGNORECASE,
)
_KEEPS_STATE = re.compile(
    r"terraform|opentofu|hashicorp|pulumi|aso-controller|crossplane|upjet", re.IGNORECASE
)


def waits_long(request: Request) -> bool:
    """Whether its sender is known to wait 100 s or more for a reply. A script may wait only 10."""
    return bool(_WAITS_LONG.search(request.headers.get("User-Agent")))


def keeps_state(request: Request) -> bool:
    """Whether its sender records what it makes, and will later destroy that."""
    return bool(_KEEPS_STATE.search(request.headers.get("User-Agent")))
