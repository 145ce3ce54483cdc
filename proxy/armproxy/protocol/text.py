"""Text from outside, made safe to show."""

import re

# Control characters, line separators, lone surrogates and the marks that reorder text.
_UNPRINTABLE = re.compile(
    "[\x00-\x1f\x7f-\x9f\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]+"
)


def one_line(text: str) -> str:
    """`text` with nothing that a terminal or a CI runner would take for a command."""
    if text.isprintable() and "##" not in text:  # Far quicker, and true of nearly all text.
        return text
    return _UNPRINTABLE.sub(" ", text).replace("##vso[", "## vso[").replace("##[", "## [")


def shortened(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"
