"""What a caller lacks, read from the three ways in which ARM words a denial."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from armproxy.protocol.errors import AzureError

# A linked denial first names an action that the caller has, so the negation is part of the match.
# The codes vary with the provider and with the nesting, and the sentence does not.
_MISSING = re.compile(
    r"""
    (?: does\ not\ have\ (?:authorization|permission) | ABAC\ condition[a-z ]{0,30}? )
    \ to\ perform\ action(?:\(s\))? \s++ '(?P<actions>[^']{1,5000}+)' \s++
    (?: over\ scope | at\ scope | on\ the\ (?P<linked>linked)\ scope(?:\(s\))? )
    \s++ '(?P<scopes>[^']{1,50000}+)'
    """,
    re.VERBOSE | re.IGNORECASE,
)
_ACTION = re.compile(r"[A-Za-z][\w.-]{0,99}(?:/[\w.*-]{1,100}){0,12}", re.ASCII)
_SCOPE = re.compile(r"/(?:(?:subscriptions|providers)/[^?&=;\x00-\x1f]{1,1000})?", re.IGNORECASE)
_BETWEEN_SCOPES = re.compile(r",\s*(?=/)")


class Denial(NamedTuple):
    action: str
    """As Azure spells it. On a linked scope that can be a bare verb, such as `read`."""
    scope: str
    linked: bool = False
    """Whether the scope is another resource, which the request's body names."""


def denials_in(error: AzureError) -> tuple[Denial, ...]:
    """Each missing action once for each scope, from every depth of the error."""
    found: dict[tuple[str, str], Denial] = {}
    for one in error.walk():
        for denial in _denials_in_message(one.message):
            found.setdefault((denial.action.lower(), denial.scope.lower()), denial)
    return tuple(found.values())


def _denials_in_message(message: str) -> Iterator[Denial]:
    for found in _MISSING.finditer(message):
        actions = [action.strip() for action in found["actions"].split(",")]
        scopes = _BETWEEN_SCOPES.split(found["scopes"].strip())
        # Lists of one length go together "respectively". Otherwise no pair can be ruled out.
        pairs = (
            zip(actions, scopes, strict=True)
            if len(actions) == len(scopes)
            else ((action, scope) for action in actions[:20] for scope in scopes[:100])
        )
        for action, scope in pairs:
            if _ACTION.fullmatch(action) and _SCOPE.fullmatch(scope):
                yield Denial(action, scope, linked=found["linked"] is not None)
