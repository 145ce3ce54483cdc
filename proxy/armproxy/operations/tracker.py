"""Ties each poll to the write that began its operation. No I/O, and time comes from the caller.

Invariants:
- Each operation that `begin` makes is given to `on_end` exactly once.
- An address belongs to the newest operation that named it. Earlier ones keep it only if Azure has
  joined their writes, and a poll never speaks for a write that named its address later.
- While a better source can be polled, a worse one does not end the operation, but its word stands
  if the better one never answers again. The one exception is a deleted resource that is gone.
"""

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Generic, TypeVar

from armproxy.api import AzureError, Outcome, Request, Response
from armproxy.operations import addresses, readings
from armproxy.operations.addresses import Address, AddressBook
from armproxy.operations.readings import Source
from armproxy.protocol.paths import path_key

MAX_OPEN = 10_000
MAX_BODY_BYTES = 64 * 2**20
MAX_AGE = 72 * 3600
MAX_ENDED = 1000
ENDED_AGE = 900
DEFAULT_INTERVAL = 10.0
MAX_FORMER_ADDRESSES = 8

Owner = TypeVar("Owner")


@dataclass(eq=False)
class Tracked(Generic[Owner]):
    request: Request
    owner: Owner
    began: float
    poller: Request
    """The latest call that the write's caller made for it. Its token is the freshest."""
    polled: float
    client_polled: float
    heard: float
    """When Azure last showed it to be running."""
    interval: float = DEFAULT_INTERVAL
    urls: dict[Source, str] = field(default_factory=dict)
    addresses: dict[Source, Address] = field(default_factory=dict)
    seen_running: set[Source] = field(default_factory=set)
    polls: int = 0
    body_dropped: bool = False
    outcome: Outcome | None = None
    error: AzureError | None = None
    former: dict[Address, Source] = field(default_factory=dict)
    """Addresses that a poll's reply has replaced. Many clients go on polling them."""
    fallback: tuple[Outcome, AzureError | None] | None = None
    """How it ended by a lesser sign, which counts only if nothing better is ever read."""
    met_error: bool = False
    """Whether its client's last poll failed, which is another reason to give up than time."""
    looked_done: bool = False
    """Whether its first reply gave a client no reason to poll."""
    is_abandoned: bool = False
    read_with_credential: bool = False
    joined_by_other_values: bool = False
    """Azure's message can then quote a later write, whose values this one's redaction misses."""

    @property
    def best_source(self) -> Source:
        return next(source for source in Source if source in self.urls)


