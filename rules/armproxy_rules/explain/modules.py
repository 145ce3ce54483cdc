"""Follows a failed deployment down through its modules to the resources that failed."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress

from armproxy import (
    AzureError,
    Context,
    LookupFailedError,
    Note,
    ResourceId,
    ResourceIdError,
    text_at,
)

DEPLOYMENTS = "microsoft.resources/deployments"
_API_VERSION = "2022-09-01"
_LOOKUP_SECONDS = 10
_MAX_LOOKUPS = 20
_MAX_SHOWN = 3

Chain = tuple[ResourceId, ...]


async def note_on(deployment: ResourceId, error: AzureError, context: Context) -> Note | None:
    chains = list(_in_error(error, (deployment,)))
    # An error names a resource only if that failed after Azure had accepted it.
    with suppress(LookupFailedError, TimeoutError):
        async with asyncio.timeout(_LOOKUP_SECONDS):
            chains = await _in_operations(chains, context)
    shown = [" > ".join(map(_label, chain)) for chain in chains if len(chain) > 1]
    if not shown:
        return None
    more = f", and in {len(shown) - _MAX_SHOWN} more" if len(shown) > _MAX_SHOWN else ""
    return Note(f"It failed in {', and in '.join(shown[:_MAX_SHOWN])}{more}")


def _in_error(error: AzureError, above: Chain) -> Iterator[Chain]:
    target = _resource(error.target)
    is_new = target and _is_module(above[-1]) and all(target.key != one.key for one in above)
    chain = (*above, target) if target and is_new else above
    below = {_keys(one): one for detail in error.details for one in _in_error(detail, chain)}
    yield from below.values() or [chain]


async def _in_operations(chains: list[Chain], context: Context) -> list[Chain]:
    found: dict[tuple[str, ...], Chain] = {}
    waiting, lookups = chains[::-1], 0
    while waiting:
        chain, failed = waiting.pop(), []
        if _is_module(chain[-1]) and lookups < _MAX_LOOKUPS:
            lookups += 1
            steps = await context.get_all(f"{chain[-1].path}/operations?api-version={_API_VERSION}")
            failed = [
                (*chain, target)
                for step in steps
                if text_at(step, "/properties/provisioningState").lower() == "failed"
                if (target := _resource(text_at(step, "/properties/targetResource/id")))
            ]
        waiting += failed[::-1]
        found |= {} if failed else {_keys(chain): chain}
    return list(found.values())


def _resource(text: str) -> ResourceId | None:
    with suppress(ResourceIdError):
        resource = ResourceId.parse(text)
        return resource if text.startswith("/") and resource.name else None
    return None


def _keys(chain: Chain) -> tuple[str, ...]:
    return tuple(one.key for one in chain)


def _is_module(resource: ResourceId) -> bool:
    return resource.type.lower() == DEPLOYMENTS


def _label(resource: ResourceId) -> str:
    return resource.name or "" if _is_module(resource) else str(resource)
