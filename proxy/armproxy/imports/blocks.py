"""Terraform's import blocks, or Pulumi's commands, for what Azure created and a state lacks.

An import with a wrong ID or address hands a resource to a tool that may destroy it. So each doubt
comments the block out, with its reason.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from armproxy.imports.creations import Creation
from armproxy.protocol.text import one_line
from armproxy.stacks import pulumi
from armproxy.stacks.import_ids import hcl_string, import_id, type_at
from armproxy.stacks.inventory import Inventory

_NO_ADDRESS = "Its address was not found. Fill it in if your configuration declares this resource."
_NO_ID = "The provider may import it by another ID than this. See the provider's documentation."
_ELSEWHERE = "A run in another folder or workspace created it, so it may belong to another state."
_NOT_MISSING = "Its creator did not look for it first. Check whose it is."
_UNKNOWN = "The outcome of its creation is unknown. Leave it out if it cannot be found."
_BAD_ENDS = {
    "failed": "Its creation failed, and Azure may have kept it in a failed state. Check first.",
    "canceled": "Its creation was canceled, and Azure may have kept it. Check first.",
}


@dataclass(frozen=True)
class Import:
    creation: Creation
    address: str | None
    is_foreign: bool = False

    @property
    def id(self) -> str | None:
        token, _ = pulumi.parts_of(self.address or "") or ("", "")
        if pulumi.is_native(token):
            return str(self.creation.resource)
        kind = pulumi.terraform_type(token) or type_at(self.address or "") or ""
        return import_id(kind, self.creation.resource, self.creation.api_version)

    @property
    def objections(self) -> list[str]:
        """Why it needs a person's look."""
        reasons = {
            _ELSEWHERE: self.is_foreign,
            _NOT_MISSING: not self.creation.was_missing,
            _NO_ADDRESS: not self.address,
            _NO_ID: bool(self.address) and not self.id,
        }
        ended_badly = filter(None, [_BAD_ENDS.get(self.creation.outcome)])
        return [*ended_badly, *(reason for reason, holds in reasons.items() if holds)]


def lacking(
    creations: Sequence[Creation], state: Inventory | None, stack: str | None
) -> list[Creation]:
    """What another stack's state held at the end of its run is that stack's."""

    def is_lacking(one: Creation) -> bool:
        if state is None:
            return not one.was_in_state
        is_of_this_stack = stack is not None and one.stack == stack
        if one.was_in_state and not is_of_this_stack:
            return False
        return not state.holder_of(one.resource)

    return list(filter(is_lacking, creations))


def imports_of(
    creations: Sequence[Creation],
    state: Inventory | None,
    plan: Inventory | None,
    stack: str | None,
) -> list[Import]:
    """`creations` are those that the state lacks."""
    taken = set(state.addresses) if state else set()
    planned = plan.planned_addresses([c.resource for c in creations], taken) if plan else {}
    found = []
    # An address takes one resource, and the latest create is the one that it is waiting for.
    for creation in reversed(creations):
        address = planned.get(creation.resource.key)
        if not address and (creation.was_in_state or not creation.was_missing):
            continue  # It is a part of another resource, or is no longer declared.
        address = address or creation.address
        is_valid = address and (type_at(address) or pulumi.parts_of(address))
        if address in taken or not is_valid:
            address = None
        taken.update(filter(None, [address]))
        found.append(Import(creation, address, bool(stack and creation.stack not in (None, stack))))
    return found[::-1]


def render(imports: Sequence[Import], *, for_pulumi: bool = False) -> Iterator[str]:
    """Always valid HCL, or a valid script: what needs a person's look is commented out."""
    for number, one in enumerate(imports):
        doubts = [_UNKNOWN] * (one.creation.outcome == "unknown") + one.objections
        identifier = one.id or str(one.creation.resource)
        if for_pulumi:
            token, name = pulumi.parts_of(one.address or "") or ("TYPE", "NAME")
            lines = [pulumi.import_command(token, name, identifier)]
        else:
            to = one.address or "TYPE.NAME"
            lines = ["import {", f"  to = {to}", f"  id = {hcl_string(identifier)}", "}"]
        yield "\n" if number else ""
        yield from (f"# {doubt}\n" for doubt in doubts)
        yield from (f"{'# ' if one.objections else ''}{one_line(line)}\n" for line in lines)
