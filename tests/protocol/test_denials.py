import msgspec
import pytest

from armproxy import AzureError, Response
from armproxy.audit import fields
from armproxy.audit.redaction import Redactor
from armproxy.protocol.denials import Denial, denials_in
from armproxy.testing import GROUP, Harness
from tests.rules.faults import always

CLIENT = "The client 'ci' with object id 'o'"
NIC = f"{GROUP}/providers/Microsoft.Network/networkInterfaces/nic"
SUBNET = f"{GROUP}/providers/Microsoft.Network/virtualNetworks/private-hub/subnets/a"
WRITE = "Microsoft.Network/networkInterfaces/write"
JOIN = "Microsoft.Network/virtualNetworks/subnets/join/action"


def direct(action, scope):
    return (
        f"{CLIENT} does not have authorization to perform action '{action}' over scope '{scope}' "
        "or the scope is invalid."
    )


def linked(actions, scopes, plural="(s)"):
    return (
        f"{CLIENT} has permission to perform action '{WRITE}' on scope '{NIC}'; however, it does "
        f"not have permission to perform action{plural} '{actions}' on the linked scope(s) "
        f"'{scopes}' (respectively) or the linked scope(s) are invalid."
    )


def in_template(action, scope):
    return (
        f"Authorization failed for template resource 'x' of type 'A.B/c'. {CLIENT} does not have "
        f"permission to perform action '{action}' at scope '{scope}'."
    )


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (direct(WRITE, NIC), [Denial(WRITE, NIC)]),
        (direct(WRITE, "/"), [Denial(WRITE, "/")]),
        (linked(JOIN, SUBNET), [Denial(JOIN, SUBNET, True)]),
        (linked("read", SUBNET, plural=""), [Denial("read", SUBNET, True)]),
        (linked(JOIN, f"{SUBNET},{NIC}"), [Denial(JOIN, SUBNET, True), Denial(JOIN, NIC, True)]),
        (
            linked(f"{JOIN},{WRITE}", f"{SUBNET}, {NIC}"),
            [Denial(JOIN, SUBNET, True), Denial(WRITE, NIC, True)],
        ),
        (
            f"It failed: '{in_template(WRITE, NIC)}:{in_template(JOIN, SUBNET)}'.",
            [Denial(WRITE, NIC), Denial(JOIN, SUBNET)],
        ),
        (
            f"{CLIENT} has an authorization with ABAC condition that is not fulfilled to perform "
            f"action '{WRITE}' over scope '{NIC}' or the scope is invalid.",
            [Denial(WRITE, NIC)],
        ),
        (
            f"The client has permission to perform action '{JOIN}' on scope '{NIC}', however the "
            "current tenant 't' is not authorized to access linked subscription 's'.",
            [],
        ),
        (direct("<script>", NIC), []),
        (direct(WRITE, "hunter2"), []),
    ],
)
def test_only_what_is_missing_is_read(message, expected):
    assert list(denials_in(AzureError("Any", message))) == expected


def test_a_denial_is_found_once_at_any_depth():
    inner = {"code": "AuthorizationFailed", "message": direct(WRITE, NIC)}
    again = {"code": "AuthorizationFailed", "message": direct(WRITE.lower(), NIC.upper())}
    module = {"code": "Conflict", "details": [inner]}
    body = {"error": {"code": "DeploymentFailed", "details": [module, again]}}
    assert denials_in(Response.of(400, body).error) == (Denial(WRITE, NIC),)


async def test_a_denied_read_is_logged_with_no_rule():
    client = Harness()
    always(client, "GET", 403, "AuthorizationFailed", direct("A.B/c/read", NIC))
    await client.send("GET", NIC)
    [record] = client.events("request")
    assert record["error"]["denials"] == [{"action": "A.B/c/read", "scope": NIC}]


@pytest.mark.parametrize(("with_messages", "scope"), [(True, {"scope": SUBNET}), (False, {})])
def test_a_scope_that_the_path_lacks_is_logged_only_with_messages(with_messages, scope):
    error = AzureError("LinkedAuthorizationFailed", linked(JOIN, SUBNET))
    request = Harness().build("PUT", NIC, {"properties": {"subnet": {"id": SUBNET}}})
    logged = fields.error_of(error, Redactor([request]) if with_messages else None, NIC)
    assert msgspec.to_builtins(logged.denials) == ({"action": JOIN, "linked": True} | scope,)
