"""Calls that a test sends with curl, and a shell that first applies `armproxy env`."""

import shlex
import sys
import time
from pathlib import Path

from armproxy.api import Response
from armproxy.simulator import token_for
from armproxy.testing import GROUP
from tests.windows.marks import WINDOWS
from tests.workspace import ARMPROXY

WIDGET = f"{GROUP}/providers/Contoso.Widgets/widgets/w"
CORRELATION_ID = "cccccccc-0000-4000-8000-000000000001"
DETACH = ("serve", "--detach", "--listen", "127.0.0.1:0", "--ca-dir", "ca")
CURL = [sys.executable, str(Path(__file__).parents[1] / "windows/curl.py")] if WINDOWS else ["curl"]
TRUE = [sys.executable, "-c", ""]
APPLY_ENV = """
import os, subprocess, sys
env = [sys.executable, "-m", "armproxy", "env", "--shell", "github", "--ca-dir", sys.argv[1]]
for line in subprocess.check_output(env, text=True).splitlines():
    name, _, value = line.partition("=")
    os.environ[name] = value
sys.exit(subprocess.call(sys.argv[2:]))
"""


def curl(path=GROUP, method="GET", body=None):
    return [
        *(*CURL, "--silent", "--show-error", "--fail", "--request", method),
        *("--header", f"Authorization: Bearer {token_for(time.time() + 3600)}"),
        *(("--json", body) if body else ()),
        f"https://management.azure.com{path}?api-version=2022-09-01",
    ]


def put_widget():
    return curl(WIDGET, "PUT", '{"location": "westus2"}')


def fail_writes_later(azure, message="It broke.", seconds=0):
    """Every write is accepted, and its operation then fails."""

    def accept(request, below):
        if not request.is_write:
            return below(request)
        error = {"code": "WidgetBroke", "message": message}
        headers = azure.operations.start(request, lambda: error, seconds=seconds)
        return Response.of(202, None, headers | {"x-ms-correlation-request-id": CORRELATION_ID})

    azure.intercepts.append(accept)


def with_sidecar(command, ca_dir="ca"):
    if WINDOWS:
        return [sys.executable, "-c", APPLY_ENV, str(ca_dir), *command]
    settings = shlex.join([*ARMPROXY, "env", "--ca-dir", str(ca_dir)])
    return ["bash", "-ec", f'eval "$({settings})"; exec "$@"', "bash", *command]
