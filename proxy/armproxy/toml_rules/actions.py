"""What a custom rule does: one class for each hook, so that a rule has only those it needs."""

from collections.abc import Mapping
from typing import Any

from armproxy.api import (
    Context,
    Decision,
    Decisions,
    LookupFailedError,
    Note,
    Queue,
    Refuse,
    Request,
    Response,
    Retry,
    Rewrite,
    Rule,
)
from armproxy.protocol.pointers import differences
from armproxy.toml_rules.checks import could_grant
from armproxy.toml_rules.matching import body_matches, compile_match
from armproxy.toml_rules.table import QueueTable, RetryTable, RuleTable, each

_ABSENT: Any = object()


class CustomRule(Rule):
    table: RuleTable
    trusted: bool
    """Whether the user named the file that holds it."""

    def _reason(self, default: str) -> str:
        return self.table.reason or default

    def _notes(self) -> list[Decision]:
        return [Note(self.table.note)] if self.table.note else []


class _Queueing(CustomRule):
    async def on_arrival(self, request: Request, context: Context) -> Decisions:
        queue = self.table.queue_by_parent
        queue = queue if isinstance(queue, QueueTable) else QueueTable()
        key = _parent_key(request, queue.type)
        if key is None or not body_matches(self.table.match, request):
            return None
        reason = self._reason("Another write under its parent is running.")
        return Queue(key, reason, budget=queue.budget, recheck=True)


def _parent_key(request: Request, parent_type: str | None) -> str | None:
    if graph := request.graph:
        return graph.key and f"/{graph.collection}/{graph.key}"
    if not request.resource:
        return None
    parent = request.resource.parent
    if parent_type:
        lineage = request.resource.lineage()
        parent = next((one for one in lineage if one.type.lower() == parent_type.lower()), None)
    return parent.key if parent else None


class _Sending(CustomRule):
    async def on_request(self, request: Request, context: Context) -> Decisions:
        table = self.table
        if table.refuse and table.match.body and request.too_large:
            return Note("The body was not checked: it is past the limit on what rules can read.")
        if not body_matches(table.match, request):
            return None
        decisions = self._notes() if context.attempt == 1 else []
        if table.refuse:
            decisions.append(Refuse(table.refuse))
        elif table.edits and (edit := await self._edit(request, context)):
            decisions.append(edit)
        return decisions

    async def _edit(self, request: Request, context: Context) -> Decision | None:
        table = self.table
        methods = each(table.match.method)
        if request.method not in (methods or ("PUT", "PATCH")) or not request.is_write:
            return None
        if request.too_large:
            return Note("The body was not edited: it is past the limit on what rules can read.")
        if not isinstance(request.document, Mapping):
            why = "The body was not edited: it is not a JSON object."
            return Note(why) if request.body else None

        empty = [p for p in each(table.remove_if_empty) if _is_empty(request.get(p, _ABSENT))]
        unchanged = await _unchanged(each(table.remove_if_unchanged), request, context)
        edited = request.without(*_last_first((*each(table.remove), *empty, *unchanged)))
        # What a PATCH leaves out is kept by Azure, so there it is not missing.
        defaults = table.set_if_absent if methods or request.method != "PATCH" else {}
        missing = {p: v for p, v in defaults.items() if edited.get(p, _ABSENT) is _ABSENT}
        for path, value in (missing | table.set).items():
            if _equal(edited.get(path, _ABSENT), value):
                continue
            try:
                edited = edited.with_value(path, value)
            except ValueError:
                return Note(f"The body was not edited: {path} does not fit its shape.")

        if _equal(request.document, edited.document):
            return None
        if not self.trusted and could_grant(request, edited.document):
            return Note(
                "The body was not edited: this request can hand out access, and the settings file "
                "was auto-discovered. If you trust it, name it with --config."
            )
        reason = self._reason(f"The settings file asks for {' and '.join(table.edits)}.")
        return Rewrite(edited, reason)


def _last_first(paths: tuple[str, ...]) -> list[str]:
    """Each place once, and from a list's end, so that no removal moves the target of another."""
    places = {tuple((len(step), step) for step in p.lower().split("/")): p for p in paths}
    return [places[place] for place in sorted(places, reverse=True)]


def _is_empty(value: Any) -> bool:
    return value in (None, "", [], {})


def _equal(left: Any, right: Any) -> bool:
    return next(differences(left, right), None) is None


async def _unchanged(paths: tuple[str, ...], request: Request, context: Context) -> list[str]:
    """The paths at which Azure holds what the request asks for. Empty when in doubt."""
    present = [path for path in paths if request.get(path, _ABSENT) is not _ABSENT]

    def unsettled() -> bool:
        return bool(request.resource and context.is_unsettled(request.resource))

    if not present or unsettled():
        return []
    try:
        current = await context.get(request.target)
    except LookupFailedError:
        return []
    state = current.text("/properties/provisioningState").lower()
    if current.status != 200 or state not in ("", "succeeded") or unsettled():
        return []
    return [path for path in present if _equal(request.get(path), current.get(path, _ABSENT))]


class _Replying(CustomRule):
    async def on_response(
        self, request: Request, response: Response, context: Context
    ) -> Decisions:
        table, operation = self.table, context.operation
        polled = operation.request if operation and not request.is_write else None
        if not body_matches(table.match, polled or context.original):
            return None
        decisions = self._notes()
        if response.status < 400 or (operation and operation.outcome):
            return decisions
        if table.refuse and not polled:
            message = response.error.message if response.error else ""
            decisions += [Note(f"Azure answered {response.status}.", quote=message)]
            decisions += [Refuse(table.refuse)]
        elif table.retry:
            decisions.append(self._retry())
        return decisions

    def _retry(self) -> Decision:
        retry = self.table.retry if isinstance(self.table.retry, RetryTable) else RetryTable()
        reason = self._reason("The settings file lists this error as temporary.")
        return Retry(reason, budget=retry.budget, after=retry.after)


def compile_rule(table: RuleTable, *, trusted: bool) -> type[Rule]:
    hooks: list[type[CustomRule]] = [_Queueing] if table.queue_by_parent else []
    if table.match.needs_response:
        hooks.append(_Replying)
    elif table.actions != ["queue_by_parent"]:
        hooks.append(_Sending)
    attributes = {
        "__doc__": table.reason or f"A custom rule: {', '.join(table.actions)}.",
        "id": table.id,
        "match": compile_match(table),
        "priority": table.priority,
        "enabled_by_default": table.enabled,
        "table": table,
        "trusted": trusted,
    }
    return type("CustomRule", tuple(hooks), attributes)