class Tracker(Generic[Owner]):
    def __init__(self, on_end: Callable[[Tracked[Owner]], None]) -> None:
        self._on_end = on_end
        self.open: dict[Tracked[Owner], None] = {}
        # Those that a client may still poll, because somebody else saw them end.
        self._ended: OrderedDict[Tracked[Owner], float] = OrderedDict()
        self._book = AddressBook[Tracked[Owner]]()
        self._body_bytes = 0

    def begin(
        self, write: Request, response: Response, owner: Owner, now: float
    ) -> Tracked[Owner] | None:
        """The operation that this reply to a write begins, if it begins one."""
        urls = addresses.sources(write, response)
        if not urls:
            if self._book and response.ok and write.method != "POST":
                self._displace(addresses.own_address(write))
            return None
        self.expire(now, room=1)
        dropped = self._body_bytes + len(write.body) > MAX_BODY_BYTES
        kept = replace(write, body=b"" if dropped else write.body, stream=None)
        operation = Tracked(kept, owner, now, kept, now, now, now)
        operation.looked_done = response.status != 202 and not readings.is_provisioning(response)
        operation.body_dropped = dropped or write.stream is not None
        operation.interval = response.retry_after or DEFAULT_INTERVAL
        self.open[operation] = None
        self._body_bytes += len(kept.body)
        for source, url in urls.items():
            self._register(operation, source, url)
        if readings.is_provisioning(response):
            operation.seen_running.add(Source.RESOURCE)
        return operation

    def observe_first(self, operation: Tracked[Owner], response: Response) -> None:
        """The reply that began it can already show a failure, which no client then polls."""
        outcome = readings.failure_in(operation.request, response)
        if outcome and operation.best_source is Source.RESOURCE:
            self.end(operation, outcome, response.error)
        elif outcome:
            operation.fallback = (outcome, response.error)

    def find(self, request: Request) -> tuple[Tracked[Owner], Source] | None:
        """The operation that a read polls. Of several that share a monitor, the newest."""
        if not self._book or request.method != "GET":
            return None
        sharing = list(self._book.at(self._book.polled_by(request)).items())
        return sharing[-1] if sharing else None

    def observe(
        self,
        operation: Tracked[Owner],
        source: Source,
        response: Response,
        now: float,
        poll: Request | None = None,
    ) -> None:
        """Take in a poll's reply. `poll` is the client's request, or None for the proxy's own."""
        if operation.outcome is not None:
            is_last = poll and _reading(operation, source, response, poll)
            if is_last and source is operation.best_source:
                self._forget(operation)
            return
        address = self._book.polled_by(poll) if poll else operation.addresses.get(source)
        sharing = self._book.at(address)
        joined = list(takewhile(lambda pair: pair[0] is not operation, sharing.items()))
        for earlier, its_source in joined if operation in sharing else ():
            if earlier.outcome is None:
                self._read(earlier, its_source, response, now, poll)
        if operation.outcome is None:
            self._read(operation, source, response, now, poll)

    def _read(
        self,
        operation: Tracked[Owner],
        source: Source,
        response: Response,
        now: float,
        poll: Request | None,
    ) -> None:
        operation.polls += 1
        is_writer = poll is None or poll.caller.key == operation.request.caller.key
        if poll and is_writer and response.status != 401:
            operation.poller = poll
        if source is operation.best_source:
            operation.polled = now
            operation.interval = response.retry_after or operation.interval
            if poll:
                operation.client_polled = now
        if response.status == 404 and not is_writer:
            return  # To another caller, a resource can be missing only because it is out of sight.
        if outcome := _reading(operation, source, response, poll):
            polled_at = operation.former | {a: s for s, a in operation.addresses.items()}
            self.end(operation, outcome, _error_of(outcome, response))
            if poll is None:
                self._remember_ended(operation, polled_at, now)
            return
        if source is operation.best_source:
            operation.error = None if response.ok else response.error
        lesser = _lesser_reading(operation, source, response)
        if response.ok and (source is not Source.RESOURCE or readings.is_provisioning(response)):
            operation.seen_running.add(source)
            operation.heard = now
            operation.fallback = None
        if lesser:
            operation.fallback = (lesser, _error_of(lesser, response))
        if response.ok and source is not Source.RESOURCE:
            self._follow_links(operation, source, response)

    def _follow_links(self, operation: Tracked[Owner], source: Source, response: Response) -> None:
        write = operation.request
        for moved, url in addresses.monitors(write, response).items():
            if moved is Source.STATUS or source is Source.LOCATION:
                self._register(operation, moved, url)
        # A resource that a later write has taken over no longer speaks for this one.
        is_readable = source is Source.LOCATION and Source.RESOURCE in operation.addresses
        if is_readable and addresses.hands_over_to_resource(write, response):
            self._retire(operation, source)

    def end(self, operation: Tracked[Owner], outcome: Outcome, error: AzureError | None) -> None:
        if error and operation.joined_by_other_values:
            error = error.without_messages()
        operation.outcome, operation.error = outcome, error
        del self.open[operation]
        self._forget(operation)
        self._body_bytes -= len(operation.request.body)
        self._on_end(operation)

    def give_up(self, operation: Tracked[Owner]) -> None:
        """End it by its fallback, or as unknown with the error of a last poll that failed."""
        self.end(operation, *(operation.fallback or (Outcome.UNKNOWN, operation.error)))

    def expire(self, now: float, room: int = 0) -> None:
        while oldest := next(iter(self.open), None):
            if len(self.open) + room <= MAX_OPEN and now - oldest.began < MAX_AGE:
                break
            self.give_up(oldest)
        while oldest := next(iter(self._ended), None):
            if len(self._ended) <= MAX_ENDED and now - self._ended[oldest] < ENDED_AGE:
                break
            self._forget(oldest)

    def _remember_ended(
        self, operation: Tracked[Owner], polled_at: dict[Address, Source], now: float
    ) -> None:
        if operation.outcome is Outcome.SUCCEEDED:
            return
        # The client's next poll brings the error, and rules can explain it only with the write.
        self._ended[operation] = now
        self._body_bytes += len(operation.request.body)
        for address, source in polled_at.items():
            if source is operation.best_source and not self._book.at(address):
                operation.former[address] = source
                self._book.add(address, operation, source)
        self.expire(now)

    def _register(self, operation: Tracked[Owner], source: Source, url: str) -> None:
        write = operation.request
        if source is Source.RESOURCE:
            address = Address((write.service, path_key(url)))
        else:
            address = addresses.address_of(write, url)
        if operation.addresses.get(source) != address:
            for known, held in list(operation.addresses.items()):
                if known is source or held == address:
                    self._retire(operation, known)
            operation.former.pop(address, None)
            self._displace(address, None if source is Source.RESOURCE else operation)
            operation.addresses[source] = address
            self._book.add(address, operation, source)
        operation.urls[source] = url

    def _retire(self, operation: Tracked[Owner], source: Source) -> None:
        """The proxy stops polling this URL, and still reads a client's polls of it."""
        operation.urls.pop(source, None)
        if address := operation.addresses.pop(source, None):
            operation.former[address] = source
        # A client stays with the first URL or moves with the latest, so those between can go.
        for stale in list(operation.former)[1 : 1 - MAX_FORMER_ADDRESSES]:
            self._remove(operation, stale)

    def _displace(self, address: Address, newer: Tracked[Owner] | None = None) -> None:
        """Take the address from earlier operations, except those that `newer` joins."""
        for older, source in list(self._book.at(address).items()):
            is_shared = source is not Source.RESOURCE and older.outcome is None
            if older is newer:
                continue
            if newer and is_shared and _joins(newer.request, older.request):
                older.joined_by_other_values |= not _same_values(newer, older)
                continue
            was_best = older.addresses.get(older.best_source) == address
            self._remove(older, address)
            if was_best:
                self.give_up(older)

    def _remove(self, operation: Tracked[Owner], address: Address) -> None:
        source = self._book.remove(address, operation)
        if operation.former.pop(address, None) is None:
            del operation.addresses[source]

    def _forget(self, operation: Tracked[Owner]) -> None:
        for address in [*operation.former, *operation.addresses.values()]:
            self._remove(operation, address)
        if self._ended.pop(operation, None) is not None:
            self._body_bytes -= len(operation.request.body)


