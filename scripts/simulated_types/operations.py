"""The calls that each type offers, by the clients that are generated from the specifications."""

import re
from collections.abc import Iterator
from http import HTTPStatus
from pathlib import Path
from typing import NamedTuple

from scripts.catalog import sdk

_VENDORED = "vendor/github.com/hashicorp"
_ID_FORM = re.compile(r'func \(id (\w+)\) ID\(\) string \{\s*fmtString := "([^"]+)"')
_ID_TYPE = re.compile(r"ctx context\.Context, id (?:commonids\.)?(\w+)")
_METHOD = re.compile(r"HttpMethod: +http\.Method(\w+)")
_PATH = re.compile(r'Path: +(?:id\.ID\(\)|fmt\.Sprintf\("%s([^"]*)", id\.ID\(\)\))')
_STATUS = re.compile(r"http\.Status(\w+),")
_STATUSES = {status.phrase.replace(" ", ""): status.value for status in HTTPStatus}


class Offer(NamedTuple):
    statuses: frozenset[int] = frozenset()
    is_long_running: bool = False


def read(wheels: Path, azurerm: Path) -> dict[str, dict[str, Offer]]:
    """By type, and by method or action. A status counts if all versions accept it."""
    types: dict[str, dict[str, Offer]] = {}
    python = (one for wheel in sorted(wheels.glob("*.whl")) for one in sdk.operations(wheel))
    for method, url, statuses, is_long_running in (*python, *_of_go_sdk(azurerm / _VENDORED)):
        resource = sdk.resource_at(method, url)
        if resource and resource.name:
            offers = types.setdefault(resource.type.lower(), {})
            call = (resource.action or method).lower()
            known = offers.get(call, Offer())
            common = known.statuses.intersection(statuses) or frozenset(statuses)
            offers[call] = Offer(common, is_long_running or known.is_long_running)
    return types


def _of_go_sdk(vendored: Path) -> Iterator[tuple[str, str, tuple[int, ...], bool]]:
    common = _id_forms(vendored / "go-azure-helpers/resourcemanager/commonids")
    for package in sorted((vendored / "go-azure-sdk/resource-manager").glob("*/*/*/")):
        forms = common | _id_forms(package)
        for file in sorted(package.glob("method_*.go")):
            text = file.read_text("utf-8")
            kind, method, path = (found.search(text) for found in (_ID_TYPE, _METHOD, _PATH))
            if kind and method and path and kind[1] in forms:
                url = forms[kind[1]].replace("%s", "{name}") + (path[1] or "")
                statuses = tuple(_STATUSES[name] for name in _STATUS.findall(text))
                yield method[1].upper(), url, statuses, "PollerFromResponse" in text


def _id_forms(package: Path) -> dict[str, str]:
    files = (file for file in package.glob("*.go") if not file.name.startswith("method_"))
    return dict(form for file in files for form in _ID_FORM.findall(file.read_text("utf-8")))
