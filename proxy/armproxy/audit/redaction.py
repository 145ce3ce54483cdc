"""Takes secrets out of text that Azure wrote, which can quote what a client sent.

No matcher can see into every encoding, so the rule is short:

1. If the request carries a script or an opaque blob, no message is logged.
2. Otherwise the values of secret fields and secure parameters are hidden, in their usual encodings.
   Any other value that is neither a plain word nor a name is hidden where it is quoted whole.
3. The known shapes of Azure's secrets are hidden wherever they appear.
"""

import base64
import html
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cached_property
from urllib.parse import unquote

from armproxy.api import Request
from armproxy.audit.sent_secrets import OpaqueError, secrets_in
from armproxy.protocol.text import one_line, shortened

MESSAGE_LIMIT = 600
HIDDEN = "[hidden]"
_SCAN_LIMIT = 6000
_RUN = 8
"""So many letters and digits in a row are a quotation, also of a part of a secret."""
_FEWEST_LETTERS = 4
_WORD = re.compile(r"""[^\s'"(](?:\S*[^\s'".,:;)])?""")
_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|[nrt])")
_SECRET_SHAPES = re.compile(
    r"""
    -----BEGIN .*
    | eyJ[\w-]{8,}+ [\w.-]*+
    | (?<=Bearer\ ) \S{8,}+
    | (?<=://) [^\s/@]++ (?=@)
    | (?<=\w\?) [\w$%.-]++ = [^\s'"]*+
    | (?:key|secret|password|pwd|sig|token) = ([^\s;&'"]++)
    | (?:key|secret|password|token) \\*+" :\s? \\*+" ([^"]++)
    | <\w{0,30}(?:key|secret|password|token)> (?:\s*+<value>)? ([^<]++) (?=</)
    | (?<![\w+/]) [A-Za-z0-9+/]{38,}+ ={1,2}
    | [\w~.-]{3} \d (?-i:Q~) [\w~.-]{30,}+                 # An Entra client secret
    | (?<![\w+/-]) [\w+/-]{32,64} (?-i:JQQJ9|AzFu|\+ACR|AzSe|AzCa|AIoT) [\w+/=-]*+  # A marked key
    """,
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)


class Redactor:
    def __init__(self, requests: Collection[Request]) -> None:
        self._requests = requests

    def __call__(self, text: str) -> str:
        """Empty if nothing of it may be logged."""
        if self._sent is None:
            return ""
        # A secret that the limit cuts would be too short to recognise.
        scanned = text if len(text) <= _SCAN_LIMIT else text[:_SCAN_LIMIT].rpartition(" ")[0]
        spans = [found.span(found.lastindex or 0) for found in _SECRET_SHAPES.finditer(scanned)]
        kept: list[str] = []
        at = 0
        for start, end in sorted([*spans, *self._quoting_words(scanned)]):
            if scanned[at:start].strip() or not kept:
                kept += [scanned[at:start], HIDDEN]
            at = max(at, end)
        return shortened(one_line("".join([*kept, scanned[at:]])), MESSAGE_LIMIT)

    @cached_property
    def _sent(self) -> tuple[set[str], set[str]] | None:
        try:
            return secrets_in(self._requests)
        except OpaqueError:
            return None

    @cached_property
    def _secrets(self) -> set[str]:
        return self._sent[0] if self._sent else set()

    @cached_property
    def _others(self) -> set[str]:
        """What a path shows is in the log already."""
        in_paths = {step for request in self._requests for step in request.key.split("/")}
        return {one.lower() for one in self._sent[1]} - in_paths if self._sent else set()

    @cached_property
    def _runs(self) -> set[str]:
        forms = {_letters(form) for secret in self._secrets for form in _encodings(secret)}
        runs = (
            form[at : at + _RUN] for form in forms for at in range(max(len(form) - _RUN, 0) + 1)
        )
        return {run for run in runs if len(run) >= _FEWEST_LETTERS}

    def _quoting_words(self, text: str) -> Iterator[tuple[int, int]]:
        """Only letters and digits are compared, so that no escape or symbol gets in the way."""
        words = [(found.span(), found[0]) for found in _WORD.finditer(text)]
        owners = [(letter, span) for span, word in words for letter in _letters(_unescaped(word))]
        letters = "".join(letter for letter, _ in owners)
        for length in {len(run) for run in self._runs}:
            for at in range(len(letters) - length + 1):
                if letters[at : at + length] in self._runs:
                    yield owners[at][1][0], owners[at + length - 1][1][1]
        short = [one for one in self._secrets if len(_letters(one)) < _FEWEST_LETTERS]
        for span, word in words:
            plain = _unescaped(word)
            is_short = any(one == plain or (len(one) > 3 and one in plain) for one in short)
            if (
                is_short
                or plain.lower() in self._others
                or (plain != word and _SECRET_SHAPES.search(plain))
            ):
                yield span


def _encodings(secret: str) -> Iterator[str]:
    yield from (secret, _unescaped(secret))
    with suppress(ValueError):
        yield base64.b64decode(secret, validate=True).decode()
    for data in (secret.encode(errors="replace"), secret.encode("utf-16-le", errors="replace")):
        yield data.hex()
        # Inside a longer text it can begin at any of three places, and shares its end letters.
        for shift in range(3):
            encoded = base64.b64encode(bytes(shift) + data).decode()
            yield encoded[(0, 2, 3)[shift] : (shift + len(data)) * 4 // 3]


def _unescaped(word: str) -> str:
    """JSON's, a URL's and XML's escapes, also one inside another."""
    for _ in range(2):
        word = _ESCAPE.sub(lambda found: chr(int(found[1] or "20", 16)), word)
        word = html.unescape(unquote(word))
    return word


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))
