"""Finds the secrets in a request, and says when it carries something that cannot be seen into.

The catalog marks only about half of the secret fields, so a field's name counts too.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from armproxy.api import Request, UnreadableError, loads, text_at, value_at
from armproxy.protocol import catalog
from armproxy.protocol.catalog.fields import Field, Flag

_MAX_SECRET_TEXT = 20_000
_LONGEST_NAME = 100
_SECRET_NAME = re.compile(
    r"passw|pwd|passphrase|secret|credential|protected|secure|connection_?str|^authorization$"
    r"|(?:pass|key|token|sig|sas|pin)(?:s|_?value|\d)?$|^code$|-auxiliary$"
)
_SECRET_TYPE = re.compile(r"secrets$|^credentials$|^namedvalues$|^variables$")
_ABOUT_A_SECRET = re.compile(r"(?:name|type|kind|ids?|ur[il]|ref|version|source|permissions)$")
_PUBLIC_NAME = re.compile(r"(?:name|type|kind|id|version|size|sku|tier|family|offer|location)s?$")
_PROSE = ("description", "comments", "displayname", "permissions")
_SCRIPT_NAME = re.compile(r"(?<!de)(?<!sub)script|command|customdata|userdata|cloudinit|^args$")
_SCRIPT = re.compile(r"\n.|^\s*<|\|\s*\w|&&|\$\(|\w -{1,2}[a-z][\w-]*[ =]\S", re.DOTALL)
_BLOB = re.compile(r"(?<![A-Za-z0-9+/])(?!/|Microsoft)[A-Za-z0-9+/]{100}")
_PASSWORD = re.compile(r"(?=.*[a-z])(?=.*[A-Z])(?=.*\d)[^\s/]{8,}")
_UNUSUAL = re.compile(r"(?=.*[A-Za-z])(?=.*[^A-Za-z])[^\s/]{6,200}")
_LABELLED = re.compile(r"(?i)(?:key|secret|pass\w{0,6}|pwd|sig|token)=([^;&]+)|://[^:/]*:([^@/]+)@")
_EXPRESSION = re.compile(r"\[+\w+\(.*\]", re.DOTALL)
_IN_EXPRESSION = re.compile(r"(?:parameters|variables)\('([^']*)'\)|'((?:[^']|'')*+)'")
_PASSES = 4
"""A secret can pass through this many parameters and variables on its way to its field."""


class OpaqueError(Exception):
    """The request has a script or a blob, which can hold a secret in any encoding."""


class _Value(NamedTuple):
    text: str
    names: tuple[str, ...]
    """Of the fields around it, from its resource inwards, in lower case."""
    is_marked: bool


def secrets_in(requests: Iterable[Request]) -> tuple[set[str], set[str]]:
    """The secrets, and the other values that are no plain word or name. Raises OpaqueError."""
    found: set[str] = set()
    others: set[str] = set()
    for request in requests:
        head = (*request.query.items(), *request.headers)
        found |= {text.rpartition(" ")[2] for name, text in head if _names_a_secret(name.lower())}
        if request.stream is not None or (request.body and request.document is None):
            raise OpaqueError
        # A linked template does not show which of its parameters are secure.
        secure = {"parameters"} if request.get("/properties/templateLink") else set()
        values = list(dict.fromkeys(_values(request.document, request.type or "", secure)))
        found |= _secrets_among(values, secure)
        others |= {
            one.text for one in values if _is_free_form(one) and _UNUSUAL.fullmatch(one.text)
        }
    if sum(map(len, found)) > _MAX_SECRET_TEXT:
        raise OpaqueError
    return found - {""}, others


def _secrets_among(values: list[_Value], secure: set[str]) -> set[str]:
    found = {part for one in values for part in _plain_secrets(one)}
    for _ in range(_PASSES):
        known = len(secure)
        for value in values:
            if value.is_marked or not secure.isdisjoint(value.names) or _is_named(value.names):
                found.update(_parts(value.text, secure))
        if len(secure) == known:
            break
    return found


def _values(document: Any, kind: str, secure: set[str]) -> Iterator[_Value]:
    """Each text and number. Adds the names of secure parameters to `secure`."""
    pending: list[tuple[Any, Field, tuple[str, ...]]] = [(document, *_top_of(kind))]
    while pending:
        value, field, names = pending.pop()
        if isinstance(value, str) and value.startswith("{"):
            with suppress(UnreadableError, UnicodeError):
                value = loads(value.encode())
        if isinstance(value, list):
            pending += ((entry, field.entry, names) for entry in value)
        elif isinstance(value, Mapping):
            if names and (kind := text_at(value, "/type").lower()).startswith("secure"):
                secure.add(names[-1])
                value = {"value": value_at(value, "/defaultValue") or value_at(value, "/value")}
            elif names and value_at(value, "/apiVersion"):
                field, names = _top_of(kind)
            # In a list of settings, an entry's own name says what its value is.
            label = text_at(value, "/name")[-_LONGEST_NAME:].lower()
            for key, member in value.items():
                name = key[-_LONGEST_NAME:].lower()
                inner = (*names[-8:], label) if label and name == "value" else names[-8:]
                if name not in _PROSE:
                    pending.append((member, field.member(key), (*inner, name)))
        elif not isinstance(value, bool | None):
            yield _Value(str(getattr(value, "text", value)), names, Flag.SECRET in field.flags)


def _top_of(kind: str) -> tuple[Field, tuple[str, ...]]:
    """A type's own name counts too, as for a vault's `secrets`."""
    segment = kind.rpartition("/")[2]
    return catalog.body_of(kind), ("secret",) if _SECRET_TYPE.search(segment) else ()


def _plain_secrets(value: _Value) -> Iterator[str]:
    """What shows itself for a secret, whatever its field. Raises OpaqueError."""
    text, names = value.text, [name for name in value.names if name != "value"]
    name = names[-1] if names else ""
    is_blob = _BLOB.search(text) and not text.startswith("ssh-")
    is_script = _SCRIPT_NAME.search(name) or _SCRIPT.search(text)
    if text and (is_blob or is_script):
        raise OpaqueError
    yield from (found[1] or found[2] for found in _LABELLED.finditer(text))
    if _is_free_form(value) and _PASSWORD.fullmatch(text):
        yield text


def _is_free_form(value: _Value) -> bool:
    names = (name for name in value.names[-2:] if name != "value")
    is_public = any(map(_PUBLIC_NAME.search, [*names][-1:]))
    return not (is_public or _EXPRESSION.fullmatch(value.text))


def _is_named(names: tuple[str, ...]) -> bool:
    is_only_about_one = names and _ABOUT_A_SECRET.search(names[-1])
    is_sealed = any(name.startswith("protected") for name in names)
    return is_sealed or (not is_only_about_one and any(map(_names_a_secret, names)))


def _names_a_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not _ABOUT_A_SECRET.search(name)


def _parts(secret: str, secure: set[str]) -> Iterator[str]:
    """An expression's secrets are its texts, and the parameters and variables that it reads."""
    if not _EXPRESSION.fullmatch(secret):
        yield secret
        return
    for name, text in _IN_EXPRESSION.findall(secret):
        secure.update([name.lower()] if name else ())
        yield from [text.replace("''", "'")] if len(text) > 3 else ()
