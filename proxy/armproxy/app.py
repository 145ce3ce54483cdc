"""Wires the parts into one running proxy."""

import asyncio
import atexit
import gc
import os
import sys
import traceback
from collections.abc import Coroutine
from contextlib import ExitStack, suppress
from functools import cached_property, partial
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec import UNSET

from armproxy import output
from armproxy.api import Finding, Rule, Run
from armproxy.audit import fields, records
from armproxy.audit.log import AuditLog
from armproxy.audit.writer import open_log
from armproxy.config import Configuration, Settings
from armproxy.config.reloading import lifted_guards, succeeding
from armproxy.engine.engine import Engine
from armproxy.engine.index import Index
from armproxy.errors import SettingsError
from armproxy.files import temporary_folder, write_temporary
from armproxy.interfaces import Clock, Say, Sink
from armproxy.operations.credential import OwnCredential
from armproxy.projects.addresses import Addressing
from armproxy.projects.plans import Plans
from armproxy.projects.watcher import Watcher
from armproxy.protocol.clouds import CLOUDS
from armproxy.reports import summary
from armproxy.reports.model import Report
from armproxy.reports.summary import Ending
from armproxy.reports.wording import counted
from armproxy.tls import certificates, trust
from armproxy.tls.authority import Authority
from armproxy.transport import limits, nesting
from armproxy.transport.access import Access
from armproxy.transport.connections import Connections
from armproxy.transport.dialer import Dialer
from armproxy.transport.listeners import Listeners

if TYPE_CHECKING:
    from armproxy.transport.client import Upstream
    from armproxy.transport.server import Gateway

Result = TypeVar("Result")

_FLUSH_TIME = 5


def run_loop(main: Coroutine[Any, Any, Result]) -> Result:
    # At the default threshold the collector takes most of the time spent on a large body.
    gc.set_threshold(10_000)
    if sys.platform == "win32":
        return asyncio.run(main)
    import uvloop

    # libuv aborts if one of its own descriptors lands on a closed standard stream.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(descriptor)

    return uvloop.run(main)


def certificate_names(settings: Settings) -> list[str]:
    extra = (name.lower() for name in settings.endpoint_names)
    return list(dict.fromkeys([*settings.needed_hosts, *certificates.OWN_NAMES, *extra]))


def own_credential(settings: Settings, dialer: Dialer, say: Say) -> OwnCredential | None:
    if settings.credential is None:
        return None
    options: dict[str, Any] = {}
    if settings.upstream_proxy and dialer.proxy_for(CLOUDS[settings.cloud].login, 443):
        options["proxies"] = {"https": settings.upstream_proxy}
    if settings.upstream_ca:
        # The library takes one file, which replaces its roots.
        before = trust.trusted_before("REQUESTS_CA_BUNDLE", os.environ)
        until_exit = ExitStack()
        atexit.register(until_exit.close)
        bundle = until_exit.enter_context(temporary_folder()) / "roots.pem"
        options["connection_verify"] = write_temporary(bundle, trust.pem([*before, *dialer.roots]))
    return OwnCredential(settings.credential, settings.cloud, say, **options)


