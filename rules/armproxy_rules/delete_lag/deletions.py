"""What the proxy saw deleted lately, and what each of those could have stood in the way of."""

from dataclasses import dataclass
from itertools import islice
from typing import Any

from armproxy import Context, ResourceId, effects
from armproxy_rules.tables import MAX_SECONDS, parsed_id

_MAX_LINKS = 100


@dataclass
class Deletion:
    resource: ResourceId
    ended: float | None = None
    """None while it runs."""
    is_void: bool = False
    """It failed, or the resource was made again."""


class Deletions:
    """A deletion counts for every caller."""

    def __init__(self, context: Context, window: float) -> None:
        self._memory, self._now, self._window = context.shared_memory, context.monotonic, window

    def add(self, deletion: Deletion, last_read: Any) -> None:
        self._memory.set(("gone", deletion.resource.key), deletion, MAX_SECONDS)
        links = filter(None, map(parsed_id, islice(effects.ids_in(last_read), _MAX_LINKS)))
        for end in (deletion.resource, *links):
            # A group is deleted with all that it holds, so nothing in it is in its way.
            for holder in (one for one in end.lineage() if not one.implied and one.name):
                if not f"{holder.key}/".startswith(f"{deletion.resource.key}/"):
                    self._memory.set(("freed", holder.key), deletion, MAX_SECONDS)

    def void(self, key: str) -> None:
        if deletion := self._memory.pop(("gone", key)):
            deletion.is_void = True

    def of(self, resource: ResourceId) -> Deletion | None:
        """Its own recent deletion, or that of a resource which holds it."""
        found = (self._recent(("gone", one.key)) for one in resource.lineage())
        return next(filter(None, found), None)

    def that_freed(self, target: ResourceId) -> Deletion | None:
        """The latest of a child of it, or of a resource whose last read pointed at it."""
        return self._recent(("freed", target.key))

    def seconds_left(self, deletion: Deletion) -> float:
        return self._window - (0 if deletion.ended is None else self._now() - deletion.ended)

    def _recent(self, key: tuple[str, str]) -> Deletion | None:
        deletion: Deletion | None = self._memory.get(key)
        is_recent = deletion and not deletion.is_void and self.seconds_left(deletion) > 0
        return deletion if is_recent else None
