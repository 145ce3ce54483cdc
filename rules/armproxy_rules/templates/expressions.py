"""The syntax of template expressions, read in one pass and without recursion."""

import re
from dataclasses import dataclass, field
from typing import Any

MAX_EXPRESSION = 24_576
MEMBER = "."
"""The name under which `a.b` and `a[b]` are calls, with the arguments `a` and `b`."""
_TOKEN = re.compile(r"'(?:[^']++|'')*+'|[\w$]++(?:\.[\w$]++)?+\s*+\(|-?+[\w$]++|\S")
_INTEGER = re.compile(r"-?[0-9]{1,20}")
_TYPE = re.compile(r"(?!.{257})\w++(?:\.\w++)++(?:/\w++)++/?", re.DOTALL)
_ID_FUNCTIONS = {
    f"{prefix}resourceid"
    for prefix in ("", "extension", "managementgroup", "subscription", "tenant")
}


@dataclass(frozen=True, slots=True)
class Literal:
    text: str


@dataclass(eq=False, slots=True)
class Call:
    name: str
    arguments: list[Any] = field(default_factory=list, repr=False)


@dataclass(frozen=True)
class Expression:
    """All in lower case, unless its texts were asked for as they are."""

    root: Call | Literal | int
    calls: list[Call]


def depth_of(text: str) -> int:
    """How many evaluations turn an expression into its value. Each takes off one `[`."""
    return len(text) - len(text.lstrip("[")) if text.endswith("]") else 0


def is_expression(value: Any) -> bool:
    return isinstance(value, str) and value.startswith("[") and value.endswith("]")


def parse(text: str, *, keeps_case: bool = False) -> Expression | None:
    """`text` comes with its brackets. None for what ARM would refuse."""
    inside = text.lstrip("[")[:-1]
    if len(inside) > MAX_EXPRESSION:
        return None
    calls: list[Call] = []
    # Each open call, with the character that closes it.
    unclosed = [(top := Call(""), "")]
    after_value = False
    tokens = iter(_TOKEN.findall(inside if keeps_case else inside.lower()))
    for token in tokens:
        call, closer = unclosed[-1]
        if token == closer and (after_value or not call.arguments):
            unclosed.pop()
        elif not after_value:
            if (value := _operand(token)) is None:
                return None
            call.arguments.append(value)
            if isinstance(value, Call):
                calls.append(value)
                unclosed.append((value, ")"))
        elif token in (".", "["):
            call.arguments[-1] = member = Call(MEMBER, [call.arguments[-1]])
            if token == ".":
                member.arguments.append(Literal(next(tokens, "")))
            else:
                unclosed.append((member, "]"))
        elif token != "," or closer != ")":
            return None
        after_value = token not in (",", "[") and not token.endswith("(")
    return Expression(top.arguments[0], calls) if after_value and len(unclosed) == 1 else None


def _operand(token: str) -> Call | Literal | int | None:
    if len(token) > 1 and token[0] == "'":
        return Literal(token[1:-1].replace("''", "'"))
    if len(token) > 1 and token[-1] == "(":
        return Call(token[:-1].rstrip().lower())
    return int(token) if _INTEGER.fullmatch(token) else None


def is_id(node: Any) -> bool:
    return isinstance(node, Call) and node.name in _ID_FUNCTIONS


def type_in(node: Any) -> Literal | None:
    """The type in a call of `resourceId()` or its kin, if it is written out."""
    arguments = node.arguments if is_id(node) else ()
    return next((a for a in arguments if isinstance(a, Literal) and _TYPE.fullmatch(a.text)), None)


def constant(node: Any) -> str | int | None:
    return node.text if isinstance(node, Literal) else node if isinstance(node, int) else None


def first_text(node: Any) -> str | None:
    """The first argument of a call, if it is written out."""
    first = node.arguments[0] if isinstance(node, Call) and node.arguments else None
    return first.text if isinstance(first, Literal) else None


def symbol_in(target: Any) -> str | None:
    """The name in `'name'`, in `'name[0]'` and in Bicep's `format('name[{0}]', index)`."""
    if isinstance(target, Literal):
        return target.text.partition("[")[0]
    name, _, index = (first_text(target) or "").partition("[")
    return name if index == "{0}]" and target.name == "format" and "{" not in name else None
