import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from armproxy.protocol.text import one_line
from armproxy.reports.as_markdown import markdown_text

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
MARKS = [*"`|\\*_~[]()<>!#&;:-+=.@$/ \n1a", "```", "<b>", "&amp;", "[a](b)", "1. ", "---"]
marked_up = st.lists(st.sampled_from(MARKS), min_size=1).map("".join).map(lambda s: s + "z")


def shown(inline):
    assert {token.type for token in inline.children} <= {"text", "code_inline"}
    return "".join(token.content for token in inline.children)


@given(marked_up)
def test_a_paragraph_shows_the_text_and_nothing_else(text):
    opening, inline, _ = PARSER.parse(markdown_text(text))
    assert (opening.type, shown(inline)) == ("paragraph_open", one_line(text).strip())


@given(marked_up)
def test_a_table_cell_shows_the_text_and_stays_one_cell(text):
    tokens = PARSER.parse(f"| a | b |\n|---|---|\n| {markdown_text(text)} | end |")
    cells = [shown(token) for token in tokens if token.type == "inline"]
    assert cells == ["a", "b", one_line(text).strip(), "end"]


@pytest.mark.parametrize(
    "word",
    ["https://x.test/a", "www.x.test", "x.test", "a@x.test", "@team", "#12", "GH-1", ":x:", "$a$"],
)
def test_what_a_site_would_link_or_draw_is_in_a_code_span(word):
    assert markdown_text(f"see {word} now") == f"see `{word}` now"


@pytest.mark.parametrize("text", ["::error::x", ":: error", "a\n::error::x", "##vso[task.x]"])
def test_no_ci_command_survives(text):
    assert not re.search(r"^\s*::|##vso\[|\n", markdown_text(text))


def test_a_plain_sentence_is_unchanged():
    sentence = "The vault (kv-1) was busy for 2.5 s, so it waited."
    assert markdown_text(sentence) == sentence
