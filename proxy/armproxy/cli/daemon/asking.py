"""Asks a running `serve` for one of its own pages, as the owner of its folder where it can."""

from contextlib import suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import TypeVar

import msgspec

from armproxy.cli.daemon import listeners_file
from armproxy.errors import SettingsError
from armproxy.transport import addresses

Page = TypeVar("Page")

_TIME_LIMIT = 60
_MAX_BYTES = 2**24


def ask(folder: Path, method: str, path: str, shape: type[Page]) -> Page:
    """Raises SettingsError."""
    host, port = listeners_file.reachable(listeners_file.read(folder).proxy)
    place, headers = addresses.join_authority(host, port), {}
    with suppress(OSError):
        headers["Authorization"] = b"Bearer " + (folder / listeners_file.TOKEN_FILE).read_bytes()
    connection = HTTPConnection(host, port, timeout=_TIME_LIMIT)
    try:
        connection.request(method, path, headers=headers)
        reply = connection.getresponse()
        body = reply.read(_MAX_BYTES)
        if reply.status in (401, 403):
            raise SettingsError(f"The proxy refused. Only the owner of {folder} may do this.")
        return msgspec.json.decode(body, type=shape)
    except OSError:
        raise SettingsError(f"Nothing answers on {place}. The proxy may have died.") from None
    except (HTTPException, ValueError):
        raise SettingsError(f"What answers on {place} is no armproxy of this version.") from None
    finally:
        connection.close()
