"""A folder in which real processes run against the simulator, directly or through armproxy."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass

from armproxy.tls.trust import TRUST_VARIABLES

ARMPROXY = [sys.executable, "-m", "armproxy"]


@dataclass
class Served:
    process: subprocess.Popen
    url: str
    endpoint: str | None
    env: dict
    """The variables that send a client through it."""
    errors: str = ""
    """Its standard error, once it has stopped."""


class Workspace:
    def __init__(self, path, simulator):
        self.path = path
        self.simulator = simulator
        self.azure = simulator.azure
        ca = path / "simulator-ca.pem"
        ca.write_bytes(simulator.ca_pem)
        (path / "home").mkdir()
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(path / "home"),
            "LANG": "C.UTF-8",
            "HTTPS_PROXY": simulator.url,
            **dict.fromkeys(TRUST_VARIABLES, str(ca)),
        }
        if sys.platform == "win32":
            needed = ("SYSTEMROOT", "PATHEXT", "TEMP")
            self.env |= {name: os.environ[name] for name in needed}
            self.env |= {"USERPROFILE": self.env["HOME"], "PYTHONUTF8": "1"}

    def write(self, name, text):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        return file

    def direct(self, *command, env=None, check=True, stdin=""):
        """Run a command with no armproxy. The result's `output` has both streams."""
        result = subprocess.run(
            [str(part) for part in command],
            cwd=self.path,
            env=self.env | (env or {}),
            input=stdin,
            capture_output=True,
            text=True,
            timeout=500,
        )
        result.output = result.stdout + result.stderr
        assert not check or result.returncode == 0, result.output
        return result

    def armproxy(self, *arguments, **options):
        return self.direct(*ARMPROXY, *arguments, **options)

    def proxied(self, *command, flags=(), **options):
        return self.armproxy("run", *flags, "--", *command, **options)

    @contextmanager
    def serve(self, *flags, env=None):
        command = [*ARMPROXY, "serve", "--listen", "127.0.0.1:0", "--ca-dir", "ca", *flags]
        with subprocess.Popen(
            command, cwd=self.path, env=self.env | (env or {}), stderr=subprocess.PIPE, text=True
        ) as process:
            said = ""
            while "Listening on" not in said:
                line = process.stderr.readline()
                assert line, said
                said += line
            url, *endpoint = re.findall(r"https?://[\w.:\[\]]+", line)
            bundle = dict.fromkeys(TRUST_VARIABLES, str(self.path / "ca" / "bundle.pem"))
            served = Served(process, url, (endpoint or [None])[0], {"HTTPS_PROXY": url, **bundle})
            try:
                yield served
            finally:
                process.send_signal(signal.SIGTERM)
                served.errors = said + process.stderr.read()

    def records(self, event=None):
        lines = (self.path / "armproxy-audit.jsonl").read_text().splitlines()
        return [r for r in map(json.loads, lines) if event in (None, r["event"])]
