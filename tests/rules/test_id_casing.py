import pytest

from armproxy.testing import GROUP, Harness
from armproxy_rules.id_casing import IdCasing
from tests.rules.already_exists.test_writes import TERRAFORM
from tests.rules.faults import NETWORK

LINK = f"{GROUP}/providers/A.B/links/l"
LOUD = NETWORK.replace("/rg/", "/RG/")


def linking(network):
    return {"properties": {"virtualNetwork": {"id": network}}}


@pytest.fixture
def proxy():
    return Harness(IdCasing())


async def summary(proxy):
    assert {one["decision"] for one in proxy.decisions} <= {"note"}
    return "".join(finding.text for finding in await proxy.finish())


@pytest.mark.parametrize(("returned", "is_told"), [(LOUD, True), (NETWORK, False), (GROUP, False)])
async def test_a_read_that_returns_another_case_than_was_sent_is_told_once(
    proxy, returned, is_told
):
    await proxy.send("PUT", LINK, linking(NETWORK))
    proxy.azure.resources.put(LINK, linking(returned))
    for _ in range(2):
        assert (await proxy.send("GET", LINK)).text("/properties/virtualNetwork/id") == returned
    said = "returns RG in the ID at /properties/virtualNetwork/id, where the write sent rg."
    assert (said in await summary(proxy), len(proxy.decisions)) == (is_told, is_told)


async def test_a_replacement_over_the_case_alone_is_told_and_sent_as_it_is(proxy):
    proxy.azure.resources.put(LINK, linking(LOUD))
    await proxy.send("GET", LINK)
    await proxy.send("DELETE", LINK)
    await proxy.send("PUT", LINK, linking(NETWORK))
    assert "Only the letter case" in await summary(proxy)
    assert proxy.azure.writes[-1].json == linking(NETWORK)


@pytest.mark.parametrize(
    ("returned", "is_told"),
    [(LOUD, True), (NETWORK.replace("resourceGroups", "resourcegroups"), False)],
)
async def test_a_plan_is_told_of_a_name_in_another_case_and_not_of_a_fixed_word(
    proxy, returned, is_told
):
    proxy.azure.resources.put(NETWORK, {})
    proxy.azure.resources.put(LINK, linking(returned))
    for resource in (NETWORK, LINK):
        await proxy.send("GET", resource, None, TERRAFORM)
    assert bool(await summary(proxy)) == is_told
