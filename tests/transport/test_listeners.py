import asyncio
import base64
import ipaddress
import random
import socket
import ssl
from contextlib import ExitStack

import pytest

from armproxy import Match, Refuse, Response, Rule
from armproxy.errors import SettingsError
from armproxy.transport import addresses, limits
from armproxy.transport.access import Access
from armproxy.transport.dialer import Dialer, ForbiddenTargetError, UpstreamProxy
from armproxy_rules.identity_echo import IdentityEcho
from tests.transport.conftest import ARM, OK, WIDGET, request, until
from tests.windows.marks import posix_only


class NoWidgets(Rule):
    id = "no-widgets"
    match = Match(methods={"PUT"}, types={"Contoso.Widgets/widgets"})

    async def on_request(self, request, context):
        return Refuse("No widgets.")


def basic(credentials):
    return b"Proxy-Authorization: Basic %b\r\n" % base64.b64encode(credentials)


@pytest.fixture
async def echo_port():
    async def echo(reader, writer):
        writer.write(b"hello " + await reader.read())
        writer.close()

    server = await asyncio.start_server(echo, "127.0.0.1", 0)
    yield server.sockets[0].getsockname()[1]
    server.close()


@pytest.mark.parametrize(
    "host",
    [
        "eastus2euap.management.azure.com",
        "MANAGEMENT.azure.com.",
        "management.usgovcloudapi.net",
        "management.chinacloudapi.cn",
        "graph.microsoft.com",
        "dod-graph.microsoft.us",
        "microsoftgraph.chinacloudapi.cn",
        "management.sovcloud-api.fr",
        "germanynorth.management.sovcloud-api.de",
        "graph.svc.sovcloud.fr",
        "graph.svc.sovcloud.de",
    ],
)
async def test_arm_and_graph_are_decrypted_in_every_cloud(rig, host):
    assert (await (await rig.connect(host)).call(request(host=host))).raw == OK
    assert rig.proxy.engine.calls == 1


@pytest.mark.parametrize(
    "host",
    ["login.microsoftonline.com", "schema.management.azure.com", "management.azure.com.x.test"],
)
async def test_every_other_host_is_tunnelled_blind(rig, host):
    peer, answer = await rig.tunnel(f"{host}:443")
    noise = random.Random(1).randbytes(5_000_000)
    peer.write(noise)
    assert (answer.status, await peer.reader.readexactly(len(noise))) == (200, noise)
    assert rig.proxy.listeners.handshakes == 0


async def test_a_configured_host_is_decrypted(idle_rig):
    rig = await idle_rig.start(NoWidgets(), arm_hosts=("ARM.example.test",))
    client = await rig.connect("arm.example.test")
    assert (await client.call(request("PUT", host="arm.example.test"))).status == 400


async def test_a_direct_tunnel_passes_early_bytes_and_a_half_close(rig, echo_port):
    peer = await rig.open()
    peer.write(b"CONNECT 127.0.0.1:%d HTTP/1.1\r\n\r\nearly" % echo_port)
    assert (await peer.head()).status == 200
    peer.writer.write_eof()
    assert await peer.rest() == b"hello early"
    await until(lambda: not len(rig.proxy.gateway.connections))
    assert rig.outside.connects == []


async def test_a_company_proxys_credentials_serve_both_kinds_of_traffic(idle_rig):
    url = f"http://me:p%40ss@127.0.0.1:{idle_rig.outside_port}"
    rig = await idle_rig.start(upstream_proxy=url)
    await rig.call(request())
    await rig.tunnel("login.microsoftonline.com:443", basic(b"client:own"))
    expected = "Basic " + base64.b64encode(b"me:p@ss").decode()
    assert [c.header("Proxy-Authorization") for c in rig.outside.connects] == [expected] * 2
    assert rig.outside.requests[0].header("Proxy-Authorization") is None


async def test_a_company_proxy_that_leads_back_is_a_clear_error(rig):
    rig.proxy.dialer.proxy = UpstreamProxy("127.0.0.1", rig.port, False, None)
    answer = await rig.call(request())
    assert answer.status == 400
    assert "leads back to this proxy" in answer.error["message"]
    assert b"leads back" in (await rig.tunnel("example.test:443"))[1].body
    assert "leads back" in rig.said[0]
    with pytest.raises(SettingsError, match="leads back"):
        rig.proxy.dialer.check_no_loop("0.0.0.0", rig.port)


async def test_the_password_guards_everything_but_health(idle_rig):
    rig = await idle_rig.start(access=Access("open:sesame"))
    for wrong in (
        b"",
        basic(b"x:open"),
        basic(b"open:sesame"),
        b"Proxy-Authorization: Basic \xff\r\n",
    ):
        for target in (f"{ARM}:443", "example.test:443"):
            answer = (await rig.tunnel(target, wrong))[1]
            assert (answer.status, answer.header("Proxy-Authenticate")[:5]) == (407, "Basic")
    assert rig.outside.connects == []
    assert (await rig.tunnel(f"{ARM}:443", basic(b"anyone:open:sesame")))[1].status == 200
    assert (await (await rig.open()).call(b"GET /healthz HTTP/1.1\r\n\r\n")).status == 200


