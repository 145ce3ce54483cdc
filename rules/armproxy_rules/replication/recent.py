"""What was created lately, and has not been deleted since.

A creation counts only for the caller that made it. A deletion counts for every caller: it leaves a
mark, which voids each older creation that rests on the deleted name. So nothing is ever searched.

A mark too many only gives the client what it would get with no proxy, while a mark too few delays
a true 404. So whatever may have removed an object leaves one.
"""

import itertools
import math
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache

from armproxy import Context, ResourceId
from armproxy_rules.tables import MAX_SECONDS, guid

MEMORY_NAME = "replication"
_MAX_NAME = 2000
_MAX_OWNED = 100
# Two events can have the same time, so a count orders them.
_events = itertools.count(1)
_UNDER_WAY = math.inf
_PAIR = re.compile("/[^/]+/[^/]+")


@dataclass(slots=True)
class Creation:
    at: float
    rests_on: tuple[str, ...]
    """The names whose deletion ends it: its own, and those of its ancestors."""
    collection: str = ""
    """For a Graph object."""
    monitor: str = ""
    """The polling URL of its operation, until that is known to have ended."""
    order: int = field(default_factory=_events.__next__)


@lru_cache(maxsize=2)
def lineage_of(key: str) -> tuple[str, ...]:
    """An ID is made of pairs, so its ancestors are among the prefixes that end a pair."""
    return tuple(itertools.accumulate(_PAIR.findall(key)))


def names_without_scope(resource: ResourceId) -> tuple[str, ...]:
    """A resource that is named by a GUID, such as a role, has an ID at each of several scopes."""
    name = guid(resource.names[-1]) if len(resource.names) == len(resource.types) > 0 else ""
    return (f"{resource.type.lower()}/{name}",) if name else ()


class RecentCreations:
    def __init__(self, context: Context, window: float) -> None:
        self._context = context
        self._window = window
        self._shared = context.shared_memory
        self._own = self._shared.of(context.original.caller.key)
        scratch = context.scratch
        # Fixed at the first try, so that a retry which outlasts the window ends with its note.
        if context.attempt == 1 or "since" not in scratch:
            scratch["since"] = context.monotonic()
        self._since: float = scratch["since"]

    def now(self) -> float:
        """The only clock that these rules read. They use nothing but differences of it."""
        return self._context.monotonic()

    def age(self, creation: Creation) -> float:
        return self.now() - creation.at

    def add(self, names: Iterable[str], creation: Creation) -> None:
        for name in names:
            if len(name) <= _MAX_NAME:
                self._own.set(name, creation, MAX_SECONDS)

    def confirm(self, creation: Creation) -> None:
        """Its operation has succeeded. It keeps its order, so a DELETE meanwhile still counts."""
        creation.at, creation.monitor = self.now(), ""

    def delete(self, *names: str) -> None:
        for name in names:
            if self._shared.get(name) != _UNDER_WAY:
                self._mark(name, next(_events))

    def set_owned(self, owner: str, owned: Iterable[str]) -> None:
        if len(owner) <= _MAX_NAME:
            names = [name.lower() for name in owned if len(name) <= _MAX_NAME]
            self._shared.set(("owned", owner), names[:_MAX_OWNED], MAX_SECONDS)

    def owned_by(self, owner: str) -> list[str]:
        return list(self._shared.get(("owned", owner), ()))

    def begin_deletion(self, *names: str) -> None:
        """Until it ends, a deletion also voids what is created after it."""
        for name in names:
            self._mark(name, _UNDER_WAY)

    def end_deletion(self, *names: str) -> None:
        for name in names:
            if self._shared.get(name) == _UNDER_WAY:
                self._mark(name, next(_events))

    def _mark(self, name: str, order: float) -> None:
        if len(name) <= _MAX_NAME:
            self._shared.set(name, order, MAX_SECONDS)

    def stands(self, creation: Creation) -> bool:
        return all(self._shared.get(name, 0) < creation.order for name in creation.rests_on)

    def in_window(self, creation: Creation) -> bool:
        return self._since < creation.at + self._window

    def is_new(self, creation: Creation) -> bool:
        return (bool(creation.monitor) or self.in_window(creation)) and self.stands(creation)

    def known(self, name: str) -> Creation | None:
        creation: Creation | None = self._own.get(name)
        return creation if creation and self.stands(creation) else None

    def new(self, name: str) -> Creation | None:
        spared = self._context.original.method == "DELETE" and self._context.scratch.get("spared")
        creation: Creation | None = (spared or {}).get(name) or self._own.get(name)
        return creation if creation and self.is_new(creation) else None

    def spare(self, name: str, marks: Collection[str]) -> None:
        """A DELETE's own marks must not end its wait for a new object, but an ancestor's do."""
        if creation := self.known(name):
            others = tuple(above for above in creation.rests_on if above not in marks)
            self._context.scratch.setdefault("spared", {})[name] = replace(
                creation, rests_on=others
            )

    def budget_for(self, creation: Creation, budget: float) -> float:
        """No retry outlasts the window, however often the client itself tries again."""
        waited_for_its_operation = max(0, creation.at - self._since)
        left_of_window = max(0, creation.at + self._window - self._since)
        return min(waited_for_its_operation + budget, left_of_window)


def newest_of_all(creations: Iterable[Creation | None]) -> Creation | None:
    """None unless every one is new: waiting cannot help while a wrong ID is among them."""
    found = []
    for creation in creations:
        if creation is None:
            return None
        found.append(creation)
    return max(found, key=lambda creation: creation.order, default=None)
