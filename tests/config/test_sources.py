from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from armproxy import config
from armproxy.cli import options
from armproxy.errors import SettingsError
from tests.windows.marks import posix_only

FILE = Path("armproxy.toml")
CUSTOM = '[[custom_rule]]\nid = "{}"\nmatch = {{}}\nset = {{ "/a" = "{}" }}\n'


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def settings_with(*arguments, **variables):
    command = click.command()(options.proxy_options(lambda **flags: options.configure(flags)))
    result = CliRunner().invoke(
        command, arguments, env=variables, standalone_mode=False, catch_exceptions=False
    )
    return result.return_value.settings


def error_of(content, named=None):
    FILE.write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(SettingsError) as raised:
        config.load(named)
    return str(raised.value)


def test_with_no_file_the_defaults_hold():
    assert settings_with() == config.Settings()


def test_a_flag_outranks_a_variable_which_outranks_the_file():
    FILE.write_text("follow = 1")
    assert settings_with().follow == 1
    assert settings_with(ARMPROXY_FOLLOW="2").follow == 2
    assert settings_with("--follow", "0", ARMPROXY_FOLLOW="2").follow == 0


def test_a_switch_can_turn_off_what_the_file_turned_on():
    FILE.write_text("require_audit = true")
    assert settings_with().require_audit
    assert not settings_with("--no-require-audit").require_audit
    assert not settings_with(ARMPROXY_REQUIRE_AUDIT="false").require_audit


def test_a_named_file_takes_the_place_of_the_found_one_and_anchors_its_paths():
    FILE.write_text('mode = "observe"')
    Path("etc").mkdir()
    Path("etc/a.toml").write_text('audit_log = "a.jsonl"\nupstream_ca = "ca.pem"')
    settings = settings_with(ARMPROXY_CONFIG="etc/a.toml")
    assert settings.mode == "enforce"
    assert [Path(settings.audit_log), Path(settings.upstream_ca)] == [
        Path("etc/a.jsonl"),
        Path("etc/ca.pem"),
    ]
    assert settings_with("--config", "etc/a.toml", "--audit-log", "b").audit_log == "b"


@pytest.mark.parametrize(
    "line",
    [
        'upstream_proxy = "http://proxy.example:3128"',
        'upstream_ca = "ca.pem"',
        'arm_hosts = ["arm.example"]',
        'graph_hosts = ["graph.example"]',
        'endpoint_names = ["arm.example"]',
        'credential = "azure-cli"',
        'cloud = "china"',
        'audit_log = "../a.jsonl"',
        'audit_log = ".bashrc"',
    ],
)
def test_a_found_file_cannot_set_what_a_named_one_can(line):
    message = error_of(line)
    assert line.split()[0] in message
    assert message.endswith("--config armproxy.toml")
    assert config.load(FILE).settings != config.Settings()


def test_a_found_file_cannot_name_a_command_but_a_flag_can():
    message = error_of('[rules.graph-application]\nstate_commands = ["make state"]')
    assert "may not set rules.graph-application.state_commands" in message
    FILE.write_text("[rules.graph-application]\nenabled = true")
    table = settings_with("--state-command", "make state").rules["graph-application"]
    assert table == {"enabled": True, "state_commands": ["make state"]}


def test_a_found_file_cannot_run_a_rule_file():
    Path("rule.py").write_text("open('ran', 'w')")
    assert "may not set rule_files" in error_of('rule_files = ["rule.py"]')
    assert not Path("ran").exists()


@posix_only("links for an ordinary user")
def test_a_found_file_cannot_send_its_own_text_through_a_link_out_of_the_folder(tmp_path):
    Path("armproxy-audit.jsonl").symlink_to(tmp_path.parent / "profile")
    assert "may not set audit_log" in error_of(CUSTOM.format("a", "b"))
    assert settings_with("--audit-log", "other").audit_log == "other"


def test_a_byte_order_mark_crlf_and_capitals_in_a_word_change_nothing():
    FILE.write_bytes(b'\xef\xbb\xbfmode = "Observe"\r\nfollow = 3\r\n')
    assert config.load().settings == config.Settings(mode="observe", follow=3)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Mode = 1", "unknown key 'Mode'. Did you mean 'mode'?"),
        ("audit-log = 1", "unknown key 'audit-log'. Did you mean 'audit_log'?"),
        ("[[custom_rules]]", "unknown key 'custom_rules'. Did you mean 'custom_rule'?"),
        ("[custom_rule]", "custom_rule: Expected array, got table."),
        ("[[custom_rule]]\nmatch = {}", "custom_rule[0]: The key 'id' is missing."),
        ('mode = "obsrve"', "mode: unknown value 'obsrve'. Did you mean 'observe'?"),
        ('require_audit = "yes"', "require_audit: Expected true or false, got text in quotes."),
        ("follow = -1", "follow: Expected a number >= 0.0."),
        (
            "[rules.storage_sync]",
            "rules: unknown rule 'storage_sync'. Did you mean 'storage-sync'?",
        ),
        ("[rules.storage-sync]\nenable = 1", "rules.storage-sync: unknown key 'enable'. Did you"),
        ("[rules.storage-sync]\nenabled = 1", "rules.storage-sync.enabled: Expected true or false"),
        ('arm_hosts = ["https://a.example"]', "'https://a.example' is not a host name"),
        ('audit_log = "a\\u0000"', "a path holds a NUL character."),
        (CUSTOM.format("My Rule", 1), "custom_rule[0].id: a rule needs an id in lower case"),
        (CUSTOM.format("try", 1), "custom_rule[0].id: the id 'try' is reserved."),
        (CUSTOM.format("storage-sync", 1), "custom_rule[0].id: another rule already has the ID"),
        (CUSTOM.format("a", 1) * 2, "custom_rule[1].id: another rule already has the ID 'a'."),
        ("mode = observe", "it is not valid TOML: Invalid value (at line 1, column 8)"),
        (
            "follow =\u00a01",
            "it is not valid TOML: Invalid value (at line 1, column 9). "
            "The character there is a no-break space.",
        ),
        pytest.param("a = " + "[" * 9000, "it is not valid TOML", id="deep"),
        pytest.param("follow = " + "1" * 9000, "it is not valid TOML", id="long number"),
        pytest.param("#" * (2**20 + 1), "it is larger than", id="huge"),
        ("follow = 1".encode("utf-16"), "it is not UTF-8. Save it again as UTF-8."),
    ],
)
def test_an_error_names_the_file_and_says_what_to_fix(content, message):
    assert error_of(content, FILE).startswith(f"armproxy.toml: {message}")


def test_a_named_file_that_is_missing_is_an_error():
    assert error_of("", Path("other.toml")) == "other.toml: No such file or directory."


def test_a_custom_rule_is_switched_off_like_any_other():
    FILE.write_text(CUSTOM.format("a", 1) + CUSTOM.format("b", 1) + "enabled = false\n")
    assert {rule.id for rule in config.load().rules} & {"a", "b"} == {"a"}
    FILE.write_text(CUSTOM.format("a", 1) + "[rules.a]\nenabled = false\n")
    assert "a" not in {rule.id for rule in config.load().rules}


def test_the_hash_follows_the_settings_but_gives_away_no_password():
    def digest(text):
        FILE.write_text(text)
        return config.load(FILE).settings.digest

    assert digest("") != digest("follow = 1")
    assert digest(CUSTOM.format("a", 1)) != digest(CUSTOM.format("b", 1))
    assert digest(CUSTOM.format("a", "one")) == digest(CUSTOM.format("a", "two"))
    assert digest("") == digest('upstream_proxy = "http://me:word@proxy.example"')
