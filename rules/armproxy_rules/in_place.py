"""The read from which a rule may say that what was asked for is in place."""

from armproxy import Context, Request, Response, effects
from armproxy_rules.tables import read_if_there


def has_succeeded(stored: Response) -> bool:
    """To ARM, a resource with no provisioningState has."""
    state = stored.text("/properties/provisioningState").lower()
    return state in ("succeeded", "") and effects.is_at_rest(stored.json)


async def read_target(put: Request, context: Context) -> tuple[Response | None, bool]:
    """Its target if that exists, and whether it has succeeded and no write overtook the read."""
    if not (put.resource and put.resource.name):
        return None, False
    was_unsettled = context.is_unsettled(put.resource)
    stored = await read_if_there(put.target, context)
    if not (stored and stored.json):
        return None, False
    is_settled = not (was_unsettled or context.is_unsettled(put.resource))
    return stored, is_settled and has_succeeded(stored)
