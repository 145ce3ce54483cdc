"""The one parser of states: Terraform's and OpenTofu's, their plans, and Pulumi's exports.

A state holds secrets. A resource's attributes stay undecoded until a caller asks for those of the
types that it needs, and no error quotes a value.
"""

import io
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import msgspec
from msgspec import Raw, Struct

from armproxy.stacks.import_ids import hcl_string
from armproxy.stacks.sources import MAX_STATE_BYTES, StateError, decoding, state_text

_TERRAFORM_VERSION = 4
_PULUMI_VERSIONS = (3, 4)
_NOTHING = Raw(b"null")
_ZIP_START = b"PK\x03\x04"


class Managed(Struct, frozen=True):
    """One resource that a tool manages."""

    address: str
    """Its URN in Pulumi."""
    type: str
    raw: Raw
    pulumi_id: str = ""
    raw_outputs: Raw = _NOTHING

    def attributes(self, shape: Any = Any) -> Any:
        """In Pulumi these are the inputs, which the program declares. Raises StateError."""
        with decoding():
            return msgspec.json.decode(self.raw, type=shape)

    def outputs(self) -> Any:
        """What Pulumi last read, which also has what others wrote. Raises StateError."""
        with decoding():
            return msgspec.json.decode(self.raw_outputs)


class Change(Struct):
    actions: list[str]
    before: Raw = _NOTHING
    after: dict[str, Raw] | None = None
    after_unknown: dict[str, Raw] | None = None


class ResourceChange(Struct):
    address: str
    mode: str
    type: str
    change: Change


@dataclass(frozen=True)
class State:
    """With no arguments, that of a stack which was never applied."""

    resources: Sequence[Managed] = ()
    changes: Sequence[ResourceChange] = ()
    """Those of a plan, from `show -json`."""
    to_create: Sequence[Managed] = ()
    """What a preview of Pulumi's would create."""
    is_plan: bool = False
    is_dated: bool = False
    """Whether it is from before the running apply, and so lacks all that the apply made."""
    before_refresh: "State | None" = None
    """In a saved plan, the state as it was before the plan refreshed it."""
    ownership_file: tuple[int, Raw] | None = None
    """The version and the list of a file that `armproxy ownership` has reduced a state to."""


class _Instance(Struct):
    index_key: int | str | None = None
    attributes: Raw = _NOTHING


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
    values: Raw = _NOTHING


class _Module(Struct):
    resources: list[_Shown] = []
    child_modules: "list[_Module]" = []


class _Values(Struct):
    root_module: _Module = msgspec.field(default_factory=_Module)


class _ShownState(Struct):
    values: _Values | None = None


class _PulumiResource(Struct, rename="camel"):
    urn: str
    type: str
    id: str = ""
    external: bool = False
    pending_replacement: bool = False
    inputs: Raw = _NOTHING
    outputs: Raw = _NOTHING


class _Step(Struct, rename="camel"):
    op: str
    new_state: _PulumiResource | None = None


class _Deployment(Struct):
    resources: list[_PulumiResource] | None = None


class _Document(_ShownState):
    armproxy_ownership: int | None = None
    version: int | None = None
    format_version: str | None = None
    encryption_version: str | None = None
    resources: Raw = _NOTHING
    deployment: _Deployment | None = None
    steps: list[_Step] | None = None
    planned_values: Raw = _NOTHING
    prior_state: _ShownState = msgspec.field(default_factory=_ShownState)
    resource_changes: list[ResourceChange] = []


def parse_state(data: bytes) -> State:
    """From a state, a saved plan, `show -json` of either, or `stack export`. Raises StateError."""
    return _from_saved_plan(data) if data.startswith(_ZIP_START) else _from_json(data)


def _from_saved_plan(data: bytes) -> State:
    import zipfile

    def member(name: str) -> State:
        with zipfile.ZipFile(io.BytesIO(data)) as plan, plan.open(name) as file:
            return _from_json(file.read(MAX_STATE_BYTES + 1))

    try:
        return replace(member("tfstate"), is_dated=True, before_refresh=member("tfstate-prev"))
    except (zipfile.BadZipFile, zlib.error, KeyError, EOFError, OSError, RuntimeError, ValueError):
        raise StateError("it is a zip file, but not a whole saved plan") from None


def _from_json(data: bytes) -> State:
    with state_text(data) as text:
        return _state_of(msgspec.json.decode(text, type=_Document))


def _state_of(document: _Document) -> State:
    if document.armproxy_ownership is not None:
        return State(ownership_file=(document.armproxy_ownership, document.resources))
    if document.encryption_version:
        raise StateError("OpenTofu encrypted it; give the output of `tofu state pull`")
    if document.deployment and document.version in _PULUMI_VERSIONS:
        return State(list(_exported(document.deployment.resources or [])))
    if document.steps is not None:
        new = [one.new_state for one in document.steps if one.op == "create" and one.new_state]
        return State(to_create=list(_exported(new)))
    if document.version == _TERRAFORM_VERSION and document.resources != _NOTHING:
        return State(list(_stored(msgspec.json.decode(document.resources, type=list[_Stored]))))
    is_plan = document.planned_values != _NOTHING
    if is_plan or document.format_version:
        values = document.values or document.prior_state.values or _Values()
        changes = [one for one in document.resource_changes if one.mode == "managed"]
        return State(list(_shown(values.root_module)), changes, is_plan=is_plan, is_dated=is_plan)
    raise StateError(
        "it is neither a saved plan nor the output of `terraform state pull`, `show -json`, "
        "`pulumi stack export` or `armproxy ownership`"
    )


def _stored(resources: list[_Stored]) -> Iterator[Managed]:
    for resource in resources:
        name = ".".join(filter(None, (resource.module, resource.type, resource.name)))
        for instance in resource.instances if resource.mode == "managed" else ():
            key = instance.index_key
            index = "" if key is None else f"[{hcl_string(key) if isinstance(key, str) else key}]"
            yield Managed(name + index, resource.type, instance.attributes)


def _shown(module: _Module) -> Iterator[Managed]:
    yield from (
        Managed(r.address, r.type, r.values) for r in module.resources if r.mode == "managed"
    )
    for child in module.child_modules:
        yield from _shown(child)


def _exported(resources: list[_PulumiResource]) -> Iterator[Managed]:
    for one in resources:
        if not (one.external or one.pending_replacement):
            yield Managed(one.urn, one.type, one.inputs, one.id, one.outputs)
