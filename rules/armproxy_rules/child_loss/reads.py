"""The reads on which the rule decides."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from armproxy import Context, LookupFailedError, Note, Request, Response, effects, text_at

_TOLD_FOR = 24 * 3600
_SHOWS_NOTHING = (400, 401, 403, 404, 405)
"""Asking again would not help, and the PUT gets Azure's own answer."""


class Reads:
    """Those for one call."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self.notes: list[Note] = []

    async def needed(self, url: str) -> Response | None:
        """None if there is nothing to keep. Raises LookupFailedError."""
        reply = await self._context.get(url, patient=True)
        if reply.status == 403 and not self._context.memory.get("told"):
            self._context.memory.set("told", True, _TOLD_FOR)
            text = "This caller may not read what it writes, so nothing that it omits is kept."
            self.notes.append(Note(text))
        if reply.status in _SHOWS_NOTHING:
            return None
        if reply.status != 200 or not isinstance(reply.document, Mapping):
            raise LookupFailedError(f"Azure answered the read with {reply.status}.", reply)
        return reply

    async def spared(self, url: str, method: str = "GET") -> Any:
        """For a note, which is worth neither a wait nor a share of a tight rate limit."""
        with suppress(LookupFailedError):
            read = self._context.post if method == "POST" else self._context.get
            reply = await read(url, spare=True)
            return reply.json if reply.status == 200 else None
        return None

    async def dropped_settings(self, put: Request) -> list[str]:
        """Settings that no GET shows, such as an app's, and that the PUT's own list lacks."""
        dropped = []
        for listing in effects.hidden_lists(put):
            stored = await self.spared(listing.url, "POST")
            dropped += [f"{listing.name}/{name}" for name in listing.lacks(stored)]
        return dropped


def etag_of(read: Response) -> str:
    return read.headers.get("ETag") or text_at(read.json, "/etag")
