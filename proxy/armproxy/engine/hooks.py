"""Calls one hook of one rule. Whatever the rule does wrong is recorded, and goes no further.

An exception's text can quote a body, so only its type and line reach the log.
"""

import asyncio
import inspect
import traceback
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any

from armproxy.api import Decision, Finding, LookupFailedError, Note, Rule, ToolFailedError
from armproxy.engine.context import RuleContext, RuleRunContext, Shared
from armproxy.engine.contract import ContractError, checked_decisions
from armproxy.engine.exchange import ClientLeft, Exchange
from armproxy.engine.recorder import Recorder

_HURRIED = Note("The rule was cut short, since another write to the same resource has arrived.")


class Hooks:
    def __init__(self, shared: Shared, recorder: Recorder) -> None:
        self.on_failure: Callable[[BaseException], None] = lambda error: None
        """Gets each exception whole, which the log never does."""
        self._shared = shared
        self._recorder = recorder

    async def ask(
        self, rule: Rule, hook: str, exchange: Exchange, *arguments: Any, as_poll: bool = False
    ) -> Sequence[Decision] | None:
        """A rule's decisions, or None if it broke. Raises ClientLeft."""
        context = RuleContext(self._shared, rule, exchange, as_poll)
        task = asyncio.current_task()
        assert task
        cancellations = task.cancelling()
        try:
            result = await self._in_time(
                getattr(rule, hook)(*arguments, context), context, rule, exchange
            )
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

    async def _in_time(
        self, call: Awaitable[Any], context: RuleContext, rule: Rule, exchange: Exchange
    ) -> Any:
        """A rule's wait delays the write, so it also ends when the write may no longer wait."""
        is_spared = not (rule.protective or exchange.sent)
        write = exchange.write if is_spared else None
        result = _HURRIED
        async with self._shared.writes.hold(write), context.time_limit:
            result = await call
        if context.time_limit.has_passed:
            raise TimeoutError  # It blocked, and so could not be stopped.
        return result

    def at_start(self, rule: Rule) -> list[Finding]:
        return self._findings(rule, rule.on_start)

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
