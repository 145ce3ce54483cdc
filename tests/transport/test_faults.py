"""Azure or the client fails at each stage of a call."""

import asyncio

import pytest

from armproxy import Match, Queue, Retry, Rule
from armproxy.transport import limits
from tests.transport.conftest import OK, WIDGET, reply, request, until

DEPLOYMENT = "/subscriptions/s/providers/Microsoft.Resources/deployments/d"
CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
PARTS = {
    "nothing": b"",
    "half a head": b"HTTP/1.1 200 OK\r\nContent-Le",
    "only a head": OK[:-2],
    "half a body": OK[:-1],
    "no last chunk": CHUNKED + b"2\r\n{}\r\n",
    "a malformed chunk": CHUNKED + b"2\r\n{}\r\nzz\r\n",
    "garbage": b"\x00\x01 not HTTP\r\n\r\n",
}


class OneAtATime(Rule):
    id = "one-at-a-time"
    match = Match(request_body=False)

    async def on_arrival(self, request, context):
        return Queue("key", "test", budget=600)


def failing(part, how):
    async def answer(peer, message):
        peer.write(part)
        await asyncio.sleep(0.02)
        if how == "reset":
            peer.reset()
        elif how == "close":
            peer.writer.close()

    return answer


@pytest.mark.parametrize("how", ["reset", "close", "stall"])
@pytest.mark.parametrize("part", PARTS)
async def test_a_write_whose_reply_is_lost_is_sent_once_and_frees_its_queue(
    idle_rig, monkeypatch, part, how
):
    rig = await idle_rig.start(OneAtATime())
    if how == "stall":
        monkeypatch.setattr(limits, "UPSTREAM_SILENCE_TIME", 0.2)
    rig.outside.answer = failing(PARTS[part], how)
    answer = await rig.call(request("PUT", body=b"{}"))
    assert (answer.status, answer.error["code"]) == (502, "ArmproxyUpstreamLost")
    assert len(rig.outside.requests) == 1
    assert rig.records("request")[0]["error"]["code"] == "ArmproxyUpstreamLost"
    assert len(rig.proxy.engine.writes) == 0


@pytest.mark.parametrize(
    "write",
    [
        request("POST", f"{WIDGET}/restart", b""),
        request("PATCH", body=b"{}"),
        request("PUT", DEPLOYMENT, b"{}"),
        request("PUT", body=b"{}", headers=b'If-Match: "1"\r\n'),
        request("DELETE", headers=b"If-None-Match: *\r\n"),
    ],
    ids=["POST", "PATCH", "deployment", "If-Match", "If-None-Match"],
)
async def test_a_lost_write_that_must_not_be_repeated_closes_the_connection(rig, write):
    client = await rig.connect()
    await client.call(request())
    rig.outside.answer = failing(b"", "reset")
    client.write(write)
    assert await client.rest() == b""
    assert [message.raw for message in rig.outside.requests[1:]] == [write]
    assert rig.records("request")[0]["status"] is None
    assert rig.said[0].endswith("Azure may have carried it out.")


async def test_a_read_on_a_connection_that_azure_closed_goes_again(rig):
    async def answer(peer, message):
        peer.reset() if len(rig.outside.requests) == 2 else peer.write(OK)

    rig.outside.answer = answer
    assert [(await rig.call(request())).status for _ in range(2)] == [200, 200]


async def test_a_write_never_goes_on_a_connection_that_lay_idle(rig, monkeypatch):
    monkeypatch.setattr(limits, "WRITE_REUSE_TIME", 0)
    for method, connections in (("GET", 1), ("GET", 1), ("PUT", 2)):
        await rig.call(request(method))
        assert len(rig.outside.connects) == connections


async def test_bytes_that_nobody_asked_for_reach_no_client(rig):
    rig.outside.answer = OK + reply(body=b"stray")
    assert [(await rig.call(request())).body for _ in range(2)] == [b"{}", b"{}"]


