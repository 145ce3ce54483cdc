"""Containers, blobs, shares, queues, tables and file systems, as their headers and settings.

The services differ only in their statuses. A blob's bytes are not kept.
"""

import re

from armproxy.api import Headers, Request, Response, split_path
from armproxy.simulator.data_planes.contents import Contents

_SERVICE = (
    "<StorageServiceProperties><Logging><Version>1.0</Version></Logging><Cors/>"
    "<StaticWebsite><Enabled>false</Enabled></StaticWebsite></StorageServiceProperties>"
)
_KEPT = re.compile(
    r"x-ms-(meta-.*|blob-.*|share-quota|access-tier|enabled-protocols|properties|acl|owner|group)"
)
_TABLE = re.compile(r"Tables\('(.*)'\)", re.IGNORECASE)


def handle(request: Request, contents: Contents) -> Response:
    # A file system is a container under another host name.
    service = request.host.split(".")[1].replace("dfs", "blob")
    segments = [_TABLE.sub(r"\1", segment) for segment in split_path(request.path)]
    if service == "table" and request.method == "POST" and request.text("/TableName"):
        contents[f"table/{request.text('/TableName')}"] = {}
        return Response.of(204)
    path, part = "/".join([service, *segments]), request.query.get("comp", "")
    if not segments:
        return _setting(request, contents, f"{path}?properties", _SERVICE, 202)
    stored = contents[path]
    if request.method == "PUT" and part in ("", "blocklist"):
        contents[path] = _headers_of(request)
        return Response.of(202 if "x-ms-copy-source" in request.headers else 201)
    if part in ("block", "page", "range"):
        return Response.of(201)
    if stored is None:
        text = "<Error><Code>ResourceNotFound</Code><Message>It was not found.</Message></Error>"
        return _xml(404, text)
    if request.method == "DELETE":
        contents.delete(path)
        return Response.of(204 if service in ("queue", "table") else 202)
    if part == "acl":
        stored |= _headers_of(request) if request.is_write else {}
        return _setting(request, contents, f"{path}/?acl", "<SignedIdentifiers/>", _done(service))
    if request.is_write:
        old = {k: v for k, v in stored.items() if part != "metadata" or "-meta-" not in k}
        contents[path] = old | _headers_of(request)
        return Response.of(_done(service))
    shown = {name.replace("x-ms-blob-c", "c"): value for name, value in stored.items()}
    return Response.of(200, {} if service == "table" else None, shown)


def _done(service: str) -> int:
    return 204 if service in ("queue", "table") else 200


def _headers_of(request: Request) -> dict[str, str]:
    return {name.lower(): value for name, value in request.headers if _KEPT.fullmatch(name.lower())}


def _setting(request: Request, contents: Contents, path: str, default: str, done: int) -> Response:
    if not request.is_write:
        return _xml(200, contents[path] or default)
    contents[path] = request.body.decode(errors="replace")
    return Response.of(done)


def _xml(status: int, text: str) -> Response:
    return Response(
        status, headers=Headers.of({"Content-Type": "application/xml"}), body=text.encode()
    )
