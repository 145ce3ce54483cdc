"""Rule `read-after-create`.

A 404 is usually true, and Terraform reads before each create. So only what this caller has just
made, and nobody has deleted since, is waited for.
"""

from dataclasses import dataclass

from armproxy import (
    AzureError,
    Context,
    Decisions,
    Match,
    Operation,
    Outcome,
    Request,
    Response,
    Retry,
    Service,
    effects,
)
from armproxy_rules.replication import graph_objects, listings, missing, removals, running, scopes
from armproxy_rules.replication.missing import DEPENDENTS, Dependent
from armproxy_rules.replication.recent import Creation, RecentCreations, names_without_scope
from armproxy_rules.replication.scopes import MANAGEMENT_GROUPS
from armproxy_rules.replication.watcher import (
    FAILED_WRITES,
    WRITES,
    Watcher,
    failed_write,
    second_run,
)
from armproxy_rules.tables import check_seconds, is_one_of, objects_in

_RELATIONS = ("groups/members", "groups/owners")
_SEARCHED = ("applications", "servicePrincipals", "directory", "directoryObjects")
_MAX_READ_BYTES = 64 * 2**10


@dataclass(frozen=True)
class Settings:
    window: float = 300.0
    """Seconds for which an object counts as new."""
    budget: float = 120.0
    """Seconds for which one call may wait."""
    dependents: tuple[Dependent, ...] = ()
    relations: tuple[str, ...] = ()
    """More Graph listings to which `$ref` adds, such as `administrativeUnits/members`."""
    skip_types: tuple[str, ...] = ()
    management_group_window: float = 900.0
    """Seconds for which a new management group may refuse its creator."""
    management_group_budget: float = 600.0
    """Seconds for which one call may wait for access to a new management group."""
    operation_budget: float = 1800.0
    """Seconds for which one call may wait for a create that Azure says is still running."""

    def __post_init__(self) -> None:
        check_seconds(
            window=self.window,
            budget=self.budget,
            management_group_window=self.management_group_window,
            management_group_budget=self.management_group_budget,
            operation_budget=self.operation_budget,
        )
        for relation in self.relations:
            if relation.count("/") != 1 or not all(relation.split("/")):
                raise ValueError(f"relations: {relation!r} is not of the form groups/members")


