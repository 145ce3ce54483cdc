import json
import sys

import pytest
from click.testing import CliRunner

from armproxy.cli import main
from tests.rules.graph_application.support import ID, A, resource, state, web_owner
from tests.rules.graph_application.test_states import SECRET, export, pulumi
from tests.windows.marks import WINDOWS, posix_only

STATE = state(web_owner(A), resource("password", value="canary"))
PYTHON = f'"{sys.executable}"'
OWNER = {
    "address": "azuread_application_redirect_uris.x",
    "application": ID,
    "standalone": True,
    "entries": {"web.redirectUris": [A]},
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my state").write_text(STATE)
    hidden = pulumi("AppRole", {"roleId": SECRET | {"ciphertext": "v1:x"}})
    (tmp_path / "hidden").write_text(export(hidden))
    return tmp_path


def ownership(*arguments):
    return CliRunner().invoke(main, ["ownership", *arguments], input=STATE)


@pytest.mark.parametrize(
    "source",
    [
        ("--state", "my state"),
        ("--state", "-"),
        ("--state-command", f"{PYTHON} -m json.tool 'my state'"),
    ],
)
def test_it_prints_the_ownership_fields_and_a_version(source):
    assert json.loads(ownership(*source).stdout) == {"armproxy_ownership": 1, "resources": [OWNER]}


def test_several_sources_go_into_one_file_that_can_be_written_again(folder):
    assert ownership("--state", "my state", "--output", "out").exit_code == 0
    assert ownership("--state", "out", "--state", "-", "--output", "out").exit_code == 0
    assert json.loads((folder / "out").read_text())["resources"] == [OWNER, OWNER]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((), "no Terraform, OpenTofu or Pulumi project"),
        (("--state", "absent"), "absent: File not found" if WINDOWS else "absent: No such file"),
        (("--state", "."), "Permission denied" if WINDOWS else "Is a directory"),
        (("--state", "hidden"), "--show-secrets"),
        (("--state-command", "cat 'open"), "quote"),
        (("--state-command", f"{PYTHON} -c 1/0"), "exited with code 1"),
        (
            ("--state", "-", "--output", "absent/out"),
            "Path not found" if WINDOWS else "No such file",
        ),
        (("--state", "my state", "--output", "my state"), "not an ownership file"),
    ],
)
def test_bad_input_gets_its_cause_and_loses_nothing(folder, arguments, cause):
    result = ownership(*arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr
    assert (folder / "my state").read_text() == STATE


@pytest.mark.parametrize("setting", ["state_files", "state_commands"])
def test_a_settings_file_that_was_only_found_cannot_name_a_source(folder, setting):
    (folder / "armproxy.toml").write_text(f'[rules.graph-application]\n{setting} = ["x"]')
    assert "may not set" in CliRunner().invoke(main, ["rules"]).stderr


def test_a_command_with_an_open_quote_stops_the_proxy_from_starting():
    result = CliRunner().invoke(main, ["run", "--state-command", "cat 'x", "--", "true"])
    assert result.exit_code == 2
    assert "quote that is not closed" in result.stderr


@posix_only("`true`")
def test_a_stack_that_was_never_applied_owns_nothing():
    assert json.loads(ownership("--state-command", "true state pull").stdout)["resources"] == []


@posix_only("`true`")
def test_any_other_command_that_prints_nothing_is_an_error():
    result = ownership("--state-command", "true")
    assert result.exit_code != 0
    assert "it is empty" in result.stderr
