"""How `env`, `status` and `reload` talk to a running sidecar."""

import base64
from contextlib import suppress
from enum import Enum, auto
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import TypeVar

import msgspec

from armproxy.errors import SettingsError
from armproxy.sidecar import listeners_file
from armproxy.transport import addresses
from armproxy.transport.access import Job

_PROBE_TIME_LIMIT = 5


Page = TypeVar("Page")

_TIME_LIMIT = 60
_MAX_BYTES = 2**24


class Reception(Enum):
    SILENT = auto()
    OTHER_PROGRAM = auto()
    ADDRESS_REFUSED = auto()
    PASSWORD_WANTED = auto()
    ADMITTED = auto()


_REPLIES = {
    (403, b"This address is not in --allow-from."): Reception.ADDRESS_REFUSED,
    (407, b"This proxy needs its password."): Reception.PASSWORD_WANTED,
    (405, b"This proxy carries only HTTPS."): Reception.ADMITTED,
}


def knock(host: str, port: int, password: str | None = None) -> Reception:
    headers = {}
    if password:
        pair = f"{Job().user}:{password}".encode(errors="surrogateescape")
        headers["Proxy-Authorization"] = f"Basic {base64.b64encode(pair).decode()}"
    try:
        connection = HTTPConnection(host, port, timeout=_PROBE_TIME_LIMIT)
        try:
            connection.request("OPTIONS", "*", headers=headers)
            reply = connection.getresponse()
            body = reply.read(200)
        finally:
            connection.close()
    except (OSError, UnicodeError):
        return Reception.SILENT
    except HTTPException:
        return Reception.OTHER_PROGRAM
    for (status, opening), reception in _REPLIES.items():
        if reply.status == status and body.startswith(opening):
            return reception
    return Reception.OTHER_PROGRAM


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
