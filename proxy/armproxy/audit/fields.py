"""Makes requests, replies, errors and decisions into values that a record may hold."""

import os
import re
from collections.abc import Sequence
from itertools import islice

from msgspec import UNSET, Raw, UnsetType

from armproxy.api import (
    Answer,
    AzureError,
    Decision,
    Queue,
    Redeploy,
    Request,
    Response,
    Retry,
    Rewrite,
    Watch,
)
from armproxy.audit import records
from armproxy.audit.redaction import Redactor
from armproxy.protocol.denials import Denial, denials_in
from armproxy.protocol.documents import dumps
from armproxy.protocol.messages import Message
from armproxy.protocol.paths import path_key
from armproxy.protocol.pointers import Change, differences
from armproxy.protocol.text import one_line, shortened

_MAX_CAUSES = 10
_MAX_DENIALS = 50
_MAX_CHANGES = 1000
_TEXT_LIMIT = 2000
_IDENTIFIER = re.compile(r"[\w.:-]{1,120}")
_SPACED_CODE = re.compile(r"(?=.{,60}$)(?:\d{3}|[A-Za-z]+)(?: [A-Za-z]+){1,4}", re.ASCII)


def _identifier(value: str) -> str | None:
    return value if _IDENTIFIER.fullmatch(value) else None


def plain(text: str) -> str:
    return shortened(one_line(text), _TEXT_LIMIT)


def path_of(request: Request) -> str:
    return request.path if request.path.isprintable() else one_line(request.path)


def ci_run() -> str | UnsetType:
    return _first_variable("GITHUB_RUN_ID", "BUILD_BUILDID", "CI_PIPELINE_ID")


def commit() -> str | UnsetType:
    return _first_variable("GITHUB_SHA", "BUILD_SOURCEVERSION", "CI_COMMIT_SHA")


def _first_variable(*names: str) -> str | UnsetType:
    return _identifier(next(filter(None, map(os.environ.get, names)), "")) or UNSET


def request_id(response: Response) -> str | None:
    headers = response.headers
    return _identifier(headers.get("x-ms-request-id") or headers.get("request-id"))


def correlation_id(response: Response) -> str | None:
    return _identifier(response.headers.get("x-ms-correlation-request-id"))


def error_of(error: AzureError, redact: Redactor | None, path: str = "") -> records.Error:
    """Without a redactor, only the codes and the missing actions. `path` is the request's."""

    def brief(one: AzureError) -> tuple[str | None, str | UnsetType]:
        code = _identifier(one.code)
        if redact and _SPACED_CODE.fullmatch(one.code):
            # A few words can be a sentence that quotes a value, so they are redacted as one.
            code = redact(one.code) or None
        return code, (redact(one.message) if redact else "") or UNSET

    causes = tuple(records.Cause(*brief(cause)) for cause in error.causes[:_MAX_CAUSES])
    denials = [_denial(one, path, redact is not None) for one in denials_in(error)[:_MAX_DENIALS]]
    return records.Error(*brief(error), causes or UNSET, tuple(denials) or UNSET)


def _denial(denial: Denial, path: str, with_messages: bool) -> records.Denial:
    """A scope is a resource ID, as a path is. It is logged although a body may have named it."""
    is_in_path = f"{path_key(path)}/".startswith(f"{path_key(denial.scope).rstrip('/')}/")
    scope = plain(denial.scope) if with_messages or is_in_path else None
    return records.Denial(denial.action, scope, denial.linked)


def add_effect(
    record: records.Decision, decision: Decision, request: Request, response: Response | None
) -> None:
    """Fill in what a decision does. Raises TypeError if its details are not JSON."""
    record.changes = ()
    if isinstance(decision, Rewrite):
        sent = decision.request
        record.changes = _changes(request, sent, decision.safe_paths)
        record.sent_method = sent.method if sent.method != request.method else None
        record.sent_path = plain(sent.path) if sent.path != request.path else None
        record.changed_query = _changed_names([*request.query.items()], [*sent.query.items()])
        record.changed_headers = _changed_names(_headers_of(request), _headers_of(sent))
    elif isinstance(decision, Redeploy):
        record.changes = _changes(request, decision.request, ())
    elif isinstance(decision, Answer):
        record.status = decision.response.status
        record.azure_status = response.status if response else None
        if response and response.status == decision.response.status:
            record.changes = _changes(response, decision.response, ())
    elif isinstance(decision, Watch):
        record.changed_headers = ("Retry-After",)
    if not isinstance(decision, Queue | Retry | Watch) and decision.details:
        record.details = Raw(dumps(decision.details))


def _headers_of(request: Request) -> list[tuple[str, str]]:
    return list(request.headers.without("Content-Length"))


def _changed_names(before: list[tuple[str, str]], after: list[tuple[str, str]]) -> tuple[str, ...]:
    return tuple(sorted({plain(name) for name, _ in set(before) ^ set(after)}))


def _changes(before: Message, after: Message, safe: Sequence[str]) -> tuple[records.Edit, ...]:
    if before.body == after.body:
        return ()
    changes = list(islice(differences(before.document, after.document), _MAX_CHANGES + 1))
    unreadable = before.document is None and after.document is None
    if unreadable or len(changes) > _MAX_CHANGES:
        changes, safe = [Change("replace", "")], ()
    prefixes = tuple(path.lower() + "/" for path in safe)
    return tuple(_edit(change, prefixes) for change in changes)


def _edit(change: Change, safe_prefixes: tuple[str, ...]) -> records.Edit:
    edit = records.Edit(change.op, plain(change.path))
    if change.op != "remove" and (change.path.lower() + "/").startswith(safe_prefixes):
        edit.value = Raw(dumps(change.value))
    return edit
