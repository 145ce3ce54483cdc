"""Turns the records of one or more logs into a report, in bounded memory."""

from collections import OrderedDict
from typing import IO

from armproxy.audit import records
from armproxy.reports import account, entries, model, reading
from armproxy.reports.bounded import Latest
from armproxy.reports.filters import LAST_RUN, Filters
from armproxy.reports.grouping import CallGrouper
from armproxy.reports.reading import SMALL_LINE_BYTES, Batch
from armproxy.reports.resources import address_in, resources_of
from armproxy.reports.tally import Tally

DEFAULT_LIMIT = 200
MAX_ROWS = 10_000
_MAX_ADDRESSES = 10_000
_SKIPPED_SHOWN = 20
_RUNS_SHOWN = 50
_GUARDS = ("read-only", "protect")
_INTERRUPTED = (129, 130, 137, 143)


class Aggregate:
    def __init__(
        self, filters: Filters, limit: int = DEFAULT_LIMIT, rows: int | None = None
    ) -> None:
        """`rows` is the limit of the list of all calls, if it is not `limit`."""
        self.logs: list[str] = []
        self._asked, self._limit, self._rows = filters, limit, limit if rows is None else rows
        self._records = self._skipped_lines = 0
        self._skipped: list[model.Skipped] = []
        self._follows_last = LAST_RUN in filters.runs
        self._begun: set[str] = set()
        self._last_began = 0.0
        self._begin(filters)

    def _begin(self, filters: Filters) -> None:
        self._filters = filters
        self._tally = Tally(filters, self._limit, self._rows)
        self._grouper = CallGrouper()
        self._runs: dict[str, model.Run] = {}
        self._runs_left_out = 0
        self._rule_errors = Latest[records.RuleError](self._limit)
        self._orphans = Latest[records.Address](self._limit)
        self._addresses: OrderedDict[str, records.Address] = OrderedDict()

    def read(self, name: str, stream: IO[bytes]) -> None:
        """Raises NotALogError."""

        def skip(line: int, fault: str) -> None:
            self._skipped_lines += 1
            if len(self._skipped) < _SKIPPED_SHOWN:
                self._skipped.append(model.Skipped(name, line, fault))

        self.logs.append(name)
        for batch in reading.batches(stream, skip):
            self.add_all(batch)

    def add_all(self, batch: Batch) -> None:
        """A large record is cut down in place."""
        self._records += len(batch.records)
        if max(batch.sizes, default=0) > SMALL_LINE_BYTES:
            for record, size in zip(*batch, strict=True):
                if size > SMALL_LINE_BYTES:
                    reading.cut_down(record)
        first = self._follow_last_run(batch.records) if self._follows_last else 0
        sized = zip(batch.records[first:], batch.sizes[first:], strict=True)
        for record in self._grouper.join(sized):
            self._note(record)
        self._tally.count(self._grouper.take_finished())

    def _note(self, record: records.AnyRecord) -> None:
        if isinstance(record, records.Address):
            self._note_address(record)
        elif isinstance(record, records.Start | records.Stop):
            self._note_run(record)
            if isinstance(record, records.Stop):
                self._grouper.end_run(record.run)
        elif isinstance(record, records.Plan) and record.rule and record.run in self._runs:
            refused = model.RefusedPlan(record.rule, record.applied, list(record.addresses))
            self._runs[record.run].refused_plans[:-_RUNS_SHOWN] = []
            self._runs[record.run].refused_plans.append(refused)
        elif isinstance(record, records.RuleError) and self._filters.covers_rule_error(record):
            self._rule_errors.add(record.time, record)

    def _follow_last_run(self, batch: list[records.AnyRecord]) -> int:
        """Which run is the last shows only at the end, so each later one starts the count again.

        Returns the index of the first record that still counts.
        """
        first = 0
        for index, record in enumerate(batch):
            if record.run not in self._begun and self._asked.has_label(record):
                self._begun.add(record.run)
                if record.time.timestamp() >= self._last_began:
                    first, self._last_began = index, record.time.timestamp()
                    self._begin(self._asked.of_run(record.run))
        return first

    def _note_address(self, record: records.Address) -> None:
        filters = self._filters
        if not filters.covers_job(record):
            return
        if record.address:
            self._addresses[record.path] = record
            self._addresses.move_to_end(record.path)
            if len(self._addresses) > _MAX_ADDRESSES:
                self._addresses.popitem(last=False)
        if record.orphan and filters.covers_orphan(record):
            self._orphans.add(record.time, record)

    def _note_run(self, record: records.Start | records.Stop) -> None:
        if record.run not in self._runs:
            if not self._filters.covers_moment(record):
                return
            self._runs[record.run] = model.Run(record.run)
            if len(self._runs) > _RUNS_SHOWN:
                del self._runs[next(iter(self._runs))]
                self._runs_left_out += 1
        run = self._runs[record.run]
        if isinstance(record, records.Stop):
            run.stop, run.exit_code = entries.time_of(record), record.exit_code
            run.plan_has_changes = bool(record.plan_has_changes)
            run.interrupted = bool(record.interrupted) or run.exit_code in _INTERRUPTED
        else:
            run.start, run.version, run.mode = entries.time_of(record), record.version, record.mode
            run.ci_run, run.commit = record.ci_run or None, record.commit or None
            run.simulated = bool(record.simulated)
            run.guards = [rule for rule in _GUARDS if rule in record.rules]
            run.observing = list(record.observing)

    def report(self) -> model.Report:
        self._grouper.close()
        self._tally.count(self._grouper.take_finished())
        report = self._tally.report()
        report.logs, report.filters = self.logs, self._filters.given
        report.runs, report.skipped = list(self._runs.values()), self._skipped
        report.rule_errors = list(map(entries.rule_error_entry, self._rule_errors.drain()))
        report.orphans = [
            model.Orphan(one.run, one.path, one.address and address_in(one), one.folder, one.tool)
            for one in self._orphans.drain()
        ]
        report.resources = resources_of(self._tally.writes.drain(), self._addresses)
        totals = report.totals
        totals.records, totals.skipped_lines = self._records, self._skipped_lines
        totals.rule_errors = len(report.rule_errors) + self._rule_errors.left_out
        left_out = report.left_out | {
            "rule_errors": self._rule_errors.left_out,
            "orphans": self._orphans.left_out,
            "runs": self._runs_left_out,
            "skipped": self._skipped_lines - len(self._skipped),
            "joins": self._grouper.split,
        }
        report.left_out = {name: count for name, count in left_out.items() if count}
        for about_calls in report.lists_of_calls():
            for entry in about_calls:
                known = self._addresses.get(entry.path)
                entry.address = address_in(known) if known else None
        entries.make_harmless(report)
        report.verdict = account.verdict(report)
        return report
