import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.skipif(not shutil.which("git"), reason="It needs git.")
def test_a_script_keeps_its_line_ends_under_autocrlf(tmp_path):
    def git(*arguments):
        subprocess.run(["git", "-c", "core.autocrlf=true", *arguments], cwd=tmp_path, check=True)

    shutil.copy(ROOT / ".gitattributes", tmp_path)
    script = Path(shutil.copy(ROOT / "scripts" / "armproxy-health", tmp_path))
    git("init", "--quiet")
    git("add", ".")
    script.unlink()
    git("checkout-index", script.name)
    assert b"\r" not in script.read_bytes()
