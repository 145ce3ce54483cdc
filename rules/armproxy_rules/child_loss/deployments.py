"""The rule inside a template, whose PUTs Azure makes itself and the proxy never sees.

Each resource that the text names is judged as its own PUT would be, and what is kept is written
into the template. Where a loop or an expression hides a resource, the risk is only named.
"""

import asyncio
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from armproxy import (
    Context,
    Decision,
    Note,
    Refuse,
    Request,
    ResourceId,
    Response,
    Rewrite,
    effects,
    text_at,
    thaw,
)
from armproxy_rules.child_loss.bodies import put_of
from armproxy_rules.child_loss.previous import Previous, previous_of
from armproxy_rules.child_loss.reads import Reads
from armproxy_rules.child_loss.senders import Intent
from armproxy_rules.child_loss.verdicts import (
    CODE,
    Settings,
    Verdict,
    access_refusal,
    how_to_remove,
    judge,
    removal_note,
)
from armproxy_rules.tables import names
from armproxy_rules.templates import insertions
from armproxy_rules.templates.modules import (
    DEPLOYMENTS,
    UntouchableError,
    template_in,
    with_template,
)
from armproxy_rules.templates.placement import Placed, placed_in

_SUBJECT = "This deployment"
_PARALLEL_READS = 8
_LARGE = 16 * 2**10

Result = TypeVar("Result")


@dataclass
class _Target:
    placed: Placed
    id: ResourceId
    put: Request
    stored: Response | None = None
    removals: list[effects.Removal] = field(default_factory=list)
    settings: list[str] = field(default_factory=list)
    verdict: Verdict = field(default_factory=Verdict)

    def named(self, things: Any) -> list[str]:
        return [f"{thing} of {'/'.join(self.id.segments[-2:])}" for thing in things]


