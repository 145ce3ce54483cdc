"""Reads ownership from a Terraform or OpenTofu state or plan, a Pulumi export or an ownership file.

A state holds secrets. Resources of other types are never decoded, and no error quotes a value.
"""

import io
import json
import re
import zlib
from collections.abc import Iterator
from functools import cache
from typing import Any

import msgspec

from armproxy.stacks import MAX_STATE_BYTES, StateError, state_text
from armproxy_rules.graph_application import entries
from armproxy_rules.graph_application.entries import COLLECTIONS, FLAG_SET, permission_key
from armproxy_rules.graph_application.ownership import FORMAT_VERSION, Ownership, Resource

_TERRAFORM_VERSION = 4
_PULUMI_VERSIONS = (3, 4)
_PULUMI_SECRET = "4dabf18193072939515e22adb298388d"
_OBJECT_ID = re.compile(r"(?:/applications/)?([0-9a-f-]{36})(?:/.*)?", re.DOTALL)
_NOTHING = msgspec.Raw(b"null")
_ZIP_START = b"PK\x03\x04"

_APPLICATION = "azuread_application"
_API_ACCESS = "azuread_application_api_access"
_PRE_AUTHORIZED = "azuread_application_pre_authorized"
_REDIRECT_URIS = "azuread_application_redirect_uris"
_URI_TYPES = {
    "web": entries.WEB_URIS,
    "spa": entries.SPA_URIS,
    "publicclient": entries.PUBLIC_CLIENT_URIS,
}
# For each type of resource, the attribute that holds the keys of each collection.
_ATTRIBUTES: dict[str, dict[str, str]] = {
    _APPLICATION: {
        entries.ROLES: "app_role.id",
        entries.SCOPES: "api.oauth2_permission_scope.id",
        entries.IDENTIFIER_URIS: "identifier_uris",
        entries.KNOWN_CLIENTS: "api.known_client_applications",
        entries.WEB_URIS: "web.redirect_uris",
        entries.SPA_URIS: "single_page_application.redirect_uris",
        entries.PUBLIC_CLIENT_URIS: "public_client.redirect_uris",
        entries.ACCESS_CLAIMS: "optional_claims.access_token.name",
        entries.ID_CLAIMS: "optional_claims.id_token.name",
        entries.SAML_CLAIMS: "optional_claims.saml2_token.name",
        entries.FALLBACK: "fallback_public_client_enabled",
    },
    _API_ACCESS: {},
    _PRE_AUTHORIZED: {},
    _REDIRECT_URIS: {},
    "azuread_application_app_role": {entries.ROLES: "role_id"},
    "azuread_application_permission_scope": {entries.SCOPES: "scope_id"},
    "azuread_application_identifier_uri": {entries.IDENTIFIER_URIS: "identifier_uri"},
    "azuread_application_known_clients": {entries.KNOWN_CLIENTS: "known_client_ids"},
    "azuread_application_fallback_public_client": {entries.FALLBACK: "enabled"},
    "azuread_application_optional_claims": {
        entries.ACCESS_CLAIMS: "access_token.name",
        entries.ID_CLAIMS: "id_token.name",
        entries.SAML_CLAIMS: "saml2_token.name",
    },
}


class _Instance(msgspec.Struct):
    index_key: int | str | None = None
    attributes: dict[str, Any] = {}


class _TerraformResource(msgspec.Struct):
    mode: str
    type: str
    name: str
    module: str = ""
    instances: msgspec.Raw = _NOTHING


class _ShownResource(msgspec.Struct):
    address: str
    mode: str
    type: str
    values: msgspec.Raw = _NOTHING


class _ShownModule(msgspec.Struct):
    resources: list[_ShownResource] = []
    child_modules: "list[_ShownModule]" = []


class _ShownValues(msgspec.Struct):
    root_module: _ShownModule = msgspec.field(default_factory=_ShownModule)


class _ShownState(msgspec.Struct):
    values: _ShownValues = msgspec.field(default_factory=_ShownValues)


