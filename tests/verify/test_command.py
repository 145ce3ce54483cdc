"""The real command against the simulator."""

import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from armproxy import Response
from armproxy.simulator import SUBSCRIPTION
from armproxy.simulator.identity import CLIENT_ID, TENANT
from armproxy.simulator.services.busy_parents import BusyParents
from armproxy.simulator.services.pim import Pim
from armproxy.testing import GROUP
from armproxy_rules.verify import ASSUMPTIONS
from tests.workspace import ARMPROXY

SECRET = "canary-secret"
LOGIN = {"AZURE_TENANT_ID": TENANT, "AZURE_CLIENT_ID": CLIENT_ID, "AZURE_CLIENT_SECRET": SECRET}
VERIFY = ("verify", "--credential", "environment")
WHERE = ("--subscription", SUBSCRIPTION, "--location", "West US 2")


def verify(workspace, *flags, env=LOGIN):
    return workspace.armproxy(*VERIFY, *flags, env=env, check=False)


def refuse(azure, when, status, code):
    error = Response.of_error(status, code, f"Not in {SUBSCRIPTION}.")
    azure.intercepts.append(lambda request, below: error if when(request) else below(request))


def is_inside(request):
    return "/providers/" in request.key


def test_without_yes_it_lists_what_it_would_create_and_sends_nothing(workspace):
    result = verify(workspace, *WHERE, env=LOGIN | {"ARMPROXY_YES": "1"})
    assert result.returncode == 0
    assert all(thing in result.stdout for assumption in ASSUMPTIONS for thing in assumption.creates)
    assert workspace.simulator.connections == 0


def test_a_whole_run_gives_a_result_without_ids_and_leaves_nothing(workspace, azure):
    azure.service(BusyParents).enabled = True
    azure.service(Pim).shortest_life = 0
    result = verify(workspace, *WHERE, "--tag", "owner=a=b", "--yes")
    assert result.returncode == 0, result.output
    checked = sum(not isinstance(assumption.check, str) for assumption in ASSUMPTIONS)
    assert f"Holds: {checked}, does not hold: 0," in result.stdout
    assert not re.search(r"[0-9a-f]{8}|armproxy-verify|westus", result.stdout)
    assert SECRET not in result.output
    assert (azure.writes[0].get("/tags/owner"), azure.writes[0].get("/location")) == (
        "a=b",
        "westus2",
    )
    assert list(azure.resources.documents) == [GROUP.lower()]


def test_a_false_assumption_gives_exit_code_1(workspace, azure):
    refuse(azure, lambda r: is_inside(r) and "storagesync" not in r.key, 403, "AuthorizationFailed")
    refuse(azure, lambda request: b'"armproxy":' in request.body, 400, "BadRequest")
    result = verify(workspace, *WHERE, "--yes")
    assert result.returncode == 1
    assert re.search(r"\| sync-tags \|.*\| does not hold \|", result.stdout)
    assert list(azure.resources.documents) == [GROUP.lower()]


def test_a_run_that_could_check_nothing_is_no_success(workspace, azure):
    refuse(azure, lambda r: r.method == "PUT", 403, "AuthorizationFailed")
    result = verify(workspace, *WHERE, "--yes")
    assert result.returncode == 2
    assert "did not create the scratch group. (HTTP 403 AuthorizationFailed)" in result.stdout


def test_a_group_that_is_left_is_named_on_standard_error_only(workspace, azure):
    refuse(azure, is_inside, 403, "AuthorizationFailed")
    refuse(azure, lambda request: request.method == "DELETE", 409, "ScopeLocked")
    result = verify(workspace, *WHERE, "--yes")
    name = azure.writes[0].resource.name
    assert result.returncode == 3
    assert f"az group delete --subscription {SUBSCRIPTION} --name {name}" in result.stderr
    assert "may be left" in result.stdout
    assert name not in result.stdout


@pytest.mark.skipif(sys.platform == "win32", reason="It sends POSIX signals.")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_checks_and_not_the_clean_up(workspace, azure, number):
    with subprocess.Popen(
        [*ARMPROXY, *VERIFY, *WHERE, "--yes"],
        cwd=workspace.path,
        env=workspace.env | LOGIN,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        assert any("Checking deployment-error" in line for line in process.stderr)
        assert azure.service(Pim).live
        process.send_signal(number)
        output, errors = process.communicate(timeout=60)
    assert process.returncode == 128 + number
    assert "Traceback" not in errors
    assert re.search(r"\| pim-conflict \|.*\| holds \|", output)
    assert re.search(r"\| pim-removal \|.*\| The run was interrupted", output)
    assert list(azure.resources.documents) == [GROUP.lower()]
    assert not azure.service(Pim).live


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ((), "needs --subscription and --location"),
        (("--subscription", "prod", "--location", "westus2"), "not a valid UUID"),
        ((*WHERE, "--location", "../x"), "such as westeurope"),
        ((*WHERE, "--tag", "owner"), "NAME=VALUE"),
        (WHERE, "gave no token"),
    ],
)
def test_bad_input_gets_a_clear_error(workspace, azure, flags, message):
    result = verify(workspace, *flags, "--yes", env={})
    assert result.returncode == 2
    assert message in result.stderr
    assert "Traceback" not in result.stderr
    assert not azure.calls


def test_the_manual_names_every_assumption():
    page = (Path(__file__).parents[2] / "docs" / "verify.md").read_text()
    assert [assumption.id for assumption in ASSUMPTIONS if f"`{assumption.id}`" not in page] == []