async def test_a_remote_client_is_held_to_allow_from_and_kept_from_loopback(
    idle_rig, echo_port, monkeypatch
):
    # 127.0.0.2 and 127.0.0.3 stand in for other machines.
    real = addresses.is_loopback
    monkeypatch.setattr(addresses, "is_loopback", lambda h: real(h) and h[-2:] not in (".2", ".3"))
    rig = await idle_rig.start(access=Access(None, [ipaddress.ip_network("127.0.0.2/32")]))

    async def status(source, target):
        peer = await rig.open(local_addr=(source, 0))
        return (await peer.call(b"CONNECT %b HTTP/1.1\r\n\r\n" % target.encode())).status

    assert await status("127.0.0.2", "example.test:443") == 200
    assert await status("127.0.0.3", "example.test:443") == 403
    for name in ("127.0.0.1", "localhost", "[::ffff:127.0.0.1]"):
        assert await status("127.0.0.2", f"{name}:{echo_port}") == 403
    assert await status("127.0.0.1", f"127.0.0.1:{echo_port}") == 200

    endpoint = await rig.proxy.listen("127.0.0.1", 0, endpoint=True)

    async def call_endpoint(source):
        peer = await rig.open(endpoint, ssl=rig.trust, local_addr=(source, 0))
        return await peer.call(request())

    assert (await call_endpoint("127.0.0.2")).raw == OK
    with pytest.raises((ConnectionError, asyncio.IncompleteReadError)):
        await call_endpoint("127.0.0.3")
    assert len(rig.outside.requests) == 1


async def test_a_name_that_resolves_to_loopback_is_closed_to_a_remote_client(echo_port):
    with pytest.raises(ForbiddenTargetError):
        await Dialer(None, None, {}).connect(
            "2130706433", echo_port, asyncio.Protocol(), tls=False, guarded=True
        )


@pytest.mark.parametrize(
    ("greeting", "status"),
    [
        (b"GET http://example.test/ HTTP/1.1\r\n\r\n", 405),
        (b"CONNECT example.test HTTP/1.1\r\n\r\n", 400),
        (b"CONNECT a\nb:443 HTTP/1.1\r\n\r\n", 400),
        (b"CONNECT management.azure.com:443 HTTP/1.1\r\n\r\n\x16\x03", 400),
        (b"\x16\x03\x01", 400),
        (b"CONNECT " + b"x" * 65_600, 431),
    ],
    ids=["plain HTTP", "no port", "line break", "early TLS", "TLS at once", "huge head"],
)
async def test_a_bad_greeting_gets_a_clear_answer(rig, greeting, status):
    assert (await (await rig.open()).call(greeting)).status == status


SMUGGLED = request("PUT", body=b"{}")


@pytest.mark.parametrize(
    "sent",
    [
        request("PUT", host="graph.microsoft.com"),
        request("PUT", "/x", headers=b"Host: example.test\r\n"),
        request("PUT", "https://example.test/x"),
        request("PUT", f"https://{ARM}{WIDGET}"),
        request("PUT", f"{WIDGET}#/x"),
        request("POST", "/x", b"0\r\n\r\n" + SMUGGLED, b"Transfer-Encoding: chunked\r\n"),
        request("POST", "/x", SMUGGLED, b"Content-Length: 0\r\n"),
        request("POST", "/x", headers=b"Transfer-Encoding: gzip, chunked\r\n") + b"0\r\n\r\n",
        request("POST", "/x", headers=b"Transfer-Encoding : chunked\r\n") + b"0\r\n\r\n",
        request("POST", "/x", headers=b"X: a\nContent-Length: 0\r\n"),
        request("put"),
        request("PUT", WIDGET.upper()),
        request("PUT", WIDGET.replace("/", "//")),
        request("PUT", WIDGET.replace("widgets", "%77idgets")),
        request("PUT", WIDGET.replace("widgets/", "widgets%2F")),
        request("PUT", WIDGET.replace("widgets/", "widgets\\")),
        request("PUT", WIDGET.replace("widgets/", "x/../widgets/./") + "/"),
    ],
    ids=range(17),
)
async def test_no_spelling_or_framing_reaches_another_host_or_slips_past_a_rule(idle_rig, sent):
    rig = await idle_rig.start(NoWidgets())
    assert (await rig.call(sent)).status == 400
    assert rig.outside.connects == []


async def test_a_body_past_the_limit_is_refused_before_it_is_read(rig):
    head = request("PUT", headers=b"Expect: 100-continue\r\nContent-Length: %d\r\n" % (2**24 + 1))
    assert (await rig.call(head)).status == 413
    assert rig.outside.connects == []


