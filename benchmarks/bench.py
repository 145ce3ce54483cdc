"""The test bed: nginx in place of Azure, and the proxies in front of it. All on loopback."""

import json
import os
import socket
import ssl
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import psutil

from armproxy.protocol.clouds import Hosts
from armproxy.simulator import SUBSCRIPTION, token_for
from armproxy.tls import certificates
from tests.clients.conftest import CLIENTS

ARM, GRAPH = "localhost", "127.0.0.1"
GROUP = f"/subscriptions/{SUBSCRIPTION}/resourceGroups/rg"
TARGET = f"{GROUP}/providers/Microsoft.Storage/storageAccounts/st?api-version=2023-05-01"
# As long as a real token, a resource as ARM returns it, and the PUT that made it.
TOKEN = token_for(time.time() + 86400, audience="a" * 900)
_SETTINGS = {f"setting{number}": {"enabled": True, "kind": "Standard_LRS"} for number in range(38)}
REPLY = json.dumps({"id": GROUP, "properties": {"provisioningState": "Succeeded", **_SETTINGS}})
_UNTAGGED = {"location": "westus2", "properties": dict(list(_SETTINGS.items())[:18])}
BODY = json.dumps(_UNTAGGED | {"tags": {"team": "platform"}})

_NGINX = """
daemon off; worker_processes 1; pid {name}.pid; error_log stderr crit;
events {{ worker_connections 4096; }}
http {{
  access_log off; keepalive_requests 10000000; default_type application/json;
  client_max_body_size 0; large_client_header_buffers 4 64k; client_body_temp_path {name};
  upstream azure {{ server 127.0.0.1:{azure}; keepalive 64; keepalive_requests 10000000; }}
  server {{
    listen 127.0.0.1:{port} ssl; ssl_protocols TLSv1.3; ssl_session_tickets off;
    ssl_certificate server.pem; ssl_certificate_key server.pem;
    {locations}
  }}
}}
"""
_AZURE = f"""
    add_header x-ms-request-id $request_id always;
    add_header x-ms-correlation-request-id $request_id always;
    location ~ /slow/ {{
      add_header Azure-AsyncOperation https://$http_host{GROUP}/providers/A.B/operations/$arg_op;
      return 202;
    }}
    location ~ /operations/ {{ return 200 '{{"status":"Succeeded"}}'; }}
    location ~ /missing/ {{ return 404 '{{"error":{{"code":"NotFound","message":"$uri"}}}}'; }}
    location ~ /new/ {{ return 201 '{REPLY}'; }}
    location / {{ return 200 '{REPLY}'; }}
"""
_REVERSE = """
    proxy_ssl_protocols TLSv1.3;
    location / { proxy_pass https://azure; proxy_http_version 1.1; proxy_set_header Connection ""; }
"""


@dataclass
class Server:
    process: psutil.Popen
    port: int
    start_up: float
    """Seconds from the launch to the first accepted connection."""

    @property
    def megabytes(self) -> float:
        return self.process.memory_info().rss / 1e6


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Bench:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.azure = free_port()
        names = [*Hosts().names, *certificates.OWN_NAMES]
        ca = certificates.new_authority(names, timedelta(days=1))
        server = certificates.issue(ca, names, timedelta(days=1))
        (folder / "server.pem").write_bytes(server.to_pem())
        (folder / "upstream.pem").write_bytes(certificates.public_pem(ca.certificate))
        (folder / "body.json").write_text(BODY)
        (folder / "untagged.json").write_text(json.dumps(_UNTAGGED))

    @contextmanager
    def launch(self, port: int, *command: object) -> Iterator[Server]:
        environment = {k: v for k, v in os.environ.items() if not k.upper().endswith("_PROXY")}
        began = time.perf_counter()
        process = psutil.Popen(
            [str(part) for part in command],
            cwd=self.folder,
            env=environment,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        try:
            while not _accepts(port):
                if process.poll() is not None or time.perf_counter() - began > 60:
                    raise RuntimeError(f"{command} did not start")
                time.sleep(0.003)
            yield Server(process, port, time.perf_counter() - began)
        finally:
            process.terminate()
            process.wait(120)

    def nginx(self, *, reverse: bool):
        name, port = ("reverse", free_port()) if reverse else ("azure", self.azure)
        locations = _REVERSE if reverse else _AZURE
        text = _NGINX.format(name=name, port=port, azure=self.azure, locations=locations)
        (self.folder / f"{name}.conf").write_text("user root;" * (os.geteuid() == 0) + text)
        return self.launch(port, "nginx", "-e", "stderr", "-p", self.folder, "-c", f"{name}.conf")

    def armproxy(self, settings: str = "", *, install: str = "armproxy"):
        """With every default rule and the audit log on."""
        port = free_port()
        config = self.folder / f"{port}.toml"
        hosts = f'arm_hosts = ["{ARM}"]\ngraph_hosts = ["{GRAPH}"]'
        config.write_text(f'{hosts}\nupstream_ca = "upstream.pem"\n{settings}')
        program = CLIENTS / install / "bin" / "armproxy"
        flags = ["--listen", f"127.0.0.1:{port}", "--ca-dir", "ca", "--config", config]
        return self.launch(port, program, "serve", *flags)

    def mitmdump(self):
        port = free_port()
        flags = ["-q", "--listen-host", "127.0.0.1", "-p", port, "--set", "confdir=mitmproxy"]
        flags += ["--set", "ssl_verify_upstream_trusted_ca=upstream.pem"]
        return self.launch(port, CLIENTS / "mitmproxy" / "bin" / "mitmdump", *flags)


def _accepts(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def new_bench() -> Iterator[tuple[Bench, ExitStack]]:
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        bench = Bench(Path(folder))
        stack.enter_context(bench.nginx(reverse=False))
        yield bench, stack


class Connection:
    """A client that costs little, so that a timing is mostly the proxy's."""

    def __init__(self, bench: Bench, proxy_port: int | None, host: str = ARM) -> None:
        self._host = f"{host}:{bench.azure}"
        plain = socket.create_connection(("127.0.0.1", proxy_port or bench.azure), timeout=60)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if proxy_port:
            plain.sendall(f"CONNECT {self._host} HTTP/1.1\r\nHost: {self._host}\r\n\r\n".encode())
            plain.recv(4096)
        self._socket = _ANY_CERTIFICATE.wrap_socket(plain, server_hostname="localhost")
        self._reader = self._socket.makefile("rb")

    def call(self, method: str, target: str, body: bytes = b"", headers: str = "") -> int:
        head = (
            f"{method} {target} HTTP/1.1\r\nHost: {self._host}\r\nAuthorization: Bearer {TOKEN}\r\n"
            f"{headers}Content-Length: {len(body)}\r\n\r\n"
        )
        self._socket.sendall(head.encode() + body)
        status, length = int(self._reader.readline()[9:12]), 0
        while (line := self._reader.readline().lower()).strip():
            if line.startswith(b"content-length:"):
                length = int(line[15:])
        self._reader.read(length)
        return status

    def close(self) -> None:
        self._reader.close()
        self._socket.close()


# Like hey, it does not verify, since each proxy has a CA of its own.
_ANY_CERTIFICATE = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
_ANY_CERTIFICATE.check_hostname = False
_ANY_CERTIFICATE.verify_mode = ssl.CERT_NONE