class Proxy:
    def __init__(
        self,
        configuration: Configuration,
        authority: Authority,
        access: Access,
        say: Say,
        run: Run | None = None,
        *,
        verbose: bool = False,
    ) -> None:
        """Needs a running loop. Raises SettingsError."""
        self.settings = settings = configuration.settings
        self.dialer = Dialer(settings.upstream_proxy, settings.upstream_ca, os.environ)
        self.dialer.nesting = nesting.Nesting(configuration.enforced, partial(say, level="warning"))
        if upstream := self.dialer.proxy_for(CLOUDS[settings.cloud].arm, 443):
            self.dialer.nesting.read_variable(os.environ.get(nesting.VARIABLE, ""), str(upstream))
        self.tls = certificates.server_context(authority.server)
        self.configuration = configuration
        self.needs_restart: tuple[str, ...] = ()
        self._say = say
        self._sink = _open_sink(settings, say)
        clock = Clock()
        self.audit = AuditLog(self._sink, clock, say, error_messages=settings.error_messages)
        self._summary = summary.Summary(say, settings.audit_log)
        is_sidecar, run = run is None, run or Run()
        self._watcher = Watcher(run)
        self.plans = Plans(run, configuration.guards, self._watcher, self.audit)
        has_addresses = settings.addresses and not is_sidecar
        self._addressing = (
            Addressing(run, self._watcher, self.audit, say) if has_addresses else None
        )
        # The summary comes last, since it cuts a large record down.
        self.audit.listeners += filter(None, [self._addressing, self._summary])
        credential = own_credential(settings, self.dialer, say)
        self.engine = Engine(
            configuration.rules,
            lambda request, hold=None, abandoned=None: self._upstream.send(
                request, hold, abandoned
            ),
            self.audit,
            clock,
            say,
            run=run,
            observing=configuration.observing,
            require_audit=settings.require_audit,
            own_token=credential.token_for if credential else None,
            verbose=verbose,
        )
        self._let_jobs_be_read_only()
        if not is_sidecar:
            self.engine.on_call = self._watcher.note_call
            self.engine.guards.refusal_of_plan = self.plans.refusal
        self.connections = Connections(limits.MAX_CONNECTIONS)
        self.listeners = Listeners(
            lambda: self.gateway,
            self.connections,
            self.dialer,
            self.tls,
            authority.certified(settings.hosts),
            access,
            say,
        )
        self._chores: list[asyncio.Task[None]] = []
        # The default handler prints the exception's text, which can quote a request.
        asyncio.get_running_loop().set_exception_handler(
            lambda _, details: self._report_bug(details.get("exception"))
        )

    # These two import aiohttp, a quarter of the start-up. The command need not wait for that.
    @cached_property
    def gateway(self) -> "Gateway":
        from armproxy.transport.server import Gateway

        return Gateway(
            self.engine.handle, self.engine.wants_body, self.connections, self._report_bug
        )

    @cached_property
    def _upstream(self) -> "Upstream":
        from armproxy.transport.client import Upstream

        return Upstream(self.dialer)

    async def listen(self, host: str, port: int, *, endpoint: bool = False) -> int:
        arm_host = CLOUDS[self.settings.cloud].arm if endpoint else None
        return await self.listeners.listen(host, port, arm_host)

    def start(self) -> None:
        """Record the start, and say what the rules have to say."""
        where: dict[str, Any] = {"ci_run": fields.ci_run(), "commit": fields.commit()}
        where |= {"simulated": True} if self.engine.run.is_simulated else {}
        self.audit.post(records.Start(**self._in_force() | where, version=version("armproxy")))
        self._introduce(known=[])
        engine = self.engine
        chores = (
            engine.follower.sweep_forever(),
            engine.usage.flush_forever(),
            engine.settling.sweep_forever(),
        )
        self._chores += map(asyncio.create_task, chores)
        asyncio.get_running_loop().call_soon(lambda: (self.gateway, self._upstream))

    def reload(self, loaded: Configuration) -> records.Reload:
        """Raises SettingsError, and then nothing has changed."""
        known = self.configuration.rules
        configuration, needs_restart = succeeding(self.configuration, loaded)
        lifted = tuple(lifted_guards(self.configuration, configuration))
        settings = configuration.settings
        self.engine.use_rules(
            configuration.rules,
            observing=configuration.observing,
            require_audit=settings.require_audit,
        )
        self.configuration, self.settings = configuration, settings
        self.needs_restart = needs_restart
        self._let_jobs_be_read_only()
        self.audit.error_messages = settings.error_messages
        self.dialer.nesting.enforce(configuration.enforced)
        record = records.Reload(
            **self._in_force(), applied=True, needs_restart=needs_restart, lifted=lifted
        )
        self.audit.post(record)
        self._introduce(known)
        return record

    def reload_failed(self, cause: str) -> records.Reload:
        record = records.Reload(**self._in_force(), applied=False, error=fields.plain(cause))
        self.audit.post(record)
        return record

    def _let_jobs_be_read_only(self) -> None:
        guard = self.configuration.read_only_guard
        self.engine.guards.of_read_only_jobs = Index([guard]) if guard else None

    def _in_force(self) -> dict[str, Any]:
        return self.audit.stamp() | {
            "mode": self.settings.mode,
            "rules": tuple(rule.id for rule in self.engine.index.rules),
            "observing": tuple(sorted(self.engine.index.observed)),
            "settings_hash": self.settings.digest,
        }

    def _introduce(self, known: list[Rule]) -> None:
        for rule_id, error in self.configuration.catalog.broken.items():
            self.engine.hooks.failed(rule_id, error)
        for finding in self.engine.start_findings(known):
            self._say(finding.text, "warning")

    def claim_file_handles(self) -> None:
        """azurerm opens a connection for every call, which soon passes the usual soft limit."""
        if sys.platform == "win32":
            return
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = limits.MAX_CONNECTIONS * 3
        with suppress(ValueError, OSError):
            wanted = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
        # A client connection can have an upstream one beside it, and the pool needs some too.
        allowed = resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 3
        self.connections.limit = min(limits.MAX_CONNECTIONS, allowed)

    async def stop(self, hurry: asyncio.Event | None = None) -> Ending:
        """Finish the calls in flight and follow open operations, until `hurry` is set."""

        async def wind_down() -> None:
            self.engine.release_polls()
            await self.listeners.drain(limits.DRAIN_TIME)
            if self.settings.follow and (count := len(self.engine.tracker.open)):
                operations = counted(count, "open operation")
                self._say(f"Following {operations} for up to {self.settings.follow:g} s.")
            await self.engine.follower.finish(self.settings.follow)
            await self.engine.usage.finish()

        hurry = hurry or asyncio.Event()
        await _unless(hurry, wind_down())
        for chore in self._chores:
            chore.cancel()
        await self.listeners.drain(0)
        await self.engine.close()
        self._upstream.close()
        await self.audit.flush(_FLUSH_TIME)
        self._watcher.close()
        findings = await self.plans.finish()
        if self._addressing:
            await _unless(hurry, self._addressing.finish())
        findings += self.engine.summary_findings()
        await self.audit.flush(_FLUSH_TIME)
        stop = records.Stop(**self.audit.stamp(), exit_code=self.engine.run.exit_code)
        stop.plan_has_changes = self.plans.has_changes or UNSET
        stop.interrupted = self.engine.run.was_interrupted or UNSET
        report = self._summary.report(stop)
        stop.totals = {
            "calls": self.engine.calls,
            "decisions": summary.decisions_in(report.totals),
            "operations": report.totals.operation_outcomes,
            "rule_errors": report.totals.rule_errors,
        }
        stop.usage = self.engine.usage.take()
        self.audit.post(stop)
        await self.audit.flush(_FLUSH_TIME)
        self._sink.close()
        return Ending(self.engine.calls, report, findings + self._own_findings(report))

    def _own_findings(self, report: Report) -> list[Finding]:
        findings = []
        listeners, settings = self.listeners, self.settings
        # Node finishes the handshake before it checks the certificate, so it sends no alert.
        silent = listeners.handshakes and not (self.engine.calls or self.gateway.rejected)
        if listeners.ca_rejections or silent:
            findings.append(Finding(f"A client rejected the proxy's CA. {ca_fix(sys.platform)}"))
        if not (self.engine.calls or self.plans.is_refused):
            cause = "Check that the tool honours HTTPS_PROXY."
            if self.gateway.rejected:
                cause = "It refused each request as malformed or too large."
            text = f"No Azure call came through the proxy. {cause}"
            findings.append(Finding(text, fails_run=settings.require_traffic))
        failures = report.totals.operation_outcomes.keys() & {"failed", "canceled"}
        if failures and settings.fail_on_failed_operation:
            text = "An operation failed, and --fail-on-failed-operation is set."
            findings.append(Finding(text, fails_run=True))
        if self.audit.lost:
            text = f"{self.audit.lost} audit records could not be written."
            findings.append(Finding(text, fails_run=settings.require_audit))
        return findings

    def _report_bug(self, error: BaseException | None) -> None:
        if error is None or isinstance(error, OSError):
            return
        frames = traceback.extract_tb(error.__traceback__)[-1:]
        where = [(Path(frame.filename).name, frame.name) for frame in frames]
        if isinstance(error, AssertionError) and where == [("base_events.py", "_attach")]:
            return  # asyncio asserts there when it accepts a connection as the listener closes.
        place = "".join(f" at {Path(frame.filename).name}:{frame.lineno}" for frame in frames)
        self._say(f"internal error: {type(error).__name__}{place}. Please report it.", "error")


