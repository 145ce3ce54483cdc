"""The RBAC actions that the runs in a log needed, and what the log cannot tell about them.

Azure rejects a whole role for one unknown action, so an action that is only guessed is kept apart
until Azure has confirmed it.
"""

import re
from collections import Counter
from dataclasses import dataclass, field

from msgspec import UnsetType

from armproxy.api import GraphPath, Request, ResourceId, ResourceIdError
from armproxy.audit import records
from armproxy.interfaces import LostError
from armproxy.protocol.actions import action_type, need_of, scope_of
from armproxy.protocol.text import one_line
from armproxy.reports.entries import denials_in_record
from armproxy.reports.wording import counted

_ACTION = re.compile(
    r"[A-Za-z]\w*\.[\w.-]+(?:/[\w.-]+)*/(?:read|write|delete|action)", re.ASCII | re.I
)
_MAX_PAIRS = 200_000
_MAX_NAMED = 20
_MAX_UNREAD = 1000


@dataclass
class Needs:
    caller: str | None = None
    """Only this object ID's calls count."""
    label: str | None = None
    """Only this job's."""
    scopes: dict[str, dict[str, str]] = field(default_factory=dict)
    """For each action in lower case, its scopes by their lower case."""
    spellings: dict[str, str] = field(default_factory=dict)
    guesses: set[str] = field(default_factory=set)
    """The actions that are needed only if Azure has them, in lower case."""
    unread: dict[str, None] = field(default_factory=dict)
    """The IDs of the deployments whose operations are yet to be read."""
    _pairs: int = 0
    _callers: set[str] = field(default_factory=set)
    _graph: set[str] = field(default_factory=set)
    _gaps: Counter[str] = field(default_factory=Counter)
    _counted_runs: dict[str, bool] = field(default_factory=dict)

    def add(self, record: records.AnyRecord) -> None:
        if isinstance(record, records.Usage | records.Stop):
            # A sidecar counts for all its jobs in one record.
            for use in record.usage or ():
                if self.has_label(use.label or record.label) and self._is_wanted(use.caller):
                    self._add_use(use)
        if not self.has_label(record.label):
            if isinstance(record, records.Stop) and record.run in self._counted_runs:
                self._counted_runs[record.run] = isinstance(record.usage, tuple)
            return
        self._counted_runs.setdefault(record.run, False)
        if isinstance(record, records.Stop):
            self._counted_runs[record.run] = isinstance(record.usage, tuple)
        elif isinstance(record, records.Request) and self._is_wanted(record.object_id):
            self._add_call(record)
        elif isinstance(record, records.Operation) and record.error:
            # It does not name its caller, so the denial has to.
            is_wanted = (self.caller or "") in str(record.error).lower()
            if is_wanted:
                self._add_denials(record.error, record.path)

    def add_plan(self, maker: "Needs | None") -> None:
        """Those of the run that made a saved plan, or None if the logs lack that run."""
        if maker is None:
            self._gaps["the reads of a saved plan, whose own run is not in these logs"] += 1
            return
        self._graph |= maker._graph
        for key, scopes in maker.scopes.items():
            for scope in scopes.values():
                self.need(maker.spellings[key], scope, is_guess=key in maker.guesses)

    def has_label(self, label: str | UnsetType) -> bool:
        return not self.label or (label or "").lower() == self.label

    def _is_wanted(self, caller: str | None) -> bool:
        if self.caller and (caller or "").lower() != self.caller:
            return False
        if caller and len(self._callers) < _MAX_NAMED:
            self._callers.add(caller)
        return True

    def _add_use(self, use: records.Use) -> None:
        if use.action.startswith(records.GRAPH_USE):
            self._note_graph(use.action.removeprefix(records.GRAPH_USE))
        elif use.action.startswith(records.UNREAD_AT) and len(self.unread) < _MAX_UNREAD:
            self.unread[use.action.removeprefix(records.UNREAD_AT)] = None
        elif use.action.startswith(records.IF_LISTED):
            self.need(use.action.removeprefix(records.IF_LISTED), use.scope, is_guess=True)
        elif use.action in _UNSEEN:
            self._gaps[_UNSEEN[use.action]] += use.calls
        else:
            self.need(use.action, use.scope)

    def _add_call(self, record: records.Request) -> None:
        error = record.error
        code, message = (error.code or "", error.message or "") if error else ("", "")
        # The proxy refused it, or could not send it.
        if (code.startswith("Armproxy") and code != LostError.code) or message.startswith(
            "armproxy ("
        ):
            return
        if graph := GraphPath.parse(record.path):
            self._note_graph(f"{record.method} {graph.collection}")
            return
        resource = Request(record.method, record.path).resource
        if record.path.strip("/").lower() == "batch":
            self._gaps["the calls inside batches"] += 1
        elif resource and (need := need_of(record.method, resource)):
            self.need(*need)
        if error:
            self._add_denials(error, record.path)

    def _add_denials(self, error: records.Error, path: str) -> None:
        for denial in denials_in_record(error):
            try:
                place = ResourceId.parse(denial.scope or path)
            except ResourceIdError:
                place = ResourceId.parse("/")
            # For a linked scope, Azure leaves the type out.
            lacks_type = "." not in denial.action.partition("/")[0] and denial.scope
            action = f"{action_type(place)}/{denial.action}" if lacks_type else denial.action
            self.need(action, scope_of(place))

    def _note_graph(self, call: str) -> None:
        if len(self._graph) < 10 * _MAX_NAMED:
            self._graph.add(one_line(call))

    def need(self, action: str, scope: str, is_guess: bool = False) -> None:
        if not _ACTION.fullmatch(action):
            self._gaps["calls whose action has no valid name"] += 1
            return
        key = action.lower()
        if scope.lower() not in self.scopes.get(key, ()) and self._pairs >= _MAX_PAIRS:
            self._gaps[f"uses past the first {_MAX_PAIRS:,} pairs of action and scope"] += 1
            return
        if not is_guess:
            self.guesses.discard(key)
        elif key not in self.scopes:
            self.guesses.add(key)
        # Some clients send paths in lower case, and the other spelling reads better.
        self.spellings[key] = min(self.spellings.get(key, action), action)
        known = self.scopes.setdefault(key, {})
        self._pairs += scope.lower() not in known
        known.setdefault(scope.lower(), scope)

    def gaps(self) -> list[str]:
        said = [f"Not covered: {what} ({count:,})." for what, count in self._gaps.items()]
        if self.unread:
            unread = counted(len(self.unread), "deployment")
            said.append(f"Not covered: a part of {unread}, whose operations could not be read.")
        if uncounted := sum(not is_whole for is_whole in self._counted_runs.values()):
            said.append(
                f"Not covered: some or all reads of {counted(uncounted, 'run')}, which did not "
                "end, or ran on a release that counted none."
            )
        if self._graph:
            calls = ", ".join(sorted(self._graph))
            said.append(
                f"Not covered: Graph, which has permissions of its own. The calls: {calls}."
            )
        if len(self._callers) > 1:
            callers = ", ".join(sorted(self._callers))
            said.append(f"The role serves several callers: {callers}. --caller picks one.")
        return said


_UNSEEN = {
    records.UNREAD_DEPLOYMENT: "stacks, and deployments whose operations could not be read",
    records.UNREAD_PREVIEW: "conditions, loops and linked templates in validate and whatIf",
}
