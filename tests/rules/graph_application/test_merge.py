"""Properties of the merge, judged by the simulated Graph and not by the rule's own reading."""

import copy

from hypothesis import given
from hypothesis import strategies as st

from armproxy.simulator import Azure
from armproxy.simulator.services.graph_applications import GraphApplications
from armproxy.testing import Harness
from armproxy_rules.graph_application.entries import COLLECTIONS, Entry, contents_of
from armproxy_rules.graph_application.merge import merge
from tests.rules.graph_application.support import ID, URL, pre_authorized, whole

KEYS = {
    "requiredResourceAccess": [
        f"{a}/{t}/{i}" for a in "ab" for t in ("Role", "Scope") for i in "xy"
    ],
    "api.preAuthorizedApplications": [f"{client}/{scope}" for client in "ab" for scope in "xy"],
    "isFallbackPublicClient": ["true"],
}
UNIVERSE = [Entry(name, key) for name in COLLECTIONS for key in KEYS.get(name, "xyz")]
entry_sets = st.sets(st.sampled_from(UNIVERSE), max_size=30)


def document(entries, spell=str):
    """`spell` writes a GUID."""
    result, apis, clients = whole(), {}, {}
    for name, key in sorted(entries):
        *parents, member = name.split(".")
        holder = result[parents[0]] if parents else result
        if name == "requiredResourceAccess":
            api, kind, permission = key.split("/")
            apis.setdefault(spell(api), []).append({"id": spell(permission), "type": kind})
        elif member == "preAuthorizedApplications":
            client, scope = key.split("/")
            clients.setdefault(spell(client), []).append(spell(scope))
        elif name == "isFallbackPublicClient":
            result[name] = True
        elif parents == ["optionalClaims"]:
            holder.update(holder or {"accessToken": [], "idToken": [], "saml2Token": []})
            holder[member].append({"name": key})
        elif member in ("appRoles", "oauth2PermissionScopes"):
            holder[member].append({"id": spell(key), "isEnabled": False})
        else:
            holder[member].append(spell(key) if member == "knownClientApplications" else key)
    result["requiredResourceAccess"] = [
        {"resourceAppId": api, "resourceAccess": accesses} for api, accesses in apis.items()
    ]
    result["api"] |= pre_authorized(**clients)["api"]
    return result


def leaves(value, path=()):
    """Every scalar with its place, whatever the order of lists and the case of letters."""
    if isinstance(value, list):
        return sorted(leaf for item in value for leaf in leaves(item, path))
    if isinstance(value, dict):
        groups = ("resourceAppId", "appId", "type")
        path += tuple(value[name].lower() for name in groups if name in value)
        return sorted(leaf for k, item in value.items() for leaf in leaves(item, (*path, k)))
    return [] if value is None else [(path, str(value).lower())]


def after(held, body):
    azure = Azure()
    application = azure.service(GraphApplications).create({"id": ID, "appId": ID} | held)
    assert azure.dispatch(Harness().build("PATCH", URL, body)).status == 204
    return leaves(application)


@given(entry_sets, entry_sets, entry_sets, entry_sets, st.sampled_from([str, str.upper]))
def test_graph_ends_with_what_was_asked_plus_what_it_held_and_somebody_owns(
    asked, held, owned, explained, spell
):
    body, server = document(asked), document(held, spell)
    untouched = copy.deepcopy(body)
    merged = merge(body, contents_of(server), dict.fromkeys(owned, "owner"), explained=explained)
    assert after(server, merged.body) == after(server, document(asked | (held & owned)))
    assert set(merged.kept) == (held & owned) - asked
    assert set(merged.unexplained) == held - asked - owned - explained
    assert body == untouched
    assert merged.kept or merged.body is body


@given(entry_sets, entry_sets, entry_sets, entry_sets)
def test_keeping_the_unexplained_still_lets_an_explained_removal_through(
    asked, held, owned, explained
):
    server, owners = document(held), dict.fromkeys(owned, "owner")
    merged = merge(
        document(asked), contents_of(server), owners, explained=explained, keep_unexplained=bool
    )
    wanted = asked | (held - (explained - owned))
    assert after(server, merged.body) == after(server, document(wanted))
