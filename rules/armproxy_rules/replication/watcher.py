"""What both rules do to learn of creations and deletions, so that each works alone."""

from abc import ABC, abstractmethod

from armproxy import Context, Decisions, Match, Note, Operation, Outcome, Request, Response, Rule
from armproxy_rules.replication.recent import MEMORY_NAME, Creation, RecentCreations, lineage_of
from armproxy_rules.replication.removals import removed_by

WRITES = frozenset({"PUT", "PATCH", "POST"})
FAILED_WRITES = Match(service=None, methods=WRITES, failed=True, polls=True, request_body=False)


def failed_write(request: Request, response: Response, context: Context) -> Request | None:
    """The write that Azure accepted, if this reply says that it has failed since."""
    operation = context.operation
    has_failed = operation and operation.outcome in (Outcome.FAILED, Outcome.CANCELED)
    return operation.request if operation and has_failed and response.error else None


def second_run(lag: str) -> Note:
    return Note(
        f"{lag} Azure had accepted the write and may have done part of it, so it was not sent "
        "again. A second run in a few minutes should succeed."
    )


class Watcher(Rule, ABC):
    """Its only match without a condition on the response must be DELETIONS."""

    memory_name = MEMORY_NAME

    def recent(self, context: Context) -> RecentCreations:
        return RecentCreations(context, self.settings.window)

    @abstractmethod
    def remember(
        self, write: Request, creation: Creation, recent: RecentCreations, context: Context
    ) -> None:
        """Take note of an ARM resource, when its write is accepted and again when that ends."""

    async def on_arrival(self, request: Request, context: Context) -> Decisions:
        # Not only on the reply, which can be lost although the deletion went through.
        recent = self.recent(context)
        recent.delete(*removed_by(request, recent))
        return None

    def watch_removal(self, request: Request, context: Context) -> None:
        """Take in a write's successful reply. What was created since it arrived goes too."""
        recent, operation = self.recent(context), context.operation
        if not (names := removed_by(request, recent)):
            return
        recent.delete(*names)
        if operation and operation.outcome is None:
            context.scratch["removed"] = names
            if request.method == "DELETE":
                recent.begin_deletion(*names)

    def watch(
        self,
        request: Request,
        response: Response,
        recent: RecentCreations,
        context: Context,
        *rests_on: str,
    ) -> None:
        """Take in an ARM write's successful reply."""
        if not (request.resource and request.resource.name):
            return
        operation = context.operation
        # Azure refuses to write what it is still deleting.
        recent.end_deletion(request.key, *rests_on)
        if response.error and (not operation or operation.outcome):
            recent.delete(request.key)
            return
        creation = Creation(recent.now(), (*lineage_of(request.key), *rests_on))
        if operation:
            headers = response.headers
            creation.monitor = headers.get("Azure-AsyncOperation") or headers.get("Location")
            context.scratch["creation"] = creation
        self.remember(request, creation, recent, context)

    async def on_operation_end(self, operation: Operation, context: Context) -> Decisions:
        recent, removed = self.recent(context), context.scratch.get("removed", ())
        if operation.request.method == "DELETE":
            recent.end_deletion(*removed)
        else:
            recent.delete(*removed)
        creation: Creation | None = context.scratch.get("creation")
        if creation is None or not recent.stands(creation):
            return None
        if operation.outcome is Outcome.SUCCEEDED:
            recent.confirm(creation)
            self.remember(operation.request, creation, recent, context)
        elif operation.outcome is Outcome.UNKNOWN:
            creation.monitor = ""
        else:
            recent.delete(operation.request.key)
        return None
