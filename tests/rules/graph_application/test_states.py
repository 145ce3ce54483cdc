import json

import pytest

from armproxy.stacks import StateError
from armproxy_rules.graph_application.ownership import file_of
from tests.rules.graph_application.support import (
    API,
    ID,
    A,
    parse_state,
    resource,
    state,
    web,
    web_owner,
)

SECRET = {"4dabf18193072939515e22adb298388d": "1b47061264138c4ac30d75fd1eb44270"}
CLAIMS = {
    "accessTokens": [{"name": "a"}],
    "idTokens": [{"name": "i"}],
    "saml2Tokens": [{"name": "s"}],
}
EVERYTHING = {
    "requiredResourceAccess": [f"{API}/Role/r", f"{API}/Scope/s"],
    "appRoles": ["role"],
    "api.oauth2PermissionScopes": ["scope"],
    "api.knownClientApplications": ["client"],
    "identifierUris": ["api://App"],
    "web.redirectUris": ["https://Web"],
    "spa.redirectUris": ["https://SPA"],
    "publicClient.redirectUris": ["https://PublicClient"],
    "optionalClaims.accessToken": ["a"],
    "optionalClaims.idToken": ["i"],
    "optionalClaims.saml2Token": ["s"],
    "isFallbackPublicClient": ["true"],
}


def pulumi(kind, inputs, **more):
    """The names are those of pulumi-azuread 5.47.2."""
    token = f"azuread:index/application{kind}:Application{kind}"
    parent = {"applicationId": f"/applications/{ID}"} if kind else {}
    return {
        "urn": f"urn:pulumi:prod::shop::{token}::x",
        "custom": True,
        "id": f"/applications/{ID}/part" if kind else f"/applications/{ID}",
        "type": token,
        "inputs": parent | inputs,
        "outputs": parent | inputs,
    } | more


def export(*resources):
    stack = {"urn": "urn:pulumi:prod::shop::pulumi:pulumi:Stack::s", "type": "pulumi:pulumi:Stack"}
    deployment = {"manifest": {"time": "2026-01-01T00:00:00Z"}, "resources": [stack, *resources]}
    return json.dumps({"version": 3, "deployment": deployment})


def entries(text, standalone=True):
    found = (r for r in parse_state(text.encode()).of(ID) if r.standalone == standalone)
    return {name: keys for one in found for name, keys in one.entries.items()}


def test_every_standalone_resource_of_pulumi_is_read():
    uris = [
        pulumi("RedirectUris", {"type": kind, "redirectUris": [f"https://{kind}"]})
        for kind in ("Web", "SPA", "PublicClient")
    ]
    text = export(
        pulumi("ApiAccess", {"apiClientId": API, "roleIds": ["R"], "scopeIds": ["S"]}),
        pulumi("AppRole", {"roleId": "ROLE"}),
        pulumi("PermissionScope", {"scopeId": "scope"}),
        pulumi("KnownClients", {"knownClientIds": ["CLIENT"]}),
        pulumi("IdentifierUri", {"identifierUri": "api://App"}),
        pulumi("OptionalClaims", CLAIMS),
        pulumi("FallbackPublicClient", {"enabled": True}),
        *uris,
    )
    assert entries(text) == EVERYTHING


def test_what_a_pulumi_application_declares_is_read_and_what_it_only_saw_is_not():
    accesses = [{"id": "r", "type": "Role"}, {"id": "s", "type": "Scope"}]
    inputs = {
        "requiredResourceAccesses": [{"resourceAppId": API, "resourceAccesses": accesses}],
        "appRoles": [{"id": "role"}],
        "api": {"oauth2PermissionScopes": [{"id": "scope"}], "knownClientApplications": ["client"]},
        "identifierUris": ["api://App"],
        "web": {"redirectUris": ["https://Web"]},
        "singlePageApplication": {"redirectUris": ["https://SPA"]},
        "publicClient": {"redirectUris": ["https://PublicClient"]},
        "optionalClaims": CLAIMS,
        "fallbackPublicClientEnabled": True,
    }
    text = export(pulumi("", inputs, outputs=inputs | web(A)))
    assert entries(text, standalone=False) == EVERYTHING


