"""The folder of `--simulate-in`."""

from contextlib import suppress

import pytest

from armproxy.errors import SettingsError
from armproxy.simulate import everyday_azure
from armproxy.simulate.folder import FILE, kept_in
from armproxy.simulator.services.graph_directory import GraphDirectory
from armproxy.simulator.services.pim import Pim
from armproxy.testing import GRAPH, GROUP, Harness
from tests.rules.pim.kit import Tenant

WIDGET = f"{GROUP}/providers/Contoso.Widgets/widgets/w"


async def test_resources_objects_and_grants_last_even_if_the_run_fails(tmp_path):
    first, second = everyday_azure(), everyday_azure()
    with suppress(KeyboardInterrupt), kept_in(tmp_path, first):
        await Harness(azure=first).send("PUT", WIDGET, b'{"properties": {"size": 0.25}}')
        await Harness(azure=first).send("POST", f"{GRAPH}/v1.0/groups", {"displayName": "team"})
        Tenant(azure=first).elsewhere()
        raise KeyboardInterrupt
    with kept_in(tmp_path, second):
        assert (await Harness(azure=second).send("GET", WIDGET)).get("/properties/size") == 0.25
        assert second.service(GraphDirectory).links == first.service(GraphDirectory).links
        assert len(second.service(Pim).live) == 1


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        (FILE, b'{"armproxy_simulation": 1, "resour', "is damaged"),
        (FILE, b'{"armproxy_simulation": 1, "resources": [{}], "services": {}}', "is damaged"),
        (FILE, b'{"armproxy_simulation": 2}', "Another release"),
        ("main.tf", b"", "is not empty"),
    ],
)
def test_a_folder_that_cannot_be_used_is_left_as_it_is(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(SettingsError, match=cause), kept_in(tmp_path, everyday_azure()):
        pass
    assert (tmp_path / name).read_bytes() == content


def test_two_runs_cannot_share_it(tmp_path):
    second = kept_in(tmp_path, everyday_azure())
    with kept_in(tmp_path, everyday_azure()), pytest.raises(SettingsError, match="Another run"):
        second.__enter__()
