"""The keys of a `[[custom_rule]]`. Their docstrings go into the JSON Schema."""

from typing import Annotated, Any, Literal, TypeVar

from msgspec import Meta, Struct

Item = TypeVar("Item")
Method = Literal["GET", "HEAD", "PUT", "PATCH", "POST", "DELETE"]
Text = Annotated[str, Meta(min_length=1, max_length=1000)]
Status = Annotated[int, Meta(ge=200, le=599)]
Seconds = Annotated[float, Meta(ge=0, le=1800)]
Scalar = str | bool | int | float
# An empty list would read as no condition at all, and so match everything.
Several = Annotated[tuple[Item, ...], Meta(min_length=1)]
Texts = Text | Several[Text]

EDITS = ("remove", "remove_if_empty", "remove_if_unchanged", "set", "set_if_absent")
ACTIONS = (*EDITS, "retry", "queue_by_parent", "refuse", "note")


def each(value: Item | tuple[Item, ...]) -> tuple[Item, ...]:
    """A key takes one value or a list of them."""
    return value if isinstance(value, tuple) else (value,)


class ExcludeTable(Struct, frozen=True):
    """Calls that the match leaves out. Every condition that is set must hold."""

    method: Method | Several[Method] = ()
    type: Texts = ()
    scope: Texts = ()
    min_api_version: Text | None = None
    max_api_version: Text | None = None
    body: dict[str, Scalar | Several[Scalar]] = {}


class MatchTable(Struct, frozen=True):
    """Every condition that is set must hold. A list means any one of its values."""

    service: Literal["arm", "graph"] = "arm"
    """Azure Resource Manager or Microsoft Graph."""
    method: Method | Several[Method] = ()
    """Without it: PUT and PATCH for an edit, any with a status or error code, else writes."""
    type: Texts = ()
    """An ARM type or a Graph collection. * stands for any text, slashes included."""
    scope: Texts = ()
    """An ID at or below which the resource lies. * stands for any text within one segment."""
    min_api_version: Text | None = None
    """The oldest API version that matches, such as "2023-01-01"."""
    max_api_version: Text | None = None
    """The newest API version that matches. A date covers its previews."""
    body: dict[str, Scalar | Several[Scalar]] = {}
    """JSON Pointers into the request's body, each with the value that must stand there."""
    status: Status | Several[Status] = ()
    """The HTTP status of Azure's reply."""
    error_code: Texts = ()
    """A code at any depth of Azure's error."""
    exclude: ExcludeTable | Several[ExcludeTable] = ()
    """Calls to leave out, by the same conditions on the request."""

    @property
    def needs_response(self) -> bool:
        return bool(self.status or self.error_code)


class RetryTable(Struct, frozen=True):
    budget: Seconds = 60
    """Seconds from the request's arrival after which the client gets Azure's error."""
    after: Seconds | None = None
    """The shortest wait before each new try, in seconds."""


class QueueTable(Struct, frozen=True):
    budget: Seconds = 60
    """The longest wait, in seconds. After it the write is sent anyway."""
    type: Text | None = None
    """The type of the ancestor to queue on. Writes to that resource itself join the queue."""


class RuleTable(Struct, frozen=True):
    """A rule of your own: a match, and one action or more."""

    id: str
    """Its name in the log, in lower case, such as "no-zones"."""
    match: MatchTable
    reason: Text | None = None
    """Why the rule exists. It is logged with each edit, retry and wait."""
    enabled: bool = True
    priority: int = 100
    """Lower runs first."""
    remove: Texts = ()
    """JSON Pointers to take out of the body."""
    remove_if_empty: Texts = ()
    """JSON Pointers to take out when they hold null, "", [] or {}."""
    remove_if_unchanged: Texts = ()
    """JSON Pointers to take out when Azure already holds the same value."""
    set: dict[str, Any] = {}
    """JSON Pointers, each with the value to put there. The values are not logged."""
    set_if_absent: dict[str, Any] = {}
    """JSON Pointers, each with the value to put there when the body has none."""
    retry: bool | RetryTable = False
    """Send the request again after a wait. A write needs match.error_code."""
    queue_by_parent: bool | QueueTable = False
    """Let one write at a time through under each parent, until its operation ends."""
    refuse: Text | None = None
    """Answer 400 with this message."""
    note: Text | None = None
    """Text for the log, and for the end of the error's message if the call fails."""
    mode: Literal["enforce", "observe"] | None = None
    """This rule's own mode. Without it, the run's mode holds."""

    @property
    def actions(self) -> list[str]:
        return [name for name in ACTIONS if getattr(self, name)]

    @property
    def edits(self) -> list[str]:
        return [name for name in EDITS if getattr(self, name)]

    def pointers(self, edit: str) -> tuple[str, ...]:
        value = getattr(self, edit)
        return tuple(value) if isinstance(value, dict) else each(value)
