"""Terraform's import blocks for what Azure created and a state lacks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from armproxy.protocol.text import one_line
from armproxy.reports.creations import Creation
from armproxy.stacks.import_ids import hcl_string, import_id, type_at
from armproxy.stacks.inventory import Inventory

_NO_ADDRESS = "Its address was not found. Fill it in if your configuration declares this resource."
_NO_ID = "The provider's ID for it also names a second resource. See the provider's documentation."
_BY_OUTCOME = {
    "unknown": "The outcome of its creation is unknown. Drop this block if it cannot be found.",
    "failed": "Its creation failed, and Azure may have kept it in a failed state. Check first.",
    "canceled": "Its creation was canceled, and Azure may have kept it. Check first.",
}


@dataclass(frozen=True)
class Import:
    creation: Creation
    address: str | None

    @property
    def id(self) -> str | None:
        kind = type_at(self.address or "") or ""
        return import_id(kind, self.creation.resource, self.creation.api_version)

    @property
    def is_ready(self) -> bool:
        return bool(self.address and self.id) and self.creation.outcome in ("succeeded", "unknown")


def lacking(creations: Sequence[Creation], state: Inventory | None) -> list[Creation]:
    """With no state to read, the log's word on it stands."""
    if state is None:
        return [creation for creation in creations if not creation.was_in_state]
    return [creation for creation in creations if not state.holder_of(creation.resource)]


def imports_of(
    creations: Sequence[Creation], state: Inventory | None, plan: Inventory | None
) -> list[Import]:
    """`creations` are those that the state lacks."""
    taken = set(state.addresses) if state else set()
    planned = plan.planned_addresses([c.resource for c in creations], taken) if plan else {}
    found = []
    # An address takes one resource, and the latest create is the one that it is waiting for.
    for creation in reversed(creations):
        address = planned.get(creation.resource.key)
        if not address and (creation.was_in_state or not creation.was_missing):
            continue  # It belongs to another state, or to another resource.
        address = address or creation.address
        if address and (address in taken or not type_at(address)):
            address = None
        taken.update(filter(None, [address]))
        found.append(Import(creation, address))
    return found[::-1]


def render(imports: Sequence[Import]) -> Iterator[str]:
    """Always valid HCL: a block that needs a person's look is commented out."""
    for number, one in enumerate(imports):
        doubts = [_BY_OUTCOME.get(one.creation.outcome)]
        doubts += [None if one.address else _NO_ADDRESS, None if one.id else _NO_ID]
        spelled = hcl_string(one.id or str(one.creation.resource))
        block = ["import {", f"  to = {one.address or 'TYPE.NAME'}", f"  id = {spelled}", "}"]
        yield "\n" if number else ""
        yield from (f"# {doubt}\n" for doubt in doubts if doubt)
        yield from (f"{'' if one.is_ready else '# '}{one_line(line)}\n" for line in block)
