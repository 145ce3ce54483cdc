"""The paths of ARM and Graph, read as Azure reads them."""

import re
from typing import NamedTuple
from urllib.parse import unquote

_KEYED = re.compile(r"([^(]+)\((?:\s*(\w+)\s*=)?\s*'?([^')]*)'?\s*\)")
_TENANT = re.compile(r"myorganization|[0-9a-f-]{36}|.+\.onmicrosoft\.com")


_PLAIN = re.compile(r"(?:/[^/%?.][^/%?]*+)++")


def split_path(path: str) -> list[str]:
    """The decoded segments of a path, without the query, empty segments or dot segments."""
    path = path.partition("?")[0]
    segments = list(filter(None, path.split("/")))
    if "%" in path:
        segments = [unquote(segment) for segment in segments]
    return without_dots(segments)


def without_dots(segments: list[str]) -> list[str]:
    if "." not in segments and ".." not in segments:
        return segments
    resolved: list[str] = []
    for segment in segments:
        if segment == "..":
            del resolved[-1:]
        elif segment != ".":
            resolved.append(segment)
    return resolved


def path_key(path: str) -> str:
    """One spelling for all the paths that name the same thing."""
    if _PLAIN.fullmatch(path):
        return path.lower()
    return "/" + "/".join(split_path(path)).lower()


class GraphPath(NamedTuple):
    """Every part is in lower case, since Graph ignores case in them."""

    version: str
    collection: str
    key: str | None = None
    key_name: str = "id"
    """`id`, or an alternate key such as `appid`."""
    rest: tuple[str, ...] = ()

    @classmethod
    def parse(cls, path: str) -> "GraphPath | None":
        """None when the path names no version and collection of Graph."""
        segments = "/".join(split_path(path)).lower().split("/")
        version, *rest = segments
        if len(rest) > 1 and _TENANT.fullmatch(rest[0]):
            del rest[0]
        if version not in ("v1.0", "beta") or not rest:
            return None
        if keyed := _KEYED.fullmatch(rest[0]):
            return cls(version, keyed[1], keyed[3], keyed[2] or "id", tuple(rest[1:]))
        return cls(version, rest[0], rest[1] if len(rest) > 1 else None, "id", tuple(rest[2:]))
