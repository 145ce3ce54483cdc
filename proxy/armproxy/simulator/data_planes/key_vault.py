"""A vault's secrets and keys, each with one version, and its access policies.

What is deleted counts as purged.
"""

import base64
import secrets
import time
from typing import Any

from cryptography.hazmat.primitives.asymmetric import rsa

from armproxy.api import Request, Response, split_path, text_at, thaw
from armproxy.simulator.azure import Handler, Simulated
from armproxy.simulator.data_planes.contents import Contents, not_imitated
from armproxy.simulator.resources import merged

_ACCESS_POLICIES = "microsoft.keyvault/vaults/accesspolicies"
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


class AccessPolicies(Simulated):
    """ARM's `accessPolicies/add`, `replace` and `remove`, which edit the vault's own list."""

    is_optional = True

    def handle(self, request: Request, below: Handler) -> Response:
        call = request.resource if request.type == _ACCESS_POLICIES else None
        vault = self.azure.resources.get(call.parent) if call and call.parent else None
        if not (call and vault and request.method == "PUT"):
            return below(request)
        sent = thaw(request.get("/properties/accessPolicies") or [])
        stored = vault["properties"].get("accessPolicies") or []
        others = [one for one in stored if _holder(one) not in map(_holder, sent)]
        is_removal = (call.name or "").lower() == "remove"
        vault["properties"]["accessPolicies"] = others if is_removal else others + sent
        return Response.of(200, {"properties": {"accessPolicies": sent}})


def _holder(policy: Any) -> tuple[str, str]:
    return text_at(policy, "/objectId").lower(), text_at(policy, "/applicationId").lower()
