"""An assumption, and what the command lends to its check."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from armproxy import Context, LookupFailedError, Request, Response, Rule, is_throttling

Result = TypeVar("Result")
Seen = tuple[bool, str]
"""Whether the assumption holds, and what was seen, with no ID, name or message from Azure."""

_OBSTACLES = {
    "authorizationfailed|authentication|insufficientpermissions": "The caller lacks a permission",
    "licen[sc]e|premium": "The tenant lacks a licence",
    "disallowed|policyvalidation|policyviolation": "A policy forbids it",
    "missingsubscriptionregistration": "The resource provider is not registered",
    "resourcegroupnotfound|scopelocked": "The scratch group was missing or locked",
    "quota|throttl|toomanyrequests": "A limit was reached",
    "internalservererror|serviceunavailable|gatewaytimeout": "Azure had a fault",
}


class Tenant(Protocol):
    """As in `armproxy.verify.tenant`. Calls raise LookupFailedError when they get no answer."""

    group: str
    location: str

    def request(self, method: str, target: str, body: Any = None) -> Request: ...
    def context(self, rule: Rule, request: Request) -> Context: ...
    def describe(self, reply: Response) -> str: ...
    async def sleep(self, seconds: float) -> None: ...
    async def once(self, make: Callable[["Tenant"], Awaitable[Result]]) -> Result: ...
    async def get(self, target: str, *, expected: bool = False) -> Response: ...
    async def send(self, request: Request) -> Response: ...
    async def settle(self, request: Request, reply: Response) -> Response: ...
    async def complete(self, request: Request) -> Response: ...


Check = Callable[[Tenant], Awaitable[Seen]]


@dataclass(frozen=True)
class Assumption:
    id: str
    statement: str
    check: Check | str
    """A text says why it cannot be checked."""
    creates: tuple[str, ...] = ()


def succeeded(reply: Response) -> bool:
    return reply.ok and not reply.error


def conclusive(reply: Response) -> Response:
    """Raises LookupFailedError for a reply that says nothing about any assumption."""
    codes = " ".join(reply.error.codes if reply.error else ())
    for pattern, obstacle in _OBSTACLES.items():
        if re.search(pattern, codes):
            raise LookupFailedError(f"{obstacle}.", reply)
    if reply.status in (401, 403, 408) or reply.status >= 500 or is_throttling(reply):
        raise LookupFailedError("Azure did not carry out the call.", reply)
    return reply


async def create(tenant: Tenant, request: Request, what: str) -> Response:
    """For what a check needs before it can begin."""
    reply = conclusive(await tenant.complete(request))
    if not succeeded(reply):
        raise LookupFailedError(f"Azure did not create {what}.", reply)
    return reply
