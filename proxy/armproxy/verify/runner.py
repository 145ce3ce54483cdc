"""Runs the checks in one scratch group, and removes it however they end."""

import asyncio
from collections.abc import Coroutine, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from armproxy.api import LookupFailedError
from armproxy.interfaces import Say
from armproxy.verify.assumptions import Assumption
from armproxy.verify.scratch import Scratch
from armproxy.verify.tenant import Tenant, describe


class Verdict(StrEnum):
    HOLDS = "holds"
    FALSE = "does not hold"
    UNCHECKED = "could not be checked"


@dataclass
class Results:
    """No text in it holds an ID, a name or a message from Azure."""

    assumptions: Sequence[Assumption]
    found: dict[str, tuple[Verdict, str]] = field(default_factory=dict)
    obstacle: str = "The run was interrupted."
    """Why the assumptions that are not in `found` were not checked."""
    left: str = ""
    """Why the scratch group may still exist. Empty when it does not."""

    @property
    def rows(self) -> list[tuple[Assumption, Verdict, str]]:
        rows = []
        for assumption in self.assumptions:
            why = assumption.check if isinstance(assumption.check, str) else self.obstacle
            rows.append((assumption, *self.found.get(assumption.id, (Verdict.UNCHECKED, why))))
        return rows

    def count(self, verdict: Verdict) -> int:
        return sum(found is verdict for _, found, _ in self.rows)


class Runner:
    def __init__(
        self, assumptions: Sequence[Assumption], tenant: Tenant, tags: Mapping[str, str], say: Say
    ) -> None:
        self._tenant, self._say = tenant, say
        self._scratch = Scratch(tenant, tags)
        self._results = Results(assumptions)
        self._stop, self._give_up = asyncio.Event(), asyncio.Event()

    def interrupt(self) -> None:
        """The first call ends the checks, and only a second one ends the clean-up."""
        if self._stop.is_set():
            self._give_up.set()
        else:
            self._stop.set()
            self._say("Stopping after the clean-up. Interrupt again to leave at once.", "warning")

    async def run(self) -> Results:
        results = self._results
        try:
            # The reply to the group's PUT says whose it is, so one interruption still awaits it.
            await _until(self._give_up, self._scratch.create())
            if not self._stop.is_set():
                await _until(self._stop, self._check_all())
        except LookupFailedError as error:
            results.obstacle = _reason(error)
        finally:
            await self._clean_up()
        return results

    async def _check_all(self) -> None:
        for assumption in self._results.assumptions:
            if isinstance(assumption.check, str):
                continue
            self._say(f"Checking {assumption.id}.")
            try:
                holds, seen = await assumption.check(self._tenant)
                found = Verdict.HOLDS if holds else Verdict.FALSE, seen
            except LookupFailedError as error:
                found = Verdict.UNCHECKED, _reason(error)
            except Exception as error:
                found = Verdict.UNCHECKED, f"The check broke ({type(error).__name__})."
            self._results.found[assumption.id] = found

    async def _clean_up(self) -> None:
        why = "The clean-up was interrupted."
        try:
            if self._scratch.may_be_left and not self._give_up.is_set():
                self._say("Deleting the scratch group.")
                await _until(self._give_up, self._scratch.delete())
        except LookupFailedError as error:
            why = _reason(error)
        self._results.left = why if self._scratch.may_be_left else ""


async def _until(event: asyncio.Event, work: Coroutine[Any, Any, None]) -> None:
    """Returns only once the work has stopped, so that none of its writes follows the clean-up."""
    task, waiting = asyncio.create_task(work), asyncio.create_task(event.wait())
    try:
        await asyncio.wait([task, waiting], return_when=asyncio.FIRST_COMPLETED)
    finally:
        task.cancel()
        waiting.cancel()
        await asyncio.wait([task, waiting])
    if not task.cancelled():
        task.result()


def _reason(error: LookupFailedError) -> str:
    return f"{error} ({describe(error.response)})" if error.response else str(error)
