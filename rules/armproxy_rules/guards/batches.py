"""The calls that a request stands for: itself, or those inside a batch."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from armproxy import Headers, Match, Request, text_at, value_at

_OVERRIDES = ("x-http-method", "x-http-method-override", "x-method-override")
_KEYS = frozenset(
    {"requests", "method", "httpmethod", "url", "relativeurl", "headers", "body", "content"}
)
_MAX_CALLS = 500

_READS = Match(service=None, methods={"GET", "HEAD", "OPTIONS"})
ANY_WRITE = (Match(service=None, exclude=_READS), Match(service=None, headers=_OVERRIDES))


class UnclearError(Exception):
    """What the request does cannot be told. The message is safe to log."""


def calls_in(request: Request) -> list[Request]:
    """Raises UnclearError."""
    calls = list(_inside(request)) if _is_batch(request) else [request]
    for call in {request, *calls}:
        if name := next((name for name in _OVERRIDES if name in call.headers), None):
            raise UnclearError(f"its header {name} could make it another method")
    if calls != [request] and any(map(_is_batch, calls)):
        raise UnclearError("it is a batch inside a batch")
    return calls


def _is_batch(request: Request) -> bool:
    return request.is_write and (request.key == "/batch" or request.key.endswith("/$batch"))


def _inside(batch: Request) -> Iterator[Request]:
    entries = batch.get("/requests")
    if not isinstance(entries, list) or len(entries) > _MAX_CALLS or batch.repeated_keys & _KEYS:
        raise UnclearError("it is a batch that cannot be read")
    for entry in entries:
        methods = {text_at(entry, key).upper() for key in ("/method", "/httpMethod")} - {""}
        urls = {text_at(entry, key) for key in ("/url", "/relativeUrl")} - {""}
        bodies = [value_at(entry, key) for key in ("/body", "/content")]
        if len(methods) != 1 or len(urls) != 1 or None not in bodies:
            raise UnclearError("a call in the batch has no single method, URL or body")
        call = replace(
            batch,
            method=methods.pop(),
            target=_target(batch, urls.pop()),
            body=b"",
            headers=_headers(entry),
        )
        body = next((body for body in bodies if body is not None), None)
        yield call if body is None else call.with_json(body)


def _target(batch: Request, url: str) -> str:
    is_absolute = url.lower().startswith(("https://", "http://"))
    link = batch.link(url) if is_absolute else (batch.host, "/" + url.lstrip("/"))
    if link is None or "#" in url or not url.isprintable() or url != url.strip():
        raise UnclearError("a call in the batch has a URL that cannot be read")
    has_version = is_absolute or link[1].lower().startswith(("/v1.0/", "/beta/"))
    return f"/{batch.graph.version}{link[1]}" if batch.graph and not has_version else link[1]


def _headers(entry: Any) -> Headers:
    """Only the overrides count, and their values do not."""
    given = value_at(entry, "/headers")
    names = {name.strip().lower() for name in given} if isinstance(given, Mapping) else set()
    return Headers.of(dict.fromkeys(names.intersection(_OVERRIDES), ""))
