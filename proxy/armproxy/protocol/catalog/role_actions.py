"""The RBAC actions that Azure is known to accept in a role. The list is not complete."""

from functools import cache
from pathlib import Path

import msgspec

FILE = Path(__file__).with_suffix(".json")


def is_listed(action: str) -> bool:
    kind, _, verb = action.lower().rpartition("/")
    if verb == "action":
        kind, _, name = kind.rpartition("/")
        verb = f"{name}/action"
    verbs = _verbs().get(kind, "").split()
    # What can be written can be read and deleted, and the sources miss some of those.
    return verb in verbs or (verb in ("read", "delete") and "write" in verbs)


def of_provider(namespace: str) -> list[str]:
    """In lower case."""
    kinds = (kind for kind in _verbs() if kind.partition("/")[0] == namespace.lower())
    names = (f"{k}/{verb}" for k in kinds for verb in {*_verbs()[k].split(), "read", "delete"})
    return sorted(filter(is_listed, names))


@cache
def _verbs() -> dict[str, str]:
    return msgspec.json.decode(FILE.read_bytes(), type=dict[str, str])
