"""What became of each resource of a deployment that has failed."""

from dataclasses import dataclass
from typing import Any

from armproxy import Context, ResourceId, Response, text_at, value_at
from armproxy_rules.tables import objects_in, parsed_id
from armproxy_rules.templates.modules import DEPLOYMENTS, UntouchableError

_VERSION = "2022-09-01"
_MAX_MODULES = 100
_STATUSES = {"badrequest": 400, "400": 400, "conflict": 409, "409": 409}
_AFTER_ACCEPTANCE = "resourcedeploymentfailure"


@dataclass(frozen=True)
class Step:
    id: ResourceId
    refusal: Response | None
    """None if it succeeded."""


async def steps_of(deployment: ResourceId, context: Context) -> list[Step]:
    """Those of its modules too. Raises UntouchableError and LookupFailedError."""
    steps, modules = [], [(deployment, True)]
    for module, has_failed in modules:
        if len(modules) > _MAX_MODULES:
            raise UntouchableError("it has too many modules to check")
        listed = await context.get_all(f"{module.path}/operations?api-version={_VERSION}")
        found = [step for one in objects_in(listed) if (step := _step(one["properties"]))]
        if has_failed and not any(step.refusal for step in found):
            raise UntouchableError("it failed for another reason than a resource's refusal")
        for step in found:
            if step.id.type.lower() == DEPLOYMENTS:
                modules.append((step.id, step.refusal is not None))
            else:
                steps.append(step)
    return steps


def _step(properties: Any) -> Step | None:
    """None for one that wrote nothing and did not fail."""
    resource = parsed_id(text_at(properties, "/targetResource/id"))
    is_write = text_at(properties, "/provisioningOperation").lower() == "create"
    if text_at(properties, "/provisioningState").lower() == "succeeded":
        return Step(resource, None) if resource and is_write else None
    if not (resource and resource.name and is_write):
        raise UntouchableError("something other than a resource's write failed")
    status = _STATUSES.get(str(value_at(properties, "/statusCode")).lower(), 500)
    refusal = Response.of(status, value_at(properties, "/statusMessage"))
    is_late = refusal.error and _AFTER_ACCEPTANCE in refusal.error.codes
    return Step(resource, refusal.with_status(500) if is_late else refusal)
