"""What a deployment's template is sure to write, as far as that shows without evaluating it."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from armproxy.protocol import documents
from armproxy.protocol.actions import Need, linked_needs, resource_in, scope_of
from armproxy.protocol.messages import Request
from armproxy.protocol.pointers import text_at, value_at

DEPLOYMENTS = "microsoft.resources/deployments"
_TYPE = re.compile(r"[\w.]{1,100}(?:/[\w.-]{1,100}){1,10}", re.ASCII)
_READS_AT_RUN_TIME = re.compile(rb"(?:\breference|\blist\w*)\s*\(")
_ELSEWHERE = ("/scope", "/resourceGroup", "/subscriptionId")


@dataclass
class Contents:
    certain: set[Need] = field(default_factory=set)
    conditional: dict[str, set[Need]] = field(default_factory=dict)
    """By type in lower case, what a resource needs if it is deployed."""
    is_whole: bool = True
    """Whether `certain` is all. If not, only the deployment's operations can tell."""


def contents_of(deployment: Request, scope: str) -> Contents:
    template = deployment.get("/properties/template")
    if isinstance(template, str):
        with suppress(documents.UnreadableError, UnicodeError):
            template = documents.loads(template.encode())
    contents = Contents(is_whole=not _READS_AT_RUN_TIME.search(deployment.lowered))
    _add(contents, template, "", scope, is_certain=True)
    given = deployment.get("/properties/parameters")
    values = (
        text_at(one, "/value") for one in (given.values() if isinstance(given, Mapping) else ())
    )
    for target in filter(None, map(resource_in, values)):
        # A link that an expression hides is most often to a resource that a parameter names.
        links = (
            n for n in contents.certain if n.action.lower().rsplit("/", 2)[0] == target.type.lower()
        )
        contents.certain |= {
            n._replace(scope=scope_of(target)) for n in links if n.action.endswith("/action")
        }
    return contents


def _add(contents: Contents, template: Any, parent: str, scope: str, *, is_certain: bool) -> None:
    contents.is_whole &= isinstance(template, Mapping)
    for resource in _resources(template):
        kind = text_at(resource, "/type")
        kind = f"{parent}/{kind}" if parent and "." not in kind else kind
        condition = value_at(resource, "/condition", True)
        if condition is False or value_at(resource, "/existing") is True:
            continue
        is_sure = is_certain and condition is True and value_at(resource, "/copy") is None
        # An extension in the classic form has its provider in its name, which can be an expression.
        is_named = _TYPE.fullmatch(kind) is not None and "providers" not in kind.lower().split("/")
        contents.is_whole &= (
            is_sure and is_named and not any(value_at(resource, at) for at in _ELSEWHERE)
        )
        if not is_named:
            continue
        own = (
            "Microsoft.Resources/subscriptions/resourceGroups"
            if kind.lower() == "microsoft.resources/resourcegroups"
            else kind
        )
        needs = {Need(f"{own}/write", scope), *linked_needs(kind, "", resource, scope)}
        (
            contents.certain if is_sure else contents.conditional.setdefault(kind.lower(), set())
        ).update(needs)
        _add(contents, resource, kind, scope, is_certain=is_sure)
        if kind.lower() == DEPLOYMENTS:
            _add(
                contents, value_at(resource, "/properties/template"), "", scope, is_certain=is_sure
            )


def _resources(template: Any) -> Iterator[Any]:
    listed = value_at(template, "/resources")
    found = (
        listed.values()
        if isinstance(listed, Mapping)
        else listed
        if isinstance(listed, list)
        else ()
    )
    return (resource for resource in found if isinstance(resource, Mapping))
