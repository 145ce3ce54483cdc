"""The explanations that need more than a fixed sentence."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from armproxy import AzureError, Context, LookupFailedError, Request, ResourceId, text_at
from armproxy_rules.role_assignments import ASSIGNMENTS, find_twin, twin_named_in
from armproxy_rules.tables import objects_in, parsed_id

_NAMESPACE = re.compile(r"namespace '(\w{1,60}(?:\.\w{1,60}){1,4})'")
_LOCKED = re.compile(r"are locked: '(/[^',]{1,1000})")
_MAY_NOT_ASSIGN = re.compile(
    r"(does not have (?:authorization|permission)|ABAC condition[a-z ]{0,30}) to perform action"
    rf"(?:\(s\))? '{re.escape(ASSIGNMENTS)}/write'",
    re.I,
)
_NOT_OFFERED = re.compile(
    r"location '([^']*+)' and API version '([^']*+)' for type '[^']*+'\.\s++"
    r"The supported api-versions are '([^']*+)'\.\s++The supported locations are '([^']*+)'"
)
_STABLE_VERSION = re.compile(r"\d{4}-\d\d-\d\d")
_LOOKUP_SECONDS = 3
_MAX_LOCKS = 5


async def _listing(url: str, context: Context) -> list[Mapping[str, Any]]:
    """An explanation does without a listing that is slow or forbidden."""
    try:
        async with asyncio.timeout(_LOOKUP_SECONDS):
            return objects_in(await context.get_all(url))
    except (LookupFailedError, TimeoutError):
        return []


async def _existing_assignment(request: Request, error: AzureError, context: Context) -> str | None:
    direct = request.type == ASSIGNMENTS.lower()
    asked = request.resource if direct else parsed_id(error.target)
    scope = asked.scope if asked and asked.type.lower() == ASSIGNMENTS.lower() else None
    name = twin_named_in(error.message)
    if not (direct or name):
        return None  # PIM gives the same code for its schedules.
    if scope and not name:
        name = await find_twin(request.json, scope, context)
    if not name:
        return (
            "This principal already has this role here, under another name. Find that assignment "
            "with az role assignment list, and import it."
        )
    advice = (
        f"This principal already has this role here, under the name {name}. Check its condition "
        "and its owner before you import it or use that name: whoever manages it will remove it."
    )
    if scope is None:
        return advice
    return f"{advice} Its import ID is {ResourceId.build(scope, ASSIGNMENTS, name)}"


async def _unregistered(request: Request, error: AzureError, context: Context) -> str | None:
    named = _NAMESPACE.search(error.message)
    namespace = named[1] if named else "NAMESPACE"
    return (
        "The subscription has not registered this resource provider. Someone who may register "
        f"providers must run this once: az provider register --namespace {namespace} --wait"
    )


async def _locked(request: Request, error: AzureError, context: Context) -> str | None:
    named = _LOCKED.search(error.message)
    scope = parsed_id(named[1]) if named else None
    names = []
    if scope and scope.name and "locks looked up" not in context.scratch:
        context.scratch["locks looked up"] = True
        url = f"{scope.path}/providers/Microsoft.Authorization/locks?api-version=2020-05-01"
        for found in await _listing(url, context):
            lock = parsed_id(text_at(found, "/id"))
            read_only = text_at(found, "/properties/level").lower() == "readonly"
            blocks = read_only or "perform delete" in error.message
            if lock and lock.scope and lock.scope.key == scope.key and blocks:
                names.append(f"{lock} ({'ReadOnly' if read_only else 'CanNotDelete'})")
    which = f": {', '.join(names[:_MAX_LOCKS])}" if names else ", or one that was only just removed"
    return (
        f"A management lock forbids this{which}. Ask its owner before you remove it with "
        "az lock delete --ids. If the same configuration manages the lock, make the lock depend on "
        "this resource."
    )


def missing_role(error: AzureError) -> str | None:
    """By the message, since a deployment reports the same denial under a code of its own."""
    denied = _MAY_NOT_ASSIGN.search(error.message)
    if denied is None:
        return None
    advice = (
        "To assign roles, the caller needs Role Based Access Control Administrator, User Access "
        "Administrator or Owner at this scope or above. Contributor is not enough."
    )
    if "abac" in denied[1].lower():
        advice += " If it has one, that assignment's condition must allow this role and principal."
    return advice


async def _not_offered(request: Request, error: AzureError, context: Context) -> str | None:
    """Repeats neither the version nor the region that was sent, since the note is logged."""
    named = _NOT_OFFERED.search(error.message)
    if named is None:
        return "This resource type is not offered in this API version, or not in this region."
    region, version, versions, regions = (
        "".join(text.lower().split()).split(",") for text in named.groups()
    )
    stable = [one for one in versions if _STABLE_VERSION.fullmatch(one)]
    newest = f" The newest stable one is {max(stable)}." if stable else ""
    # A call to a subscription or a tenant has no region, and some types list none.
    bad_region = any(region) and any(regions) and region[0] not in regions
    if version[0] not in versions:
        if bad_region:
            return f"Both the API version and the region are at fault. Use listed ones.{newest}"
        return f"The API version is at fault. Use one of the supported versions.{newest}"
    if bad_region:
        return "The region is at fault. Use one of the supported locations."
    return (
        "Each is supported by itself, but this API version is not offered in this region. "
        "Try an older version, or another region."
    )


BY_CODE: dict[str, Callable[[Request, AzureError, Context], Awaitable[str | None]]] = {
    "roleassignmentexists": _existing_assignment,
    "missingsubscriptionregistration": _unregistered,
    "noregisteredproviderfound": _not_offered,
    "scopelocked": _locked,
}
