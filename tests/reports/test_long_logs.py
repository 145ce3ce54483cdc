"""What keeps the report of a long log quick must not change what it says."""

import itertools
import random
from datetime import UTC, datetime, timedelta

import pytest

from armproxy.reports import failed_calls, grouping
from tests.reports.logs import line, report_of


def at(seconds):
    return datetime(2026, 3, 1, tzinfo=UTC) + timedelta(seconds=seconds)


def calls(numbers, **fields):
    """Each has a change, a note and an operation, and every other one fails."""
    for n in numbers:
        about = {"time": at(n), "path": f"/providers/A.B/things/{n}", "operation": str(n)} | fields
        yield line("decision", n, decision="retry", **about)
        yield line("decision", n, decision="note", **about)
        yield line("request", n, status=201, **about)
        yield line("operation", n, outcome="failed" if n % 2 else "succeeded", **about)


@pytest.fixture
def small_windows(monkeypatch):
    monkeypatch.setattr(grouping, "RECENT_BYTES", 2000)
    monkeypatch.setattr(failed_calls, "HELD_BYTES", 10_000)


@pytest.mark.parametrize("limit", [1, 7, 500])
def test_a_list_keeps_the_latest_entries_in_whatever_order_they_come(limit):
    numbers = random.Random(limit).sample(range(300), 300)
    report = report_of(b"".join(calls(numbers)), limit)
    latest = [str(n) for n in range(300)]
    for kept in (report.timeline, report.changes, report.notes):
        assert [entry.exchange for entry in kept] == latest[-limit:]
    assert [call.exchange for call in report.failures] == latest[1::2][-limit:]
    assert report.left_out.get("timeline", 0) == max(300 - limit, 0)


def test_the_stop_of_one_run_leaves_another_runs_failure_to_recover(small_windows):
    log = itertools.chain(
        [line("request", "x", status=409, run="a"), line("request", "y", status=409, run="b")],
        [line("stop", run="a")],
        calls(range(0, 100, 2), run="b"),
        [line("request", "z", run="b")],
    )
    report = report_of(b"".join(log))
    assert [call.exchange for call in report.failures] == ["x"]
    assert report.totals.outcomes["recovered"] == 1


def test_the_failures_of_stopped_runs_leave_room_for_those_that_may_recover(small_windows):
    log = [line("request", "x", status=409, run="long")]
    for run in range(20):
        log += [line("request", f"{run}-{n}", status=400, run=str(run)) for n in range(5)]
        log += [line("stop", run=str(run)), *calls(range(run * 200, run * 200 + 200, 2))]
    report = report_of(b"".join([*log, line("request", "y", run="long")]))
    assert (report.totals.outcomes["failed"], report.totals.outcomes["recovered"]) == (100, 1)
