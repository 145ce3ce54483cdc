"""The scratch resource group. It is deleted only if this run is known to have created it."""

import secrets
from collections.abc import Mapping
from contextlib import suppress
from enum import Enum, auto

from armproxy.api import LookupFailedError, Response
from armproxy.engine.lookups import PASSING
from armproxy.verify.tenant import Tenant

PREFIX = "armproxy-verify-"
_TAG = "armproxy-verify"
_DELETE_PAUSES = (0, 5, 15, 30, 60)


class _Origin(Enum):
    NOT_OURS = auto()
    UNKNOWN = auto()
    """The PUT was sent, and no reply has said what came of it."""
    OURS = auto()


def new_group(subscription: str) -> str:
    return f"/subscriptions/{subscription}/resourceGroups/{PREFIX}{secrets.token_hex(6)}"


class Scratch:
    """Its methods raise LookupFailedError."""

    def __init__(self, tenant: Tenant, tags: Mapping[str, str]) -> None:
        self._tenant = tenant
        self._url = f"{tenant.group}?api-version=2022-09-01"
        self._mark = secrets.token_hex(16)
        self._tags = {**tags, _TAG: self._mark}
        self._origin = _Origin.NOT_OURS

    @property
    def may_be_left(self) -> bool:
        return self._origin is not _Origin.NOT_OURS

    async def create(self) -> None:
        tenant = self._tenant
        before = await tenant.get(self._url)
        if before.ok:
            raise LookupFailedError("A group with the scratch group's name exists already.")
        if not _is_missing(before):
            raise LookupFailedError("The subscription cannot be read.", before)
        self._origin = _Origin.UNKNOWN
        body = {"location": tenant.location, "tags": self._tags}
        reply = await tenant.send(tenant.request("PUT", self._url, body))
        if reply.status < 500 and reply.status != 408:
            # A 200 means that somebody else made it since the read.
            self._origin = _Origin.OURS if reply.status == 201 else _Origin.NOT_OURS
        if reply.status != 201:
            raise LookupFailedError("Azure did not create the scratch group.", reply)
        await tenant.get(self._url, expected=True)

    async def delete(self) -> None:
        tenant = self._tenant
        if self._origin is _Origin.UNKNOWN:
            found = await tenant.get(self._url, expected=True)
            if not (found.ok or _is_missing(found)):
                raise LookupFailedError("The scratch group cannot be read.", found)
            is_ours = found.text(f"/tags/{_TAG}") == self._mark
            self._origin = _Origin.OURS if is_ours else _Origin.NOT_OURS
        # Some services refuse to go while they have a child, and then the group stays too.
        for child in reversed(tenant.children.values()) if self.may_be_left else ():
            with suppress(LookupFailedError):
                await tenant.complete(tenant.request("DELETE", child))
        for pause in _DELETE_PAUSES if self.may_be_left else ():
            await tenant.sleep(pause)
            try:
                reply = await tenant.complete(tenant.request("DELETE", self._url))
                if reply.status not in PASSING and _is_missing(await tenant.get(self._url)):
                    self._origin = _Origin.NOT_OURS
                    return
                failure = LookupFailedError("Azure did not delete the scratch group.", reply)
            except LookupFailedError as error:
                failure = error
                continue
            if reply.status in (401, 403) or (reply.error and "ScopeLocked" in reply.error.codes):
                break
        if self.may_be_left:
            raise failure


def _is_missing(reply: Response) -> bool:
    """A wrong subscription gives a 404 too."""
    return bool(reply.error and "ResourceGroupNotFound" in reply.error.codes)
