"""The RBAC actions that a deployment used, from the operations that Azure lists for it."""

from collections.abc import AsyncIterator, Awaitable, Callable

from armproxy.api import LookupFailedError, ResourceId, ResourceIdError, Response, text_at
from armproxy.protocol.actions import Need, need_of, scope_of
from armproxy.protocol.templates import DEPLOYMENTS, Contents

_MAX_PAGES = 200
_METHODS = {"create": "PUT", "read": "GET", "delete": "DELETE", "action": "POST"}


async def needs_in_steps(
    root: ResourceId, contents: Contents, get: Callable[[str], Awaitable[Response]]
) -> AsyncIterator[Need]:
    """Raises LookupFailedError unless all were read. A module has a list of its own."""
    waiting, seen = [_steps_url(root)], {root.key}
    for _ in range(_MAX_PAGES):
        page = await get(waiting.pop())
        if not (page.ok and isinstance(steps := page.get("/value"), list)):
            break
        waiting += filter(None, [page.text("/nextLink")])
        for method, target in filter(None, map(_target_of, steps)):
            linked = contents.conditional.get(target.type.lower(), ()) if method == "PUT" else ()
            for need in (need_of(method, target), *linked):
                if need:
                    yield need._replace(scope=scope_of(target))
            if method == "PUT" and target.type.lower() == DEPLOYMENTS and target.key not in seen:
                seen.add(target.key)
                waiting.append(_steps_url(target))
        if not waiting:
            return
    raise LookupFailedError("A deployment's operations could not be read.")


def _steps_url(deployment: ResourceId) -> str:
    return f"{deployment.path}/operations?api-version=2022-09-01"


def _target_of(step: object) -> tuple[str, ResourceId] | None:
    method = _METHODS.get(text_at(step, "/properties/provisioningOperation").lower())
    path = text_at(step, "/properties/targetResource/id")
    action = text_at(step, "/properties/targetResource/actionName")
    try:
        target = ResourceId.parse(path)._replace(action=action or None)
    except ResourceIdError:
        return None
    return (method, target) if method and target.name and (action or method != "POST") else None
