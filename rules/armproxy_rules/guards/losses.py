"""What a call would lose, in the form that a pattern is matched with."""

from collections.abc import Callable
from typing import NamedTuple

from armproxy_rules.guards.patterns import Steps

IsNear = Callable[[Steps], bool]
"""Whether a pattern could name this, something above it or something below it."""


class Loss(NamedTuple):
    steps: Steps
    how: str
    """Completes "This call would …", and holds no value from a body."""
    takes_children: bool = True
    advice: str = ""


def anywhere(namespace: str, kind: str | None = None) -> Steps:
    """Any resource of this provider, or of this one of its types."""
    return ("subscriptions", None, "resourcegroups", None, "providers", namespace, kind, None)
