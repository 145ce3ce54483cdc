"""What the built-in rules, and the rows of their tables, have in common."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, Literal

from armproxy import (
    Context,
    LookupFailedError,
    Match,
    Request,
    ResourceId,
    ResourceIdError,
    Response,
    Service,
    effects,
    text_at,
    value_at,
)

MAX_SECONDS = 1800
_MAX_NAMED = 10
AFTER_EDITS = 900
"""The priority of a rule that compares a request with Azure, and so needs its final form."""
GUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def has_succeeded(stored: Response) -> bool:
    """To ARM, a resource with no provisioningState has."""
    state = stored.text("/properties/provisioningState").lower()
    return state in ("succeeded", "") and effects.is_at_rest(stored.json)


async def read_target(put: Request, context: Context) -> tuple[Response | None, bool]:
    """Its target if that exists, and whether it has succeeded and no write overtook the read."""
    if not (put.resource and put.resource.name):
        return None, False
    was_unsettled = context.is_unsettled(put.resource)
    stored = await read_if_there(put.target, context)
    if not (stored and stored.json):
        return None, False
    is_settled = not (was_unsettled or context.is_unsettled(put.resource))
    return stored, is_settled and has_succeeded(stored)


@dataclass(frozen=True, kw_only=True)
class Symptom:
    """An error that some resource types give. Nothing here minds letter case."""

    types: tuple[str, ...]
    """ARM types or Graph collections. `*` stands for any text."""
    codes: tuple[str, ...]
    message_contains: tuple[str, ...] = ()
    """For a code with several meanings: one of these must stand in the error too."""
    service: Literal["arm", "graph"] = "arm"

    def __post_init__(self) -> None:
        for name in ("types", "codes"):
            if not (getattr(self, name) and all(getattr(self, name))):
                raise ValueError(f"{name} needs at least one entry, and no empty one")
        for pattern in self.types:
            if self.service == "arm" and "/" not in pattern and "*" not in pattern:
                raise ValueError(
                    f"{pattern!r} is no ARM type, such as Microsoft.Web/sites. "
                    'For a Graph collection, set service = "graph"'
                )

    def matching(self, **conditions: Any) -> Match:
        return Match(service=Service(self.service), types=self.types, **conditions)

    def covers(self, request: Request) -> bool:
        return request.service == self.service and is_one_of(request.type, self.types)

    def shows_in(self, response: Response) -> bool:
        error = response.error
        if error is None or error.codes.isdisjoint(code.lower() for code in self.codes):
            return False
        return not self.message_contains or mentions(response, self.message_contains)


def is_one_of(resource_type: str | None, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(resource_type or "", pattern.lower()) for pattern in patterns)


def messages_of(response: Response) -> str:
    """The error's messages at every depth, in lower case."""
    errors = response.error.walk() if response.error else ()
    return "\n".join(error.message for error in errors).lower()


def mentions(response: Response, words: Iterable[str]) -> bool:
    # The raw body too, for fields of a service's own, such as App Service's ExtendedCode.
    text = messages_of(response) + response.content.decode(errors="replace").lower()
    return any(word.lower() in text for word in words)


def texts_at(document: Any, pointers: Iterable[str]) -> list[str]:
    """The strings at these JSON Pointers, in which `*` stands for each item of a list."""
    found: list[Any] = []
    for path in pointers:
        first, *rest = path.split("/*")
        values = [value_at(document, first)]
        for step in rest:
            values = [value_at(item, step) for v in values if isinstance(v, list) for item in v]
        found += values
    return [value for value in found if value and isinstance(value, str)]


def guid(text: str) -> str:
    """The GUID in lower case, or "" for any other text."""
    return text.lower() if len(text) == 36 and GUID.fullmatch(text.lower()) else ""


def guid_at(document: Any, path: str) -> str:
    """The GUID at a pointer, with dashes and in lower case. Empty when there is anything else."""
    text = text_at(document, path)
    if len(text) == 32:
        text = f"{text[:8]}-{text[8:12]}-{text[12:16]}-{text[16:20]}-{text[20:]}"
    return guid(text)


def objects_in(listing: Any) -> list[Mapping[str, Any]]:
    return [v for v in listing if isinstance(v, Mapping)] if isinstance(listing, list) else []


def parsed_id(text: str) -> ResourceId | None:
    try:
        return ResourceId.parse(text)
    except ResourceIdError:
        return None


async def read_if_there(url: str, context: Context) -> Response | None:
    """For a rule that can do without: None unless the lookup succeeds."""
    try:
        response = await context.get(url)
    except LookupFailedError:
        return None
    return response if response.status == 200 else None


def names(things: Iterable[object]) -> str:
    """For a message: each once, and only the first few."""
    listed = list(dict.fromkeys(map(str, things)))
    more = f", and {len(listed) - _MAX_NAMED} more" if len(listed) > _MAX_NAMED else ""
    return ", ".join(listed[:_MAX_NAMED]) + more


def check_pointers(name: str, pointers: Iterable[str]) -> None:
    for path in pointers:
        if not path.startswith("/") or any(s[:1] not in "/" for s in path.split("/*")[1:]):
            raise ValueError(f"{name}: {path!r} is no JSON Pointer, such as /properties/name")


def check_seconds(**values: float) -> None:
    for name, seconds in values.items():
        if not 0 <= seconds <= MAX_SECONDS:
            raise ValueError(f"{name} is a number of seconds from 0 to {MAX_SECONDS}")
