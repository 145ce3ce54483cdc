"""Where a write acts, and whether two writes overlap."""

import re
from collections.abc import Container

from propcache.api import cached_property

from armproxy.api import Request, effects

MAX_BODY_BYTES = 32 * 2**10
_TAGS = "/providers/microsoft.resources/tags/default"
_GUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_TOP_LEVEL_STEPS = "/subscriptions/s/resourcegroups/g/providers/n/type/name".count("/") + 1

Path = tuple[str, ...]


def target_of(request: Request) -> str:
    """One name for all the paths of a resource. A child's name starts with its parent's."""
    graph = request.graph
    if graph is None or graph.key is None:
        is_action = request.method == "POST" and request.resource
        return request.resource.key if is_action and request.resource else request.key
    steps = [graph.key, *(step for step in graph.rest if step != "$ref")]
    if request.method == "POST" and graph.rest[-1:] == ("$ref",):
        steps.append(request.text("/@odata.id").rpartition("/")[2].lower())
    if graph.key_name != "id":
        return "/".join([f"graph:{graph.collection}({graph.key_name})", *steps])
    # An object's ID is the same in every version and collection.
    first = next((at for at, step in enumerate(steps[:2]) if _GUID.fullmatch(step)), None)
    return "/".join(["graph", *([graph.collection, *steps] if first is None else steps[first:])])


class Change:
    def __init__(self, request: Request) -> None:
        self.request, self.method, self.target = request, request.method, target_of(request)
        self._digest = hash((request.key, request.body)) if self.method == "POST" else None
        if self.target.endswith(_TAGS):
            self.method, self.target = "PATCH", self.target.removesuffix(_TAGS)

    def __str__(self) -> str:
        return f"{self.request.method} {'/'.join(self.request.key.split('/')[-2:])}"

    def shed(self) -> None:
        """Lets go of the token, and of a large body. A write with no body replaces everything."""
        sent = self.request
        is_kept = len(sent.body) <= MAX_BODY_BYTES and "Content-Encoding" not in sent.headers
        body = sent.body if is_kept else b""
        self.request = Request(sent.method, sent.target, sent.host, sent.service, body=body)

    def is_twin_of(self, other: "Change") -> bool:
        return self._digest is not None and self._digest == other._digest

    def repeats(self, other: "Change") -> bool:
        """Whether both are the same PUT, so that neither can undo the other."""
        mine, theirs = self.request, other.request
        is_same = (mine.target, mine.body) == (theirs.target, theirs.body)
        return mine.method == theirs.method == "PUT" and bool(mine.body) and is_same

    def changes_any(self, targets: Container[str]) -> bool:
        return self.target in targets and not effects.only_reads(self.request)

    def may_be_alias_of(self, other: "Change") -> bool:
        """Graph names an object by its ID or by another key, and a path cannot link the two."""
        mine, theirs = self.request.graph, other.request.graph
        if not (mine and mine.key and theirs and theirs.key):
            return False
        return mine.collection == theirs.collection and mine.key_name != theirs.key_name

    def overlaps(self, other: "Change", *, is_alias: bool = False) -> bool:
        """Whether either could undo the other: the same target, or a parent that holds it."""
        # Aliases differ only in their first two steps.
        mine, theirs = self._place[2 * is_alias :], other._place[2 * is_alias :]
        if mine[: len(theirs)] != theirs[: len(mine)]:
            return False
        if self.method == other.method == "DELETE":
            return False
        pair = (self.request, other.request)
        if any(map(effects.only_reads, pair)) or all(map(effects.replaces_nothing, pair)):
            return False
        if mine == theirs:
            return any(self._replaces(field) for field in other._fields)
        if len(mine) < len(theirs):
            return self._holds(theirs[len(mine)])
        return other._holds(mine[len(theirs)])

    @cached_property
    def family(self) -> str:
        """Its top-level resource, beyond which it overlaps nothing. "" if it may reach further."""
        is_below_group = len(self._place) >= _TOP_LEVEL_STEPS and not self.request.graph
        return "/".join(self._place[:_TOP_LEVEL_STEPS]) if is_below_group else ""

    @cached_property
    def _place(self) -> list[str]:
        """A call such as `addKey` or `accessPolicies/remove` acts on the list of its entries."""
        steps = self.target.split("/")
        if not (entries := effects.list_edited_by(self.request)):
            return steps
        return [*steps[: -1 if self.request.graph else -2], entries]

    @property
    def _fields(self) -> set[Path]:
        is_tags = self.request.key.endswith(_TAGS)
        return {("tags",)} if is_tags else effects.replaced_fields(self.request)

    def _replaces(self, field: Path) -> bool:
        return any(own[: len(field)] == field[: len(own)] for own in self._fields)

    def _holds(self, segment: str) -> bool:
        """Whether this write reaches its children of this type."""
        if self.method == "DELETE":
            return True
        # What a scope holds, and an extension such as a lock, stand in nobody's body.
        if self.method == "POST" or segment in ("providers", "resourcegroups"):
            return False
        if self.request.graph:
            return self._replaces((segment,))
        return self._replaces(effects.child_field(self.request.type or "", segment))
