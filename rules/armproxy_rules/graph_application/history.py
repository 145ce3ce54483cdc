"""What this process saw being written to one application. It does no I/O.

Graph's reads can lag behind its writes, and a state can lag behind both, so a write that succeeded
outranks them for a while, or until a read shows it. Writes to one application come one at a time.
"""

from collections.abc import Hashable
from dataclasses import dataclass

from armproxy_rules.graph_application.entries import (
    COLLECTIONS,
    Contents,
    Entry,
    Values,
    entries_of,
    is_enabled,
)

LAG = 120
"""Seconds for which a write says better than a lookup what the application holds."""
RECENT = 600
"""Seconds for which a removal or a switch-off counts. It is the provider's time for an update."""
LIFETIME = 24 * 3600
_APPLY = 3600

Switches = dict[str, dict[str, bool]]
"""Whether each entry is enabled, by collection and key."""


@dataclass
class _Written:
    values: Values
    at: float
    bounds: bool
    """Whether it may have removed anything that it does not list, and not only what is known."""
    before: dict[str, bool] | None
    """What its client had read."""
    certain: bool = True

    def shows_in(self, read: Values) -> bool:
        """Whether the read is from after this write, whatever others have changed since."""
        sent, shown = _switches(self.values), _switches(read)
        before = sent if self.before is None else self.before
        changed = [key for key in sent.keys() | before.keys() if sent.get(key) != before.get(key)]
        return shown == sent or (
            bool(changed) and all(shown.get(k) == sent.get(k) for k in changed)
        )


