"""Asks the tenant which actions a role may name, since one unknown name spoils a whole role."""

import asyncio
import os
from collections.abc import Collection

from armproxy.api import Headers, LookupFailedError, Request, Response, text_at, value_at
from armproxy.app import own_credential
from armproxy.cli.output import say
from armproxy.config import Settings
from armproxy.engine.lookups import PASSING, look_up
from armproxy.errors import SettingsError
from armproxy.operations.credential import CredentialError
from armproxy.protocol.clouds import CLOUDS
from armproxy.transport.client import Upstream
from armproxy.transport.dialer import Dialer

_URL = "/providers/Microsoft.Authorization/providerOperations/{}"
_QUERY = "?api-version=2022-04-01&$expand=resourceTypes"
_TOKEN_TIME = 60


async def unknown_actions(actions: Collection[str], settings: Settings) -> set[str]:
    """Both in lower case. Raises SettingsError."""
    dialer = Dialer(settings.upstream_proxy, settings.upstream_ca, os.environ)
    credential, upstream = own_credential(settings, dialer, say), Upstream(dialer)
    assert credential
    unknown = set(actions)
    try:
        token = await asyncio.wait_for(credential.token(), _TOKEN_TIME)
        headers = Headers.of({"Authorization": f"Bearer {token}"})
        origin = Request("GET", "/", CLOUDS[settings.cloud].arm, headers=headers)
        for namespace in sorted({action.partition("/")[0] for action in actions}):
            url = _URL.format(namespace) + _QUERY
            reply = await look_up(upstream.send, asyncio.sleep, origin, url, PASSING)
            if reply.status != 404:
                unknown -= _names_in(reply, namespace)
    except (CredentialError, LookupFailedError, TimeoutError) as error:
        cause = str(error) or f"The credential gave no token in {_TOKEN_TIME} s."
        raise SettingsError(f"The names could not be checked. {cause}") from None
    finally:
        upstream.close()
    return unknown


def _names_in(reply: Response, namespace: str) -> set[str]:
    if not (reply.ok and reply.json):
        raise LookupFailedError(f"Azure gave no list for {namespace} (status {reply.status}).")
    holders = [reply.json, *(reply.get("/resourceTypes") or ())]
    return {
        text_at(operation, "/name").lower()
        for holder in holders
        for operation in value_at(holder, "/operations") or ()
        if not value_at(operation, "/isDataAction")
    }
