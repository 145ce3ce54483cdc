"""A sample of each type's read-only fields and listings, from Bicep's types.

A field is left out unless its type or its name tells a plausible value. A wrong value is worse
than none, since a provider parses what it finds and passes over what is missing.
"""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from scripts.catalog.bicep import files_of

_READ_ONLY = 2
_MAX_DEPTH = 4
_SKIPPED = (
    "id",
    "name",
    "type",
    "apiVersion",
    "etag",
    "systemData",
    "provisioningState",
    "identity",
)
_HEALTHY = (
    "Succeeded",
    "Running",
    "Ready",
    "Online",
    "Available",
    "Active",
    "Connected",
    "Approved",
    "Provisioned",
)
_OUTCOMES = ("Succeeded", "Provisioned")
_ALWAYS_THERE = re.compile(r"properties|.*(endpoints|urls|uris)", re.IGNORECASE)
_BY_NAME = {
    r".*guid|(unique|customer|internal|immutable|vm|app|instance|metric|principal)id": "{guid}",
    r"instrumentationkey": "{guid}",
    r"tenantid": "{tenant}",
    r"(creat|modif|updat|chang|lastModif|lastUpdat)\w*(time|date|at|on|utc)|timecreated": "{time}",
    r".*(endpoint|url|uri)": "https://{name}.{service}.azure.com/",
    r".*(fqdn|hostname|domainname)": "{name}.{service}.azure.com",
    r".*ip(address)?": "{ip}",
    r".*connectionstring": "Endpoint=https://{name}.{service}.azure.com/;Key={key}",
    r".*(key\d?|password|secret|token)": "{key}",
}


@dataclass
class Defined:
    read_only: dict[str, Any] = field(default_factory=dict)
    lists: dict[str, Any] = field(default_factory=dict)


def read(source: Path) -> dict[str, Defined]:
    versions: dict[tuple[str, str], list[tuple[str, Any]]] = {}
    for text in files_of(source):
        types = json.loads(text)
        for one in types:
            if one["$type"] == "ResourceType":
                name, _, version = one["name"].lower().partition("@")
                sample = _sample(types, one["body"], "", is_wanted=False)
                versions.setdefault((name, ""), []).append((version, sample))
            elif one["$type"] == "ResourceFunctionType":
                key = one["resourceType"].lower(), one["name"].lower()
                sample = _sample(types, one["output"], "", is_wanted=True, depth=1)
                versions.setdefault(key, []).append((one["apiVersion"], sample))
    found: dict[str, Defined] = {}
    for (name, action), samples in versions.items():
        newest, *older = (sample for _, sample in sorted(samples, key=lambda one: one[0])[::-1])
        for sample in older:
            newest = _agreed(newest, sample)
        defined = found.setdefault(name, Defined())
        if action:
            defined.lists[action] = newest
        else:
            defined.read_only = newest or {}
    return found


def _sample(types: list[Any], reference: Any, name: str, *, is_wanted: bool, depth: int = 0) -> Any:
    """`is_wanted` says that it is read-only. Otherwise only its read-only members count."""
    shape = types[int(reference["$ref"].rpartition("/")[2])]
    members = shape.get("properties") or shape.get("baseProperties")
    if shape["$type"] == "ArrayType" and is_wanted:
        return []
    if members and depth < _MAX_DEPTH:
        sample = {}
        for key, member in sorted(members.items()):
            is_read_only = is_wanted or bool(member["flags"] & _READ_ONLY)
            value = _sample(types, member["type"], key, is_wanted=is_read_only, depth=depth + 1)
            # Some definitions forget to mark a state as read-only.
            if depth == 1 and value is None and key.endswith("State"):
                value = _sample(types, member["type"], key, is_wanted=True, depth=depth + 1)
                value = value if value in _OUTCOMES else None
            # Most objects tell of a feature that is in use, or of another resource.
            is_optional = isinstance(value, dict) and not _ALWAYS_THERE.fullmatch(key)
            is_link = depth > 0 and isinstance(value, dict) and "properties" in value
            if value not in (None, {}) and not (key in _SKIPPED or "rror" in key or is_link):
                sample[f"{key}?" if is_optional else key] = value
        return sample
    return _plain_value(types, shape, name) if is_wanted else None


def _plain_value(types: list[Any], shape: dict[str, Any], name: str) -> Any:
    if shape["$type"] == "UnionType" and name.lower().endswith(("state", "status")):
        choices = (types[int(one["$ref"].rpartition("/")[2])] for one in shape["elements"])
        values = [choice.get("value") for choice in choices]
        return next((word for word in _HEALTHY if word in values), None)
    if shape["$type"] == "StringType":
        fitting = (form for words, form in _BY_NAME.items() if re.fullmatch(words, name, re.I))
        return next(fitting, None)
    return False if shape["$type"] == "BooleanType" else None


def _agreed(newer: Any, older: Any) -> Any:
    """Without what a client of the older version could not parse."""
    if isinstance(newer, dict) and isinstance(older, dict):
        both = {key: _agreed(value, older.get(key)) for key, value in newer.items()}
        return {key: value for key, value in (older | both).items() if value is not None}
    return newer if older is None or type(newer) is type(older) else None
