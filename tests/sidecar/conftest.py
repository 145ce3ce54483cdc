"""A real `serve` in front of the simulator, and a light client for it."""

import base64
import json
import ssl
import time
from contextlib import ExitStack, closing
from http.client import HTTPConnection, HTTPSConnection
from urllib.parse import urlsplit

import pytest
from prometheus_client.parser import text_string_to_metric_families

from armproxy.simulator import token_for
from armproxy.testing import GROUP

WIDGETS = f"{GROUP}/providers/Contoso.Widgets/widgets"


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


class Sidecar:
    def __init__(self, workspace, served):
        self.workspace, self.served, self.azure = workspace, served, workspace.azure
        self.port = urlsplit(served.url).port

    def trust(self):
        return ssl.create_default_context(cafile=self.workspace.path / "ca" / "bundle.pem")

    def call(self, method, path, body=None, *, user=None, trust=None):
        """The status."""
        connection = HTTPSConnection("127.0.0.1", self.port, context=trust or self.trust())
        credentials = base64.b64encode(f"{user}:none".encode()).decode()
        tunnel = {"Proxy-Authorization": f"Basic {credentials}"} if user else {}
        connection.set_tunnel("management.azure.com", 443, tunnel)
        headers = {
            "Authorization": f"Bearer {token_for(time.time() + 3600)}",
            "Content-Type": "application/json",
        }
        body = json.dumps(body or {"location": "westus2"}) if method == "PUT" else None
        with closing(connection):
            connection.request(method, f"{path}?api-version=2024-01-01", body, headers)
            return connection.getresponse().status

    def page(self, path, method="GET"):
        with closing(HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request(method, path)
            reply = connection.getresponse()
            return reply.status, reply.read().decode()

    def metrics(self):
        families = text_string_to_metric_families(self.page("/metrics")[1])
        return {(s.name, *sorted(s.labels.values())): s.value for f in families for s in f.samples}

    def command(self, name, *flags, **options):
        return self.workspace.armproxy(name, "--ca-dir", "ca", *flags, **options)

    def status(self):
        return json.loads(self.command("status", "--json").stdout)


@pytest.fixture
def start(workspace):
    with ExitStack() as stack:

        def started(settings="", *flags, **options):
            workspace.write("armproxy.toml", settings)
            serving = workspace.serve("--config", "armproxy.toml", *flags, **options)
            return Sidecar(workspace, stack.enter_context(serving))

        yield started
