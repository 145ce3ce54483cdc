"""The template functions that depend on nothing but their arguments."""

import base64
import ipaddress
import json
import operator
import re
import uuid
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cmp_to_key, partial, reduce
from typing import Any
from urllib.parse import quote, unquote, urljoin

import isodate

from armproxy.api import pointer, value_at
from armproxy.simulator.identity import OBJECT_ID, TENANT
from armproxy.simulator.metadata import ENVIRONMENT

_TIME_PARTS = {"yyyy": "%Y", "MM": "%m", "dd": "%d", "HH": "%H", "mm": "%M", "ss": "%S"}
_GUID_NAMESPACE = uuid.UUID("11fb06fb-712d-4ddd-98c7-e71bbd588830")


def guid(*parts: str) -> str:
    return str(uuid.uuid5(_GUID_NAMESPACE, "-".join(parts)))


def id_under(scope: str, resource_type: str, *names: str) -> str:
    namespace, *types = resource_type.strip("/").split("/")
    scope = scope.rstrip("/")
    if resource_type.lower() == "microsoft.resources/resourcegroups":
        return f"{scope}/resourceGroups/{names[0]}"
    pairs = zip(types, "/".join(names).split("/"), strict=True)
    return f"{scope}/providers/{namespace}/" + "/".join(part for pair in pairs for part in pair)


def formatted_time(seconds: float, form: str = "u") -> str:
    """`form` is .NET's. One of a single letter gives ISO 8601."""
    own = re.sub("|".join(_TIME_PARTS), lambda part: _TIME_PARTS[part[0]], form)
    return (
        f"{datetime.fromtimestamp(seconds, UTC):{own if len(form) > 1 else '%Y-%m-%dT%H:%M:%SZ'}}"
    )


def _concat(*parts: Any) -> Any:
    if isinstance(parts[0], list):
        return [item for part in parts for item in part]
    return "".join(map(str, parts))


def _date_time_add(start: str, duration: str) -> str:
    return f"{datetime.fromisoformat(start) + isodate.parse_duration(duration):%Y-%m-%dT%H:%M:%SZ}"


def _union(*parts: Any) -> Any:
    if isinstance(parts[0], list):
        items = _concat(*parts)
        return [item for index, item in enumerate(items) if item not in items[:index]]
    merged: dict[str, Any] = {}
    for key, item in (pair for part in parts for pair in (part or {}).items()):
        is_deep = isinstance(item, dict) and isinstance(merged.get(key), dict)
        merged[key] = _union(merged[key], item) if is_deep else item
    return merged


def _string(value: Any) -> str:
    return (
        json.dumps(value, separators=(",", ":")) if isinstance(value, dict | list) else str(value)
    )


def _format(text: str, *values: Any) -> str:
    """.NET's widths, as in `{0:D2}`, are Python's `{0:02}`."""
    return re.sub(r"(\{\d+):[Dd](\d+)\}", r"\1:0\2}", text).format(*values)


def _contains(whole: Any, part: Any) -> bool:
    return part.lower() in map(str.lower, whole) if isinstance(whole, dict) else part in whole


def _index_of(whole: Any, part: Any, *, last: bool = False) -> int:
    if isinstance(whole, str):
        return (str.rfind if last else str.find)(whole.lower(), part.lower())
    places = [at for at, item in enumerate(whole) if item == part]
    return places[-1 if last else 0] if places else -1


def _subnet(network: str, length: int, index: int) -> str:
    whole = ipaddress.ip_network(network, strict=False)
    return f"{whole[index << (whole.max_prefixlen - length)]}/{length}"


def _numbers(values: tuple[Any, ...]) -> Any:
    return values[0] if isinstance(values[0], list) else values


