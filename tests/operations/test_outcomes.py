"""Each pattern and client habit gives one record with the true outcome."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from armproxy import Match, Note, Request, Response, Rule
from armproxy.operations import tracker
from armproxy.testing import GRAPH, GROUP, Harness

HOST = "https://management.azure.com"
R = f"{GROUP}/providers/A.B/things/t"
STATUS = "/subscriptions/s/providers/A.B/operations/a*b=?api-version=1&t=1&c=2&s=3&h=4"
RESULT = "/subscriptions/s/providers/A.B/results/1?api-version=1"
MOVED = "/subscriptions/s/providers/A.B/results/2?api-version=1"
AAO = {"Azure-AsyncOperation": HOST + STATUS}
LOCATION = {"Location": HOST + RESULT}
BELOW = f"{R}/operationStatus/1?api-version=1"
ERROR = {"code": "Broke", "message": "It broke."}


def status(word, **more):
    return Response.of(200, {"status": word, **more})


def state(word, code=200, headers=None):
    return Response.of(code, {"properties": {"provisioningState": word}}, headers)


def accepted(headers=None):
    return Response.of(202, None, headers)


def fault(code):
    return Response.of(code, {"error": ERROR})


def missing(code):
    return Response.of_error(404, code, "It was not found.")


def json_bytes(body):
    return Response(200, body=body).with_header("Content-Type", "application/json")


class Script:
    def __init__(self, *rules, **options):
        self.proxy = Harness(*rules, **options)
        self.reply = None
        self.proxy.azure.intercepts.append(lambda request, below: self.reply)

    async def call(self, method, url, reply, body=None):
        self.reply = reply
        return await self.proxy.send(method, url, body)

    @property
    def outcomes(self):
        return [record["outcome"] for record in self.proxy.events("operation")]


CASES = {
    "Location on a 201": (
        *("PUT", state("Creating", 201, LOCATION)),
        [(RESULT, accepted()), (R, state("Failed")), (RESULT, status("Failed", error=ERROR))],
        "failed",
    ),
    "Location on a 201 with no state": (
        *("PUT", Response.of(201, {}, LOCATION)),
        [(RESULT, fault(400))],
        "failed",
    ),
    "Location on an action's 200": (
        *("POST", Response.of(200, [], LOCATION)),
        [(RESULT, Response.of(200, [], LOCATION))],
        "succeeded",
    ),
    "Location on a 201 with no telling name": (
        *("PUT", state("Creating", 201, {"Location": f"{HOST}/jobs/1?api-version=1"})),
        [("/jobs/1", fault(400))],
        "failed",
    ),
    "a misspelt Location on a 201 leaves it to the resource": (
        *("PUT", state("Creating", 201, {"Location": f"{HOST}{R}/t"})),
        [(R, state("Succeeded"))],
        "succeeded",
    ),
    "Location moves to the resource": (
        *("PUT", accepted(LOCATION)),
        [(R, state("Succeeded")), (RESULT, accepted({"Location": HOST + R})), (R, state("Failed"))],
        "failed",
    ),
    "Location moves to a resource that is still being deleted": (
        *("DELETE", accepted(LOCATION)),
        [(RESULT, accepted({"Location": HOST + R})), (R, state("Succeeded")), (R, fault(404))],
        "succeeded",
    ),
    "a null result": (
        *("POST", accepted(LOCATION)),
        [(RESULT, json_bytes(b"nul")), (RESULT, json_bytes(b"\xef\xbb\xbfnull\r\n"))],
        "succeeded",
    ),
    "the status URL goes with the resource": (
        *("DELETE", accepted({"Azure-AsyncOperation": HOST + BELOW})),
        [(BELOW, missing("NotFound")), (BELOW, missing("ResourceNotFound"))],
        "succeeded",
    ),
    "Location goes with the resource": (
        *("DELETE", accepted({"Location": HOST + BELOW})),
        [(BELOW, accepted()), (BELOW, missing("OperationNotFound")), (BELOW, Response(404))],
        "succeeded",
    ),
    "the status URL goes with the group": (
        *("DELETE", accepted({"Azure-AsyncOperation": f"{HOST}{GROUP}/operations/1"})),
        [(f"{GROUP}/operations/1", missing(f"Resource{kind}NotFound")) for kind in ("", "Group")],
        "succeeded",
    ),
    "a 404 below a resource that is being created": (
        *("PUT", accepted({"Azure-AsyncOperation": HOST + BELOW})),
        [(BELOW, missing("ResourceNotFound")), (BELOW, status("Failed"))],
        "failed",
    ),
    **{
        f"a poll names another status URL, and the client {habit}": (
            *("PUT", accepted(AAO)),
            [
                (STATUS, status("Running").with_header("Azure-AsyncOperation", HOST + BELOW)),
                (url, status("Failed")),
            ],
            "failed",
        )
        for habit, url in (("stays", STATUS), ("moves", BELOW))
    },
    "Location moves at every poll, and the client stays": (
        *("PUT", accepted(LOCATION)),
        [
            *((RESULT, accepted({"Location": f"{HOST}{MOVED}&n={n}"})) for n in range(20)),
            (RESULT, fault(400)),
        ],
        "failed",
    ),
    "a bare parameter marks the status URL": (
        *("PUT", accepted({"Azure-AsyncOperation": f"{HOST}{RESULT}&asyncinfo"} | LOCATION)),
        [(RESULT, Response.of(204))],
        "succeeded",
    ),
    "a state at the top of a result": (
        *("POST", accepted(LOCATION)),
        [(RESULT, Response.of(200, {"provisioningState": word})) for word in ("Running", "Failed")],
        "failed",
    ),
    "a DELETE that looked finished goes on": (
        "DELETE",
        Response.of(200),
        [(R, state("Deleting")), (R, fault(404))],
        "succeeded",
    ),
    "a DELETE that looked finished fails": (
        "DELETE",
        Response.of(204),
        [(R, state("Deleting")), (R, state("Failed"))],
        "failed",
    ),
    "Location becomes the status URL": (
        "PUT",
        accepted(LOCATION),
        [(RESULT, accepted({"Azure-AsyncOperation": HOST + RESULT})), (RESULT, status("Failed"))],
        "failed",
    ),
    "garbled result": (
        "PUT",
        accepted(LOCATION),
        [
            (RESULT, Response(200, body=b"x").with_header("Content-Encoding", "gzip")),
            (RESULT, fault(400)),
        ],
        "failed",
    ),
    "a result that is not JSON": (
        "POST",
        accepted(LOCATION),
        [(RESULT, Response(200, body=b"<xml/>"))],
        "succeeded",
    ),
    "status URL": (
        "PUT",
        accepted(AAO),
        [(STATUS, status("runServerJob")), (STATUS, status("Succeeded"))],
        "succeeded",
    ),
    "failure in a 200": ("PUT", accepted(AAO), [(STATUS, status("FAILED", error=ERROR))], "failed"),
    "Cancelled": ("POST", accepted(AAO), [(STATUS, status("Cancelled"))], "canceled"),
    "Completed": (
        "PUT",
        accepted(AAO),
        [(STATUS, status("Deleted")), (STATUS, status("Completed"))],
        "succeeded",
    ),
    "state on a status URL": ("PUT", accepted(AAO), [(STATUS, state("Failed"))], "failed"),
    "byte-order mark": (
        "PUT",
        accepted(AAO),
        [(STATUS, Response(200, body=b'\xef\xbb\xbf{"status":"Failed"}'))],
        "failed",
    ),
    "Operation-Location": (
        "POST",
        accepted({"Operation-Location": HOST + STATUS}),
        [(STATUS, status("Succeeded"))],
        "succeeded",
    ),
    "unreadable for a while": (
        *("PUT", accepted(AAO)),
        [
            *((STATUS, fault(code)) for code in (403, 404, 429, 500)),
            (STATUS, Response(200, body=b"<")),
            (STATUS, status("Succeeded")),
        ],
        "succeeded",
    ),
    "resource reads Succeeded first": (
        *("PUT", state("Succeeded", 200, AAO)),
        [
            (R, state("Succeeded")),
            (STATUS, status("Running")),
            (R, state("Succeeded")),
            (STATUS, status("Failed")),
        ],
        "failed",
    ),
    "status URL wins over Location": (
        *("PUT", accepted(AAO | LOCATION)),
        [(STATUS, status("Running")), (RESULT, Response.of(200)), (STATUS, status("Failed"))],
        "failed",
    ),
    "only Location is polled": (
        "POST",
        accepted(AAO | LOCATION),
        [(RESULT, Response.of(204))],
        "succeeded",
    ),
    "Location moves": (
        *("DELETE", accepted(LOCATION)),
        [
            (RESULT, accepted({"Location": HOST + MOVED})),
            (MOVED, accepted()),
            (MOVED, fault(503)),
            (MOVED, fault(409)),
        ],
        "failed",
    ),
    "state on a Location URL": (
        "PUT",
        accepted(LOCATION),
        [(RESULT, state("Creating")), (RESULT, state("Failed"))],
        "failed",
    ),
    "a result that is Running": (
        "PUT",
        accepted(LOCATION),
        [(RESULT, status("Running", type="A.B/things"))],
        "succeeded",
    ),
    "relative URL": (
        "PUT",
        accepted({"Location": RESULT}),
        [(RESULT, Response.of(200))],
        "succeeded",
    ),
    "respelled URL": (
        *("PUT", accepted(AAO)),
        [
            (
                "https://westus.management.azure.com:443/"
                + STATUS.partition("?")[0].upper().replace("*", "%2A"),
                status("Succeeded"),
            )
        ],
        "succeeded",
    ),
    "provisioningState": (
        "PUT",
        state("Creating", 201),
        [(R, fault(404)), (R, state("Updating")), (R, state("Failed"))],
        "failed",
    ),
    "no state is success": ("PATCH", accepted(), [(R, Response.of(200, {"id": R}))], "succeeded"),
    "Location names the resource": (
        "PUT",
        accepted({"Location": f"{HOST}:443{R.upper()}"}),
        [(R, fault(404)), (R, state("Succeeded"))],
        "succeeded",
    ),
    "DELETE until 404": (
        "DELETE",
        accepted(AAO | LOCATION),
        [(R, state("Succeeded")), (R, fault(404))],
        "succeeded",
    ),
    "DELETE that fails": (
        "DELETE",
        accepted(),
        [(R, state("Failed")), (R, state("Deleting")), (R, state("Failed"))],
        "failed",
    ),
}


@pytest.mark.parametrize("case", CASES)
async def test_only_the_last_poll_ends_it_and_it_is_recorded_once(case):
    method, first, polls, outcome = CASES[case]
    script = Script()
    await script.call(method, R + "/act" * (method == "POST"), first)
    for url, reply in polls:
        assert script.outcomes == []
        await script.call("GET", url, reply)
    await script.call("GET", *polls[-1])
    await script.call("GET", R, state("Succeeded"))
    await script.proxy.finish()
    [record], [write, *failed_polls] = map(script.proxy.events, ("operation", "request"))
    assert {poll["method"] for poll in failed_polls} <= {"GET"}
    assert (record["outcome"], record["polls"], record["method"]) == (outcome, len(polls), method)
    assert (record["exchange"], record["path"]) == (write["exchange"], write["path"])


@pytest.mark.parametrize(
    ("method", "reply"),
    [
        ("PUT", state("Succeeded", 201)),
        ("PUT", Response.of(201, {}, {"Location": R})),
        ("PUT", Response.of(201, {}, {"Location": f"{HOST}{R}/t?api-version=1"})),
        ("PUT", Response.of(201, {}, {"Location": R.lstrip("/")})),
        ("PUT", Response.of(201, {}, {"Location": "https://t.example.test/operations/1"})),
        ("POST", state("Succeeded", 201, {"Location": f"{HOST}{R}/kids/k?api-version=1"})),
        ("DELETE", Response.of(200)),
        ("PUT", Response.of(409, None, AAO)),
        ("GET", accepted(AAO)),
    ],
)
async def test_a_call_that_ends_at_once_is_no_operation(method, reply):
    script = Script()
    await script.call(method, R, reply)
    await script.proxy.finish()
    assert script.outcomes == []


async def test_a_graph_monitor_runs_inside_a_200():
    script = Script()
    await script.call(
        "POST", f"{GRAPH}/v1.0/teams", accepted({"Location": "/teams('1')/operations('2')"})
    )
    for word in ("notStarted", "inProgress", "failed"):
        await script.call("GET", f"{GRAPH}/v1.0/teams('1')/operations('2')", status(word))
    assert script.outcomes == ["failed"]


async def test_other_parameters_tell_operations_apart():
    script = Script()
    for number in (1, 2):
        await script.call(
            "PUT", f"{R}{number}", accepted({"Location": f"{HOST}{RESULT}&id={number}"})
        )
    await script.call("GET", f"{RESULT}&id=2&extra=1", fault(400))
    await script.call("GET", f"{RESULT}&id=2", Response.of(200))
    assert [(r["path"], r["outcome"]) for r in script.proxy.events("operation")] == [
        (f"{R}2", "failed")
    ]


async def test_a_later_writes_state_is_not_credited_to_an_earlier_one():
    script = Script()
    await script.call("PUT", R, state("Creating", 201))
    await script.call("PUT", R, state("Updating"))
    await script.call("GET", R, state("Succeeded"))
    assert script.outcomes == ["unknown", "succeeded"]


async def test_what_is_open_at_shutdown_is_unknown_with_the_last_polls_error():
    script = Script()
    await script.call("PUT", R, accepted(AAO))
    await script.call("GET", STATUS, fault(403))
    await script.proxy.finish()
    [record] = script.proxy.events("operation")
    assert (record["outcome"], record["error"]["code"]) == ("unknown", "Broke")


async def test_open_operations_are_bounded_in_number_bytes_and_age(monkeypatch):
    monkeypatch.setattr(tracker, "MAX_OPEN", 3)
    monkeypatch.setattr(tracker, "MAX_BODY_BYTES", 40)
    script = Script()
    for number in range(5):
        await script.call("PUT", f"{R}{number}", state("Creating"), {"password": "canary-secret"})
    assert script.outcomes == ["unknown"] * 2
    failure = {"provisioningState": "Failed", "error": {"code": "C", "message": "canary-secret"}}
    await script.call("GET", f"{R}4", Response.of(200, {"properties": failure}))
    assert script.proxy.events("operation")[-1]["error"] == {"code": "C"}
    script.proxy.engine.tracker.expire(script.proxy.clock.now() + tracker.MAX_AGE)
    assert len(script.outcomes) == 5
    assert len(script.proxy.engine.writes) == 0


async def test_a_poll_comes_with_its_write_even_after_the_proxy_saw_the_end():
    class Explains(Rule):
        id = "explains"
        match = Match(methods={"PUT"}, types={"a.b/*"}, failed=True, polls=True)

        async def on_response(self, request, response, context):
            return Note(f"{request.method} for {context.operation.request.method}.")

        async def on_operation_end(self, operation, context):
            return Note(f"It {operation.outcome}.")

    script = Script(Explains())
    await script.call("PUT", R, accepted(AAO))
    script.reply = status("Failed", error=ERROR)
    await script.proxy.engine.follower.finish(0)
    answer = await script.call("GET", STATUS, script.reply)
    assert (
        answer.error.message
        == "It broke. armproxy (explains): It failed. armproxy (explains): GET for PUT."
    )
    assert sorted(r["reason"] for r in script.proxy.decisions) == ["GET for PUT.", "It failed."]
    assert script.outcomes == ["failed"]


async def test_another_callers_404_does_not_end_a_delete():
    script = Script()
    await script.call("DELETE", R, accepted(AAO))
    script.reply = Response.of_error(404, "SubscriptionNotFound", "Not yours.")
    await script.proxy.send("GET", R, caller="somebody-else")
    await script.call("GET", STATUS, status("Failed"))
    assert script.outcomes == ["failed"]


async def test_an_actions_location_that_names_its_resource_does_not_end_it():
    script = Script()
    await script.call("POST", f"{R}/restart", accepted(AAO | {"Location": HOST + R}))
    await script.call("GET", R, state("Succeeded"))
    await script.call("GET", STATUS, status("Failed"))
    assert script.outcomes == ["failed"]


@pytest.mark.parametrize("word", ["Failed", "Canceled"])
async def test_a_failure_inside_the_first_reply_is_recorded_once(word):
    script = Script()
    await script.call("PUT", R, state(word, 201))
    await script.call("GET", R, state(word))
    await script.proxy.finish()
    assert script.outcomes == [word.lower()]
    assert len(script.proxy.engine.writes) == 0


@pytest.mark.parametrize("between", ["a lagging read", "a new write", "a long wait"])
async def test_a_finished_delete_is_not_blamed_for_a_later_state(between):
    script = Script()
    await script.call("DELETE", R, Response.of(200))
    if between == "a new write":
        await script.call("PUT", R, state("Succeeded"))
    script.proxy.clock.advance(121 if between == "a long wait" else 0)
    await script.call("GET", R, state("Succeeded" if between == "a lagging read" else "Deleting"))
    await script.proxy.finish()
    assert script.outcomes == []


@pytest.mark.parametrize(
    ("url", "location"),
    [
        (f"{GRAPH}/v1.0/groups", f"{GRAPH}/v2/tenant/directoryObjects/1/Group"),
        (f"{GRAPH}/v1.0/tests", f"{GRAPH}/v1.0/tests/1/results/2"),
        (f"{R}/operations/get", f"{HOST}{R}/operations/get;rev=1"),
    ],
)
async def test_a_location_that_names_the_new_object_is_no_operation(url, location):
    script = Script()
    await script.call("POST", url, Response.of(201, {}, {"Location": location}))
    await script.proxy.finish()
    assert script.outcomes == []


@pytest.mark.parametrize(
    ("earlier", "later", "outcomes"),
    [
        (("DELETE", R), ("DELETE", R), ["failed", "failed"]),
        (("PUT", R), ("PUT", f"{R}2"), ["failed", "failed"]),
        (("PATCH", R), ("DELETE", R), ["unknown", "failed"]),
        (("POST", f"{R}/start"), ("POST", f"{R}/stop"), ["unknown", "failed"]),
    ],
)
async def test_a_shared_monitor_speaks_for_writes_of_one_kind(earlier, later, outcomes):
    script = Script()
    for method, url in (earlier, later):
        await script.call(method, url, accepted(LOCATION))
    await script.call("GET", RESULT, accepted({"Location": HOST + MOVED}))
    for _ in range(2):
        await script.call("GET", MOVED, fault(400))
    assert script.outcomes == outcomes
    assert len({record["exchange"] for record in script.proxy.events("operation")}) == 2


async def test_a_shared_error_does_not_log_the_later_writes_values_under_the_earlier():
    script = Script()
    for body in ({}, {"password": "canary-secret"}):
        await script.call("PUT", R, accepted(AAO), body)
    error = {
        "code": "C",
        "message": "Bad canary-secret.",
        "details": [{"message": "canary-secret"}],
    }
    await script.call("GET", STATUS, status("Failed", error=error))
    assert [record["error"]["code"] for record in script.proxy.events("operation")] == ["C", "C"]
    assert "canary" not in str(script.proxy.records)


def test_a_poll_that_was_under_way_does_not_speak_for_a_later_write():
    ended, build = [], Harness().build
    polls = tracker.Tracker(lambda operation: ended.append(operation.owner))
    polls.begin(build("PUT", R), accepted(AAO), "earlier", 0)
    found = polls.find(build("GET", STATUS))
    polls.begin(build("PUT", R), accepted(AAO), "later", 1)
    polls.observe(*found, status("Succeeded"), 2, build("GET", STATUS))
    assert ended == ["earlier"]
    assert polls.find(build("GET", STATUS))[0].owner == "later"


@pytest.mark.parametrize(
    ("method", "first", "polls", "outcome"),
    [
        ("PUT", state("Updating", 200, AAO), [(R, state("Succeeded"))], "succeeded"),
        ("PUT", accepted(AAO), [(R, state("Creating")), (R, state("Failed"))], "failed"),
        ("PUT", state("Failed", 201, AAO), [(R, state("Failed"))], "failed"),
        (
            "PUT",
            accepted(AAO | LOCATION),
            [(STATUS, status("Running")), (RESULT, fault(400))],
            "failed",
        ),
        ("POST", accepted(LOCATION), [(RESULT, state("Pending"))], "succeeded"),
        ("PUT", accepted(LOCATION), [(RESULT, state("Creating"))], "unknown"),
        ("PUT", accepted(AAO), [(R, state("Succeeded"))], "unknown"),
        ("DELETE", state("Deleting", 202, AAO), [(R, state("Succeeded"))], "unknown"),
        (
            *("PUT", state("Updating", 200, AAO)),
            [(R, state("Succeeded")), (STATUS, status("Running"))],
            "unknown",
        ),
    ],
)
async def test_a_lesser_sign_counts_only_when_the_monitor_says_no_more(
    method, first, polls, outcome
):
    script = Script()
    await script.call(method, R + "/act" * (method == "POST"), first)
    for url, reply in polls:
        await script.call("GET", url, reply)
    assert script.outcomes == []
    script.reply = fault(403)
    await script.proxy.finish()
    assert script.outcomes == [outcome]


CALLS = st.tuples(
    st.sampled_from(["PUT", "PATCH", "DELETE", "POST", "GET", "GET", "GET", "follow"]),
    st.sampled_from([R, f"{R}2", STATUS, RESULT, BELOW]),
    st.sampled_from([accepted(), state("Creating"), status("Failed"), missing("ResourceNotFound")]),
    st.dictionaries(
        st.sampled_from(["Location", "Azure-AsyncOperation"]),
        st.sampled_from([R, STATUS, RESULT, BELOW]),
    ),
)


@given(st.lists(CALLS, min_size=10, max_size=30))
def test_whatever_azure_answers_each_operation_ends_once_and_leaves_no_address(calls):
    begun, ended = [], []
    polls = tracker.Tracker(ended.append)
    for method, url, reply, headers in calls:
        for name, value in headers.items():
            reply = reply.with_header(name, HOST + value)
        request = Request(method, url)
        if method == "follow":
            for operation in list(polls.open)[:1]:
                polls.observe(operation, operation.best_source, reply, 0)
        elif method != "GET":
            begun.append(polls.begin(request, reply, None, 0))
        elif found := polls.find(request):
            polls.observe(*found, reply, 0, request)
    polls.expire(tracker.MAX_AGE)
    assert Counter(ended) == Counter(filter(None, begun))
    assert not any(polls.find(Request("GET", url)) for url in (R, STATUS, RESULT, BELOW))