class History:
    def __init__(self) -> None:
        self._last_read: tuple[float, Switches] = (0, {})
        self._listed: tuple[float, set[Entry] | None] = (0, None)
        self._unanswered: Contents = {}
        self._written: dict[str, _Written] = {}
        self._removed: dict[Entry, float] = {}
        self._seen_gone: set[Entry] = set()
        self._added: dict[Entry, float] = {}
        self._switched_off: dict[Entry, tuple[float, Hashable]] = {}

    def client_read(self, contents: Contents, now: float) -> None:
        """A client edits the list that it just read, so its next PATCH is compared with this."""
        self._confirm(contents)
        if contents:
            self._last_read = (now, {name: _switches(v) for name, v in contents.items()})

    def last_read(self, now: float) -> Switches:
        at, switches = self._last_read
        return switches if now - at < RECENT else {}

    def state_listed(self, entries: set[Entry] | None, now: float) -> None:
        """What the application's own resource listed before the provider refreshed it."""
        self._listed = (now + _APPLY, entries)

    def has_listing(self, now: float) -> bool:
        return now < self._listed[0]

    def listing(self, now: float) -> set[Entry] | None:
        return self._listed[1] if self.has_listing(now) else None

    def sending(self, sent: Contents) -> None:
        self._doubt_unanswered()
        self._unanswered = sent

    def refused(self) -> None:
        self._unanswered = {}

    def wrote_part(
        self, sent: Contents, read: Switches, provider: Hashable | None, now: float
    ) -> None:
        """A narrow PATCH succeeded. `provider` is None unless it came from the provider."""
        self._answered(now)
        for name, values in sent.items():
            before, earlier = read.get(name), self._recent(name, now, RECENT)
            known = (before or {}) | _switches(earlier.values if earlier else {})
            self._forget_all_but(name, values)
            self._remove([Entry(name, key) for key in known if key not in values], now)
            for key in _own_keys(name, values, before):
                self._removed.pop(Entry(name, key), None)
                if provider:
                    self._added[Entry(name, key)] = now
            if not self._recent(name, now, LAG):
                # By now the client's own read says better whether an entry was enabled.
                known |= before or {}
            for key, value in values.items():
                if is_enabled(value) or not provider:
                    self._switched_off.pop(Entry(name, key), None)
                elif known.get(key, True):
                    self._switched_off[Entry(name, key)] = (now, provider)
            bounds = before is None or not COLLECTIONS[name].shared
            bounds |= bool(earlier and earlier.bounds)
            self._written[name] = _Written(values, now, bounds, None if earlier else before)

    def wrote_whole(
        self, asked: Contents, sent: Contents, revoked: list[Entry], now: float
    ) -> None:
        self._answered(now)
        self._remove(revoked, now)
        for entry in entries_of(asked):
            # The application's own resource now answers for it.
            self._added.pop(entry, None)
            self._removed.pop(entry, None)
        if (listed := self._listed[1]) is not None:
            listed -= {entry for entry in listed if entry.collection in asked}
            listed.update(entries_of(asked))
        self._switched_off = {
            e: v for e, v in self._switched_off.items() if e.collection not in sent
        }
        for name, values in sent.items():
            self._forget_all_but(name, values)
            if name in self._written:
                self._written[name].values, self._written[name].before = values, None

    def held(self, looked_up: Contents, now: float) -> Contents:
        """What the application holds: a lookup, corrected by the writes that it may have missed."""
        self._doubt_unanswered()
        self._confirm(looked_up)
        held = {}
        for name in COLLECTIONS:
            written = self._recent(name, now, LAG)
            values = looked_up.get(name, {}) | (
                written.values if written and written.certain else {}
            )
            held[name] = {
                k: v for k, v in values.items() if not self.rules_out(Entry(name, k), now)
            }
        return held

    def rules_out(self, entry: Entry, now: float) -> bool:
        """Whether a recent PATCH removed the entry, or may have, and no read has shown that."""
        written = self._recent(entry.collection, now, RECENT)
        left_out = written and written.bounds and entry.key not in written.values
        return bool(left_out) or (self.was_removed(entry, now) and entry not in self._seen_gone)

    def was_removed(self, entry: Entry, now: float) -> bool:
        return entry in self._removed and now - self._removed[entry] < RECENT

    def added_since(self, since: float) -> list[Entry]:
        """What the provider's standalone resources wrote, and nothing has removed."""
        return [entry for entry, at in self._added.items() if at > since]

    def switched_off_by(self, provider: Hashable, now: float) -> set[Entry]:
        return {
            e for e, (at, by) in self._switched_off.items() if by == provider and now - at < RECENT
        }

    @property
    def left_off(self) -> list[Entry]:
        """Switched off by the provider, which then neither removed them nor switched them on."""
        return list(self._switched_off)

    def _remove(self, entries: list[Entry], now: float) -> None:
        self._removed |= dict.fromkeys(entries, now)
        self._seen_gone.difference_update(entries)

    def _confirm(self, read: Contents) -> None:
        """Once a read shows a write, later reads know better than the memory of it."""
        for name, values in read.items():
            if name in self._written and self._written[name].shows_in(values):
                del self._written[name]
        gone = {e for e in self._removed if e.key not in read.get(e.collection, (e.key,))}
        self._seen_gone = (self._seen_gone & self._removed.keys()) | gone

    def _answered(self, now: float) -> None:
        self._unanswered = {}
        self._removed = {entry: at for entry, at in self._removed.items() if now - at < RECENT}

    def _recent(self, name: str, now: float, seconds: float) -> _Written | None:
        written = self._written.get(name)
        return written if written and now - written.at < seconds else None

    def _forget_all_but(self, name: str, values: Values) -> None:
        for table in (self._added, self._switched_off):
            for entry in [e for e in table if e.collection == name and e.key not in values]:
                del table[entry]

    def _doubt_unanswered(self) -> None:
        """A write with no clear answer may have happened, so only a lookup can tell."""
        for name, values in self._unanswered.items():
            if written := self._written.get(name):
                written.values, written.certain = values | written.values, False
        self._unanswered = {}


def _switches(values: Values) -> dict[str, bool]:
    return {key: is_enabled(value) for key, value in values.items()}


def _own_keys(name: str, values: Values, before: dict[str, bool] | None) -> list[str]:
    """The entries that a PATCH wrote for itself, as against those that it only carried along."""
    collection = COLLECTIONS[name]
    if not collection.shared:
        return list(values)
    if before is None:
        return []
    enabled = {key for key, value in values.items() if is_enabled(value)}
    changed = {collection.part(key) for key in enabled ^ {k for k, on in before.items() if on}}
    own = [key for key in enabled if collection.part(key) in changed]
    return own if len(set(map(collection.part, own))) == 1 else []
