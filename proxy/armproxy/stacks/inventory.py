"""The addresses in a state or a plan. Those of Pulumi are its URNs.

Both hold secrets. Only IDs and names are decoded, and only an address ever leaves the process.
"""

import json
import re
from collections.abc import Container, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from msgspec import Raw, Struct

from armproxy.api import GraphPath, ResourceId, ResourceIdError, run_tool
from armproxy.stacks import pulumi
from armproxy.stacks.import_ids import resource_key
from armproxy.stacks.planned import Planned, addresses_of
from armproxy.stacks.project import Project
from armproxy.stacks.sources import NoStateError, StateError, StateFile, decoding, read_state
from armproxy.stacks.states import Managed, ResourceChange, parse_state

_UNKNOWN_IN_PULUMI = "04da6b54-80e4-46f7-96ec-b56ff0331ba9"
_PROVIDERS = ("azurerm_", "azapi_", "azuread_")
# These share the ID of the resource that they add to, or act on.
_SIDE_RESOURCES = ("_association", "azapi_update_resource", "azapi_resource_action")


class _Identity(Struct):
    id: Any = None
    resource_manager_id: Any = None


@dataclass
class Inventory:
    ids: set[tuple[str, str]] = field(default_factory=set)
    """The type and ID of each resource that it holds."""
    addresses: set[str] = field(default_factory=set)
    planned: list[Planned] = field(default_factory=list)
    """What a plan would create."""
    raw: dict[str, Raw] = field(default_factory=dict, repr=False)
    """The attributes at each of Terraform's addresses."""
    _by_key: dict[str, tuple[bool, str]] = field(default_factory=dict)

    def add(self, address: str, kind: str, identity: _Identity | None) -> None:
        self.addresses.add(address)
        for found in (identity.id, identity.resource_manager_id) if identity else ():
            if isinstance(found, str) and found and kind.startswith(_PROVIDERS):
                self.ids.add((kind, found))
                key, is_side = resource_key(kind, found), kind.endswith(_SIDE_RESOURCES)
                self._by_key[key] = min(self._by_key.get(key, (True, address)), (is_side, address))

    @classmethod
    def of(cls, parts: Iterable["Inventory"]) -> "Inventory":
        whole = cls()
        for part in parts:
            whole.ids |= part.ids
            whole.addresses |= part.addresses
            whole.planned += part.planned
            whole._by_key |= part._by_key
        return whole

    def planned_addresses(
        self, resources: Iterable[ResourceId], taken: Container[str]
    ) -> dict[str, str]:
        """By `ResourceId.key`, the address at which the plan would create each, bar `taken`."""
        return addresses_of(resources, [one for one in self.planned if one.address not in taken])

    def attributes_changed_since(self, earlier: "Inventory", address: str) -> list[str]:
        """Only their names."""
        if address not in self.raw or address not in earlier.raw:
            return []
        old, new = (json.loads(bytes(one.raw[address])) or {} for one in (earlier, self))
        return [name for name in new if (old.get(name) or None) != (new[name] or None)]

    def holder_of(self, resource: ResourceId) -> str | None:
        """The address that manages this very resource."""
        return self._by_key.get(resource.key, (False, None))[1]

    def address_of(self, method: str, path: str) -> str | None:
        """That of the path's resource or, for a part that has none of its own, of its parent."""
        if graph := GraphPath.parse(path):
            keys = [f"/{graph.collection}/{graph.key}", graph.key or ""]
        else:
            try:
                resource = ResourceId.parse(path, method)
            except ResourceIdError:
                return None
            keys = [one.key for one in resource.lineage() if one.scope is resource.scope]
        return next((self._by_key[key][1] for key in keys if key in self._by_key), None)


def parse_inventory(data: bytes) -> Inventory:
    """Raises StateError."""
    state, inventory = parse_state(data), Inventory()
    if state.ownership_file:
        raise StateError("it is an ownership file, which has no addresses of ARM resources")
    replaced = (Managed(one.address, one.type, one.change.before) for one in state.changes)
    for resource in (*state.resources, *(one for one in replaced if bytes(one.raw) != b"null")):
        if resource.pulumi_id:
            kind = pulumi.terraform_type(resource.type)
            inventory.add(resource.address, kind, _Identity(resource.pulumi_id))
        elif not pulumi.parts_of(resource.address):
            inventory.add(resource.address, resource.type, resource.attributes(_Identity | None))
            inventory.raw[resource.address] = resource.raw
    with decoding():
        inventory.planned = [
            _planned(one) for one in state.changes if "create" in one.change.actions
        ]
    inventory.planned += map(_previewed, state.to_create)
    return inventory


def _planned(resource: ResourceChange) -> Planned:
    after, unknown = resource.change.after or {}, resource.change.after_unknown or {}
    values = {name: json.loads(bytes(after[name])) for name in filter(Planned.needs, after)}
    return Planned(
        resource.address,
        resource.type,
        {name: value.lower() for name, value in values.items() if value and isinstance(value, str)},
        frozenset(n for n in unknown if Planned.needs(n) and bytes(unknown[n]) == b"true"),
        is_replacement="delete" in resource.change.actions,
    )


def _previewed(resource: Managed) -> Planned:
    inputs = resource.attributes(dict[str, Any] | None) or {}
    texts = {pulumi.snake_case(k): v.lower() for k, v in inputs.items() if isinstance(v, str)}
    if pulumi.is_native(resource.type):
        own_name = pulumi.snake_case(resource.type.rpartition(":")[2]) + "_name"
        texts["name"] = texts.pop(own_name, "")
    needed = {name: text for name, text in texts.items() if text and Planned.needs(name)}
    unknown = frozenset(name for name, text in needed.items() if text == _UNKNOWN_IN_PULUMI)
    values = {name: text for name, text in needed.items() if name not in unknown}
    kind = pulumi.terraform_type(resource.type)
    # Pulumi ends a name that was not given with random digits, which each preview draws afresh.
    _, label = pulumi.parts_of(resource.address) or ("", "")
    if re.fullmatch(f"{re.escape(label.lower())}[0-9a-f]{{7,8}}", values.get("name", "")):
        return Planned(resource.address, kind, values | {"name": ""}, unknown, stem=label)
    return Planned(resource.address, kind, values, unknown)


async def stored_state(project: Project) -> Inventory:
    """Raises StateError."""
    if project.local:
        with suppress(StateError):  # It may be encrypted, or not written yet.
            return await read_state(StateFile(project.local.path), parse_inventory, run_tool)
    try:
        return await read_state(project.state(), parse_inventory, run_tool)
    except NoStateError:
        return Inventory()
