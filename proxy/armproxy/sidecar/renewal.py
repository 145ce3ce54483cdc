"""Keeps a sidecar's CA and certificate valid, and changes them without breaking a running job."""

import asyncio
import os
import ssl
import time
from datetime import datetime, timedelta
from pathlib import Path

from armproxy.app import certificate_names
from armproxy.config import Settings
from armproxy.errors import SettingsError
from armproxy.files import replace_file
from armproxy.interfaces import Say
from armproxy.tls import certificates, key_folders, trust
from armproxy.tls.authority import BUNDLE_FILE, CA_FILE, RENEW_BEFORE, Authority, from_folder

WARN_BEFORE = timedelta(days=90)
OVERLAP = timedelta(days=1)
"""For how long a CA with a new key is in the bundle before it is used."""
_CHECK_INTERVAL = 3600
_DAY = 86400


class Renewal:
    def __init__(self, folder: Path, key_folder: Path | None, settings: Settings, say: Say) -> None:
        """Raises SettingsError."""
        self._folder, self._key_folder = folder, key_folder or key_folders.own_folder(folder)
        if key_folders.take_keys_out(folder, self._key_folder):
            kept = "Keep that folder, or clients will have to trust another CA."
            say(f"The CA's key was moved from {folder} to {self._key_folder}. {kept}", "warning")
        self._settings, self._say = settings, say
        self._warned = -float("inf")
        self._successor_due: float | None = None
        self.serving = self._open(renew=False)
        self._publish(self.serving)
        self._warn()

    @property
    def expires(self) -> datetime:
        return self.serving.certificate.not_valid_after_utc

    async def keep(self, tls: ssl.SSLContext) -> None:
        while True:
            await asyncio.sleep(_CHECK_INTERVAL)
            try:
                is_old = certificates.time_left(self.serving.server.certificate) < RENEW_BEFORE
                if is_old or self._successor_due is not None:
                    self.refresh(tls)
            except (SettingsError, OSError) as error:
                self._say(f"The certificate could not be renewed: {error}", "error")
            self._warn()

    def refresh(self, tls: ssl.SSLContext, *, renew: bool = False) -> None:
        """Take up what the folder holds now. Raises SettingsError and OSError."""
        found, now = self._open(renew=renew), time.monotonic()
        if found.certificate.public_key() != self.serving.certificate.public_key():
            if found.is_new or self._successor_due is None:
                self._successor_due = now + OVERLAP.total_seconds()
                self._say("The new CA is used from tomorrow on, so that running jobs can end.")
            has_time = certificates.time_left(self.serving.server.certificate) > OVERLAP
            if now < self._successor_due and has_time:
                self._publish(found, self.serving)
                return
        self._publish(found)
        certificates.server_context(found.server, tls)
        self.serving, self._successor_due = found, None

    def _open(self, *, renew: bool) -> Authority:
        had_one, names = (self._folder / CA_FILE).exists(), certificate_names(self._settings)
        authority = from_folder(
            self._folder, names, keep_key=True, key_folder=self._key_folder, renew=renew
        )
        if authority.is_new and had_one:
            text = (
                f"{self._folder / CA_FILE} has changed. Clients that hold a copy need the new one. "
                f"Its key is in {self._key_folder}."
            )
            self._say(text, "warning")
        return authority

    def _publish(self, *authorities: Authority) -> None:
        roots = [
            c for name in trust.TRUST_VARIABLES for c in trust.trusted_before(name, os.environ)
        ]
        roots += trust.named_roots(self._settings.upstream_ca)
        bundle = trust.pem([*roots, *(authority.pem.strip() for authority in authorities)])
        replace_file(self._folder / BUNDLE_FILE, bundle, 0o644)
        replace_file(self._folder / CA_FILE, b"".join(one.pem for one in authorities), 0o644)

    def _warn(self) -> None:
        left = certificates.time_left(self.serving.certificate)
        if left < WARN_BEFORE and time.monotonic() > self._warned + _DAY:
            self._warned = time.monotonic()
            self._say(
                f"The CA expires in {left.days} days. It is renewed {RENEW_BEFORE.days} days "
                "before that. To renew it now, run `armproxy reload --renew-ca`.",
                "warning",
            )
