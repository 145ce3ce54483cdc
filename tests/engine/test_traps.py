"""What the author of a rule may write without meeting a surprise."""

import asyncio
import time

import pytest

from armproxy import Finding, Match, Note, Queue, Response, Retry, Rewrite, Rule
from armproxy.errors import SettingsError
from armproxy.testing import Harness, try_rule
from tests.engine.test_pipeline import R, busy, rule, setter

BROKE = {"code": "LabCode", "message": "It broke."}


def fails_later(proxy):
    def accept(request, below):
        if not request.is_write:
            return below(request)
        return Response.of(202, None, proxy.azure.operations.start(request, lambda: BROKE))

    proxy.azure.intercepts.append(accept)


@pytest.mark.parametrize(("protective", "status"), [(False, 201), (True, 400)])
async def test_an_error_in_a_task_group_is_recorded_like_any_other(protective, status):
    async def fail():
        raise KeyError("canary")

    async def in_group(_):
        async with asyncio.TaskGroup() as group:
            group.create_task(fail())
            group.create_task(asyncio.sleep(60))

    proxy = Harness(rule(request=in_group, protective=protective))
    assert (await proxy.send("PUT", R, {})).status == status
    assert [record["error"]["code"] for record in proxy.events("rule_error")] == ["KeyError"]


async def test_a_match_on_an_error_code_sees_a_201_that_reports_a_failure():
    proxy = Harness(rule(response=lambda *_: Note("Seen."), match=Match(error_codes={"LabCode"})))
    failed = {"properties": {"provisioningState": "Failed", "error": BROKE}}
    busy(proxy, 1, Response.of(201, failed))
    await proxy.send("PUT", R, {})
    assert [record["reason"] for record in proxy.decisions] == ["Seen."]


async def test_a_note_at_an_operations_end_reaches_the_failing_poll_once():
    class Advice(Rule):
        id = "advice"

        async def on_operation_end(self, operation, context):
            return Note("Try the other size.")

    proxy = Harness(Advice())
    fails_later(proxy)
    message = (await proxy.complete("PUT", R, {})).error.message
    assert (message.count("Try the other size."), len(proxy.decisions)) == (1, 1)


async def test_a_put_that_was_rewritten_to_a_get_gives_up_its_key():
    proxy = Harness(
        rule(
            arrival=lambda _: Queue("key", "One at a time."),
            request=lambda request: Rewrite(request.with_method("GET"), "Read it instead."),
        )
    )
    for _ in range(2):
        await proxy.send("PUT", R, {})
    assert [record["decision"] for record in proxy.decisions] == ["rewrite", "rewrite"]
    assert len(proxy.engine.writes) == 0


@pytest.mark.parametrize("spelling", ["LabCode", "labcode", "LABCODE"])
def test_an_error_code_is_found_in_any_spelling(spelling):
    assert spelling in Response.of(409, {"error": BROKE}).error.codes


async def test_a_poll_sees_the_scratch_of_its_write():
    seen = []

    class Remembers(Rule):
        id = "remembers"
        match = Match(methods={"PUT"}, polls=True)

        async def on_request(self, request, context):
            context.scratch["size"] = request.get("/size")

        async def on_response(self, request, response, context):
            seen.append((request.method, context.scratch.get("size")))

    proxy = Harness(Remembers())
    fails_later(proxy)
    await proxy.complete("PUT", R, {"size": 3})
    assert seen == [("PUT", 3), ("GET", 3)]


@pytest.mark.parametrize("conditions", [{"statuses": 201}, {"min_api_version": 2021}])
async def test_a_number_in_a_match_means_what_it_says(conditions):
    proxy = Harness(rule(response=lambda *_: Note("Seen."), match=Match(**conditions)))
    assert (await proxy.send("PUT", R, {})).status == 201
    assert len(proxy.decisions) == 1


@pytest.mark.parametrize("match", ["PUT", {"methods": ["PUT"]}, [Match(), None], None])
def test_a_match_that_is_none_is_refused_at_the_start_with_the_rules_name(match):
    with pytest.raises(SettingsError, match=r"match must be a Match.* in odd"):
        Harness(rule("odd", request=setter("a"), match=match))


def test_a_misspelt_hook_stops_the_start():
    with pytest.raises(SettingsError, match=r"on_reponse .* Did you mean on_response\?"):
        Harness(rule(on_reponse=lambda *_: None))
    assert Harness(rule(on_weekdays=lambda *_: None)).engine.index.rules


def test_try_rule_shows_the_rules_own_traceback():
    def divide(_):
        return 1 / 0

    with pytest.raises(AssertionError) as failure:
        try_rule(rule(request=divide), "PUT", R, {})
    assert isinstance(failure.value.__cause__, ZeroDivisionError)


async def test_the_kits_clock_waits_for_a_rules_thread():
    async def in_thread(request):
        await asyncio.to_thread(time.sleep, 0.05)

    queue = Queue("key", "One at a time.", budget=30, refuse_when_late=True)
    proxy = Harness(rule(arrival=lambda _: queue, request=in_thread))
    replies = await asyncio.gather(*(proxy.send("PUT", f"{R}{n}", {}) for n in range(2)))
    assert [reply.status for reply in replies] == [201, 201]


async def test_the_summary_can_have_a_context_and_needs_none():
    class Counts(Rule):
        id = "counts"

        async def on_request(self, request, context):
            context.shared_memory.set("last", request.method, 60)

        def on_summary(self, run, context):
            return [Finding(context.shared_memory.get("last"))]

    proxy = Harness(Counts(), rule("plain", on_summary=lambda self, run: [Finding("Done.")]))
    await proxy.send("PUT", R, {})
    assert [finding.text for finding in await proxy.finish()] == ["counts: PUT", "plain: Done."]


@pytest.mark.parametrize(("protective", "sent"), [(False, [{}]), (True, [])])
async def test_a_request_with_a_policy_token_is_never_rewritten(protective, sent):
    proxy = Harness(rule(request=setter("a"), protective=protective))
    await proxy.send("PUT", R, {}, {"x-ms-policy-external-evaluations": "signed"})
    assert [write.json for write in proxy.azure.writes] == sent
    assert "policy token" in proxy.decisions[0]["reason"]


async def test_a_retry_that_a_rule_asks_for_cannot_bring_back_what_was_deleted():
    proxy = Harness(rule(response=lambda *_: Retry("Busy.", after=5), match=Match(statuses={409})))
    proxy.azure.resources.put(R, {})
    busy(proxy, 1)
    put = asyncio.create_task(proxy.send("PUT", R, {}))
    await proxy.clock.alarm(1)
    await proxy.send("DELETE", R)
    assert ((await put).status, proxy.azure.resources.get(R)) == (409, None)
