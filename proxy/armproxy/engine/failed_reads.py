"""Picks the reads that belong in the log although no rule touched them."""

from collections import OrderedDict

from armproxy.api import Request, Response

_MAX_KEPT = 2000


def is_failure(status: int) -> bool:
    """Clients read a resource to learn whether it exists, so a 404 is an answer."""
    return status >= 400 and status != 404


class FailedReads:
    def __init__(self) -> None:
        self._unrecovered: OrderedDict[int, None] = OrderedDict()

    def is_notable(self, read: Request, response: Response | None) -> bool:
        """Whether it failed, or is the first to work after the same read failed."""
        failed = response is None or is_failure(response.status)
        if not (failed or self._unrecovered):
            return False
        key = hash((read.caller.key, read.target))
        if not failed:
            return self._unrecovered.pop(key, True) is None
        self._unrecovered[key] = None
        if len(self._unrecovered) > _MAX_KEPT:
            self._unrecovered.popitem(last=False)
        return True
