"""Tells a limit on the rate of calls from the other things that Azure says with a 429."""

from armproxy.protocol.messages import Response

_BUSY_CODE = "RetryableErrorDueToAnotherOperation"
_BUSY_SITE = b'"59206"'


def is_throttling(response: Response) -> bool:
    """Network and Web also answer 429 when a resource is busy."""
    if response.status != 429:
        return False
    is_busy = bool(response.error and _BUSY_CODE in response.error.codes)
    return not (is_busy or _BUSY_SITE in response.content)
