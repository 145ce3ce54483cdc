"""Azure's limits on the rate of calls: which one a call counts against, and what a reply says."""

import re
from typing import NamedTuple

from armproxy.protocol.clouds import Service
from armproxy.protocol.messages import Request, Response

RETRY_HEADERS = ("Retry-After", "Retry-After-Ms", "x-ms-retry-after-ms")
_BUSY = re.compile(
    rb'retryableerror|intransition|inprogress|another ?operation|exclusive lock|"59206"'
)
# Network gives its limits as details of the same RetryableError with which it says busy.
_NETWORKS_LIMITS = re.compile(rb"retryableerrordueto+(?:toomanycalls|highreaddatasize)")
_LIMITED = re.compile(rb"throttl|too ?many ?requests|rate ?limit")
_ARMS_OWN = ("SubscriptionRequestsThrottled", "TenantRequestsThrottled")
_KINDS = {"GET": "reads", "HEAD": "reads", "OPTIONS": "reads", "DELETE": "deletes"}
_REMAINING = {
    (kind, in_subscription): tuple(
        f"x-ms-ratelimit-remaining-{scope}-{kind}"
        for scope in (("subscription", "subscription-global") if in_subscription else ("tenant",))
    )
    for kind in ("reads", "writes", "deletes")
    for in_subscription in (True, False)
}
_REFILL = {"reads": 25.0, "writes": 10.0, "deletes": 10.0}
_SLOWER_READS = {"microsoft.storage": 800 / 300}
"""The providers whose documented limit on reads is below ARM's, in calls a second."""
_ONE_A_SECOND = ("identity", "identityprotection")


class Bucket(NamedTuple):
    caller: str
    place: str
    """A subscription, or the host for a tenant's calls."""
    kind: str
    type: str | None = None
    """Set for a provider's own limit."""
    operation: str = ""
    """Providers count lists and each action apart, and Graph has several services below a user."""

    @property
    def is_for_all(self) -> bool:
        """A provider's limit may be that of one resource alone, as Compute's are."""
        return self.type is None or self.type in _ONE_A_SECOND

    @property
    def refill(self) -> float:
        """Calls a second, as documented. For a provider's limit it is only a first guess."""
        return 1.0 if self.type in _ONE_A_SECOND else _REFILL[self.kind]


def is_throttling(response: Response) -> bool:
    """Whether it is a limit on the rate of calls. Providers also say 429 for a busy resource."""
    if response.status != 429:
        return False
    if _BUSY.search(response.lowered):
        return bool(_NETWORKS_LIMITS.search(response.lowered))
    has_code = bool(response.error and response.error.code)
    return not has_code or asks_to_wait(response) or bool(_LIMITED.search(response.lowered))


def asks_to_wait(response: Response) -> bool:
    """Whether it has a Retry-After in any form."""
    has_header = any(map(response.headers.__contains__, RETRY_HEADERS))
    return has_header or response.retry_after is not None


def buckets_of(request: Request) -> tuple[Bucket, Bucket]:
    """The service's own, and that of the provider or collection."""
    subscription = request.resource and request.resource.subscription
    place = subscription.lower() if subscription else request.host
    shared = Bucket(request.caller.key, place, _KINDS.get(request.method, "writes"))
    return shared, shared._replace(type=request.type or "", operation=_operation_of(request))


def _operation_of(request: Request) -> str:
    if resource := request.resource:
        return (resource.action or ("" if resource.name else "list")).lower()
    if request.graph and request.type not in _ONE_A_SECOND:
        return "".join(request.graph.rest[:1])
    return ""


def tightest_limit(request: Request) -> tuple[Bucket, float]:
    """Of the documented limits on this call, the one that refills most slowly, and its rate."""
    shared, providers = buckets_of(request)
    if request.type in _ONE_A_SECOND:
        return providers, providers.refill
    provider = (request.type or "").partition("/")[0]
    if shared.kind == "reads" and provider in _SLOWER_READS:
        return shared._replace(type=provider), _SLOWER_READS[provider]
    return shared, shared.refill


def remaining(request: Request, response: Response) -> int | None:
    """How many more calls ARM's bucket holds, if the reply says."""
    names = _REMAINING[_KINDS.get(request.method, "writes"), request.key[:15] == "/subscriptions/"]
    least = None
    for name in names:
        if (value := response.headers.get(name)).isdecimal() and len(value) < 10:
            least = int(value) if least is None else min(least, int(value))
    return least


def bucket_named(request: Request, refusal: Response) -> Bucket:
    """The one that this 429 says is empty."""
    shared, providers = buckets_of(request)
    # Graph is many services behind one host, each with limits of its own.
    if request.service is Service.GRAPH:
        return providers
    # ARM gives its own code also for a back end's limit on one operation, and then names that.
    is_arms = refusal.error and not refusal.error.codes.isdisjoint(_ARMS_OWN)
    is_arms = is_arms and b"and operation" not in refusal.lowered
    return shared if is_arms or remaining(request, refusal) == 0 else providers
