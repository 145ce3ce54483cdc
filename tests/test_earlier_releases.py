"""What earlier releases offered and wrote still works. Their CA folders are tested with `tls`."""

import json
import os
import pkgutil
import tomllib
from pathlib import Path

import click
import msgspec
import pytest
from click.testing import CliRunner

from armproxy import config
from armproxy.cli import main

FIXTURES = Path(__file__).parent / "fixtures"
NAMES = (FIXTURES / "ed4ed62" / "names.txt").read_text().splitlines()


@pytest.fixture(params=["ed4ed62", "dd0e691"])
def folder(request, monkeypatch):
    monkeypatch.chdir(FIXTURES / request.param)
    return FIXTURES / request.param


def printed(*arguments):
    return json.loads(CliRunner().invoke(main, arguments).stdout)


def lost(old, new, path=""):
    """The places at which `new` lacks a value of `old`."""
    if isinstance(old, dict) and isinstance(new, dict):
        return [at for key in old for at in lost(old[key], new.get(key, ...), f"{path}/{key}")]
    if isinstance(old, list) and isinstance(new, list | tuple) and len(old) == len(new):
        return [at for index, one in enumerate(old) for at in lost(one, new[index], path)]
    return [] if old == new else [path]


def test_every_public_name_can_be_imported():
    missing = []
    for name in (name for name in NAMES if ":" in name):
        try:
            pkgutil.resolve_name(name)
        except (ImportError, AttributeError):
            missing.append(name)
    assert missing == []


@pytest.mark.parametrize("line", [line for line in NAMES if ":" not in line])
def test_every_flag_is_accepted(line):
    _, *words, flag = line.split()
    command = main
    for word in words:
        command = command.get_command(click.Context(command), word)
    assert flag in [name for one in command.params for name in (*one.opts, *one.secondary_opts)]


def test_the_report_of_its_log_has_all_that_its_own_had(folder):
    old = json.loads(Path("report.json").read_text())
    old.pop("verdict", None)  # It is a sentence for people, and no stored fact.
    assert lost(old, printed("report", "--format", "json", "audit-log.jsonl")) == []


def test_its_ownership_file_is_read_whole(folder):
    old = json.loads(Path("ownership.json").read_text())
    assert lost(old, printed("ownership", "--state", "ownership.json")) == []


def test_its_settings_keep_their_values(folder):
    old, loaded = (
        tomllib.loads(Path("armproxy.toml").read_text()),
        config.load(folder / "armproxy.toml"),
    )
    rules = {rule.id: msgspec.to_builtins(rule.settings) for rule in loaded.rules}
    assert {table["id"] for table in old.pop("custom_rule")} <= rules.keys()

    old |= {key: os.path.join(folder, old[key]) for key in ("audit_log", "upstream_ca")}
    assert old["rules"].pop("pim-advice") == {"enabled": "pim-advice" in rules}
    assert lost(old, msgspec.to_builtins(loaded.settings) | {"rules": rules}) == []
