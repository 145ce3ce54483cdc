"""How the guards are switched on, and what a run says is in force."""

from pathlib import Path

import pytest

from armproxy import config
from armproxy.errors import SettingsError
from armproxy.testing import GROUP, Harness
from tests.cli.calls import TRUE
from tests.windows.marks import posix_only
from tests.workspace import ARMPROXY

DELETE = ["curl", "-sS", "-XDELETE", f"https://management.azure.com{GROUP}"]
NO_DELETES = '[[custom_rule]]\nid = "{}"\nrefuse = "No."\nmatch.method = "DELETE"\n'


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(toml="", **flags):
        Path("armproxy.toml").write_text(toml)
        return config.load(None, flags)

    return load


async def status_of(configuration, path=GROUP):
    proxy = Harness(*configuration.rules, observe=configuration.observing)
    return (await proxy.send("DELETE", path)).status


@pytest.mark.parametrize(
    "toml",
    [
        'mode = "observe"',
        "read_only = false\nprotect = []",
        "[rules.read-only]\nenabled = false\n[rules.protect]\nenabled = false\npatterns = []",
        '[rules.read-only]\nmode = "observe"\n[rules.protect]\nmode = "observe"',
    ],
)
@pytest.mark.parametrize("flags", [{"read_only": True}, {"protect": (GROUP,)}])
async def test_a_file_cannot_weaken_a_guard_that_a_flag_asks_for(load, toml, flags):
    assert await status_of(load(toml, **flags)) == 403


async def test_the_file_and_the_flags_add_their_patterns_up(load):
    both = load(f'protect = ["{GROUP}"]', protect=(GROUP + "2",))
    assert [await status_of(both, GROUP + end) for end in ("", "2", "3")] == [403, 403, 204]


def test_a_found_file_cannot_allow_more_posts(load):
    with pytest.raises(SettingsError, match="also_allow"):
        load('[rules.read-only]\nalso_allow = ["restart"]', read_only=True)


@pytest.mark.parametrize(
    ("more", "flags"),
    [
        ('mode = "observe"', {}),
        ('[rules.mine]\nmode = "observe"', {}),
        ("", {"observe": ("MINE",)}),
    ],
)
async def test_one_rule_observes_while_the_others_enforce(load, more, flags):
    configuration = load(NO_DELETES.format("mine") + more, protect=(GROUP + "2",), **flags)
    assert [await status_of(configuration, GROUP + end) for end in ("", "2")] == [200, 403]
    assert configuration.summary.startswith("Mode: enforce, but observe for mine.")


async def test_a_match_can_exclude(load):
    configuration = load(
        NO_DELETES.format("mine") + 'match.exclude.scope = "/subscriptions/*/resourceGroups/dev-*"'
    )
    paths = GROUP, GROUP.replace("/rg", "/DEV-1")
    assert [await status_of(configuration, path) for path in paths] == [400, 204]


def test_a_guard_that_only_observes_is_not_passed_off_as_one(load):
    assert "read-only (NOT enforced)" in load(mode="observe", read_only=True).summary


def test_the_file_is_found_up_to_the_repositorys_root_and_no_further(load, tmp_path, monkeypatch):
    load("read_only = true")
    (tmp_path / "repo/a/b").mkdir(parents=True)
    monkeypatch.chdir("repo/a/b")
    assert config.load().file is None
    (tmp_path / "repo/.git").touch()
    assert config.load().file is None
    (tmp_path / "repo/armproxy.toml").write_text('read_only = true\naudit_log = "a.jsonl"')
    found = config.load()
    root = Path("../..")
    assert found.summary == f"Mode: enforce. Guards: read-only. Settings: {root / 'armproxy.toml'}."
    assert found.settings.audit_log == str(root / "a.jsonl")
    (tmp_path / "repo/armproxy.toml").write_text('upstream_proxy = "http://127.0.0.1:1"')
    with pytest.raises(SettingsError, match="may not set upstream_proxy"):
        config.load()


@posix_only("curl that reads the trust variables")
def test_a_run_leads_with_what_is_in_force_and_a_wrong_pattern_stops_it(workspace):
    result = workspace.proxied(
        *DELETE, flags=["--protect", GROUP], env={"ARMPROXY_PROTECT": "*/a/b"}
    )
    first = f"armproxy: Mode: enforce. Guards: protect */a/b {GROUP}. Settings: no file.\n"
    assert (result.stderr.startswith(first), "ArmproxyProtected" in result.stdout) == (True, True)
    wrong = workspace.proxied(*TRUE, flags=["--protect=prod"], check=False)
    assert (wrong.returncode, "'prod' is neither" in wrong.stderr) == (2, True)


@posix_only("curl that reads the trust variables")
def test_a_run_inside_another_proxy_says_what_that_still_enforces(workspace):
    inner = [*ARMPROXY, "run", "--mode=observe", "--"]
    warning = "inside another armproxy, which still enforces read-only, repairs."
    assert workspace.proxied(*inner, *TRUE, flags=["--read-only"]).stderr.count(warning) == 1
    assert (
        "inside another" not in workspace.proxied(*inner, *DELETE, flags=["--mode=observe"]).stderr
    )
    with workspace.serve("--read-only") as served:
        assert warning in workspace.direct(*inner, *DELETE, env=served.env).stderr
