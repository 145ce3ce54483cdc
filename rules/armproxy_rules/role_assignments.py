"""Finds the twin of a role assignment: the same grant under another name."""

import asyncio
import re
import uuid
from typing import Any

from armproxy import Context, LookupFailedError, ResourceId, text_at
from armproxy_rules.tables import guid_at, objects_in, parsed_id

ASSIGNMENTS = "Microsoft.Authorization/roleAssignments"
VERSION = "2022-04-01"
_EXISTING = re.compile(r"existing role assignment is ((?:[0-9a-f]-?){31}[0-9a-f])\b", re.I)
_LOOKUP_SECONDS = 3


def twin_named_in(message: str) -> str:
    """Older messages of RoleAssignmentExists name none."""
    named = _EXISTING.search(message)
    return str(uuid.UUID(named[1])) if named else ""


def role_of(body: Any) -> str:
    """A role has an ID at each scope, and one GUID."""
    return text_at(body, "/properties/roleDefinitionId").rpartition("/")[2].lower()


async def find_twin(asked: Any, scope: ResourceId, context: Context) -> str:
    """Its name, or "". It does without a listing that is slow or forbidden."""
    if not (principal := guid_at(asked, "/properties/principalId")):
        return ""
    url = (
        f"{scope.path.rstrip('/')}/providers/{ASSIGNMENTS}?api-version={VERSION}"
        f"&$filter=principalId%20eq%20'{principal}'"
    )
    try:
        async with asyncio.timeout(_LOOKUP_SECONDS):
            listed = objects_in(await context.get_all(url))
    except (LookupFailedError, TimeoutError):
        return ""
    for found in listed:
        # The filter also gives assignments above and below the scope.
        there = parsed_id(text_at(found, "/properties/scope"))
        same_place = there is not None and there.key == scope.key
        same_principal = guid_at(found, "/properties/principalId") == principal
        if same_place and same_principal and role_of(found) == role_of(asked):
            return guid_at(found, "/name")
    return ""
