import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from armproxy.simulator.services.busy_parents import BusyParents
from armproxy.simulator.services.replication import Replication
from armproxy.testing import GROUP
from tests.sidecar.conftest import WIDGETS, until
from tests.windows.marks import WINDOWS, posix_only

NETWORK = f"{GROUP}/providers/Microsoft.Network/virtualNetworks/net"
READ_ONLY = "read_only = true\n"


@posix_only("signals")
def test_sighup_puts_new_settings_in_force_and_records_their_hash(start, workspace):
    sidecar = start()
    assert sidecar.call("PUT", f"{WIDGETS}/a") == 201
    workspace.write("armproxy.toml", READ_ONLY)
    sidecar.served.process.send_signal(signal.SIGHUP)
    [reload] = until(lambda: workspace.records("reload"))
    assert sidecar.call("PUT", f"{WIDGETS}/b") == 403
    assert reload["applied"]
    assert "read-only" in reload["rules"]
    assert reload["settings_hash"] == sidecar.status()["settings_hash"]
    assert reload["settings_hash"] != workspace.records("start")[0]["settings_hash"]


@pytest.mark.parametrize(
    ("broken", "cause"),
    [
        ("read_only = ", "armproxy.toml"),
        ("read_onyl = false", "read_onyl"),
        (None, "armproxy.toml"),
    ],
)
def test_a_broken_file_leaves_the_old_rules_on_and_says_why(start, workspace, broken, cause):
    sidecar = start(READ_ONLY)
    file = workspace.write("armproxy.toml", broken or "")
    if broken is None:
        file.unlink()
    result = sidecar.command("reload", check=False)
    assert result.returncode == 1
    assert cause in result.stderr
    assert "The old rules stay on." in result.stderr
    assert sidecar.call("PUT", f"{WIDGETS}/a") == 403
    assert [record["applied"] for record in workspace.records("reload")] == [False]
    assert sidecar.metrics()["armproxy_reloads_total", "false"] == 1


def test_a_setting_that_needs_a_restart_is_named_and_keeps_its_value(start, workspace):
    sidecar = start()
    workspace.write("armproxy.toml", READ_ONLY + 'audit_log = "other.jsonl"')
    assert "until a restart: audit_log." in sidecar.command("reload").stderr
    assert sidecar.call("PUT", f"{WIDGETS}/a") == 403
    assert not (workspace.path / "other.jsonl").exists()
    assert sidecar.status()["needs_restart"] == ["audit_log"]


def test_a_queue_and_its_operation_survive_and_status_shows_them(start, workspace):
    azure = workspace.azure
    azure.resources.put(NETWORK, {"location": "westus2"})
    azure.operations.seconds, azure.service(BusyParents).enabled = 600, True
    sidecar = start()
    subnet = {"properties": {"addressPrefix": "10.0.0.0/24"}}
    assert sidecar.call("PUT", f"{NETWORK}/subnets/a", subnet) == 201
    with ThreadPoolExecutor(1) as pool:
        second = pool.submit(sidecar.call, "PUT", f"{NETWORK}/subnets/b", subnet, user="job.two")
        try:
            until(lambda: sidecar.metrics()["armproxy_waiting_writes",])
            until(lambda: sidecar.status()["waiting"][0]["waits_for"].startswith("PUT"))
            workspace.write("armproxy.toml", 'protect = ["/subscriptions/*/resourceGroups/prod"]')
            sidecar.command("reload")
            status, text = sidecar.status(), sidecar.command("status").stdout
            public = sidecar.page("/status")[1]
        finally:
            later = azure.clock.now() + 601
            azure.clock.now = lambda: later
        assert second.result() == 201
    [waiting], [operation] = status["waiting"], status["operations"]
    assert (waiting["path"], waiting["label"]) == (f"{NETWORK}/subnets/b", "two")
    assert waiting["waits_for"] == f"PUT {NETWORK}/subnets/a"
    assert operation["path"] == f"{NETWORK}/subnets/a"
    assert f"waits for PUT {NETWORK}/subnets/a" in text
    assert "resourceGroups/prod" in text
    assert '"waiting_count":1' in public
    assert "subscriptions" not in public
    assert [response.status for request, response in azure.calls if request.is_write] == [
        201,
        409,
        201,
    ]
    assert workspace.records("operation")[0]["outcome"] == "succeeded"


def test_what_a_rule_remembers_survives(start, workspace):
    replication = workspace.azure.service(Replication)
    replication.lag = 3600
    sidecar = start()
    assert sidecar.call("PUT", f"{WIDGETS}/new") == 201
    workspace.write("armproxy.toml", READ_ONLY)
    sidecar.command("reload")

    def catch_up(request, below):
        response, replication.lag = below(request), 0
        return response

    workspace.azure.intercepts.append(catch_up)
    assert sidecar.call("GET", f"{WIDGETS}/new") == 200
    assert [response.status for _, response in workspace.azure.calls][-3:] == [201, 404, 200]


def test_only_the_owner_of_the_folder_can_reload(start, workspace):
    sidecar = start(READ_ONLY)
    workspace.write("armproxy.toml", "")
    assert sidecar.page("/reload", "POST")[0] == 403
    assert sidecar.call("PUT", f"{WIDGETS}/a") == 403
    token = workspace.path / "ca" / "control-token"
    assert WINDOWS or token.stat().st_mode & 0o077 == 0
    token.write_text("stale")
    assert "Only the owner" in sidecar.command("reload", check=False).stderr
    assert "Only the owner" in sidecar.command("status").stdout


@pytest.mark.parametrize("name", ["status", "reload"])
def test_with_no_proxy_there_is_a_clear_error(workspace, name):
    (workspace.path / "ca").mkdir()
    result = workspace.armproxy(name, "--ca-dir", "ca", check=False)
    assert result.returncode == 2
    assert "Traceback" not in result.stderr


def test_a_guard_that_is_lifted_is_named_and_an_empty_file_lifts_none(start, workspace):
    sidecar = start(READ_ONLY)
    workspace.write("armproxy.toml", "")
    assert "is empty" in sidecar.command("reload", check=False).stderr
    assert sidecar.call("PUT", f"{WIDGETS}/a") == 403
    workspace.write("armproxy.toml", "read_only = false")
    assert "lifted or changed: read-only." in sidecar.command("reload").stderr
    assert workspace.records("reload")[-1]["lifted"] == ["read-only"]
    assert sidecar.call("PUT", f"{WIDGETS}/a") == 201


DENY_LIST = """
from pathlib import Path
from armproxy import Match, Refuse, Rule

class DenyList(Rule):
    id = "deny-list"
    match = Match(methods=["PUT"])

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.names = Path("denied").read_text().split()

    async def on_request(self, request, context):
        return Refuse("It is on the list.") if request.resource.name in self.names else None
"""


def test_a_users_rule_is_built_again_and_its_fault_leaves_the_old_one_on(start, workspace):
    workspace.write("denied", "")
    sidecar = start("", "--rule-file", workspace.write("rule.py", DENY_LIST))
    assert sidecar.call("PUT", f"{WIDGETS}/a") == 201
    denied = workspace.write("denied", "a")
    sidecar.command("reload")
    assert sidecar.call("PUT", f"{WIDGETS}/a") == 400
    denied.unlink()
    assert sidecar.command("reload", check=False).returncode == 1
    assert sidecar.call("PUT", f"{WIDGETS}/a") == 400
