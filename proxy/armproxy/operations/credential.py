"""The proxy's own identity. It only ever reads the outcome of an operation that a client left."""

import asyncio
import logging
import os
import threading
from concurrent.futures import Future
from functools import cached_property
from typing import TYPE_CHECKING, Any

from armproxy.interfaces import Say
from armproxy.protocol.clouds import CLOUDS, global_host

if TYPE_CHECKING:
    from azure.core.credentials import TokenCredential

_CLASSES = {
    "environment": "EnvironmentCredential",
    "workload-identity": "WorkloadIdentityCredential",
    "managed-identity": "ManagedIdentityCredential",
    "azure-cli": "AzureCliCredential",
    "default": "DefaultAzureCredential",
}


class CredentialError(Exception):
    """The message names the kind of failure only, since the library's text can hold secrets."""


class OwnCredential:
    def __init__(self, name: str, cloud: str, say: Say, **options: Any) -> None:
        """`options` go to the azure-identity class, such as `proxies` and `connection_verify`."""
        self._name = name
        self._cloud = CLOUDS[cloud]
        self._say = say
        self._options = {} if name == "azure-cli" else {"authority": self._cloud.login, **options}
        if name == "managed-identity":
            # DefaultAzureCredential reads this variable itself, but this class does not.
            self._options["client_id"] = os.environ.get("AZURE_CLIENT_ID") or None
        self._failed = False
        self._login: Future[str] | None = None

    @cached_property
    def _credential(self) -> "TokenCredential":
        import azure.identity

        for library in ("azure", "msal"):
            logging.getLogger(library).setLevel(logging.CRITICAL + 1)
        credential: TokenCredential = getattr(azure.identity, _CLASSES[self._name])(**self._options)
        return credential

    def fetch(self) -> str:
        """A token for ARM. It blocks, and raises CredentialError."""
        try:
            return self._credential.get_token(f"https://{self._cloud.arm}/.default").token
        except Exception as error:
            message = f"The credential {self._name!r} gave no token ({type(error).__name__})."
            raise CredentialError(message) from None

    async def token(self) -> str:
        """A token for ARM, from one login that all who wait share. Raises CredentialError."""
        if self._login is None or self._login.done():
            self._login = Future()
            # A future that runs cannot be cancelled, so a waiter that leaves ends no other's wait.
            self._login.set_running_or_notify_cancel()
            # The library can retry for minutes and cannot be interrupted. In the loop's pool, it
            # would hold up other calls and the process's exit.
            threading.Thread(target=self._log_in, args=(self._login,), daemon=True).start()
        return await asyncio.wrap_future(self._login)

    def _log_in(self, login: Future[str]) -> None:
        try:
            login.set_result(self.fetch())
        except CredentialError as error:
            login.set_exception(error)

    async def token_for(self, host: str) -> str | None:
        if global_host(host) != self._cloud.arm:
            return None
        try:
            return await self.token()
        except CredentialError as error:
            if not self._failed:
                self._say(f"{error} Operations whose token has expired end as unknown.", "warning")
            self._failed = True
            return None
