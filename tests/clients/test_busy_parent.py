from concurrent.futures import ThreadPoolExecutor

import pytest

from armproxy import Response
from armproxy.simulator.services.busy_parents import BusyParents
from armproxy.testing import GROUP
from tests.clients.conftest import AZURERM
from tests.rules.faults import NETWORK


@pytest.fixture
def busy(clients):
    clients.azure.resources.put(NETWORK, {"location": "westus2"})
    service = clients.azure.service(BusyParents)
    service.enabled = True
    return service


def subnets(clients):
    return [key for key in clients.azure.resources.documents if "/subnets/" in key]


def test_twenty_subnets_written_in_parallel_through_the_sdk_all_succeed(clients, busy):
    command = clients.sdk(
        f"""
        from concurrent.futures import ThreadPoolExecutor
        def create(index):
            client.resources.begin_create_or_update_by_id(
                f"{NETWORK}/subnets/s{{index}}",
                api_version="2024-05-01",
                parameters={{"properties": {{"addressPrefix": f"10.0.{{index}}.0/24"}}}},
            ).result()
        list(ThreadPoolExecutor(20).map(create, range(20)))
        """
    )
    assert "AnotherOperationInProgress" in clients.direct(*command, check=False).stderr
    assert len(subnets(clients)) < 20
    for subnet in subnets(clients):
        clients.azure.resources.delete(subnet)

    clients.proxied(*command)
    assert len(subnets(clients)) == 20
    assert [r["outcome"] for r in clients.records("operation")] == ["succeeded"] * 20


def test_node_pools_that_no_table_lists_are_resent_until_their_cluster_is_free(clients, busy):
    cluster = f"{GROUP}/providers/Microsoft.ContainerService/managedClusters/aks"
    clients.azure.resources.put(cluster, {})

    def create_pools(prefix):
        return clients.sdk(
            f"""
            from concurrent.futures import ThreadPoolExecutor
            def create(index):
                client.resources.begin_create_or_update_by_id(
                    f"{cluster}/agentPools/{prefix}{{index}}",
                    api_version="2024-05-01",
                    parameters={{"properties": {{"count": 1}}}},
                ).result()
            list(ThreadPoolExecutor(3).map(create, range(3)))
            """
        )

    assert "OperationNotAllowed" in clients.direct(*create_pools("a"), check=False).stderr
    clients.proxied(*create_pools("b"))
    assert [r["outcome"] for r in clients.records("operation")] == ["succeeded"] * 3
    assert {r["decision"] for r in clients.records("decision")} == {"retry"}


def test_two_terraform_processes_that_share_one_serve_do_not_collide(clients, busy):
    def apply_both(round_name, env):
        def apply(team):
            arguments = ("-auto-approve", f"-var=name={round_name}-{team}", f"-state={round_name}")
            command = ("terraform", f"-chdir={team}", "apply", *arguments)
            return clients.direct(*command, env=env, check=False)

        with ThreadPoolExecutor(2) as pool:
            return list(pool.map(apply, teams))

    def until_both_have_asked(request, below):
        """Throttle the read before each create, so that the writes meet on any machine."""
        if request.method == "GET" and "/subnets/" in request.key:
            probed.add(request.key)
            if len(probed) < 2:
                return Response.of(429, {}, {"Retry-After": "1"})
        return below(request)

    teams, probed = ("red", "blue"), set()
    clients.azure.operations.seconds = 5
    clients.azure.intercepts.append(until_both_have_asked)
    for index, team in enumerate(teams):
        clients.write(
            f"{team}/main.tf",
            AZURERM
            + f"""
            variable "name" {{}}
            resource "azurerm_subnet" "s" {{
              name                 = var.name
              resource_group_name  = "rg"
              virtual_network_name = "hub"
              address_prefixes     = ["10.0.{index}.0/24"]
            }}
            """,
        )
        clients.init(team)

    direct = apply_both("direct", {})
    assert sorted(result.returncode for result in direct) == [0, 1]
    assert "AnotherOperationInProgress" in "".join(result.stderr for result in direct)

    probed.clear()
    busy.refusals = 0
    with clients.serve() as served:
        proxied = apply_both("proxied", served.env)
    assert [result.returncode for result in proxied] == [0, 0], [r.output for r in proxied]
    assert (len(subnets(clients)), busy.refusals) == (3, 1)
    decisions = {(r["rule"], r["decision"]) for r in clients.records("decision")}
    assert decisions == {("throttling", "retry"), ("busy-parent", "retry")}
