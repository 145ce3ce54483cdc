"""Checks that a rule has the shape of one, and that it returns only what it may."""

import difflib
import inspect
from collections.abc import Sequence
from types import UnionType
from typing import Any

from armproxy.api import (
    Answer,
    Decision,
    Guard,
    Match,
    Note,
    Queue,
    Redeploy,
    Refuse,
    Request,
    Response,
    Retry,
    Rewrite,
    Rule,
    Watch,
    dumps,
)
from armproxy.errors import SettingsError

_ALLOWED: dict[str, tuple[type, ...]] = {
    "on_arrival": (Queue, Note),
    "on_request": (Rewrite, Answer, Refuse, Note),
    "on_response": (Answer, Retry, Redeploy, Watch, Refuse, Note),
    "on_operation_end": (Note,),
}
_ALLOWED_IN_GUARDS = _ALLOWED | {"on_arrival": (Refuse, Note), "on_request": (Refuse, Note)}
_HOOKS = (*_ALLOWED, "on_start", "on_summary", "on_plan")
_FIELD_TYPES: dict[str, type | UnionType] = {
    "reason": str,
    "key": str,
    "code": str,
    "quote": str,
    "budget": int | float,
    "after": int | float | None,
    "retry_after": int | float | None,
    "request": Request,
    "response": Response,
}
_FIXED_HEADERS = ("Host", "Authorization", "x-ms-authorization-auxiliary", "Transfer-Encoding")


class ContractError(Exception):
    """A rule returned something that it may not. The message is safe to log."""


def check_shape(rule: Rule | type[Rule], origin: str) -> None:
    """Raises SettingsError. A rule is checked again once built, since it can set `match` then."""
    matches = [rule.match] if isinstance(rule.match, Match) else rule.match
    is_list = isinstance(matches, list | tuple | set | frozenset)
    if not (is_list and all(isinstance(match, Match) for match in matches)):
        raise SettingsError(f"{origin}: match must be a Match, or a list of them, in {rule.id}.")
    for hook in _ALLOWED if isinstance(rule, type) else ():
        if not inspect.iscoroutinefunction(getattr(rule, hook)):
            raise SettingsError(f"{origin}: {hook} of {rule.id} must be an `async def`.")
    _check_hook_names(rule if isinstance(rule, type) else type(rule), origin)
    if not (isinstance(rule.priority, int) and isinstance(rule.time_limit, int | float)):
        raise SettingsError(f"{origin}: priority and time_limit must be numbers, in {rule.id}.")


def _check_hook_names(kind: type[Rule], origin: str) -> None:
    """A rule whose hook is misspelt would silently do nothing."""
    for name in dir(kind):
        is_like_a_hook = name.lower().startswith("on") and callable(getattr(kind, name))
        if name in _HOOKS or not is_like_a_hook:
            continue
        if nearest := difflib.get_close_matches(name.lower(), _HOOKS, n=1, cutoff=0.8):
            raise SettingsError(
                f"{origin}: {name} of {kind.id} is no hook. Did you mean {nearest[0]}?"
            )


def checked_decisions(
    result: Any, hook: str, original: Request, rule: Rule | None = None
) -> Sequence[Decision]:
    kinds = (_ALLOWED_IN_GUARDS if isinstance(rule, Guard) else _ALLOWED)[hook]
    decisions = result if isinstance(result, list | tuple) else [result]
    for decision in decisions:
        if not isinstance(decision, kinds):
            allowed = ", ".join(kind.__name__ for kind in kinds)
            raise ContractError(f"{hook} may return {allowed}, not {type(decision).__name__}.")
        for name, kind in _FIELD_TYPES.items():
            if hasattr(decision, name) and not isinstance(getattr(decision, name), kind):
                raise ContractError(f"A decision's {name} has the wrong type.")
        if isinstance(decision, Rewrite):
            _check_rewrite(decision.request, original)
        elif isinstance(decision, Answer) and not 200 <= decision.response.status <= 599:
            raise ContractError("An answer needs a final HTTP status.")
        try:
            dumps(
                [getattr(decision, "details", None), "".join(getattr(decision, "safe_paths", ()))]
            )
        except TypeError:
            raise ContractError("A decision's details or safe_paths are not JSON.") from None
    return decisions


def _check_rewrite(request: Request, original: Request) -> None:
    if (request.host, request.port) != (original.host, original.port) or any(
        request.headers.get(name) != original.headers.get(name) for name in _FIXED_HEADERS
    ):
        raise ContractError("A rewrite may not change the host or the token.")
    if request.is_write and not original.is_write:
        raise ContractError("A rewrite may not turn a read into a write.")
    line = request.method + request.target
    changed = line != original.method + original.target
    if changed and not (line.isascii() and line.isprintable() and " " not in line):
        raise ContractError("A rewritten target must be percent-encoded.")
