"""What `busy-parent` believes about parallel writes, for the families that cost nothing."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from armproxy import LookupFailedError, Request, Response, is_throttling
from armproxy_rules.busy_parent.families import FAMILIES
from armproxy_rules.verify.assumption import Assumption, Seen, Tenant, conclusive, create, succeeded

_QUERY = "?api-version=2024-05-01"
_AT_ONCE = 6
_FAMILIES = {family.name: family for family in FAMILIES}


@dataclass(frozen=True)
class _Parent:
    family: str
    what: str
    properties: dict[str, Any]
    children: str
    child: Callable[[int], dict[str, Any]]


def _deny(number: int) -> dict[str, Any]:
    anything = ("sourceAddressPrefix", "sourcePortRange", "destinationAddressPrefix", "protocol")
    rule = {"priority": 1000 + number, "direction": "Inbound", "access": "Deny"}
    return dict.fromkeys((*anything, "destinationPortRange"), "*") | rule


_PARENTS = (
    _Parent(
        "virtual-network",
        f"A virtual network with {_AT_ONCE} subnets, connected to nothing",
        {"addressSpace": {"addressPrefixes": ["10.0.0.0/16"]}},
        "subnets",
        lambda number: {"addressPrefix": f"10.0.{number}.0/24"},
    ),
    _Parent(
        "network-security-group",
        f"A network security group with {_AT_ONCE} deny rules, attached to nothing",
        {},
        "securityRules",
        _deny,
    ),
    _Parent(
        "route-table",
        f"A route table with {_AT_ONCE} routes, attached to nothing",
        {},
        "routes",
        lambda number: {"addressPrefix": f"10.1.{number}.0/24", "nextHopType": "None"},
    ),
)


async def _collide(parent: _Parent, tenant: Tenant) -> list[tuple[Request, Response]]:
    """The writes that Azure refused at once. Those that it accepted have ended."""
    path = f"{tenant.group}/providers/{_FAMILIES[parent.family].parent}/verify"
    body = {"location": tenant.location, "properties": parent.properties}
    await create(tenant, tenant.request("PUT", path + _QUERY, body), "the parent")
    writes = [
        tenant.request(
            "PUT", f"{path}/{parent.children}/child{n}{_QUERY}", {"properties": parent.child(n)}
        )
        for n in range(_AT_ONCE)
    ]
    # A failure waits for the other calls, so that none is still on its way during the clean-up.
    replies = await asyncio.gather(*map(tenant.send, writes), return_exceptions=True)
    refused = []
    for write, reply in zip(writes, replies, strict=True):
        if isinstance(reply, BaseException):
            raise reply
        if reply.ok:
            await tenant.settle(write, reply)
        else:
            refused.append((write, reply))
    return refused


async def _busy(parent: _Parent, tenant: Tenant) -> Seen:
    family, failed = _FAMILIES[parent.family], await _collide(parent, tenant)
    refused = [pair for pair in failed if family.shows_in(pair[1]) or not is_throttling(pair[1])]
    if not refused:
        why = f"Azure refused none of {_AT_ONCE} parallel writes as busy."
        raise LookupFailedError(why, failed[0][1] if failed else None)
    for write, refusal in refused:
        is_known, said = family.shows_in(refusal), tenant.describe(refusal)
        if not is_known:
            conclusive(refusal)
        stored = conclusive(await tenant.get(write.target))
        if stored.ok:
            return False, f"A write took effect although it got {said}."
        again = await tenant.complete(write)
        if family.shows_in(again):
            return False, f"After every operation had ended, a write got {tenant.describe(again)}."
        if not succeeded(conclusive(again)):
            raise LookupFailedError("The write fails on an idle parent too.", again)
        if not is_known:
            return False, f"The rule's table lacks the refusal {said}."
    seen = "; ".join(sorted({tenant.describe(refusal) for _, refusal in refused}))
    return True, f"{len(refused)} of {_AT_ONCE} writes got {seen}, and passed when resent."


_OTHERS = sorted(_FAMILIES.keys() - {parent.family for parent in _PARENTS})
ASSUMPTIONS = (
    *(
        Assumption(
            f"busy-{parent.family}",
            f"Of parallel {parent.children}, a refused one has a listed code, has no effect, "
            "and passes once the others end.",
            partial(_busy, parent),
            (parent.what,),
        )
        for parent in _PARENTS
    ),
    Assumption(
        "busy-others",
        f"The same holds for {', '.join(_OTHERS)}.",
        "There is no check for these. Most cost money, grant access or lie outside a group.",
    ),
)
