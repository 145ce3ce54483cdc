"""The addresses in a Terraform or OpenTofu state or plan.

Both hold secrets. Only IDs and names are decoded, and only an address ever leaves the process.
"""

import json
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec
from msgspec import Raw, Struct

from armproxy.api import GraphPath, ResourceId, ResourceIdError
from armproxy.stacks.import_ids import hcl_string, resource_key
from armproxy.stacks.planned import Planned, addresses_of
from armproxy.stacks.sources import StateError, state_text

_STATE_VERSION = 4
_PROVIDERS = ("azurerm_", "azapi_", "azuread_")
# These share the ID of the resource that they add to, or act on.
_SIDE_RESOURCES = ("_association", "azapi_update_resource", "azapi_resource_action")


class _Identity(Struct):
    id: Any = None
    resource_manager_id: Any = None


class _Instance(Struct):
    index_key: int | str | None = None
    attributes: _Identity | None = None


class _Stored(Struct):
    mode: str
    type: str
    name: str
    module: str = ""
    instances: list[_Instance] = []


class _Shown(Struct):
    address: str
    mode: str
    type: str
    values: _Identity | None = None


class _Module(Struct):
    resources: list[_Shown] = []
    child_modules: "list[_Module]" = []


class _Values(Struct):
    root_module: _Module = msgspec.field(default_factory=_Module)


class _Change(Struct):
    actions: list[str]
    before: _Identity | None = None
    after: dict[str, Raw] | None = None
    after_unknown: dict[str, Raw] | None = None


class _ResourceChange(Struct):
    address: str
    mode: str
    type: str
    change: _Change


class _Document(Struct):
    version: int | None = None
    resources: list[_Stored] | None = None
    format_version: str | None = None
    values: _Values = msgspec.field(default_factory=_Values)
    resource_changes: list[_ResourceChange] = []


@dataclass
class Inventory:
    ids: set[tuple[str, str]] = field(default_factory=set)
    """The type and ID of each resource that it holds."""
    addresses: set[str] = field(default_factory=set)
    planned: list[Planned] = field(default_factory=list)
    """What a plan would create."""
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
    """From `state pull`, or `show -json` of a state or a plan. Raises StateError."""
    with state_text(data) as text:
        document = msgspec.json.decode(text, type=_Document)
        inventory = Inventory()
        if document.version == _STATE_VERSION and document.resources is not None:
            held = _stored(document.resources)
        elif document.format_version:
            held = _shown(document.values.root_module)
        else:
            raise StateError("it is neither a Terraform state nor the output of `show -json`")
        for resource in held:
            inventory.add(*resource)
        for one in document.resource_changes:
            if one.mode == "managed" and one.change.before:
                inventory.add(one.address, one.type, one.change.before)
            if one.mode == "managed" and "create" in one.change.actions:
                inventory.planned.append(_planned(one))
        return inventory


def _stored(resources: list[_Stored]) -> Iterator[tuple[str, str, _Identity | None]]:
    for resource in resources:
        name = ".".join(filter(None, (resource.module, resource.type, resource.name)))
        for instance in resource.instances if resource.mode == "managed" else ():
            key = instance.index_key
            index = "" if key is None else f"[{hcl_string(key) if isinstance(key, str) else key}]"
            yield name + index, resource.type, instance.attributes


def _shown(module: _Module) -> Iterator[tuple[str, str, _Identity | None]]:
    yield from ((r.address, r.type, r.values) for r in module.resources if r.mode == "managed")
    for child in module.child_modules:
        yield from _shown(child)


def _planned(resource: _ResourceChange) -> Planned:
    after, unknown = resource.change.after or {}, resource.change.after_unknown or {}
    values = {name: json.loads(bytes(after[name])) for name in filter(Planned.needs, after)}
    return Planned(
        resource.address,
        resource.type,
        {name: value.lower() for name, value in values.items() if value and isinstance(value, str)},
        frozenset(n for n in unknown if Planned.needs(n) and bytes(unknown[n]) == b"true"),
        is_replacement="delete" in resource.change.actions,
    )
