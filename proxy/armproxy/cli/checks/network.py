"""The upstream proxy, the way to Azure, and the proxy's own credential."""

import asyncio
import socket
from collections.abc import AsyncIterator, Iterator, Mapping

from armproxy.api import Headers, Request, Response, Service
from armproxy.app import own_credential
from armproxy.cli.checks import Result
from armproxy.cli.client_environment import inherited_no_proxy, would_bypass
from armproxy.config import Settings
from armproxy.interfaces import SendError, UnreachableError
from armproxy.operations.credential import CredentialError, OwnCredential
from armproxy.protocol.clouds import CLOUDS, Hosts
from armproxy.transport.client import Upstream
from armproxy.transport.dialer import Dialer

_CONNECT_TIME = 10
_REPLY_TIME = 30
_TOKEN_TIME = 60
_CREDENTIAL_FIXES = {
    "environment": "Set AZURE_TENANT_ID, AZURE_CLIENT_ID, and AZURE_CLIENT_SECRET or "
    "AZURE_CLIENT_CERTIFICATE_PATH. Terraform's ARM_* variables are not read.",
    "workload-identity": "Set AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_FEDERATED_TOKEN_FILE, "
    "and give the identity a federated credential for this service account.",
    "managed-identity": "Give this machine a managed identity, name a user-assigned one in "
    "AZURE_CLIENT_ID, and keep 169.254.169.254 in NO_PROXY.",
    "azure-cli": "Put az on the PATH, and run `az login`.",
    "default": "Name the credential that you mean with --credential, and run doctor again.",
}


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


async def check_network(settings: Settings, dialer: Dialer) -> AsyncIterator[Result]:
    cloud = CLOUDS[settings.cloud]
    proxy = _upstream_proxy(dialer)
    yield proxy
    if proxy.status == "problem":
        yield Result("skipped", "ARM", "It is reached through the upstream proxy.")
        return
    upstream = Upstream(dialer)
    try:
        ways = await asyncio.gather(
            _way_to_arm(upstream, dialer, cloud.arm),
            _way_to(dialer, "Graph", cloud.graph[0]),
            _way_to(dialer, "login", cloud.login),
        )
        for way in ways:
            yield way
        credential = own_credential(settings, dialer, lambda *_, **__: None)
        if credential is None or settings.credential is None:
            yield Result("ok", "credential", "Off. Operations are polled with the caller's token.")
        elif ways[0].status == "problem":
            yield Result("skipped", "credential", "ARM cannot be reached.")
        else:
            yield await _credential(upstream, credential, settings.credential, cloud.arm)
    finally:
        upstream.close()


def _upstream_proxy(dialer: Dialer) -> Result:
    proxy = dialer.proxy
    if proxy is None:
        return Result("ok", "upstream proxy", "None is set, so armproxy connects directly.")
    try:
        socket.create_connection((proxy.host, proxy.port), _CONNECT_TIME).close()
    except (OSError, UnicodeError) as error:
        text = f"No connection to {proxy} ({type(error).__name__})."
        fix = "Correct --upstream-proxy or HTTPS_PROXY. If it names a stopped armproxy, unset it."
        return Result("problem", "upstream proxy", text, fix)
    return Result("ok", "upstream proxy", f"{proxy} accepts connections.")


async def _get(upstream: Upstream, host: str, target: str, token: str | None = None) -> Response:
    request = Request(
        "GET", target, host, Service.ARM, headers=Headers(((b"Host", host.encode()),))
    )
    if token:
        request = request.with_header("Authorization", f"Bearer {token}")
    try:
        return await asyncio.wait_for(upstream.send(request), _REPLY_TIME)
    except TimeoutError:
        raise UnreachableError(f"{host} did not answer in {_REPLY_TIME} s.") from None


async def _way_to_arm(upstream: Upstream, dialer: Dialer, host: str) -> Result:
    try:
        response = await _get(upstream, host, "/metadata/endpoints?api-version=2022-09-01")
    except SendError as error:
        return Result("problem", "ARM", str(error), _way_fix(dialer, host, error))
    if response.ok and response.get("/resourceManager"):
        return Result("ok", "ARM", f"{host} answers, {_route(dialer, host)}.")
    text = f"The answer from {host} (status {response.status}) is not ARM's list of endpoints."
    return Result("problem", "ARM", text, f"A filter may be answering. Have {host} allowed.")


async def _way_to(dialer: Dialer, subject: str, host: str) -> Result:
    """Only a warning: not every stack calls Graph, or logs in from here."""
    try:
        await dialer.connect(host, 443, _HangUp(), tls=True)
    except SendError as error:
        return Result("warning", subject, str(error), _way_fix(dialer, host, error))
    return Result("ok", subject, f"{host} has a trusted certificate, {_route(dialer, host)}.")


class _HangUp(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        transport.close()


def _route(dialer: Dialer, host: str) -> str:
    proxy = dialer.proxy_for(host, 443)
    return f"through {proxy}" if proxy else "directly"


def _way_fix(dialer: Dialer, host: str, error: SendError) -> str:
    if "--upstream-ca" in str(error):
        return "Get your company's root CA as a PEM file, and set ARMPROXY_UPSTREAM_CA to its path."
    if dialer.proxy_for(host, 443):
        return f"Check the proxy's URL, user and password, and that it allows {host}:443."
    if dialer.proxy:
        return f"NO_PROXY sends {host} around the upstream proxy. Remove that entry."
    return f"Allow {host}:443 in DNS and the firewall, or name your proxy with --upstream-proxy."


async def _credential(upstream: Upstream, own: OwnCredential, name: str, host: str) -> Result:
    try:
        token = await asyncio.wait_for(own.token(), _TOKEN_TIME)
    except (CredentialError, TimeoutError) as error:
        text = str(error) or f"The credential {name!r} gave no token in {_TOKEN_TIME} s."
        return Result("problem", "credential", text, _CREDENTIAL_FIXES[name])
    try:
        response = await _get(upstream, host, "/subscriptions?api-version=2022-12-01", token)
    except SendError as error:
        return Result("problem", "credential", str(error), "Run doctor again.")
    if not response.ok:
        text = f"ARM answered {response.status} to the token of {name!r}."
        return Result("problem", "credential", text, "Check --cloud, the tenant and the clock.")
    if not response.get("/value"):
        fix = "Give it the Reader role where your tools deploy."
        return Result("warning", "credential", f"{name!r} can see no subscription.", fix)
    return Result("ok", "credential", f"ARM accepts the token of {name!r}.")
