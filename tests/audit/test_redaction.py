import base64
import gzip
import html
import json
import string
from dataclasses import replace
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from armproxy import Response
from armproxy.audit.redaction import HIDDEN, MESSAGE_LIMIT, Redactor
from armproxy.testing import GROUP, Harness, default_rules

R = f"{GROUP}/providers/A.B/things/storage1"
DEPLOYMENT = f"{GROUP}/providers/Microsoft.Resources/deployments/d"
SECRET = "Zq7xW2-mK9vR4!tB8nL3pY6"
WORD = "wombat"


def redact(text, body=None, url=R, headers=None):
    return Redactor([Harness().build("PUT", url, body, headers)])(text)


def b64(text, encoding="utf-8"):
    return base64.b64encode(text.encode(encoding)).decode()


def deploying(given=None, **template):
    parameters = {name: {"value": value} for name, value in (given or {}).items()}
    return {"properties": {"parameters": parameters, "template": template}}


def machine(password):
    return {"type": "A.B/c", "apiVersion": "1", "properties": {"adminPassword": password}}


IN_FIELDS = [
    lambda s: {"properties": {"osProfile": {"adminPassword": s}}},
    lambda s: {"properties": {"protectedSettings": {"any": [{"name": s}]}}},
    lambda s: {"properties": {"appSettings": [{"name": "DB_PASS", "value": s}]}},
    lambda s: {"properties": {"secrets": [{"name": "db", "value": s}]}},
    lambda s: {"properties": {"settings": json.dumps({"apiKey": s})}},
    lambda s: deploying({"p": s}, parameters={"P": {"type": "secureString"}}),
    lambda s: deploying({"p": {"name": s}}, parameters={"p": {"type": "secureObject"}}),
    lambda s: deploying(parameters={"p": {"type": "securestring", "defaultValue": s}}),
    lambda s: deploying({"p": s}, resources=[machine("[parameters('p')]")]),
    lambda s: deploying(
        {"p": s}, variables={"v": "[parameters('p')]"}, resources=[machine("[variables('v')]")]
    ),
    lambda s: {"properties": {"templateLink": {"id": "x"}, "parameters": {"p": {"value": s}}}},
]
IN_SCRIPTS = [
    lambda s: {"properties": {"commandToExecute": f"login {s}"}},
    lambda s: {"properties": {"any": f"echo {b64(f'login {s}')} | base64 -d | bash"}},
    lambda s: {"properties": {"any": f"set -e\nlogin {s}"}},
    lambda s: {"properties": {"osProfile": {"customData": b64(s)}}},
    lambda s: {"properties": {"any": b64(f"{s} " * 20)}},
    lambda s: {"properties": {"any": f"<Logon>{html.escape(s)}</Logon>"}},
]
QUOTINGS = [
    str,
    str.upper,
    json.dumps,
    lambda s: json.dumps(json.dumps(s)),
    lambda s: "".join(c if c.isalnum() else f"\\u{ord(c):04X}" for c in s),
    lambda s: quote(s, safe=""),
    lambda s: quote(quote(s, safe="")),
    html.escape,
    lambda s: s.encode().hex(),
    lambda s: s[:12] + "...",
    b64,
    lambda s: b64(f"user:{s}"),
    lambda s: b64(s, "utf-16-le"),
]
SECRETS = st.builds(
    "{}{}{}".format,
    st.text(string.ascii_letters, min_size=8, max_size=12),
    st.text(string.punctuation + " äж", max_size=3),
    st.text(string.ascii_letters + string.digits, min_size=1, max_size=20),
)


@settings(max_examples=600)
@given(SECRETS, st.sampled_from(IN_FIELDS + IN_SCRIPTS), st.sampled_from(QUOTINGS))
def test_no_planted_secret_is_logged_however_azure_quotes_it(secret, plant, quoting):
    shown = redact(f"1 '{quoting(secret)}' 2", plant(secret), DEPLOYMENT)
    assert not any(map(str.isalnum, shown.removeprefix("1").removesuffix("2").replace(HIDDEN, "")))


@pytest.mark.parametrize("plant", IN_FIELDS)
def test_a_plain_word_is_hidden_and_the_sentence_stays(plant):
    text = "The value '{}' is not allowed in this region."
    assert redact(text.format(WORD), plant(WORD), DEPLOYMENT) == text.format(HIDDEN)


