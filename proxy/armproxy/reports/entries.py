"""Turns the records that were kept into a report's entries, with all their text made harmless."""

from datetime import UTC, datetime
from sys import intern
from typing import Any

from msgspec import Struct

from armproxy.api import AzureError, ResourceId, ResourceIdError
from armproxy.audit import records
from armproxy.protocol.actions import action_type
from armproxy.protocol.denials import denials_in
from armproxy.protocol.text import one_line, shortened
from armproxy.reports import model
from armproxy.reports.calls import Call, Repeated
from armproxy.reports.failed_calls import WORKED
from armproxy.reports.model import Outcome
from armproxy.reports.reading import raw_text

BareRow = tuple[Any, ...]
"""The fields of a Row with a number for its start. Most are dropped, so it has to be cheap."""

_YEAR_3000 = 32_503_680_000
_MAX_NOTES = 5


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(min(max(seconds, 0), _YEAR_3000), UTC)


def time_of(record: records.Record) -> datetime:
    return moment(record.time.timestamp())


def denials_of(call: Call) -> list[model.Denial]:
    return denials_in_record(call.error) if call.error else []


def denials_in_record(error: records.Error) -> list[model.Denial]:
    if error.denials:
        return [model.Denial(one.action, one.scope, one.linked) for one in error.denials]
    # The first release logged only the messages.
    messages = [one.message for one in (error, *(error.causes or ())) if one.message]
    quoted = tuple(AzureError(message=text) for text in messages if "to perform action" in text)
    return [model.Denial(*one) for one in denials_in(AzureError(details=quoted))] if quoted else []


def overcomes_error(decision: records.Decision) -> bool:
    is_repair = decision.decision == "retry" or (decision.azure_status or 0) >= 400
    return is_repair and decision.applied


def bare_row(call: Call) -> BareRow:
    start, seconds = call.span()
    request, replied, waited, status, code = call.request, 0.0, 0.0, None, None
    decisions: tuple[str, ...] = ()
    if request:
        replied, status = request.duration_ms, request.status
        waited = (
            (request.queued_ms or 0) + (request.retry_wait_ms or 0) + (request.throttled_ms or 0)
        )
    if call.outcome != "succeeded":
        code = call.error and call.error.code
        if call.repeated_at and call.throttled:
            waited += max(call.repeated_at - start - seconds, 0) * 1000
    for seen in call.decisions:
        if seen.decision.applied and seen.decision.decision != "note":
            decisions += (intern(f"{seen.decision.rule}: {seen.decision.decision}"),)
    subject, outcome = call.subject, call.outcome
    run, method, path = intern(subject.run), intern(subject.method), subject.path
    path = request.created or path if request else path
    return start, run, method, path, outcome, seconds, replied, waited, status, code, decisions


def row_entry(row: BareRow) -> model.Row:
    start, run, method, path, outcome, seconds, replied, waited, status, code, decisions = row
    seconds, replied, waited = (
        round(max(t, 0), 3) for t in (seconds, replied / 1000, waited / 1000)
    )
    repairs = list(dict.fromkeys(decisions))
    return model.Row(
        moment(start), run, method, path, outcome, seconds, replied, waited, status, code, repairs
    )


def call_entry(call: Call) -> model.Call:
    request, operation, first = call.request, call.operation, call.first
    ending = operation or request
    error, (start, seconds), tries = call.error, call.span(), call.tries
    decisions = [seen.decision for seen in call.decisions]
    notes = [
        f"{one.rule}: {one.reason} {one.quote or ''}".rstrip()
        for one in decisions
        if one.decision == "note"
    ]
    causes = (error.causes or (error,)) if error else ()
    rescuers = sorted({one.rule for one in decisions if overcomes_error(one)})
    rescued = rescuers if call.outcome in WORKED else []
    reply_seconds = round(max(request.duration_ms, 0) / 1000, 3) if request else None
    recovered_after = reply_seconds if rescued else None
    if tries and tries.worked_at is not None:
        recovered_after = round(max(tries.worked_at - tries.began, 0), 3)
    return model.Call(
        start=moment(start),
        run=first.run,
        exchange=first.operation or first.exchange,
        method=(ending or first).method,
        path=(ending or first).path,
        outcome=call.outcome,
        seconds=round(seconds, 3),
        reply_seconds=reply_seconds,
        status=request.status if request else None,
        polls=operation.polls if operation else None,
        rules=sorted({one.rule for one in decisions}),
        code=error.code if error else None,
        causes=[
            model.Cause(one.code, one.message or None) for one in causes if one.code or one.message
        ],
        correlation_id=(ending and ending.correlation_id) or None,
        request_id=(request and request.request_id) or None,
        notes=notes[:_MAX_NOTES],
        denials=denials_of(call),
        creates=bool(request and request.creates),
        tries=(tries.count - 1 if tries else 0) + ((request and request.attempts) or 1),
        recovered_by=rescued,
        recovered_after=recovered_after,
        label=(ending or first).label or None,
        abandoned=call.is_abandoned,
    )


def decision_entry(seen: Repeated, subject: tuple[str, str], outcome: Outcome) -> model.Decision:
    """`subject` is the method and path of the write, also when the rule saw only its poll."""
    record = seen.decision
    changes = [
        model.Edit(edit.op, edit.path, shortened(raw_text(edit.value), 200) or None)
        for edit in record.changes or ()
    ]
    changes += [model.Edit("method", record.sent_method)] if record.sent_method else []
    changes += [model.Edit("path", record.sent_path)] if record.sent_path else []
    changes += [model.Edit("query", name) for name in record.changed_query]
    changes += [model.Edit("header", name) for name in record.changed_headers]
    return model.Decision(
        time=time_of(record),
        run=record.run,
        exchange=record.exchange,
        method=subject[0],
        path=subject[1],
        outcome=outcome,
        rule=record.rule,
        decision=record.decision,
        applied=record.applied,
        times=seen.times,
        reason=record.reason,
        quote=record.quote,
        details=raw_text(record.details) or None,
        changes=changes,
        changes_left_out=record.changes_left_out,
    )


def rule_error_entry(record: records.RuleError) -> model.RuleError:
    message = record.error.message or record.error.code or ""
    return model.RuleError(
        time_of(record), record.run, record.rule, record.method or "", record.path or "", message
    )


def make_harmless(entry: Struct) -> None:
    """Leave no text in it that can steer a terminal or a CI runner, whoever wrote the log."""
    for name in entry.__struct_fields__:
        setattr(entry, name, _harmless(getattr(entry, name)))


def _harmless(value: Any) -> Any:
    if isinstance(value, str):
        return one_line(value)
    if isinstance(value, list):
        return [_harmless(item) for item in value]
    if isinstance(value, dict):
        return {key: _harmless(item) for key, item in value.items()}
    if isinstance(value, Struct):
        make_harmless(value)
    return value


def scope_to_grant(call: Call, denial: model.Denial) -> str | None:
    """A role can be assigned only at what exists, and never at another assignment."""
    try:
        denied = ResourceId.parse(denial.scope or "")
    except ResourceIdError:
        return denial.scope
    if denied.scope and denied.namespace.lower() == "microsoft.authorization":
        return str(denied.scope)
    is_own_write = denial.action.lower() == f"{action_type(denied)}/write".lower()
    was_read = call.request and call.request.existed
    # A linked resource is one that the request only names, so it exists.
    exists = was_read or denial.linked
    may_be_new = is_own_write and call.first.method == "PUT" and not exists
    parent = denied.parent
    return str(parent) if may_be_new and parent and parent.types else denial.scope
