from ipaddress import ip_network
from urllib.parse import urlsplit

import pytest

from armproxy.api import Response
from armproxy.transport.access import Access
from tests.cli.calls import fail_writes_later
from tests.sidecar.conftest import WIDGETS, until


def test_calls_decisions_and_latency_are_counted_without_any_name(start):
    sidecar = start('protect = ["/subscriptions/*/resourceGroups/rg"]')
    for name in ("canary1", "canary2"):
        sidecar.call("PUT", f"{WIDGETS}/{name}", user="job.canary")
    sidecar.call("DELETE", f"{WIDGETS}/canary1")
    sidecar.call("PURGE", f"{WIDGETS}/canary1")
    metrics = sidecar.metrics()
    assert metrics["armproxy_requests_total", "201", "PUT", "arm"] == 2
    assert metrics["armproxy_requests_total", "403", "DELETE", "arm"] == 1
    assert metrics["armproxy_decisions_total", "protect", "refuse", "true"] >= 1
    assert metrics["armproxy_added_latency_seconds_count",] == 4
    assert metrics["armproxy_audit_failures_total",] == 0
    text = sidecar.page("/metrics")[1]
    assert not [word for word in ("canary", "subscriptions", "PURGE") if word in text]


def test_operations_and_throttling_are_counted(start, azure):
    replies = [Response.of_error(429, "SubscriptionRequestsThrottled", "Later.")]
    polls = []

    def throttle_once(request, below):
        is_refused = replies and request.is_write
        response = replies.pop().with_header("Retry-After", "1") if is_refused else below(request)
        polls.extend(filter(None, [response.headers.get("Azure-AsyncOperation")]))
        return response

    azure.intercepts.append(throttle_once)
    fail_writes_later(azure)
    sidecar = start()
    assert sidecar.call("PUT", f"{WIDGETS}/a") == 202
    assert sidecar.metrics()["armproxy_open_operations",] == 1
    assert sidecar.metrics()["armproxy_operations_total", "failed"] == 0
    assert sidecar.call("GET", urlsplit(polls[0]).path) == 200
    until(lambda: sidecar.metrics()["armproxy_operations_total", "failed"])
    metrics = sidecar.metrics()
    assert metrics["armproxy_throttled_total",] == 1
    assert metrics["armproxy_waits_total", "throttling"] == 1
    assert metrics["armproxy_open_operations",] == 0


def test_they_can_be_switched_off(start):
    assert start("metrics = false").page("/metrics")[0] == 404


@pytest.mark.parametrize(
    ("networks", "peer", "authorization", "is_admitted"),
    [
        ([], "127.0.0.1", "", True),
        ([], "10.0.0.1", "", False),
        ([], "10.0.0.1", "Basic YTpzZWNyZXQ=", True),
        (["10.0.0.0/8"], "10.0.0.1", "", True),
        (["10.0.0.0/8"], "192.168.0.1", "Basic YTpzZWNyZXQ=", False),
    ],
)
def test_a_scraper_needs_an_admitted_address_or_the_password(
    networks, peer, authorization, is_admitted
):
    access = Access("secret", [*map(ip_network, networks)])
    assert access.may_monitor(peer, authorization) == is_admitted
