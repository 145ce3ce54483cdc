"""What one run needed, together with the runs that made the saved plans which it applied.

An apply of a saved plan refreshes nothing, so a role that is made from it alone could not plan.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

from armproxy.audit import records
from armproxy.reports.filters import LAST_RUN
from armproxy.role.needs import Needs

_MAX_PLANS = 1000


@dataclass
class _Run:
    of_job: Needs
    whole: Needs
    """The job that plans can have another label than the one that applies."""
    applied: set[str] = field(default_factory=set)


def needs_in(
    log: Iterable[records.AnyRecord], run: str | None, caller: str | None, label: str | None
) -> Needs:
    if run:
        return _needs_of_run(log, run, caller, label)
    needs = Needs(caller, label)
    for record in log:
        needs.add(record)
    return needs


def _needs_of_run(
    log: Iterable[records.AnyRecord], run: str, caller: str | None, label: str | None
) -> Needs:
    runs: dict[str, _Run] = {}
    makers: dict[str, Needs] = {}
    wanted, begun, latest = run, set(), 0.0
    for record in log:
        if record.run not in runs:
            runs[record.run] = _Run(Needs(caller, label), Needs(caller))
        one = runs[record.run]
        if run == LAST_RUN and record.run not in begun and one.of_job.has_label(record.label):
            begun.add(record.run)
            if record.time.timestamp() >= latest:
                wanted, latest = record.run, record.time.timestamp()
        one.of_job.add(record)
        one.whole.add(record)
        if isinstance(record, records.Plan) and record.digest:
            if record.command == "apply":
                one.applied.add(record.digest)
            else:
                makers[record.digest] = one.whole
        if isinstance(record, records.Stop) and record.run != wanted:
            del runs[record.run]
        if len(makers) > _MAX_PLANS:
            del makers[next(iter(makers))]
    chosen = runs.get(wanted) or _Run(Needs(), Needs())
    for digest in chosen.applied:
        chosen.of_job.add_plan(makers.get(digest))
    return chosen.of_job