PURE: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "and": lambda *values: all(values),
    "array": lambda value: value if isinstance(value, list) else [value],
    "base64": lambda text: base64.b64encode(text.encode()).decode(),
    "base64tojson": lambda text: json.loads(base64.b64decode(text)),
    "base64tostring": lambda text: base64.b64decode(text).decode(),
    "bool": lambda value: value.lower() == "true" if isinstance(value, str) else bool(value),
    "cidrhost": lambda network, index: str(ipaddress.ip_network(network, strict=False)[index + 1]),
    "cidrsubnet": _subnet,
    "coalesce": lambda *values: next((value for value in values if value is not None), None),
    "concat": _concat,
    "contains": _contains,
    "createarray": lambda *items: list(items),
    "createobject": lambda *items: dict(zip(items[::2], items[1::2], strict=True)),
    "datauri": lambda text: f"data:text/plain;charset=utf8;base64,{PURE['base64'](text)}",
    "datetimeadd": _date_time_add,
    "datetimetoepoch": lambda time: int(datetime.fromisoformat(time).timestamp()),
    "deployer": lambda: {"objectId": OBJECT_ID, "tenantId": TENANT},
    "div": operator.floordiv,
    "empty": lambda value: not value,
    "endswith": lambda text, end: text.lower().endswith(end.lower()),
    "environment": lambda: ENVIRONMENT,
    "equals": operator.eq,
    "extensionresourceid": id_under,
    "false": lambda: False,
    "filter": lambda items, test: list(filter(test, items)),
    "first": lambda items: items[0],
    "flatten": lambda lists: _concat([], *lists),
    "float": float,
    "format": _format,
    "greater": operator.gt,
    "greaterorequals": operator.ge,
    "guid": guid,
    "indexof": _index_of,
    "int": int,
    "intersection": lambda first, *rest: [x for x in first if all(x in one for one in rest)],
    "items": lambda value: [{"key": key, "value": value[key]} for key in sorted(value)],
    "join": lambda items, separator: separator.join(items),
    # ARM also reads a number with no leading zero, which is how Bicep files write a share of a CPU.
    "json": lambda text: json.loads(f"0{text}" if text.startswith(".") else text),
    "last": lambda items: items[-1],
    "lastindexof": partial(_index_of, last=True),
    "length": lambda items: len(items or ()),
    "less": operator.lt,
    "lessorequals": operator.le,
    "map": lambda items, change: list(map(change, items)),
    "max": lambda *values: max(_numbers(values)),
    "min": lambda *values: min(_numbers(values)),
    "mod": operator.mod,
    "mul": operator.mul,
    "not": operator.not_,
    "null": lambda: None,
    "objectkeys": sorted,
    "or": lambda *values: any(values),
    "padleft": lambda value, width, fill=" ": str(value).rjust(width, fill),
    "pickzones": lambda provider, kind, place, count=1, skip=0: ["1", "2", "3"][skip:][:count],
    "range": lambda start, count: list(range(start, start + count)),
    "reduce": lambda items, first, step: reduce(step, items, first),
    "replace": str.replace,
    "shallowmerge": lambda parts: {key: item for part in parts for key, item in part.items()},
    "skip": lambda items, count: items[max(count, 0) :],
    "sort": lambda items, less: sorted(items, key=cmp_to_key(lambda a, b: -1 if less(a, b) else 1)),
    "split": str.split,
    "startswith": lambda text, start: text.lower().startswith(start.lower()),
    "string": _string,
    "sub": operator.sub,
    "substring": lambda text, start, length=None: text[start:][:length],
    "take": lambda items, count: items[: max(count, 0)],
    "tenant": lambda: {"id": f"/tenants/{TENANT}", "tenantId": TENANT, "displayName": "Simulated"},
    "tenantresourceid": lambda *parts: id_under("", *parts),
    "tolower": str.lower,
    "toobject": lambda items, key, value=lambda item: item: {key(x): value(x) for x in items},
    "toupper": str.upper,
    "trim": str.strip,
    "true": lambda: True,
    "tryget": lambda value, *keys: value_at(value, pointer(*keys)),
    "union": _union,
    "uri": urljoin,
    "uricomponent": partial(quote, safe=""),
    "uricomponenttostring": unquote,
    # ARM's hash is another, but this one has its length and is as stable.
    "uniquestring": lambda *parts: guid(*parts).replace("-", "")[:13],
}
