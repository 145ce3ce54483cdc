"""What `role` asks the tenant: which actions a role may name, and what deployments did."""

import asyncio
import os
import shutil
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from armproxy.api import (
    Headers,
    LookupFailedError,
    Request,
    ResourceId,
    ResourceIdError,
    Response,
    text_at,
    value_at,
)
from armproxy.app import own_credential, run_loop
from armproxy.config import Settings
from armproxy.engine.lookups import PASSING, look_up
from armproxy.engine.usage import needs_in_steps
from armproxy.errors import SettingsError
from armproxy.operations.credential import CredentialError
from armproxy.output import say
from armproxy.protocol.catalog import role_actions
from armproxy.protocol.clouds import CLOUDS
from armproxy.protocol.templates import Contents
from armproxy.role.needs import Needs
from armproxy.transport.client import Upstream
from armproxy.transport.dialer import Dialer

_URL = "/providers/Microsoft.Authorization/providerOperations/{}"
_QUERY = "?api-version=2022-04-01&$expand=resourceTypes"
_TOKEN_TIME = 60


def unknown_actions(
    needs: Needs, settings: Settings, must_ask: bool | None
) -> tuple[set[str], str]:
    """One unknown action makes Azure reject a whole role. Gives those to leave out, and why."""
    last_resort = "azure-cli" if must_ask else None
    credential: Any = settings.credential or login_at_hand() or last_resort
    if credential and must_ask is not False:
        try:
            unknown = run_loop(complete_and_check(needs, replace(settings, credential=credential)))
            return unknown, "the tenant knows no such action for a role"
        except SettingsError as error:
            if must_ask:
                raise
            say(str(error), "warning")
    unlisted = {action for action in needs.scopes if not role_actions.is_listed(action)}
    return unlisted, "Azure may not accept them. With a login, `role` asks Azure about these"


def login_at_hand() -> str | None:
    """The credential that the user has set up. A managed identity is never probed for."""
    has = os.environ.get
    if has("AZURE_CLIENT_ID") and has("AZURE_TENANT_ID"):
        if has("AZURE_CLIENT_SECRET") or has("AZURE_CLIENT_CERTIFICATE_PATH"):
            return "environment"
        if has("AZURE_FEDERATED_TOKEN_FILE"):
            return "workload-identity"
    folder = Path(has("AZURE_CONFIG_DIR") or os.path.expanduser("~/.azure"))
    return "azure-cli" if shutil.which("az") and (folder / "azureProfile.json").exists() else None


async def complete_and_check(needs: Needs, settings: Settings) -> set[str]:
    """Gives the actions that the tenant does not know, in lower case. Raises SettingsError."""
    dialer = Dialer(settings.upstream_proxy, settings.upstream_ca, os.environ)
    credential, upstream = own_credential(settings, dialer, say), Upstream(dialer)
    assert credential
    try:
        token = await asyncio.wait_for(credential.token(), _TOKEN_TIME)
        headers = Headers.of({"Authorization": f"Bearer {token}"})
        origin = Request("GET", "/", CLOUDS[settings.cloud].arm, headers=headers)
        get = partial(look_up, upstream.send, asyncio.sleep, origin, again_on=PASSING)
        for deployment in list(needs.unread):
            with suppress(LookupFailedError, ResourceIdError):
                async for need in needs_in_steps(ResourceId.parse(deployment), Contents(), get):
                    needs.need(*need)
                del needs.unread[deployment]
        unknown = set(needs.scopes)
        for namespace in sorted({action.partition("/")[0] for action in needs.scopes}):
            reply = await get(_URL.format(namespace) + _QUERY)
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
