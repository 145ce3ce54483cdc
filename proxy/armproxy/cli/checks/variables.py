"""The proxy variables of the user's shell. Their values can hold passwords, and are not shown."""

from collections.abc import Iterator, Mapping

from armproxy.cli.checks import Result
from armproxy.cli.client_environment import inherited_no_proxy, would_bypass
from armproxy.protocol.clouds import Hosts


def check_proxy_variables(environment: Mapping[str, str], has_proxy: bool) -> Iterator[Result]:
    for name in ("HTTPS_PROXY", "NO_PROXY"):
        upper, lower = environment.get(name), environment.get(name.lower())
        if upper and lower and upper != lower:
            text = f"{name} and {name.lower()} differ, and tools disagree on which counts."
            subject = "NO_PROXY" if name == "NO_PROXY" else "upstream proxy"
            yield Result("warning", subject, text, f"Give both one value. armproxy reads {name}.")
    others = [name for name in environment if name.upper() in ("HTTP_PROXY", "ALL_PROXY")]
    if not has_proxy and any(environment[name] for name in others):
        text = f"{others[0]} is set, but armproxy reads only HTTPS_PROXY."
        fix = "If Azure lies behind that proxy, set HTTPS_PROXY or --upstream-proxy."
        yield Result("warning", "upstream proxy", text, fix)


def check_no_proxy(environment: Mapping[str, str], hosts: Hosts) -> Result:
    covering = [entry for entry in inherited_no_proxy(environment) if would_bypass(entry, hosts)]
    if not covering:
        return Result("ok", "NO_PROXY", "No entry covers ARM or Graph.")
    text = f"{', '.join(covering)} can send calls to ARM or Graph around a proxy."
    fix = (
        "`run` and `env` drop such entries for your tools. If you set HTTPS_PROXY yourself, drop "
        "them too. armproxy itself obeys them for its upstream connections."
    )
    return Result("warning", "NO_PROXY", text, fix)
