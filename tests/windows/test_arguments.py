"""A command gets its arguments as `run` got them."""

import json
import subprocess
import sys
from importlib.metadata import entry_points
from types import SimpleNamespace

import pytest

from armproxy.api import ToolFailedError, batch_files, run_tool
from tests.windows.marks import not_under_wine, windows_only
from tests.workspace import ARMPROXY

SHOW = "import json, sys; print(json.dumps(sys.argv[1:])); sys.exit(7)"
AWKWARD = [
    *("*", "~", "$HOME", "", "two words", "é", "!PATH!", "a^b", "(a)", "a|b>c", "a=b,c;d"),
    *("https://example.test/?a=1&b=2", '{"a": "b & c"}', 'a\\"b', "C:\\my folder\\", '"&echo ran'),
]
PERCENTS = ["Pa$$w0rd%%1", "%PATH%", "a%20b%20c", "50%"]
[SCRIPT] = entry_points(group="console_scripts", name="armproxy")
CONSOLE_SCRIPT = [sys.executable, "-c", f"from {SCRIPT.module} import {SCRIPT.attr} as m; m()"]


@pytest.fixture
def tool(workspace):
    """Passes its arguments on from inside a block, as az.cmd does."""
    workspace.write("show.py", SHOW)
    script = f'@IF EXIST show.py (\n  "{sys.executable}" show.py %*\n)\n@EXIT /B %ERRORLEVEL%\n'
    folder = workspace.write("my tools/tool.cmd", f"@ECHO OFF\n{script}").parent
    workspace.env["PATH"] += f";{folder}"
    return "tool"


@pytest.mark.parametrize("armproxy", [ARMPROXY, CONSOLE_SCRIPT], ids=["module", "console script"])
def test_nothing_is_expanded(workspace, armproxy):
    command = [*armproxy, "run", "--", sys.executable, "-c", SHOW, *AWKWARD, *PERCENTS]
    result = workspace.direct(*command, check=False)
    assert (json.loads(result.stdout), result.returncode) == ([*AWKWARD, *PERCENTS], 7)


@windows_only
@pytest.mark.parametrize(
    "arguments",
    [AWKWARD, pytest.param(PERCENTS, marks=not_under_wine("Wine expands the value of %* again."))],
    ids=["awkward", "percents"],
)
def test_a_batch_file_gets_its_arguments_and_gives_its_exit_code(workspace, tool, arguments):
    result = workspace.proxied(tool, *arguments, check=False)
    assert (json.loads(result.stdout), result.returncode) == (arguments, 7)


@windows_only
def test_cmd_expands_no_variable_in_the_command_line():
    line = batch_files.command_line(sys.executable, ["-c", SHOW, *PERCENTS])
    assert json.loads(subprocess.run(line, capture_output=True).stdout) == PERCENTS


@windows_only
def test_a_batch_file_that_is_missing_or_cannot_get_its_arguments_does_not_run(workspace, tool):
    result = workspace.proxied(tool, "a\necho ran", check=False)
    assert (result.returncode, result.stdout) == (126, "")
    assert "Cannot run tool: cmd.exe cannot pass a line break" in result.stderr
    assert workspace.proxied("absent.cmd", check=False).returncode == 127


def test_only_what_cmd_would_misread_is_quoted():
    line = batch_files.command_line(r"C:\my tools\az.cmd", ["rest", "--url", "/?a&b", '"%A%"'])
    expected = r'""C:\my tools\az.cmd" rest --url "/?a&b" """%%cd:~,%A%%cd:~,%""""'
    assert line.endswith(f'cmd.exe" /d /e:on /v:off /s /c {expected}')


@pytest.mark.parametrize("argument", ["a\nb", "a\rb", "a" * 8191], ids=["LF", "CR", "long"])
def test_what_cannot_be_quoted_is_refused(argument):
    with pytest.raises(OSError, match=r"cmd\.exe"):
        batch_files.command_line("az.cmd", [argument])


def test_a_batch_file_is_known_however_it_is_spelt():
    names = ["az.cmd", "AZ.BAT", "az.cmd. ", "az.exe", "cmd"]
    assert list(filter(batch_files.is_batch_file, names)) == names[:3]


@pytest.mark.parametrize(
    ("command", "is_refused"),
    [
        (["terraform.cmd", "plan", "-var-file=a&b"], True),
        (["C:\\Program Files (x86)\\az.CMD", "%PATH%"], True),
        (["terraform.cmd", "-chdir=my stack", "state", "pull"], False),
        (["terraform.exe", "plan", "-var-file=a&b"], False),
    ],
)
async def test_a_rule_runs_no_batch_file_with_arguments_that_cmd_would_change(
    command, is_refused, monkeypatch
):
    monkeypatch.setattr("armproxy.api.tools.sys", SimpleNamespace(platform="win32"))
    with pytest.raises(ToolFailedError, match="cmd.exe would" if is_refused else "could not start"):
        await run_tool(command)
