"""What a piece of text could add to the ID or the name of a PIM request, as a set of bits.

There is one bit for each letter of the two request types. Pieces that hold every letter of a type
between them can be joined into it, so `role{0}ScheduleRequests` with `Eligibility` is found too.
"""

import re
from collections.abc import Container

from armproxy_rules.pim.access import REQUEST_WORDS

NAME = 1
"""A GUID, a part of one, or the symbol of a request."""
OPAQUE = 2
"""Text that the deployment's body does not show."""
EVERYTHING = -1

_LETTERS = re.compile(r"[a-z]+")
_PLACEHOLDER = re.compile(r"\{[^{}]*+\}")
_OF_A_GUID = re.compile(r"(?=.*-)[0-9a-f-]{8,36}")
_FOREIGN = re.compile(r"[^0-9a-f\[\]-]")
_COMMON_END = "schedulerequests"


def _letter_bits() -> tuple[list[int], dict[str, int]]:
    types: list[int] = []
    parts: dict[str, int] = {}
    first = OPAQUE.bit_length()
    for word in REQUEST_WORDS:
        for start in range(len(word)):
            for end in range(start + 1, len(word) + 1):
                bits = (1 << first + end) - (1 << first + start)
                parts[word[start:end]] = parts.get(word[start:end], 0) | bits
        types.append(parts[word])
        first += len(word)
    return types, parts


_TYPES, _PARTS = _letter_bits()


def bits_of(text: str, symbols: Container[str]) -> int:
    """`text` is in lower case."""
    bits = sum(_TYPES) if _COMMON_END in text else 0
    # The words of a description or a script are not joined into an ID.
    if " " not in text:
        for run in _LETTERS.findall(text):
            bits |= _PARTS.get(run, 0)
    bare = _PLACEHOLDER.sub("", text)
    is_name = _OF_A_GUID.fullmatch(bare) or bare.partition("[")[0] in symbols
    return bits | NAME if is_name else bits


def spells_type(bits: int) -> bool:
    return any(bits & letters == letters for letters in _TYPES)


def spoils_name(text: str) -> bool:
    """Whether a name that is joined with this text is no longer that name."""
    return _FOREIGN.search(_PLACEHOLDER.sub("", text)) is not None