class Deployment:
    def __init__(self, put: Request, reads: Reads, context: Context, settings: Settings) -> None:
        self._put, self._reads, self._context, self._settings = put, reads, context, settings
        self._template: Any = None
        self._written: Counter[str] = Counter()
        self._hidden: list[str] = []
        self._hidden_tags: list[str] = []

    async def decide(self) -> list[Decision]:
        """Raises LookupFailedError."""
        targets = await self._work(self._survey)
        await self._read_all(targets)
        is_omitted = any(one.omission for target in targets for one in target.removals)
        last = await self._read(self._put.target) if is_omitted or self._hidden_tags else None
        # Nearly every template has some resource with no tags, and a new one has none to lose.
        self._hidden += self._hidden_tags if last else []
        previous = Previous()
        if is_omitted and self._settings.keep:
            previous = await previous_of(self._put, last, self._context)
        for target in targets:
            target.verdict = self._judge(target, previous)
        return await self._work(lambda: self._decisions(targets))

    async def _work(self, step: Callable[[], Result]) -> Result:
        """In a thread for a large template, so that other clients are served meanwhile."""
        return await asyncio.to_thread(step) if len(self._put.content) > _LARGE else step()

    def _survey(self) -> list[_Target]:
        self._template = thaw(template_in(self._put))
        if not isinstance(self._template, Mapping):
            is_linked = self._put.get("/properties/templateLink") is not None
            self._hidden += ["a linked template"] * is_linked
            return []
        targets = []
        for placed in placed_in(self._template, self._put):
            if placed.type.lower() == DEPLOYMENTS:
                self._hidden.append("a module that is linked or computed")
                continue
            put = put_of(placed)
            if placed.id:
                self._written[placed.id.key] += 1
                targets.append(_Target(placed, placed.id, put))
            elif lacking := [at for at in effects.omitted_fields(put) if at != "/tags"]:
                self._hidden += [f"{at.split('/')[-1]} of a {placed.type}" for at in lacking]
            elif effects.could_wipe(put):
                self._hidden_tags.append(f"tags of a {placed.type}")
        return targets

    async def _read_all(self, targets: list[_Target]) -> None:
        slots = asyncio.Semaphore(_PARALLEL_READS)

        async def read(target: _Target) -> None:
            async with slots:
                await self._read_target(target)

        for result in await asyncio.gather(*map(read, targets), return_exceptions=True):
            if result is not None:
                raise result

    async def _read_target(self, target: _Target) -> None:
        put, stored = target.put, None
        if effects.could_wipe(put) and self._settings.keep:
            target.stored = await self._reads.needed(put.target)
            stored = target.stored.json if target.stored else None
        elif effects.could_wipe(put) or effects.sends_list(put):
            stored = await self._reads.spared(put.target)
        if stored:
            found = effects.removed_entries(put_of(target.placed, stored), stored)
            target.removals = [one for one in found if one.is_sure]
        target.settings = await self._reads.dropped_settings(put)

    async def _read(self, url: str) -> Response | None:
        return await self._reads.needed(url) if self._settings.keep else None

    def _judge(self, target: _Target, previous: Previous) -> Verdict:
        def key_of(removal: effects.Removal) -> str:
            return "/".join((target.id.key, *removal.child)).lower()

        def intent_for(removal: effects.Removal) -> Intent:
            if not (self._settings.keep and removal.omission):
                return Intent.REMOVAL
            # A child with an entry of its own is managed by that entry, and not by its parent's.
            if removal.is_child and key_of(removal) in self._written:
                return Intent.ACCIDENT
            if removal.is_child and previous.deployed(key_of(removal)):
                return Intent.REMOVAL
            return previous.intent(target.id, removal.omission.path)

        verdict = judge(target.removals, intent_for)
        for removal in verdict.removed:
            if removal.omission and removal.omission.at in verdict.values and removal.is_child:
                entries = verdict.values[removal.omission.at]
                kept = [one for one in entries if text_at(one, "/name") != removal.child[-1]]
                verdict.values[removal.omission.at] = kept
        # The template writes such a child again at once.
        verdict.removed = [
            one for one in verdict.removed if not (one.is_child and key_of(one) in self._written)
        ]
        return verdict

    def _decisions(self, targets: list[_Target]) -> list[Decision]:
        kept, doubted, removed = [], [], []
        for target in targets:
            verdict = target.verdict
            if verdict.refused and target.placed.is_certain:
                named = names(target.named(verdict.refused))
                return [access_refusal(verdict.refused, named, _SUBJECT)]
            removed += target.named([*verdict.removed, *target.settings])
            self._hidden += target.named(verdict.refused)
            if any(one.omission and one.omission.holds_secret for one in verdict.kept):
                return [_secret_refusal(target)]
            try:
                self._insert(target)
            except UntouchableError:
                self._hidden += target.named(verdict.kept)
            else:
                kept += target.named(verdict.kept)
                doubted += verdict.doubted
        notes = [*removal_note(removed, _SUBJECT), *_risk_note(self._hidden)]
        return [*notes, self._rewrite(kept, doubted)] if kept else [*notes]

    def _insert(self, target: _Target) -> None:
        """All of its values or none. Raises UntouchableError."""
        if not (target.verdict.values and target.stored):
            return
        if self._written[target.id.key] > 1:
            raise UntouchableError("a stored value could undo the template's other write of it")
        # The PUT comes minutes after the read, and only the provider can check the ETag.
        etag = {} if target.placed.source.get("etag") else {"/etag": target.stored.text("/etag")}
        edited = thaw(target.placed.source)
        for at, value in (target.verdict.values | etag).items():
            if value:
                insertions.insert(edited, at, value, target.placed.evaluations)
        # Its own `resources` hold other targets, which must stay the same objects.
        target.placed.source.update((k, v) for k, v in edited.items() if k.lower() != "resources")

    def _rewrite(self, kept: list[str], doubted: list[effects.Removal]) -> Decision:
        try:
            sent = with_template(self._put, self._template)
        except UntouchableError as obstacle:
            reason = f"{_SUBJECT} would wipe {names(kept)}. That cannot be kept, since {obstacle}."
            return Refuse(f"{reason} Put it in the template.", code=CODE)
        reason = f"Kept what this deployment leaves out: {names(kept)}."
        reason += f" {how_to_remove(doubted)}" if doubted else ""
        return Rewrite(sent, reason, details={"kept": kept})


def _secret_refusal(target: _Target) -> Refuse:
    return Refuse(
        f"{_SUBJECT} would wipe {names(target.named(target.verdict.kept))}. Keeping that would put "
        f"a key into the deployment's history, so declare it in the template. "
        f"{how_to_remove(target.verdict.kept)}",
        code=CODE,
    )


def _risk_note(hidden: list[str]) -> list[Note]:
    text = (
        "A loop, an expression or a link hides a part of this template, so nothing is kept there. "
        f"What it leaves out may be wiped: {names(hidden)}."
    )
    return [Note(text)] if hidden else []
