"""What Azure answers and adds, learnt from recordings of live tenants.

Only defaults and forms are learnt: a switch, a number or a word on which most recordings agree,
and text in which the resource's own name, an ID or a time can be marked.
"""

import gzip
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from armproxy import Request

Call = dict[str, Any]
_Pair = tuple[Any, Any, dict[str, str]]
"""What was sent, what was read back, and the marks for the texts that are the resource's own."""

_SKIPPED = ("id", "name", "type", "etag", "systemData", "provisioningState", "identity", "tags")
_FORMS = {
    r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}": "{guid}",
    r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d[\d.]*(Z|\+00:00)?": "{time}",
    r"\d+\.\d+\.\d+\.\d+": "{ip}",
}
_WORD = re.compile(r"[A-Za-z_]{1,40}\d{0,2}|\d(\.\d+)?|TLS1_\d|P[\dTDHMS.]{2,30}|[A-Z]\w{1,5}")
_ADDRESS = re.compile(r"(\w+://)?\{name\}(\.\{location\}|\.[a-z-]+)+(:443)?/?")
_PRIVATE = re.compile(
    r"key$|connectionstring|secret|password|token|by$|login$|user|mail|owner|creator", re.IGNORECASE
)


@dataclass
class Seen:
    statuses: dict[str, int] = field(default_factory=dict)
    added: dict[str, Any] = field(default_factory=dict)


def tests_in(file: Path) -> list[list[Call]]:
    with gzip.open(file) as lines:
        return [test["calls"] for test in map(json.loads, lines) if "calls" in test]


def writes_in(test: Sequence[Call]) -> Iterator[tuple[str, Request, Call, Any]]:
    """Each write that worked: its kind, its request, its call, and what a create read back."""
    calls = [
        (Request(c["m"], "/" + c["u"].split("/", 3)[3]), c) for c in test if "management." in c["u"]
    ]
    there: set[str] = set()
    for at, (request, call) in enumerate(calls):
        if not (request.resource and request.resource.name and call["s"] < 300):
            continue
        kind = (request.resource.action or request.method).lower()
        kind = "create" if kind == "put" and request.key not in there else kind
        (there.discard if kind == "delete" else there.add)(request.key)
        if kind in ("get", "head"):
            continue
        result = _json(call.get("b")) if kind == "create" else None
        for later, its_call in calls[at + 1 :] if kind == "create" else ():
            if later.key == request.key and later.is_write:
                break
            if later.key == request.key and its_call["s"] == 200:
                result = _json(its_call.get("b"))
        yield kind, request, call, result


def learn(tests: Sequence[Sequence[Call]]) -> dict[str, Seen]:
    statuses: dict[str, dict[str, Counter[int]]] = {}
    pairs: dict[str, list[_Pair]] = {}
    for kind, request, call, result in (write for test in tests for write in writes_in(test)):
        assert request.resource
        name = request.resource.type.lower()
        statuses.setdefault(name, {}).setdefault(kind, Counter())[call["s"]] += 1
        sent = _json(call.get("q"))
        if isinstance(sent, dict) and isinstance(result, dict):
            location = str(sent.get("location") or "").lower().replace(" ", "")
            marks = {request.resource.name or "": "{name}", location: "{location}"}
            pairs.setdefault(name, []).append((sent, result, marks))
    return {
        name: Seen(
            {kind: counts.most_common(1)[0][0] for kind, counts in by_kind.items()},
            _added(pairs.get(name, []), is_body=True),
        )
        for name, by_kind in statuses.items()
    }


def _added(pairs: Sequence[_Pair], *, is_body: bool = False) -> dict[str, Any]:
    sample: dict[str, Any] = {}
    for key in sorted({key for _, result, _ in pairs for key in result}):
        # The parts of a SKU follow from its name, and so are no defaults.
        is_sku = key.lower() in ("sku", "currentsku")
        if key in (_SKIPPED if is_body else ("provisioningState", "etag")) or "/" in key or is_sku:
            continue
        inner = [(sent.get(key), result.get(key), marks) for sent, result, marks in pairs]
        unsent = [one for one in inner if one[0] is None]
        is_usual = 2 * sum(one[1] is not None for one in unsent) > len(unsent)
        objects = [(_or_empty(s), r, marks) for s, r, marks in inner if isinstance(r, dict)]
        entries = [
            (a, b, marks)
            for s, r, marks in inner
            if isinstance(s, list) and isinstance(r, list) and len(s) == len(r) == 1
            for a, b in zip(s, r, strict=True)
            if isinstance(a, dict) and isinstance(b, dict)
        ]
        if members := _added(objects):
            is_there = is_usual or (is_body and key == "properties")
            sample[key if is_there else f"{key}?"] = members
        elif is_usual:
            forms = Counter(json.dumps(_form(key, result, marks)) for _, result, marks in unsent)
            form, count = forms.most_common(1)[0]
            sample |= {key: json.loads(form)} if 2 * count > len(unsent) and form != "null" else {}
        if members := _added(entries, is_body=True):
            sample[f"{key}[]"] = members
    return sample


def _form(key: str, value: Any, marks: dict[str, str]) -> Any:
    if isinstance(value, bool | int) or value in ([], {}):
        return value
    if not isinstance(value, str):
        return None
    for pattern, mark in _FORMS.items():
        if re.fullmatch(pattern, value):
            return "{tenant}" if key.lower() == "tenantid" else mark
    for text, mark in marks.items():
        value = (
            re.sub(re.escape(text), mark, value, flags=re.IGNORECASE) if len(text) > 3 else value
        )
    if value in marks.values() or _ADDRESS.fullmatch(value):
        return value
    return value if _WORD.fullmatch(value) and not _PRIVATE.search(key) else None


def _or_empty(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _json(text: str | None) -> Any:
    try:
        return json.loads(text or "")
    except ValueError:
        return None
