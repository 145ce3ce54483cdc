"""Writes the records about calls. A decision takes effect only once its record is written."""

import asyncio
import hashlib
import secrets
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, TypeVar

from msgspec import UNSET, UnsetType

from armproxy.api import AzureError, Decision, Note, Outcome, Redeploy, Request, Response, effects
from armproxy.audit import fields, records
from armproxy.audit.log import AuditLog
from armproxy.engine import replies
from armproxy.engine.exchange import Exchange, is_large
from armproxy.engine.settling import Settling
from armproxy.interfaces import Clock
from armproxy.operations.tracker import Tracked

_MAX_KEPT = 2000


Result = TypeVar("Result")

_MOST_PROPERTIES = 50


class Recorder:
    def __init__(self, audit: AuditLog, clock: Clock, observes: Callable[[str], bool]) -> None:
        """`observes` says of a rule's ID whether its decisions are only recorded."""
        self._audit = audit
        self._clock = clock
        self._observes = observes
        self.settling = Settling(audit, clock)
        # Its key is never written, so a fingerprint cannot be used to test a guess at a value.
        self._digest = hashlib.blake2b(key=secrets.token_bytes(32), digest_size=6)

    async def decision(
        self,
        rule_id: str,
        decision: Decision,
        exchange: Exchange,
        request: Request | None = None,
        response: Response | None = None,
        *,
        is_enforced: bool = False,
    ) -> bool:
        """Whether it may now take effect. A note needs no more: it goes to the client's error."""
        exchange.decided.anything = True
        record = records.Decision(
            **self._about(exchange),
            rule=rule_id,
            applied=is_enforced or not self._observes(rule_id),
            decision="retry" if isinstance(decision, Redeploy) else type(decision).__name__.lower(),
            reason=fields.plain(decision.reason),
        )
        fields.add_effect(record, decision, request or exchange.original, response)
        quote = decision.quote if isinstance(decision, Note) else ""
        if quote and (redact := self._audit.redactor(exchange.quotable())):
            record.quote = await _aside(exchange, redact, quote) or None
        written = await self._audit.write(record)
        exchange.decided.lost_record |= not written
        if record.applied and isinstance(decision, Note):
            exchange.decided.notes.append(
                f"armproxy ({rule_id}): {decision.reason} {quote}".strip()
            )
        elif record.applied and rule_id not in exchange.decided.repairers:
            exchange.decided.repairers += (rule_id,)
        return record.applied

    def rule_error(self, rule_id: str, code: str, message: str, exchange: Exchange | None) -> None:
        if exchange:
            exchange.decided.anything = True
        about = self._about(exchange) if exchange else self._audit.stamp()
        error = records.Cause(code, fields.plain(message))
        self._audit.post(records.RuleError(**about, rule=rule_id, error=error))

    async def write(self, exchange: Exchange) -> bool:
        """Whether all about this write is on record, so that --require-audit lets it go."""
        record = records.Write(**self._about(exchange))
        return not exchange.decided.lost_record and await self._audit.write(record)

    def request(
        self, exchange: Exchange, response: Response | None, error: records.Error | None
    ) -> records.Request:
        request = exchange.original
        record = records.Request(
            **self._about(exchange),
            duration_ms=self._milliseconds(exchange),
            api_version=request.api_version,
            tenant=request.caller.tenant,
            object_id=request.caller.object_id,
            error=error or UNSET,
            attempts=exchange.attempt if exchange.attempt > 1 else UNSET,
            # Reports know the two attempts for one call by this.
            fingerprint=self._fingerprint(exchange.first_attempt or request),
        )
        if exchange.times.throttled or exchange.times.queued or exchange.times.between_tries:
            waits = map(
                _if_waited,
                (exchange.times.throttled, exchange.times.queued, exchange.times.between_tries),
            )
            record.throttled_ms, record.queued_ms, record.retry_wait_ms = waits
        if exchange.write and exchange.write.creates:
            record.creates = True
        elif error and request.method == "PUT" and exchange.write and exchange.write.last_read:
            record.existed = True
        if exchange.times.throttled_replies or (response and response.status == 429):
            record.throttled = exchange.times.throttled_replies
        if response:
            record.status, record.request_id = response.status, fields.request_id(response)
            record.correlation_id = fields.correlation_id(response)
            exchange.correlation_id = exchange.correlation_id or record.correlation_id
        if exchange.write and exchange.client.left.done():
            record.abandoned = True
        if exchange.write and response and response.ok:
            self._add_effect(record, exchange, exchange.write.last_read, response)
        return record

    def _add_effect(
        self, record: records.Request, exchange: Exchange, read: Response | None, response: Response
    ) -> None:
        """What a write that worked has done."""
        sent, reply = exchange.sent, exchange.reply
        if not (sent and reply and reply.ok):  # A rule answered, since the result was in place.
            record.changed = ()
            return
        # Every client would wait for the comparison of a large body.
        changed = None if is_large(sent) else effects.changed_properties(sent, read, reply)
        if changed is not None:
            record.changed = tuple(fields.plain(name) for name in changed[:_MOST_PROPERTIES])
        if created := effects.created_by(sent, response):
            record.created = created
        is_read_back = created or sent.method != "POST"
        if is_read_back and not (record.operation or record.abandoned):
            self._await_settling(record, exchange, created or sent.path)

    def _await_settling(self, record: records.Ending, exchange: Exchange, path: str) -> None:
        if self.settling.begin(exchange.original, path, self._about(exchange), exchange.arrived):
            record.settling = True

    async def error(self, error: AzureError, exchange: Exchange) -> records.Error:
        redact = self._audit.redactor(exchange.quotable())
        if redact and exchange.sent is None and replies.is_refusal(error):
            # Its reason is in the log already, and a search of a large body takes long.
            return records.Error(fields.plain(error.code), fields.plain(error.message))
        return await _aside(exchange, fields.error_of, error, redact, exchange.original.path)

    def operation(self, operation: Tracked[Exchange], error: records.Error | None) -> None:
        exchange = operation.owner
        assert operation.outcome
        record = records.Operation(
            **self._about(exchange),
            outcome=operation.outcome.value,
            duration_ms=self._milliseconds(exchange),
            polls=operation.polls,
            saved_ms=_if_waited(exchange.times.saved),
            correlation_id=exchange.correlation_id,
            error=error or UNSET,
        )
        if operation.is_abandoned:
            record.abandoned = True
        elif operation.outcome is Outcome.SUCCEEDED and exchange.original.method != "POST":
            self._await_settling(record, exchange, exchange.original.path)
        self._audit.post(record)

    def _fingerprint(self, request: Request) -> str:
        digest, query = self._digest.copy(), request.target[len(request.path) :]
        # Of a body that was streamed, only the length is known.
        length = "" if request.body else request.headers.get("Content-Length")
        digest.update(f"{request.caller.key} {query} {length} ".encode(errors="replace"))
        digest.update(request.body)
        return digest.hexdigest()

    def _about(self, exchange: Exchange) -> dict[str, Any]:
        request, about = exchange.original, self._audit.stamp()
        about["exchange"], about["method"] = exchange.id, request.method
        about["host"], about["path"] = request.host, fields.path_of(request)
        if exchange.client.label:
            about["label"] = exchange.client.label
        if exchange.operation:
            about["operation"] = exchange.operation.owner.id
        return about

    def _milliseconds(self, exchange: Exchange) -> float:
        return int((self._clock.monotonic() - exchange.arrived) * 10_000) / 10


def _if_waited(seconds: float) -> float | UnsetType:
    return round(seconds * 1000, 1) if seconds else UNSET


async def _aside(exchange: Exchange, redact: Callable[..., Result], *arguments: Any) -> Result:
    """Searching a large request for what Azure quotes takes long, so other clients go first."""
    if any(map(is_large, exchange.quotable())):
        return await asyncio.to_thread(redact, *arguments)
    return redact(*arguments)


def is_failure(status: int) -> bool:
    """Clients read a resource to learn whether it exists, so a 404 is an answer."""
    return status >= 400 and status != 404


class FailedReads:
    def __init__(self) -> None:
        self._unrecovered: OrderedDict[int, None] = OrderedDict()

    def is_notable(self, read: Request, response: Response | None) -> bool:
        """Whether it failed, or is the first to work after the same read failed."""
        failed = response is None or is_failure(response.status)
        if not (failed or self._unrecovered):
            return False
        key = hash((read.caller.key, read.target))
        if not failed:
            return self._unrecovered.pop(key, True) is None
        self._unrecovered[key] = None
        if len(self._unrecovered) > _MAX_KEPT:
            self._unrecovered.popitem(last=False)
        return True
