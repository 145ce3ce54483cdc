"""The wait that a reply asks for. Azure's services say it in several ways."""

import re
import time
from email.utils import mktime_tz, parsedate_tz

from armproxy.protocol.headers import Headers

_MILLISECONDS = ("Retry-After-Ms", "x-ms-retry-after-ms")
# Cost Management sends one for each of its quotas, and no Retry-After.
_QUOTA_HEADER = re.compile(r"x-ms-ratelimit-.+-retry-after", re.IGNORECASE)
_IN_MESSAGE = re.compile(rb"(?:retried in|retry after|try again after) '?(\d{1,9})'? seconds")


def in_headers(headers: Headers) -> float | None:
    for name in _MILLISECONDS:
        if (milliseconds := _number(headers.get(name))) is not None:
            return milliseconds / 1000
    value = headers.get("Retry-After")
    seconds = _number(value)
    return _until(value, headers.get("Date")) if value and seconds is None else seconds


def in_refusal(headers: Headers, lowered_body: bytes) -> float | None:
    """Of a 429: the longest wait in a header, or else the one in its message."""
    quotas = (_number(value) for name, value in headers if _QUOTA_HEADER.fullmatch(name))
    if waits := [wait for wait in (in_headers(headers), *quotas) if wait is not None]:
        return max(waits)
    said = _IN_MESSAGE.search(lowered_body)
    return float(said[1]) if said else None


def _number(text: str) -> float | None:
    return float(text) if text.isdecimal() and len(text) < 10 else None


def _until(date: str, sent: str) -> float | None:
    """By the reply's own Date where it has one, since this machine's clock can differ."""
    then = _timestamp(date)
    return None if then is None else max(then - (_timestamp(sent) or time.time()), 0)


def _timestamp(date: str) -> float | None:
    try:
        parts = parsedate_tz(date)
        # HTTP's dates are in GMT, also in the old form that names no zone.
        return float(mktime_tz((*parts[:9], parts[9] or 0))) if parts else None
    except (ValueError, OverflowError):
        return None
