"""JSON as Azure's clients write it: read leniently, frozen, and written with the same digits."""

import json
import re
from collections import Counter
from collections.abc import Mapping
from typing import Any, NoReturn, Self

import orjson

MAX_BYTES = 8 * 2**20
MAX_VALUES = 150_000
MAX_DEPTH = 200

# An unterminated string or comment runs to the end of the text, which keeps the scan linear.
_STRING = r'"[^"\\]*+(?:\\.?[^"\\]*+)*+"?'
# Other threads can run only between two matches, so a match takes a limited number of tokens.
_SOME = "{1,2000}+"
_COMMENT = r"//[^\r\n]*+|/\*.*?(?:\*/|\Z)"
_COMMENTS = re.compile(rf"((?:[^\"/]++|{_STRING}){_SOME})|(?:{_COMMENT}){_SOME}", re.DOTALL)
_WORD = r"[A-Za-z_$][\w$]*+"
_STRICT_RUN = rf"(?:{_STRING}|[^\",A-Za-z_$]++|{_WORD}(?!\s*+:)|,(?!\s*+[\]}}])){_SOME}"
_LOOSE_ENDS = re.compile(rf"({_STRICT_RUN})|({_WORD})|,", re.DOTALL)


class UnreadableError(ValueError):
    """The bytes are not JSON, or are past a limit."""


class TooLargeError(UnreadableError):
    """The bytes may be JSON, but are past a limit."""


def _refuse_change(*_: object, **__: object) -> NoReturn:
    raise TypeError("A body is read-only. Use with_value(), without() or thaw().")


class FrozenDict(dict[str, Any]):
    __slots__ = ()
    __setitem__ = __delitem__ = __ior__ = _refuse_change
    clear = pop = popitem = setdefault = update = _refuse_change

    def __deepcopy__(self, _: object) -> Any:
        return thaw(self)


class FrozenList(list[Any]):
    __slots__ = ()
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse_change
    append = clear = extend = insert = pop = remove = reverse = sort = _refuse_change

    def __deepcopy__(self, _: object) -> Any:
        return thaw(self)


EMPTY = FrozenDict()


class Number(float):
    """A number that remembers how it was spelled."""

    __slots__ = ("text",)
    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        return number

    def __deepcopy__(self, _: object) -> Self:
        return self


def _integer(text: str) -> int | Number:
    return int(text) if len(text) < 19 and text != "-0" else Number(text)


def _no_constant(name: str) -> NoReturn:
    raise UnreadableError(f"{name} is not JSON")


_DECODER = json.JSONDecoder(
    parse_float=Number, parse_int=_integer, parse_constant=_no_constant, strict=False
)


def freeze(value: Any, depth: int = 1) -> Any:
    """Takes over the plain dicts and lists in `value`. Parts that are frozen already are shared."""
    if depth > MAX_DEPTH:
        raise RecursionError
    depth += 1
    if type(value) is dict:
        for key, item in value.items():
            if type(item) in (dict, list):
                value[key] = freeze(item, depth)
        return FrozenDict(value)
    if type(value) is list:
        return FrozenList([freeze(v, depth) if type(v) in (dict, list) else v for v in value])
    return value


def _made_strict(text: str) -> str:
    """Drop comments and trailing commas, and quote bare keys."""
    if text.count("/*") + text.count("//") + text.count(":") > MAX_VALUES:
        raise TooLargeError(f"more than {MAX_VALUES} values and comments")
    text = _COMMENTS.sub(lambda found: found[1] or " ", text)
    return _LOOSE_ENDS.sub(lambda found: found[1] or (f'"{found[2]}"' if found[2] else ""), text)


def loads(data: bytes) -> Any:
    """Read JSON with a byte-order mark, comments, bare keys, trailing commas or raw line breaks."""
    if len(data) > MAX_BYTES:
        raise TooLargeError(f"more than {MAX_BYTES} bytes")
    if len(data) > MAX_VALUES and sum(map(data.count, (b",", b"[", b"{"))) > MAX_VALUES:
        raise TooLargeError(f"more than {MAX_VALUES} values")
    try:
        text = data.decode("utf-8-sig")
        try:
            return freeze(_DECODER.decode(text))
        except json.JSONDecodeError:
            return freeze(_DECODER.decode(_made_strict(text)))
    except RecursionError:
        raise TooLargeError(f"nested deeper than {MAX_DEPTH} levels") from None
    except (UnicodeDecodeError, json.JSONDecodeError):
        raise UnreadableError("not JSON") from None


def repeated_keys(data: bytes) -> frozenset[str]:
    """The keys that one object has twice, in lower case. `loads` must have accepted the data."""
    repeated: set[str] = set()

    def count(pairs: list[tuple[str, Any]]) -> None:
        if len({key.lower() for key, _ in pairs}) < len(pairs):
            repeated.update(k for k, n in Counter(key.lower() for key, _ in pairs).items() if n > 1)

    decoder = json.JSONDecoder(object_pairs_hook=count, parse_int=str, strict=False)
    text = data.decode("utf-8-sig")
    try:
        decoder.decode(text)
    except json.JSONDecodeError:
        decoder.decode(_made_strict(text))
    return frozenset(repeated)


def _spelled(value: object) -> orjson.Fragment:
    if isinstance(value, Number):
        return orjson.Fragment(value.text)
    raise TypeError


def dumps(value: Any) -> bytes:
    """Write JSON. Numbers that `loads` read keep their digits."""
    return orjson.dumps(value, default=_spelled)


def thaw(value: Any) -> Any:
    """A deep copy that can be edited."""
    if isinstance(value, Mapping):
        return {key: thaw(item) for key, item in value.items()}
    if isinstance(value, list):
        return [thaw(item) for item in value]
    return value
