"""Refuses a `[[custom_rule]]` that could never match, or that would break a promise."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from armproxy.api import Request, Service, dumps, value_at
from armproxy.protocol.messages import READ_METHODS
from armproxy.toml_rules.table import ACTIONS, ExcludeTable, MatchTable, QueueTable, RuleTable, each

_VAULTS = "microsoft.keyvault/vaults"
_POLICIES = "/properties/accessPolicies"
_ACCESS = (
    "microsoft.authorization/",
    "microsoft.keyvault/vaults/accesspolicies",
    "microsoft.managedidentity/",
    "microsoft.managedservices/",
    "microsoft.resources/deployment",
)


Problem = tuple[str, str]
"""A key of the table, and what is wrong with it."""

_API_VERSION = re.compile(r"\d{4}-\d\d-\d\d[\w.-]*")
_ARM_TYPE = re.compile(r"[\w.*-]+(?:/[\w.*-]+)+|[\w.-]*\*[\w.*-]*")
_COLLECTION = re.compile(r"[\w*]+")
_ERROR_CODE = re.compile(r"[\w.:-]+")
_MAX_STEPS = 50


def governs_access(arm_type: str) -> bool:
    """Whether writes of this type hand out access, or carry templates that can."""
    return arm_type.lower().startswith(_ACCESS)


def could_grant(request: Request, edited: Any) -> bool:
    """Whether sending `edited` as this request's body could hand out access."""
    # A path with no type can be a batch, which carries any call.
    if request.service is Service.GRAPH or request.type is None or request.key == "/batch":
        return True
    if request.type == _VAULTS:
        return bool(request.get(_POLICIES) != value_at(edited, _POLICIES))
    return governs_access(request.type)


def problems(table: RuleTable) -> Iterator[Problem]:
    yield from _match_problems(table.match)
    yield from _action_problems(table)
    for edit in table.edits:
        yield from _pointer_problems(edit, table.pointers(edit))
    for edit in ("set", "set_if_absent"):
        for path, value in getattr(table, edit).items():
            if not _is_json(value):
                yield edit, f"the value for {path} is not JSON. Put a date in quotes."


def needs_trust(table: RuleTable) -> bool:
    """Whether it is written to edit the requests that hand out access."""
    match = table.match
    aimed = match.service == "graph" or any(map(governs_access, each(match.type)))
    return aimed and bool(table.edits)


def _match_problems(match: MatchTable) -> Iterator[Problem]:
    is_arm = match.service == "arm"
    yield from _request_problems(match, "match", is_arm=is_arm)
    for code in each(match.error_code):
        if not _ERROR_CODE.fullmatch(code):
            yield "match.error_code", f"{code!r} is not one whole code. List each code."
    exclusions: tuple[ExcludeTable, ...] = each(match.exclude)
    for exclusion in exclusions:
        if exclusion == ExcludeTable():
            yield "match.exclude", "it has no condition, so it would exclude every call."
        yield from _request_problems(exclusion, "match.exclude", is_arm=is_arm)


def _request_problems(
    match: MatchTable | ExcludeTable, place: str, *, is_arm: bool
) -> Iterator[Problem]:
    for name in each(match.type):
        if not (_ARM_TYPE if is_arm else _COLLECTION).fullmatch(name):
            wanted = (
                'an ARM type like Microsoft.Web/sites. For Graph, add service = "graph"'
                if is_arm
                else "a Graph collection like applications"
            )
            yield f"{place}.type", f"{name!r} is not {wanted}."
    for scope in each(match.scope):
        if not scope.startswith("/") or scope != scope.strip():
            example = "/subscriptions/*/resourceGroups/rg"
            yield f"{place}.scope", f"{scope!r} is not an ID like {example}."
    first, last = match.min_api_version, match.max_api_version
    for key, version in (("min_api_version", first), ("max_api_version", last)):
        if version and not (_API_VERSION.fullmatch(version) if is_arm else _is_graph(version)):
            example = "2023-01-01" if is_arm else "v1.0 or beta"
            yield f"{place}.{key}", f"{version!r} is not an API version like {example}."
    if first and last and first.lower()[: len(last)] > last.lower():
        yield f"{place}.min_api_version", "it is later than max_api_version."
    yield from _pointer_problems(f"{place}.body", tuple(match.body))


def _is_graph(version: str) -> bool:
    return version.lower() in ("v1.0", "beta")


def _action_problems(table: RuleTable) -> Iterator[Problem]:
    match, actions = table.match, table.actions
    methods = set(each(match.method))
    only_reads = bool(methods) and methods <= READ_METHODS
    if not actions:
        yield "", f"it has no action. Add one of {', '.join(ACTIONS)}."
    for action in (*table.edits, *["queue_by_parent"] * bool(table.queue_by_parent)):
        if match.needs_response:
            why = "it acts before Azure replies, so it cannot match a status or an error_code."
            yield action, f"{why} Write two rules."
        if only_reads:
            yield action, "it acts on writes, and match.method names none."
    if table.refuse and (others := [name for name in actions if name not in ("refuse", "note")]):
        yield "refuse", f"it cannot be combined with {others[0]}."
    if table.remove_if_unchanged and methods - {"PUT", "PATCH"}:
        yield "remove_if_unchanged", "it works on PUT and PATCH only."
    if table.retry and not match.error_code and not (only_reads and match.status):
        why = "a write is sent again only on the codes in match.error_code."
        yield "retry", f'{why} List them, or match a status with method = "GET".'
    if (table.refuse or table.retry) and any(status < 400 for status in each(match.status)):
        yield "match.status", "retry and refuse act on errors only. Match 400 or more."
    queue = table.queue_by_parent
    parent = queue.type if isinstance(queue, QueueTable) else None
    if parent and (match.service != "arm" or "*" in parent or not _ARM_TYPE.fullmatch(parent)):
        yield "queue_by_parent.type", f"{parent!r} is not one whole ARM type."


def _pointer_problems(key: str, paths: tuple[str, ...]) -> Iterator[Problem]:
    for path in paths:
        steps = path.split("/")[1:]
        if not path.startswith("/"):
            meant = "/" + path.removeprefix("$.").replace(".", "/")
            yield key, f'{path!r} is not a JSON Pointer. Did you mean "{meant}"?'
        elif path != path.strip():
            yield key, f"{path!r} ends in a space."
        elif "" in steps or "*" in steps or len(steps) > _MAX_STEPS:
            yield key, f"{path!r} must name one place, with no empty step and no *."


def _is_json(value: object) -> bool:
    """TOML also has dates, nan and inf, none of which survives the round trip."""
    try:
        return bool(msgspec.json.decode(dumps(value)) == value)
    except TypeError:
        return False
