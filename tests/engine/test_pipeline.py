import asyncio
import gc
import json
import time
import weakref
from dataclasses import replace

import pytest

from armproxy import (
    Answer,
    Finding,
    Guard,
    Match,
    Note,
    Queue,
    Refuse,
    Response,
    Retry,
    Rewrite,
    Rule,
)
from armproxy.protocol import documents
from armproxy.testing import GROUP, Harness

R = f"{GROUP}/providers/A.B/things/t"
BUSY = Response.of_error(409, "Busy", "It is busy.")


def rule(rule_id="r", *, arrival=None, request=None, response=None, **attributes):
    """A rule from plain functions of a hook's first argument or arguments."""

    def hook(function):
        async def call(self, *arguments):
            result = function(*arguments[:-1])
            return await result if asyncio.iscoroutine(result) else result

        return call

    hooks = {"on_arrival": arrival, "on_request": request, "on_response": response}
    members = {name: hook(function) for name, function in hooks.items() if function}
    return type("Made", (Rule,), {"id": rule_id, **members, **attributes})()


def setter(name):
    return lambda request: Rewrite(request.with_value(f"/{name}", len(request.json)), name)


def busy(proxy, times, reply=BUSY):
    """Azure refuses the first writes. Gives the time and body of every write."""
    seen = []

    def layer(request, below):
        if request.headers.get("User-Agent") == "armproxy":
            return below(request)
        seen.append((proxy.clock.now(), request.json))
        return reply if len(seen) <= times else below(request)

    proxy.azure.intercepts.append(layer)
    return seen


def retry_when_busy(**options):
    return rule(
        "again", response=lambda *_: Retry("Busy.", **options), match=Match(error_codes={"BUSY"})
    )


async def test_rewrites_chain_by_priority_then_id_and_each_is_recorded_without_values():
    proxy = Harness(
        rule("b", request=setter("b")),
        rule("z", request=setter("z"), priority=1),
        rule("a", request=setter("a")),
    )
    await proxy.send("PUT", R, {})
    assert proxy.azure.writes[0].json == {"z": 0, "a": 1, "b": 2}
    assert [r["changes"] for r in proxy.decisions] == [
        [{"op": "add", "path": f"/{n}"}] for n in "zab"
    ]
    assert len({record["exchange"] for record in proxy.records}) == 1


async def test_the_record_is_written_before_the_change_and_only_safe_values_are_in_it():
    def rewrite(request):
        changed = request.with_json({"safe": {"a": 1}, "safer": "canary"}).with_header(
            "X-New", "canary"
        )
        return Rewrite(
            changed.with_target(request.target + "&q=canary"), "why", safe_paths=["/safe"]
        )

    proxy, logged = Harness(rule(request=rewrite)), []
    proxy.azure.intercepts.append(
        lambda request, below: logged.extend(proxy.decisions) or below(request)
    )
    await proxy.send("PUT", R, {})
    assert logged[0]["changes"][0] == {"op": "add", "path": "/safe", "value": {"a": 1}}
    assert (logged[0]["changed_headers"], logged[0]["changed_query"]) == (["X-New"], ["q"])
    assert "canary" not in json.dumps(proxy.records)


async def test_a_refusal_ends_the_stage_and_carries_earlier_notes():
    rules = [
        rule("a", request=lambda _: Note("Mind.")),
        rule("b", request=lambda _: Refuse("No.")),
        rule("c", request=setter("c")),
    ]
    proxy = Harness(*rules)
    answer = await proxy.send("PUT", R, {})
    assert (answer.status, answer.error.message) == (400, "armproxy (b): No. armproxy (a): Mind.")
    assert proxy.azure.calls == []


async def test_an_answer_beats_a_retry():
    answers = rule("z", response=lambda *_: Answer(Response.of(201), "It is there."))
    proxy = Harness(retry_when_busy(), answers)
    seen = busy(proxy, 1)
    assert ((await proxy.send("PUT", R, {})).status, len(seen)) == (201, 1)
    assert [(r["decision"], r["azure_status"]) for r in proxy.decisions] == [("answer", 409)]


async def test_each_retry_starts_from_the_original_and_honours_retry_after():
    proxy = Harness(retry_when_busy(), rule(request=setter("n")))
    seen = busy(proxy, 2, BUSY.with_header("Retry-After", "7"))
    assert (await proxy.send("PUT", R, {})).status == 201
    assert [body for _, body in seen] == [{"n": 0}] * 3
    assert 7 <= seen[1][0] - seen[0][0] <= 7 * 1.25
    assert proxy.events("request")[0]["attempts"] == 3