class _PulumiResource(msgspec.Struct, rename="camel"):
    urn: str
    type: str
    id: str = ""
    external: bool = False
    pending_replacement: bool = False
    inputs: msgspec.Raw = _NOTHING


class _Deployment(msgspec.Struct):
    resources: list[_PulumiResource] | None = None


class _Envelope(msgspec.Struct):
    armproxy_ownership: int | None = None
    version: int | None = None
    encryption_version: str | None = None
    resources: msgspec.Raw = _NOTHING
    deployment: _Deployment | None = None
    planned_values: msgspec.Raw = _NOTHING
    prior_state: _ShownState = msgspec.field(default_factory=_ShownState)


def parse_state(data: bytes) -> Ownership:
    return _from_saved_plan(data) if data.startswith(_ZIP_START) else _from_json(data)


def _from_saved_plan(data: bytes) -> Ownership:
    import zipfile

    def member(name: str) -> Ownership:
        with zipfile.ZipFile(io.BytesIO(data)) as plan, plan.open(name) as file:
            return _from_json(file.read(MAX_STATE_BYTES + 1))

    try:
        state = member("tfstate")
        state.is_dated, state.before_refresh = True, member("tfstate-prev")
    except (zipfile.BadZipFile, zlib.error, KeyError, EOFError, OSError, RuntimeError, ValueError):
        raise StateError("it is a zip file, but not a whole saved plan") from None
    return state


def _from_json(data: bytes) -> Ownership:
    with state_text(data) as text:
        return _ownership(msgspec.json.decode(text, type=_Envelope))


def _ownership(state: _Envelope) -> Ownership:
    if state.armproxy_ownership == FORMAT_VERSION:
        return Ownership(msgspec.json.decode(state.resources, type=list[Resource]))
    if state.armproxy_ownership is not None:
        raise StateError("another version of armproxy wrote it; write it again with this one")
    if state.encryption_version:
        raise StateError("OpenTofu encrypted it; give the output of `tofu state pull`")
    if state.deployment and state.version in _PULUMI_VERSIONS:
        return _from_pulumi(state.deployment.resources or [])
    if state.planned_values != _NOTHING:
        prior = Ownership(_from_shown(state.prior_state.values.root_module))
        prior.is_dated = True
        return prior
    if state.version == _TERRAFORM_VERSION and state.resources != _NOTHING:
        resources = msgspec.json.decode(state.resources, type=list[_TerraformResource])
        return Ownership(_from_terraform(resources))
    raise StateError(
        "it is neither a saved plan nor the output of `terraform state pull`, "
        "`pulumi stack export` or `armproxy ownership`"
    )


def _from_terraform(resources: list[_TerraformResource]) -> Iterator[Resource]:
    for found in resources:
        if found.mode != "managed" or found.type not in _ATTRIBUTES:
            continue
        name = ".".join(filter(None, (found.module, found.type, found.name)))
        for instance in msgspec.json.decode(found.instances, type=list[_Instance]):
            key = instance.index_key
            address = name if key is None else f"{name}[{json.dumps(key, ensure_ascii=False)}]"
            fields = _Fields(instance.attributes)
            if resource := _resource(address, found.type, fields.text("id"), fields):
                yield resource


def _from_shown(module: _ShownModule) -> Iterator[Resource]:
    """From the output of `show -json`."""
    for found in module.resources:
        if found.mode == "managed" and found.type in _ATTRIBUTES:
            fields = _Fields(msgspec.json.decode(found.values))
            if resource := _resource(found.address, found.type, fields.text("id"), fields):
                yield resource
    for child in module.child_modules:
        yield from _from_shown(child)


def _from_pulumi(resources: list[_PulumiResource]) -> Ownership:
    kinds = {_pulumi_type(kind): kind for kind in _ATTRIBUTES}
    read, hidden = [], []
    for found in resources:
        kind = kinds.get(found.type)
        if kind is None or found.external or found.pending_replacement:
            continue
        # The inputs are what the program declares. The outputs also have what others wrote.
        fields = _Fields(msgspec.json.decode(found.inputs))
        if resource := _resource(found.urn, kind, found.id, fields):
            read.append(resource)
            if fields.met_secret and resource.standalone:
                hidden.append(resource)
    return Ownership(read, hidden)


