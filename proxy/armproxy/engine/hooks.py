"""Calls one hook of one rule. Whatever the rule does wrong is recorded, and goes no further."""

import asyncio
import inspect
import time
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from armproxy.api import Decision, Finding, LookupFailedError, Rule, ToolFailedError
from armproxy.engine.context import Facilities, RuleContext, RuleRunContext
from armproxy.engine.contract import ContractError, checked_decisions, misspelt_hooks
from armproxy.engine.exchange import ClientLeft, Exchange
from armproxy.engine.recorder import Recorder


class _Limits:
    """Sets the timers on the loop's next turn, since most hooks never wait and a timer is dear."""

    def __init__(self) -> None:
        self._unset: dict[asyncio.Timeout, float] = {}
        self._is_due = False

    def add(self, limit: asyncio.Timeout, seconds: float) -> None:
        self._unset[limit] = seconds
        if not self._is_due:
            self._is_due = True
            asyncio.get_running_loop().call_soon(self._set_timers)

    def discard(self, limit: asyncio.Timeout) -> None:
        self._unset.pop(limit, None)

    def _set_timers(self) -> None:
        self._is_due, now = False, asyncio.get_running_loop().time()
        while self._unset:
            limit, seconds = self._unset.popitem()
            limit.reschedule(now + seconds)


class Hooks:
    def __init__(self, shared: Facilities, recorder: Recorder) -> None:
        self.on_failure: Callable[[BaseException], None] = lambda error: None
        """Gets each exception whole, which the log never does."""
        self._shared = shared
        self._recorder = recorder
        self._limits = _Limits()

    async def ask(
        self, rule: Rule, hook: str, exchange: Exchange, *arguments: Any, as_poll: bool = False
    ) -> Sequence[Decision] | None:
        """A rule's decisions, or None if it broke. Raises ClientLeft."""
        context = RuleContext(self._shared, rule, exchange, as_poll)
        task, started = asyncio.current_task(), time.monotonic()
        assert task
        cancellations = task.cancelling()
        try:
            async with asyncio.timeout(None) as limit:
                self._limits.add(limit, rule.time_limit)
                try:
                    result = await getattr(rule, hook)(*arguments, context)
                finally:
                    self._limits.discard(limit)
            if time.monotonic() - started > rule.time_limit:
                raise TimeoutError  # It blocked, and so could not be stopped.
            if result is None:
                return ()
            return checked_decisions(result, hook, exchange.original, rule)
        except BaseExceptionGroup as group:
            # Before Python 3.13 a TaskGroup whose child fails can leave its own task cancelled.
            while task.cancelling() > cancellations:
                task.uncancel()
            if group.subgroup(ClientLeft):
                raise ClientLeft from None
            self.failed(rule.id, group, exchange)
        except asyncio.CancelledError as error:
            if task.cancelling() > cancellations:
                raise
            self.failed(rule.id, error, exchange)
        except (Exception, SystemExit) as error:
            self.failed(rule.id, error, exchange)
        return None

    def at_start(self, rule: Rule) -> list[Finding]:
        misspelt = [Finding(f"{rule.id}: {text}") for text in misspelt_hooks(rule)]
        return misspelt + self._findings(rule, rule.on_start)

    def at_stop(self, rule: Rule) -> list[Finding]:
        return self._findings(rule, rule.on_summary)

    def failed(self, rule_id: str, error: BaseException, exchange: Exchange | None = None) -> None:
        self.on_failure(error)
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        self._recorder.rule_error(rule_id, type(error).__name__, _describe(error), exchange)

    def _findings(self, rule: Rule, hook: Callable[..., Sequence[Finding]]) -> list[Finding]:
        try:
            wants_context = "context" in inspect.signature(hook).parameters
            context = [RuleRunContext(self._shared, rule)] if wants_context else []
            return [
                Finding(f"{rule.id}: {finding.text}", fails_run=finding.fails_run)
                for finding in hook(self._shared.run, *context)
            ]
        except (Exception, SystemExit) as error:
            self.failed(rule.id, error)
            return []


def _describe(error: BaseException) -> str:
    """Any other exception's text can quote a body, so only its type and place are given."""
    if isinstance(error, TimeoutError):
        return "It ran out of time."
    if isinstance(error, ContractError | LookupFailedError | ToolFailedError):
        return str(error)
    own_code = Path(__file__).parents[1]
    frames = traceback.extract_tb(error.__traceback__)
    outside = [frame for frame in frames if not Path(frame.filename).is_relative_to(own_code)]
    place = "".join(f" at {Path(f.filename).name}:{f.lineno}" for f in (outside or frames)[-1:])
    return f"It raised {type(error).__name__}{place}."