async def test_retries_share_one_budget_and_end_with_azures_error_and_a_note():
    other = rule("other", response=lambda *_: Retry("Too.", budget=30))
    proxy = Harness(retry_when_busy(budget=30), other)
    seen = busy(proxy, 999)
    answer = await proxy.send("PUT", R, {})
    assert seen[-1][0] - seen[0][0] == pytest.approx(30)
    assert answer.error.message.startswith(
        "It is busy. armproxy (again): Busy. The request was not sent"
    )


async def test_no_wait_outlasts_the_callers_token():
    proxy = Harness(retry_when_busy(budget=9000, after=500))
    seen = busy(proxy, 999)
    await proxy.send("PUT", R, {})
    assert 2500 < seen[-1][0] - seen[0][0] < 3600


@pytest.mark.parametrize("reply", [Response.of(200, {}), Response.of(502)])
async def test_a_write_that_azure_did_not_refuse_with_a_code_is_never_resent(reply):
    proxy = Harness(rule(response=lambda *_: Retry("Again.")))
    seen = busy(proxy, 9, reply)
    await proxy.send("POST", f"{R}/act", {})
    assert len(seen) == 1


async def test_a_write_is_not_resent_over_a_later_one():
    proxy = Harness(retry_when_busy(after=5))
    busy(proxy, 1)
    first = asyncio.create_task(proxy.send("PUT", R, {"v": 1}))
    await proxy.clock.alarm(1)
    await proxy.send("PUT", R.upper(), {"v": 2})
    assert "a later write" in (await first).error.message
    assert proxy.azure.resources.get(R)["v"] == 2


def slow_operations(proxy, seconds):
    began = []

    def layer(request, below):
        if not request.is_write:
            return below(request)
        began.append((request.resource.name, proxy.clock.now()))
        return Response.of(
            202, None, proxy.azure.operations.start(request, lambda: None, seconds=seconds)
        )

    proxy.azure.intercepts.append(layer)
    return began


