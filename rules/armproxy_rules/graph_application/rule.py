"""The rule's hooks, which follow each write to an application from its arrival to its reply.

An accidental removal and a deliberate one are the same request. Only the state of the tool tells
them apart, so the rule reads it, and refuses a removal while it cannot.
"""

import asyncio
import os
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from armproxy import (
    Conflict,
    Context,
    Decision,
    Decisions,
    Finding,
    LookupFailedError,
    Match,
    Queue,
    Refuse,
    Request,
    Response,
    Rule,
    Run,
    RunContext,
    Service,
    stacks,
)
from armproxy.stacks import READ_SECONDS, Stack
from armproxy_rules.graph_application import refreshes, wording
from armproxy_rules.graph_application.entries import (
    Contents,
    Entry,
    contents_of,
    is_enabled,
    is_whole_object,
    sets_one_member,
)
from armproxy_rules.graph_application.history import LIFETIME, History, Switches
from armproxy_rules.graph_application.knowledge import Knowledge, Settings, knowledge_of
from armproxy_rules.graph_application.lookups import LOOKUP_SECONDS, note_app_id, object_id_of
from armproxy_rules.graph_application.ownership import Ownership, listed_inline
from armproxy_rules.graph_application.pre_authorized import check_deletion
from armproxy_rules.graph_application.states import ownership_in
from armproxy_rules.graph_application.update import Update, early_refusal

_APPLICATIONS = {"applications"}
_QUEUE_SECONDS = 180
_MOST_VALUES = 50_000


@dataclass
class _Application:
    id: str
    history: History = field(default_factory=History)
    tally: wording.Tally = field(default_factory=wording.Tally)


@dataclass
class _Write:
    """One exchange, from hook to hook."""

    application: _Application
    read: Switches
    update: Update | None = None


class GraphApplication(Rule):
    """Updating an app registration wipes what its standalone resources manage.

    The update of azuread_application sends its permissions, redirect URIs, roles and other lists
    whole. The rule reads the tool's state, and adds the entries that the application holds now and
    that a standalone resource owns, or that the sender's tool never knew. A removal that its plan
    showed goes through. While a state cannot be read, an update that would remove entries is
    refused, unless `without_state` is "warn".
    """

    id = "graph-application"
    match = (
        Match(service=Service.GRAPH, methods={"PATCH"}, types=_APPLICATIONS),
        Match(
            service=Service.GRAPH,
            methods={"POST", "PUT", "DELETE"},
            types=_APPLICATIONS,
            request_body=False,
        ),
        Match(service=Service.GRAPH, methods={"GET"}, types=_APPLICATIONS, statuses={200}),
    )
    # It must see every reply, and an answer from an earlier rule would hide one.
    priority = 20
    protective = True
    time_limit = 2 * READ_SECONDS + LOOKUP_SECONDS + 10
    settings_type = Settings
    trusted_settings = ("state_files", "state_commands")
    settings: Settings

    def __init__(self, settings: Settings | None = None) -> None:
        super().__init__(settings)
        self._reader = stacks.Reader(ownership_in)

    async def on_arrival(self, request: Request, context: Context) -> Decisions:
        path = request.graph
        if not (path and path.key):
            return None
        if _is_patch(request) and _is_too_large(request):
            return None
        # Only a write that sets a list can undo another, so only that one must have its turn.
        sets_lists = _is_patch(request) and bool(contents_of(request.json))
        try:
            object_id = await object_id_of(request, path, context, patient=sets_lists)
        except LookupFailedError as error:
            context.scratch["unknown"] = error
            return None
        application = self._application(object_id, context)
        history = application.history
        context.scratch["write"] = _Write(application, history.last_read(context.monotonic()))
        return Queue(
            f"graph-application/{object_id}",
            "Another write to this application is under way.",
            budget=_QUEUE_SECONDS,
            refuse_when_late=sets_lists,
        )

    async def on_request(self, request: Request, context: Context) -> Decisions:
        if not _is_patch(request):
            return None
        if _is_too_large(request):
            return Refuse("The body is too large to check for entries that it would remove.")
        write: _Write | None = context.scratch.get("write")
        whole = is_whole_object(context.original.json) or is_whole_object(request.json)
        if write is None:
            return _unidentified(request, context.scratch.get("unknown")) if whole else None
        history = write.application.history
        if not whole:
            found: Decision | None = None
            if _is_from_provider(request):
                found = await self._check_disabling(request, write, context)
                choice = self.settings.unexplained
                found = found or await check_deletion(request, context, history, choice)
            if isinstance(found, Refuse):
                return found
            return _let_through(request, write, context) or found
        known = await self._knowledge(write.application, request, context)
        write.update = Update(request, context, history, known, _sender(request))
        return await write.update.decide(self.settings)

    async def on_response(
        self, request: Request, response: Response, context: Context
    ) -> Decisions:
        if not request.is_write:
            await self._note_read(request, response, context)
            return None
        write: _Write | None = context.scratch.get("write")
        if not (write and _is_patch(request)):
            return None
        history, sent = write.application.history, contents_of(request.json)
        if not (sent or write.update):
            return None
        if 400 <= response.status < 500:
            history.refused()
        if write.update:
            return write.update.conclude(sent, response, write.application.tally)
        if response.ok:
            standalone = _is_from_provider(request) and sets_one_member(request.json)
            history.wrote_part(
                sent, write.read, _sender(request) if standalone else None, context.monotonic()
            )
        return None

    def on_start(self, run: Run) -> Sequence[Finding]:
        settings = self.settings
        self._reader.read_ahead(run, settings.state_files, find=settings.find_state)
        return ()

    def on_summary(self, run: Run, context: RunContext) -> Sequence[Finding]:
        remembered = context.shared_memory.items()
        applications = [value for _, value in remembered if isinstance(value, _Application)]
        tallies = {application.id: application.tally for application in applications}
        left_off = {application.id: application.history.left_off for application in applications}
        return list(wording.summary(tallies, left_off, context.observing, run.tools))

    async def _check_disabling(
        self, request: Request, write: _Write, context: Context
    ) -> Refuse | None:
        disabled = [
            Entry(name, key)
            for name, values in contents_of(request.json).items()
            for key, value in values.items()
            if not is_enabled(value) and write.read.get(name, {}).get(key, True)
        ]
        if not disabled or "refuse" not in (self.settings.unexplained, self.settings.without_state):
            return None
        held = [Entry(name, key) for name, keys in write.read.items() for key in keys]
        known = await self._knowledge(write.application, request, context)
        is_refreshed = refreshes.refreshed(write.application.id, context) is not None
        at_stake = list(dict.fromkeys(disabled + held))
        return early_refusal(disabled, at_stake, known, self.settings, is_refreshed=is_refreshed)

    async def _knowledge(
        self, application: _Application, request: Request, context: Context
    ) -> Knowledge:
        sources = await self._sources(context)
        states = await self._reader.read(sources, context)
        backups = await self._reader.read(await asyncio.to_thread(stacks.backups, sources), context)
        plans = [s.before_refresh for s in states.values() if isinstance(s, Ownership)]
        earlier = listed_inline(application.id, [*backups.values(), *filter(None, plans)])
        if earlier is None:
            earlier = application.history.listing(context.monotonic())
        return knowledge_of(
            application.id,
            states,
            earlier,
            application.history,
            context.monotonic(),
            found=[source for source in sources if isinstance(source, Stack)],
            from_provider=_is_from_provider(request),
            refreshed=refreshes.refreshed(application.id, context),
        )

    async def _sources(self, context: Context) -> list[stacks.Source]:
        settings, environment = self.settings, context.run.command_environment or os.environ
        found = await stacks.found_sources(context) if settings.find_state else []
        named = stacks.named_sources(settings.state_files, settings.state_commands, environment)
        return found + named

    def _application(self, object_id: str, context: Context) -> _Application:
        memory = context.shared_memory
        application: _Application = memory.get(object_id) or _Application(object_id)
        memory.set(object_id, application, LIFETIME)
        return application

    async def _note_read(self, request: Request, response: Response, context: Context) -> None:
        path = request.graph
        if path and path.key and path.rest == ("owners",):
            refreshes.note_owners_listed(path.key, context)
        object_id = response.text("/id").lower() if path and path.key and not path.rest else ""
        if not object_id:
            return
        history, now = self._application(object_id, context).history, context.monotonic()
        contents, is_provider = contents_of(response.json), _is_from_provider(request)
        history.client_read(contents, now)
        refreshes.note_read(object_id, contents, context, is_provider=is_provider)
        note_app_id(response, context)
        # This read may be a refresh. Only those who chose to act on what no state explains pay for
        # a look at the state before the refresh can reach it.
        acts = self.settings.unexplained in ("keep", "refuse")
        if acts and is_provider and not history.has_listing(now):
            history.state_listed(None, now)
            states = await self._reader.read(await self._sources(context), context)
            history.state_listed(listed_inline(object_id, states.values()), now)


