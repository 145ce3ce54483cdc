"""The known faults, at a strength at which a small configuration meets them."""

from collections.abc import Collection

from armproxy.api import Request, Response
from armproxy.simulator.azure import Azure, Handler
from armproxy.simulator.limits import Limits
from armproxy.simulator.services.busy_parents import BusyParents
from armproxy.simulator.services.replication import Replication

_SECONDS = 3


def inject(azure: Azure, faults: Collection[str]) -> None:
    if "busy-parents" in faults:
        _add_rival(azure)
    if "lag" in faults:
        replication = azure.service(Replication)
        replication.lag, replication.principal_lag = _SECONDS, 2 * _SECONDS
    if "throttling" in faults:
        azure.limits = Limits(tells_remaining=False)
        azure.limits.buckets |= {"reads": (10, 5), "writes": (1, 0.25)}


def _add_rival(azure: Azure) -> None:
    """Another pipeline is at work on each parent when its first child is written."""
    parents, met = azure.service(BusyParents), set[str]()
    parents.enabled = True

    def rival(request: Request, below: Handler) -> Response:
        child = request.resource if request.is_write else None
        if child and len(child.types) > 1 and child.parent and child.parent.key not in met:
            met.add(child.parent.key)
            parents.occupy(child.parent.key, _SECONDS)
        return below(request)

    azure.intercepts.append(rival)
