from datetime import UTC, datetime

import pytest

from armproxy import Match, Note, Rewrite, Rule
from armproxy.reports import bounded, grouping
from armproxy.testing import GROUP, Harness
from tests.reports.logs import line, log_of, report_of

DEPLOYMENT = f"{GROUP}/providers/Microsoft.Resources/deployments/main"
ORPHAN = {"type": "A.B/things/parts", "name": "none/lid", "apiVersion": "2024-01-01"}
DOOMED = {"properties": {"template": {"resources": [ORPHAN]}}}


class Meddler(Rule):
    id = "meddler"
    match = (Match(methods={"PUT"}), Match(methods={"PUT"}, failed=True, polls=True))

    async def on_request(self, request, context):
        edited = request.with_value("/safe", 1).with_value("/secret", 2).with_header("X-A", "b")
        return Rewrite(edited, "To help.", safe_paths=["/safe"])

    async def on_response(self, request, response, context):
        return Note("Make the thing first.") if response.error else None


async def test_a_write_its_polls_and_its_operation_are_one_call():
    proxy = Harness(Meddler())
    proxy.azure.operations.seconds = 30
    await proxy.complete("PUT", DEPLOYMENT, DOOMED)
    report = report_of(log_of(proxy))

    (failure,) = report.failures
    assert (failure.path, failure.code, failure.seconds) == (DEPLOYMENT, "DeploymentFailed", 30)
    assert [cause.code for cause in failure.causes] == ["ParentResourceNotFound"]
    assert failure.correlation_id == proxy.azure.calls[0][1].headers.get(
        "x-ms-correlation-request-id"
    )
    assert failure.notes == ["meddler: Make the thing first."]
    assert [(note.method, note.path) for note in report.notes] == [("PUT", DEPLOYMENT)]
    assert [(edit.op, edit.path, edit.value) for edit in report.changes[0].changes] == [
        ("add", "/safe", "1"),
        ("add", "/secret", None),
        ("header", "X-A", None),
    ]
    (spent,) = report.time_by_type
    assert (spent.name, spent.calls, spent.seconds) == ("Microsoft.Resources/deployments", 1, 30)


async def test_an_accepted_write_whose_proxy_was_killed_is_no_success():
    proxy = Harness()
    assert (await proxy.send("PUT", DEPLOYMENT, DOOMED)).ok
    assert report_of(log_of(proxy)).totals.outcomes == {"unknown": 1}


def test_what_observe_mode_would_do_is_not_counted_as_a_change():
    report = report_of(line("decision", decision="queue", applied=False) + line("request"))
    assert (report.totals.changes, report.totals.changes_not_applied) == (0, 1)
    assert report.time_held_by_rule == []


def test_only_decisions_that_are_the_same_are_folded():
    same, other = line("decision"), line("decision", sent_method="PATCH")
    assert [change.times for change in report_of(same + other + same).changes] == [2, 1]


LOG = b"".join(
    [
        line("decision", 1, rule="a", path="/providers/A.B/things/My%20One"),
        line("decision", 1, rule="b", path="/providers/A.B/things/My%20One"),
        line("request", 1, path="/providers/A.B/things/My%20One"),
        line("decision", 2, rule="b", path="/two"),
        line("request", 2, path="/two", status=201, operation="2"),
        line("request", 3, path="/three", status=409, run="s", time="2026-03-02T00:00:00Z"),
        line(
            "operation",
            2,
            path="/two",
            outcome="canceled",
            time="2026-03-01T13:00:00Z",
            duration_ms=3.6e6,
        ),
    ]
)
HALF_PAST = datetime(2026, 3, 1, 12, 30, tzinfo=UTC)


@pytest.mark.parametrize(
    ("filters", "exchanges", "changes"),
    [
        ({}, "123", "abb"),
        ({"rules": ["A"]}, "1", "a"),
        ({"rules": ["b"]}, "12", "bb"),
        ({"outcomes": ["canceled", "failed"]}, "23", "b"),
        ({"outcomes": ["succeeded"], "rules": ["b"]}, "1", "b"),
        ({"resources": ["a.b/*/my one"]}, "1", "ab"),
        ({"resources": ["[t]wo"]}, "", ""),
        ({"runs": ["s"]}, "3", ""),
        ({"since": HALF_PAST}, "23", "b"),
        ({"since": HALF_PAST, "until": HALF_PAST}, "2", "b"),
    ],
)
def test_a_filter_picks_whole_calls(filters, exchanges, changes):
    report = report_of(LOG, **filters)
    assert "".join(sorted(call.exchange for call in report.slowest)) == exchanges
    assert "".join(change.rule for change in report.changes) == changes
    assert report.totals.calls == len(exchanges)


@pytest.mark.parametrize(
    ("path", "kind"),
    [
        (f"{GROUP}/providers/A.B/c/x/providers/D.E/f/y/g/z", "D.E/f/g"),
        (f"{GROUP}/PROVIDERS/A.B/c/x/restart", "a.b/c/restart"),
        (GROUP, "subscriptions/resourcegroups"),
        ("/v1.0/applications/1/addPassword", "graph/applications/addpassword"),
        ("/beta/applications(appId='1')", "graph/applications"),
    ],
)
def test_time_is_grouped_by_type(path, kind):
    assert report_of(line("request", path=path)).time_by_type[0].name == kind


def failures(count):
    return b"".join(
        line("decision", n, rule=f"r{n}")
        + line("request", n, status=400, duration_ms=count - n, path=f"/providers/A.B/t{n}/x")
        for n in range(count)
    )


def test_lists_keep_the_last_entries_and_totals_count_them_all():
    report = report_of(failures(3000) + b"junk\n" * 25, limit=2)
    assert {call.exchange for call in report.failures} == {"2998", "2999"}
    assert (report.totals.changes, report.totals.outcomes) == (3000, {"failed": 3000})
    assert (report.left_out["changes"], report.left_out["failures"]) == (2998, 2998)
    assert (len(report.skipped), report.left_out["skipped"]) == (20, 5)
    assert report.slowest[0].exchange == "0"
    assert len(report.by_rule) == bounded.MAX_GROUPS + 1
    assert sum(row.count for row in report.by_rule) == 3000


def test_an_operation_finds_its_write_however_much_lies_between():
    write = line("decision", "w", rule="w") + line("request", "w", status=201, operation="w")
    report = report_of(write + failures(3000) + line("operation", "w"), rules=["w"])
    assert (report.totals.outcomes, report.left_out) == ({"succeeded": 1}, {})


def test_open_calls_past_the_bound_are_counted_and_owned_up_to(monkeypatch):
    monkeypatch.setattr(grouping, "OPEN_BYTES", 10_000)
    report = report_of(b"".join(line("decision", n) for n in range(3000)))
    assert report.totals.outcomes == {"unknown": 3000}
    assert report.left_out["joins"] > 1000
