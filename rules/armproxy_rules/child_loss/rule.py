"""Many services take a key that a PUT leaves out for the wish to remove what it holds.

So the rule reads the target, and asks for each such key whether the sender ever managed it. If not,
it sends the stored value too. It never edits what the sender did write: an empty value or a shorter
list is a removal, and is only named. `deployments.py` does the same inside a template.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from armproxy import (
    Context,
    Decision,
    Decisions,
    Finding,
    LookupFailedError,
    Match,
    Refuse,
    Request,
    Response,
    Retry,
    Rewrite,
    Rule,
    Run,
    effects,
    stacks,
    value_at,
)
from armproxy_rules.child_loss.declared import States, intent_by, path_of
from armproxy_rules.child_loss.deployments import Deployment
from armproxy_rules.child_loss.reads import Reads, etag_of
from armproxy_rules.child_loss.senders import Intent, intent_of, list_that_only_adds
from armproxy_rules.child_loss.verdicts import (
    CODE,
    Settings,
    Verdict,
    access_refusal,
    how_to_remove,
    judge,
    removal_note,
)
from armproxy_rules.guards.lookups import OvertakenError, for_now, steady_read, unless_overtaken
from armproxy_rules.tables import AFTER_EDITS, names
from armproxy_rules.templates.exports import EXPORTS, is_export, without_edits
from armproxy_rules.templates.modules import DEPLOYMENTS, STACKS


class ChildLoss(Rule):
    """A PUT wipes the tags, routes, rules, subnets or links that it leaves out, with no error.

    Where the sender never managed such a key, the rule sends the stored value with the PUT, also
    inside a template. A deliberate removal goes through, and is named. With `keep = false` it only
    names, and with `refuse = true` it stops any PUT that would delete a child or a link.
    """

    id = "child-loss"
    settings_type = Settings
    settings: Settings
    match = (Match(methods={"PUT"}), EXPORTS)
    # After the other edits, so that it sees what will be sent.
    priority = AFTER_EDITS - 10
    protective = True
    time_limit = stacks.READ_SECONDS + 30

    def __init__(self, settings: Settings | None = None) -> None:
        super().__init__(settings)
        self.protective = self.settings.keep or self.settings.refuse
        self._states = States()

    def on_start(self, run: Run) -> Sequence[Finding]:
        # Only Windows locks a reader out of a state during the apply.
        if os.name == "nt" and self.settings.keep:
            self._states.reader.read_ahead(run)
        return ()

    async def on_request(self, request: Request, context: Context) -> Decisions:
        context.scratch.pop("own etag", None)
        if not (request.resource and request.resource.name and effects.can_remove(request)):
            return None
        reads = Reads(context)
        try:
            if request.type in (DEPLOYMENTS, STACKS):
                decisions = await Deployment(request, reads, context, self.settings).decide()
            else:
                decisions = await self._decide(request, reads, context)
        except LookupFailedError as error:
            reason = f"What this PUT would wipe could not be read. {error}"
            return for_now(error, CODE) or self._refusal(reason)
        return [*reads.notes, *decisions]

    async def on_response(
        self, request: Request, response: Response, context: Context
    ) -> Decisions:
        if is_export(request):
            return await without_edits(response)
        if response.status == 412 and context.scratch.get("own etag"):
            return Retry("The resource changed after the read from which values were kept.")
        return None

    async def _decide(self, put: Request, reads: Reads, context: Context) -> list[Decision]:
        if self.settings.refuse and effects.can_drop_children(put):
            with unless_overtaken(put, context):
                stored = await steady_read(put, context)
            if lost := effects.dropped_children(put, stored or {}):
                lift = "Put them in the request, or set refuse = false under [rules.child-loss]."
                reason = f"This PUT would delete what it leaves out: {names(lost)}. {lift}"
                return [self._refusal(reason)]
        if not isinstance(put.document, Mapping):
            return []  # Azure refuses it.
        intent = intent_of(put)
        could_wipe = effects.could_wipe(put) or bool(list_that_only_adds(put))
        if self.settings.keep and could_wipe and intent is not Intent.REMOVAL:
            return await self._keep(put, intent, reads, context)
        # A note on an earlier try has said it all.
        return [*await _name(put, intent, reads, context)] if context.attempt == 1 else []

    async def _keep(
        self, put: Request, intent: Intent, reads: Reads, context: Context
    ) -> list[Decision]:
        was_racing, earlier = context.is_racing(), context.conflict(put)
        read = await reads.needed(put.target)
        stored = read.json if read else None
        added_to = list_that_only_adds(put)
        verdict = await self._judge(put, stored, intent, context)
        if added_to:
            _keep_other_entries(verdict, put, stored, added_to)
        if verdict.refused:
            return [access_refusal(verdict.refused, names(verdict.refused))]
        notes = removal_note([*verdict.removed, *await reads.dropped_settings(put)]) if read else []
        sent = put
        for at, value in verdict.values.items():
            sent = sent.with_value(at, value)
        is_overtaken = context.conflict(sent) not in (None, earlier)
        if not (read and verdict.kept):
            # The other write may have added something to keep.
            if is_overtaken:
                raise OvertakenError
            return [*notes]
        # A kept value must not undo a change since the read. Azure checks that, if it can.
        if etag := not effects.has_etag(put) and etag_of(read):
            sent, context.scratch["own etag"] = sent.with_header("If-Match", etag), True
        if (was_racing or is_overtaken) and not effects.has_etag(sent):
            raise OvertakenError
        reason = f"Kept what this PUT leaves out: {names(verdict.kept)}."
        reason += f" {how_to_remove(verdict.doubted)}" if verdict.doubted else ""
        return [*notes, Rewrite(sent, reason, details={"kept": list(map(str, verdict.kept))})]

    async def _judge(self, put: Request, stored: Any, intent: Intent, context: Context) -> Verdict:
        removals = _sure_removals(put, stored)
        intent_for: Callable[[effects.Removal], Intent] = lambda _: intent  # noqa: E731
        if intent is Intent.IN_STATE and any(one.omission for one in removals):
            declared = await self._states.declared_by(put.key, context)

            def intent_for(removal: effects.Removal) -> Intent:
                if declared is None or removal.omission is None:
                    return Intent.UNKNOWN
                return intent_by(declared, path_of(removal.omission.path))

        return judge(removals, intent_for)

    def _refusal(self, reason: str) -> Refuse:
        return Refuse(reason, code=CODE, is_forbidden=self.settings.refuse)


async def _name(put: Request, intent: Intent, reads: Reads, context: Context) -> Sequence[Decision]:
    """A sender that means its removals has most often just read the target itself."""
    is_meant, last_read = intent is Intent.REMOVAL, context.last_read
    # A large body is not remembered.
    is_remembered = last_read and (last_read.body or not last_read.ok)
    if is_meant and last_read and is_remembered:
        stored = last_read.json
    elif effects.sends_children(put) if is_meant else _could_remove(put):
        stored = await reads.spared(put.target)
    else:
        stored = None
    removed = [one for one in _sure_removals(put, stored) if not (is_meant and _is_tag(one))]
    return removal_note([*removed, *([] if is_meant else await reads.dropped_settings(put))])


def _could_remove(put: Request) -> bool:
    return effects.could_wipe(put) or effects.sends_list(put)


def _is_tag(removal: effects.Removal) -> bool:
    return removal.path[0].lower() == "tags"


def _sure_removals(put: Request, stored: Any) -> list[effects.Removal]:
    return [one for one in effects.removed_entries(put, stored) if one.is_sure] if stored else []


def _keep_other_entries(verdict: Verdict, put: Request, stored: Any, at: str) -> None:
    """The children that a list of one new entry would delete."""
    others = [one for one in verdict.removed if one.is_child and len(one.child) == 2]
    wanted = {one.child[1] for one in others}
    entries = (one for one in value_at(stored, at, ()) if value_at(one, "/name") in wanted)
    if others:
        # First, since the other kept values go into the entry that was sent.
        verdict.values = {at: [*put.get(at), *entries], **verdict.values}
    verdict.kept += others
    verdict.removed = [one for one in verdict.removed if one not in others]
