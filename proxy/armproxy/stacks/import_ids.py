"""How the providers spell a resource's ID, which is not always as ARM does."""

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec

from armproxy.api import ResourceId
from armproxy.protocol.paths import path_key

FORMS_FILE = Path(__file__).with_name("import_forms.json")
"""Generated from the examples in azurerm's documentation."""
_DIAGNOSTIC_SETTING = "azurerm_monitor_diagnostic_setting"
_ROLE_DEFINITION = "azurerm_role_definition"
# Some of the providers' own clients send these in a letter case that an import refuses.
_KEYWORDS = {word.lower(): word for word in ("subscriptions", "resourceGroups", "providers")}
_KEY = r'(?:\[(?:\d+|"(?:[^"\\$%]|\\.|\$\$\{|%%\{|[$%](?!\{))*+")\])?'
_ADDRESS = re.compile(rf"(?:module\.[\w-]+{_KEY}\.)*+(?P<type>[\w-]+)\.[\w-]+{_KEY}")


class Form(NamedTuple):
    """The one ARM ID by which azurerm imports a type."""

    type: str
    """As the provider spells it, which an import minds."""
    is_part: bool
    """It has no name, and adds to a resource that another of the provider's types makes."""


def form_of(kind: str) -> Form | None:
    return _forms().get(kind)


def terraform_types() -> Iterable[str]:
    return _forms()


@cache
def _forms() -> dict[str, Form | None]:
    return msgspec.json.decode(FORMS_FILE.read_bytes(), type=dict[str, Form | None])


def type_at(address: str) -> str | None:
    """None unless it is one address and nothing more, and so safe to place in HCL."""
    found = _ADDRESS.fullmatch(address) if address.isprintable() else None
    return found["type"] if found else None


def import_id(kind: str, resource: ResourceId, api_version: str | None) -> str | None:
    """None unless its form is known, and can be made from the resource's own ID."""
    if kind == _DIAGNOSTIC_SETTING and resource.scope:
        return f"{_spelled(resource.scope)}|{resource.name}"
    if kind == _ROLE_DEFINITION and resource.scope:
        scope, own = resource.scope, _spelled(resource._replace(scope=None))
        subscription = f"/subscriptions/{scope.subscription}" if scope.subscription else ""
        return f"{subscription}{own}|{_spelled(scope)}"
    if kind.startswith("azapi_"):
        return _spelled(resource) + (f"?api-version={api_version}" if api_version else "")
    if not (form := form_of(kind)):
        return None
    # A part, such as an API's policy, is imported by the ID of what it adds to.
    for one in (resource, resource.parent if form.is_part else None):
        if one and one.type.lower() == form.type.lower():
            namespace, *types = form.type.split("/")
            return _spelled(one._replace(namespace=namespace, types=tuple(types)))
    return None


def resource_key(kind: str, state_id: str) -> str:
    """The `ResourceId.key` of what a state holds under this ID. A bare GUID stays one."""
    first, _, second = state_id.partition("|")
    if kind == _DIAGNOSTIC_SETTING:
        return path_key(f"{first}/providers/Microsoft.Insights/diagnosticSettings/{second}")
    if kind == _ROLE_DEFINITION:
        return path_key(f"{second}/providers/{first.rpartition('/providers/')[2]}")
    if kind == "azurerm_role_assignment":  # Across tenants, the tenant's ID follows.
        return path_key(first)
    return path_key(state_id) if state_id.startswith("/") else state_id.lower()


def hcl_string(text: str) -> str:
    """A literal in which nothing is evaluated."""
    escaped = re.sub(r"([$%])\{", r"\1\1{", re.sub(r'(["\\])', r"\\\1", text))
    return '"' + "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in escaped) + '"'


def _spelled(resource: ResourceId) -> str:
    segments = resource.segments
    segments[::2] = [_KEYWORDS.get(word.lower(), word) for word in segments[::2]]
    return "/" + "/".join(segments)
