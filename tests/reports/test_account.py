"""What stayed failed, what recovered, and what ended the run."""

import asyncio

import pytest

from armproxy import Match, Response, Retry, Rule
from armproxy.reports import account, as_html, as_json, as_markdown, as_text, failed_calls, summary
from armproxy.simulator.services.busy_parents import BusyParents
from armproxy.testing import GRAPH, GROUP, Harness, default_rules
from tests.reports.logs import line, log_of, report_of
from tests.rules.faults import NETWORK, STRANGER, always, script

THING = f"{GROUP}/providers/A.B/things/one"
THROTTLED = Response.of_error(429, "SubscriptionRequestsThrottled", "Slow down.")
LACKS = (
    "The client 'c' with object id 'o' does not have authorization to perform action "
    f"'A.B/things/read' over scope '{THING}' or the scope is invalid."
)


def at(second):
    return f"2026-03-01T12:{second // 60:02}:{second % 60:02}Z"


def run_of(*lines, exit_code=1, run="r", began=0):
    start = line("start", run=run, time=at(began))
    return b"".join([start, *lines, line("stop", run=run, exit_code=exit_code)])


@pytest.mark.parametrize("method", ["GET", "PUT"])
async def test_a_throttled_call_that_then_works_is_no_failure(method):
    proxy = Harness()
    script(proxy, method, THROTTLED, THROTTLED)
    for _ in range(3):
        await proxy.send(method, GROUP, {} if method == "PUT" else None)
        await proxy.clock.alarm(5)
    await proxy.send("GET", GROUP)
    report = report_of(log_of(proxy))
    assert (report.failures, report.totals.outcomes) == ([], {"recovered": 2, "succeeded": 1})
    assert (report.totals.throttled, report.totals.throttled_seconds) == (2, 10)
    [recovered] = report.recovered
    assert (recovered.status, recovered.tries, recovered.recovered_after) == (429, 3, 10)
    assert report_of(log_of(proxy), outcomes=["failed"]).totals.calls == 0


def test_calls_that_wait_side_by_side_cost_their_time_once():
    refused = [
        line("request", n, path=f"/{n}", status=429, time=at(n), duration_ms=0) for n in (0, 2)
    ]
    again = [line("request", f"b{n}", path=f"/{n}", time=at(n + 10), duration_ms=0) for n in (0, 2)]
    assert report_of(b"".join(refused + again)).totals.throttled_seconds == 12


async def test_a_busy_resources_429_is_not_throttling():
    proxy = Harness()
    always(proxy, "PUT", 429, "RetryableErrorDueToAnotherOperation")
    await proxy.send("PUT", THING, {})
    assert report_of(log_of(proxy)).totals.throttled == 0


async def test_a_throttled_poll_counts():
    proxy = Harness()
    deployment = f"{GROUP}/providers/Microsoft.Resources/deployments/d"
    first = await proxy.send("PUT", deployment, {"properties": {"template": {"resources": []}}})
    script(proxy, "GET", THROTTLED)
    for _ in range(2):
        await proxy.clock.alarm(5)
        await proxy.send("GET", first.headers.get("Azure-AsyncOperation"))
    totals = report_of(log_of(proxy)).totals
    assert (totals.throttled, totals.outcomes) == (1, {"succeeded": 1})


@pytest.mark.parametrize(
    ("url", "method", "other"),
    [
        (THING, "PUT", {"body": {"b": 2}}),
        (THING, "PUT", {"body": {"a": 1}, "caller": STRANGER}),
        (f"{GRAPH}/v1.0/groups", "POST", {"body": {"displayName": "other"}}),
    ],
)
async def test_another_change_on_the_same_path_is_no_recovery(url, method, other):
    proxy = Harness()
    script(proxy, method, Response.of_error(400, "No", "No."), Response.of(200, {}))
    await proxy.send(method, url, {"a": 1})
    await proxy.send(method, url, **other)
    report = report_of(log_of(proxy))
    assert (len(report.failures), report.recovered) == (1, [])


async def test_a_fingerprint_differs_from_run_to_run_so_no_value_can_be_guessed_from_it():
    proxies = Harness(), Harness()
    for proxy in proxies:
        await proxy.send("PUT", THING, {"password": "1234"})
    assert len({proxy.records[0]["fingerprint"] for proxy in proxies}) == 2


def test_a_later_run_does_not_undo_a_failure():
    assert len(report_of(line("request", status=409) + line("request", 2, run="s")).failures) == 1


def test_a_failure_outlasts_any_number_of_calls_that_recover(monkeypatch):
    monkeypatch.setattr(failed_calls, "HELD_BYTES", 5000)
    pairs = (
        line("request", f"{n}-{status}", status=status, path=f"/{n}")
        for n in range(500)
        for status in (429, 200)
    )
    report = report_of(line("request", "x", status=400) + b"".join(pairs), limit=3)
    assert [call.exchange for call in report.failures] == ["x"]
    assert report.left_out["recovered"] == 497


async def test_a_call_that_never_works_is_one_failure_with_its_tries():
    proxy = Harness()
    always(proxy, "GET", 500, "InternalServerError")
    for _ in range(4):
        await proxy.send("GET", THING)
    assert [call.tries for call in report_of(log_of(proxy)).failures] == [4]