@pytest.mark.parametrize(
    ("part", "how"),
    [
        (part, how)
        for part in ("half a body", "no last chunk")
        for how in ("reset", "close", "stall")
    ],
)
async def test_a_streamed_body_that_is_cut_never_looks_complete(rig, monkeypatch, part, how):
    if how == "stall":
        monkeypatch.setattr(limits, "UPSTREAM_SILENCE_TIME", 0.2)
    rig.outside.answer = failing(PARTS[part], how)
    client = await rig.connect()
    client.write(request())
    try:
        answer = await client.read()
    except (asyncio.IncompleteReadError, OSError):
        return
    assert answer.status == 502


async def test_a_bad_upstream_certificate_is_a_400_that_names_it(idle_rig):
    rig = await idle_rig.start(upstream_ca=None)
    answer = await rig.call(request("POST", body=b"{}"))
    assert answer.status == 400
    assert "certificate of management.azure.com was refused" in answer.error["message"]
    assert rig.outside.requests == []


@pytest.mark.parametrize(("status", "expected"), [(407, 400), (403, 400), (503, 502)])
async def test_a_company_proxys_refusal_is_named(rig, status, expected):
    rig.outside.connect_reply = reply(status)
    answer = await rig.call(request("POST", body=b"{}"))
    assert answer.status == expected
    assert f"answered {status}" in answer.error["message"]


async def test_a_connection_that_never_opens_is_a_502(rig, monkeypatch):
    monkeypatch.setattr(limits, "CONNECT_TIME", 0.1)
    rig.outside.connect_gate.clear()
    answer = await rig.call(request("POST", body=b"{}"))
    assert (answer.status, answer.error["code"]) == (502, "ArmproxyUpstreamUnreachable")


async def left(rig, client):
    before = len(rig.proxy.gateway.connections)
    client.reset()
    await until(lambda: len(rig.proxy.gateway.connections) < before)


async def test_a_write_is_not_sent_if_its_client_leaves_while_the_connection_opens(rig):
    rig.outside.connect_gate.clear()
    client = await rig.connect()
    client.write(request("PUT", body=b"{}"))
    await until(lambda: rig.outside.connects)
    await left(rig, client)
    rig.outside.connect_gate.set()
    await until(lambda: rig.records("request"))
    assert rig.records("request")[0]["error"]["code"] == "ArmproxyClientLeft"
    assert rig.outside.heads == []


@pytest.mark.parametrize("size", [100, 1_000_000])
async def test_a_body_that_the_client_cuts_short_never_reaches_azure_whole(rig, size):
    client = await rig.connect()
    client.write(request("PUT", body=b"x" * size)[:-1])
    gateway = rig.proxy.gateway
    await until(lambda: gateway.is_busy)
    await left(rig, client)
    await until(lambda: not gateway.is_busy)
    assert rig.outside.requests == []


async def test_a_client_that_leaves_a_queue_is_not_sent_and_a_sent_write_is_still_recorded(
    idle_rig,
):
    rig, finish = await idle_rig.start(OneAtATime()), asyncio.Event()

    async def slow(peer, message):
        if message.body:
            await finish.wait()
        peer.write(OK)

    rig.outside.answer = slow
    holder, waiter = await rig.connect(), await rig.connect()
    holder.write(request("PUT", body=b"1"))
    await until(lambda: rig.outside.requests)
    waiter.write(request("PUT", f"{WIDGET}2", b"2" * 900_000))
    await until(lambda: rig.records("decision"))
    await left(rig, waiter)
    await left(rig, holder)
    finish.set()
    await rig.call(request("PUT", f"{WIDGET}3", b"3"))
    assert [message.body for message in rig.outside.requests if message.body] == [b"1", b"3"]
    assert [record["status"] for record in rig.records("request")] == [None, 200, 200]


async def test_a_write_is_not_resent_after_its_client_has_left(idle_rig):
    class Again(Rule):
        id = "again"

        async def on_response(self, request, response, context):
            return Retry("busy", after=30)

    rig = await idle_rig.start(Again())
    rig.outside.answer = reply(409, b'{"error": {"code": "Busy"}}')
    client = await rig.connect()
    client.write(request("PUT", body=b"{}", headers=b'If-Match: "1"\r\n'))
    await until(lambda: rig.records("decision"))
    client.reset()
    await until(lambda: rig.records("request"))
    assert (len(rig.outside.requests), rig.records("decision")[0]["decision"]) == (1, "retry")


