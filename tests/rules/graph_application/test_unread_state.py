"""An update never removes an entry because a state could not be read."""

import io
import json
import os
import zipfile
from datetime import UTC, datetime

import pytest

from armproxy import Response, Run
from armproxy.stacks import StateError
from tests.rules.graph_application.support import (
    AZ,
    URL,
    A,
    B,
    inline_web,
    parse_state,
    resource,
    roles,
    state,
    web,
    web_owner,
    whole,
)

GONE = {"state_files": ("no such file",)}


def saved_plan(**members):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as plan:
        for name, text in members.items():
            plan.writestr(name.replace("_", "-"), text)
    return content.getvalue()


@pytest.mark.parametrize("settings", [GONE, {}], ids=["one that fails", "none at all"])
class TestWithNoStateThatCanBeRead:
    async def test_a_removal_is_refused_with_the_settings_that_help(self, scenario, settings):
        app = scenario(web(A, B), None, **settings)
        reply = await app.update(**web(B))
        assert (reply.status, app.azure.writes, app.detail("at_stake")) == (400, [], [A])
        for advice in ("--state or --state-command", 'without_state = "warn"', A):
            assert advice in reply.error.message

    async def test_an_update_that_removes_nothing_lands(self, scenario, settings):
        app = scenario(web(A), None, **settings)
        assert ((await app.update(**web(A, B))).status, app.web) == (204, [A, B])

    async def test_the_user_can_opt_out(self, scenario, settings):
        app = scenario(web(A), None, without_state="warn", **settings)
        assert ((await app.update()).status, app.web) == (204, [])
        assert "NO STATE COULD BE READ" in await app.summary()

    async def test_keep_removes_nothing_so_the_update_lands(self, scenario, settings):
        app = scenario(web(A), None, unexplained="keep", **settings)
        assert ((await app.update()).status, app.web) == (204, [A])

    async def test_a_failed_lookup_cannot_show_that_nothing_goes(self, scenario, settings):
        app = scenario(web(A), None, **settings)
        app.reads_give(Response.of(403))
        assert ((await app.update()).status, app.web) == (400, [A])

    async def test_the_refusal_names_what_the_provider_switched_off(self, scenario, settings):
        """A standalone resource made the role, and could be disabling it for its own deletion."""
        app = scenario(web(A), None, **settings)
        await app.narrow(roles(r=True))
        await app.narrow(roles(r=False))
        assert "left disabled: appRoles r" in (await app.update()).error.message

    async def test_observing_only_records_the_refusal(self, scenario, settings):
        app = scenario(web(A), None, observe=True, **settings)
        assert (await app.update()).status == 204
        assert [(r["decision"], r["applied"]) for r in app.decisions] == [("refuse", False)]


@pytest.mark.parametrize(("settings", "status"), [({}, 204), (GONE, 400)])
async def test_another_client_needs_no_state_unless_one_was_named(scenario, settings, status):
    app = scenario(web(A), None, **settings)
    assert (await app.send("PATCH", URL, whole(), AZ)).status == status


async def test_one_state_explains_nothing_while_another_fails(scenario):
    app = scenario(web(A), [inline_web(A)], state_commands=("false",))
    assert ((await app.update()).status, app.web) == (400, [A])


@pytest.mark.parametrize(
    ("named", "status", "left"), [([inline_web(B)], 204, [A]), ([], 400, [A, B])]
)
async def test_naming_the_applications_state_makes_up_for_the_found_one(
    scenario, install, tmp_path, named, status, left
):
    (tmp_path / "main.tf").touch()
    install("terraform", "exit 1")
    app = scenario(web(A, B), find_state=True)
    app.state_file.write_text(state(web_owner(A), *named))
    assert ((await app.update()).status, app.web) == (status, left)


