"""The job summary and the annotations."""

import io
import re
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from armproxy.api import Finding
from armproxy.cli import ci_services
from armproxy.reports.ci import MAX_ROWS, report_of
from armproxy.reports.reading import batches
from armproxy.reports.summary import Ending, Summary
from armproxy.simulator.services.storage_sync import StorageSync
from armproxy.testing import GROUP
from tests.cli.calls import CORRELATION_ID, TRUE, WIDGET, curl, fail_writes_later, put_widget
from tests.reports.logs import line
from tests.windows.marks import posix_only

MARKUP = (
    "100%0A::stop-commands::x\n::set-output name=a::b\r##vso[task.setvariable variable=a]b "
    "##[error]x <img src=x> [link](page) | cell | *bold* `code`\n# Title"
)
PLAIN_TAGS = {"h3", "h4", "p", "pre", "code", "table", "thead", "tbody", "tr", "th", "td"}


def rendered(markdown):
    return MarkdownIt("commonmark").enable("table").render(markdown)


def commands(output):
    """The lines that a GitHub runner or an Azure agent would obey."""
    return [line for line in output.splitlines() if re.search(r"^\s*::|##\[|##vso\[", line)]


@pytest.fixture
def github(workspace):
    summary = workspace.write("summary.md", "The command's own summary.")
    workspace.env |= {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(summary)}
    return summary


def test_on_github_a_repair_is_in_the_summary_and_standard_output_is_the_commands(
    workspace, github
):
    service = f"{GROUP}/providers/Microsoft.StorageSync/storageSyncServices/s"
    endpoint = f"{service}/syncGroups/g/serverEndpoints/e"
    for resource in (service, f"{service}/syncGroups/g"):
        workspace.azure.resources.put(resource, {})
    workspace.azure.resources.put(endpoint, {"properties": {"cloudTiering": "Off"}})
    workspace.azure.service(StorageSync).adds_tags = True

    result = workspace.proxied(*curl(endpoint, "PUT", '{"properties": {"cloudTiering": "on"}}'))
    assert result.stdout == ""
    assert any(
        line.startswith(f"::notice title=armproxy::storage-sync: rewrite PUT {endpoint}: ")
        for line in commands(result.stderr)
    )
    page = rendered(github.read_text())
    assert page.startswith("<p>The command's own summary.</p>\n<h3>armproxy</h3>")
    assert f"<td>storage-sync</td>\n<td>rewrite</td>\n<td>PUT <code>{endpoint}</code>" in page


def test_on_github_azures_text_stays_text(workspace, github):
    fail_writes_later(workspace.azure, MARKUP)
    result = workspace.proxied(*put_widget(), flags=["--fail-on-failed-operation"], check=False)
    assert result.returncode == 1
    why, failure = commands(result.output)
    assert why.startswith("::error title=armproxy::An operation failed")
    assert failure.startswith(f"::error title=armproxy::operation failed: PUT {WIDGET}: Widget")
    assert "100%250A" in failure
    assert "##[" not in failure
    page = rendered(github.read_text())
    assert set(re.findall(r"<(\w+)", page)) <= {*PLAIN_TAGS, "ul", "li"}
    assert "&lt;img src=x&gt; [link](page) | cell | *bold* `code` # Title" in page
    assert CORRELATION_ID in page


def test_on_azure_pipelines_the_summary_is_uploaded_and_azures_text_stays_text(workspace):
    fail_writes_later(workspace.azure, MARKUP)
    agent = {"TF_BUILD": "True", "AGENT_TEMPDIRECTORY": str(workspace.path / "home")}
    result = workspace.proxied(*put_widget(), env=agent)
    assert result.stdout == ""
    issue, upload = commands(result.stderr)
    assert issue.startswith("##vso[task.logissue type=warning]armproxy: operation failed: PUT ")
    assert "100%AZP250A" in issue
    assert issue.count("##vso[") == 1
    file = Path(upload.removeprefix("##vso[task.uploadsummary]"))
    assert file.parent == workspace.path / "home"
    assert "WidgetBroke" in file.read_text()


