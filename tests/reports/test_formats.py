import json
import re
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt

from armproxy.reports import as_html, as_json, as_markdown, as_text, wording
from tests.reports.logs import V1, line, report_of

FORMATS = [as_text, as_markdown, as_html, as_json]
BAD = (
    '::error::a\n::stop\x1b[2J\x9b\u202e ##vso[task.x] "><img src=x> ![i](u) [l](u) | `c` {{ 7*7 }}'
)


def shown(form, report):
    return "".join(form.render(report))


def log_with(text):
    """`text` in every field that a report shows."""
    call = {"exchange": text, "run": text, "method": text, "path": text}
    error = {"code": text, "message": text}
    decision = call | {"rule": text, "reason": text, "quote": text, "details": {text: text}}
    edits = {"changes": [{"op": text, "path": text, "value": text}], "changed_headers": [text]}
    return b"".join(
        [
            line("start", run=text, mode=text, ci_run=text, commit=text),
            line("decision", decision=text, **decision, **edits),
            line("decision", decision="note", **decision),
            line("decision", decision="queue", **decision),
            line("rule_error", rule=text, error=error, **call),
            line("operation", outcome="failed", error=error, correlation_id=text, **call),
        ]
    )


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, [name for name, _ in attrs]))
        self.attributes.append(dict(attrs))

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("form", FORMATS)
def test_each_format_answers_the_three_questions(form):
    report = report_of(V1.read_bytes())
    text = shown(form, report)
    for fact in (
        "/properties/zoneRedundant",
        "This region has no availability zones.",
        "ParentResourceNotFound",
        report.failures[0].correlation_id,
        "Contoso.Widgets/",
    ):
        assert fact in text


@pytest.mark.parametrize("form", FORMATS)
def test_no_format_can_steer_a_terminal_or_a_runner(form):
    text = shown(form, report_of(log_with(BAD)))
    assert "task.x" in text
    assert not re.search(r"[\x1b\x9b\u202e]|##vso\[|^\s*::", text, re.MULTILINE)


def test_text_from_the_log_adds_no_element_to_the_page():
    page, plain = (Page(shown(as_html, report_of(log_with(text)))) for text in (BAD, "word"))
    assert page.tags == plain.tags
    assert '"><img src=x> ![i](u) [l](u) | `c` {{ 7*7 }}' in page.text


def test_text_from_the_log_adds_no_element_to_the_markdown():
    def elements(text):
        markdown = shown(as_markdown, report_of(log_with(text)))
        page = Page(MarkdownIt("commonmark").enable("table").render(markdown))
        return [tag for tag, _ in page.tags if tag != "code"]

    assert elements(BAD) == elements("word")
    assert "table" in elements(BAD)


def test_the_page_fetches_nothing_and_its_links_stay_on_it():
    html = shown(as_html, report_of(V1.read_bytes() + b"torn"))
    attributes = Page(html).attributes
    anchors = {f"#{one['id']}" for one in attributes if "id" in one}
    assert {one["href"] for one in attributes if "href" in one} <= anchors
    assert not re.search(r"<link|src=|url\(|@import", html)
    assert html.startswith("<!doctype html>")


def test_a_bar_starts_when_its_call_arrived_and_shows_the_wait_apart():
    log = (
        line("operation", 1, duration_ms=100_000)
        + line("request", 2, duration_ms=20_000, operation="2")
        + line("operation", 2, duration_ms=50_000)
    )
    assert (
        '<i class="waiting" style="margin-left:50.0%;width:20.0%"></i>'
        '<i class="running" style="width:30.0%">'
    ) in shown(as_html, report_of(log))


@pytest.mark.parametrize("form", FORMATS[:3])
def test_each_format_says_what_it_left_out_and_what_it_skipped(form):
    log = b"".join(line("request", n, status=400) for n in range(3)) + b"{"
    text = shown(form, report_of(log, limit=1))
    assert "Not shown: 2 earlier failures." in text
    assert "torn or damaged" in text


@pytest.mark.parametrize("form", FORMATS[:3])
def test_an_empty_log_says_so(form):
    assert "No call was recorded" in shown(form, report_of(b""))


def test_every_key_of_the_json_is_in_the_manual():
    manual = (V1.parents[3] / "docs" / "reports.md").read_text(encoding="utf-8")
    assert [
        key for key in json.loads(shown(as_json, report_of(b""))) if f"`{key}`" not in manual
    ] == []


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(0.0421, "42 ms"), (0.9999, "1.0 s"), (59.97, "1 min 00 s"), (3599.9, "1 h 00 min")],
)
def test_a_duration_rounds_up_into_the_next_unit(seconds, text):
    assert wording.duration(seconds) == text
