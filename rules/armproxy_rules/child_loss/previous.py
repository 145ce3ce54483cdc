"""What the last deployment of the same name declared. It stands in for a state."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from armproxy import Context, LookupFailedError, Request, ResourceId, Response
from armproxy_rules.child_loss.bodies import declared_in
from armproxy_rules.child_loss.declared import Path, intent_by, path_of
from armproxy_rules.child_loss.senders import Intent
from armproxy_rules.templates.insertions import marks_of
from armproxy_rules.templates.modules import DEPLOYMENTS
from armproxy_rules.templates.placement import Placed, placed_in


@dataclass(frozen=True)
class Previous:
    """With no arguments, one of which nothing is known."""

    placed: Sequence[Placed] = ()
    is_whole: bool = False
    """Whether it succeeded. One that failed may have dropped a key and never applied that."""

    def deployed(self, key: str) -> bool:
        return any(one.id and one.id.key == key for one in self.placed)

    def intent(self, resource: ResourceId, path: Path) -> Intent:
        same = [one for one in self.placed if one.id and one.id.key == resource.key]
        found = {intent_by(declared_in(one), path_of(path)) for one in same}
        if Intent.REMOVAL in found:
            return Intent.REMOVAL
        marks = (path_of(at.split("/")[1:]) for one in same for at in marks_of(one.source))
        was_kept = any(mark == path_of(path)[: len(mark)] for mark in marks)
        may_hide = (resource.type.lower(), DEPLOYMENTS)
        is_hidden = not same and any(
            one.type.lower() == DEPLOYMENTS or (one.id is None and one.type.lower() in may_hide)
            for one in self.placed
        )
        is_known = self.is_whole and not is_hidden and Intent.UNKNOWN not in found
        return Intent.ACCIDENT if is_known or was_kept else Intent.UNKNOWN


async def previous_of(put: Request, stored: Response | None, context: Context) -> Previous:
    """`stored` is the read of the deployment itself. Raises LookupFailedError."""
    if stored is None or put.resource is None:
        return Previous()
    url = f"{put.resource.path}/exportTemplate?api-version={put.api_version}"
    export = await context.post(url, patient=True)
    if export.status >= 500 or export.status == 429:
        raise LookupFailedError(f"Azure answered exportTemplate with {export.status}.", export)
    if export.status != 200 or export.get("/template") is None:
        return Previous()
    as_deployed = put.with_json(stored.json)
    placed = await asyncio.to_thread(placed_in, export.get("/template"), as_deployed)
    return Previous(placed, stored.text("/properties/provisioningState").lower() == "succeeded")
