"""Immutable requests and responses. Each `with_…` method returns a copy."""

import re
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Protocol, Self
from urllib.parse import parse_qsl, urlsplit

from propcache.api import cached_property

from armproxy.protocol import documents, errors, pointers, retry_after
from armproxy.protocol.callers import Caller, caller_of
from armproxy.protocol.clouds import CLOUDS, Service
from armproxy.protocol.documents import TooLargeError, UnreadableError
from armproxy.protocol.errors import AzureError
from armproxy.protocol.headers import Headers
from armproxy.protocol.paths import GraphPath, path_key
from armproxy.protocol.resource_ids import ResourceId, ResourceIdError

READ_METHODS = frozenset({"GET", "HEAD", "OPTIONS"})
_CONDITIONS = ("If-Match", "If-None-Match", "If-Unmodified-Since")
_API_VERSION = re.compile(r"[?&]api-version=(\d{4}-\d\d-\d\d[\w.-]{0,30}|\d\.\d)(?:&|$)", re.I)
_JSON = Headers.of({"Content-Type": "application/json; charset=utf-8"})
_NO_HEADERS = Headers()
_GZIP_OR_ZLIB = 47
_LONGEST_CACHED = 1000


class BodyStream(Protocol):
    """A body that is relayed piece by piece and not held."""

    async def read(self) -> bytes:
        """The next piece, or b"" at the end."""

    def close(self) -> None: ...


@dataclass(frozen=True, kw_only=True, eq=False)
class Message:
    headers: Headers = field(default_factory=Headers)
    body: bytes = field(default=b"", repr=False)
    stream: BodyStream | None = field(default=None, repr=False)
    """Set in place of `body` when the body is too large to buffer, or nothing reads it."""

    @cached_property
    def _content(self) -> bytes | UnreadableError:
        if self.stream is not None:
            return TooLargeError("too large to buffer")
        encoding = self.headers.get("Content-Encoding").lower()
        if encoding in ("", "identity") or not self.body:
            return self.body
        inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
        try:
            content = inflater.decompress(self.body, documents.MAX_BYTES + 1)
        except zlib.error:
            return UnreadableError("not gzip or deflate")
        if len(content) > documents.MAX_BYTES:
            return TooLargeError(f"more than {documents.MAX_BYTES} bytes when inflated")
        return content if inflater.eof and not inflater.unused_data else UnreadableError("bad gzip")

    @property
    def content(self) -> bytes:
        """The body without its gzip or deflate coding. Empty when that cannot be undone."""
        return self._content if isinstance(self._content, bytes) else b""

    @cached_property
    def lowered(self) -> bytes:
        """`content` in lower case, for a search that makes parsing needless."""
        return (self.content if "Content-Encoding" in self.headers else self.body).lower()

    @cached_property
    def _document(self) -> Any:
        if not isinstance(self._content, bytes):
            return self._content
        try:
            return documents.loads(self._content) if self._content else UnreadableError("empty")
        except UnreadableError as error:
            # A new one, since the traceback would keep the decoded text alive.
            return type(error)(str(error))

    @property
    def document(self) -> Any:
        """The body as read-only JSON of any shape, or None when it is unreadable."""
        return None if isinstance(self._document, UnreadableError) else self._document

    @property
    def json(self) -> Mapping[str, Any]:
        """The body as a read-only JSON object. Empty when it is anything else."""
        return self._document if isinstance(self._document, dict) else documents.EMPTY

    @property
    def too_large(self) -> bool:
        """Whether the body is unreadable because it is past a limit."""
        return isinstance(self._document, TooLargeError)

    @cached_property
    def repeated_keys(self) -> frozenset[str]:
        """The keys, in lower case, that one object of the body has twice. Azure may take either."""
        return frozenset() if self.document is None else documents.repeated_keys(self.content)

    def get(self, path: str, default: Any = None) -> Any:
        """The value at a JSON Pointer. Keys match without case."""
        return pointers.value_at(self.json, path, default)

    def text(self, path: str) -> str:
        """The string at a JSON Pointer, or "" when there is anything else."""
        return pointers.text_at(self.json, path)

    def with_json(self, document: Any) -> Self:
        """A copy with this document as its whole body."""
        body = documents.dumps(document)
        headers = self.headers.without("Content-Encoding", "Content-MD5")
        if "Content-Type" not in headers:
            headers = Headers(headers.raw + _JSON.raw)
        headers = headers.with_value("Content-Length", str(len(body)))
        return replace(self, headers=headers, body=body, stream=None)

    def with_value(self, path: str, value: Any) -> Self:
        """A copy with `value` at a JSON Pointer. Raises ValueError if the body is unreadable."""
        if (self.body and self.document is None) or self.stream:
            raise ValueError("Cannot edit a body that is not readable JSON")
        try:
            as_sent = documents.loads(documents.dumps(value))
        except TooLargeError:
            return self.with_json(pointers.with_value(self.document, path, value))
        return self._with_edited(pointers.with_value(self.document, path, as_sent))

    def without(self, *paths: str) -> Self:
        """A copy with nothing at these JSON Pointers."""
        document = self.document
        for path in paths:
            document = pointers.without(document, path)
        return self if document == self.document else self._with_edited(document)

    def _with_edited(self, document: Any) -> Self:
        """Keeps the parsed form, so that a small edit of a large body is quick to compare."""
        edited = self.with_json(document)
        vars(edited)["_document"] = documents.freeze(document)
        return edited

    def with_header(self, name: str, value: str) -> Self:
        """A copy with the header set."""
        return replace(self, headers=self.headers.with_value(name, value))


