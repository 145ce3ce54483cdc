import asyncio
import ssl
from contextlib import suppress
from datetime import timedelta

import pytest

from armproxy.app import certificate_names
from armproxy.config import Settings
from armproxy.sidecar import renewal
from armproxy.sidecar.renewal import Renewal
from armproxy.tls import certificates, key_folders
from tests.sidecar.conftest import WIDGETS
from tests.transport.conftest import until


class Kept:
    def __init__(self, folder, days):
        self.folder, self.said = folder, []
        ca = certificates.new_authority(
            certificate_names(Settings()), timedelta(days=days, hours=1)
        )
        (folder / "ca-key.pem").write_bytes(ca.to_pem())
        self.renewal = Renewal(folder, None, Settings(), lambda text, *_: self.said.append(text))
        self.tls = certificates.server_context(self.renewal.serving.server)

    def trust(self):
        return ssl.create_default_context(cafile=self.folder / "bundle.pem")

    def is_accepted_by(self, trust):
        up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
        client = trust.wrap_bio(down, up, server_hostname="management.azure.com")
        server = self.tls.wrap_bio(up, down, server_side=True)
        try:
            for side in (client, server, client, server):
                with suppress(ssl.SSLWantReadError):
                    side.do_handshake()
        except ssl.SSLCertVerificationError:
            return False
        return client.version() is not None


@pytest.mark.parametrize(("days", "is_said"), [(80, True), (100, False)])
def test_the_end_of_the_ca_is_announced_in_good_time(tmp_path, days, is_said):
    assert any(f"expires in {days} days" in text for text in Kept(tmp_path, days).said) == is_said


async def test_near_its_end_it_is_renewed_while_jobs_keep_their_old_bundle(tmp_path, monkeypatch):
    kept = Kept(tmp_path, 80)
    before, expired = kept.trust(), kept.renewal.expires
    monkeypatch.setattr(renewal, "_CHECK_INTERVAL", 0.01)
    time_left = certificates.time_left
    monkeypatch.setattr(certificates, "time_left", lambda c: time_left(c) - timedelta(days=60))
    keeping = asyncio.create_task(kept.renewal.keep(kept.tls))
    await until(lambda: kept.renewal.expires > expired)
    keeping.cancel()
    assert kept.is_accepted_by(before)
    assert kept.is_accepted_by(kept.trust())


def test_a_new_key_is_in_the_bundle_for_a_day_before_it_is_used(tmp_path, monkeypatch):
    kept = Kept(tmp_path, 400)
    before = kept.trust()
    (key_folders.own_folder(tmp_path) / "ca-key.pem").unlink()
    kept.renewal.refresh(kept.tls)
    during = kept.trust()
    assert kept.is_accepted_by(before)
    assert kept.is_accepted_by(ssl.create_default_context(cafile=tmp_path / "ca.pem"))
    assert kept.is_accepted_by(during)
    tomorrow = renewal.time.monotonic() + 86401
    monkeypatch.setattr(renewal.time, "monotonic", lambda: tomorrow)
    kept.renewal.refresh(kept.tls)
    assert kept.is_accepted_by(during)
    assert not kept.is_accepted_by(before)


def test_the_command_renews_it_under_a_running_job(start, workspace):
    sidecar = start()
    trust, before = sidecar.trust(), (workspace.path / "ca" / "ca.pem").read_bytes()
    sidecar.command("reload", "--renew-ca")
    assert (workspace.path / "ca" / "ca.pem").read_bytes() != before
    assert sidecar.call("PUT", f"{WIDGETS}/a", trust=trust) == 201
    assert sidecar.call("PUT", f"{WIDGETS}/b") == 201
