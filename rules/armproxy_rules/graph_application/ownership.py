"""Which resource lists which entries, and the file format of `armproxy ownership`."""

from collections.abc import Iterable, Iterator

import msgspec

from armproxy_rules.graph_application.entries import Entry

FORMAT_VERSION = 1


class Resource(msgspec.Struct, frozen=True):
    """All that is kept of one resource in a state."""

    address: str
    application: str
    """The object ID, in lower case."""
    standalone: bool
    """False for the application's own resource."""
    entries: dict[str, list[str]]
    """Keys, by collection."""

    def __iter__(self) -> Iterator[Entry]:
        return (Entry(name, key) for name, keys in self.entries.items() for key in keys)


class Ownership:
    """What one state says."""

    def __init__(
        self,
        resources: Iterable[Resource],
        hidden: Iterable[Resource] = (),
        last_read: Iterable[Resource] = (),
    ) -> None:
        self.resources = list(resources)
        self.hidden = list(hidden)
        """Standalone resources of which Pulumi encrypted a field that tells what they own."""
        self.last_read = list(last_read)
        """Applications as Pulumi last read them. Terraform has that in `resources`."""
        self.is_dated = False
        """Whether it is from before the running apply, and so lacks all that the apply made."""
        self.before_refresh: Ownership | None = None
        """In a saved plan, the state as it was before the plan refreshed it."""
        self._by_application: dict[str, list[Resource]] = {}
        for resource in self.resources:
            self._by_application.setdefault(resource.application, []).append(resource)

    def of(self, application: str) -> list[Resource]:
        return self._by_application.get(application, [])


def listed_inline(application: str, states: Iterable[Ownership | str]) -> set[Entry] | None:
    """What the application's own resource lists. None if no state that was read has it."""
    read = (state for state in states if isinstance(state, Ownership))
    own = [r for state in read for r in state.of(application) if not r.standalone]
    return {entry for resource in own for entry in resource} if own else None


def file_of(resources: Iterable[Resource]) -> bytes:
    document = {"armproxy_ownership": FORMAT_VERSION, "resources": list(resources)}
    return msgspec.json.format(msgspec.json.encode(document)) + b"\n"
