"""What the engine lends to a rule."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any, Protocol

from armproxy.api.memory import Memory
from armproxy.protocol.errors import AzureError
from armproxy.protocol.messages import Request, Response
from armproxy.protocol.resource_ids import ResourceId


class Outcome(StrEnum):
    """How an operation ended. UNKNOWN means that its end was never seen."""

    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELED = "canceled"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Operation:
    """A long-running operation."""

    request: Request
    """The write that began it, as it was sent."""
    outcome: Outcome | None = None
    """None while it runs."""
    error: AzureError | None = None
    original: Request | None = None
    """That write as its client sent it."""
    is_second_attempt: bool = False
    """Whether a Redeploy began it."""
    read_with_credential: bool = False
    """Whether the proxy's own identity has polled it. No client may then be told how it ended."""


@dataclass
class Run:
    """The life of one proxy."""

    command: Sequence[str] = ()
    """Empty under `serve`."""
    command_pid: int | None = None
    command_environment: Mapping[str, str] | None = field(default=None, repr=False)
    """What `run` gave its command, with the proxy's address and password. None under `serve`."""
    exit_code: int | None = None
    """The command's, once it has ended."""
    in_state: Collection[tuple[str, str]] | None = field(default=None, repr=False)
    """The type and ID of each resource in Terraform's state after the command, if it was read."""
    tools: set[str] = field(default_factory=set)
    """Those of `terraform`, `tofu` and `pulumi` that the command has been seen to run."""
    is_simulated: bool = False
    """Whether Azure is the simulator, so that advice about real resources does not apply."""
    was_interrupted: bool = False
    """Whether the command got a signal to stop."""


@dataclass(frozen=True)
class Deletion:
    """A resource that a plan would delete."""

    address: str
    paths: Sequence[str]
    """Those in ARM or Graph of what would go. It has none if it is another provider's."""
    is_replaced: bool = False


class LookupFailedError(Exception):
    """A lookup gave no usable answer. The message is safe to log."""

    def __init__(self, message: str, response: Response | None = None) -> None:
        super().__init__(message)
        self.response = response
        """Azure's reply, if there was one."""


class ToolFailedError(Exception):
    """A tool could not start, failed, or passed a limit. The message has none of its output."""


@dataclass(frozen=True)
class Conflict:
    """Another write, which the one at hand could undo."""

    reason: str
    """Safe to log."""
    written: Any
    """The other write's body, or None when it is not known."""
    before: Any
    """Its target as a client read it earlier, or None when that is not known."""


class RunContext(Protocol):
    """What a rule has when no call is at hand, in `on_start` and `on_summary`."""

    @property
    def run(self) -> Run:
        """The life of this proxy."""

    @property
    def observing(self) -> bool:
        """Whether this rule's decisions are only recorded."""

    @property
    def shared_memory(self) -> Memory:
        """What this rule remembers for all callers. Never answer one with another's data."""

    def now(self) -> float:
        """Seconds since the epoch. This clock can jump."""

    def monotonic(self) -> float:
        """Seconds that never jump, for ages and budgets."""


class Context(RunContext, Protocol):
    """One rule's view of one exchange. Lookups bypass rules, queues and the tracker."""

    @property
    def original(self) -> Request:
        """The request as the client sent it, before any rewrite."""

    @property
    def operation(self) -> Operation | None:
        """In `on_response`: the operation that this reply began, or that this call polls."""

    @property
    def attempt(self) -> int:
        """1, and one more with each retry."""

    @property
    def client_address(self) -> tuple[str, int] | None:
        """The address and port from which the client connected."""

    @property
    def scratch(self) -> dict[str, Any]:
        """This rule's own notes, which last from `on_arrival` to the operation's end.

        A poll that is matched through `polls=True` sees those of its write.
        """

    @property
    def memory(self) -> Memory:
        """What this rule remembers for this caller."""

    async def sleep(self, seconds: float) -> None:
        """Wait. It counts against the rule's time limit."""

    def progress(self, text: str) -> None:
        """Show one line on the terminal. It is not recorded."""

    def is_unsettled(self, resource: ResourceId) -> bool:
        """Whether a read of it may be out of date. Ask after the read.

        It is so when it or an ancestor has another write open, has had one since this call
        arrived, lost the reply to one lately, or was just deleted.
        """

    def is_racing(self) -> bool:
        """Whether this write has not waited yet, and an overlapping write is open.

        Even a lookup's delay could then make it undo that write, so make none that can be spared.
        """

    def deleted_ago(self, resource: ResourceId) -> float | None:
        """Seconds since it or an ancestor was deleted through this proxy, up to half an hour."""

    def replaces_collection(self, request: Request) -> bool:
        """Whether a write has no If-Match and sets a whole list that other calls add to."""

    def conflict(self, request: Request) -> Conflict | None:
        """An overlapping write that was sent since this one arrived, or was open then.

        A PUT that is the same as `request` is none.
        """

    @property
    def last_read(self) -> Response | None:
        """This caller's recent read of the write's target, unless a write has followed it."""

    async def get(
        self, url: str, *, patient: bool = False, expected: bool = False, spare: bool = False
    ) -> Response:
        """GET a target or URL on this service with the caller's token, whatever the status.

        Raises LookupFailedError when no reply comes. `patient` tries up to four times past
        throttling and server errors, and with `expected` also past a 404. With `spare`, even
        a protective rule's lookup gives way to a tight rate limit and to an overlapping write.
        """

    async def post(self, url: str, *, patient: bool = False, spare: bool = False) -> Response:
        """The same for a POST that only reads. Raises ValueError for any other."""

    async def get_all(self, url: str, *, patient: bool = False) -> list[Any]:
        """The `value` of every page. Raises LookupFailedError rather than give a part."""

    async def what_if(self, url: str, body: Mapping[str, Any], seconds: float) -> Response:
        """POST a deployment's whatIf and wait up to `seconds` for its last reply."""

    async def run_tool(
        self,
        command: Sequence[str],
        *,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        seconds: float = 60,
        max_bytes: int = 256 * 2**20,
    ) -> bytes:
        """Run a program with no shell and no input, and give its standard output."""
