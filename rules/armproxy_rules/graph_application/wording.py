"""What the rule tells the user. Keys of entries and addresses of resources are safe to log."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from armproxy import Finding, Note
from armproxy_rules.graph_application.entries import Entry
from armproxy_rules.graph_application.knowledge import Knowledge
from armproxy_rules.graph_application.merge import Merge

_OPT_OUT = 'set without_state = "warn" under [rules.graph-application]'
_PERMANENT_FIX = (
    "The permanent fix is azuread_application_registration instead of azuread_application.\n"
    "ignore_changes on these attributes also helps, but only with refresh, and it can bring back "
    "an entry that the same apply deletes."
)
_PULUMI_FIX = "The permanent fix is azuread.ApplicationRegistration instead of azuread.Application."
_LONGEST_KEY = 300
_MOST_IN_SUMMARY = 100


def name_of(entry: Entry) -> str:
    return f"{entry.collection} {_safe_key(entry.key)}"


def names(entries: Iterable[Entry]) -> str:
    return ", ".join(map(name_of, entries))


def fields_of(entry: Entry) -> dict[str, Any]:
    return {"collection": entry.collection, "entry": _safe_key(entry.key)}


def note(text: str, detail: str, entries: Iterable[Entry]) -> list[Note]:
    """A note that names the entries where `text` has `{}`, or none if there are none."""
    listed = sorted(entries)
    details = {detail: list(map(fields_of, listed))}
    return [Note(text.format(names(listed)), details=details)] if listed else []


def left_disabled(entries: Iterable[Entry]) -> list[Note]:
    text = "The provider switched these off for this update, and they are left disabled: {}."
    return note(text, "left_disabled", entries)


def state_warning(known: Knowledge) -> list[Note]:
    if not known.problems:
        return []
    return [
        Note(
            f"{_unread(known)} What its standalone resources own is kept only if they wrote it "
            "through this process. See --state and --state-command."
        )
    ]


def blind_refusal(known: Knowledge, removed: Iterable[Entry]) -> str:
    return (
        f"{_unread(known)} This update was not sent, since a standalone resource may own what it "
        "would remove. Name a state that can be read with --state or --state-command. To let such "
        f"updates through unchecked, {_OPT_OUT}. It would remove {names(removed)}."
    )


def unexplained_refusal(removed: Iterable[Entry]) -> str:
    return (
        f"No state explains the removal of {names(removed)}. Name the state that owns it with "
        "--state, or remove it from the application first."
    )


def _unread(known: Knowledge) -> str:
    opening = "A state could not be read." if known.has_state else "NO STATE COULD BE READ."
    return f"{opening} {' '.join(known.problems)}"


def kept_details(merged: Merge) -> dict[str, Any]:
    return {
        "kept": [
            fields_of(entry)
            | {"owner": owner}
            | ({"switched_on": True} if entry in merged.switched_on else {})
            for entry, owner in merged.kept.items()
        ]
    }


def kept_reason(merged: Merge) -> str:
    opening = (
        f"The update would have removed {_count(len(merged.kept))} that standalone resources own"
    )
    if None not in merged.kept.values():
        return f"{opening}."
    return f"{opening} or no state explains. To remove one, apply a plan that shows its removal."


@dataclass
class Tally:
    """What happened to one application, for the summary."""

    kept: int = 0
    unexplained: list[Entry] = field(default_factory=list)
    explained: list[Entry] = field(default_factory=list)
    without_state: bool = False

    def add(self, merged: Merge, known: Knowledge) -> None:
        self.kept = max(self.kept, len(merged.kept))
        self.unexplained = [*self.unexplained, *merged.unexplained][-_MOST_IN_SUMMARY:]
        self.explained = [*self.explained, *merged.explained][-_MOST_IN_SUMMARY:]
        self.without_state |= bool(known.problems) and not known.has_state


def summary(
    tallies: Mapping[str, Tally],
    left_off: Mapping[str, list[Entry]],
    observing: bool,
    tools: set[str],
) -> Iterator[Finding]:
    if kept := [f"{app}: {_count(t.kept)}" for app, t in tallies.items() if t.kept]:
        opening = "Would have kept" if observing else "Kept"
        fix = _PULUMI_FIX if tools == {"pulumi"} else _PERMANENT_FIX
        yield _finding(f"{opening} what updates of these applications left out:", *kept, fix)
    if blind := [app for app, tally in tallies.items() if tally.without_state]:
        yield _finding("NO STATE COULD BE READ for these applications. See --state.", *blind)
    if gone := _lines({app: tally.explained for app, tally in tallies.items()}):
        # A refresh copies what others wrote into the state, so not even these go unmentioned.
        yield _finding("Removed from what the application's own state listed:", *gone)
    if lost := _lines({app: tally.unexplained for app, tally in tallies.items()}):
        advice = (
            "If another stack owns one, apply that stack again and name its state with --state."
        )
        yield _finding("Removed, although no state explains it:", *lost, advice)
    if disabled := _lines(left_off):
        advice = "Switch them on in the portal or with az, unless they were meant to go."
        yield _finding("Left disabled by an update that did not finish:", *disabled, advice)


def _lines(entries: Mapping[str, Iterable[Entry]]) -> list[str]:
    return [f"{app}: {name_of(entry)}" for app, found in entries.items() for entry in sorted(found)]


def _finding(*lines: str) -> Finding:
    return Finding("\n".join(lines))


def _count(number: int) -> str:
    return f"{number} {'entry' if number == 1 else 'entries'}"


def _safe_key(key: str) -> str:
    start = key.partition("#")[0][:_LONGEST_KEY]
    return "".join(c if c.isprintable() else " " for c in start)
