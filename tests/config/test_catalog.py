import py_compile
from dataclasses import make_dataclass
from importlib.metadata import entry_points
from pathlib import Path

import pytest

from armproxy import Rule, config
from armproxy.config.catalog import ENTRY_POINT_GROUP, Catalog
from armproxy.errors import SettingsError
from armproxy.testing import GROUP
from tests.windows.marks import posix_only

RULE = '''
from dataclasses import dataclass
from armproxy import Match, Refuse, Rule

@dataclass(frozen=True)
class Options:
    word: str = "No."
    command: str = ""

class Mine(Rule):
    """Says no."""
    id = "mine"
    match = Match(methods={"DELETE"})
    settings_type = Options
    trusted_settings = {"command"}

    async def on_request(self, request, context):
        return Refuse(self.settings.word)
'''


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def plant_package(folder, module, source):
    info = folder / f"{module}-1.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {module}\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[{ENTRY_POINT_GROUP}]\nmine = {module}:Mine\n")
    (folder / f"{module}.py").write_text(source)


def mine(settings="", source=RULE, named=None):
    Path("mine.py").write_bytes(source.encode())
    Path("armproxy.toml").write_text(settings)
    rules = config.load(named, {"rule_files": ("mine.py", "./mine.py")}).rules
    return next((rule for rule in rules if rule.id == "mine"), None)


def test_every_built_in_rule_loads_under_the_name_of_its_entry_point():
    catalog = Catalog.installed()
    assert catalog.broken == {}
    assert set(catalog.classes) == {entry.name for entry in entry_points(group=ENTRY_POINT_GROUP)}


def test_an_installed_package_adds_its_rule(tmp_path, monkeypatch):
    plant_package(tmp_path / "site", "sound_rules", RULE)
    monkeypatch.syspath_prepend(tmp_path / "site")
    assert "mine" in {rule.id for rule in config.load().rules}


@pytest.mark.parametrize(
    ("module", "source"),
    [("raising", "1 / 0"), ("exiting", "raise SystemExit"), ("no_rule", "Mine = 1")],
)
def test_a_broken_package_is_set_aside_and_the_others_run(tmp_path, monkeypatch, module, source):
    plant_package(tmp_path / "site", module, source)
    monkeypatch.syspath_prepend(tmp_path / "site")
    Path("armproxy.toml").write_text("[rules.mine]\nword = 'x'")
    configuration = config.load()
    assert "mine" in configuration.catalog.broken
    assert "storage-sync" in {rule.id for rule in configuration.rules}


def test_a_rule_files_rule_gets_its_settings_and_can_be_switched_off():
    assert mine("[rules.mine]\nword = 'Never.'").settings.word == "Never."
    assert mine("[rules.mine]\nenabled = false") is None


def test_the_settings_of_a_rule_that_is_off_are_still_checked():
    with pytest.raises(SettingsError, match=r"rules\.mine\.word: Expected text in quotes"):
        mine("[rules.mine]\nenabled = false\nword = 1")


def test_a_found_file_cannot_set_a_command():
    settings = "[rules.mine]\ncommand = 'make'"
    assert mine(settings, named=Path("armproxy.toml")).settings.command == "make"
    with pytest.raises(SettingsError, match=r"may not set rules\.mine\.command"):
        mine(settings)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x = 1\n1 / 0", "mine.py, line 2: ZeroDivisionError"),
        ("def", "mine.py: SyntaxError: invalid syntax (mine.py, line 1)"),
        ("raise SystemExit(0)", "mine.py, line 1: SystemExit"),
        ("from armproxy import Rule", "mine.py: it defines no subclass of armproxy.Rule"),
        (RULE.replace('"mine"', '"Mine"'), "mine.py: a rule needs an id in lower case"),
        (RULE.replace('"mine"', '"storage-sync"'), "mine.py: another rule already has the ID"),
        (RULE.replace("= Match(", "= dict("), "mine.py: match must be a Match"),
        (RULE.replace("= Options", "= dict"), "mine.py: settings_type must be a dataclass"),
        (RULE.replace("async ", ""), "mine.py: on_request of mine must be an `async def`"),
        (RULE + "    priority = 'high'", "mine.py: priority and time_limit must be numbers"),
    ],
)
def test_a_faulty_rule_file_stops_the_start_and_says_why(source, message):
    with pytest.raises(SettingsError) as raised:
        mine(source=source)
    assert str(raised.value).removeprefix("./").startswith(message)


@pytest.mark.parametrize(("name", "message"), [("no.py", "No such file"), ("a.txt", "end in .py")])
def test_a_rule_file_must_be_python_that_exists(name, message):
    with pytest.raises(SettingsError, match=message):
        Catalog().add_file(Path(name))


def test_a_rule_file_runs_as_written_whatever_bytecode_lies_beside_it():
    Path("mine.py").write_text("1 / 0")
    py_compile.compile("mine.py", invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)
    assert mine(source="\ufeff" + RULE.replace("\n", "\r\n"))


@posix_only("curl that reads the trust variables")
def test_a_rule_file_acts_on_real_traffic(workspace):
    workspace.write("mine.py", RULE)
    url = f"https://management.azure.com{GROUP}?api-version=2022-09-01"
    result = workspace.proxied("curl", "-sS", "-XDELETE", url, flags=["--rule-file", "mine.py"])
    assert "armproxy (mine): No." in result.stdout
    assert workspace.azure.writes == []


def test_nothing_is_loaded_from_the_working_folder(workspace):
    source = f"open('ran', 'w')\n{RULE}"
    for name in ("rules.py", "rules/mine.py", "armproxy_rules/__init__.py", ".armproxy/mine.py"):
        workspace.write(name, source)
    plant_package(workspace.path, "planted", source)
    listing = workspace.armproxy("rules").stdout
    assert "storage-sync" in listing
    assert "mine" not in listing
    assert not (workspace.path / "ran").exists()


def test_no_rule_takes_the_id_of_a_built_in_one_or_a_setting_that_all_have():
    with pytest.raises(SettingsError, match="already has the ID 'throttling'"):
        Catalog.installed().add(type("Mine", (Rule,), {"id": "throttling"}), "mine.py")
    own = make_dataclass("Own", [("mode", str, "fast")])
    with pytest.raises(SettingsError, match="every rule has the setting 'mode'"):
        Catalog().add(type("Mine", (Rule,), {"id": "mine", "settings_type": own}), "mine.py")
