"""The least custom role for some needs, in each form, and how an existing role differs from it."""

import json
import re
import uuid
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from armproxy.api import pointer, value_at
from armproxy.errors import SettingsError
from armproxy.protocol.text import one_line
from armproxy.role.needs import Needs
from armproxy.stacks import hcl_string

_MAX_ROLE_BYTES = 16 * 2**20
_DESCRIPTION = "The actions that armproxy saw these runs use."
_GROUP_WRITE = "microsoft.resources/subscriptions/resourcegroups/write"
_GRANTS = "it can grant access"
_RUNS_CODE = "it runs code as the resource's identity"
_ESCALATIONS = {
    "microsoft.authorization/((role|deny)assignments|roledefinitions)/(write|delete)": _GRANTS,
    "microsoft.authorization/(elevateaccess/action|role.*schedulerequests/write)": _GRANTS,
    "microsoft.authorization/rolemanagementpolicies/write": _GRANTS,
    "microsoft.keyvault/vaults(/accesspolicies)?/write": "it can grant access to secrets",
    ".*/federatedidentitycredentials/write": "it lets an outsider sign in as the identity",
    ".*/userassignedidentities/assign/action": "it lends an identity's rights to a resource",
    ".*/(runcommand/action|runcommands/write|virtualmachine[a-z]*/extensions/write)": _RUNS_CODE,
    ".*/(list[a-z]*(keys?|secrets|credentials?|sas|connectionstrings)|sharedkeys|readonlykeys"
    "|config/list|regenerate[a-z]*)/action": "it reveals keys or secrets",
}


@dataclass(frozen=True)
class Role:
    name: str
    actions: list[str]
    scopes: list[str]
    at_tenant: list[str]
    """Used only at the tenant's root, where no custom role can be assigned."""

    @classmethod
    def of(cls, name: str, needs: Needs, left_out: Collection[str] = ()) -> "Role":
        """`left_out` holds actions in lower case."""
        actions: list[str] = []
        at_tenant: list[str] = []
        scopes: dict[str, str] = {}
        for key in sorted(needs.scopes.keys() - set(left_out)):
            places = [scope for scope in needs.scopes[key].values() if scope != "/"]
            (actions if places else at_tenant).append(needs.spellings[key])
            for place in places:
                # A role cannot be assigned at a group that does not exist yet.
                place = place.partition("/resourceGroups/")[0] if key == _GROUP_WRITE else place
                scopes.setdefault(place.lower(), place)
        widest = (
            scope
            for key, scope in scopes.items()
            if "/resourcegroups/" not in key or key.partition("/resourcegroups/")[0] not in scopes
        )
        return cls(name, actions, sorted(widest), at_tenant)

    def warnings(self) -> Iterator[str]:
        yield from (
            f"{one} can escalate: {why}." for one in self.actions if (why := escalation(one))
        )
        if self.at_tenant:
            yield f"Not covered: the tenant's root, for {', '.join(self.at_tenant)}."
        if sum(scope.startswith("/providers/") for scope in self.scopes) > 1:
            yield "A role can name one management group. Replace these with one above them all."


def escalation(action: str) -> str | None:
    return next(
        (why for form, why in _ESCALATIONS.items() if re.fullmatch(form, action.lower())), None
    )


def as_json(role: Role) -> str:
    """For `az role definition create`."""
    document = {"Name": role.name, "IsCustom": True, "Description": _DESCRIPTION}
    document |= {"Actions": role.actions, "NotActions": [], "AssignableScopes": role.scopes}
    return json.dumps(document, indent=2) + "\n"


def as_terraform(role: Role) -> str:
    actions = (f"      {hcl_string(one)},{_mark(one, '#')}\n" for one in role.actions)
    scopes = (f"    {hcl_string(scope)},\n" for scope in role.scopes)
    return (
        'resource "azurerm_role_definition" "least" {\n'
        f"  name        = {hcl_string(role.name)}\n"
        f"  description = {hcl_string(_DESCRIPTION)}\n"
        f"  scope       = {hcl_string(role.scopes[0])}\n\n"
        f"  permissions {{\n    actions = [\n{''.join(actions)}    ]\n  }}\n\n"
        f"  assignable_scopes = [\n{''.join(scopes)}  ]\n}}\n"
    )