async def _unless(hurry: asyncio.Event, work: Coroutine[Any, Any, None]) -> None:
    tasks = [asyncio.create_task(work), asyncio.create_task(hurry.wait())]
    await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    for task in tasks:
        task.cancel()


def ca_fix(platform: str) -> str:
    if platform in ("darwin", "win32"):
        return (
            "On this system, programs built with Go 1.26 or earlier (see `go version FILE`) and "
            ".NET programs ignore SSL_CERT_FILE. Go 1.27 and later read it. "
            "Use `armproxy run --ca-dir DIR`, and trust that CA with the command that it prints."
        )
    return (
        "It must read SSL_CERT_FILE, REQUESTS_CA_BUNDLE, CURL_CA_BUNDLE or NODE_EXTRA_CA_CERTS. "
        "Check that no script overrides them, and that sudo or a container passes them on."
    )


def _open_sink(settings: Settings, say: Say) -> Sink:
    path = settings.audit_log
    try:
        return open_log(path, say, settings.audit_log_max_mb * 1e6, settings.audit_log_keep)
    except OSError as error:
        raise SettingsError(
            f"Cannot open the audit log {path}: {error.strerror}. Name another with --audit-log."
        ) from None


def say_ending(ending: Ending) -> None:
    if ending.account:
        output.say("\n".join(ending.account), "warning")
    output.say("\n".join(ending.lines))
    for finding in ending.findings:
        output.say(finding.text, "error" if finding.fails_run else "warning")


def announce(configuration: Configuration) -> None:
    """A proxy's first line. `--quiet` must not hide that a guard is off."""
    is_off = any(guard.observes_only for guard in configuration.guards)
    output.say(configuration.summary, "warning" if is_off else "info")
