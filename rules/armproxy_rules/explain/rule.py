"""Adds the cause and the fix to errors that no rule can safely repair.

These errors have no safe repair, so the rule changes no request and no status. Its note goes into
the message, which is the one place that every client shows.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from armproxy import (
    AzureError,
    Context,
    Decisions,
    Finding,
    Match,
    Note,
    Operation,
    Request,
    Response,
    Rule,
    Run,
    Service,
)
from armproxy_rules.explain import (
    causes,
    deployments,
    graph_permissions,
    modules,
    pim_policies,
    policies,
    scopes,
    soft_deletion,
)
from armproxy_rules.tables import Symptom

# azurerm finds its schedule by comparing scopes as text, so a slash that Azure ignores breaks it.
_SCHEDULES = "Microsoft.Authorization/role*Schedule*"
_DENIED = "authorization_requestdenied"
_MAX_EXPLAINED = 5
_MAX_FINDINGS = 20


@dataclass(frozen=True, kw_only=True)
class Advice(Symptom):
    types: tuple[str, ...] = ("*",)
    advice: str


_ADVICE = (
    Advice(
        codes=("RoleAssignmentUpdateNotPermitted",),
        advice="An assignment of this name exists for another principal, role or scope, and those "
        "cannot change. Put the principal ID into the hash that makes the name, or remove the old "
        "assignment if its principal is gone.",
    ),
)


@dataclass(frozen=True)
class Settings:
    errors: tuple[Advice, ...] = ()


class Explain(Rule):
    """Some errors hide their cause, and have no repair that is safe.

    The rule adds the cause and the fix to Azure's error: the innermost error of a deployment and
    the modules that lead to it, the import ID of a role assignment that exists under another name,
    the provider to register, the lock in the way, the field that a policy denied, the role that may
    assign roles, the permission that Graph wants, what a PIM policy asks for, the commands for a
    soft-deleted name, whether an API version or a region is at fault, and the corrected form of a
    malformed scope. It changes nothing else.
    """

    id = "explain"
    settings_type = Settings

    def __init__(self, settings: Settings | None = None) -> None:
        super().__init__(settings)
        self._advice: tuple[Advice, ...] = (*self.settings.errors, *_ADVICE)
        self._malformed: dict[str, None] = {}
        self.match = [
            Match(failed=True, polls=True, request_body=False),
            Match(
                service=Service.GRAPH, error_codes={_DENIED, pim_policies.CODE}, request_body=False
            ),
            Match(types={_SCHEDULES}, statuses={200, 201}, request_body=False),
            *(
                row.matching(error_codes=row.codes, polls=True, request_body=False)
                for row in self._advice
                if row.service != "arm"
            ),
        ]

    async def on_response(
        self, request: Request, response: Response, context: Context
    ) -> Decisions:
        call = context.operation.request if context.operation else context.original
        notes = self._on_scope(call, response) if call.service == "arm" else []
        error = response.error
        if error is None:
            return notes
        inner = deployments.innermost(error) if call.type in deployments.TYPES else []
        if inner:
            notes.append(deployments.note_on(inner))
        errors = [*inner, *error.walk()]
        if any(one.code.lower() == policies.CODE for one in errors):
            notes += policies.notes_on(response)
        held = (soft_deletion.note_on(call, one) for one in inner or error.walk())
        notes += list({note.quote: note for note in held if note}.values())[:_MAX_EXPLAINED]
        said = await _explanations(call, errors, context)
        said += [row.advice for row in self._advice if row.covers(call) and row.shows_in(response)]
        return [*notes, *map(Note, dict.fromkeys(said))]

    async def on_operation_end(self, operation: Operation, context: Context) -> Decisions:
        deployment, is_put = operation.request.resource, operation.request.method == "PUT"
        if not (deployment and is_put and operation.request.type == modules.DEPLOYMENTS):
            return None
        if operation.outcome == "failed" and operation.error:
            return await modules.note_on(deployment, operation.error, context)
        return None

    def on_summary(self, run: Run) -> Sequence[Finding]:
        return [Finding(text) for text in self._malformed]

    def _on_scope(self, call: Request, response: Response) -> list[Note]:
        found = scopes.check(call)
        if found is None or (found.tolerated and not _slash_matters(call, response)):
            return []
        if len(self._malformed) < _MAX_FINDINGS:
            self._malformed[found.advice] = None
        return [Note(found.advice)]


async def _explanations(call: Request, errors: list[AzureError], context: Context) -> list[str]:
    said = []
    known = [error for error in dict.fromkeys(errors) if error.code.lower() in causes.BY_CODE]
    # An error and its detail often have the same code, and the outer one says more.
    whole = [error for error in known if not any(error in other.details for other in known)]
    for error in whole[:_MAX_EXPLAINED]:
        if text := await causes.BY_CODE[error.code.lower()](call, error, context):
            said.append(text)
    said += filter(None, map(causes.missing_role, errors))
    said += filter(None, map(pim_policies.advice_on, errors))
    # Graph gives the same code for an application that it cannot find.
    if any(e.code.lower() == _DENIED and "backing application" not in e.message for e in errors):
        said += filter(None, [graph_permissions.advice_on(call)] if call.graph else ())
    if call.resource and any(scopes.FILE_PATH.search(error.message) for error in errors):
        said.append(f"Git Bash turned a resource ID into a file path. {scopes.GIT_BASH_FIX}")
    return said


def _slash_matters(call: Request, response: Response) -> bool:
    if response.error is None:
        return True
    # An error with a code comes from a service that understood the path.
    return response.error.code.lower() in ("", "invalidscope", "missingsubscription")