class ReadAfterCreate(Watcher):
    """Just after its creation, ARM or Graph can say that an object does not exist.

    For a few minutes after it saw an object created, the rule retries a call whose error says that
    this very object is missing, on any provider. It also waits for a create that is still running,
    and for access to a new management group. Any other error passes at once.
    """

    id = "read-after-create"
    settings_type = Settings
    # Before another rule's answer ends the stage, and before principal-lag marks a deletion.
    priority = 40

    def __init__(self, settings: Settings | None = None) -> None:
        super().__init__(settings)
        self._dependents: tuple[Dependent, ...] = (*self.settings.dependents, *DEPENDENTS)
        self._relations = {name.lower() for name in (*_RELATIONS, *self.settings.relations)}
        listed = {*_SEARCHED, *(name.partition("/")[0] for name in self._relations)}
        graph = Service.GRAPH
        self.match = [
            removals.DELETIONS,
            removals.ACTIONS,
            FAILED_WRITES,
            Match(service=None, statuses={403, 404}, request_body=False),
            Match(methods={"PUT"}, statuses={200, 201, 202}, request_body=False),
            Match(methods={"GET"}, types={MANAGEMENT_GROUPS}, statuses={200}),
            Match(service=graph, methods=WRITES, statuses={201, 204}, request_body=False),
            Match(service=graph, methods={"GET", "POST"}, types=listed, statuses={200}),
            *(row.matching(methods=WRITES, error_codes=row.codes) for row in self._dependents),
        ]

    def remember(
        self, write: Request, creation: Creation, recent: RecentCreations, context: Context
    ) -> None:
        other_names = names_without_scope(write.resource) if write.resource else ()
        recent.add([write.key, *other_names], creation)
        running.take_failure(write, recent, context)
        if write.type == MANAGEMENT_GROUPS:
            scopes.record_put(write, creation, recent, context)

    async def on_arrival(self, request: Request, context: Context) -> Decisions:
        # A client takes a DELETE's 404 for success, and would leave the new object behind.
        recent = self.recent(context)
        removed = removals.removed_by(request, recent)
        for name in (*removed[:1], scopes.name_of(request.key)):
            recent.spare(name, removed)
        return await super().on_arrival(request, context)

    async def on_response(
        self, request: Request, response: Response, context: Context
    ) -> Decisions:
        recent = self.recent(context)
        if response.ok and effects.action_of(request) == "getbyids":
            creation = listings.not_returned(request, response, recent)
            return await self._wait_for(creation, request, recent, context) if creation else None
        if response.ok:
            self._learn(request, response, recent, context)
        if write := failed_write(request, response, context):
            # The client sees the failure now, so the resource's 404 will be no news to it.
            running.take_failure(write, recent, context)
            creation = await self._missing(write, response, recent, context)
            return second_run(_lag(creation, recent)) if creation else None
        if (response.ok and request.is_write) or is_one_of(request.type, self.settings.skip_types):
            return None
        if retry := self._wait_for_access(request, response, context):
            return retry
        is_absent = request.method == "GET" and response.status == 404
        if is_absent and (error := running.take_failure(request, recent, context)):
            return running.answer_with(error)
        creation = await self._missing(request, response, recent, context)
        return await self._wait_for(creation, request, recent, context) if creation else None

    async def on_operation_end(self, operation: Operation, context: Context) -> Decisions:
        recent, creation = self.recent(context), context.scratch.get("creation")
        was_awaited = creation and recent.known(operation.request.key) is creation
        await super().on_operation_end(operation, context)
        has_failed = operation.outcome in (Outcome.FAILED, Outcome.CANCELED)
        if was_awaited and has_failed and not operation.read_with_credential:
            error = operation.error or AzureError()
            running.keep_failure(operation.request, error, recent, context)
        return None

    def _learn(
        self, request: Request, response: Response, recent: RecentCreations, context: Context
    ) -> None:
        if not request.is_write:
            if request.type == MANAGEMENT_GROUPS:
                scopes.record_read(request, recent)
            elif request.type == "applications" and len(response.content) <= _MAX_READ_BYTES:
                for body in objects_in(response.get("/value")) or [response.json]:
                    graph_objects.record_application(body, recent)
            return
        self.watch_removal(request, context)
        if request.graph and request.method != "DELETE":
            graph_objects.record(request, response, recent)
            graph_objects.forget_if_renamed(request, recent)
            listings.record_links(request, response, self._relations, recent, context)
        elif request.method == "PUT" and request.resource:
            ended, rests_on = removals.replaced_by(request, request.resource)
            recent.delete(*ended)
            removals.note_ownership(request, request.resource, recent)
            self.watch(request, response, recent, context, *rests_on)

    async def _missing(
        self, request: Request, response: Response, recent: RecentCreations, context: Context
    ) -> Creation | None:
        if response.error is None:
            return await listings.left_out(request, response, recent, context)
        # After a 5xx a write may have taken effect, whatever the message says.
        if response.status < 500 and (
            found := await missing.in_error(request, response, recent, context)
        ):
            return found
        rows = (row for row in self._dependents if row.covers(request) and row.shows_in(response))
        return next(filter(None, (row.new_reference(request, recent) for row in rows)), None)

    def _wait_for_access(
        self, request: Request, response: Response, context: Context
    ) -> Retry | None:
        if response.status not in (400, 403):
            return None
        recent = RecentCreations(context, self.settings.management_group_window)
        if creation := scopes.denied(request, response, recent):
            return Retry(
                f"The management group is {recent.age(creation):.0f} s old, and what it inherits "
                "may not have reached it yet.",
                budget=recent.budget_for(creation, self.settings.management_group_budget),
            )
        return None

    async def _wait_for(
        self, creation: Creation, request: Request, recent: RecentCreations, context: Context
    ) -> Decisions:
        if creation.monitor:
            state = await running.state_of(creation.monitor, context)
            if state is None:
                return Retry(
                    f"Azure is still creating what it accepted {recent.age(creation):.0f} s ago.",
                    budget=self.settings.operation_budget,
                )
            if isinstance(state, AzureError):
                if request.method != "GET" or recent.known(request.key) is not creation:
                    return None
                recent.delete(request.key)
                return running.answer_with(state)
            if state is Outcome.SUCCEEDED:
                recent.confirm(creation)
            elif not recent.in_window(creation):
                return None
        budget = recent.budget_for(creation, self.settings.budget)
        return Retry(_lag(creation, recent), budget=budget)


def _lag(creation: Creation, recent: RecentCreations) -> str:
    return f"Azure does not yet show an object that it confirmed {recent.age(creation):.0f} s ago."
