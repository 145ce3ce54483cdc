"""The commands that put a CA in the system's store, and take it out again.

A person gets the user's own store. A CI runner gets the machine's, because a change to the user's
opens a dialog that nobody is there to answer.
"""

import os
import re
import shlex
from pathlib import PurePath

from cryptography import x509
from cryptography.hazmat.primitives import hashes

from armproxy.cli.shells import powershell_string

RUNNER_VARIABLES = ("CI", "GITHUB_ACTIONS", "TF_BUILD", "JENKINS_URL")


def trust_commands(platform: str, ca_file: PurePath, certificate: x509.Certificate) -> str:
    """Empty on Linux, where the trust variables are enough."""
    thumbprint = certificate.fingerprint(hashes.SHA1()).hex().upper()
    if platform == "darwin":
        add, remove = _on_macos(str(ca_file), thumbprint)
    elif platform == "win32":
        add, remove = _on_windows(str(ca_file), thumbprint)
    else:
        return ""
    return f"To trust it:   {add}\nTo untrust it: {remove}"


def _is_runner() -> bool:
    return any(
        os.environ.get(name, "").lower() not in ("", "0", "false") for name in RUNNER_VARIABLES
    )


def _on_macos(file: str, thumbprint: str) -> tuple[str, str]:
    tool, domain, keychain, caveat = "security", "", "~/Library/Keychains/login.keychain-db", ""
    if _is_runner():
        tool, domain, keychain = "sudo security", " -d", "/Library/Keychains/System.keychain"
        caveat = "  # This can hang a runner. Skip it on one that is discarded."
    return (
        f"{tool} add-trusted-cert{domain} -r trustRoot -p ssl -k {keychain} {shlex.quote(file)}",
        f"{tool} delete-certificate -t -Z {thumbprint} {keychain}{caveat}",
    )


def _on_windows(file: str, thumbprint: str) -> tuple[str, str]:
    # Double quotes serve both cmd and PowerShell, unless one of them would expand the path.
    quoted = powershell_string(file) if re.search("[$`%\u201c-\u201e]", file) else f'"{file}"'
    tool = "certutil" if _is_runner() else "certutil -user"
    return f"{tool} -addstore Root {quoted}", f"{tool} -delstore Root {thumbprint}"
