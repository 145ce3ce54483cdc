import json

import pytest

from armproxy.testing import GROUP
from tests.cli.calls import curl, put_widget
from tests.cli.test_env import printed
from tests.sidecar.conftest import WIDGETS, Sidecar
from tests.windows.marks import posix_only

pytestmark = posix_only("SIGTERM")


@pytest.mark.parametrize("settings", ["", 'mode = "observe"'])
@pytest.mark.parametrize("flags", [(), ("--label", "pr-7")])
def test_one_job_only_reads_while_another_writes(start, workspace, flags, settings):
    sidecar = start(f'{settings}\n[rules.read-only]\nmessage = "Merge it first."')
    variables = printed(workspace, "--read-only", *flags)
    workspace.direct(*curl(), env=variables)
    assert "403" in workspace.direct(*put_widget(), env=variables, check=False).stderr
    assert not workspace.azure.writes
    assert sidecar.call("PUT", f"{WIDGETS}/a") == 201

    [refusal] = workspace.records("decision")
    assert refusal["applied"]
    assert refusal["reason"].endswith("Merge it first.")
    assert refusal.get("label") == ("pr-7" if flags else None)
    assert variables["ARM_RESOURCE_PROVIDER_REGISTRATIONS"] == "none"


def test_such_a_job_is_not_told_of_the_endpoint_which_knows_no_jobs(start, workspace):
    start("", "--endpoint-listen", "127.0.0.1:0")
    assert "ARM_ENDPOINT" not in printed(workspace, "--read-only")


def test_a_sidecar_that_would_ignore_the_wish_is_refused(start, workspace):
    start()
    file = workspace.path / "ca" / "listeners.json"
    file.write_text(file.read_text().replace('"has_read_only_jobs":true,', ""))
    result = workspace.armproxy("env", "--ca-dir", "ca", "--read-only", check=False)
    assert (result.returncode, "earlier release" in result.stderr) == (2, True)


def test_role_and_imports_take_one_job(workspace):
    tables = f"{GROUP}/providers/Microsoft.Network/routeTables"
    with workspace.serve() as served:
        sidecar = Sidecar(workspace, served)
        for job, path in (("job.a", f"{tables}/a"), ("job.b", f"{WIDGETS}/b")):
            sidecar.call("GET", path, user=job)
            sidecar.call("PUT", path, user=job)
    role = json.loads(workspace.armproxy("role", "--label", "A", "--no-check").stdout)
    assert role["Actions"] == [
        f"Microsoft.Network/routeTables/{verb}" for verb in ("read", "write")
    ]

    workspace.write("state.json", '{"version": 4, "resources": []}')
    blocks = workspace.armproxy("imports", "--label", "b", "--state", "state.json").stdout
    assert ("widgets/b" in blocks, "routeTables" in blocks) == (True, False)
