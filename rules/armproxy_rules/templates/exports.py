"""Takes the proxy's edits out of an exported template, so that no client sees them as a change."""

import asyncio

from armproxy import Answer, Match, Request, Response, effects
from armproxy_rules.templates import insertions, skips
from armproxy_rules.templates.modules import DEPLOYMENTS, STACKS

EXPORTS = Match(methods={"POST"}, types={DEPLOYMENTS, STACKS}, statuses={200}, request_body=False)


def is_export(request: Request) -> bool:
    return effects.action_of(request) == "exporttemplate"


async def without_edits(response: Response) -> Answer | None:
    """It undoes every rule's edits, since the first rule that answers is the only one."""
    if not any(mark.encode() in response.content for mark in (skips.MARK, insertions.MARK)):
        return None
    return await asyncio.to_thread(_restored, response)


def _restored(response: Response) -> Answer | None:
    template = response.get("/template")
    restored = insertions.without_insertions(skips.without_skips(template))
    if restored == template:
        return None
    reason = "The proxy's own edits were taken out of the exported template."
    return Answer(response.with_value("/template", restored), reason)
