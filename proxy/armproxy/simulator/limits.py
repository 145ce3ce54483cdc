"""ARM's and Graph's token buckets, with the sizes and headers that their documentation gives."""

import math
from dataclasses import dataclass, field

from armproxy.api import Request, Response

_GLOBAL_FACTOR = 15
_KINDS = {"GET": "reads", "HEAD": "reads", "DELETE": "deletes"}


def _documented() -> dict[str, tuple[float, float]]:
    return {
        "reads": (250, 25),
        "writes": (200, 10),
        "deletes": (200, 10),
        "graph reads": (3500, 350),
        "graph writes": (3000, 20),
        "conditional access": (1, 1),
    }


@dataclass
class Limits:
    buckets: dict[str, tuple[float, float]] = field(default_factory=_documented)
    """For each kind of call, the size of its bucket and its refill a second."""
    tells_remaining: bool = True
    refusals: int = 0
    _levels: dict[tuple[str, ...], tuple[float, float]] = field(default_factory=dict)

    def take(self, request: Request, now: float) -> tuple[Response | None, dict[str, str]]:
        """A refusal if a bucket is empty, and the headers of any reply."""
        kind = _KINDS.get(request.method, "writes")
        if request.graph:
            return self._take_in_graph(request, kind, now)
        subscription = (request.resource and request.resource.subscription) or ""
        scope = "subscription" if subscription else "tenant"
        counts = {scope: self._draw(kind, (request.caller.key, subscription), 1, now)}
        if subscription and counts[scope] >= 0:
            counts[f"{scope}-global"] = self._draw(kind, (subscription,), _GLOBAL_FACTOR, now)
        headers = {
            f"x-ms-ratelimit-remaining-{name}-{kind}": str(max(int(left), 0))
            for name, left in counts.items()
            if self.tells_remaining
        }
        if (least := min(counts.values())) >= 0:
            return None, headers
        code = f"{scope.capitalize()}RequestsThrottled"
        return self._refusal(code, kind, least), headers

    def _take_in_graph(
        self, request: Request, kind: str, now: float
    ) -> tuple[Response | None, dict[str, str]]:
        is_policy = "/identity/conditionalaccess/" in request.key
        kind = "conditional access" if is_policy else f"graph {kind.replace('deletes', 'writes')}"
        left = self._draw(kind, () if is_policy else (request.caller.key,), 1, now)
        headers, used = {"x-ms-resource-unit": "1"}, 1 - left / self.buckets[kind][0]
        if used > 0.8 and not is_policy:
            headers["x-ms-throttle-limit-percentage"] = f"{used:.2f}"
        if left >= 0:
            return None, headers
        refusal = self._refusal("TooManyRequests", kind, left)
        return Response.of(429, refusal.json) if is_policy else refusal, headers

    def _draw(self, kind: str, owner: tuple[str, ...], factor: int, now: float) -> float:
        """What is left after the call. If that is below 0, nothing was drawn."""
        size, refill = (factor * figure for figure in self.buckets[kind])
        level, at = self._levels.get((kind, *owner), (size, now))
        level = min(level + (now - at) * refill + 1e-9, size)
        self._levels[kind, *owner] = (level - (level >= 1), now)
        return level - 1

    def _refusal(self, code: str, kind: str, left: float) -> Response:
        self.refusals += 1
        seconds = math.ceil(-left / self.buckets[kind][1])
        message = (
            f"Number of requests exceeded the limit. Please try again after {seconds} seconds."
        )
        return Response.of_error(429, code, message).with_header("Retry-After", str(seconds))
