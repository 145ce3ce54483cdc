"""The owner of a write, alone: no engine, no I/O and a clock that the test turns."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from armproxy import Headers, Request, ResourceId, Response
from armproxy.engine.writes import Body, Event, Footprint, Risk, State, Writes
from armproxy.engine.writes import table as module
from tests.rules.faults import NETWORK

SUBNET = f"{NETWORK}/subnets/a"
OK = Response.of(200)


def call(method, path=SUBNET, body=None, **headers):
    named = Headers.of({name.replace("_", "-"): value for name, value in headers.items()})
    request = Request(method, path, headers=named)
    return request if body is None else request.with_json(body)


class Table(Writes):
    def __init__(self):
        self.time = 0
        super().__init__(lambda: self.time)

    def land(self, request, *, lost=False):
        write = self.arrive(request, None)
        self.send(write)
        self.close(write, None if lost else OK, lost=lost)
        return write


@pytest.mark.parametrize(
    ("reply", "lost", "state"),
    [
        (OK, False, State.DONE),
        (Response.of(409), False, State.VOID),
        (Response.of(500), False, State.LOST),
        (Response.of(408), False, State.LOST),
        (None, True, State.LOST),
        (None, False, State.VOID),
    ],
)
def test_a_reply_says_whether_the_write_took_effect(reply, lost, state):
    writes = Table()
    write = writes.arrive(call("PUT", body={}), None)
    writes.send(write)
    writes.close(write, reply, lost=lost)
    assert (write.state, len(writes)) == (state, 0)


@given(st.lists(st.tuples(st.integers(0, 3), st.sampled_from(Event)), max_size=40))
def test_no_order_of_events_sends_a_write_twice_unrefused_or_leaves_a_key_behind(steps):
    writes = Table()
    four = [writes.arrive(call("PUT", f"{SUBNET}{n}", {}), None) for n in range(4)]
    at_azure = set()
    for number, event in steps:
        write = four[number]
        write.keys = {"network": True}
        was = write.state
        try:
            if event is Event.QUEUE:
                writes.enqueue(write, lambda: None)
            elif event is Event.SEND:
                writes.send(write)
                writes.take_keys(write)
            elif event is Event.ACCEPT and was in (State.SENT, State.DONE):
                writes.accept(write, None)
            else:
                writes.step(write, event)
        except KeyError:
            assert write.state is was
            continue
        if event is Event.SEND:
            assert write not in at_azure
            at_azure.add(write)
        elif event is Event.RETRY:
            at_azure.remove(write)
        holding = {State.READY, State.SENT, State.RUNNING}
        assert {holder.state for holder in writes.holders("network")} <= holding


def test_a_write_that_waits_for_one_key_holds_no_other():
    writes = Table()
    hub, peering, spoke = (writes.arrive(call("PUT", f"{SUBNET}{n}"), None) for n in range(3))
    hub.keys, spoke.keys = {"hub": True}, {"spoke": True}
    peering.keys = hub.keys | spoke.keys
    writes.take_keys(hub)
    writes.enqueue(peering, lambda: None)
    assert writes.blockers(spoke) == {}
    writes.close(hub, None, lost=False)
    assert writes.blockers(spoke) == {peering: "spoke"}


WITH = {"properties": {"subnets": [{"name": "a", "properties": {"n": 2}}]}}
WITHOUT = {"properties": {"subnets": []}}
CHANGED = {"properties": {"n": 2}}


@pytest.mark.parametrize(
    ("late", "other", "undoes"),
    [
        (call("PUT", NETWORK, WITHOUT), call("PUT", body=CHANGED), True),
        (call("PUT", NETWORK, {}), call("PUT", body=CHANGED), True),
        (call("PUT", NETWORK, "no object"), call("PUT", body=CHANGED), True),
        (call("PUT", NETWORK, WITH), call("PUT", body=CHANGED), False),
        (call("PUT", NETWORK, WITH), call("DELETE"), True),
        (call("PUT", NETWORK, WITHOUT), call("DELETE"), False),
        (call("PUT", NETWORK, WITHOUT, If_Match='"1"'), call("PUT", body=CHANGED), False),
        (call("PUT", NETWORK, WITHOUT, If_Match="*"), call("PUT", body=CHANGED), True),
        (call("PATCH", NETWORK, {"tags": {}}), call("PUT", body=CHANGED), False),
        (call("DELETE", NETWORK), call("PUT", body=CHANGED), True),
        (call("PUT", body={}), call("PUT", body=CHANGED), True),
        (call("PUT", body=CHANGED), call("PUT", body=CHANGED), False),
        (call("PUT", body={}), call("PUT", f"{SUBNET}2", CHANGED), False),
        (call("PATCH", body={"tags": {"a": "1"}}), call("PATCH", body=CHANGED), False),
        (call("PATCH", body={"tags": {"a": "1"}}), call("PATCH", body={"tags": {"b": "1"}}), True),
        (call("POST", f"{SUBNET}/start"), call("POST", f"{SUBNET}/stop"), True),
        (call("POST", f"{SUBNET}/listKeys"), call("PUT", body=CHANGED), False),
    ],
)
def test_what_a_write_undoes_when_another_has_overtaken_it(late, other, undoes):
    writes = Table()
    write = writes.arrive(late, None)
    writes.land(other)
    assert (writes.conflict(write, Footprint(late), Risk.OVERTAKEN) is not None) == undoes


def test_a_write_that_has_left_the_bounded_table_is_still_known_to_one_that_waits(monkeypatch):
    monkeypatch.setattr(module, "MAX_ENDED_BYTES", 0)
    writes = Table()
    write = writes.arrive(call("PUT", body={}), None)
    writes.land(call("PUT", body=CHANGED))
    assert writes.conflict(write, write.footprint, Risk.OVERTAKEN)


@pytest.mark.parametrize(("method", "lost"), [("PATCH", True), ("DELETE", False)])
def test_a_read_is_in_doubt_for_ten_minutes_after_a_lost_reply_or_a_deletion_above(method, lost):
    writes, subnet = Table(), ResourceId.parse(SUBNET)
    writes.land(call(method, NETWORK), lost=lost)
    writes.time = 599
    assert writes.is_unsettled(subnet, None, writes.tick())
    writes.time = 601
    assert not writes.is_unsettled(subnet, None, writes.tick())


@pytest.mark.parametrize(("lost", "risk"), [(True, Risk.CONCURRENT), (False, Risk.OVERTAKEN)])
def test_a_repeat_is_the_proxys_doing_after_its_own_502_but_not_after_azures_503(lost, risk):
    writes, request = Table(), call("PUT", body={"properties": {}})
    first = writes.arrive(request, None)
    writes.send(first)
    writes.close(first, None if lost else Response.of(503), lost=lost)
    assert writes.arrive(request, None).risk is risk
    assert writes.arrive(request, None).risk is Risk.OVERTAKEN


@pytest.mark.parametrize("odd", [5, "text", [1], {"subnets": [5, {"name": 5}]}, None])
def test_a_body_of_any_shape_can_be_compared(odd):
    mine, usual = Footprint(call("PUT", NETWORK, {"properties": odd})), call("PUT", NETWORK, WITH)
    links = Body.of(call("PUT", NETWORK, {"properties": {"users": [{"id": "a"}]}}))
    assert mine.overwrites_change(links, Body.of(usual))
    assert mine.overwrites(Footprint(usual), None, is_update=True)
    assert mine.doubt_about(Body.of(usual), after_refusal=False, is_explained=False)


def running(writes, request):
    write = writes.arrive(request, None)
    writes.send(write)
    writes.accept(write, None)
    return write


@pytest.mark.parametrize(
    ("late", "other"),
    [
        (call("DELETE", NETWORK.partition("/providers")[0]), call("PUT", body=CHANGED)),
        (call("PUT", NETWORK, WITHOUT), call("PUT", body=CHANGED)),
        (call("PUT", body={}), call("PUT", NETWORK, WITH)),
    ],
)
def test_a_running_write_is_found_from_above_and_below_without_a_look_at_others(late, other):
    writes = Table()
    elsewhere, near = running(writes, call("PUT", f"{NETWORK}2", {})), running(writes, other)
    write = writes.arrive(late, None)
    assert writes.conflict(write, write.footprint, Risk.CONCURRENT)
    assert (elsewhere in writes._open_around(write.footprint.target)) == (late.method == "DELETE")
    for one in (elsewhere, near):
        writes.step(one, Event.FINISH)
    assert (len(writes), writes._running_bytes) == (1, 0)


def test_running_writes_keep_no_bodies_past_their_bound(monkeypatch):
    monkeypatch.setattr(module, "MAX_RUNNING_BYTES", 1)
    writes = Table()
    kept = [running(writes, call("PUT", f"{SUBNET}{n}", CHANGED)).footprint.body for n in range(2)]
    assert [body is not None for body in kept] == [True, False]


LINKS = [{"id": "a"}]


@pytest.mark.parametrize(
    ("change", "is_a_users"),
    [
        ({"tags": {"purpose": "billing"}}, True),
        ({"tags": {"lastModifiedBy": "ops"}}, True),
        ({"properties": {"purpose": "billing"}}, True),
        ({"properties": {"networkProfile": {"networkInterfaces": LINKS}}}, True),
        ({"properties": {"loadBalancerFrontendIpConfigurations": LINKS}}, True),
        ({"properties": {"purpose": "PrivateEndpoints"}}, False),
        ({"properties": {"ipConfigurations": LINKS}}, False),
        ({"properties": {"lastModifiedTimeUtc": "now"}}, False),
    ],
)
def test_only_what_azure_sets_is_left_out_of_a_comparison(change, is_a_users):
    late, other = Footprint(call("PUT", body={})), Footprint(call("PUT", body=change))
    assert late.overwrites(other, None, is_update=True) == is_a_users


@pytest.mark.parametrize(
    ("has_ended", "reads_again", "is_refused"),
    [(False, False, True), (False, True, False), (True, False, False)],
)
def test_a_delayed_change_can_be_taken_back_after_its_end_or_a_new_read(
    has_ended, reads_again, is_refused
):
    writes, old, new = Table(), {"properties": {"size": 1}}, {"properties": {"size": 2}}
    writes.note_read(call("GET"), Response.of(200, old), writes.tick())
    delayed = writes.arrive(call("PUT", body=new), None)
    writes.note_delay(delayed, 0.3, has_waited=True)
    writes.send(delayed)
    writes.accept(delayed, None)
    if has_ended:
        writes.step(delayed, Event.FINISH)
    if reads_again:
        writes.note_read(call("GET"), Response.of(200, new), writes.tick())
    back = writes.arrive(call("PUT", body=old), None)
    assert (writes.conflict(back, back.footprint, back.risk) is not None) == is_refused
