"""The manual's links lead somewhere, it covers every rule and error, and it keeps its terms."""

import json
import re
from collections import Counter
from importlib.metadata import distribution
from textwrap import indent
from urllib.parse import unquote

import click
import pytest
from click.testing import CliRunner

from armproxy.cli import main
from armproxy.config import Settings
from tests.manual import DOCS, MANUAL, ROOT, blocks, read

PAGES = sorted(
    path
    for pattern in ("*.md", "docs/**/*.md", "examples/**/*.md")
    for path in ROOT.glob(pattern)
    if not any(part.startswith(".") for part in path.relative_to(ROOT).parts)
)
RULES = sorted(distribution("armproxy").entry_points.select(group="armproxy.rules").names)
RETIRED = {
    r"ways? out": "upstream proxy",
    r"company prox(y|ies)": "upstream proxy",
    r"lasting": "permanent (error) or persistent (CA)",
    r"held": "buffered (body), queued or delayed (write)",
    r"narrow (PATCH|update|write)(e?s)?": "partial update",
    r"scrub(s|bed|bing)?": "redacted",
    r"(only|merely) found": "auto-discovered",
}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda p: p.relative_to(ROOT).as_posix())


def without_blocks(page):
    return re.sub(r"^ *```.*?^ *```", "", read(page), flags=re.DOTALL | re.MULTILINE)


def prose(page):
    """With no code, in which names keep their spelling, and no link targets."""
    return re.sub(r"`[^`\n]*`|(?<=\])\([^)\s]*\)", "", without_blocks(page))


def retired_in(text):
    text = " ".join(text.split())
    return [
        f"{match[0]!r}: write {term}"
        for pattern, term in RETIRED.items()
        for match in re.finditer(rf"\b{pattern}\b", text, re.IGNORECASE)
    ]


def commands(command=main, path=()):
    yield path, command
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from commands(command.get_command(context, name), (*path, name))


def anchors(page):
    """As GitHub makes them from the headings."""
    seen = Counter()
    for heading in re.findall(r"^#+ +(.*)", without_blocks(page), re.MULTILINE):
        slug = re.sub(r"\]\(.*?\)|[^\w\- ]", "", heading.strip().lower()).replace(" ", "-")
        yield f"{slug}-{seen[slug]}" if seen[slug] else slug
        seen[slug] += 1


@each_page
def test_every_relative_link_and_anchor_resolves(page):
    text, broken = re.sub(r"`[^`\n]*`", "", without_blocks(page)), []
    for link in re.findall(r"\]\((?![a-z]+:)([^)\s]+)\)", text):
        path, _, anchor = unquote(link).partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (
            anchor and target.suffix == ".md" and anchor not in anchors(target)
        ):
            broken.append(link)
    assert broken == []


def test_the_index_links_to_every_page():
    index = read(DOCS / "README.md")
    names = {page.relative_to(DOCS).as_posix() for page in DOCS.rglob("*.md")} - {"README.md"}
    assert [name for name in names if f"]({name})" not in index] == []


@each_page
def test_no_page_uses_a_retired_word(page):
    assert retired_in(prose(page)) == []


@each_page
def test_a_page_that_mentions_pim_spells_it_out(page):
    text = prose(page)
    assert "PIM" not in text or "Privileged Identity Management" in text


def test_no_help_text_uses_a_retired_word():
    calls = [(*path, "--help") for path, _ in commands()]
    calls += [("rules", name) for name in (*RULES, "schema")]
    results = {call: CliRunner().invoke(main, call) for call in calls}
    assert [call for call, result in results.items() if result.exit_code] == []
    assert [(call, word) for call, r in results.items() for word in retired_in(r.output)] == []


def test_a_retired_word_is_found_across_a_line_break():
    assert retired_in("A company\n  proxy") == ["'company proxy': write upstream proxy"]
    assert retired_in("The upstream proxy withheld it.") == []


def test_the_page_of_errors_leads_to_every_built_in_rule():
    errors = read(DOCS / "errors.md")
    assert RULES
    assert [rule for rule in RULES if f"[{rule}](" not in errors] == []


def test_the_page_of_errors_has_every_code_that_the_proxy_gives():
    sources = (path for root in ("proxy", "rules") for path in (ROOT / root).rglob("*.py"))
    codes = {code for path in sources for code in re.findall(r'"(Armproxy[A-Z]\w+)"', read(path))}
    codes.remove("ArmproxySendFailed")  # Only its subclasses are raised.
    errors = read(DOCS / "errors.md")
    assert sorted(code for code in codes if f"`{code}`" not in errors) == []


def test_every_command_is_on_the_page_of_commands():
    page = read(DOCS / "commands.md")
    names = [path[0] for path, command in commands() if len(path) == 1 and not command.hidden]
    assert [name for name in names if not re.search(rf"^\| [^|]*`{name}\b", page, re.M)] == []


def test_every_setting_is_on_the_page_of_settings():
    page = read(DOCS / "commands.md")
    assert [key for key in Settings.__annotations__ if not re.search(rf"`\[*{key}\b", page)] == []


def test_the_manual_can_be_read_in_an_hour_or_two():
    assert sum(len(read(page).split()) for page in MANUAL) <= 28_000


def test_every_example_is_of_a_kind_that_a_test_runs():
    """See also test_rule_guides.py and clients/test_manual_commands.py."""
    found = {
        (kind, page.name if kind not in ("sh", "toml") else "any page")
        for page in MANUAL
        for kind in re.findall(r"^ *```(.*)", read(page), re.MULTILINE)[::2]
    }
    assert found == {
        ("sh", "any page"),
        ("toml", "any page"),
        ("python", "writing-rules.md"),
        ("console", "custom-rules.md"),
        ("yaml", "ci.md"),
        ("json", "graph-application.md"),
    }


@pytest.mark.parametrize("text", [text for page in MANUAL for text in blocks(page, "toml")])
def test_each_example_of_settings_is_accepted(text, tmp_path):
    file = tmp_path / "armproxy.toml"
    for content, exit_code in ((text, 0), (f"{text}mistyped = 1", 2)):
        file.write_text(content)
        assert CliRunner().invoke(main, ["rules", "--config", str(file)]).exit_code == exit_code


def test_the_step_for_github_is_that_of_the_example_which_is_linted():
    [step] = blocks(DOCS / "ci.md", "yaml")
    assert indent(step, " " * 6) in read(ROOT / "examples/github/one-command.yml")


def test_the_example_of_an_ownership_file_is_read_whole():
    [text] = blocks(DOCS / "rules/graph-application.md", "json")
    result = CliRunner().invoke(main, ["ownership", "--state", "-"], input=text)
    assert json.loads(result.stdout) == json.loads(text)
