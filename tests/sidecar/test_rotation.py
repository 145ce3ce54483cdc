import gzip
import json

import pytest

from tests.sidecar.conftest import WIDGETS


def written(*files):
    records = [json.loads(line) for file in files for line in file.read_text().splitlines()]
    return [record["path"].rpartition("/")[2] for record in records if record["event"] == "request"]


def test_after_a_rename_records_go_to_the_new_file_with_no_signal(start, workspace):
    sidecar, log = start(), workspace.path / "armproxy-audit.jsonl"
    sidecar.call("PUT", f"{WIDGETS}/before")
    moved = log.rename(log.with_name("old.jsonl"))
    sidecar.call("PUT", f"{WIDGETS}/after")
    sidecar.command("status")
    assert (written(moved), written(log)) == (["before"], ["after"])


def test_after_a_truncation_the_file_has_no_hole(start, workspace):
    sidecar, log = start(), workspace.path / "armproxy-audit.jsonl"
    sidecar.call("PUT", f"{WIDGETS}/before")
    log.write_bytes(b"")
    sidecar.call("PUT", f"{WIDGETS}/after")
    assert written(log) == ["after"]


@pytest.mark.parametrize("keep", [2, 50])
def test_rotation_by_size_keeps_the_newest_files_whole(start, workspace, keep):
    sidecar = start(f"audit_log_max_mb = 0.004\naudit_log_keep = {keep}")
    names = [f"w{number}" for number in range(40)]
    for name in names:
        sidecar.call("PUT", f"{WIDGETS}/{name}")
    files = [*workspace.path.glob("armproxy-audit.jsonl*")]
    files.sort(key=lambda file: -int(file.suffix[1:]) if file.suffix != ".jsonl" else 0)
    kept = written(*files)
    assert max(file.stat().st_size for file in files) <= 4000
    assert kept == names[-len(kept) :]
    assert (len(files) == 3) if keep == 2 else (kept == names)


def test_report_reads_compressed_parts_in_any_order_as_one_log(start, workspace):
    sidecar = start()
    for name in "abcd":
        sidecar.call("PUT", f"{WIDGETS}/{name}")
    lines = (workspace.path / "armproxy-audit.jsonl").read_bytes().splitlines(keepends=True)
    (workspace.path / "log.1.gz").write_bytes(gzip.compress(b"".join(lines[:3])))
    (workspace.path / "log").write_bytes(b"".join(lines[3:]))

    def report(*files):
        return json.loads(workspace.armproxy("report", "--format", "json", *files).stdout)

    whole, parts = report("armproxy-audit.jsonl"), report("log", "log.1.gz")
    assert parts["totals"] == whole["totals"]
    assert parts["runs"] == whole["runs"]


def test_a_compressed_log_that_is_cut_short_gets_no_traceback(start, workspace):
    start().call("PUT", f"{WIDGETS}/a")
    packed = gzip.compress((workspace.path / "armproxy-audit.jsonl").read_bytes())
    (workspace.path / "log.gz").write_bytes(packed[:-20])
    result = workspace.armproxy("report", "log.gz", check=False)
    assert "log.gz" in result.stderr
    assert "Traceback" not in result.stderr
