"""The scratch group goes however the run ends, and nothing else does."""

import pytest

from armproxy import Response
from armproxy.interfaces import LostError
from armproxy.simulator.services.pim import Pim
from armproxy.testing import GROUP
from armproxy.verify import wording
from armproxy.verify.runner import Verdict
from armproxy_rules.verify import ASSUMPTIONS
from armproxy_rules.verify.assumption import Assumption
from tests.verify.conftest import Trial


def on_group(trial, method, change):
    trial.alter(lambda r: r.method == method and r.key == trial.group.lower(), change)


def deletes(trial):
    return [write for write in trial.azure.writes if write.method == "DELETE"]


def interrupt_at(trial, number):
    def change(request, below):
        trial.runner.interrupt()
        return below(request)

    trial.alter(lambda request: len(trial.azure.calls) == number, change)


async def test_one_interruption_at_any_call_leaves_nothing():
    names = ("pim-conflict", "what-if-pair", "condition", "busy-route-table")
    whole = Trial()
    await whole.run(*names)
    for number in range(len(whole.azure.calls)):
        trial = Trial()
        interrupt_at(trial, number)
        await trial.run(*names)
        assert not trial.azure.resources.documents, number
        assert not trial.azure.service(Pim).live
        assert trial.azure.writes[-1].method == "DELETE"
        assert not trial.results.left
        assert not trial.results.count(Verdict.FALSE)


async def test_a_second_interruption_leaves_at_once_and_says_what_is_left(trial):
    interrupt_at(trial, 3)
    interrupt_at(trial, 3)
    rows = await trial.run("condition")
    assert rows["condition"] == (Verdict.UNCHECKED, "The run was interrupted.")
    assert trial.group_exists
    assert "may be left. The clean-up was interrupted." in trial.text


async def test_a_group_that_exists_is_not_touched(trial):
    trial.azure.resources.put(trial.group, {})
    assert "exists already" in (await trial.run("validate"))["validate"][1]
    assert not trial.azure.writes


async def test_a_group_that_somebody_made_after_the_read_is_not_deleted(trial):
    def raced(request, below):
        trial.azure.resources.put(trial.group, {})
        return below(request)

    on_group(trial, "PUT", raced)
    await trial.run("validate")
    assert trial.group_exists
    assert len(trial.azure.writes) == 1


@pytest.mark.parametrize("is_ours", [True, False])
async def test_after_a_lost_reply_the_tag_says_whose_the_group_is(trial, is_ours):
    def lost(request, below):
        below(request if is_ours else request.with_value("/tags", {"armproxy-verify": "other"}))
        raise LostError("Lost.")

    on_group(trial, "PUT", lost)
    await trial.run("validate")
    assert trial.group_exists is not is_ours
    assert not trial.results.left


async def test_a_wrong_subscription_gets_no_write(trial):
    on_group(trial, "GET", lambda *_: Response.of_error(404, "SubscriptionNotFound", "No."))
    assert "SubscriptionNotFound" in (await trial.run("validate"))["validate"][1]
    assert not trial.azure.writes


async def test_a_refused_delete_is_tried_again(trial):
    faults = [Response.of_error(409, "DeploymentActive", "Wait."), Response.of(503)]
    on_group(trial, "DELETE", lambda request, below: faults.pop() if faults else below(request))
    await trial.run("validate")
    assert (faults, trial.group_exists, trial.results.left) == ([], False, "")


@pytest.mark.parametrize("error", [None, {"code": "ResourceGroupDeletionBlocked"}])
async def test_a_slow_delete_is_followed_to_its_end(trial, error):
    def slowly(request, below):
        def finish():
            return error or trial.azure.resources.delete(trial.group)

        headers = trial.azure.operations.start(request, finish, seconds=90)
        del headers["Azure-AsyncOperation"]
        return Response.of(202, None, headers)

    on_group(trial, "DELETE", slowly)
    await trial.run("validate")
    assert trial.group_exists == bool(error) == ("DeletionBlocked" in trial.results.left)


async def test_the_token_is_renewed_during_a_long_run(trial):
    trial.token_life = 280
    assert (await trial.run("pim-removal"))["pim-removal"][0] is Verdict.HOLDS
    assert not trial.group_exists


@pytest.mark.parametrize("path", [GROUP, "{}2", "{}/../rg"])
async def test_a_check_cannot_write_outside_the_group(trial, path):
    async def stray(tenant):
        reply = await tenant.send(tenant.request("DELETE", path.format(tenant.group)))
        return reply.ok, ""

    rows = await trial.run(assumptions=[Assumption("stray", "", stray)])
    assert "outside the scratch group" in rows["stray"][1]
    assert [write.key for write in deletes(trial)] == [trial.group.lower()]


async def test_a_broken_check_stops_neither_the_next_nor_the_clean_up(trial):
    async def broken(tenant):
        raise KeyError(tenant.group)

    async def reads(tenant):
        return (await tenant.get(tenant.group)).ok, "Read."

    rows = await trial.run(assumptions=[Assumption("a", "", broken), Assumption("b", "", reads)])
    assert rows == {
        "a": (Verdict.UNCHECKED, "The check broke (KeyError)."),
        "b": (Verdict.HOLDS, "Read."),
    }
    assert not trial.group_exists


async def test_a_child_goes_before_the_parent_that_refuses_to_go_with_it(trial):
    await trial.run(*(assumption.id for assumption in ASSUMPTIONS if "sync" in assumption.id))
    assert "/syncgroups/" in deletes(trial)[0].key
    assert not trial.azure.resources.documents
    assert not trial.results.left


def test_the_plan_names_what_azure_adds_by_itself():
    assert "NetworkWatcherRG" in wording.plan(ASSUMPTIONS)
