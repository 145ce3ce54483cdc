"""Asks a listener whether it is armproxy and would let us in. Nothing goes upstream."""

import base64
from enum import Enum, auto
from http.client import HTTPConnection, HTTPException

from armproxy.transport.access import Job

_TIME_LIMIT = 5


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
        connection = HTTPConnection(host, port, timeout=_TIME_LIMIT)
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
