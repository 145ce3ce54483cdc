"""The resources that a log shows Azure to have created, or perhaps created, and not deleted."""

from collections import OrderedDict
from dataclasses import dataclass
from typing import TypeVar

from armproxy.api import ResourceId, ResourceIdError
from armproxy.audit import records
from armproxy.interfaces import LostError
from armproxy.protocol.paths import path_key

Value = TypeVar("Value")

MAX_KEPT = 50_000


@dataclass(slots=True)
class Creation:
    path: str
    exchange: str
    api_version: str | None
    outcome: records.Outcome
    was_missing: bool
    """Its caller had read it as missing. Without that, it may be a part of another resource."""
    order: int
    address: str | None = None
    was_in_state: bool = False
    """At the end of its run."""
    stack: str | None = None
    unit: str | None = None
    tool: str | None = None

    @property
    def resource(self) -> ResourceId:
        return ResourceId.parse(self.path)


class Creations:
    def __init__(self) -> None:
        self.left_out = 0
        self._order = 0
        self._created: OrderedDict[str, Creation] = OrderedDict()
        self._deleted: OrderedDict[str, int] = OrderedDict()

    def add(self, record: records.AnyRecord) -> None:
        self._order += 1
        if isinstance(record, records.Request):
            if record.method == "PUT":
                self._note_put(record)
            elif record.method == "DELETE" and 200 <= (record.status or 0) < 300:
                _keep(self._deleted, path_key(record.path), self._order)
        elif isinstance(record, records.Operation):
            creation = self._created.get(path_key(record.path))
            if creation and creation.exchange == record.exchange:
                creation.outcome = record.outcome
            elif record.method == "DELETE" and record.outcome in ("failed", "canceled"):
                self._deleted.pop(path_key(record.path), None)
        elif isinstance(record, records.Address):
            creation = self._created.get(path_key(record.path))
            if creation:
                creation.address, creation.was_in_state = record.address, not record.orphan
                creation.stack, creation.unit, creation.tool = (
                    record.stack,
                    record.unit,
                    record.tool,
                )

    def _note_put(self, record: records.Request) -> None:
        status, key = record.status, path_key(record.path)
        code = record.error.code or "" if record.error else ""
        was_not_sent = code.startswith("Armproxy") and code != LostError.code
        is_refused = 400 <= (status or 0) < 500 or was_not_sent
        if is_refused or not (record.creates or status in (201, 202)):
            return
        is_settled = status in (200, 201) and not (record.operation or record.error)
        # The first release did not record what a caller had read.
        was_missing = bool(record.creates or (status == 201 and not record.fingerprint))
        earlier = self._created.get(key)
        if earlier and earlier.order > self._deleted.get(key, 0) and not record.creates:
            return
        outcome: records.Outcome = "succeeded" if is_settled else "unknown"
        creation = Creation(
            record.path, record.exchange, record.api_version, outcome, was_missing, self._order
        )
        self.left_out += _keep(self._created, key, creation)

    def standing(self) -> list[Creation]:
        found = []
        for creation in self._created.values():
            try:
                resource = creation.resource
            except ResourceIdError:
                continue
            deleted = max(self._deleted.get(one.key, 0) for one in resource.lineage())
            if resource.name and deleted < creation.order:
                found.append(creation)
        return found


def _keep(table: OrderedDict[str, Value], key: str, value: Value) -> bool:
    """Whether the oldest had to go."""
    table[key] = value
    table.move_to_end(key)
    return len(table) > MAX_KEPT and bool(table.popitem(last=False))