@posix_only("sh")
def test_a_failed_command_makes_a_failed_operation_an_error(workspace, github):
    fail_writes_later(workspace.azure)
    result = workspace.proxied("sh", "-c", '"$@"; exit 7', "sh", *put_widget(), check=False)
    assert result.returncode == 7
    assert commands(result.stderr)[0].startswith("::error title=armproxy::operation failed")


@pytest.mark.parametrize("env", [{"GITHUB_ACTIONS": ""}, {"ARMPROXY_CI_REPORT": "false"}])
def test_nothing_is_written_outside_ci_or_when_it_is_switched_off(workspace, github, env):
    assert not commands(workspace.proxied(*TRUE, env=env).output)
    assert github.read_text() == "The command's own summary."


def test_a_summary_that_cannot_be_written_does_not_fail_the_step(workspace, github):
    result = workspace.proxied(*TRUE, env={"GITHUB_STEP_SUMMARY": "absent/summary.md"})
    assert "The job summary could not be written: No such file" in result.stderr


def ending_with(records, findings=()):
    summary = Summary(lambda *_, **__: None)
    log = b"".join(line(exchange=number, **record) for number, record in enumerate(records))
    decided = (n for n, record in enumerate(records) if record["event"] == "decision")
    log += b"".join(line("request", number, path=records[number]["path"]) for number in decided)
    for batch in batches(io.BytesIO(log), lambda _, fault: pytest.fail(fault)):
        for record, size in zip(*batch, strict=True):
            summary(record, size)
    return Ending(len(records), summary.report(), list(findings))


def decision(kind, path="/x", text="Because.", applied=True):
    call = {"method": "PUT", "path": path, "changes": [{"op": "add", "path": text}]}
    return {
        "event": "decision",
        "rule": "r",
        "decision": kind,
        "applied": applied,
        "reason": text,
    } | call


@pytest.mark.parametrize(
    ("record", "levels"),
    [
        (decision("rewrite"), ["notice"]),
        (decision("note"), ["warning"]),
        (decision("refuse"), ["error"]),
        (decision("refuse", applied=False), ["notice"]),
        (decision("queue"), []),
        ({"event": "rule_error", "rule": "r", "error": {"message": "KeyError"}}, ["warning"]),
        ({"event": "operation", "outcome": "unknown", "method": "PUT", "path": "/x"}, ["warning"]),
        ({"event": "operation", "outcome": "canceled", "method": "PUT", "path": "/x"}, ["error"]),
        ({"event": "operation", "outcome": "succeeded", "method": "PUT", "path": "/x"}, []),
    ],
)
def test_each_kind_of_record_has_its_level_and_is_annotated_once(record, levels):
    report = report_of(ending_with([record, record]), failed=True)
    assert [annotation.level for annotation in report.annotations] == levels


def test_a_finding_keeps_its_lines_and_cannot_leave_its_block(monkeypatch, capsys):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    report = report_of(ending_with([], [Finding(f"import {{\n  id = 1\n}}\n```\n{MARKUP}")]), False)
    page = rendered(report.markdown)
    assert "<pre><code>import {\n  id = 1\n}\n```\n" in page
    assert set(re.findall(r"<(\w+)", page)) == {"h3", "p", "pre", "code"}
    ci_services.publish(report)
    [said] = capsys.readouterr().err.splitlines()
    assert said.startswith("::warning title=armproxy::import {%0A  id = 1%0A}")


def test_the_largest_report_fits_githubs_limits_and_says_what_it_left_out(monkeypatch, capsys):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    text = "|" * 2000
    records = []
    for number in range(250):
        call = {"method": "PUT", "path": f"/{number}{text}", "error": {"message": text}}
        records += [
            decision("rewrite", call["path"], text),
            {"event": "operation", "outcome": "failed", **call},
            {"event": "rule_error", "rule": "r", **call},
        ]
    findings = [Finding(f"{number}{'😀' * 5000}") for number in range(100)]
    report = report_of(ending_with(records, findings), failed=True)
    assert len(report.markdown.encode()) < 2**20
    assert report.markdown.count(f"And {250 - MAX_ROWS} more, in the audit log.") == 2
    assert "And 240 more. To see them, run: armproxy report LOG" in report.markdown
    ci_services.publish(report)
    assert len(commands(capsys.readouterr().err)) == 3 * ci_services.MAX_ANNOTATIONS
