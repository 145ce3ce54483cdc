"""A vault's secrets and keys, each with one version. What is deleted counts as purged."""

import base64
import secrets
import time
from typing import Any

from cryptography.hazmat.primitives.asymmetric import rsa

from armproxy.api import Request, Response, split_path, thaw
from armproxy.simulator.data_planes.contents import Contents, not_imitated
from armproxy.simulator.resources import merged

_NOT_FOUND = {"secrets": "SecretNotFound", "keys": "KeyNotFound"}


def handle(request: Request, contents: Contents) -> Response:
    kind, name, part = [*split_path(request.path), "", "", ""][:3]
    if not kind:
        return Response.of(200, {})
    if kind.startswith("deleted"):
        return Response.of(204) if request.method == "DELETE" else _missing("Deleted", name)
    if (kind, name) == ("certificates", "contacts") and request.method == "GET":
        return _missing("ContactsNotFound", name)
    if kind not in _NOT_FOUND or not name:
        return not_imitated(request)
    path = f"{kind}/{name}"
    if part == "rotationpolicy":
        policy = f"{path}/{part}"
        contents[policy] = thaw(request.json) if request.is_write else contents[policy] or {}
        return Response.of(200, contents[policy])
    if request.method in ("PUT", "POST"):
        contents[path] = _new(request, f"https://{request.host}/{path}/{secrets.token_hex(16)}")
    if not (stored := contents[path]):
        return _missing(_NOT_FOUND[kind], name)
    if request.method == "PATCH":
        tags = {"tags": thaw(request.json["tags"])} if "tags" in request.json else {}
        contents[path] = stored = merged(stored, thaw(request.json)) | tags
    elif request.method == "DELETE":
        contents.delete(path)
    return Response.of(200, stored)


def _new(request: Request, identifier: str) -> dict[str, Any]:
    body, now = thaw(request.json), int(time.time())
    attributes = {"enabled": True, "created": now, "updated": now} | (body.get("attributes") or {})
    if "value" in body:
        return {**body, "id": identifier, "attributes": attributes}
    key = {"kid": identifier, "kty": body.get("kty"), "key_ops": body.get("key_ops") or []}
    if size := body.get("key_size"):
        modulus = rsa.generate_private_key(65537, size).public_key().public_numbers().n
        encoded = base64.urlsafe_b64encode(modulus.to_bytes(size // 8)).decode().rstrip("=")
        key |= {"n": encoded, "e": "AQAB"}
    return {
        "key": key | {"crv": body.get("crv")},
        "attributes": attributes,
        "tags": body.get("tags"),
    }


def _missing(code: str, name: str) -> Response:
    return Response.of_error(404, code, f"{name} was not found in this key vault.")
