"""Resends the writes that Azure finds busy, one at a time under each parent.

Azure has the first word: a write queues only after a refusal, since most parallel writes do not
collide. Whether it may wait at all is for the engine to say.
"""

import re
from collections.abc import Hashable
from dataclasses import dataclass

from armproxy import Context, Decisions, Match, Note, Queue, Request, Response, Retry, Rule, effects
from armproxy_rules.busy_parent.families import FAMILIES, WRITES, Family, keys_of
from armproxy_rules.busy_parent.refusals import says_busy
from armproxy_rules.tables import check_seconds, is_one_of, messages_of

_BUDGET = 600
"""A Container Apps environment can be busy for six minutes."""
_PYTHON_BUDGET = 240
_PYTHON = re.compile("azurecli|azsdk-python", re.IGNORECASE)
"""These give up on a reply after 300 seconds."""
_QUEUE_SHARE = 0.9
"""A write that gives up on its turn keeps the rest of its budget for resends."""
_CLIENT_RETRY_TIME = 300
"""Seconds after its budget for which the same write counts as the client's own retry."""
_ASKED_WAIT = re.compile(r"retried in (\d{1,5}) seconds")


@dataclass(frozen=True)
class Settings:
    budget: float | None = None
    """Seconds for which one write may wait. By default 600, or 240 for az and the Python SDK."""
    families: tuple[Family, ...] = ()
    """These come before the built-in ones, and replace those of the same name."""
    skip_families: tuple[str, ...] = ()
    """Writes of these families are neither queued nor resent."""
    any_provider: bool = True
    """Resend any write whose error says that another operation is in progress."""

    def __post_init__(self) -> None:
        check_seconds(budget=self.budget or 0)
        names = {family.name.lower() for family in (*self.families, *FAMILIES)}
        for name in self.skip_families:
            if name.lower() not in names:
                valid = ", ".join(sorted(names))
                raise ValueError(f"skip_families: unknown family {name!r}. Valid: {valid}")


class BusyParent(Rule):
    """Parallel writes under one parent, such as the subnets of a network, fail as busy.

    The rule resends a write whose error says that another operation is in progress, on any
    provider. Under the parents that it knows, the refused writes then take turns, each until its
    operation ends. A write that could undo another is neither queued nor resent.
    """

    id = "busy-parent"
    settings_type = Settings
    time_limit = 10

    def __init__(self, settings: Settings | None = None) -> None:
        super().__init__(settings)
        own: tuple[Family, ...] = self.settings.families
        replaced = {family.name.lower() for family in own}
        skipped = {name.lower() for name in self.settings.skip_families}
        listed = (*own, *(family for family in FAMILIES if family.name not in replaced))
        self._families = [family for family in listed if family.name.lower() not in skipped]
        self.match: list[Match] = [
            match
            for family in self._families
            for match in (
                family.matching(methods=family.methods),
                family.matching(methods=family.methods, error_codes=family.codes, polls=True),
            )
        ]
        self._switched_off = [family for family in FAMILIES if family not in self._families]
        if self.settings.any_provider:
            failures = Match(
                service=None, methods=WRITES, failed=True, polls=True, request_body=False
            )
            self.match.append(failures)

    async def on_arrival(self, request: Request, context: Context) -> Decisions:
        context.scratch["arrived"] = context.monotonic()
        families = self._families_of(request)
        hurried = any(family.could_delete_children(request) for family in families)
        if effects.only_reads(request):
            return None
        budget = 0 if hurried else self._budget(request) * _QUEUE_SHARE
        return [
            Queue(
                key,
                f"Its parent takes one write at a time ({family.name}).",
                budget=budget,
                recheck=True,
                after_refusal=not is_one_of(request.type, family.wait_first),
            )
            for family in families
            for key in keys_of(family, request)
        ]

    async def on_response(
        self, request: Request, response: Response, context: Context
    ) -> Decisions:
        operation = context.operation
        write = operation.request if operation else context.original
        families = self._families_of(write)
        if not await self._is_busy(write, response, families, context):
            context.memory.pop(_identity(write))
            return None
        if operation and operation.outcome is None:
            return None  # Only the poll was refused.
        if operation or response.ok:
            return Note(
                "Azure accepted this write and then found its parent busy, so it is not safe to "
                "send again unasked. The resource may exist in a failed state. Run the command "
                "again."
            )
        if any(family.could_delete_children(write) for family in families):
            return Note(
                "The parent is busy with another write. This one replaces a whole collection and "
                "has no If-Match, so it was not resent: that could delete what the other "
                "write adds. Read the resource again, then repeat the change."
            )
        asked = _ASKED_WAIT.search(messages_of(response))
        return Retry(
            "The parent is busy with another write.",
            budget=self._budget_left(write, context),
            after=int(asked[1]) if asked else None,
            recheck=True,
        )

    async def _is_busy(
        self, write: Request, response: Response, families: list[Family], context: Context
    ) -> bool:
        if response.error is None or any(family.is_permanent(response) for family in families):
            return False
        if any(family.shows_in(response) for family in families):
            return True
        is_wanted = self.settings.any_provider and not any(
            f.covers(write) for f in self._switched_off
        )
        return is_wanted and await says_busy(write, response, context)

    def _families_of(self, request: Request) -> list[Family]:
        return [family for family in self._families if family.covers(request)]

    def _budget(self, write: Request) -> float:
        chosen: float | None = self.settings.budget
        if chosen is not None:
            return chosen
        return _PYTHON_BUDGET if _PYTHON.search(write.headers.get("User-Agent")) else _BUDGET

    def _budget_left(self, write: Request, context: Context) -> float:
        """A client's own retries share the budget of its first try, or they would multiply it."""
        budget = self._budget(write)
        arrived: float = context.scratch.setdefault("arrived", context.monotonic())
        first: float | None = context.memory.get(_identity(write))
        if first is None:
            context.memory.set(_identity(write), arrived, budget + _CLIENT_RETRY_TIME)
            return budget
        return min(budget, max(0, first + budget - arrived))


def _identity(write: Request) -> Hashable:
    """A client's own retry repeats its request exactly."""
    return write.method, write.key, hash(write.body)