class _Fields:
    """A resource's attributes by their Terraform names, in either tool's spelling."""

    def __init__(self, attributes: Any) -> None:
        self._attributes = attributes
        self.met_secret = False

    def each(self, path: str, inside: Any = None) -> list[Any]:
        """The values at a dotted path, through any lists on the way."""
        values = list(self._flat(self._attributes if inside is None else inside))
        for name in path.split("."):
            values = [
                item
                for value in values
                if isinstance(value, dict)
                for spelling in _spellings(name)
                for item in self._flat(value.get(spelling))
            ]
        return values

    def texts(self, path: str, inside: Any = None) -> list[str]:
        return [value for value in self.each(path, inside) if isinstance(value, str)]

    def text(self, path: str, inside: Any = None) -> str:
        return next(iter(self.texts(path, inside)), "")

    def _flat(self, value: Any) -> Iterator[Any]:
        if isinstance(value, list):
            for item in value:
                yield from self._flat(item)
        elif isinstance(value, dict) and _PULUMI_SECRET in value:
            if isinstance(value.get("plaintext"), str):
                yield from self._flat(json.loads(value["plaintext"]))
            else:
                self.met_secret = True
        elif value is not None:
            yield value


def _resource(address: str, kind: str, resource_id: str, fields: _Fields) -> Resource | None:
    application = _OBJECT_ID.fullmatch(resource_id.lower()) or _OBJECT_ID.fullmatch(
        fields.text("object_id" if kind == _APPLICATION else "application_id").lower()
    )
    if not application:
        return None
    attributes = _ATTRIBUTES[kind]
    if kind == _REDIRECT_URIS and (name := _URI_TYPES.get(fields.text("type").lower())):
        attributes = {name: "redirect_uris"}
    keys = {name: _keys(name, fields, path) for name, path in attributes.items()}
    keys[entries.PERMISSIONS] = list(_permissions(kind, fields))
    if kind == _PRE_AUTHORIZED:
        # azuread 2 also takes the client under an older name.
        client = fields.text("authorized_client_id") or fields.text("authorized_app_id")
        scopes = fields.texts("permission_ids")
        keys[entries.PRE_AUTHORIZED] = list(entries.pre_authorizations(client, scopes))
    listed = {name: found for name, found in keys.items() if found}
    return Resource(address, application[1], kind != _APPLICATION, listed)


def _keys(name: str, fields: _Fields, path: str) -> list[str]:
    if name == entries.FALLBACK:
        return [FLAG_SET for value in fields.each(path) if value is True]
    return [COLLECTIONS[name].key(text) for text in fields.texts(path)]


def _permissions(kind: str, fields: _Fields) -> Iterator[str]:
    if kind == _API_ACCESS:
        api = fields.text("api_client_id")
        for access_type, path in (("Role", "role_ids"), ("Scope", "scope_ids")):
            yield from (permission_key(api, access_type, one) for one in fields.texts(path))
    elif kind == _APPLICATION:
        for block in fields.each("required_resource_access"):
            api = fields.text("resource_app_id", block)
            for access in fields.each("resource_access", block):
                yield permission_key(api, fields.text("type", access), fields.text("id", access))


def _camel(name: str) -> str:
    return re.sub(r"_(.)", lambda found: found[1].upper(), name)


@cache
def _spellings(name: str) -> frozenset[str]:
    """Pulumi writes names in camel case, and a block that repeats in the plural."""
    camel = _camel(name)
    return frozenset({name, camel, camel + ("es" if camel.endswith("s") else "s")})


def _pulumi_type(kind: str) -> str:
    name = kind.removeprefix("azuread_")
    return f"azuread:index/{_camel(name)}:{_camel('_' + name)}"
