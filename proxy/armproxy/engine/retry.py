"""Whether a refused call may go again, and after how long."""

import random

from armproxy.api import Request, Response, Retry, effects
from armproxy.engine.exchange import Exchange

_FIRST_BACKOFF = 1.0
_LONGEST_BACKOFF = 15.0
_JITTER = 0.25


def why_not(
    retry: Retry, exchange: Exchange, sent: Request, response: Response, now: float
) -> str | None:
    """What forbids the retry, apart from other writes."""
    is_refusal = response.status >= 400 and response.error and response.error.codes
    if not (is_refusal or effects.only_reads(sent)):
        return "Azure did not refuse it with an error code"
    if exchange.original.stream:
        return "its body was too large to keep"
    left = exchange.deadline(retry.budget) - now
    if left <= 0 or _shortest(retry, response) > left:
        tries = f"{exchange.attempt} {'try' if exchange.attempt == 1 else 'tries'}"
        return f"its time ran out after {tries} in {now - exchange.arrived:.0f} s"
    return None


def pause(retry: Retry, exchange: Exchange, response: Response, now: float) -> float:
    backoff = min(_FIRST_BACKOFF * 2 ** min(exchange.attempt - 1, 10), _LONGEST_BACKOFF)
    wanted = max(_shortest(retry, response), backoff) * (1 + random.random() * _JITTER)
    return float(max(min(wanted, exchange.deadline(retry.budget) - now), 0))


def _shortest(retry: Retry, response: Response) -> float:
    return max(response.retry_after or 0, retry.after or 0)
