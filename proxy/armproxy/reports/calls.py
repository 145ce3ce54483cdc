"""One call of a client, made of the records about it."""

from operator import attrgetter

from msgspec import UNSET, Struct

from armproxy.api import Request as Sent
from armproxy.api import effects
from armproxy.audit.records import CallRecord, Decision, Error, Operation, Request, Settled
from armproxy.reports.model import Outcome

_LOOK_BACK = 8
_SUBSTANCE = attrgetter(*(set(Decision.__struct_fields__) - set(CallRecord.__struct_fields__)))


class Repeated(Struct, gc=False):
    decision: Decision
    times: int = 1


class Tries(Struct, gc=False):
    """A client's tries of one call, of which the first failed."""

    began: float
    count: int = 0
    worked_at: float | None = None
    """When the try that worked arrived."""


class Call(Struct, gc=False):
    """A client's call, the operation that it began, and what rules decided about either."""

    first: CallRecord
    decisions: list[Repeated]
    size: int = 0
    request: Request | None = None
    operation: Operation | None = None
    outcome: Outcome = "unknown"
    is_open: bool = True
    is_settling: bool = False
    """Azure has finished, and its client may still be waiting."""
    settled: Settled | None = None
    throttled: int = 0
    """The replies to it and to its polls that were throttling."""
    throttled_polls_ms: float = 0
    tries: Tries | None = None
    repeated_at: float | None = None
    """When the client's next try arrived."""
    is_superseded: bool = False
    """A later try says all that this one would."""

    @property
    def subject(self) -> CallRecord:
        """The record that names the write, where `first` may be about one of its polls."""
        return self.settled or self.operation or self.request or self.first

    @property
    def error(self) -> Error | None:
        ending = self.operation or self.request
        return (ending.error or None) if ending else None

    def span(self) -> tuple[float, float]:
        """When it arrived, and for how many seconds it is known to have run."""
        subject = self.subject
        [seconds] = seconds_of([subject])
        return subject.time.timestamp() - seconds, seconds

    def answer(self, request: Request) -> None:
        self.request, status = request, request.status
        if request.throttled or status == 429:
            self.throttled += throttled_in(request)
        if self.operation or request.operation == request.exchange:
            return
        self.is_open, self.is_settling = False, bool(request.settling)
        if status is None or status == 202:
            self.outcome = "unknown"
        elif status < 400 and not request.error:
            self.outcome = "succeeded"
        elif status == 404 and _asks_if_there(request) and not _was_awaited(request):
            self.outcome = "absent"
        else:
            self.outcome = "failed"

    def end(self, operation: Operation) -> None:
        self.operation, self.outcome, self.is_open = operation, operation.outcome, False
        self.is_settling = bool(operation.settling)

    def settle(self, settled: Settled) -> None:
        self.settled, self.is_settling = settled, False

    @property
    def is_abandoned(self) -> bool:
        """Whether its client stopped waiting, with no error from Azure to make it."""
        request, operation = self.request, self.operation
        if operation and operation.abandoned:
            return not operation.error or operation.outcome != "unknown"
        return bool(request and request.abandoned)

    def decide(self, new: Decision) -> None:
        """Each retry repeats the decisions of the try before it."""
        for seen in self.decisions[-_LOOK_BACK:]:
            if _SUBSTANCE(seen.decision) == _SUBSTANCE(new):
                seen.times += 1
                return
        self.decisions.append(Repeated(new))


def seconds_of(subjects: list[CallRecord]) -> list[float]:
    """For how long each call is known to have run. One that has not ended has no duration."""
    return [ms / 1000 if (ms := getattr(one, "duration_ms", 0)) > 0 else 0.0 for one in subjects]


def throttled_in(request: Request) -> int:
    """The first release's records have only their status."""
    return int(request.status == 429) if request.throttled is UNSET else request.throttled


def _was_awaited(request: Request) -> bool:
    """Whether a rule tried it again for another reason than throttling."""
    return (request.attempts or 1) > 1 + (request.throttled or 0)


def _asks_if_there(request: Request) -> bool:
    """azurerm also probes by POST, as for a web app's backup settings."""
    return request.method == "DELETE" or effects.only_reads(Sent(request.method, request.path))
