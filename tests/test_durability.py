import http.client
import itertools
import json
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

from armproxy.testing import GROUP
from tests.windows.marks import posix_only


@posix_only("SIGTERM")
def test_after_sigkill_under_load_every_answered_write_is_logged_and_the_log_goes_on(workspace):
    answered, enough = [], threading.Event()

    def load(served, worker):
        trust = ssl.create_default_context(cafile=served.env["SSL_CERT_FILE"])
        connection = http.client.HTTPSConnection(
            "127.0.0.1", urlsplit(served.url).port, context=trust
        )
        connection.set_tunnel("management.azure.com")
        for number in itertools.islice(itertools.count(), 2000):
            path = f"{GROUP}/providers/A.B/things/{worker}-{number}"
            connection.request("PUT", path, "{}", {"Authorization": "Bearer x"})
            connection.getresponse().read()
            answered.append(path)
            if len(answered) > 300:
                enough.set()

    with workspace.serve() as served, ThreadPoolExecutor(8) as pool:
        for worker in range(8):
            pool.submit(load, served, worker)
        assert enough.wait(120)
        served.process.kill()
    with workspace.serve():
        pass

    lines = (workspace.path / "armproxy-audit.jsonl").read_text().splitlines()
    records = [json.loads(line) for line in lines if line.endswith("}")]
    assert set(answered) <= {r["path"] for r in records if r["event"] == "request"}
    assert [r["event"] for r in records if r["event"] in ("start", "stop")] == [
        "start",
        "start",
        "stop",
    ]
