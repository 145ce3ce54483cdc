"""Requests that the proxy makes itself, with the token of the caller that they are made for."""

import string
from typing import Any
from urllib.parse import quote

from armproxy.protocol.clouds import global_host
from armproxy.protocol.headers import Headers
from armproxy.protocol.messages import Request

_URL_CHARACTERS = string.punctuation.replace("#", "")
_USER_AGENT = "armproxy"
_IDENTITY_HEADERS = ("Authorization", "x-ms-authorization-auxiliary")


def is_lookup(request: Request) -> bool:
    return request.headers.get("User-Agent") == _USER_AGENT


def lookup_for(origin: Request, url: str, method: str = "GET", body: Any = None) -> Request | None:
    """A request for `url` as the sender of `origin`. None if the token would go elsewhere."""
    # A target that starts with two slashes is a path here, never a host.
    link = (origin.host, url) if url.startswith("/") else origin.link(url)
    if link is None or global_host(link[0]) != global_host(origin.host):
        return None
    # A URL can be built from a body or a reply, and a space or a line break must stay inside it.
    host, target = link[0], quote(link[1], safe=_URL_CHARACTERS, errors="replace")
    headers = {
        "Host": host if origin.port == 443 else f"{host}:{origin.port}",
        "Accept": "application/json",
        "User-Agent": _USER_AGENT,
    } | {name: origin.headers.get(name) for name in _IDENTITY_HEADERS if name in origin.headers}
    request = Request(
        method, target, host, origin.service, origin.port, headers=Headers.of(headers)
    )
    return request if body is None else request.with_json(body)
