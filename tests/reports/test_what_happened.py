"""What changed, what timed out, and where a permission can be granted."""

import pytest

from armproxy.reports import account
from armproxy.testing import GROUP, Harness
from tests.reports.logs import line, log_of, report_of

TABLE = f"{GROUP}/providers/Microsoft.Network/routeTables/egress"
BODY = {"location": "westus2", "tags": {"team": "a"}}


async def changes_by(*calls):
    harness = Harness()
    harness.azure.resources.put(TABLE, BODY)
    for method, *body in calls:
        await harness.send(method, TABLE, *body)
    assert b"canary" not in log_of(harness)
    return [(one.change, one.properties) for one in report_of(log_of(harness)).resources]


@pytest.mark.parametrize(
    ("calls", "expected"),
    [
        ([("GET",), ("PUT", BODY)], []),
        ([("GET",), ("PUT", BODY | {"tags": {"team": "canary"}})], [("changed", ["tags.team"])]),
        ([("GET",), ("PATCH", {"properties": {"x": ["canary"]}})], [("changed", ["x"])]),
        ([("GET",), ("PATCH", {"@odata.type": "#a", "kind": "canary"})], [("changed", ["kind"])]),
        ([("GET",), ("PATCH", {"kind": "canary" * 6000})], [("changed", [])]),
        ([("DELETE",), ("GET",), ("PUT", BODY)], [("replaced", [])]),
        ([("DELETE",), ("GET",), ("DELETE",)], [("deleted", [])]),
    ],
)
async def test_only_what_changed_is_listed_and_only_by_name(calls, expected):
    assert await changes_by(*calls) == expected


def unfinished(name):
    about = {"exchange": name, "operation": name, "path": f"/providers/A.B/things/{name}"}
    return line("request", **about) + line("operation", **about, outcome="unknown", abandoned=True)


@pytest.mark.parametrize(
    ("stop", "is_time_out"),
    [
        ({"exit_code": 1}, True),
        ({"exit_code": 1, "interrupted": True}, False),
        ({"exit_code": 0}, False),
    ],
)
def test_a_time_out_names_all_that_it_hit(stop, is_time_out):
    verdict = report_of(unfinished("a") + unfinished("b") + line("stop", **stop)).verdict
    assert ("The client timed out on things/a, things/b." in verdict) == is_time_out


def test_one_failure_does_not_stand_for_all():
    failures = (line("request", n, status=400, path=f"/providers/A.B/things/{n}") for n in range(3))
    assert "3 calls did not succeed" in report_of(b"".join(failures)).verdict


@pytest.mark.parametrize(
    ("action", "path", "facts", "scope"),
    [
        (
            "Microsoft.Authorization/roleAssignments/write",
            f"{TABLE}/providers/Microsoft.Authorization/roleAssignments/7d20",
            {},
            TABLE,
        ),
        ("Microsoft.Network/routeTables/write", TABLE, {"creates": True}, GROUP),
        ("Microsoft.Network/routeTables/write", TABLE, {"existed": True}, TABLE),
        ("Microsoft.Network/routeTables/delete", TABLE, {"method": "DELETE"}, TABLE),
    ],
)
def test_a_permission_is_asked_for_at_a_scope_that_exists(action, path, facts, scope):
    error = {"code": "AuthorizationFailed", "denials": [{"action": action, "scope": path}]}
    report = report_of(line("request", path=path, status=403, error=error, **facts))
    assert account.sections(report)[0].items[0].details == [("scope", scope)]
    assert "7d20." not in report.verdict.partition("lacks")[2]


def test_a_permission_on_a_linked_resource_is_asked_for_there_and_not_above():
    denial = {"action": "Microsoft.Network/routeTables/write", "scope": TABLE, "linked": True}
    error = {"code": "LinkedAuthorizationFailed", "denials": [denial]}
    report = report_of(line("request", status=403, error=error, creates=True))
    assert [one.grant_at for one in report.denials] == [TABLE]
