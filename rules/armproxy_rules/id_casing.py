"""Rule `id-casing`.

It never rewrites an ID, since the tool would then store what Azure did not say.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from armproxy import (
    Context,
    Decisions,
    Finding,
    Match,
    Note,
    Request,
    Response,
    Rule,
    Run,
    effects,
    keeps_state,
    pointer,
)
from armproxy_rules.tables import AFTER_EDITS

_KEPT = 3600
_MAX_IDS = 200
_MAX_LENGTH = 1000
_MAX_BYTES = 256 * 2**10
_MAX_TOLD = 10
_ADVICE = (
    "A tool that compares IDs as text can plan to replace a resource over this. If yours does, "
    "write the ID as Azure returns it, or ignore changes to that attribute."
)

Spellings = dict[str, tuple[str, str]]
"""By an ID in lower case, its pointer in a body and its spelling there."""


class IdCasing(Rule):
    """Azure returns an ID in another letter case, and a plan then replaces a resource for nothing.

    The rule says that only the case differs, and where. It never rewrites an ID.
    """

    id = "id-casing"
    # Before another rule's answer ends the stage, and after the edits that a read-back shows.
    priority = AFTER_EDITS - 1

    def __init__(self, settings: None = None) -> None:
        super().__init__(settings)
        self._has_written = False
        self._told: dict[tuple[str | None, str], str] = {}
        self.match = [
            Match(methods={"PUT", "DELETE"}, statuses={200, 201, 202, 204}, request_body=False),
            Match(methods={"GET"}, statuses={200}, when=self._is_of_interest, request_body=False),
        ]

    def _is_of_interest(self, read: Request) -> bool:
        return self._has_written or keeps_state(read)

    async def on_response(
        self, request: Request, response: Response, context: Context
    ) -> Decisions:
        # az compares nothing with a state.
        if "CommandName" in request.headers or not (request.resource and request.resource.name):
            return None
        if request.method == "DELETE":
            # A replacement is a DELETE and then a PUT.
            context.memory.set(("deleted", request.key), _ids_of(context.last_read), _KEPT)
            return None
        if request.method == "PUT":
            return self._after_write(request, response, context)
        return self._after_read(request, response, context)

    def on_summary(self, run: Run) -> Sequence[Finding]:
        lines = ["Only the letter case of these IDs differs:", *self._told.values(), _ADVICE]
        return [Finding("\n".join(lines))] if self._told else []

    def _after_write(self, put: Request, response: Response, context: Context) -> list[Note]:
        if not (sent := _ids_of(put)):
            return []
        self._has_written = True
        context.memory.set(("sent", put.key), sent, _KEPT)
        before = context.memory.pop(("deleted", put.key)) or _ids_of(context.last_read)
        azures = (before, _ids_of(response))
        return [note for one in azures for note in self._tell(put, one, sent, "the write sent")]

    def _after_read(self, read: Request, response: Response, context: Context) -> list[Note]:
        shown, memory = _ids_of(response), context.memory
        notes = self._tell(read, shown, memory.get(("sent", read.key), {}), "the write sent")
        if not keeps_state(read):
            return notes
        if 0 < len(own := response.text("/id")) <= _MAX_LENGTH:
            memory.set(("own", own.lower()), own, _KEPT)
        # Providers put right the case of an ID's fixed words, and not that of its names.
        known = {key: ("", found) for key in shown if (found := memory.get(("own", key)))}
        renamed = {k: v for k, v in known.items() if _names(v[1]) != _names(shown[k][1])}
        return [*notes, *self._tell(read, shown, renamed, "that resource calls itself")]

    def _tell(self, call: Request, azures: Spellings, others: Spellings, who: str) -> list[Note]:
        notes = []
        for key in sorted(azures.keys() & others.keys()):
            (at, returned), (_, other) = azures[key], others[key]
            if returned == other or (call.type, at) in self._told or len(self._told) >= _MAX_TOLD:
                continue
            pairs = zip(returned.split("/"), other.split("/"), strict=False)
            ours, theirs = next(pair for pair in pairs if pair[0] != pair[1])
            text = f"Azure returns {ours} in the ID at {at}, where {who} {theirs}."
            self._told[call.type, at] = f"{call.path}: {text}"
            notes.append(Note(f"{text} Only the letter case differs."))
        return notes


def _ids_of(message: Request | Response | None) -> Spellings:
    if message is None or message.stream or len(message.content) > _MAX_BYTES:
        return {}
    if b'"/subscriptions/' not in message.lowered:
        return {}
    found = islice(_ids_in(message.document, ""), _MAX_IDS)
    return {spelling.lower(): (at, spelling) for at, spelling in found if at != "/id"}


def _ids_in(value: Any, at: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, Mapping | list):
        for step, member in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _ids_in(member, at + pointer(step))
    elif effects.is_id(value) and len(value) <= _MAX_LENGTH:
        yield at, value


def _names(resource_id: str) -> list[str]:
    steps = resource_id.split("/")[1:]
    pairs = zip(steps[::2], steps[1::2], strict=False)
    return [name for kind, name in pairs if kind.lower() != "providers"]
