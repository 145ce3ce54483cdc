"""Finds and reads the state of Terraform, OpenTofu and Pulumi. These names are public."""

from armproxy.stacks.discovery import (
    backups,
    folder_sources,
    is_tool,
    local_state_ahead,
    locks,
    sender_source,
)
from armproxy.stacks.import_ids import hcl_string
from armproxy.stacks.local_state import LocalState
from armproxy.stacks.pulumi import import_command
from armproxy.stacks.reader import Reader, found_sources
from armproxy.stacks.sources import (
    MAX_STATE_BYTES,
    READ_SECONDS,
    NoStateError,
    Source,
    Stack,
    StateError,
    StateFile,
    named_sources,
    read_state,
    split_command,
    state_text,
)
from armproxy.stacks.states import Managed, State, parse_state

__all__ = [
    "MAX_STATE_BYTES",
    "READ_SECONDS",
    "LocalState",
    "Managed",
    "NoStateError",
    "Reader",
    "Source",
    "Stack",
    "State",
    "StateError",
    "StateFile",
    "backups",
    "folder_sources",
    "found_sources",
    "hcl_string",
    "import_command",
    "is_tool",
    "local_state_ahead",
    "locks",
    "named_sources",
    "parse_state",
    "read_state",
    "sender_source",
    "split_command",
    "state_text",
]
