import json

import pytest

from tests.cli.calls import fail_writes_later, put_widget
from tests.sidecar.conftest import WIDGETS
from tests.windows.marks import posix_only


@posix_only("bash")
def test_each_record_of_a_job_has_its_label_and_report_picks_them_out(workspace):
    workspace.write("armproxy.toml", "")
    fail_writes_later(workspace.azure)
    with workspace.serve() as served:
        for label in ("one", "two"):
            lines = workspace.armproxy("env", "--ca-dir", "ca", "--label", label).stdout
            workspace.direct("bash", "-ec", f'{lines}\nexec "$@"', "bash", *put_widget())
        workspace.direct(*put_widget(), env=served.env)
    for event in ("request", "operation"):
        labels = [record.get("label") for record in workspace.records(event)]
        assert sorted(labels, key=str) == [None, "one", "two"]
    report = json.loads(workspace.armproxy("report", "--label", "one", "--format", "json").stdout)
    assert report["totals"]["operation_outcomes"] == {"failed": 1}
    assert not [
        request for request, _ in workspace.azure.calls if "job." in str([*request.headers])
    ]


def test_run_marks_every_record(workspace):
    workspace.proxied(*put_widget(), flags=["--label", "nightly-7"])
    assert {record["label"] for record in workspace.records()} == {"nightly-7"}


@pytest.mark.parametrize("label", ["", "a b", "a:b", "x" * 101, "a\x1b[0m"])
def test_a_label_that_a_url_cannot_carry_is_refused(workspace, label):
    result = workspace.proxied("true", flags=["--label", label], check=False)
    assert result.returncode == 2
    assert "--label" in result.stderr


def test_a_user_name_that_is_no_label_is_not_logged(start, workspace):
    sidecar = start()
    for user in ("someone", "job.<b>", "job."):
        sidecar.call("PUT", f"{WIDGETS}/a", user=user)
    assert [record.get("label") for record in workspace.records("request")] == [None] * 3