def _joins(later: Request, earlier: Request) -> bool:
    """Whether one monitor speaks for both writes.

    Some providers keep one for each resource. After a write of another kind, such as a DELETE
    after a PATCH, it speaks of that write alone.
    """
    if later.method != earlier.method:
        return False
    on_one_resource = (
        later.resource and earlier.resource and later.resource.key == earlier.resource.key
    )
    return later.key == earlier.key or not on_one_resource


def _same_values(one: Tracked[Owner], other: Tracked[Owner]) -> bool:
    sent, also_sent = one.request, other.request
    return not one.body_dropped and (sent.body, sent.query) == (also_sent.body, also_sent.query)


def _error_of(outcome: Outcome, response: Response) -> AzureError | None:
    return None if outcome is Outcome.SUCCEEDED else response.error


def _reading(
    operation: Tracked[Owner], source: Source, response: Response, poll: Request | None
) -> Outcome | None:
    write = operation.request
    if write.method == "DELETE" and response.status == 404:
        url = poll.target if poll else operation.urls.get(source, "")
        _, monitor = addresses.address_of(write, url).place
        is_gone = source is Source.RESOURCE or readings.went_with_resource(
            write, monitor, response, has_run=source in operation.seen_running
        )
        return Outcome.SUCCEEDED if is_gone else None
    if source is Source.STATUS:
        return readings.read_status(response)
    if source is Source.LOCATION:
        outranked = Source.STATUS in operation.seen_running
        return None if outranked else readings.read_location(response)
    return _resource_reading(operation, response) if source is operation.best_source else None


def _lesser_reading(
    operation: Tracked[Owner], source: Source, response: Response
) -> Outcome | None:
    """What a reply that does not end the operation still suggests about its end."""
    if source is Source.LOCATION:
        # By ARM's contract a 200 ends an action. A state in its result may be another object's.
        is_result = operation.request.method == "POST" and response.status == 200
        if is_result and readings.is_provisioning(response):
            return Outcome.SUCCEEDED
        return readings.read_location(response)
    # Until this write has shown on the resource, a final state can be that of the write before.
    if source is Source.RESOURCE and source in operation.seen_running:
        return _resource_reading(operation, response)
    return None


def _resource_reading(operation: Tracked[Owner], response: Response) -> Outcome | None:
    outcome = readings.read_resource(response)
    if operation.request.method != "DELETE":
        return outcome
    # Until a deletion has shown, the resource's state is that of its last write.
    has_shown = Source.RESOURCE in operation.seen_running
    return outcome if has_shown and outcome is not Outcome.SUCCEEDED else None
