import math
from dataclasses import replace

import pytest

from armproxy.engine.waits import Waits
from armproxy.engine.writes import Writes
from tests.differential.changes import NETWORK, Change
from tests.differential.schedules import Fate, Step
from tests.differential.verdicts import _faults, faults_in

SEEDS_THAT_ONCE_WENT_WORSE = [371, 544, 631, 802, 889, 1044, 1280, 1454, 2284, 2412, 2633]
SEEDS_THAT_ONCE_WENT_WORSE += [4339, 8341, 13702, 14360, 16096, 17467, 18101, 18982, 37048, 38690]
SEEDS_THAT_ONCE_WENT_WORSE += [46448, 58020, 63813, 70460, 71941, 77106, 79076, 82290, 90906, 97255]
SEEDS_THAT_ONCE_WENT_WORSE += [41186, 101439, 104028, 104388, 104916, 105235, 106276, 109463]


@pytest.mark.parametrize("seeds", [range(200), range(200, 400), SEEDS_THAT_ONCE_WENT_WORSE])
def test_no_schedule_goes_worse_through_the_proxy(seeds):
    assert list(faults_in(seeds)) == []


def test_the_comparison_finds_a_lost_update_of_a_subnet_when_nothing_guards_against_it(monkeypatch):
    async def no_objection(*arguments, **options):
        return None

    monkeypatch.setattr(Writes, "conflict", lambda *arguments, **options: None)
    monkeypatch.setattr(Waits, "_note_target", no_objection)
    faults = (fault for _, fault in faults_in(range(400)))
    assert any(fault.count("mark subnets/") == 2 and "was undone" in fault for fault in faults)


@pytest.mark.parametrize(
    ("undone_directly_by", "faults"),
    [(1, []), *((step, ["step 0 (tag) was undone by step 1 (tag)"]) for step in (2, None))],
    ids=["the same write", "another write", "no write"],
)
def test_a_loss_passes_only_if_the_same_write_caused_it_with_no_proxy(undone_directly_by, faults):
    change = Change("tag", "tags", "PUT", NETWORK, holds=bool)
    step = Step(change, 0, 0, "me", only_reads=False, loses_reply=False, leaves_after=math.inf)
    delayed = Fate(wrote_at=0, result="ok", landed=[(1, 5)], survives=True)
    direct = [replace(delayed, undone_by=undone_directly_by), delayed, delayed]
    proxied = [replace(delayed, survives=False, undone_by=1), delayed, delayed]
    assert list(_faults([step] * 3, direct, proxied)) == faults
