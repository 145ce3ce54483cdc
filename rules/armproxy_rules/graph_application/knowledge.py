"""Who owns the entries of one application, from every state and from what was seen written."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from armproxy.stacks import Stack, split_command
from armproxy_rules.graph_application.entries import Entry
from armproxy_rules.graph_application.history import LIFETIME, RECENT, History
from armproxy_rules.graph_application.ownership import Ownership, listed_inline

SEEN_OWNER = "a standalone resource that wrote it through this proxy"


@dataclass(frozen=True)
class Settings:
    unexplained: Literal["plan", "warn", "keep", "refuse"] = "plan"
    find_state: bool = True
    state_files: tuple[str, ...] = ()
    state_commands: tuple[str, ...] = ()
    without_state: Literal["refuse", "warn"] = "refuse"

    def __post_init__(self) -> None:
        for command in self.state_commands:
            split_command(command)


@dataclass
class Knowledge:
    owners: dict[Entry, str] = field(default_factory=dict)
    explained: set[Entry] = field(default_factory=set)
    """Entries that the application's own resource lists, so that leaving one out removes it."""
    planned: set[Entry] | None = None
    """All that the sender's tool knew, so that a plan showed its removal. None if unknown."""
    has_state: bool = False
    """Whether some state that was read knows the application."""
    problems: list[str] = field(default_factory=list)
    is_blind: bool = False
    """Whether a state that was not read could own any of the entries."""
    is_absent: bool = False
    """Whether the only problem is that no state has the application."""

    def keeps(self, entry: Entry, choice: str) -> bool:
        """Whether an entry that no state explains stays, by the setting `unexplained`."""
        is_unknown_to_sender = self.planned is not None and entry not in self.planned
        return choice == "keep" or (choice == "plan" and is_unknown_to_sender)


def knowledge_of(
    application: str,
    states: Mapping[str, Ownership | str],
    before_refresh: set[Entry] | None,
    history: History,
    now: float,
    *,
    found: Sequence[Stack] = (),
    from_provider: bool = True,
    refreshed: set[Entry] | None = None,
) -> Knowledge:
    """`states` has, for each source, what it says or why it could not be read.

    A refresh copies all that the application holds into its resource, where it looks as if it had
    been declared. `before_refresh` is what the resource listed earlier, if that is known.
    `found` are the sources that the user did not name.
    """
    listed = listed_inline(application, states.values())
    known = Knowledge(explained=set(listed or ()))
    if listed is not None:
        read = (state.last_read for state in states.values() if isinstance(state, Ownership))
        outputs = (one for found in read for one in found if one.application == application)
        known.planned = listed.union(refreshed or (), *outputs)
    if before_refresh is not None:
        known.explained &= before_refresh
    labels = {stack.label for stack in found}
    named = [state for label, state in states.items() if label not in labels]
    # One state manages the application. If the user named that one, the found one is not needed.
    needless = labels if listed_inline(application, named) is not None else set()
    for label, state in states.items():
        problems = _problems(application, state)
        known.problems += [f"{label}: {problem}" for problem in problems]
        known.is_blind |= bool(problems) and label not in needless
        for resource in () if isinstance(state, str) else state.of(application):
            known.has_state = True
            if resource.standalone:
                known.owners |= dict.fromkeys(resource, resource.address)
    complete = known.has_state and not known.problems
    # The sender's own state lacks the application while that is being imported or created.
    if not (known.has_state or known.problems or any(stack.is_senders for stack in found)):
        absent = f"This application is not in {' or '.join(states)}."
        known.problems.append(absent if states else "No state was found.")
        # The provider has a state somewhere. Any other client may well have none.
        known.is_absent, known.is_blind = True, from_provider

    # A remote state and an ownership file do not yet list what was created moments ago.
    dated = any(isinstance(state, Ownership) and state.is_dated for state in states.values())
    fresh = set(history.added_since(now - (RECENT if complete and not dated else LIFETIME)))
    for entry in history.added_since(now - LIFETIME):
        if complete and entry in known.explained:
            # It has moved inline, or a refresh copied it from another stack. Nothing tells which.
            known.explained.remove(entry)
        elif entry in fresh:
            known.owners.setdefault(entry, SEEN_OWNER)
    return known


def _problems(application: str, state: Ownership | str) -> list[str]:
    if isinstance(state, str):
        return [f"{state}."]
    return [hidden_problem(r.address) for r in state.hidden if r.application == application]


def hidden_problem(address: str) -> str:
    return (
        f"what {address} owns is encrypted. "
        "Use --state-command 'pulumi stack export --show-secrets'."
    )
