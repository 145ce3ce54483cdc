"""Queue keys. A write holds all of its keys or none, so one that waits makes no other wait."""

from collections.abc import Callable, Mapping
from typing import Generic, Protocol, TypeVar


class _Keyed(Protocol):
    @property
    def keys(self) -> Mapping[str, bool]:
        """Each with whether it waits for that one."""


Member = TypeVar("Member", bound=_Keyed)


class Queues(Generic[Member]):
    def __init__(self, order: Callable[[Member], int]) -> None:
        self._order = order
        self._holders: dict[str, dict[Member, None]] = {}
        self.waiting: dict[Member, Callable[[], None]] = {}
        """Each with what to call once it has been given its keys."""

    def __len__(self) -> int:
        return len(self._holders)

    def blockers(self, write: Member) -> dict[Member, str]:
        """The writes that it has to wait for, each with the key that it holds."""
        awaited = (key for key, waits in write.keys.items() if waits)
        holders = ((holder, key) for key in awaited for holder in self._holders.get(key, ()))
        return {holder: key for holder, key in holders if holder is not write}

    def take(self, write: Member) -> None:
        """A write that goes out of turn holds its keys too, so a key can have several holders."""
        for key in write.keys:
            self._holders.setdefault(key, {})[write] = None

    def release(self, write: Member) -> None:
        held = [key for key in write.keys if write in self._holders.get(key, ())]
        for key in held:
            del self._holders[key][write]
            if not self._holders[key]:
                del self._holders[key]
        for waiter in sorted(self.waiting, key=self._order) if held else ():
            if not self.blockers(waiter):
                self.take(waiter)
                self.waiting.pop(waiter)()
