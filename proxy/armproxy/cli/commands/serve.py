"""`armproxy serve`"""

import asyncio
import ipaddress
import os
import secrets
import signal
import sys
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from armproxy.app import Proxy, announce, run_loop, say_ending
from armproxy.cli import options
from armproxy.cli.child import on_stop_signals
from armproxy.config import Configuration
from armproxy.errors import SettingsError
from armproxy.output import say
from armproxy.sidecar import listeners_file
from armproxy.sidecar.control import Control
from armproxy.sidecar.renewal import Renewal
from armproxy.transport import addresses
from armproxy.transport.access import Access
from armproxy.transport.dialer import Dialer

if TYPE_CHECKING:
    from armproxy.sidecar.detached import Detached

_IN_BACKGROUND = "--in-background"


def _networks(text: str) -> list[addresses.Network]:
    named = text.replace(",", " ").split()
    if not named:
        # An unset variable in a script must not lift the restriction.
        raise ValueError("it names no network")
    return [ipaddress.ip_network(one, strict=False) for one in named]


@click.command()
@options.option(
    "--listen",
    type=addresses.split_authority,
    default="127.0.0.1:8080",
    metavar="HOST:PORT",
    show_default=True,
    help="Where clients find the proxy.",
)
@options.option(
    "--endpoint-listen",
    type=addresses.split_authority,
    metavar="HOST:PORT",
    help="Also stand in for ARM here, over TLS.",
)
@options.endpoint_names
@options.option(
    "--allow-from",
    type=_networks,
    multiple=True,
    metavar="CIDR",
    help="Admit clients from this network. Repeatable.",
)
@options.option(
    "--ca-dir", type=options.FOLDER, required=True, help="Where ca.pem and bundle.pem go."
)
@options.option(
    "--ca-key-dir",
    type=options.FOLDER,
    help="Where the CA's key goes. Default: your own state folder.",
)
@options.option("--detach", is_flag=True, help="Return once it is ready. `armproxy stop` ends it.")
@click.option(_IN_BACKGROUND, is_flag=True, hidden=True)
@options.switch("metrics", "Answer GET /metrics on the listener. Default: on.")
@options.proxy_options
def command(**flags: Any) -> None:
    """Run as a sidecar. ARMPROXY_PASSWORD, if it is set, guards the listener."""
    if not flags["detach"]:
        sys.exit(run_loop(_serve(options.configure(flags), flags)))

    from armproxy.sidecar.detached import Detached

    detached = Detached(flags["ca_dir"])
    if not flags["in_background"]:
        sys.exit(
            detached.start(["serve", _IN_BACKGROUND, *sys.argv[sys.argv.index("serve") + 1 :]])
        )
    configuration = options.configure(flags)
    if configuration.settings.audit_log == "-":
        raise SettingsError("A detached proxy has no standard output. Give --audit-log a file.")
    detached.claim()
    sys.exit(run_loop(_serve(configuration, flags, detached)))


def _password_for_upstream(configuration: Configuration) -> str | None:
    """With none of its own, the sidecar would lend the upstream proxy's to every local user."""
    upstream = Dialer(configuration.settings.upstream_proxy, None, os.environ).proxy
    if not (upstream and upstream.credentials):
        return None
    say("The upstream proxy has a password, so clients need one too. `armproxy env` gives it.")
    return secrets.token_hex(24)


async def _serve(
    configuration: Configuration, flags: dict[str, Any], detached: "Detached | None" = None
) -> int:
    allowed = tuple(network for networks in flags["allow_from"] for network in networks)
    access = Access(os.environ.get("ARMPROXY_PASSWORD") or None, allowed)
    access.check_listener(flags["listen"][0], endpoint=False)
    made_password = None if access.password else _password_for_upstream(configuration)
    access = Access(access.password or made_password, allowed)
    stopping, hurry = asyncio.Event(), asyncio.Event()
    on_stop_signals(lambda _: (hurry if stopping.is_set() else stopping).set())

    announce(configuration)
    renewal = Renewal(flags["ca_dir"], flags["ca_key_dir"], configuration.settings, say)
    proxy = Proxy(configuration, renewal.serving, access, say, verbose=flags["verbose"])
    control = Control(proxy, renewal, partial(options.configure, flags), say)
    proxy.listeners.pages = control.page
    if sys.platform != "win32":
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGHUP, lambda: proxy.listeners.spawn(control.reload()))
    proxy.claim_file_handles()
    endpoint, where = None, ""
    if flags["endpoint_listen"]:
        host, port = flags["endpoint_listen"]
        endpoint = host, await proxy.listen(host, port, endpoint=True)
        where = f", and as ARM on https://{addresses.join_authority(*endpoint)}"
    host, port = flags["listen"]
    port = await proxy.listen(host, port)
    listening = listeners_file.Listening(
        (host, port), endpoint, proxy.settings.hosts.names, has_read_only_jobs=True
    )
    listeners_file.publish(flags["ca_dir"], listening, control.token, made_password)
    proxy.start()
    say(f"Listening on http://{addresses.join_authority(host, port)}{where}")

    chores = [asyncio.create_task(renewal.keep(proxy.tls))]
    if detached:
        chores.append(asyncio.create_task(detached.attend(stopping, hurry)))
    await stopping.wait()
    listeners_file.withdraw(flags["ca_dir"], listening)
    ending = await proxy.stop(hurry)
    for chore in chores:
        chore.cancel()
    say_ending(ending)
    if detached:
        detached.leave_report(ending)
    return int(ending.failed)
