"""Azure goes on counting a resource for a while after it has confirmed its deletion.

Waiting helps only then. So the rule waits only for a blocker that the proxy itself saw deleted,
and one that nobody deleted gets Azure's error at once.
"""

from contextlib import suppress
from dataclasses import dataclass

from armproxy import (
    AzureError,
    Context,
    Decisions,
    LookupFailedError,
    Match,
    Operation,
    Outcome,
    Request,
    ResourceId,
    Response,
    Retry,
    Rule,
    effects,
    text_at,
)
from armproxy_rules.delete_lag import blockers, failures
from armproxy_rules.delete_lag.deletions import Deletion, Deletions
from armproxy_rules.tables import check_seconds, objects_in, parsed_id, read_if_there

_LONGEST_RESERVATION = 600
_MARGIN = 30
_LONGEST_WAIT = 240
"""az gives up on a reply after 300 seconds."""


@dataclass(frozen=True)
class Settings:
    window: float = 300
    """Seconds after a deletion for which what it stood in the way of may wait."""

    def __post_init__(self) -> None:
        check_seconds(window=self.window)


class DeleteLag(Rule):
    """A DELETE fails as "in use" just after the DELETE of what was in its way.

    The rule resends it if the proxy saw that blocker deleted, and reads a listing again that still
    shows one. It also gives a failed deletion's error to a client that only reads the resource.
    """

    id = "delete-lag"
    settings_type = Settings
    # Before another rule's answer ends the stage.
    priority = 45

    def __init__(self, settings: Settings | None = None) -> None:
        super().__init__(settings)
        self._has_deleted = False
        self.match = [
            Match(methods={"DELETE"}, polls=True, request_body=False),
            Match(
                methods={"GET", "PUT"},
                statuses={200, 201, 202},
                when=lambda _: self._has_deleted,
                request_body=False,
            ),
        ]

    async def on_response(
        self, request: Request, response: Response, context: Context
    ) -> Decisions:
        resource, operation = request.resource, context.operation
        deletions = Deletions(context, self.settings.window)
        is_poll = operation and operation.request.method == "DELETE" and request.method == "GET"
        if operation and is_poll and request.key != operation.request.key:
            failures.forget(operation.request.key, context)  # This client will see how it ends.
            return None
        if resource is None:
            return None
        if request.method == "DELETE" and response.ok:
            self._note_deletion(request, response, resource, deletions, context)
        elif request.method == "DELETE" and response.status in (400, 409):
            return await _wait_for_blockers(request, response, resource, deletions, context)
        elif request.method == "PUT":
            deletions.void(request.key)
            failures.forget(request.key, context)
        elif response.status == 200 and resource.name:
            return await failures.answer_for(request, context)
        elif response.status == 200:
            return await _read_again(request, response, deletions, context)
        return None

    async def on_operation_end(self, operation: Operation, context: Context) -> Decisions:
        if deletion := context.scratch.get("deletion"):
            deletion.ended = context.monotonic()
            deletion.is_void |= operation.outcome is not Outcome.SUCCEEDED
            has_failed = operation.outcome in (Outcome.FAILED, Outcome.CANCELED)
            if has_failed and not operation.read_with_credential:
                failures.end(operation.request, operation.error or AzureError(), context)
        return None

    def _note_deletion(
        self,
        delete: Request,
        reply: Response,
        resource: ResourceId,
        deletions: Deletions,
        context: Context,
    ) -> None:
        self._has_deleted = True
        is_running = context.operation is not None and context.operation.outcome is None
        deletion = Deletion(resource, None if is_running else context.monotonic())
        deletions.add(deletion, context.last_read.json if context.last_read else None)
        context.scratch["deletion"] = deletion
        if is_running:
            failures.begin(delete, reply, context)


async def _wait_for_blockers(
    delete: Request, refusal: Response, target: ResourceId, deletions: Deletions, context: Context
) -> Retry | None:
    if 0 < (reserved := blockers.seconds_reserved(refusal)) <= _LONGEST_RESERVATION:
        return Retry(f"Azure has reserved it for {reserved} s.", budget=reserved + _MARGIN)
    if not blockers.is_blocked(refusal):
        return None
    if named := blockers.named_in(refusal, target):
        found = [deletions.of(one) for one in named]
    else:
        found = [deletions.that_freed(target)]
        if found[0] and await _has_sibling(found[0], delete, deletions, context):
            return None
    if not all(found):
        return None
    return _retry("What is in its way was just deleted.", found, deletions, context)


async def _has_sibling(
    deleted: Deletion, delete: Request, deletions: Deletions, context: Context
) -> bool:
    """Whether the target has another child of that type, which nobody has deleted."""
    child = next((one for one in deleted.resource.lineage() if _is_below(one, delete.key)), None)
    if child and context.attempt == 1:
        with suppress(LookupFailedError):
            url = f"{child.path.rpartition('/')[0]}?api-version={delete.api_version}"
            return not all(map(deletions.of, _listed(await context.get_all(url))))
    return False


def _is_below(child: ResourceId, key: str) -> bool:
    return len(child.types) > 1 and child.parent is not None and child.parent.key == key


async def _read_again(
    listing: Request, reply: Response, deletions: Deletions, context: Context
) -> Retry | None:
    """Some clients list what is in the way before they delete. The listing is never edited."""
    for listed in _listed(reply.get("/value")):
        deletion = deletions.of(listed)
        if deletion is None or deletion.ended is None:
            continue
        # A DELETE only resets some types, and somebody may have made the resource again.
        is_same_type = listing.type == listed.type.lower()
        version = listing.api_version if is_same_type else effects.newest_version(listed.type)
        if version and await read_if_there(f"{listed.path}?api-version={version}", context):
            deletions.void(deletion.resource.key)
            continue
        reason = "The listing still shows a resource that was just deleted."
        return _retry(reason, [deletion], deletions, context)
    return None


def _listed(items: object) -> list[ResourceId]:
    return [one for item in objects_in(items) if (one := parsed_id(text_at(item, "/id")))]


def _retry(
    reason: str, found: list[Deletion | None], deletions: Deletions, context: Context
) -> Retry:
    """No wait outlasts the window, however often the client itself tries again."""
    left = max(deletions.seconds_left(one) for one in found if one)
    budget: float = context.scratch.setdefault("budget", min(left, _LONGEST_WAIT))
    return Retry(reason, budget=budget)