@pytest.mark.parametrize(
    ("text", "sent"),
    [
        ("Bad value 'CANARY12x'.", {"body": {"a": [{"b": "Canary12x"}]}}),
        ("Bad password canary.", {"body": {"settings": "Server=a;Password=canary;"}}),
        ("Bad password canary.", {"body": {"link": "amqp://me:canary@host"}}),
        ("Bad canary.", {"body": deploying(resources=[machine("[concat('canary', 'x')]")])}),
        ("Bad canary.", {"body": {"password": b64("canary")}}),
        ("Bad signature canary%2B1.", {"url": f"{R}?sig=canary%2B1"}),
        ("Bad header canary.", {"headers": {"x-key": "canary"}}),
        (
            "Bad canary.",
            {
                "url": f"{GROUP}/providers/Microsoft.KeyVault/vaults/v/secrets/s",
                "body": {"properties": {"value": "canary"}},
            },
        ),
        ("Token eyJhbGciOiJub25l.canary.sig was refused.", {}),
        ("See https://a.test/b?sv=1&x=canary now.", {}),
        ("See https://me:canary@a.test now.", {}),
        ("AccountName=a;AccountKey=canary;", {}),
        ("AccountKey%3Dcanary", {}),
        ('{"clientSecret":"canary"}', {}),
        ('{\\"password\\": \\"canary\\"}', {}),
        ("-----BEGIN PRIVATE KEY-----\ncanary", {}),
        ("Key canary" + "A" * 80 + "== is old.", {}),
        ("Secret abc8Q~canary" + "x" * 28 + " is wrong.", {}),
        ("Key canary" + "x" * 46 + "JQQJ99" + "x" * 26 + " is wrong.", {}),
    ],
)
def test_what_is_or_looks_like_a_secret_is_hidden(text, sent):
    shown = redact(text, **sent)
    assert (HIDDEN in shown, "canary" in shown.lower()) == (True, False)


ORDINARY = deploying(
    {"size": "Standard_D64s_v5", "adminPassword": SECRET},
    parameters={"adminPassword": {"type": "securestring", "metadata": {"description": "a\nb"}}},
    resources={
        "vault_secrets": {
            "type": "Microsoft.KeyVault/vaults",
            "apiVersion": "2023-07-01",
            "name": "default",
            "tags": {"note": "template validation of the operation in this region"},
            "properties": {
                "createMode": "default",
                "accessPolicies": [{"permissions": {"secrets": ["list"]}}],
                "keyData": "ssh-rsa " + "A" * 400,
                "subscriptionId": "allowed",
            },
        }
    },
)


@pytest.mark.parametrize(
    "text",
    [
        "Deployment template validation failed",
        "The operation is not allowed in this region",
        "The parent resource 'default' was not found",
        "The size Standard_D64s_v5 is not in the list for a securestring.",
    ],
)
def test_an_ordinary_message_stays_readable(text):
    assert redact(text, ORDINARY, DEPLOYMENT) == text


def test_a_message_is_short_and_a_secret_with_few_letters_is_hidden():
    assert len(redact("word " * 9999)) == MESSAGE_LIMIT
    assert redact("Not a$#!b, but ab.", {"password": "a$#!b"}) == "Not [hidden], but ab."


def test_a_compressed_body_is_checked_and_one_that_cannot_be_read_allows_no_message():
    body = gzip.compress(b'{"password": "canary"}')
    assert redact("No canary.", body, headers={"Content-Encoding": "gzip"}) == "No [hidden]."
    assert redact("No.", b"packed", headers={"Content-Encoding": "br"}) == ""
    assert redact("No.", b"{a: 'canary") == ""
    assert Redactor([replace(Harness().build("PUT", R), stream=object())])("No.") == ""


async def fails_quoting(proxy, body):
    def accept(request, below):
        if not request.is_write:
            return below(request)
        error = {"code": "Broke", "message": f"It printed {WORD}."}
        headers = proxy.azure.operations.start(request, lambda: error)
        return Response.of(202, None, {"Location": headers["Location"]})

    proxy.azure.intercepts.append(accept)
    location = (await proxy.send("PUT", R, body)).headers.get("Location")
    await proxy.clock.alarm(5)
    return location


@pytest.mark.parametrize("plant", [IN_FIELDS[0], IN_SCRIPTS[1]])
async def test_a_failure_that_is_read_twice_logs_its_code_and_the_client_gets_it_whole(plant):
    proxy = Harness(*default_rules())
    location = await fails_quoting(proxy, plant(WORD))
    for _ in range(2):
        assert WORD in (await proxy.send("GET", location)).error.message
    logged = [record["error"] for record in proxy.records if "error" in record]
    assert [error["code"] for error in logged] == ["Broke", "Broke"]
    assert WORD not in json.dumps(proxy.records)