def _is_patch(request: Request) -> bool:
    """Whether it is a PATCH of an application itself."""
    path = request.graph
    return request.method == "PATCH" and bool(path and path.key and not path.rest)


def _is_too_large(request: Request) -> bool:
    return request.content.count(b",") > _MOST_VALUES or request.too_large


def _is_from_provider(request: Request) -> bool:
    """Pulumi's azuread package is built from the same provider."""
    return "terraform-provider-azuread" in request.headers.get("User-Agent")


def _sender(request: Request) -> Hashable:
    """In azuread 2 only the API version tells an application's calls from a standalone role's."""
    return request.caller.key, request.api_version


def _let_through(request: Request, write: _Write, context: Context) -> Refuse | None:
    """A partial PATCH passes, unless its wait has turned a conflict into a loss."""
    asked = contents_of(request.json)
    conflict = context.conflict(request) if asked else None
    if undone := conflict and _undone(asked, conflict):
        return Refuse(
            "Another write changed the application while this one waited, and this one would undo "
            f"its change to {wording.names(undone)}. Run the command again.",
            details={"conflict": list(map(wording.fields_of, undone))},
        )
    if asked:
        write.application.history.sending(asked)
    return None


def _undone(asked: Contents, conflict: Conflict) -> list[Entry]:
    """Names what the other write added or removed, and this one would put back as it was."""
    written, before = contents_of(conflict.written or {}), contents_of(conflict.before or {})
    return [
        Entry(name, key)
        for name in sorted(asked.keys() & written.keys())
        for key in sorted(asked[name].keys() ^ written[name].keys())
        if name not in before or (key in before[name]) == (key in asked[name])
    ]


def _unidentified(request: Request, error: LookupFailedError | None) -> Decision | None:
    """States know an application by its object ID, so without it anything could be at stake."""
    missing = error and error.response and error.response.status == 404
    if missing and "create-if-missing" in request.headers.get("Prefer").lower():
        return None
    return Refuse(f"The application's object ID could not be looked up. {error or ''}".strip())