@pytest.mark.parametrize("mark", ["external", "pendingReplacement"])
def test_a_pulumi_resource_that_is_only_read_or_already_deleted_owns_nothing(mark):
    assert entries(export(pulumi("AppRole", {"roleId": "r"}, **{mark: True}))) == {}


def test_a_pulumi_secret_is_read_if_it_is_shown_and_reported_if_not():
    shown = pulumi("AppRole", {"roleId": SECRET | {"plaintext": '"r"'}})
    hidden = pulumi("AppRole", {"roleId": SECRET | {"ciphertext": "v1:x"}})
    beside = pulumi("AppRole", {"roleId": "r", "applicationId": SECRET | {"ciphertext": "v1:x"}})
    assert entries(export(shown)) == entries(export(beside)) == {"appRoles": ["r"]}
    assert len(parse_state(export(shown, hidden, beside).encode()).hidden) == 1


async def test_an_encrypted_field_is_reported_with_the_way_to_read_it(scenario):
    app = scenario(web(A))
    uris = {"type": "Web", "redirectUris": SECRET | {"ciphertext": "v1:x"}}
    app.state_file.write_text(export(pulumi("RedirectUris", uris)))
    await app.update()
    assert "--show-secrets" in app.decisions[0]["reason"]


def test_an_address_has_its_modules_and_keys():
    owner = web_owner(A)
    [instance] = owner["instances"]
    owner["module"] = 'module.a["x"].module.b'
    owner["instances"] = [instance | {"index_key": key} for key in (0, 'é "q"')]
    start = 'module.a["x"].module.b.azuread_application_redirect_uris.x'
    found = parse_state(state(owner).encode()).resources
    assert [one.address for one in found] == [f"{start}[0]", f'{start}["é \\"q\\""]']


def test_a_data_source_owns_and_explains_nothing():
    assert parse_state(state(resource("") | {"mode": "data"}).encode()).resources == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
def test_a_file_saved_on_windows_reads_the_same(encoding):
    text = json.dumps(json.loads(state(web_owner(A))), indent=2).replace("\n", "\r\n")
    [found] = parse_state(text.encode(encoding)).resources
    assert found.entries == {"web.redirectUris": [A]}


def test_an_ownership_file_says_what_its_state_said_and_nothing_more():
    parent = resource(
        "", notes="canary", password=[{"value": "canary"}], web=[{"redirect_uris": [A]}]
    )
    read = parse_state(state(parent, resource("password", value="canary"), web_owner(A)).encode())
    written = file_of(read.resources)
    assert b"canary" not in written
    assert len(read.resources) == 2
    assert parse_state(written).resources == read.resources


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b" \n", "empty"),
        (b'{"version": 4, "resources": [canary', "not valid JSON"),
        (b"\xff\xfe\xfd", "not valid JSON"),
        (b'{"canary": ' + b"[" * 100_000, "not valid JSON"),
        (b'["canary"]', "shape"),
        (b'{"version": 4, "resources": ["canary"]}', "shape"),
        (b'{"version": 3, "backend": {}}', "terraform state pull"),
        (b'{"encryption_version": "v0", "encrypted_data": "canary"}', "tofu state pull"),
        (b'{"armproxy_ownership": 2}', "another version"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused_with_its_cause_and_none_of_its_text(data, cause):
    with pytest.raises(StateError, match=cause) as caught:
        parse_state(data)
    assert "canary" not in str(caught.value)


@pytest.mark.parametrize(
    "uri", ["https://u:canary@a.test/", "https://a.test/?code=canary", "https://a.test/#canary"]
)
def test_an_ownership_file_tells_uris_apart_without_their_secrets(uri):
    read = parse_state(state(web_owner(uri, uri.replace("canary", "canary2"))).encode())
    written = file_of(read.resources)
    assert b"canary" not in written
    assert len(set(parse_state(written).resources[0])) == 2
