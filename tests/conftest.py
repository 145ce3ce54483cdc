import os

import pytest
from hypothesis import settings

from armproxy.simulator import Azure
from armproxy.simulator.server import Server
from armproxy.testing import GROUP
from tests.workspace import Workspace

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=150
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch, tmp_path_factory):
    """No test may follow this machine's proxy, settings or CI runner, or write to its home."""
    for name in ("XDG_STATE_HOME", "LOCALAPPDATA"):
        monkeypatch.setenv(name, str(tmp_path_factory.getbasetemp() / "state"))
    for name in list(os.environ):
        upper = name.upper()
        if (
            upper in ("CI", "JENKINS_URL")
            or upper.endswith("_PROXY")
            or upper.startswith(("ARMPROXY_", "GITHUB_", "ARM_", "AZURE_", "TF_", "BUILD_", "CI_"))
        ):
            monkeypatch.delenv(name)


@pytest.fixture
def azure():
    """The simulated Azure on the real clock, with the resource group `rg`."""
    azure = Azure()
    azure.resources.put(GROUP, {"location": "westus2"})
    return azure


@pytest.fixture
def simulator(azure):
    with Server(azure).in_thread() as server:
        yield server


@pytest.fixture
def workspace(tmp_path, simulator):
    return Workspace(tmp_path, simulator)
