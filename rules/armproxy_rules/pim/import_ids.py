"""The ID with which azurerm imports a grant, and its spelling in each language that takes it."""

import re
import shlex
from urllib.parse import quote

from armproxy import Run
from armproxy.stacks import hcl_string, import_command
from armproxy_rules.pim.access import Access, role_id_at


def import_id(access: Access) -> str:
    text = f"{access.scope}|{role_id_at(access.scope, access.role)}|{access.principal}"
    return text if text.isprintable() else quote(text, safe="/|")


def _terraform_type(access: Access) -> str:
    return f"azurerm_pim_{access.kind}_role_assignment"


def is_in_state(access: Access, run: Run) -> bool:
    """The state has the role's ID as its user spelled it, so only the GUID at its end counts."""
    start, end = f"{access.scope}|".lower(), f"/{access.role}|{access.principal}".lower()
    held = (found.lower() for kind, found in run.in_state or () if kind == _terraform_type(access))
    return any(found.startswith(start) and found.endswith(end) for found in held)


def import_instructions(access: Access, label: str) -> str:
    address = f"{_terraform_type(access)}.{label}"
    identifier = import_id(access)
    # PowerShell takes typographic single quotes for plain ones.
    in_powershell = re.sub("(['\u2018-\u201b])", r"\1\1", identifier)
    return (
        f"import {{\n  to = {address}\n  id = {hcl_string(identifier)}\n}}\n"
        f"# POSIX shell: terraform import {address} {shlex.quote(identifier)}\n"
        f"# PowerShell:  terraform import {address} '{in_powershell}'"
    )


def pulumi_import(access: Access, label: str) -> str:
    token = f"azure:pim/{access.kind}RoleAssignment:{access.kind.capitalize()}RoleAssignment"
    return import_command(token, label, import_id(access))
