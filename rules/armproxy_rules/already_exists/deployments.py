"""A deployment that failed only on resources that are in place is sent once more without them.

The proxy never sees the PUTs inside it. So each failed step is put to the same five clauses, with
the body that the template gave it, and any doubt leaves the client with the first failure.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from armproxy import (
    Context,
    LookupFailedError,
    Redeploy,
    Request,
    ResourceId,
    Response,
    effects,
    keeps_state,
    text_at,
    thaw,
    value_at,
)
from armproxy_rules.already_exists import clauses
from armproxy_rules.already_exists.bodies import put_of
from armproxy_rules.already_exists.notes import differs_in, says_it_exists
from armproxy_rules.already_exists.operations import Step, steps_of
from armproxy_rules.already_exists.readers import is_needed
from armproxy_rules.role_assignments import ASSIGNMENTS, twin_named_in
from armproxy_rules.tables import guid, messages_of, names
from armproxy_rules.templates import skips
from armproxy_rules.templates.modules import (
    DEPLOYMENTS,
    UntouchableError,
    check_skippable,
    list_at,
    modules_in,
    template_in,
    with_template,
)
from armproxy_rules.templates.placement import Placed, placed_in
from armproxy_rules.templates.values import HiddenError
from armproxy_rules.templates.what_if import ask_what_if, skips_a_module

WHAT_IF_SECONDS = 60
_LIMITS_OF_A_GRANT = "condition delegatedmanagedidentityresourceid"


class NotInPlaceError(Exception):
    """A failure is a real one, and Azure's error says all that there is to say."""


