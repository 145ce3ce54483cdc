"""Which calls a rule wants to see."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, cast

from propcache.api import cached_property

from armproxy.protocol.clouds import Service
from armproxy.protocol.messages import Request, Response

_SETS: tuple[tuple[str, Callable[[Any], Any]], ...] = (
    ("methods", str.upper),
    ("types", str.lower),
    ("body_contains", str.lower),
    ("headers", str.lower),
    ("error_codes", str.lower),
    ("statuses", int),
)


@dataclass(frozen=True, kw_only=True)
class Match:
    """Every condition that is set must hold. Nothing here minds letter case.

    A match with a condition on the response is never tried before the response has come.
    """

    service: Service | None = Service.ARM
    """None means both."""
    methods: Collection[str] = ()
    types: Collection[str] = ()
    """ARM types or Graph collections. `*` stands for any text, slashes included."""
    unparsed: bool = False
    """Only paths that do not parse."""
    min_api_version: str | None = None
    max_api_version: str | None = None
    """Both ends are included. `2023-01-01` as either end covers `2023-01-01-preview`."""
    body_contains: Collection[str] = ()
    """One of these words stands in the request's body. The test needs no parsing."""
    headers: Collection[str] = ()
    """The request has one of these headers."""
    when: Callable[[Request], bool] | None = None
    """A quick test of your own, for what changes during a run. One that raises counts as true."""
    exclude: "Match | Sequence[Match]" = ()
    """No request that one of these matches. They can have no condition on the response."""
    statuses: Collection[int] = ()
    error_codes: Collection[str] = ()
    """One of these codes stands in the error, at any depth."""
    failed: bool = False
    """Only a 4xx, a 5xx, or a 2xx that reports the failure of a write."""
    begins_operation: bool = False
    """Only the first reply to a write that goes on as a long-running operation."""
    polls: bool = False
    """Also the polls of an operation whose write meets the conditions on the request."""
    request_body: bool = True
    """False lets large bodies stream past, unless a hook before the send is to be called."""

    def __post_init__(self) -> None:
        """One value stands for a set of one, and a year or a date for the text that spells it."""
        settle = partial(object.__setattr__, self)
        for name, fold in _SETS:
            values = getattr(self, name)
            is_single = isinstance(values, str | int)
            try:
                settle(name, frozenset(map(fold, [values] if is_single else values or ())))
            except (TypeError, ValueError):
                kind = "numbers" if name == "statuses" else "texts"
                raise TypeError(f"Match: {name} must be a set of {kind}") from None
        for name in ("min_api_version", "max_api_version"):
            if getattr(self, name) is not None:
                settle(name, str(getattr(self, name)))
        if self.service is not None:
            settle("service", Service(str(self.service).lower()))
        exclusions = self.exclude if isinstance(self.exclude, list | tuple) else [self.exclude]
        if not all(isinstance(one, Match) and not one.needs_response for one in exclusions):
            raise TypeError("Match: exclude must be matches with no condition on the response")
        settle("exclude", tuple(exclusions))

    @cached_property
    def needs_response(self) -> bool:
        """Whether it has a condition on the response."""
        return bool(self.statuses or self.error_codes or self.failed or self.begins_operation)

    @cached_property
    def _needles(self) -> tuple[bytes, ...]:
        return tuple(word.encode() for word in self.body_contains)

    def covers(self, service: Service, method: str, resource_type: str | None) -> bool:
        """The conditions that the engine indexes."""
        if self.service not in (None, service) or (self.methods and method not in self.methods):
            return False
        if resource_type is None:
            return not self.types
        return not self.unparsed and (
            not self.types or any(fnmatchcase(resource_type, pattern) for pattern in self.types)
        )

    def accepts_request(self, request: Request) -> bool:
        """The conditions on the request that `covers` leaves out."""
        if self.min_api_version or self.max_api_version:
            version = (request.api_version or "").lower()
            last = (self.max_api_version or version).lower()
            if not version or version < (self.min_api_version or "").lower():
                return False
            if version[: len(last)] > last:
                return False
        if self.headers and not any(map(request.headers.__contains__, self.headers)):
            return False
        if self.when:
            with suppress(Exception):
                if not self.when(request):
                    return False
        if self.exclude and self._excludes(request):
            return False
        if self.body_contains:
            body = request.lowered
            # An escape such as \u0041 can spell any word.
            return any(map(body.__contains__, self._needles)) or (
                b"\\" in body and b"\\u00" in body
            )
        return True

    def _excludes(self, request: Request) -> bool:
        return any(
            one.covers(request.service, request.method, request.type)
            and one.accepts_request(request)
            for one in cast(Sequence[Match], self.exclude)
        )

    def accepts_status(self, status: int, *, poll: bool) -> bool:
        """`poll` says that a 2xx can report a failure, as one about a write can."""
        if self.begins_operation or (self.statuses and status not in self.statuses):
            return False
        return poll or status >= 400 or not (self.failed or self.error_codes)

    def accepts_response(self, response: Response, *, poll: bool) -> bool:
        """The conditions on the response."""
        if not self.accepts_status(response.status, poll=poll):
            return False
        if not (self.failed or self.error_codes):
            return True
        error = response.error
        return error is not None and (
            not self.error_codes or not error.codes.isdisjoint(self.error_codes)
        )