def _resource_at(path: str, is_post: bool) -> ResourceId | None:
    try:
        return ResourceId.parse(path, "POST" if is_post else "GET")
    except ResourceIdError:
        return None


# A client reads a resource before its write, polls it, and reads it again.
_recent_resource = lru_cache(maxsize=512)(_resource_at)


@dataclass(frozen=True, eq=False, init=False)
class Request(Message):
    """An immutable request to ARM or Graph."""

    method: str
    target: str = field(repr=False)
    """The path and query, exactly as the client sent them."""
    host: str = CLOUDS["public"].arm
    service: Service = Service.ARM
    port: int = 443

    def __init__(
        self,
        method: str,
        target: str,
        host: str = CLOUDS["public"].arm,
        service: Service = Service.ARM,
        port: int = 443,
        *,
        headers: Headers = _NO_HEADERS,
        body: bytes = b"",
        stream: BodyStream | None = None,
    ) -> None:
        # A frozen dataclass's own takes three times as long, and every call makes one.
        own = self.__dict__
        own["method"], own["target"], own["host"] = method, target, host
        own["service"], own["port"] = service, port
        own["headers"], own["body"], own["stream"] = headers, body, stream

    @cached_property
    def path(self) -> str:
        """The target without its query, not decoded."""
        return self.target.partition("?")[0]

    @cached_property
    def query(self) -> Mapping[str, str]:
        """The decoded query, with names in lower case."""
        pairs = parse_qsl(self.target.partition("?")[2], keep_blank_values=True)
        return documents.FrozenDict((name.lower(), value) for name, value in pairs)

    @cached_property
    def api_version(self) -> str | None:
        """ARM's `api-version` when it looks like one, or Graph's `v1.0` or `beta`."""
        if self.service is Service.GRAPH:
            return self.graph.version if self.graph else None
        found = _API_VERSION.search(self.target, len(self.path))
        if not found and "%" in self.target:
            found = _API_VERSION.match("?api-version=" + self.query.get("api-version", ""))
        return found[1] if found else None

    @cached_property
    def resource(self) -> ResourceId | None:
        """None for Graph, and for a path that does not parse."""
        if self.service is not Service.ARM:
            return None
        parse = _recent_resource if len(self.path) < _LONGEST_CACHED else _resource_at
        return parse(self.path, self.method == "POST")

    @cached_property
    def graph(self) -> GraphPath | None:
        """None for ARM, and for a path that does not parse."""
        return GraphPath.parse(self.path) if self.service is Service.GRAPH else None

    @cached_property
    def type(self) -> str | None:
        """The ARM type or Graph collection in lower case. None when the path does not parse."""
        if self.resource:
            return self.resource.type.lower()
        return self.graph.collection if self.graph else None

    @cached_property
    def key(self) -> str:
        """The same for every spelling of the path."""
        return path_key(self.path)

    @cached_property
    def caller(self) -> Caller:
        """Who its token claims to be."""
        return caller_of(self.headers.get("Authorization"))

    @cached_property
    def is_write(self) -> bool:
        """True for every method but GET, HEAD and OPTIONS, so also for a POST that only reads."""
        return self.method not in READ_METHODS

    @property
    def is_conditional(self) -> bool:
        """Whether it has If-Match, If-None-Match or If-Unmodified-Since."""
        return any(name in self.headers for name in _CONDITIONS)

    def with_method(self, method: str) -> "Request":
        """A copy with another method."""
        return replace(self, method=method)

    def with_target(self, target: str) -> "Request":
        """A copy with another path and query, for the same host."""
        return replace(self, target=target)

    def link(self, url: str) -> tuple[str, str] | None:
        """The host and target of a link in a reply to this request. None unless it is https."""
        try:
            parts = urlsplit(url)
        except ValueError:
            return None
        if parts.scheme not in ("", "https") or not (parts.path or parts.netloc):
            return None
        path = parts.path if parts.path.startswith("/") else "/" + parts.path
        return parts.hostname or self.host, path + (f"?{parts.query}" if parts.query else "")


