"""The image that scripts/check-image.sh has built. Only that script runs this file."""

import json
import os
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from tests.cli.calls import with_sidecar
from tests.clients.conftest import AZURERM, SECRET
from tests.clients.test_examples import NEW_GROUP

IMAGE = "localhost/armproxy"
USER = 10001
PASSWORD = {"ARMPROXY_PASSWORD": "canary-password"}
MAX_ADDED_BYTES = 120 * 2**20


def buildah(*arguments):
    result = subprocess.run(["buildah", *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


class Container:
    """buildah runs any command in an image, so this applies ENTRYPOINT and HEALTHCHECK itself."""

    def __init__(self):
        self.config = json.loads(buildah("inspect", "--type", "image", IMAGE))["Docker"]["config"]
        self.name = buildah("from", "--pull-never", IMAGE)
        self.root = Path(buildah("mount", self.name))
        self.flags = []
        # Unlike Docker, buildah may prefer the image's anonymous volume to a named one.
        for volume in self.config["Volumes"]:
            buildah("config", "--volume", f"{volume}-", self.name)

    def command(self, *program, env=None):
        variables = [f"--env={name}={value}" for name, value in (env or {}).items()]
        return ["buildah", "run", *self.flags, *variables, self.name, "--", *program]

    def run(self, *program, env=None):
        return subprocess.run(self.command(*program, env=env), capture_output=True, text=True)

    @property
    def entry(self):
        return [*self.config["Entrypoint"], *self.config["Cmd"]]

    def is_healthy(self):
        kind, *program = self.config["Healthcheck"]["Test"]
        assert kind == "CMD"
        return self.run(*program).returncode == 0

    @contextmanager
    def started(self, env):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(self.command(*self.entry, env=env), text=True, **pipes) as runner:
            said = ""
            while "Listening on" not in said:
                line = runner.stderr.readline()
                assert line, said
                said += line
            # buildah's own processes stand above it.
            proxy = psutil.Process(runner.pid).children(recursive=True)[-1]
            try:
                yield proxy
            finally:
                proxy.send_signal(signal.SIGTERM)
                self.output, self.errors = runner.communicate()
        assert runner.returncode == 0, self.errors


@pytest.fixture(scope="module")
def image():
    return Container()


@pytest.fixture
def container(image, clients):
    """With new volumes, which take the owner and mode of the folders they cover, as Docker's do."""
    image.flags = [f"--volume={clients.path / 'simulator-ca.pem'}:/etc/company-ca.pem:ro"]
    for name, target in (("ca", "ca"), ("key", "var/lib/armproxy")):
        covered = (image.root / target).stat()
        (clients.path / name).mkdir(covered.st_mode)
        os.chown(clients.path / name, covered.st_uid, covered.st_gid)
        image.flags.append(f"--volume={clients.path / name}:/{target}")
    return image


def test_the_image_is_small_and_holds_no_ca(image):
    installed = [file for file in (image.root / "opt").rglob("*") if not file.is_symlink()]
    assert sum(file.stat().st_size for file in installed) < MAX_ADDED_BYTES
    assert [file.name for file in installed if file.suffix == ".pem"] == ["cacert.pem"]
    for folder in ("ca", "var/lib/armproxy", "run/secrets", "source"):
        assert not list((image.root / folder).glob("*"))
    assert list(image.config["Volumes"]) == ["/var/lib/armproxy"]


def test_it_refuses_to_start_unguarded(container):
    result = container.run(*container.entry)
    assert result.returncode == 2
    assert "Set ARMPROXY_PASSWORD" in result.stderr


def test_it_serves_terraform_as_an_ordinary_user_and_keeps_its_ca(container, clients):
    clients.write("main.tf", AZURERM + NEW_GROUP)
    clients.init()
    company = {
        "ARMPROXY_UPSTREAM_PROXY": clients.env.pop("HTTPS_PROXY"),
        "ARMPROXY_UPSTREAM_CA": "/etc/company-ca.pem",
    }
    assert not container.is_healthy()
    with container.started(PASSWORD | company) as proxy:
        assert set(proxy.uids()) == set(proxy.gids()) == {USER}
        assert container.is_healthy()
        clients.direct(*with_sidecar(["terraform", "apply", "-auto-approve"]), env=PASSWORD)
        shared = {file.name: file.read_text() for file in (clients.path / "ca").iterdir()}
        token = (clients.path / "ca" / "control-token").stat()
    assert not container.is_healthy()

    assert shared.keys() == {"ca.pem", "bundle.pem", "listeners.json", "control-token"}
    assert (token.st_uid, token.st_mode & 0o777) == (USER, 0o600)
    assert not any("PRIVATE KEY" in text for text in shared.values())
    assert "PRIVATE KEY" in (clients.path / "key" / "ca-key.pem").read_text()
    records = [json.loads(line) for line in container.output.splitlines()]
    assert [(r["event"], r.get("method")) for r in records] == [
        ("start", None),
        ("request", "PUT"),
        ("settled", "PUT"),
        ("stop", None),
    ]
    for secret in (SECRET, *PASSWORD.values()):
        assert secret not in container.output + container.errors

    with container.started(company | {"ARMPROXY_LISTEN": "127.0.0.1:0"}):
        assert container.is_healthy()
        assert (clients.path / "ca" / "ca.pem").read_text() == shared["ca.pem"]
