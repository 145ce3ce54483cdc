"""Rule `pim-advice`.

A repair would grant the access and still leave the provider waiting, so the rule only tells.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from armproxy import (
    Context,
    Decisions,
    Finding,
    LookupFailedError,
    Match,
    Memory,
    Note,
    Request,
    Response,
    Rule,
    Run,
    text_at,
)
from armproxy_rules.pim.access import KINDS, Access, role_id_at
from armproxy_rules.pim.documents import (
    ASSIGN,
    GRANTED,
    REMOVE,
    PastRequest,
    access_in,
    is_name_taken,
    request_type,
)
from armproxy_rules.pim.import_ids import import_instructions, is_in_state, pulumi_import
from armproxy_rules.pim.lookups import listing_url
from armproxy_rules.tables import guid, read_if_there

_DAY = 24 * 3600
_MAX_ADVICE = 50
_STATELESS_TOOLS = ("az", "azd", "bicep")
_LONGEST_ROLE_NAME = 512


@dataclass(frozen=True)
class _Grant:
    access: Access
    is_confirmed: bool


class PimAdvice(Rule):
    """Explains the PIM (Privileged Identity Management) mistakes that have no safe repair.

    It gives the ID for a role's name, warns when azurerm will time out over the spelling of a role
    ID, and lists how to import what a failed command granted. It changes no request.
    """

    id = "pim-advice"
    # Before an answer from pim-duplicate, or a refusal from principal-lag, ends the stage.
    priority = 30
    match = Match(methods={"PUT"}, types=KINDS.keys())

    def __init__(self, settings: None = None) -> None:
        super().__init__(settings)
        self._grants = Memory(time.monotonic)
        self._advice = Memory(time.monotonic, _MAX_ADVICE)

    async def on_request(self, request: Request, context: Context) -> Decisions:
        access = access_in(request)
        is_assign = request_type(request.get("/properties")) == ASSIGN
        if access and access.is_exact and is_assign and not self._grants.get(request.key):
            # Noted before it is sent, since the reply may never come.
            self._grants.set(request.key, _Grant(access, is_confirmed=False), _DAY)
            context.scratch["first"] = True
        return None

    async def on_response(
        self, request: Request, response: Response, context: Context
    ) -> Decisions:
        access = access_in(request)
        if access is None or response.status >= 500:
            return None
        if response.ok:
            return self._accepted(request, access, response)
        if context.scratch.pop("first", False):
            self._grants.pop(request.key)
        elif self._grants.get(request.key) and is_name_taken(request, response):
            return await self._confirm(request, access, context)
        if not access.role and response.status in (400, 404):
            return self._say(await _id_for_name(request, access, context))
        return None

    def on_summary(self, run: Run) -> Sequence[Finding]:
        findings = [Finding(text) for text, _ in self._advice.items()]
        if run.is_simulated:
            return findings
        if run.command and Path(run.command[0]).stem.lower() in _STATELESS_TOOLS:
            return findings
        grants: list[_Grant] = [
            grant for _, grant in self._grants.items() if not is_in_state(grant.access, run)
        ]
        is_pulumi = "pulumi" in run.tools and len(run.tools) == 1
        state = "the stack" if is_pulumi else "Terraform's state"
        advice = f"Import what {state} lacks"
        if run.in_state is not None:
            advice = f"{state[0].upper()}{state[1:]} lacks it. Import it"
        spell = pulumi_import if is_pulumi else import_instructions
        for is_confirmed, verb in ((True, "was"), (False, "may have been")):
            accesses = dict.fromkeys(g.access for g in grants if g.is_confirmed is is_confirmed)
            if run.exit_code and accesses:
                prefix = "granted" if is_confirmed else "unconfirmed"
                lines = [
                    f"The command failed, but this access {verb} granted. {advice}, with your own "
                    f"{'name' if is_pulumi else 'address'} in place of the one shown:",
                    *(spell(a, f"{prefix}_{n}") for n, a in enumerate(accesses, 1)),
                ]
                findings.append(Finding("\n".join(lines)))
        return findings

    async def _confirm(self, request: Request, access: Access, context: Context) -> Note | None:
        """An earlier try of this request got no answer, and it turns out that Azure took it."""
        stored = await read_if_there(request.target, context)
        if stored and PastRequest.of(access.kind, stored.json).access == access:
            return self._accepted(request, access, stored)
        return None

    def _accepted(self, request: Request, access: Access, reply: Response) -> Note | None:
        asked = request_type(request.get("/properties"))
        if asked == REMOVE:
            for key, grant in self._grants.items():
                if grant.access == access:
                    self._grants.pop(key)
        if asked != ASSIGN or not access.is_exact:
            return None
        self._grants.set(
            request.key, _Grant(access, reply.text("/properties/status").lower() in GRANTED), _DAY
        )
        sent, spelled = (m.text("/properties/roleDefinitionId") for m in (request, reply))
        if not spelled or sent.lower() == spelled.lower():
            return None
        warning = (
            f"Azure accepted the {access}, but spells the role's ID differently from the request. "
            "The provider looks for its own spelling, so it will time out although the access "
            "exists. Set the role definition's ID to"
        )
        expected = role_id_at(access.scope, access.role)
        # Only an ID that is built from checked parts is safe to log as it is.
        if spelled.lower() == expected.lower():
            return self._say(f"{warning} {expected}")
        return self._say(f"{warning} the spelling in Azure's reply.", quote=spelled)

    def _say(self, text: str, quote: str = "") -> Note | None:
        if not text:
            return None
        self._advice.set(text, None, _DAY)
        return Note(text, quote=quote)


async def _id_for_name(request: Request, access: Access, context: Context) -> str:
    written = request.text("/properties/roleDefinitionId")
    # A role's name can have a slash of its own.
    at = written.lower().rfind("/roledefinitions/")
    name = (written if at < 0 else written[at + len("/roledefinitions/") :]).strip()
    if not (name and name.isprintable() and len(name) <= _LONGEST_ROLE_NAME):
        return ""
    quoted = name.replace("'", "''")
    url = listing_url(access.scope, "roleDefinitions", f"roleName eq '{quoted}'", "2022-04-01")
    try:
        roles = await context.get_all(url)
    except LookupFailedError:
        roles = []
    ids = [
        role_id_at(access.scope, role_guid)
        for role in roles
        if text_at(role, "/properties/roleName").lower() == name.lower()
        and (role_guid := guid(text_at(role, "/name")))
    ]
    if ids:
        return f"roleDefinitionId holds a role's name, and PIM needs its ID. Use {' or '.join(ids)}"
    example = role_id_at(access.scope, "GUID")
    return f"roleDefinitionId is neither an ID nor the name of a role found here. Use {example}"
