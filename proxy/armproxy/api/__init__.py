"""The contract between a rule and the engine."""

from armproxy.api.context import (
    Conflict,
    Context,
    Deletion,
    LookupFailedError,
    Operation,
    Outcome,
    Run,
    RunContext,
    ToolFailedError,
)
from armproxy.api.decisions import (
    Answer,
    Decision,
    Decisions,
    Finding,
    Note,
    Queue,
    Redeploy,
    Refuse,
    Retry,
    Rewrite,
    Watch,
)
from armproxy.api.match import Match
from armproxy.api.memory import Memory
from armproxy.api.rule import Guard, Rule
from armproxy.api.tools import run_tool
from armproxy.protocol import effects
from armproxy.protocol.callers import Caller
from armproxy.protocol.clients import keeps_state
from armproxy.protocol.clouds import Service
from armproxy.protocol.documents import UnreadableError, dumps, loads, thaw
from armproxy.protocol.errors import AzureError
from armproxy.protocol.headers import Headers
from armproxy.protocol.messages import Request, Response
from armproxy.protocol.paths import GraphPath, split_path
from armproxy.protocol.pointers import pointer, text_at, value_at, with_value, without
from armproxy.protocol.resource_ids import ResourceId, ResourceIdError, ScopeKind
from armproxy.protocol.throttling import asks_to_wait, is_throttling

__all__ = [
    "Answer",
    "AzureError",
    "Caller",
    "Conflict",
    "Context",
    "Decision",
    "Decisions",
    "Deletion",
    "Finding",
    "GraphPath",
    "Guard",
    "Headers",
    "LookupFailedError",
    "Match",
    "Memory",
    "Note",
    "Operation",
    "Outcome",
    "Queue",
    "Redeploy",
    "Refuse",
    "Request",
    "ResourceId",
    "ResourceIdError",
    "Response",
    "Retry",
    "Rewrite",
    "Rule",
    "Run",
    "RunContext",
    "ScopeKind",
    "Service",
    "ToolFailedError",
    "UnreadableError",
    "Watch",
    "asks_to_wait",
    "dumps",
    "effects",
    "is_throttling",
    "keeps_state",
    "loads",
    "pointer",
    "run_tool",
    "split_path",
    "text_at",
    "thaw",
    "value_at",
    "with_value",
    "without",
]