class SecondAttempt:
    def __init__(self, deployment: Request, context: Context) -> None:
        assert deployment.resource
        self._put, self._id, self._context = deployment, deployment.resource, context
        self._template = thaw(template_in(deployment))
        self._placed: list[Placed] = []
        self._preview: Response | None = None
        self._skipped: dict[Placed, set[str]] = {}
        self._steps: list[Step] = []
        self.says_it_exists = False
        """Whether every refusal did, so that the user is owed the reason for giving up."""

    async def decide(self) -> Redeploy:
        """Raises NotInPlaceError, UntouchableError and LookupFailedError."""
        self._steps = await steps_of(self._id, self._context)
        refused = [(step.id, step.refusal) for step in self._steps if step.refusal]
        for resource, refusal in refused:
            if not await clauses.may_mean_done(_bare_put(resource), refusal, self._context):
                raise NotInPlaceError
        self.says_it_exists = all(says_it_exists(refusal) for _, refusal in refused)
        self._survey()
        for resource, refusal in refused:
            await self._skip(resource, is_twin=await self._check(resource, refusal))
        await self._skip_what_was_just_made()
        skips.skip((one.source, one.evaluations, found) for one, found in self._skipped.items())
        in_place = [resource for resource, _ in refused]
        return Redeploy(
            with_template(self._put, self._template),
            "The deployment is sent once more, without what is already in place: "
            f"{names(map(_short, in_place))}.",
            details={"in_place": [resource.path for resource in in_place]},
        )

    def _survey(self) -> None:
        check_skippable(self._put, self._template)
        self._placed = placed_in(self._template, self._put)
        if not self._placed or any(one.type.lower() == DEPLOYMENTS for one in self._placed):
            raise UntouchableError("a part of its template is not written inline")
        if any(effects.runs_again(one.type) or "[" in one.type for one in self._placed):
            raise UntouchableError("it has a script or a job, which would run twice")

    async def _check(self, resource: ResourceId, refusal: Response) -> bool:
        """Whether it is in place under another name. Nothing ties a hidden name to one entry."""
        is_twin = False
        for placed in self._entries_for(resource):
            put = await self._put_of(placed, resource, refusal)
            if clauses.has_condition(put):
                raise NotInPlaceError
            if not (found := await clauses.compare(put, refusal, self._context)):
                raise NotInPlaceError
            if found.differing:
                raise UntouchableError(f"{_short(resource)} exists. {differs_in(found.differing)}")
            is_twin = found.is_twin
        if is_twin and keeps_state(self._put):
            raise UntouchableError("a tool with a state must import a role assignment")
        return is_twin

    def _entries_for(self, resource: ResourceId) -> list[Placed]:
        of_type = [one for one in self._placed if one.type.lower() == resource.type.lower()]
        entries = [one for one in of_type if one.id is None or one.id.key == resource.key]
        # ARM allows a resource only once in a template, and a second module is unlikely to differ.
        named = [one for one in entries if one.id]
        if not entries:
            raise UntouchableError(f"its template does not show {_short(resource)}")
        return named or entries

    async def _put_of(self, placed: Placed, resource: ResourceId, refusal: Response) -> Request:
        is_grant = resource.type.lower() == ASSIGNMENTS.lower()
        only = _LIMITS_OF_A_GRANT if is_grant and twin_named_in(messages_of(refusal)) else ""
        with suppress(HiddenError):
            return put_of(placed, resource, None, only)
        changes = (one for one in await self._changes() if _key_of(one) == resource.key)
        try:
            return put_of(placed, resource, value_at(next(changes, None), "/after"), only)
        except HiddenError:
            hidden = f"only the deployment itself knows a value of {_short(resource)}"
            raise UntouchableError(hidden) from None

    async def _skip(self, resource: ResourceId, *, is_twin: bool = False) -> None:
        """For all of its entries or none. Raises UntouchableError."""
        entries, modules = self._entries_for(resource), modules_in(self._template)
        for placed in entries:
            skips.check_editable(placed.source, placed.evaluations)
            if is_needed(placed, resource, modules, is_twin=is_twin):
                raise UntouchableError(f"the template needs a value of {_short(resource)}")
            is_unique = placed.id or (guid(resource.name or "") and not _is_nested(placed))
            if not (is_unique or await self._has_no_namesake(resource)):
                raise UntouchableError(f"another resource may be named like {_short(resource)}")
        for placed in entries:
            name = resource.names[-1] if _is_nested(placed) else "/".join(resource.names)
            self._skipped.setdefault(placed, set()).add(name.lower())

    async def _skip_what_was_just_made(self) -> None:
        """The first attempt can have made a child that refuses a second PUT, like a job schedule.

        A tool with a state deletes what a deployment lists, so there the list must stay whole.
        """
        for step in () if keeps_state(self._put) else self._steps:
            with suppress(UntouchableError, LookupFailedError):
                entries = self._entries_for(step.id)
                is_child = not any(value_at(one.source, "/location") for one in entries)
                if step.refusal is None and is_child and len(step.id.types) > 1:
                    await self._skip(step.id)

    async def _has_no_namesake(self, resource: ResourceId) -> bool:
        """The skip goes by name, so it must hit nothing that has yet to be deployed."""
        ran = {step.id.key for step in self._steps}
        changes = await self._changes()
        is_unsure = any(text_at(one, "/changeType").lower() == "unsupported" for one in changes)
        if is_unsure or self._preview is None or skips_a_module(self._preview):
            return False
        ending = "/".join(resource.key.split("/")[-2:])
        planned = (one for one in changes if text_at(one, "/changeType").lower() != "ignore")
        return all(key in ran for key in map(_key_of, planned) if key.endswith(f"/{ending}"))

    async def _changes(self) -> list[Mapping[str, Any]]:
        if self._preview is None:
            self._context.progress("Asking whatIf what the failed deployment asked for.")
            self._preview = Response(500)  # One try serves every resource.
            self._preview = await ask_what_if(self._put, self._context, WHAT_IF_SECONDS)
        if self._preview.status != 200 or self._preview.get("/error"):
            raise UntouchableError("whatIf failed")
        places = ("/properties/changes", "/properties/potentialChanges")
        return [one for at in places for one in list_at(self._preview.json, at)]


def _bare_put(resource: ResourceId) -> Request:
    return Request("PUT", f"{resource.path}?api-version={effects.newest_version(resource.type)}")


def _key_of(change: Any) -> str:
    return text_at(change, "/resourceId").lower()


def _is_nested(placed: Placed) -> bool:
    return "." not in text_at(placed.source, "/type")


def _short(resource: ResourceId) -> str:
    return "/".join(resource.segments[-2:])
