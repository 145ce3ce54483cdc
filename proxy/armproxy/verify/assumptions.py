"""What a package of rules registers in the entry-point group `armproxy.assumptions`."""

from collections.abc import Awaitable, Callable, Sequence
from importlib.metadata import entry_points
from typing import Any, Protocol

from armproxy.errors import SettingsError

_ENTRY_POINT_GROUP = "armproxy.assumptions"


class Assumption(Protocol):
    @property
    def id(self) -> str: ...

    @property
    def statement(self) -> str: ...

    @property
    def creates(self) -> Sequence[str]:
        """What its check makes in the scratch group, in words."""

    @property
    def check(self) -> Callable[[Any], Awaitable[tuple[bool, str]]] | str:
        """Takes the `Tenant`, and gives whether the assumption holds and what was seen.

        It raises LookupFailedError when it cannot tell. A text says why there is no check.
        """


def installed() -> list[Assumption]:
    assumptions: list[Assumption] = []
    for entry in sorted(entry_points(group=_ENTRY_POINT_GROUP), key=lambda entry: entry.name):
        try:
            assumptions += entry.load()
        except Exception as error:
            problem = f"The checks {entry.name!r} cannot be loaded ({type(error).__name__})."
            raise SettingsError(problem) from None
    if not assumptions:
        raise SettingsError("No checks are installed. Install armproxy again.")
    return assumptions
