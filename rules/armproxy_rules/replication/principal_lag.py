"""Rule `principal-lag`.

The same error means a principal that is too new and an ID that is wrong. The rule waits only for
one that it saw being made, and otherwise says so at once.
"""

from dataclasses import dataclass

from armproxy import Context, Decisions, Match, Note, Refuse, Request, Response, Retry, Service
from armproxy_rules.replication import graph_objects, principals
from armproxy_rules.replication.principals import IDENTITIES
from armproxy_rules.replication.recent import Creation, RecentCreations, newest_of_all
from armproxy_rules.replication.removals import DELETIONS
from armproxy_rules.replication.watcher import (
    FAILED_WRITES,
    WRITES,
    Watcher,
    failed_write,
    second_run,
)
from armproxy_rules.tables import Symptom, check_pointers, check_seconds, guid_at

_PRINCIPALS = ("serviceprincipals", "groups", "users")
_CLIENTS = (IDENTITIES, "applications", "serviceprincipals")
_TEMPLATES = "microsoft.resources/"
"""A template can mention an identity, but has none."""
_STOP_CODE = "ArmproxyUnknownPrincipal"


@dataclass(frozen=True, kw_only=True)
class Grant(Symptom):
    """A write that gives a principal access, and the errors which say that it is unknown."""

    principal: str = "/properties/principalId"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_pointers("principal", [self.principal])


_GRANTS = (
    Grant(types=("Microsoft.Authorization/roleAssignments",), codes=("PrincipalNotFound",)),
    Grant(
        types=("Microsoft.Authorization/role*ScheduleRequests",),
        codes=("PrincipalNotFound", "SubjectNotFound"),
    ),
)


@dataclass(frozen=True)
class Settings:
    window: float = 600.0
    """Seconds for which a principal counts as new."""
    budget: float = 240.0
    """Seconds for which one write may wait."""
    fail_fast: bool = False
    """Change the error's code for a principal that is not new, so that azurerm stops retrying."""
    grants: tuple[Grant, ...] = ()

    def __post_init__(self) -> None:
        check_seconds(window=self.window, budget=self.budget)


class PrincipalLag(Watcher):
    """PrincipalNotFound can mean a principal that is too new, or an ID that is wrong.

    The rule retries a write to any provider whose error says that a principal is missing, when it
    saw that principal created: a managed identity, a service principal, a group or a user. For any
    other ID in a role assignment it says at once that the ID may be wrong, and whether it is a
    client ID.
    """

    id = "principal-lag"
    settings_type = Settings
    priority = 41

    def __init__(self, settings: Settings | None = None) -> None:
        super().__init__(settings)
        self._grants: tuple[Grant, ...] = (*self.settings.grants, *_GRANTS)
        done = {200, 201, 202}
        self.match = [
            DELETIONS,
            FAILED_WRITES,
            Match(methods={"PUT"}, types={IDENTITIES}, statuses=done),
            Match(
                methods={"PUT", "PATCH"},
                body_contains={"SystemAssigned", '"identity"'},
                statuses=done,
                request_body=False,
            ),
            Match(
                service=Service.GRAPH,
                methods=WRITES,
                types={*_PRINCIPALS, "applications", "applicationTemplates"},
                statuses={201},
                request_body=False,
            ),
            Match(service=None, methods={"GET"}, types=_CLIENTS, statuses={200}),
            *(grant.matching(methods=WRITES, error_codes=grant.codes) for grant in self._grants),
        ]

    def remember(
        self, write: Request, creation: Creation, recent: RecentCreations, context: Context
    ) -> None:
        creation.collection = "serviceprincipals"
        if principal := context.scratch.get("principal"):
            recent.add([principal, *context.scratch.get("other names", ())], creation)
        else:
            principals.record_unnamed(write, creation, context)

    async def on_response(
        self, request: Request, response: Response, context: Context
    ) -> Decisions:
        if write := failed_write(request, response, context):
            return await self._judge(write, response, context, accepted=True)
        if response.ok:
            self._learn(request, response, context)
        elif request.method in WRITES:
            return await self._judge(request, response, context, accepted=False)
        return None

    def _learn(self, request: Request, response: Response, context: Context) -> None:
        if request.method == "DELETE":
            self.watch_removal(request, context)
            return
        if request.type in _CLIENTS and (request.graph is None or not request.graph.rest):
            principals.record_client_ids(request, response, context)
        if request.graph:
            graph_objects.record(request, response, self.recent(context))
        elif request.is_write and not (request.type or "").startswith(_TEMPLATES):
            identity = f"identity {request.key}"
            if request.type == IDENTITIES or b"systemassigned" in request.lowered:
                context.scratch["principal"] = principals.principal_in(request.type, response)
                context.scratch["other names"] = principals.names_in_graph(request, response)
                self.watch(request, response, self.recent(context), context, identity)
            elif request.text("/identity/type"):
                self.recent(context).delete(identity)

    async def _judge(
        self, write: Request, response: Response, context: Context, *, accepted: bool
    ) -> Decisions:
        if response.error and "principaltypenotsupported" in response.error.codes:
            return Note(_not_a_principal(guid_at(write.json, "/properties/principalId")))
        recent = self.recent(context)
        grant = next((g for g in self._grants if g.covers(write) and g.shows_in(response)), None)
        if grant:
            blamed = [guid_at(write.json, grant.principal)]
        elif not (blamed := principals.missing_in(write, response, context)):
            return None
        found = {principal: await _new(principal, recent, context) for principal in blamed}
        if creation := newest_of_all(found.values()):
            principal = next(name for name, each in found.items() if each is creation)
            lag = (
                f"The principal {principal} is new ({recent.age(creation):.0f} s old), and may not "
                "have replicated yet."
            )
            budget = recent.budget_for(creation, self.settings.budget)
            return second_run(lag) if accepted else Retry(lag, budget=budget)
        principal = next(name for name, each in found.items() if each is None)
        owner = principals.principal_of_client(principal, context) if principal else None
        if grant is None:
            # Some providers do take a client ID, so this is no more than a hint.
            hint = f"{principal} is a client ID. If this field takes an object ID, use {owner}."
            return Note(hint) if owner else None
        advice = _advice(principal, owner, recent.known(principal))
        if self.settings.fail_fast and not accepted:
            # azurerm retries for as long as the error's text has Azure's code anywhere in it.
            return Refuse(f"Azure does not know the principal. {advice}", code=_STOP_CODE)
        return Note(advice)


async def _new(principal: str, recent: RecentCreations, context: Context) -> Creation | None:
    if principal and principals.principal_of_client(principal, context) is None:
        await principals.name_the_unnamed(principal, recent, context)
    creation = recent.new(principal)
    fits = creation and creation.collection in _PRINCIPALS and recent.in_window(creation)
    return creation if fits else None


def _not_a_principal(principal: str) -> str:
    return (
        f"The ID is wrong: {principal or 'the principal ID'} is the object ID of an application. "
        "Use the object ID of its service principal, which az ad sp show --id APP_ID prints."
    )


def _advice(principal: str, owner: str | None, creation: Creation | None) -> str:
    if not principal:
        return "The principal ID is wrong: it must be an object ID, which is a GUID."
    if owner is not None:
        fix = owner or "the object ID of its service principal"
        return f"The ID is wrong: {principal} is a client ID, not an object ID. Use {fix}."
    if creation and creation.collection == "applications":
        return _not_a_principal(principal)
    return (
        f"The ID may be wrong: {principal} is no principal that this proxy has just seen created, "
        "and no client ID that it has seen. Check that it is an object ID in this tenant. If it "
        "was just created elsewhere, try again in a few minutes."
    )
