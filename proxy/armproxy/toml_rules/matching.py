"""Turns a `match` table into the narrowest Match, and tests what a Match cannot."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from armproxy.api import Match, Request, Service, split_path
from armproxy.toml_rules.table import ExcludeTable, MatchTable, RuleTable, each

_WRITES = ("PUT", "PATCH", "POST", "DELETE")
_WORD = re.compile(r"[A-Za-z]\w*", re.ASCII)


@dataclass(frozen=True, kw_only=True)
class ScopedMatch(Match):
    """Turns a call outside its scopes away before the rule is asked."""

    scopes: tuple[tuple[str, list[str]], ...]
    """For each: its longest plain text, which is quick to look for, and its segments."""

    def accepts_request(self, request: Request) -> bool:
        for text, patterns in self.scopes:
            if text in request.key:
                path = request.key.split("/")[1:]
                if len(patterns) <= len(path) and all(map(fnmatchcase, path, patterns)):
                    return super().accepts_request(request)
        return False


@dataclass(frozen=True, kw_only=True)
class Exclusion(ScopedMatch):
    """A body that cannot be read meets no condition, so it is not excluded."""

    table: ExcludeTable

    def accepts_request(self, request: Request) -> bool:
        return super().accepts_request(request) and body_matches(self.table, request)


def compile_match(table: RuleTable) -> Match:
    match = table.match
    methods: tuple[str, ...] = each(match.method)
    if not (methods or match.needs_response):
        methods = ("PUT", "PATCH") if table.actions == table.edits else _WRITES
    exclusions: tuple[ExcludeTable, ...] = each(match.exclude)
    reads_body = match.body or any(one.body for one in exclusions)
    conditions: dict[str, Any] = {
        **_on_request(match, match.service),
        "methods": methods,
        "exclude": [
            Exclusion(**_on_request(one, match.service), scopes=_scopes(one), table=one)
            for one in exclusions
        ],
        "body_contains": _telltale_words(table),
        "statuses": frozenset(each(match.status)),
        "error_codes": each(match.error_code),
        "polls": bool(table.note and match.error_code and not match.status),
        "request_body": bool(reads_body or set(table.actions) - {"refuse", "note"}),
    }
    if not match.scope:
        return Match(**conditions)
    return ScopedMatch(**conditions, scopes=_scopes(match))


def _on_request(match: MatchTable | ExcludeTable, service: str) -> dict[str, Any]:
    return {
        "service": Service(service),
        "methods": each(match.method),
        "types": each(match.type),
        "min_api_version": match.min_api_version,
        "max_api_version": match.max_api_version,
    }


def _scopes(match: MatchTable | ExcludeTable) -> tuple[tuple[str, list[str]], ...]:
    return tuple(map(_scope, each(match.scope or "/")))


def _scope(scope: str) -> tuple[str, list[str]]:
    segments = split_path(scope.lower())
    text = max("/".join(segments).split("*"), key=len)
    return text, [segment.replace("[", "[[]") for segment in segments]


def _telltale_words(table: RuleTable) -> list[str]:
    """Words of which one must be in the body, so that any other body is never parsed."""
    paths = list(table.match.body)[:1]
    if all(action.startswith("remove") for action in table.actions):
        paths = [path for edit in table.edits for path in table.pointers(edit)]
    words = [next(filter(_WORD.fullmatch, reversed(path.split("/"))), "") for path in paths]
    return words if all(words) else []


def body_matches(match: MatchTable | ExcludeTable, request: Request) -> bool:
    return all(
        any(_same(path.lower(), request.get(path), value) for value in each(wanted))
        for path, wanted in match.body.items()
    )


def _same(path: str, found: Any, wanted: Any) -> bool:
    if not (isinstance(found, str) and isinstance(wanted, str)):
        return bool(found == wanted) and isinstance(found, bool) == isinstance(wanted, bool)
    if path.startswith("/tags/"):  # Azure minds the case of a tag's value.
        return found == wanted
    if path == "/location":  # "West US 2" is westus2.
        found, wanted = found.replace(" ", ""), wanted.replace(" ", "")
    return bool(found.lower() == wanted.lower())
