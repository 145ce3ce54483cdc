"""Reads a log one line at a time, and sets aside each line that is not a sound record."""

import codecs
import io
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import IO, Any, NamedTuple

import msgspec
from msgspec import Raw, Struct

from armproxy.audit.records import VERSION, AnyRecord, Decision, Edit
from armproxy.protocol.text import shortened

MAX_LINE_BYTES = 2**20
MAX_PATHS = 100
_BATCH_BYTES = 2**16
SMALL_LINE_BYTES = 4096
"""A longer line's record is cut down, so that no record in memory is large."""
_TEXT_LIMITS = {"reason": 2000, "path": 1000, "message": 600, "quote": 600}
_TEXT_LIMITS |= dict.fromkeys(("scope", "address"), _TEXT_LIMITS["path"])
_OTHER_TEXT_LIMIT = 200
_MAX_ITEMS = {"changes": MAX_PATHS, "changed_query": 20, "changed_headers": 20, "causes": 10}
_OTHER_ITEMS = 200


class _Envelope(Struct):
    v: int
    event: str
    run: str


class Batch(NamedTuple):
    records: list[AnyRecord]
    sizes: list[int]
    """Of their lines, in bytes."""

    def add(self, record: AnyRecord, size: int) -> None:
        self.records.append(record)
        self.sizes.append(size)


class NotALogError(Exception):
    """Nothing in the file can be read. The message says why."""


_decode: Callable[[bytes], AnyRecord] = msgspec.json.Decoder(AnyRecord).decode
_UNREADABLE = (msgspec.DecodeError, UnicodeError, RecursionError)


def read(stream: IO[bytes], skip: Callable[[int, str], None]) -> Iterator[AnyRecord]:
    """Each sound record. `skip` gets the number and the fault of every other line."""
    return chain.from_iterable(batch.records for batch in batches(stream, skip))


def batches(stream: IO[bytes], skip: Callable[[int, str], None]) -> Iterator[Batch]:
    """Most batches are sound throughout, and then no line costs a step in Python."""
    count = 0
    while chunk := stream.read(_BATCH_BYTES):
        if not count and chunk.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise NotALogError("it is not UTF-8. Save it again as UTF-8.")
        rest = b"" if chunk.endswith(b"\n") else stream.readline(MAX_LINE_BYTES + 1)
        lines = io.BytesIO(chunk + rest).readlines()
        while len(rest) > MAX_LINE_BYTES and not rest.endswith(b"\n"):
            rest = stream.readline(MAX_LINE_BYTES + 1)
        try:
            if len(lines[-1]) > MAX_LINE_BYTES:
                raise msgspec.DecodeError
            batch = Batch(list(map(_decode, lines)), list(map(len, lines)))
        except _UNREADABLE:
            batch = _one_by_one(enumerate(lines, count + 1), skip)
        yield batch
        count += len(lines)


def _one_by_one(lines: Iterable[tuple[int, bytes]], skip: Callable[[int, str], None]) -> Batch:
    batch = Batch([], [])
    for number, whole in lines:
        if len(whole) > MAX_LINE_BYTES:
            skip(number, "longer than 1 MiB")
            continue
        line = whole.removeprefix(codecs.BOM_UTF8)
        try:
            batch.add(_decode(line), len(whole))
        except _UNREADABLE as error:
            if line.strip():
                skip(number, _fault(line, error))
    return batch


def _fault(line: bytes, error: Exception) -> str:
    """It quotes nothing, since a foreign line can hold anything."""
    try:
        version = msgspec.json.decode(line, type=_Envelope).v
    except msgspec.ValidationError:
        return "not an audit record"
    except _UNREADABLE:
        return "torn or damaged" if line.lstrip().startswith(b"{") else "not an audit record"
    if version != VERSION:
        return "in a format that this release does not know"
    problem, _, place = str(error).rpartition(" - at `$.")
    if not problem:
        return "a field is missing" if isinstance(error, msgspec.ValidationError) else "not UTF-8"
    name = place.rstrip("`")
    return "an event that this release does not know" if name == "event" else f"wrong {name}"


def cut_down(record: Struct) -> None:
    if isinstance(record, Decision):
        record.changes_left_out = max(0, len(record.changes or ()) - MAX_PATHS)
    for name in record.__struct_fields__:
        limit = _OTHER_TEXT_LIMIT if isinstance(record, Edit) else _TEXT_LIMITS.get(name)
        setattr(record, name, _cut(getattr(record, name), name, limit or _OTHER_TEXT_LIMIT))


def _cut(value: Any, name: str, limit: int) -> Any:
    if isinstance(value, str):
        return shortened(value, limit)
    if isinstance(value, Raw):
        # A Raw is a view that would keep the whole line alive.
        return Raw(shortened(raw_text(value), 1000 if name == "details" else limit).encode())
    if isinstance(value, tuple):
        return tuple(
            _cut(item, name, limit) for item in value[: _MAX_ITEMS.get(name, _OTHER_ITEMS)]
        )
    if isinstance(value, Struct):
        cut_down(value)
    return value


def raw_text(value: Raw) -> str:
    return bytes(value).decode(errors="replace")
