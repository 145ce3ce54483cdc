"""Every way in which a call to Graph is known to delete an object, or a part of one."""

import re
from collections.abc import AsyncGenerator, Sequence
from urllib.parse import quote

from armproxy import Context, Request, effects, text_at
from armproxy_rules.guards.lookups import stored_at
from armproxy_rules.guards.patterns import Loss, Pattern, graph_steps
from armproxy_rules.tables import GUID

_DESTRUCTIVE = re.compile(r"(?:microsoft\.graph\.)?(?:remove|delete|permanentdelete)")
# Shortening one of these lists is an update.
_LABELS = ("tags", "notificationemailaddresses")
_ANY_OBJECT = "directoryobjects"
_DELETED = ["directory", "deleteditems"]
_WITH_ALIASES = ("applications", "serviceprincipals", "users", "groups", "devices", _ANY_OBJECT)
_ALTERNATE_KEYS = ("appId", "uniqueName", "deviceId")
# A DELETE below one of these with no `$ref` deletes the object itself, and not the link to it.
_LINKS = ("members", "owners", "memberof", "registeredowners", "registeredusers")


async def graph_losses(
    call: Request, context: Context, patterns: Sequence[Pattern]
) -> AsyncGenerator[Loss, None]:
    """Raises LookupFailedError."""
    if call.graph is None:
        yield Loss([], "do what cannot be told to")
        return
    own = [step for step in graph_steps(call.graph) if not step.startswith("microsoft.graph.")]
    action = call.key.rpartition("/")[2]

    async def named(steps: list[str], how: str) -> AsyncGenerator[Loss, None]:
        yield Loss(steps, how)
        for name in await _other_names(call, steps, context, patterns):
            yield Loss([*name, *steps[2:]], how)

    found: list[tuple[list[str], str]] = []
    if call.method == "DELETE" and "$ref" in own:
        # Ending a membership is an update, unless a pattern names the members themselves.
        if any(len(one.globs) > 2 and one.covers(own) for one in patterns):
            found = [(own, "remove a link of")]
    elif call.method == "DELETE":
        found = [(own, "delete")]
        if own[:2] == _DELETED or (len(own) > 3 and own[-2] in _LINKS):
            found.append(([_ANY_OBJECT, own[-1]], "delete"))
    elif call.method == "POST" and action.endswith("schedulerequests"):
        is_removal = call.text("/action").strip().lower() == "adminremove"
        if is_removal or not call.json or call.repeated_keys:
            ids = (call.text(key).lower() for key in ("/principalId", "/groupId"))
            kinds = (own[-1], own[-1].removesuffix("requests") + "s")
            grants = [[*own[:-1], kind] for kind in kinds] + [[_ANY_OBJECT, i] for i in ids if i]
            found = [(steps, "revoke PIM access of") for steps in grants]
    elif call.method == "POST" and _DESTRUCTIVE.match(action):
        found = [(own, "remove a part of")]
        found += [([_ANY_OBJECT, own[2]], "delete")] if own[:2] == _DELETED and own[2:] else []
    elif effects.can_remove(call):
        names = [loss.steps async for loss in named(own, "")]
        if any(
            one.covers(steps) or one.could_be_below(steps) for one in patterns for steps in names
        ):
            removals = effects.removed_entries(call, await stored_at(call.path, context) or {})
            for shortened in dict.fromkeys(one.path[:-1] for one in removals):
                for steps in names if shortened[-1].lower() not in _LABELS else ():
                    place = [*steps, *map(str.lower, shortened)]
                    yield Loss(place, f"remove entries of {'/'.join(shortened)} from")
    for steps, how in found:
        async for loss in named(steps, how):
            yield loss


async def _other_names(
    call: Request, steps: list[str], context: Context, patterns: Sequence[Pattern]
) -> list[tuple[str, str]]:
    """The object's other addresses, and its service principal's if that would go with it."""
    if steps == ["me"]:
        return await _names_at("/v1.0/me", "users", context)
    if len(steps) < 2 or steps[0] not in _WITH_ALIASES:
        return []
    collection, key = steps[:2]
    takes_principal = (
        (call.method, len(steps)) == ("DELETE", 2)
        and collection in ("applications", _ANY_OBJECT)
        and any(one.collection in ("serviceprincipals", _ANY_OBJECT) for one in patterns)
    )
    # People take an application's client ID for its object ID, so either protects it.
    has_client_id = collection not in ("users", "groups", "devices") and any(
        one.collection in ("applications", "serviceprincipals", _ANY_OBJECT) for one in patterns
    )
    if GUID.fullmatch(key) and all(one.globs[0] == "*" for one in patterns) and not has_client_id:
        return []
    key_name, is_alternate, value = (quote(part, safe="@=") for part in key.partition("="))
    address = f"({key_name}='{value}')" if is_alternate else f"/{key_name}"
    names = await _names_at(f"/v1.0/{collection}{address}", collection, context)
    if not names and collection == _ANY_OBJECT:
        names = await _names_at(f"/v1.0/directory/deletedItems{address}", collection, context)
    app_id = next((n[6:] for kind, n in names if kind == "applications" and n[:6] == "appid="), "")
    if GUID.fullmatch(app_id) and takes_principal:
        url = f"/v1.0/servicePrincipals(appId='{app_id}')"
        names += await _names_at(url, "serviceprincipals", context)
    return names


async def _names_at(url: str, collection: str, context: Context) -> list[tuple[str, str]]:
    stored = await stored_at(url, context)
    if kind := text_at(stored, "/@odata.type").rpartition(".")[2]:
        collection = f"{kind.lower()}s"
    keys = [
        text_at(stored, "/id"),
        text_at(stored, "/userPrincipalName"),
        text_at(stored, "/appId"),
    ]
    keys += (f"{key}={value}" for key in _ALTERNATE_KEYS if (value := text_at(stored, f"/{key}")))
    return [(collection, key.lower()) for key in keys if key]
