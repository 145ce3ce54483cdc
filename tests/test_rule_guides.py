"""The examples in the two guides work as they are printed."""

import dataclasses
import inspect
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import armproxy
from armproxy import testing
from armproxy.cli import main
from armproxy.errors import SettingsError
from armproxy.testing import GROUP, load_rule, try_rule
from armproxy.toml_rules.table import MatchTable, RuleTable
from tests.manual import DOCS, blocks, read

CUSTOM, PYTHON = DOCS / "custom-rules.md", DOCS / "writing-rules.md"
REFERENCE = read(DOCS / "rule-api.md")


@pytest.fixture
def settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("armproxy.toml").write_text("\n".join(blocks(CUSTOM, "toml")))
    return "armproxy.toml"


def test_the_python_examples_pass_their_own_tests(tmp_path):
    for block in blocks(PYTHON, "python"):
        (tmp_path / block.split()[1]).write_text(block)
    command = [sys.executable, "-m", "pytest", "-q"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "3 passed" in result.stdout
    assert result.returncode == 0
    [line] = blocks(PYTHON, "sh")
    command = [sys.executable, "-m", *shlex.split(line)]
    assert b"remove /plan" in subprocess.check_output(command, cwd=tmp_path)


def test_rules_try_prints_what_the_guide_shows(settings):
    command, _, shown = blocks(CUSTOM, "console")[0].partition("\n")
    assert CliRunner().invoke(main, shlex.split(command)[2:]).output == shown


def test_the_guides_custom_rules_can_be_loaded_and_tested(settings):
    rule = load_rule("keep-production", settings)
    assert try_rule(rule, "DELETE", GROUP.replace("/rg", "/prod-eu")).sent is None
    assert try_rule(rule, "DELETE", GROUP).sent
    with pytest.raises(SettingsError, match="Did you mean 'keep-production'"):
        load_rule("keep-prod", settings)


def test_the_guide_to_custom_rules_names_every_key():
    keys = {*RuleTable.__struct_fields__, *MatchTable.__struct_fields__} - {"summary"}
    assert [key for key in keys if not re.search(rf"`{key}\b", read(CUSTOM))] == []


def methods_of(kind):
    """Its public methods and properties, as functions, bar those of the standard library."""
    for name in dir(kind):
        member = inspect.getattr_static(kind, name)
        for wrapped in ("__func__", "fget", "func"):
            member = getattr(member, wrapped, member)
        if inspect.isfunction(member) and name[0] != "_" and "armproxy" in member.__module__:
            yield member


@pytest.mark.parametrize(
    ("module", "name"),
    [(module, name) for module in (armproxy, testing) for name in module.__all__],
)
def test_every_public_name_has_a_docstring_and_is_in_the_reference(module, name):
    thing, names, documented = getattr(module, name), [name], []
    if inspect.isclass(thing):
        documented = [thing, *methods_of(thing)]
        names += [method.__name__ for method in documented]
        names += [field for field in inspect.get_annotations(thing) if thing is armproxy.Rule]
        if dataclasses.is_dataclass(thing):
            names += [field.name for field in dataclasses.fields(thing)]
    elif inspect.isfunction(thing):
        documented = [thing]
    code = " ".join(re.findall(r"`[^`]+`", REFERENCE))
    assert [n for n in names if not re.search(rf"\b{n}\b", code)] == []
    # A dataclass with no docstring is given its signature as one.
    assert [d for d in documented if not d.__doc__ or d.__doc__.startswith(f"{name}(")] == []
