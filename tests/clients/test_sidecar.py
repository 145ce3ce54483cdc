"""A sidecar with the real logrotate, Prometheus, Terraform and az."""

import gzip
import json
import re
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count, takewhile
from urllib.parse import quote
from urllib.request import urlopen

import pytest
import yaml

from tests.clients.conftest import AZURERM
from tests.clients.test_examples import NEW_GROUP, TEAM
from tests.sidecar.conftest import WIDGETS, Sidecar, until

LOGROTATE = "/usr/sbin/logrotate"
ALERTS = yaml.safe_load((TEAM / "alerts.yml").read_text())["groups"][0]["rules"]


def rotate(clients, mode="create 0600"):
    text = (TEAM / "logrotate.conf").read_text().replace("create 0600", mode)
    log = clients.path / "armproxy-audit.jsonl"
    clients.write("logrotate.conf", text.replace("/var/log/armproxy/audit.jsonl", str(log)))
    result = clients.direct(LOGROTATE, "--force", "--state", "rotated", "logrotate.conf")
    assert not result.stderr


def logged_names(clients):
    parts = sorted(clients.path.glob("armproxy-audit.jsonl*"))
    texts = (
        gzip.decompress(p.read_bytes()) if p.suffix == ".gz" else p.read_bytes() for p in parts
    )
    records = [json.loads(line) for text in texts for line in text.splitlines()]
    return parts, [r["path"].rpartition("/")[2] for r in records if r["event"] == "request"]


@pytest.mark.parametrize("mode", ["create 0600", "nocreate"])
def test_logrotate_under_load_loses_and_splits_no_record(clients, mode):
    is_loaded = True

    def load(worker):
        names, trust = [], sidecar.trust()
        for number in takewhile(lambda _: is_loaded, count()):
            names.append(f"w{worker}-{number}")
            assert sidecar.call("PUT", f"{WIDGETS}/{names[-1]}", trust=trust) == 201
        return names

    with clients.serve() as served, ThreadPoolExecutor(6) as pool:
        sidecar, log = Sidecar(clients, served), clients.path / "armproxy-audit.jsonl"
        jobs = [pool.submit(load, worker) for worker in range(6)]
        try:
            for _ in range(8):
                until(lambda: log.exists() and log.stat().st_size > 10_000)
                rotate(clients, mode)
        finally:
            is_loaded = False
        sent = [name for job in jobs for name in job.result()]
    parts, names = logged_names(clients)
    assert len(parts) == 9
    assert sorted(names) == sorted(sent)
    report = json.loads(clients.armproxy("report", "--format", "json", *parts).stdout)
    assert report["totals"]["calls"] == len(sent)


def test_copytruncate_leaves_whole_lines_in_both_files(clients):
    with clients.serve() as served:
        for name in "abc":
            Sidecar(clients, served).call("PUT", f"{WIDGETS}/{name}")
            rotate(clients, "copytruncate")
    assert sorted(logged_names(clients)[1]) == [*"abc"]


def test_prometheus_scrapes_all_that_the_example_alerts_ask_for(clients):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"

    def query(expression):
        try:
            with urlopen(f"http://{address}/api/v1/query?query={quote(expression)}") as reply:
                return [float(one["value"][1]) for one in json.load(reply)["data"]["result"]]
        except OSError:
            return []

    with clients.serve() as served:
        sidecar = Sidecar(clients, served)
        sidecar.call("PUT", f"{WIDGETS}/a")
        clients.direct("promtool", "check", "metrics", stdin=sidecar.page("/metrics")[1])
        settings = (TEAM / "prometheus.yml").read_text().replace("30s", "200ms")
        clients.write(
            "prometheus.yml", settings.replace("armproxy:8080", f"127.0.0.1:{sidecar.port}")
        )
        clients.write("alerts.yml", (TEAM / "alerts.yml").read_text())
        command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        command.append(f"--web.listen-address={address}")
        with subprocess.Popen(command, cwd=clients.path, stderr=subprocess.DEVNULL) as prometheus:
            try:
                puts = 'armproxy_requests_total{service="arm",method="PUT",status="201"}'
                assert until(lambda: query(puts)) == [1]
                asked = {
                    name for one in ALERTS for name in re.findall(r"armproxy_\w+", one["expr"])
                }
                assert [name for name in asked if not query(name)] == []
                assert query("armproxy_ca_expiry_timestamp_seconds")[0] > time.time()
            finally:
                prometheus.terminate()


def test_promtool_accepts_the_alerts_and_a_lost_record_fires_one(clients):
    clients.direct("promtool", "check", "config", TEAM / "prometheus.yml")
    [alert] = [one for one in ALERTS if one["alert"] == "ArmproxyLosesRecords"]
    fired = [{"exp_annotations": alert["annotations"]}]
    case = {
        "input_series": [{"series": "armproxy_audit_failures_total", "values": "0 0 0 0 1 1"}],
        "alert_rule_test": [
            {"eval_time": at, "alertname": alert["alert"], "exp_alerts": expected}
            for at, expected in (("3m", []), ("5m", fired))
        ],
        "interval": "1m",
    }
    tests = {"rule_files": [str(TEAM / "alerts.yml")], "tests": [case]}
    clients.direct("promtool", "test", "rules", clients.write("tests.yml", yaml.dump(tests)))


@pytest.mark.parametrize("password", [{}, {"ARMPROXY_PASSWORD": "p@ss word"}])
def test_terraform_and_az_carry_a_label_that_azure_never_sees(clients, password):
    clients.write("main.tf", AZURERM + NEW_GROUP)
    clients.init()
    clients.az_login()
    jobs = {
        "canary-tf": ["terraform", "apply", "-auto-approve"],
        "canary-az": ["az", "group", "create", "-n", "other", "-l", "westus2"],
    }
    with clients.serve(env=password):
        for label, command in jobs.items():
            lines = clients.armproxy("env", "--ca-dir", "ca", "--label", label, env=password).stdout
            clients.direct("bash", "-ec", f'{lines}\nexec "$@"', "bash", *command)
    assert [record["label"] for record in clients.records("request")] == [*jobs]
    assert not [r for r, _ in clients.azure.calls if "canary-" in str([r.target, *r.headers])]
