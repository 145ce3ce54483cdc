"""Graph's 403 does not name the permission. These are the least that its reference gives."""

import re

from armproxy import Request, effects

_APPLICATIONS = "Application.ReadWrite.OwnedBy if it owns the object, or Application.ReadWrite.All"
# The first that matches a path, without its version, decides: what a read and a write need.
_PERMISSIONS = (
    (
        r".*/(?:approleassignments|approleassignedto)\b",
        "Application.Read.All",
        "AppRoleAssignment.ReadWrite.All and Application.Read.All",
    ),
    (r"oauth2permissiongrants", "Directory.Read.All", "DelegatedPermissionGrant.ReadWrite.All"),
    (r"applications|serviceprincipals|applicationtemplates", "Application.Read.All", _APPLICATIONS),
    (r"groups[/(][^/]+/members", "GroupMember.Read.All", "GroupMember.ReadWrite.All"),
    (r"groups/?$", "Group.Read.All", "Group.Create or Group.ReadWrite.All"),
    (r"groups", "Group.Read.All", "Group.ReadWrite.All"),
    (r"users", "User.Read.All", "User.ReadWrite.All"),
    (r"invitations", "User.Read.All", "User.Invite.All"),
    (
        r"(?:directory/)?administrativeunits",
        "AdministrativeUnit.Read.All",
        "AdministrativeUnit.ReadWrite.All",
    ),
    (
        r"directoryroles|rolemanagement/directory",
        "RoleManagement.Read.Directory",
        "RoleManagement.ReadWrite.Directory",
    ),
    (
        r"identity/conditionalaccess",
        "Policy.Read.All",
        "Policy.Read.All and Policy.ReadWrite.ConditionalAccess",
    ),
    (r"domains", "Domain.Read.All", "Domain.ReadWrite.All"),
    (r"directoryobjects", "Directory.Read.All", "Directory.ReadWrite.All"),
)


def advice_on(call: Request) -> str | None:
    path = call.key.split("/", 2)[-1]
    for pattern, reading, writing in _PERMISSIONS:
        if re.match(pattern, path):
            needed = reading if effects.only_reads(call) else writing
            return (
                f"An application needs this Microsoft Graph permission for the call: {needed}. An "
                "administrator must consent to it, and only a new token has it. A user needs a "
                "directory role that allows the same."
            )
    return None
