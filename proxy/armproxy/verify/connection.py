"""Sends calls with the user's own token, which is renewed since a run can outlast it."""

import asyncio
from collections.abc import Awaitable, Callable

from armproxy.api import Request, Response
from armproxy.interfaces import Clock, Say, Send, SendError, UnreachableError
from armproxy.operations.credential import CredentialError
from armproxy.protocol.callers import caller_of

_TOKEN_TIME = 60
_TOKEN_MARGIN = 240


class Connection:
    def __init__(
        self, host: str, send: Send, token: Callable[[], Awaitable[str]], clock: Clock, say: Say
    ) -> None:
        self.host, self.clock, self.say = host, clock, say
        self.authorization = ""
        self._send, self._token = send, token

    async def log_in(self) -> None:
        """Raises CredentialError."""
        try:
            self.authorization = f"Bearer {await asyncio.wait_for(self._token(), _TOKEN_TIME)}"
        except TimeoutError:
            raise CredentialError(f"The credential gave no token in {_TOKEN_TIME} s.") from None

    async def send(
        self,
        request: Request,
        hold: Callable[[int], bool] | None = None,
        abandoned: Callable[[], bool] | None = None,
    ) -> Response:
        expires = caller_of(self.authorization).expires
        if expires and expires - _TOKEN_MARGIN < self.clock.now():
            try:
                await self.log_in()
            except CredentialError as error:
                raise UnreachableError(str(error)) from None
        try:
            signed = request.with_header("Authorization", self.authorization)
            return await self._send(signed, hold, abandoned)
        except SendError as error:
            # The cause can name the company's upstream proxy, so it stays out of the result.
            self.say(str(error), "warning")
            raise type(error)("Azure did not answer.") from None
