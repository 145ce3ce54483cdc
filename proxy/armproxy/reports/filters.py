"""Which calls a report is about."""

import copy
import fnmatch
import math
import re
from collections.abc import Sequence
from datetime import datetime
from urllib.parse import unquote

from armproxy.audit.records import Address, Record, RuleError
from armproxy.reports.calls import Call

LAST_RUN = "last"


class Filters:
    """Each filter that is set must hold, by any one of its values."""

    def __init__(
        self,
        *,
        rules: Sequence[str] = (),
        outcomes: Sequence[str] = (),
        resources: Sequence[str] = (),
        runs: Sequence[str] = (),
        labels: Sequence[str] = (),
        since: datetime | None = None,
        until: datetime | None = None,
    ) -> None:
        self.rules = frozenset(map(str.lower, rules))
        self.outcomes = frozenset(outcomes)
        self.runs = frozenset(map(str.lower, runs))
        self.labels = frozenset(map(str.lower, labels))
        self.since = since.timestamp() if since else -math.inf
        self.until = until.timestamp() if until else math.inf
        self._resources = [_pattern(resource) for resource in resources]
        named = {"rule": rules, "outcome": outcomes, "resource": resources, "run": runs} | {
            "label": labels,
            "since": [since.isoformat(timespec="seconds")] if since else [],
            "until": [until.isoformat(timespec="seconds")] if until else [],
        }
        self.given = {name: list(values) for name, values in named.items() if values}

    def of_run(self, run: str) -> "Filters":
        narrowed = copy.copy(self)
        narrowed.runs, narrowed.given = frozenset([run]), self.given | {"run": [run]}
        return narrowed

    def covers(self, record: Record, start: float, end: float) -> bool:
        return end >= self.since and start <= self.until and self.covers_job(record)

    def covers_call(self, call: Call) -> bool:
        subject, (start, seconds) = call.subject, call.span()
        if self.outcomes and call.outcome not in self.outcomes:
            return False
        if self.rules and self.rules.isdisjoint(seen.decision.rule for seen in call.decisions):
            return False
        return self.covers(subject, start, start + seconds) and self.covers_path(subject.path)

    def covers_job(self, record: Record) -> bool:
        return self.has_label(record) and (not self.runs or record.run in self.runs)

    def has_label(self, record: Record) -> bool:
        return not self.labels or (record.label or "").lower() in self.labels

    def covers_path(self, path: str) -> bool:
        if not self._resources:
            return True
        path = unquote(path).lower()
        return any(pattern.match(path) for pattern in self._resources)

    def covers_rule_error(self, record: RuleError) -> bool:
        is_of_other_rule = self.rules and record.rule not in self.rules
        if self.outcomes or is_of_other_rule:
            return False
        return self.covers_moment(record) and self.covers_path(record.path or "")

    def covers_orphan(self, record: Address) -> bool:
        is_wanted = not (self.rules or self.outcomes)
        return is_wanted and self.covers_moment(record) and self.covers_path(record.path)

    def covers_moment(self, record: Record) -> bool:
        time = record.time.timestamp()
        return self.covers(record, time, time)


def _pattern(resource: str) -> re.Pattern[str]:
    return re.compile(fnmatch.translate(f"*{unquote(resource).lower().replace('[', '[[]')}*"))
