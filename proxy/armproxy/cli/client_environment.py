"""The variables that send a tool through the proxy."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from urllib.parse import quote

from armproxy.files import write_temporary
from armproxy.protocol.clouds import Hosts
from armproxy.stacks.discovery import is_tool
from armproxy.stacks.invocation import invocation_of
from armproxy.tls import trust
from armproxy.transport import addresses
from armproxy.transport.access import Job

_VARIABLE = "ARM_RESOURCE_PROVIDER_REGISTRATIONS"
_OLD_VARIABLE = "ARM_SKIP_PROVIDER_REGISTRATION"
_OLD_ARGUMENT = re.compile(
    rb'^[^#/\n]*skip_provider_registration"?\s*[=:]\s*+(?!"?false)', re.MULTILINE
)
_SOURCES = (".tf", ".tofu", ".tf.json", ".hcl")
_MAX_FOLDERS = 2000


# The last is the instance metadata service, which must be asked from this machine.
_ALWAYS_DIRECT = ("localhost", "127.0.0.1", "::1", "169.254.169.254")


def without_registration(command: Sequence[str], environment: Mapping[str, str]) -> dict[str, str]:
    """The variable to add, if any. azurerm stops when it has both this and the older switch."""
    skips_already = environment.get(_OLD_VARIABLE, "").lower() in ("1", "t", "true")
    if environment.get(_VARIABLE) or skips_already:
        return {}
    chdir = invocation_of(command[1:], environment).chdir if is_tool(command) else ""
    has_old_argument = any(map(_OLD_ARGUMENT.search, _sources(Path.cwd() / chdir)))
    return {} if has_old_argument else {_VARIABLE: "none"}


def _sources(root: Path) -> Iterator[bytes]:
    """A script can run Terraform in any folder below its own."""
    for folder, below, names in islice(os.walk(root), _MAX_FOLDERS):
        below[:] = [name for name in below if not name.startswith(".")]
        for name in names:
            if name.endswith(_SOURCES):
                with suppress(OSError):
                    yield Path(folder, name).read_bytes()


def proxy_url(host: str, port: int, password: str | None, job: Job | None = None) -> str:
    job = job or Job()
    # Some clients send no user that has no password.
    credentials = (
        f"{job.user}:{quote(password or 'none', safe='')}@" if password or any(job) else ""
    )
    return f"http://{credentials}{addresses.join_authority(host, port)}"


def would_bypass(entry: str, hosts: Hosts) -> bool:
    """Whether some runtime takes this NO_PROXY entry to cover ARM or Graph."""
    domain = addresses.entry_domain(entry)
    # Python's requests compares plain suffixes, so "ure.com" covers Azure there.
    return hosts.service_of(domain) is not None or any(n.endswith(domain) for n in hosts.names)


def inherited_no_proxy(environment: Mapping[str, str]) -> list[str]:
    both = f"{environment.get('NO_PROXY', '')},{environment.get('no_proxy', '')}"
    return list(dict.fromkeys(addresses.no_proxy_entries(both)))


def proxy_variables(
    url: str, hosts: Hosts, environment: Mapping[str, str], direct: Sequence[str] = ()
) -> dict[str, str]:
    kept = [entry for entry in inherited_no_proxy(environment) if not would_bypass(entry, hosts)]
    no_proxy = ",".join(dict.fromkeys([*kept, *_ALWAYS_DIRECT, *direct]))
    return {"HTTPS_PROXY": url, "https_proxy": url, "NO_PROXY": no_proxy, "no_proxy": no_proxy}


def endpoint_variables(host: str, port: int) -> dict[str, str]:
    """With a trailing slash, azapi would take a failed operation for a success."""
    url = f"https://{addresses.join_authority(host, port)}"
    return {"ARM_ENDPOINT": url, "ARM_RESOURCE_MANAGER_ENDPOINT": url}


def trust_variables(
    folder: Path, added: list[bytes], environment: Mapping[str, str]
) -> dict[str, str]:
    """Write a bundle for each runtime, with what it trusted before and `added`."""
    variables = {}
    for name in trust.TRUST_VARIABLES:
        bundle = trust.pem([*trust.trusted_before(name, environment), *added])
        variables[name] = write_temporary(folder / f"{name.lower()}.pem", bundle)
    return variables