def as_bicep(role: Role) -> str:
    first = role.scopes[0]
    target = "resourceGroup" if "/resourceGroups/" in first else "subscription"
    target = "managementGroup" if first.startswith("/providers/") else target
    actions = (f"          {_bicep_string(one)}{_mark(one, '//')}\n" for one in role.actions)
    scopes = (f"      {_bicep_string(scope)}\n" for scope in role.scopes)
    return (
        f"targetScope = '{target}'\n\n"
        "resource least 'Microsoft.Authorization/roleDefinitions@2022-04-01' = {\n"
        f"  name: '{uuid.uuid5(uuid.NAMESPACE_URL, ascii((first, role.name)))}'\n"
        f"  properties: {{\n    roleName: {_bicep_string(role.name)}\n"
        f"    description: {_bicep_string(_DESCRIPTION)}\n    type: 'CustomRole'\n"
        f"    permissions: [\n      {{\n        actions: [\n"
        f"{''.join(actions)}        ]\n      }}\n    ]\n"
        f"    assignableScopes: [\n{''.join(scopes)}    ]\n  }}\n}}\n"
    )


def _mark(action: str, comment: str) -> str:
    return f" {comment} Can escalate: {why}." if (why := escalation(action)) else ""


def _bicep_string(text: str) -> str:
    escaped = re.sub(r"(['\\$])", r"\\\1", text)
    return "'" + "".join(c if c.isprintable() else f"\\u{{{ord(c):x}}}" for c in escaped) + "'"


@dataclass(frozen=True)
class Permission:
    actions: list[str]
    not_actions: list[str]

    def allows(self, action: str) -> bool:
        return _any_fits(self.actions, action) and not _any_fits(self.not_actions, action)


def _any_fits(patterns: list[str], action: str) -> bool:
    return any(fnmatchcase(action.lower(), p.strip().lower().replace("[", "[[]")) for p in patterns)


def permissions_in(document: Any) -> list[Permission]:
    """From az's input or output, or ARM's own form. Raises ValueError."""
    roles = value_at(document, "/value", document) if isinstance(document, Mapping) else document
    found = []
    for role in roles if isinstance(roles, list) else [roles]:
        blocks = value_at(role, "/properties/permissions") or value_at(role, "/permissions")
        for block in blocks if isinstance(blocks, list) else [role]:
            actions, not_actions = (value_at(block, pointer(k)) for k in ("actions", "notActions"))
            lists = [actions, not_actions or []]
            if not all(
                isinstance(one, list) and all(isinstance(a, str) for a in one) for one in lists
            ):
                raise ValueError("it is no role definition: it has no list of Actions")
            found.append(Permission(*lists))
    if not found:
        raise ValueError("it holds no role")
    return found


def comparison(role: Role, existing: list[Permission]) -> str:
    lacking = [one for one in role.actions if not any(p.allows(one) for p in existing)]
    spare = []
    for pattern in dict.fromkeys(one for permission in existing for one in permission.actions):
        used = sum(_any_fits([pattern], action) for action in role.actions)
        if not used:
            spare.append(pattern + _mark(pattern, " #"))
        elif "*" in pattern:
            spare.append(f"{pattern}  # A wildcard, of which the runs used {used}.")
    parts = (("Lacks", [one + _mark(one, " #") for one in lacking]), ("Excess", spare))
    return "".join(
        f"{title}:\n" + "".join(f"  {one_line(line)}\n" for line in lines or ["nothing"])
        for title, lines in parts
    )


def permissions_of(file: Path) -> list[Permission]:
    try:
        with file.open("rb") as stream:
            data = stream.read(_MAX_ROLE_BYTES + 1)
        if len(data) > _MAX_ROLE_BYTES:
            raise ValueError("it is larger than 16 MiB")
        return permissions_in(json.loads(data))
    except OSError as error:
        raise SettingsError(f"{file}: {error.strerror}.") from None
    except (json.JSONDecodeError, UnicodeError, RecursionError):
        raise SettingsError(f"{file}: it is not valid JSON.") from None
    except ValueError as error:
        raise SettingsError(f"{file}: {error}.") from None
