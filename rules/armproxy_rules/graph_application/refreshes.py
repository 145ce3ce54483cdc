"""What each caller's tool has learnt of an application, and so could show in a plan.

The provider also reads an application in the middle of an update, and no plan sees that. Only the
read with which it refreshes `azuread_application` goes on to list the owners.
"""

from armproxy import Context
from armproxy_rules.graph_application.entries import Contents, Entry, entries_of
from armproxy_rules.graph_application.history import LIFETIME


def note_read(application: str, contents: Contents, context: Context, *, is_provider: bool) -> None:
    if contents:
        kind = "read" if is_provider else "refreshed"
        context.memory.set((kind, application), set(entries_of(contents)), LIFETIME)


def note_owners_listed(application: str, context: Context) -> None:
    if (read := context.memory.pop(("read", application))) is not None:
        context.memory.set(("refreshed", application), read, LIFETIME)


def refreshed(application: str, context: Context) -> set[Entry] | None:
    """None if no refresh of this caller's has passed the proxy."""
    found: set[Entry] | None = context.memory.get(("refreshed", application))
    return found