@pytest.mark.parametrize(
    ("fields", "outcome"),
    [
        ({"method": "GET"}, "absent"),
        ({"method": "DELETE"}, "absent"),
        ({"method": "GET", "attempts": 5}, "failed"),
        ({"method": "PUT"}, "failed"),
        (
            {"method": "POST", "path": "/providers/Microsoft.Web/sites/s/config/backup/list"},
            "absent",
        ),
        ({"method": "POST", "path": "/providers/Microsoft.Web/sites/s/restart"}, "failed"),
    ],
)
def test_a_404_is_a_failure_only_where_the_resource_had_to_exist(fields, outcome):
    report = report_of(line("request", status=404, **fields))
    assert (report.totals.outcomes, len(report.failures)) == ({outcome: 1}, outcome == "failed")


async def test_a_read_that_works_or_finds_nothing_is_not_logged():
    proxy = Harness()
    assert [(await proxy.send("GET", path)).status for path in (GROUP, THING)] == [200, 404]
    assert proxy.records == []


class Patient(Rule):
    id = "patient"
    match = Match(statuses={409})

    async def on_response(self, request, response, context):
        return Retry("It is busy.", budget=60, after=20)


async def test_what_a_rule_got_through_is_recovered_and_its_wait_is_counted():
    proxy = Harness(Patient())
    script(proxy, "PUT", Response.of_error(409, "Busy", "Busy."))
    await proxy.send("PUT", THING, {})
    report = report_of(log_of(proxy))
    assert [(call.recovered_by, call.tries) for call in report.recovered] == [(["patient"], 2)]
    assert 20 <= report.totals.retry_wait_seconds <= 25


async def test_time_in_queues_is_counted():
    proxy = Harness(*default_rules())
    proxy.azure.resources.put(NETWORK, {})
    proxy.azure.service(BusyParents).enabled, proxy.azure.operations.seconds = True, 10
    await asyncio.gather(*(proxy.complete("PUT", f"{NETWORK}/subnets/{n}", {}) for n in "abc"))
    assert 18 <= report_of(log_of(proxy)).totals.queued_seconds <= 23


DENIED = line(
    "request",
    method="GET",
    path=THING,
    status=403,
    error={"code": "AuthorizationFailed", "message": LACKS},
)
ADDRESS = line("address", path=THING, address='module.m["a"].azurerm_thing.one')


@pytest.mark.parametrize("form", [as_text, as_markdown, as_html, as_json])
def test_every_format_leads_with_the_denial_that_ended_the_run(form):
    text = "".join(form.render(report_of(run_of(DENIED, ADDRESS))))
    opening = text.rpartition("</header>")[2][:400]
    for fact in ("exited with 1", "azurerm_thing.one", "A.B/things/read", THING):
        assert fact in opening


def test_the_terminal_has_the_reports_words():
    report = report_of(run_of(DENIED, ADDRESS))
    lines = summary.account_lines(report)
    assert lines[:3] == [report.verdict, "Missing permissions", "  Grant A.B/things/read"]
    assert f"    scope   {THING}" in lines


def test_a_denial_that_passed_is_no_missing_permission():
    report = report_of(DENIED + line("request", 2, method="GET", path=THING))
    assert (report.denials, len(report.recovered)) == ([], 1)


@pytest.mark.parametrize(
    ("log", "verdict"),
    [
        (run_of(exit_code=0), "The command succeeded."),
        (run_of(exit_code=130), "The command was interrupted (exit code 130)."),
        (run_of(), "The command exited with 1. No call to Azure stayed failed"),
        (line("start"), "The run has no end"),
        (
            run_of(
                line("request", status=400, error={"code": "Bad"}),
                line("operation", 2, outcome="unknown"),
            ),
            "The command exited with 1. 2 calls did not succeed, among them: PUT things/one "
            "failed: Bad.",
        ),
        (
            run_of(line("address", orphan=True, address="a.b")),
            "The command exited with 1. Azure went on to create a.b, which the state lacks.",
        ),
        (
            run_of(
                line("request", status=400),
                line("request", 2, method="GET", status=400, time=at(9)),
            ),
            "The command exited with 1. 2 calls did not succeed, among them: PUT things/one failed",
        ),
        (
            run_of(line("operation", outcome="unknown", error={"message": LACKS})),
            "The command exited with 1. Azure denied the polls of PUT things/one, which may have",
        ),
        (run_of(DENIED) + run_of(exit_code=0, run="s"), "The last run's command succeeded."),
    ],
)
def test_the_verdict(log, verdict):
    assert report_of(log).verdict.startswith(verdict)


def test_a_filtered_report_claims_nothing_about_the_whole_run():
    assert report_of(run_of(DENIED), resources=["other"]).verdict == ""


def test_an_orphan_comes_with_a_command_that_can_be_pasted():
    report = report_of(run_of(line("address", orphan=True, folder="my infra")))
    [section] = account.sections(report)
    assert section.footer.endswith("run: armproxy imports '--chdir=my infra' log")


def test_the_last_run_is_the_one_that_began_last_wherever_it_stands():
    early = run_of(line("request", 1, run="a"), run="a", began=1)
    late = run_of(line("request", 2, run="b", status=400), run="b", began=9)
    for log in (early + late, late + early, early + late + line("request", 3, run="a")):
        report = report_of(log, runs=["LAST"])
        assert ([run.id for run in report.runs], report.totals.outcomes) == (["b"], {"failed": 1})