@dataclass(frozen=True, eq=False, init=False)
class Response(Message):
    """An immutable response, from Azure or from a rule."""

    status: int
    reason: str = ""

    def __init__(
        self,
        status: int,
        reason: str = "",
        *,
        headers: Headers = _NO_HEADERS,
        body: bytes = b"",
        stream: BodyStream | None = None,
    ) -> None:
        own = self.__dict__
        own["status"], own["reason"] = status, reason
        own["headers"], own["body"], own["stream"] = headers, body, stream

    @classmethod
    def of(
        cls, status: int, document: Any = None, headers: Mapping[str, str] | None = None
    ) -> "Response":
        """A response with a JSON body, or with none when `document` is None."""
        response = cls(status, headers=Headers.of(headers or {}))
        return response if document is None else response.with_json(document)

    @classmethod
    def of_error(cls, status: int, code: str, message: str) -> "Response":
        """A response in Azure's error shape."""
        return cls.of(status, {"error": {"code": code, "message": message}})

    @property
    def ok(self) -> bool:
        """Whether the status is 2xx. Such a reply can still hold an `error`."""
        return 200 <= self.status < 300

    @cached_property
    def error(self) -> AzureError | None:
        """The error in a 4xx or 5xx, or the one inside a 200 that reports a failure."""
        if self.status < 400:
            if b'"failed' not in self.lowered and b'"cancel' not in self.lowered:
                return None
            if not errors.reports_failure(self.json):
                return None
        if self.document is None:
            error = errors.read_text_error(self.content)
        else:
            error = errors.read_error(self.document)
        return error if error.code else replace(error, code=self.headers.get("x-ms-error-code"))

    @property
    def retry_after(self) -> float | None:
        """The wait that Azure asks for, in seconds."""
        if self.status == 429:
            return retry_after.in_refusal(self.headers, self.lowered)
        return retry_after.in_headers(self.headers)

    def with_status(self, status: int) -> "Response":
        """A copy with another status."""
        return replace(self, status=status, reason="")
