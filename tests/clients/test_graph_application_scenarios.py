"""Each way to change an application and its standalone resources, with and without the proxy."""

import copy
import shutil

import pytest

from armproxy.simulator import Azure
from armproxy.simulator.server import Server
from armproxy.simulator.services.graph_applications import GraphApplications
from tests.clients.conftest import CLIENTS, TOOLS, Clients
from tests.clients.graph_scenarios import (
    NEW_OWNER,
    Setup,
    api_of,
    configuration,
    every,
    guid,
    held,
    standalone,
)

PLUGINS = {"2.47": CLIENTS / "azuread-2" / "plugins", "3.8": TOOLS / "plugins"}
ALL = every(1) | {"flag:1"}
FEW = every(1, "permission web")
OTHER_API = {"permission:11"}

SCENARIOS = {
    "owners_change": (Setup(standalone=ALL), Setup(standalone=ALL, owner=NEW_OWNER)),
    "inline_and_standalone": (
        Setup(OTHER_API, {"permission:1"}),
        Setup(OTHER_API, {"permission:1"}, NEW_OWNER),
    ),
    "remove_last_inline": (Setup(ALL), Setup()),
    "remove_one_of_two_inline": (Setup(ALL | every(2)), Setup(ALL)),
    "remove_inline_beside_standalone": (
        Setup(OTHER_API | every(2, "role uri spa"), FEW | every(1, "role uri")),
        Setup(standalone=FEW | every(1, "role uri")),
    ),
    "delete_standalone": (Setup(standalone=ALL), Setup(owner=NEW_OWNER)),
    "update_standalone": (
        Setup(standalone=FEW),
        Setup(standalone=every(2, "permission web"), owner=NEW_OWNER),
    ),
    "revert_portal_additions": (Setup(), Setup(owner=NEW_OWNER)),
    "move_to_inline": (Setup(standalone=FEW), Setup(FEW, owner=NEW_OWNER)),
    "state_rm_then_remove": (Setup(standalone=FEW), Setup()),
    "other_state": (Setup(), Setup(owner=NEW_OWNER)),
    "other_state_named": (Setup(), Setup(owner=NEW_OWNER)),
}
ELSEWHERE = ("other_state", "other_state_named")
BEFORE = {name: before for name, (before, _) in SCENARIOS.items()}
AFTER = {name: after for name, (_, after) in SCENARIOS.items()}


def by_name(azure):
    return {d["displayName"]: d for d in azure.service(GraphApplications).documents.values()}


def prepare(clients, version):
    """Bring every application to where its scenario starts, with no proxy."""

    def apply(folder, text):
        clients.write(f"{folder}/main.tf.json", text)
        clients.init(folder, plugins=PLUGINS[version])
        clients.direct(*command("terraform", folder, refresh=False))

    apply("main", configuration(BEFORE))
    name = "state_rm_then_remove"
    forgotten = [f"azuread_application_{k}.{name}_{end}" for k, end, _ in standalone(name, FEW)]
    clients.direct("terraform", "-chdir=main", "state", "rm", *forgotten)
    apply("main", configuration(BEFORE | {name: Setup(FEW)}))

    applications = by_name(clients.azure)
    for name in ELSEWHERE:
        apply(name, configuration({name: Setup(standalone=FEW)}, {name: applications[name]["id"]}))
    portal = applications["revert_portal_additions"]
    portal["web"]["redirectUris"] = ["https://web.example/9"]
    portal["requiredResourceAccess"] = [
        {"resourceAppId": api_of(9), "resourceAccess": [{"id": guid(9), "type": "Role"}]}
    ]


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    """For each version of the provider, once: its folder and its simulated applications."""
    made = {}

    def get(version):
        if version not in made:
            with Server(Azure()).in_thread() as simulator:
                clients = Clients(tmp_path_factory.mktemp("prepared"), simulator, [])
                prepare(clients, version)
                made[version] = clients.path, simulator.azure.service(GraphApplications)
        return made[version]

    return get


def command(tool, folder, refresh):
    flags = ("-auto-approve", "-parallelism=40", f"-refresh={str(refresh).lower()}")
    return [tool, f"-chdir={folder}", "apply", *flags]


def start_over(clients, prepared, version, tool):
    folder, start = prepared(version)
    graph = clients.azure.service(GraphApplications)
    graph.documents, graph.owners = copy.deepcopy((start.documents, start.owners))
    clients.write("main/main.tf.json", configuration(AFTER))
    shutil.copy(folder / "main" / "terraform.tfstate", clients.path / "main")
    clients.init("main", tool=tool, plugins=PLUGINS[version])
    return folder


