import pytest

from armproxy.engine.writes import rule
from armproxy.testing import default_rules
from tests.differential.schedules import harsh, plain
from tests.differential.verdicts import faults_in, plays


def test_harsh_schedules_bring_every_repair_and_keep_the_promise():
    played = dict(plays(harsh, range(400)))
    assert [(seed, fault) for seed, play in played.items() for fault in faults_in(play)] == []
    decided = {one["rule"] for play in played.values() for one in play.harness.decisions}
    assert {one.id for one in default_rules()} - decided == {
        "pim-advice",
        "id-casing",
    }  # These only tell.


def test_plain_schedules_keep_the_promise_and_succeed_a_quarter_more_often():
    proxied = [play for _, play in plays(plain, range(300))]
    direct = [play for _, play in plays(plain, range(300), proxied=False)]
    assert [fault for play in proxied for fault in faults_in(play)] == []
    gained, had = (sum(play.results.count("ok") for play in run) for run in (proxied, direct))
    assert gained >= 1.25 * had


CLAUSES = [
    ["overlapping_write"],
    ["unsteady_target", "changed_target"],
    ["removed_entry"],
    ["unknown_twin"],
]


@pytest.mark.parametrize("clause", CLAUSES, ids="1234")
def test_the_promise_breaks_without_any_one_clause(monkeypatch, clause):
    def faults(seeds):
        # The lookup of child-loss would close the narrow gap that only clause 3 covers.
        played = plays(harsh, seeds, without={"child-loss"})
        return next((seed for seed, play in played if any(faults_in(play))), None)

    with monkeypatch.context() as patch:
        for name in clause:
            patch.setattr(rule, name, lambda *arguments: None)
        seed = faults(range(3000))
    assert seed is not None
    assert faults([seed]) is None
