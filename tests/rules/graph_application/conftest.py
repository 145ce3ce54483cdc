import shutil
from functools import partial

import pytest

from tests.rules.graph_application.support import Scenario
from tests.windows.marks import WINDOWS


@pytest.fixture
def scenario(tmp_path):
    return partial(Scenario, tmp_path)


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Puts a script on PATH, which has no real tool."""
    if WINDOWS:
        pytest.skip("Windows has no sh.")
    (tmp_path / "bin").mkdir()
    for name in ("sh", "cat", "env", "sleep"):
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}")
    monkeypatch.chdir(tmp_path)

    def write(name, script):
        file = tmp_path / "bin" / name
        file.write_text(f"#!/bin/sh\n{script}\n")
        file.chmod(0o755)

    return write