def departures(azure):
    """For each scenario that did not end as configured: -entry if lost, +entry if left behind."""
    found = {}
    for name, document in by_name(azure).items():
        wanted = AFTER[name].inline | AFTER[name].standalone | (FEW if name in ELSEWHERE else set())
        there = held(document)
        if there != wanted:
            found[name] = {f"-{e}" for e in wanted - there} | {f"+{e}" for e in there - wanted}
    return found


def lost(entries):
    return {f"-{entry}" for entry in entries}


@pytest.mark.parametrize(
    ("tool", "version", "refresh"),
    [
        ("terraform", "2.47", False),
        ("terraform", "2.47", True),
        ("terraform", "3.8", False),
        ("terraform", "3.8", True),
        ("tofu", "3.8", True),
    ],
)
def test_nothing_owned_is_lost_and_every_revocation_works(
    clients, prepared, tool, version, refresh
):
    # Version 3 sends most lists only when they differ from its state.
    sends_all = version == "2.47" or refresh
    few = FEW if sends_all else {"web:1"}
    unchanged = {"other_state": lost(few)}
    if version == "3.8" and refresh:
        unchanged["move_to_inline"] = {"-permission:1"}
    elif version == "3.8":
        unchanged["revert_portal_additions"] = {"+permission:9"}
    repaired = {
        "owners_change": lost(ALL if sends_all else every(1, "web spa public client flag")),
        "remove_inline_beside_standalone": lost(
            AFTER["remove_inline_beside_standalone"].standalone
        ),
        "other_state_named": lost(few),
    }
    if sends_all:
        repaired["inline_and_standalone"] = {"-permission:1"}
        repaired["update_standalone"] = {"-permission:2"}

    start_over(clients, prepared, version, tool)
    control = clients.direct(*command(tool, "main", refresh), check=False)
    assert departures(clients.azure) == unchanged | repaired
    assert control.returncode == int(sends_all)
    assert ("could not identify existing API" in control.stderr) == sends_all

    folder = start_over(clients, prepared, version, tool)
    named = folder / "other_state_named" / "terraform.tfstate"
    result = clients.proxied(*command(tool, "main", refresh), flags=["--state", named])
    # With no refresh, no plan showed what the portal and the other stack had added.
    unseen = () if refresh else ("other_state", "revert_portal_additions")
    if unseen:
        del unchanged["other_state"]
        unchanged["revert_portal_additions"] = {"+permission:9", "+web:9"}
    assert departures(clients.azure) == unchanged
    assert "azuread_application_registration" in result.stderr
    assert "COULD BE READ" not in result.stderr

    kept = logged(clients, "kept")
    assert kept.keys() >= repaired.keys()
    assert kept.keys() <= repaired.keys() | {"update_standalone", *unseen}
    assert {
        "collection": "web.redirectUris",
        "entry": "https://web.example/1",
        "owner": "azuread_application_redirect_uris.owners_change_web",
    } in kept["owners_change"]
    named = {"other_state", "revert_portal_additions"}.difference(unseen)
    assert logged(clients, "unexplained").keys() == named


@pytest.mark.parametrize(
    ("choice", "detail"), [("refuse", "unexplained"), ("keep", "kept")], ids=["refuse", "keep"]
)
def test_a_refresh_does_not_explain_a_removal(clients, prepared, choice, detail):
    start_over(clients, prepared, "3.8", "terraform")
    clients.write("armproxy.toml", f'[rules.graph-application]\nunexplained = "{choice}"')
    # With no backup, as with a remote backend, only the look before the refresh can tell.
    result = clients.proxied(*command("terraform", "main", True), "-backup=-", check=False)
    assert result.returncode == int(choice == "refuse")
    assert ("No state explains the removal" in result.stderr) == (choice == "refuse")
    assert logged(clients, detail).keys() >= {*ELSEWHERE, "revert_portal_additions"}
    assert departures(clients.azure) == {
        "revert_portal_additions": {"+permission:9", "+web:9"},
        "move_to_inline": {"-permission:1"},
    }


def logged(clients, detail):
    """That detail of the rule's decisions, by scenario."""
    names = {document["id"]: name for name, document in by_name(clients.azure).items()}
    return {
        names[record["path"].rpartition("/")[2]]: record["details"][detail]
        for record in clients.records("decision")
        if record["rule"] == "graph-application" and detail in record.get("details", ())
    }
