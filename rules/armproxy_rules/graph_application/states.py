"""Which entries each resource of a state lists. Resources of other types are never decoded."""

import json
import re
from collections.abc import Iterator
from functools import cache
from typing import Any

import msgspec

from armproxy.stacks import State, StateError
from armproxy_rules.graph_application import entries
from armproxy_rules.graph_application.entries import COLLECTIONS, FLAG_SET, permission_key
from armproxy_rules.graph_application.ownership import FORMAT_VERSION, Ownership, Resource

_PULUMI_SECRET = "4dabf18193072939515e22adb298388d"
_OBJECT_ID = re.compile(r"(?:/applications/)?([0-9a-f-]{36})(?:/.*)?", re.DOTALL)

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


def ownership_in(state: State) -> Ownership:
    """Raises StateError."""
    found = _from_file(*state.ownership_file) if state.ownership_file else _from_resources(state)
    found.is_dated = state.is_dated
    found.before_refresh = ownership_in(state.before_refresh) if state.before_refresh else None
    return found


def _from_file(version: int, listed: msgspec.Raw) -> Ownership:
    if version != FORMAT_VERSION:
        raise StateError("another version of armproxy wrote it; write it again with this one")
    try:
        return Ownership(msgspec.json.decode(listed, type=list[Resource]))
    except msgspec.DecodeError:
        raise StateError("it is JSON, but does not have the shape of a state") from None


def _from_resources(state: State) -> Ownership:
    kinds = {name: kind for kind in _ATTRIBUTES for name in (kind, _pulumi_type(kind))}
    read, hidden, last_read = [], [], []
    for found in state.resources:
        if (kind := kinds.get(found.type)) is None:
            continue
        fields = _Fields(found.attributes())
        if resource := _resource(found.address, kind, found.pulumi_id or fields.text("id"), fields):
            read.append(resource)
            hidden += [resource] * (fields.met_secret and resource.standalone)
        if found.pulumi_id and kind == _APPLICATION:
            last_read.append(_resource("", kind, found.pulumi_id, _Fields(found.outputs())))
    return Ownership(read, hidden, filter(None, last_read))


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
                yield from self._flat(_decoded(value["plaintext"]))
            else:
                self.met_secret = True
        elif value is not None:
            yield value


def _decoded(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise StateError("it is not valid JSON") from None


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