async def test_a_client_that_stops_reading_is_dropped_with_its_upstream(rig, monkeypatch):
    monkeypatch.setattr(limits, "CLIENT_BODY_TIME", 0.2)
    rig.outside.answer = reply(body=b" " * 40_000_000)
    client, gateway = await rig.connect(), rig.proxy.gateway
    client.write(request())
    await until(
        lambda: rig.outside.requests and not gateway.is_busy and not len(gateway.connections)
    )
    rig.outside.answer = OK
    assert (await rig.call(request())).raw == OK


async def test_stopping_finishes_the_calls_in_flight(rig):
    async def slow(peer, message):
        await until(lambda: rig.proxy is None)
        await asyncio.sleep(0.1)
        peer.write(OK)

    rig.outside.answer = slow
    call = asyncio.create_task(rig.call(request("PUT", body=b"{}")))
    await until(lambda: rig.outside.requests)
    await rig.stop()
    assert (await call).body == b"{}"
    with pytest.raises(ConnectionRefusedError):
        await rig.open()


async def test_a_write_whose_client_still_waits_outlasts_the_drain(rig, monkeypatch):
    monkeypatch.setattr(limits, "DRAIN_TIME", 0.01)

    async def slow(peer, message):
        await until(lambda: rig.proxy is None)
        await asyncio.sleep(0.3)
        peer.write(OK)

    rig.outside.answer = slow
    call = asyncio.create_task(rig.call(request("PUT", body=b"{}")))
    await until(lambda: rig.outside.requests)
    await rig.stop()
    assert (await call).body == b"{}"


async def test_a_write_that_outlasts_the_drain_and_its_client_has_no_status(rig, monkeypatch):
    monkeypatch.setattr(limits, "DRAIN_TIME", 0.05)
    rig.outside.answer = b""
    client = await rig.connect()
    client.write(request("PUT", body=b"{}"))
    await until(lambda: rig.outside.requests)
    client.reset()
    await rig.stop()
    assert [record["status"] for record in rig.records("request")] == [None]
    assert rig.said[0].endswith("Azure may have carried it out.")


async def test_a_malformed_chunk_that_comes_later_ends_the_call_at_once(rig):
    async def answer(peer, message):
        peer.write(PARTS["no last chunk"])
        await asyncio.sleep(0.05)
        peer.write(b"zz\r\n")

    rig.outside.answer = answer
    async with asyncio.timeout(limits.UPSTREAM_SILENCE_TIME / 3):
        assert (await rig.call(request("PUT", body=b"{}"))).status == 502


async def test_an_operation_is_followed_although_the_body_of_its_acceptance_was_lost(rig):
    accepted = reply(201, b"{}", b"Azure-AsyncOperation: /operations/1\r\n")
    rig.outside.answer = failing(accepted[:-1], "close")
    assert (await rig.call(request("PUT", body=b"{}"))).status == 502
    rig.outside.answer = reply(body=b'{"status": "Failed"}')
    await rig.stop()
    assert rig.records("operation")[0]["outcome"] == "failed"


async def test_azures_refusal_of_a_body_that_is_still_streaming_reaches_the_client(
    rig, monkeypatch
):
    async def refuse(peer):
        await peer.head()
        peer.write(reply(401, headers=b"Connection: close\r\n"))
        await peer.reader.readexactly(1000)
        peer.writer.close()
        await peer.writer.wait_closed()
        closed.set()

    closed = asyncio.Event()
    monkeypatch.setattr(rig.outside, "_serve_azure", refuse)
    client, rest = await rig.connect(), limits.BUFFERED_BODY_BYTES
    whole = request("POST", body=b" " * (1000 + rest))
    client.write(whole[:-rest])
    await closed.wait()
    assert (await client.call(whole[-rest:])).status == 401
