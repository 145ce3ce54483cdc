"""Finds the rules that can apply to a call without asking each one.

The answer depends only on the service, the method and the type, so it is worked out once for each.
A body that no rule wants is then never parsed, and many rules cost no more than a few.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from armproxy.api import Guard, Match, Request, Response, Rule, Service
from armproxy.engine.contract import check_shape

_LONGEST_CACHED = 2000


@dataclass(frozen=True)
class Candidate:
    rule: Rule
    matches: tuple[Match, ...]

    def wants_request(self, request: Request) -> bool:
        for match in self.matches:  # noqa: SIM110 (a generator takes three times as long)
            if match.accepts_request(request):
                return True
        return False

    def wants_response(self, request: Request, response: Response, *, poll: bool) -> bool:
        for match in self.matches:
            if match.accepts_response(response, poll=poll) and match.accepts_request(request):
                return True
        return False


@dataclass(frozen=True)
class Plan:
    """The candidates for each hook, in running order, for one service, method and type."""

    on_arrival: tuple[Candidate, ...]
    on_request: tuple[Candidate, ...]
    on_response: tuple[Candidate, ...]
    on_poll: tuple[Candidate, ...]
    on_operation_begun: tuple[Candidate, ...]
    on_operation_end: tuple[Candidate, ...]
    request_body: bool
    precedes_queued_write: bool
    """Whether it is a read of something whose writes can be queued."""
    guards_on_arrival: tuple[Candidate, ...]
    guards_on_request: tuple[Candidate, ...]
    """Guards are in neither `on_arrival` nor `on_request`, since no priority may pass them."""
    _by_status: dict[tuple[int, bool], tuple[Candidate, ...]] = field(default_factory=dict)

    def on_status(self, status: int, failed: bool = False) -> tuple[Candidate, ...]:
        """Those of `on_response` that can match such a reply. `failed` is a 2xx with an error."""
        found = self._by_status.get((status, failed))
        if found is None:
            narrowed = (
                Candidate(
                    c.rule, tuple(m for m in c.matches if m.accepts_status(status, poll=failed))
                )
                for c in self.on_response
            )
            found = self._by_status[status, failed] = tuple(c for c in narrowed if c.matches)
        return found

    def sees_early(self, request: Request) -> bool:
        """Whether a rule is asked before the request is sent."""
        guards = self.guards_on_arrival + self.guards_on_request
        return any(c.wants_request(request) for c in (*self.on_arrival, *self.on_request, *guards))


def _overrides(rule: Rule, hook: str) -> bool:
    return getattr(type(rule), hook) is not getattr(Rule, hook)


class Index:
    def __init__(self, rules: Sequence[Rule]) -> None:
        for rule in rules:
            check_shape(rule, "rules")
        self.rules = sorted(rules, key=lambda rule: (rule.priority, rule.id))
        self.observed = frozenset(rule.id for rule in rules if rule.observes_only)
        """The IDs of the rules that are in observe mode by themselves."""
        self._plan = lru_cache(maxsize=2048)(self._make_plan)

    def plan(self, request: Request) -> Plan:
        make = self._plan if len(request.path) < _LONGEST_CACHED else self._make_plan
        return make(request.service, request.method, request.type)

    def _make_plan(self, service: Service, method: str, resource_type: str | None) -> Plan:
        covering = [
            (
                rule,
                [match for match in _matches(rule) if match.covers(service, method, resource_type)],
            )
            for rule in self.rules
        ]

        def candidates(
            hook: str,
            *,
            early: bool = False,
            polls: bool = False,
            guards: bool = False,
            begun: bool = False,
        ) -> tuple[Candidate, ...]:
            found = []
            for rule, matches in covering:
                if early and isinstance(rule, Guard) != guards:
                    continue
                usable = tuple(
                    match
                    for match in matches
                    if not (early and match.needs_response)
                    if match.polls or not polls
                    if match.begins_operation or not begun
                )
                if usable and _overrides(rule, hook):
                    found.append(Candidate(rule, usable))
            return tuple(found)

        return Plan(
            candidates("on_arrival", early=True),
            candidates("on_request", early=True),
            candidates("on_response"),
            candidates("on_response", polls=True),
            candidates("on_response", begun=True),
            candidates("on_operation_end"),
            any(match.request_body for _, matches in covering for match in matches),
            method == "GET" and bool(self._make_plan(service, "PUT", resource_type).on_arrival),
            candidates("on_arrival", early=True, guards=True),
            candidates("on_request", early=True, guards=True),
        )


def _matches(rule: Rule) -> Sequence[Match]:
    return [rule.match] if isinstance(rule.match, Match) else rule.match
