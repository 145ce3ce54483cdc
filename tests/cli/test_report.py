import gzip
import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from click.testing import CliRunner

from armproxy.cli import main
from armproxy.testing import GROUP
from tests.reports.logs import line
from tests.windows.marks import WINDOWS, posix_only

LOG = Path("armproxy-audit.jsonl")


@pytest.fixture(autouse=True)
def one_call(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    LOG.write_bytes(line("request"))


def report(*arguments, code=0, **options):
    result = CliRunner().invoke(main, ["report", *arguments], catch_exceptions=False, **options)
    assert result.exit_code == code, result.output
    return result


def calls(*arguments, **options):
    return json.loads(report("--format", "JSON", *arguments, **options).stdout)["totals"]["calls"]


@posix_only("curl that reads the trust variables")
def test_it_reads_what_run_has_just_written(workspace):
    LOG.unlink()
    workspace.proxied("curl", "-sS", "-XDELETE", f"https://management.azure.com{GROUP}")
    shown = workspace.armproxy("report").stdout
    assert f"call    DELETE {GROUP}\n    cause   AuthenticationFailed" in shown


def test_it_reads_the_default_log_or_several_and_each_only_once():
    Path("other log").write_bytes(line("request", 2) + line("request", 3))
    assert calls() == 1
    assert calls(env={"ARMPROXY_AUDIT_LOG": "other log"}) == 2
    assert calls(str(LOG), f"./{LOG}", "other log", "-", input=line("request", 4)) == 4


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--since", "2026-03-01", "--until", "2026-03-01"], 1),
        (["--until", "2026-02-28"], 0),
        (["--since", "2026-03-01 12:01"], 0),
        (["--since", "2026-03-01t12:01+01:00"], 1),
        (["--outcome", "Failed"], 0),
        (["--resource", "THINGS"], 1),
        (["--rule", "a"], 0),
        (["--run", "r"], 1),
    ],
)
def test_the_flags_filter(arguments, expected):
    assert calls(*arguments) == expected


def test_an_age_counts_back_from_now():
    LOG.write_bytes(line("request", time=datetime.now(UTC) - timedelta(minutes=90)))
    assert (calls("--since", "2h"), calls("--since", "60m")) == (1, 0)


def test_a_torn_line_is_mentioned_beside_a_report_that_goes_to_a_file():
    LOG.write_bytes(line("request", path="/é") + line("request")[:40])
    result = report("--format", "html", "-o", "out.html")
    assert result.stderr == f"armproxy: Skipped 1 line. Line 2 of {LOG}: torn or damaged.\n"
    assert "/é" in Path("out.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["none.jsonl"], "none.jsonl: No such file"),
        (["."], ".: Permission denied" if WINDOWS else ".: Is a directory"),
        (["notes.txt"], "No line is an audit record. Line 1 of notes.txt"),
        (["wide.jsonl"], "wide.jsonl: it is not UTF-8"),
        (["-o", f"./{LOG}"], "would overwrite the log"),
        (["-o", "none/out"], "none/out: No such file"),
        (["--since", "01/02/2026"], "is not like 2026-03-01"),
        (["--since", "1h", "--until", "2h"], "--since is later than --until"),
    ],
)
def test_bad_input_gets_a_message_and_loses_nothing(arguments, message):
    Path("notes.txt").write_text("Buy milk.")
    Path("wide.jsonl").write_text(LOG.read_text(), encoding="utf-16")
    assert message in report(*arguments, code=2).stderr
    assert LOG.read_bytes() == line("request")


@pytest.mark.parametrize(
    ("arguments", "start"),
    [
        (["-o", "r.HTML"], "<!doctype html>"),
        (["-o", "r.md"], "# armproxy report"),
        (["-o", "r.json"], "{"),
        (["-o", "r.log"], "armproxy report"),
        (["-o", "r.html", "--format", "json"], "{"),
    ],
)
def test_the_outputs_extension_gives_the_format_unless_one_is_named(arguments, start):
    report(*arguments)
    assert Path(arguments[1]).read_text(encoding="utf-8").startswith(start)


def test_a_file_a_pipe_and_a_packed_file_give_the_same_report():
    began = datetime(2026, 3, 1, tzinfo=UTC)
    log = b"".join(line("request", n, time=began + timedelta(seconds=n)) for n in range(3000))
    LOG.write_bytes(log)
    Path("log.GZ").write_bytes(gzip.compress(log))

    def read(name):
        shown = report(name, "--format=json", "--limit=3", input=log).stdout
        return json.loads(shown) | {"logs": None}

    from_file = read(str(LOG))
    assert from_file == read("-") == read("log.GZ")