@pytest.mark.parametrize(
    ("template", "age", "status"), [("t", 5, 204), ("t", 3600, 400), (None, 5, 400)]
)
async def test_only_a_new_application_from_a_template_may_be_in_no_state(
    scenario, template, age, status
):
    app = scenario(web(A) | {"applicationTemplateId": template})
    app.state_file.write_text(state())
    created = datetime.fromtimestamp(app.clock.now() - age, UTC)
    app.application["createdDateTime"] = f"{created:%Y-%m-%dT%H:%M:%S}.1234567Z"
    assert (await app.update()).status == status


@pytest.mark.parametrize(("is_applying", "status"), [(True, 204), (False, 400)])
async def test_a_folder_with_no_state_is_the_senders_only_during_its_first_apply(
    scenario, install, tmp_path, is_applying, status
):
    install("terraform", ":")
    for name in ["main.tf"] + ["terraform.tfstate", ".terraform.tfstate.lock.info"] * is_applying:
        (tmp_path / name).touch()
    app = scenario(web(A), None, find_state=True)
    assert (await app.update()).status == status


async def test_a_state_that_was_emptied_under_the_lock_is_not_a_new_one(
    scenario, install, tmp_path
):
    install("terraform", ":")
    for name in ("main.tf", "terraform.tfstate", ".terraform.tfstate.lock.info"):
        (tmp_path / name).touch()
    os.utime(tmp_path / ".terraform.tfstate.lock.info", (0, 0))
    app = scenario(web(A), None, find_state=True)
    assert "it is empty" in (await app.update()).error.message


class TestASavedPlan:
    async def test_it_has_the_owners_and_tells_what_a_refresh_copied(self, scenario):
        app = scenario(web(A, B))
        app.state_file.write_bytes(
            saved_plan(
                tfstate=state(inline_web(A, B), web_owner(A)),
                tfstate_prev=state(inline_web(), web_owner(A)),
            )
        )
        await app.update()
        assert (app.web, app.detail("unexplained")) == ([A], [B])

    async def test_what_its_apply_made_long_ago_is_still_owned(self, scenario):
        app = scenario({})
        before = state(resource(""))
        app.state_file.write_bytes(saved_plan(tfstate=before, tfstate_prev=before))
        await app.narrow(web(A))
        app.clock.advance(3000)
        await app.update()
        assert app.web == [A]

    @pytest.mark.parametrize(
        "data", [saved_plan(canary="canary"), saved_plan(tfstate=state() * 9)[:60]], ids="ab"
    )
    def test_another_zip_file_or_half_a_plan_is_an_error(self, data):
        with pytest.raises(StateError, match="not a whole saved plan"):
            parse_state(data)

    def test_the_output_of_show_is_read_through_its_modules(self):
        values = web_owner(A)["instances"][0]["attributes"]
        shown = {"address": "module.m.x", "type": web_owner()["type"], "values": values}
        module = {"resources": [shown | {"mode": "managed"}, shown | {"mode": "data"}]}
        prior = {"values": {"root_module": {"child_modules": [module]}}}
        plan = json.dumps({"planned_values": {}, "prior_state": prior})
        [found] = parse_state(plan.encode()).resources
        assert (found.address, found.entries) == ("module.m.x", {"web.redirectUris": [A]})


@pytest.mark.parametrize(
    ("command", "path", "is_rewritten", "status"),
    [
        (["terraform", "apply"], "terraform.tfstate", True, 204),
        (["terraform", "apply"], "other.tfstate", False, 400),
        (["make"], "terraform.tfstate", False, 204),
        (["make"], "terraform.tfstate", True, 400),
    ],
)
async def test_a_state_that_locks_readers_out_was_read_before_the_command_started(
    scenario, install, tmp_path, command, path, is_rewritten, status
):
    """As on Windows. After a write, a script's apply may not be its first, so that read is void."""
    install("terraform", "exit 1")
    (tmp_path / "main.tf").touch()
    (file := tmp_path / path).write_text(state(web_owner(A)))
    app = scenario(web(A), None, find_state=True, run=Run(command))
    app.engine.start_findings()
    (tmp_path / ".terraform.tfstate.lock.info").touch()
    if is_rewritten:
        os.utime(file, (0, 0))
    assert ((await app.update()).status, app.web) == (status, [A])