@pytest.mark.parametrize("rules", [[], [NoWidgets()]], ids=["streamed", "held"])
async def test_a_chunked_body_past_the_limit_is_refused(idle_rig, rules):
    rig = await idle_rig.start(*rules)
    head = request("PUT", headers=b"Transfer-Encoding: chunked\r\n")
    body = b"1000001\r\n" + b"x" * (2**24 + 1) + b"\r\n0\r\n\r\n"
    assert (await rig.call(head + body)).status == 413
    assert rig.outside.requests == []


async def test_held_bodies_have_one_bound_that_spares_small_ones(idle_rig, monkeypatch):
    monkeypatch.setattr(limits, "MAX_HELD_BYTES", 500_000)
    rig = await idle_rig.start(NoWidgets())
    assert (await rig.call(request("PUT", body=b" " * 2_000_000))).status == 503
    assert (await rig.call(request("PUT", body=b" " * 60_000))).status == 400
    zipped = request("PUT", body=b" " * 1000, headers=b"Content-Encoding: gzip\r\n")
    assert (await rig.call(zipped)).status == 503


async def test_idle_slow_and_garbled_connections_do_not_stop_a_good_one(idle_rig, monkeypatch):
    rig = await idle_rig.start()
    connections = rig.proxy.gateway.connections
    connections.limit = 100
    for number in range(300):
        peer = await (rig.connect() if number % 3 == 0 else rig.open())
        peer.write([b"", b"CONN", b"GET /x HTTP/1.1\r\nHo", b"\x00\xff" * 50][number % 4])
    assert (await rig.call(request())).raw == OK
    assert len(connections) <= 100


async def test_idle_and_slow_connections_are_closed_in_time(idle_rig, monkeypatch):
    rig = await idle_rig.start()
    slow_body = await rig.connect()
    monkeypatch.setattr(limits, "CLIENT_IDLE_TIME", 0.2)
    peers = [slow_body, await rig.connect(), await rig.connect()]
    for name in ("GREETING_TIME", "CLIENT_BODY_TIME", "TUNNEL_IDLE_TIME"):
        monkeypatch.setattr(limits, name, 0.5)
    slow_body.write(request("PUT", body=b"{}")[:-1])
    peers[1].write(b"GET /x HTTP/1.1\r\nHo")
    peers += [
        await rig.open(),
        (await rig.tunnel(f"{ARM}:443"))[0],
        (await rig.tunnel("x.test:1"))[0],
    ]
    assert await asyncio.gather(*(peer.rest() for peer in peers)) == [b""] * 6
    await until(lambda: not len(rig.proxy.gateway.connections))


async def test_a_client_that_rejects_the_ca_is_reported(rig):
    with pytest.raises(ssl.SSLCertVerificationError):
        await rig.connect(trust=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
    assert "rejected the proxy's CA" in (await rig.stop()).findings[0].text


@posix_only("uvloop")
async def test_a_burst_of_connections_is_accepted_together(rig):
    with ExitStack() as stack:
        for _ in range(8):
            stack.enter_context(socket.create_connection(("127.0.0.1", rig.port)))
        while not len(rig.proxy.connections):  # noqa: ASYNC110
            await asyncio.sleep(0)
        assert len(rig.proxy.connections) == 8


async def test_connections_that_arrive_as_it_stops_are_no_internal_error(rig):
    with ExitStack() as stack:
        for _ in range(40):
            stack.enter_context(socket.create_connection(("127.0.0.1", rig.port)))
        await rig.stop()
    assert not [line for line in rig.said if "internal error" in line]


async def test_any_other_failed_assertion_is_an_internal_error(rig):
    def _attach():
        raise AssertionError

    asyncio.get_running_loop().call_soon(_attach)
    await until(lambda: any("internal error: AssertionError" in line for line in rig.said))
    rig.said.clear()


async def test_a_refused_request_is_not_blamed_on_the_ca(rig):
    assert (await rig.call(request(host="other.test"))).status == 400
    [finding] = (await rig.stop()).findings
    assert "It refused each request" in finding.text


async def test_a_small_chunked_body_is_held_however_late_it_comes(idle_rig):
    rig = await idle_rig.start(IdentityEcho())
    body = b'{"identity":{"userAssignedIdentities":{"i":{"clientId":"c"}}}}'
    client = await rig.connect()
    client.write(request("PUT", headers=b"Transfer-Encoding: chunked\r\nExpect: 100-continue\r\n"))
    assert (await client.head()).status == 100
    await client.call(b"%x\r\n%b\r\n0\r\n\r\n" % (len(body), body))
    assert rig.outside.requests[0].body == b'{"identity":{"userAssignedIdentities":{"i":{}}}}'


async def test_allow_from_covers_the_proxys_own_pages(idle_rig, monkeypatch):
    async def page(method, path, headers, is_admitted):
        return Response.of(200, {})

    rig = await idle_rig.start(access=Access(networks=[ipaddress.ip_network("10.0.0.0/8")]))
    rig.proxy.listeners.pages = page
    asked = b"GET /metrics HTTP/1.1\r\n\r\n"
    assert (await (await rig.open()).call(asked)).status == 200
    monkeypatch.setattr(addresses, "is_loopback", lambda host: False)
    assert (await (await rig.open()).call(asked)).status == 403
