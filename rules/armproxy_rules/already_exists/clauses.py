"""When Azure's refusal of a PUT means that it is done. All five must hold:

1. Azure refused it at once with 400 or 409, and it had no condition.
2. The error is about nothing else: no permission, policy, lock, quota, failure or busy resource.
3. A fresh read shows that the resource has succeeded.
4. Every writable value that was sent equals the stored one. A secret never does.
5. It leaves out nothing that is stored and that its silence could remove.
"""

import re
from dataclasses import dataclass, field

from armproxy import Context, Request, ResourceId, Response, effects, pointer, text_at
from armproxy_rules.busy_parent.refusals import says_busy
from armproxy_rules.role_assignments import ASSIGNMENTS, VERSION, find_twin, role_of, twin_named_in
from armproxy_rules.tables import guid_at, messages_of, read_target

_OTHER_CODES = re.compile(
    r"authoriz(?!ationrule)|forbidden|denied|permission|disallowed|bypolicy|policyviolation|locked"
    r"|precondition|etag|quota|limit|throttl|toomany|failedstate|inprogress|busy|notfound|registr"
    r"|deleting|beingdeleted|disabled|^armproxy"
)
_OTHER_WORDS = re.compile(
    r"not authorized|not have (?:authorization|permission)|by policy|\b(?:is|are) locked"
    r"|precondition|quota|throttl|being deleted|in (?:an? )?(?:failed|deleting) state"
)


@dataclass(frozen=True)
class Comparison:
    stored: Response
    differing: list[str] = field(default_factory=list)
    """Pointers to the fields that break clause 4 or 5. With none, the PUT is done."""
    is_twin: bool = False
    """Whether `stored` has another ID than the one that was asked for."""


def has_condition(put: Request) -> bool:
    """Clause 1."""
    in_body = put.get("/etag") or put.get("/properties/etag")
    return put.is_conditional or "If-Match" in put.headers or bool(in_body)


async def may_mean_done(put: Request, refusal: Response, context: Context) -> bool:
    """Clauses 1 and 2, as far as the refusal goes."""
    if refusal.status not in (400, 409) or not refusal.error or effects.is_an_event(put.type or ""):
        return False
    codes = refusal.error.codes
    if any(map(_OTHER_CODES.search, codes)) or _OTHER_WORDS.search(messages_of(refusal)):
        return False
    return not await says_busy(put, refusal, context)


async def compare(put: Request, refusal: Response, context: Context) -> Comparison | None:
    """Clauses 3 to 5. None if there is no resource that has succeeded."""
    codes = refusal.error.codes if refusal.error else ()
    if put.type == ASSIGNMENTS.lower() and "roleassignmentexists" in codes:
        return await _compare_with_twin(put, refusal, context)
    stored, is_settled = await read_target(put, context)
    if not (stored and is_settled):
        return None
    differing = effects.differences(put, stored.json) + effects.left_out(put, stored.json)
    return Comparison(stored, list(dict.fromkeys(differing)))


async def _compare_with_twin(
    put: Request, refusal: Response, context: Context
) -> Comparison | None:
    """Only what is granted counts here, and not a description."""
    if not (put.resource and (scope := put.resource.scope)):
        return None
    named = twin_named_in(messages_of(refusal))
    if not (name := named or await find_twin(put.json, scope, context)):
        return None
    twin = ResourceId.build(scope, ASSIGNMENTS, name)
    read = Request("PUT", f"{twin.path}?api-version={VERSION}")
    stored, is_settled = await read_target(read, context)
    if not (stored and is_settled):
        return None
    parts = {
        "principalId": lambda body: guid_at(body, "/properties/principalId"),
        "roleDefinitionId": role_of,
    }
    # Azure has itself found the same principal and role, so a template may hide them.
    differing = [
        name
        for name, part in parts.items()
        if put.get(f"/properties/{name}") is not None and part(put.json) != part(stored.json)
    ]
    for name in ("condition", "delegatedManagedIdentityResourceId"):
        asked, held = (text_at(body, f"/properties/{name}") for body in (put.json, stored.json))
        differing += [name] * (asked != held)
    pointers = [pointer("properties", name) for name in differing]
    return Comparison(stored, pointers, is_twin=twin.key != put.key)
