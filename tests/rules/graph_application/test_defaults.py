"""With no setting, nothing is lost that the sender's plan did not show."""

import json

import pytest

from tests.rules.faults import STRANGER
from tests.rules.graph_application.support import (
    AZ,
    ID,
    PROVIDER,
    URL,
    A,
    B,
    Scenario,
    inline_web,
    resource,
    roles,
    web,
    web_owner,
    whole,
)


async def refresh(app, **who):
    for url in (URL, f"{URL}/owners"):
        await app.send("GET", url, None, PROVIDER, **who)


async def test_what_the_senders_tool_never_knew_is_kept(tmp_path):
    app = Scenario(tmp_path, web(A))
    await refresh(app)
    app.application.update(web(A, B))
    await app.send("GET", URL, None, PROVIDER)  # In the middle of the update.
    await refresh(app, caller=STRANGER)
    assert (await app.update()).ok
    assert (app.web, app.detail("kept"), app.detail("unexplained")) == ([B], [B], [A])
    assert "apply a plan that shows its removal" in app.decisions[-1]["reason"]


async def test_a_removal_that_the_state_lists_goes_through(tmp_path):
    app = Scenario(tmp_path, web(A, B), [inline_web(A)])
    await app.update()
    assert app.web == [B]


@pytest.mark.parametrize(("outputs", "left"), [({}, [A]), (web(A), [])])
async def test_pulumi_removes_what_its_refresh_has_read(tmp_path, outputs, left):
    app = Scenario(tmp_path, web(A))
    own = {"urn": "u", "type": "azuread:index/application:Application", "id": ID, "inputs": {}}
    export = {"version": 3, "deployment": {"resources": [own | {"outputs": outputs}]}}
    app.state_file.write_text(json.dumps(export))
    await app.update()
    assert app.web == left


async def test_a_script_removes_what_it_has_just_read(tmp_path):
    app = Scenario(tmp_path, web(A))
    await app.send("GET", URL, None, AZ)
    await app.send("PATCH", URL, whole(), AZ)
    assert app.web == []


@pytest.mark.parametrize(("is_shown", "left"), [(True, []), (False, [A])])
async def test_an_entry_that_was_revoked_after_a_read_showed_it_stays_revoked(
    tmp_path, is_shown, left
):
    app = Scenario(tmp_path, web(), [web_owner(A)])
    await app.narrow(web(A))
    if is_shown:
        await app.send("GET", URL, None, PROVIDER)
    # With no such read, this looks the same as a lookup that lags.
    app.application.update(web())
    await app.update()
    assert app.web == left


@pytest.mark.parametrize("is_read_back", [True, False])
async def test_an_entry_that_was_added_after_a_partial_update_stays(tmp_path, is_read_back):
    app = Scenario(tmp_path, web(), [web_owner(A)])
    await app.narrow(web(A))
    if is_read_back:
        await app.send("GET", URL, None, PROVIDER)
    app.application.update(web(A, B))
    await app.update()
    assert app.web == [A, B]


async def test_an_entry_that_was_added_again_after_its_removal_showed_stays(tmp_path):
    app = Scenario(tmp_path, web(A), [web_owner(A)])
    await app.narrow(web())
    await app.send("GET", URL, None, PROVIDER)
    app.application.update(web(A))
    await app.update()
    assert app.web == [A]


OWN_ROLE = resource("app_role", role_id="r")


@pytest.mark.parametrize(
    ("held", "resources", "settings", "is_refused"),
    [
        (roles(r=True), None, {}, True),
        (roles(r=True), [], {"unexplained": "refuse"}, True),
        (roles(r=True) | web(A), [OWN_ROLE], {"unexplained": "refuse"}, True),
        (roles(r=True), [OWN_ROLE], {"unexplained": "refuse"}, False),
        (roles(r=True) | web(A), [OWN_ROLE], {}, False),
        (roles(r=True), None, {"without_state": "warn"}, False),
    ],
)
async def test_an_update_that_will_be_refused_disables_nothing(
    tmp_path, held, resources, settings, is_refused
):
    app = Scenario(tmp_path, held, resources, **settings)
    disabling = await app.narrow(roles(r=False))
    assert (disabling.ok, app.roles) == (not is_refused, {"r": is_refused})
    assert (await app.update()).ok != is_refused
