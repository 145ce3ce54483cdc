"""What an error says is missing, read from its wording and so for any provider."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from armproxy import AzureError

_MAX_TEXT = 4000
_LEAD = 80
_LEAD_WORDS = 6
_NAME = re.compile(r"""[^\s'"`\[\]\\,]+""")
_PLACE = "(?:in|inside|within|of|for|on|under|from|by|to|at)"
_OPENING = r""":? [\\'"`\[]*$"""
_NOT_THERE = (
    r"(?:(?:is|are|was|were|does|do|did|has|can|could) ?)?(?:not|n't|no longer) "
    r"(?:be |been )?(?:found|exists?|resolved|located)"
)
_IS_MISSING = re.compile(
    rf"""[\\'"`\]]* (?:(?:referenced )?{_PLACE}(?: [a-z]+){{0,3}} \S+ )?{_NOT_THERE}"""
)
_CANNOT_FIND = re.compile(
    rf"(?:(?:not|n't|unable to|failed to) (?:find|resolve|locate)(?: [a-z-]+){{0,6}}|not found:)"
    rf"{_OPENING}"
)
_IS_A_PLACE = re.compile(rf"\b{_PLACE}(?! find| resolve| locate)(?: [a-z-]+){{0,4}}{_OPENING}")
_INTRODUCED = re.compile(r"""(?:["`\[]|(?<!\w)'|\b(?:name|named|id):? )$""")
_SAYS_MISSING = re.compile(rf"{_NOT_THERE}|\b(?:find|resolve|locate)\b")
_MISSING_KIND = re.compile(r"(.*?)(?:notfound|doesnotexist|notexist)")


@dataclass(frozen=True)
class NotFound:
    """Everything here is in lower case."""

    missing: Mapping[str, str]
    """The IDs and names that a message calls missing, each with the words before it, joined."""
    mentioned: frozenset[str]
    """Every ID and name in the messages."""
    kinds: frozenset[str]
    """What the codes call missing, such as `policydefinition` in PolicyDefinitionNotFound."""
    text: str
    """The messages at every depth."""


def not_found_in(error: AzureError) -> NotFound | None:
    """None when the error calls nothing missing."""
    said = " . ".join(dict.fromkeys(part.message for part in error.walk()))[:_MAX_TEXT]
    text = " ".join(said.lower().split())
    codes = [part.code.lower() for part in error.walk()]
    kinds = frozenset(found[1] for code in codes if (found := _MISSING_KIND.match(code[:200])))
    if not (kinds or _SAYS_MISSING.search(text)):
        return None
    missing, mentioned = {}, set()
    for word in _NAME.finditer(text):
        name, before = word[0].strip(".:;()"), text[max(0, word.start() - _LEAD) : word.start()]
        is_id = "/" in name or len(name) >= 32
        if not (name and (is_id or _INTRODUCED.search(before))):
            continue
        mentioned.add(name)
        # In "key K of vault V was not found", V is only the place that was searched.
        if not _IS_A_PLACE.search(before) and (
            _IS_MISSING.match(text, word.end()) or _CANNOT_FIND.search(before)
        ):
            missing[name] = "".join(before.split()[-_LEAD_WORDS:])
    return NotFound(missing, frozenset(mentioned), kinds, text)
