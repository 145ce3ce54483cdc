"""Reads Bicep's types, from its library or from a checkout of Azure/bicep-types-az."""

import json
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from armproxy.protocol.catalog.fields import Flag
from scripts.catalog.definitions import Body, Member, Post, Shape

_FLAGS = {2: Flag.READ_ONLY, 4: Flag.WRITE_ONLY}


def read(source: Path) -> Iterator[Body | Post]:
    for text in files_of(source):
        yield from read_types(json.loads(text))


def files_of(source: Path) -> Iterator[bytes]:
    if source.is_dir():
        yield from (path.read_bytes() for path in sorted(source.glob("generated/**/types.json")))
        return
    import dnfile

    for resource in dnfile.dnPE(source).net.resources:
        if str(resource.name).endswith("/types.json.deflated"):
            yield zlib.decompress(resource.data, -zlib.MAX_WBITS)


def read_types(types: list[dict[str, Any]]) -> Iterator[Body | Post]:
    """One file's types. They refer to each other by their place in the list."""
    shapes: dict[int, Shape] = {}

    def place(reference: dict[str, str]) -> int:
        return int(reference["$ref"].rpartition("/")[2])

    def value(reference: dict[str, str]) -> tuple[str, Shape | None]:
        found = types[place(reference)]
        if found["$type"] == "ArrayType":
            flags, entry = value(found["itemType"])
            return Flag.LIST + flags, entry
        if "additionalProperties" in found and not found["properties"]:
            flags, entry = value(found["additionalProperties"])
            return Flag.MAP + flags, entry
        is_object = found["$type"] in ("ObjectType", "DiscriminatedObjectType")
        return Flag.SECRET * found.get("sensitive", False), shape(reference) if is_object else None

    def members(found: dict[str, Any]) -> Iterator[Member]:
        for name, member in (found.get("properties") or found.get("baseProperties", {})).items():
            flags, inner = value(member["type"])
            flags += "".join(flag for bit, flag in _FLAGS.items() if member["flags"] & bit)
            yield Member(name, flags, inner)
        for variant in found.get("elements", {}).values():
            yield from members(types[place(variant)])

    def shape(reference: dict[str, str]) -> Shape:
        at = place(reference)
        if at not in shapes:
            shapes[at] = Shape()
            shapes[at].members += members(types[at])
        return shapes[at]

    for found in types:
        if found["$type"] == "ResourceType":
            name, _, version = found["name"].partition("@")
            yield Body(name, version, shape(found["body"]))
        elif found["$type"] == "ResourceFunctionType":
            yield Post(found["resourceType"], found["name"], found["name"])
