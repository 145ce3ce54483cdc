"""Remembers the removals and changes that pass through, since Azure's listings show them late.

Both repairing rules watch, so each is right alone. The memory is shared between callers: it can
only hold a repair back.
"""

import asyncio
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from armproxy import Context, Decisions, Match, Operation, Request, Response, Rule, value_at
from armproxy_rules.pim.access import (
    AUTHORIZATION,
    KINDS,
    Access,
    Kind,
    last_segment,
    scope_at,
    scope_of,
)
from armproxy_rules.pim.documents import (
    EDITS,
    REMOVE,
    Removal,
    access_in,
    is_name_taken,
    request_type,
)
from armproxy_rules.pim.templates import declarations
from armproxy_rules.tables import AFTER_EDITS
from armproxy_rules.templates.expressions import is_expression
from armproxy_rules.templates.modules import DEPLOYMENTS, STACKS, template_in

_REMEMBERED = 1800
_ROLE_ASSIGNMENTS = f"{AUTHORIZATION}/roleAssignments".lower()
REMOVAL_MATCHES = (
    Match(methods={"PUT", "POST"}, types=KINDS.keys()),
    Match(methods={"PUT"}, types={DEPLOYMENTS, STACKS}, body_contains={REMOVE}),
    Match(methods={"DELETE"}, types={_ROLE_ASSIGNMENTS}, request_body=False),
)


def seen_removals(context: Context) -> list[Removal]:
    """Those of other calls than this one."""
    own = context.scratch.get("source")
    entries = context.shared_memory.items()
    return [removal for source, removals in entries if source != own for removal in removals]


class RemovalWatcher(Rule):
    memory_name = "pim"
    priority = AFTER_EDITS

    async def on_operation_end(self, operation: Operation, context: Context) -> Decisions:
        # A deployment removes at some time before its end, and listings lag from then on.
        if source := context.scratch.get("source"):
            known = context.shared_memory.get(source, context.scratch.get("removals", ()))
            self.remember(known, context)
        return None

    async def watch_request(self, request: Request, context: Context) -> tuple[Removal, ...]:
        """Remember what a write removes before it is sent, since its reply may be lost."""
        source = context.scratch["source"] = _source(context.original)
        # The other rule, or an earlier try, may know more than the template alone tells.
        known = context.shared_memory.get(source)
        context.scratch.setdefault("first", known is None)
        if known is not None:
            return self.remember(known, context)
        if request.type in KINDS:
            found = list(_removed_directly(request))
        elif request.type == _ROLE_ASSIGNMENTS and request.resource:
            # Only the reply tells whose access it was.
            found = [Removal(Access.of(Kind.ACTIVE, scope_of(request.resource), None))]
        else:
            found = await asyncio.to_thread(lambda: list(_maybe_removed_by_template(request)))
        return self.remember(found, context) if found else ()

    def watch_response(
        self, request: Request, response: Response, context: Context
    ) -> tuple[Removal, ...]:
        """Forget a removal that Azure refused, and give one that only the reply shows."""
        if request.type == _ROLE_ASSIGNMENTS and response.status in (200, 204):
            # Deleting the plain assignment behind an active schedule ends that schedule.
            properties = response.get("/properties")
            access = Access.of(
                Kind.ACTIVE, scope_at(response.text("/properties/scope")), properties
            )
            if access.is_exact:
                return self.remember([Removal(access)], context)
            if context.scratch.get("first") and response.status == 204:
                context.shared_memory.pop(context.scratch["source"])
        if was_refused(request, response) and context.scratch.get("first"):
            context.shared_memory.pop(context.scratch["source"])
        return ()

    def remember(self, removals: Iterable[Removal], context: Context) -> tuple[Removal, ...]:
        """Make these the removals of this call."""
        dated = tuple(replace(removal, seen=context.now()) for removal in removals)
        context.scratch["removals"] = dated
        context.shared_memory.set(context.scratch["source"], dated, _REMEMBERED)
        return dated


def was_refused(request: Request, response: Response) -> bool:
    """Whether a removal surely left the access as it was."""
    already_gone = response.error and "roleassignmentdoesnotexist" in response.error.codes
    return 400 <= response.status < 500 and not (already_gone or is_name_taken(request, response))


def _source(request: Request) -> Hashable:
    return request.key, hash(request.body)


def _removed_directly(request: Request) -> Iterator[Removal]:
    resource, access = request.resource, access_in(request)
    if not (resource and access):
        return
    name = last_segment(resource.key)
    asked = request_type(request.get("/properties"))
    if request.method == "PUT" and asked in (REMOVE, *EDITS):
        yield Removal(access, name, edits=asked != REMOVE)
    elif (resource.action or "").lower() == "cancel":
        yield Removal(Access.of(access.kind, scope_of(resource), None), cancels=name)


def _maybe_removed_by_template(request: Request) -> Iterator[Removal]:
    """Without whatIf only literal values are known, and any other part stands for all."""
    template = template_in(request)
    if not _says_remove([template, request.get("/properties/parameters")]):
        return
    accesses = set()
    for declaration in declarations(template):
        properties = value_at(declaration.resource, "/properties")
        asked = request_type(properties)
        if asked == REMOVE or is_expression(asked) or is_expression(properties):
            accesses.add(Access.of(declaration.kind, None, properties))
    yield from map(Removal, accesses)


def _says_remove(value: Any) -> bool:
    """Modules list AdminRemove among their allowed values without using it."""
    if isinstance(value, Mapping):
        ignored = ("allowedvalues", "metadata")
        return any(_says_remove(v) for key, v in value.items() if key.lower() not in ignored)
    if isinstance(value, list):
        return any(map(_says_remove, value))
    return isinstance(value, str) and REMOVE in value.lower()