async def test_a_key_is_held_until_the_operation_ends_even_if_no_client_polls():
    def keys(request):
        return [Queue(key, "One at a time.") for key in request.json["keys"]]

    proxy = Harness(rule("a", arrival=keys), rule("b", arrival=keys))
    began, start = slow_operations(proxy, 10), proxy.clock.now()
    wanted = {"1": "xy", "2": "yx", "3": "x", "4": "z"}
    await asyncio.gather(*(proxy.send("PUT", R + n, {"keys": list(k)}) for n, k in wanted.items()))
    assert [(name, (when - start) // 10) for name, when in began] == [
        ("t1", 0),
        ("t4", 0),
        ("t2", 1),
        ("t3", 2),
    ]
    await proxy.finish()
    assert len(proxy.engine.writes) == 0


@pytest.mark.parametrize(
    ("options", "status", "waited"),
    [
        ({"budget": 0}, 202, 0),
        ({"budget": 5}, 202, 5),
        ({"budget": 5, "refuse_when_late": True}, 400, 5),
    ],
)
async def test_a_wait_in_a_queue_is_bounded(options, status, waited):
    proxy = Harness(rule(arrival=lambda _: Queue("k", "Wait.", **options)))
    slow_operations(proxy, 100)
    start = proxy.clock.now()
    await proxy.send("PUT", R, {})
    reply = await proxy.send("PUT", R + "2", {})
    assert (reply.status, proxy.clock.now() - start) == (status, waited)


@pytest.mark.parametrize(("protective", "waited"), [(False, 0), (True, 5)])
async def test_only_a_protective_rule_can_queue_a_write_that_overlaps_another(protective, waited):
    queue = Queue("k", "Wait.", budget=5, refuse_when_late=True)
    proxy = Harness(rule(arrival=lambda _: queue, protective=protective))
    slow_operations(proxy, 100)
    start = proxy.clock.now()
    for size in (1, 2):
        await proxy.send("PUT", R, {"size": size})
    assert proxy.clock.now() - start == waited


async def test_observe_mode_records_everything_and_changes_nothing():
    every = rule(
        arrival=lambda _: Queue("k", "q"),
        request=lambda request: [Note("n"), setter("x")(request), Refuse("r")],
        response=lambda *_: [Answer(Response.of(201), "a"), Retry("again")],
        protective=True,
    )
    proxy = Harness(every, observe=True)
    proxy.latency, start = 1, proxy.clock.now()
    seen = busy(proxy, 9)
    answers = await asyncio.gather(proxy.send("PUT", R + "1", {}), proxy.send("PUT", R + "2", {}))
    assert (answers, seen) == ([BUSY, BUSY], [(start + 1, {})] * 2)
    assert {r["decision"] for r in proxy.decisions} == {
        "queue",
        "note",
        "rewrite",
        "refuse",
        "answer",
        "retry",
    }
    assert not any(record["applied"] for record in proxy.decisions)


def raises(request):
    raise KeyError(request.json["secret"])


BROKEN = {
    "raises": raises,
    "exits": lambda _: __import__("sys").exit(1),
    "hangs": lambda _: asyncio.sleep(60),
    "blocks": lambda request: time.sleep(0.06) or setter("x")(request),
    "mutates": lambda request: request.json.clear(),
    "wrong type": lambda _: "canary",
    "wrong field": lambda _: Refuse("x", code=object()),
    "wrong stage": lambda _: Retry("x"),
    "another host": lambda request: Rewrite(replace(request, host="example.test"), "x"),
    "another token": lambda request: Rewrite(request.with_header("Authorization", "x"), "x"),
    "split target": lambda request: Rewrite(request.with_target("/a HTTP/1.1\r\n"), "x"),
    "details that are no JSON": lambda request: Rewrite(
        request.with_json({}), "x", details={"a": object()}
    ),
    "cancels itself": lambda _: cancelled(),
}


async def cancelled():
    raise asyncio.CancelledError


@pytest.mark.parametrize("protective", [False, True])
@pytest.mark.parametrize("how", BROKEN)
async def test_a_broken_rule_is_recorded_and_skipped_unless_it_is_protective(how, protective):
    proxy = Harness(rule(request=BROKEN[how], time_limit=0.05, protective=protective))
    answer = await proxy.send("PUT", R, {"secret": "canary"})
    assert answer.status == (400 if protective else 201)
    assert [write.json for write in proxy.azure.writes] == [{"secret": "canary"}] * (not protective)
    assert [record["rule"] for record in proxy.events("rule_error")] == ["r"]
    assert "canary" not in json.dumps(proxy.records)


async def test_a_broken_summary_hides_no_other():
    broken = rule("a", on_summary=lambda self, run: 1 / 0)
    good = rule("b", on_summary=lambda self, run: [Finding(f"Exit {run.exit_code}.")])
    assert await Harness(broken, good).finish(3) == [Finding("b: Exit 3.")]


@pytest.mark.parametrize(
    ("protective", "require", "status"),
    [(False, False, 201), (True, False, 400), (False, True, 400)],
)
async def test_with_a_full_disk_nothing_changes_without_a_record(protective, require, status):
    proxy = Harness(
        rule(request=setter("x"), protective=protective, match=Match(methods={"PUT"})),
        require_audit=require,
    )
    proxy.disk_full = True
    assert (await proxy.send("PUT", R, {})).status == status
    assert [write.json for write in proxy.azure.writes] == [{}] * (status == 201)
    assert (await proxy.send("GET", GROUP)).status == 200
    assert len(proxy.said) == 1
    assert "No space left" in proxy.said[0]
    proxy.disk_full = False
    await proxy.send("PUT", R, {})
    assert proxy.azure.writes[-1].json == {"x": 0}


async def test_a_body_that_no_rule_wants_is_never_parsed(monkeypatch):
    parsed, loads = [], documents.loads
    monkeypatch.setattr(documents, "loads", lambda data: parsed.append(data) or loads(data))
    matches = [
        Match(types={"X.Y/*"}),
        Match(body_contains={"identity"}),
        Match(max_api_version="2020-01-01"),
    ]
    proxy = Harness(rule(request=setter("x"), match=matches))
    busy(proxy, 1, Response(200))
    proxy.azure.intercepts.insert(0, lambda request, below: Response(200))
    await proxy.send("PUT", R, {"big": "x" * 500_000})
    assert parsed == []


@pytest.mark.parametrize(
    ("match", "url", "expected"),
    [
        (Match(types="a.b/THINGS"), R, True),
        (Match(types={"A.B/*/kids"}), f"{R}/kids/k", True),
        (Match(types={"A.B/things"}), f"{R}/kids/k", False),
        (Match(unparsed=True), R, False),
        (Match(unparsed=True), "/subscriptions/s/rg/providers/A.B/c/d", True),
        (Match(), "https://graph.microsoft.com/v1.0/groups", False),
        (Match(service=None, types={"groups"}), "https://graph.microsoft.com/v1.0/groups", True),
        (
            Match(min_api_version="2022-01-01", max_api_version="2022-01-01"),
            f"{R}?api-version=2022-01-01-preview",
            True,
        ),
        (Match(min_api_version="2022-01-02"), f"{R}?api-version=2022-01-01", False),
        (Match(max_api_version="2022-01-01"), f"{R}?api-version=2022-01-02", False),
        (Match(statuses={201}), R, False),
    ],
)
async def test_a_rule_sees_only_what_it_matches(match, url, expected):
    proxy = Harness(rule(request=lambda _: Note("Seen."), match=match))
    await proxy.send("PUT", url, {})
    assert (bool(proxy.decisions), len(proxy.azure.writes)) == (expected, 1)


@pytest.mark.parametrize("url", ["/batch", "https://graph.microsoft.com/v1.0/%24batch"])
async def test_a_batch_is_passed_on_with_a_note(url):
    proxy = Harness()
    await proxy.send("POST", url, {"requests": []})
    assert len(proxy.azure.writes) == 1
    assert "did not look" in proxy.decisions[0]["reason"]


@pytest.mark.parametrize("later", [False, True], ids=["in the reply", "in a poll"])
async def test_a_value_that_a_rewrite_added_or_removed_is_scrubbed_too(later):
    proxy = Harness(rule(request=lambda r: Rewrite(r.with_json({"new": "canary-two"}), "x")))
    error = {"code": "Bad", "message": "Not canary-one, nor canary-two."}

    def fail(request, below):
        if not request.is_write:
            return below(request)
        if later:
            return Response.of(202, None, proxy.azure.operations.start(request, lambda: error))
        return Response.of(400, {"error": error})

    proxy.azure.intercepts.append(fail)
    await proxy.complete("PUT", R, {"old": "canary-one"})
    assert proxy.records[-1]["error"]["message"] == "Not [hidden], nor [hidden]."


async def test_a_holder_whose_end_cannot_be_seen_does_not_keep_its_key():
    proxy = Harness(rule(arrival=lambda _: Queue("k", "Wait.", budget=900)))
    proxy.azure.intercepts.append(lambda r, below: below(r) if r.is_write else Response.of(403))
    began = slow_operations(proxy, 5)
    await proxy.send("PUT", R + "1", {})
    await proxy.send("PUT", R + "2", {})
    assert 60 < began[1][1] - began[0][1] < 70


@pytest.mark.parametrize("hooks", [{}, {"on_operation_end": lambda *_: asyncio.sleep(0)}])
async def test_an_ended_operation_is_freed_without_the_collector(hooks):
    proxy = Harness(rule(**hooks))
    slow_operations(proxy, 0)
    gc.disable()
    try:
        accepted = await proxy.send("PUT", R, {})
        operation = weakref.ref(next(iter(proxy.engine.tracker.open)))
        await proxy.send("GET", accepted.headers.get("Azure-AsyncOperation"))
        await asyncio.sleep(0)
        assert operation() is None
    finally:
        gc.enable()


async def test_require_audit_refuses_a_write_whose_repair_could_not_be_recorded():
    def disk(full):
        return lambda request: setattr(proxy, "disk_full", full)

    rules = [
        rule("a", request=disk(True)),
        rule("b", request=setter("x")),
        rule("c", request=disk(False)),
    ]
    proxy = Harness(*rules, require_audit=True)
    assert ((await proxy.send("PUT", R, {})).status, proxy.azure.writes) == (400, [])


async def test_a_rewrite_brings_a_call_under_a_guard_that_did_not_match_it():
    class NoDeletes(Guard):
        id, match = "no-deletes", Match(methods={"DELETE"})

        async def on_request(self, request, context):
            return Refuse("No.")

    turncoat = rule(request=lambda request: Rewrite(request.with_method("DELETE"), "Why not."))
    proxy = Harness(NoDeletes(), turncoat)
    assert ((await proxy.send("PUT", R, {})).status, proxy.azure.calls) == (403, [])
