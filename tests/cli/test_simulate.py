"""What `run --simulate` refuses, and what it hands to a tool. A script stands in for the tool."""

import sys
from contextlib import nullcontext

import pytest

from armproxy.errors import SettingsError
from armproxy.simulate import terraform

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Its tool is a shell script.")


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("bash deploy.sh", "no script"),
        ("terraform state push x", "runs plan, apply"),
        ("terraform", "runs plan, apply"),
        ("terraform destroy", "With --simulate-in DIR"),
        ("terraform apply saved.tfplan", "`saved.tfplan`"),
        ("terraform apply -var a=b saved.tfplan", "`saved.tfplan`"),
        ("terraform apply -state=/real", "`-state`"),
        ("terraform apply --state-out /real", "`--state-out`"),
        ("tofu plan -out=plan", "`-out`"),
        ("terraform -chdir=nowhere plan", "no Terraform configuration"),
        ("az login --identity", "logs az in by itself"),
        ("./missing/terraform plan", "Cannot run"),
    ],
)
def test_what_could_reach_a_real_state_is_refused(workspace, command, cause):
    workspace.write("main.tf", "")
    result = workspace.proxied(*command.split(), flags=["--simulate"], check=False)
    assert result.returncode == 2
    assert cause in result.stderr
    assert not (workspace.path / "armproxy-simulated.jsonl").exists()


def test_a_fault_is_never_injected_into_a_real_run(workspace):
    result = workspace.proxied("true", flags=["--inject", "lag"], check=False)
    assert (result.returncode, "needs --simulate" in result.stderr) == (2, True)


def test_the_tool_gets_no_credential_no_state_and_no_direct_route(workspace):
    workspace.write("main.tf", "")
    workspace.write("terraform.tfstate", "")
    workspace.write("terraform", "#!/bin/sh\nenv; ls; printf 'no end of line'").chmod(0o755)
    names = ("ARM_CLIENT_SECRET", "ARM_OIDC_TOKEN", "TF_TOKEN_app", "no_proxy", "IDENTITY_ENDPOINT")
    summary = workspace.write("summary.md", "")
    own = dict.fromkeys(names, "canary") | {"TF_VAR_size": "3", "GITHUB_STEP_SUMMARY": str(summary)}
    result = workspace.proxied("./terraform", "plan", flags=["--simulate"], env=own)
    lines = result.output.replace("no end of line", "\n", 1).splitlines()
    assert all(line.startswith("[simulated] ") for line in lines)
    assert {"[simulated] TF_VAR_size=3", "[simulated] NO_PROXY=", "[simulated] main.tf"} <= {*lines}
    assert not [
        word
        for word in ("canary", "tfstate", f"{workspace.simulator.url}\n")
        if word in result.stdout
    ]
    assert summary.read_text() == ""


def test_a_repository_past_the_limit_is_refused(tmp_path, monkeypatch):
    for name in "abc":
        (tmp_path / f"{name}.tf").touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(terraform, "MAX_FILES", 2)
    with pytest.raises(SettingsError, match="is larger"):
        terraform.prepare(["terraform", "plan"], tmp_path / "scratch", {}, is_kept=False)


@pytest.mark.parametrize(
    ("text", "is_refused"),
    [
        ('resource "a" "b" {\r\n  provisioner "local-exec" {}\r\n}', True),
        ('\ufeffdata "external" "a" {}', True),
        ('{"resource": {"a": {"b": {"provisioner": []}}}}', True),
        ('# provisioner "local-exec" {}\n/*\n provisioner "file" {}\n*/', False),
        ('tags = {\n  provisioner = "terraform"\n}', False),
    ],
)
def test_what_would_run_on_this_machine_is_found(tmp_path, text, is_refused):
    (tmp_path / "main.tf").write_bytes(text.encode())
    with pytest.raises(SettingsError) if is_refused else nullcontext():
        terraform.refuse_programs(tmp_path, "apply")
