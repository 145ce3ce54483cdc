"""Fills a body in from a sample. What the user sent always stays.

In a sample, `"key?"` applies only where the body has that object, and `"key[]"` to each entry of
that list. `"-"` takes a generated value away, and `base64:` encodes the rest. Text can hold marks
such as `{name}` and `{guid}`. `{/pointer}` stands for a value of the resource, and `{../pointer}`
for one of its parent. A value depends only on the resource's ID and on its place, so it is the same
in every read and every run.
"""

import base64
import hashlib
import re
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from armproxy.api import ResourceId, text_at, thaw, value_at
from armproxy.simulator.identity import TENANT

_MARK = re.compile(r"\{((?:\.\.)?/[\w/]+|\w+)(?::(\w+))?\}")
_NONE, _ENCODED = "-", "base64:"


def over(upper: Any, lower: Any) -> Any:
    """Two samples as one."""
    if not (isinstance(upper, dict) and isinstance(lower, dict)):
        return upper
    merged = {key: value for key, value in lower.items() if key.removesuffix("?") not in upper}
    for key, value in upper.items():
        merged[key] = over(value, lower.get(key, lower.get(f"{key}?")))
    return merged


@dataclass(frozen=True)
class Subject:
    """The resource that a sample is filled in for."""

    id: ResourceId
    body: Any
    parent: Any

    def filled(self, body: Any, sample: Any, place: str = "") -> Any:
        if not isinstance(sample, dict):
            # Clients send an empty text for a field that Azure computes.
            is_open = body is None or (body == "" and "{" in str(sample))
            return self._value(sample, place) if is_open else body
        if not isinstance(body, Mapping | None):
            return body
        result = dict(body or {})
        spelled = {key.lower(): key for key in result}
        for marked, inner in sample.items():
            name = marked.removesuffix("?").removesuffix("[]")
            key = spelled.get(name.lower(), name)
            old, at = result.get(key), f"{place}/{name}"
            if marked.endswith("[]") and isinstance(old, list):
                result[key] = [self.filled(one, inner, f"{at}/{n}") for n, one in enumerate(old)]
            elif old is not None or marked == name:
                result[key] = self.filled(old, inner, at)
        return {key: value for key, value in result.items() if value is not None}

    def _value(self, sample: Any, place: str) -> Any:
        if isinstance(sample, list):
            return [self.filled(None, one, f"{place}/{n}") for n, one in enumerate(sample)]
        if not isinstance(sample, str):
            return sample
        if whole := _MARK.fullmatch(sample):
            return self._marked(whole, place)
        text = _MARK.sub(lambda mark: str(self._marked(mark, place) or ""), sample)
        if text.startswith(_ENCODED):
            return base64.b64encode(text.removeprefix(_ENCODED).encode()).decode()
        return None if text == _NONE else text

    def _marked(self, mark: re.Match[str], place: str) -> Any:
        """`{key:primary}` is the same wherever it stands, and `{key}` is not.

        `{/sku/name:head}` is what stands before an underscore.
        """
        if mark[1].startswith(("/", "..")):
            source = self.parent if mark[1].startswith("..") else self.body
            value = thaw(value_at(source, mark[1].removeprefix("..")))
            return str(value).partition("_")[0] if value and mark[2] == "head" else value
        digest = hashlib.sha512(f"{self.id.key} {mark[2] or place}".encode()).digest()
        location = text_at(self.body, "/location") or text_at(self.parent, "/location")
        return {
            "name": (self.id.name or "").lower(),
            "Name": self.id.name,
            "top": self.id.names[0].lower(),
            "id": str(self.id),
            "group": self.id.resource_group,
            "subscription": self.id.subscription,
            "service": self.id.namespace.rpartition(".")[2].lower(),
            "location": location.lower().replace(" ", "") or "westus2",
            "tenant": TENANT,
            "time": "2026-01-01T00:00:00Z",
            "guid": str(uuid.UUID(bytes=digest[:16], version=4)),
            "hex": digest[:4].hex(),
            "key": base64.b64encode(digest).decode(),
            "ip": f"203.0.113.{digest[0] % 250 + 1}",
            "host": digest[0] % 240 + 10,
        }.get(mark[1], mark[0])
