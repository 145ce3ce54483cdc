"""Fuzzes the project's own parsers. It is not part of CI; keep each finding as a test.

pip install atheris && python -m tests.fuzz TARGET -max_total_time=60
"""

import json
import sys
from contextlib import suppress

import atheris

from tests.rules.pim.kit import may_read_pim

with atheris.instrument_imports(include=["armproxy", "armproxy_rules"]):
    from armproxy import GraphPath, Headers, Request, ResourceId, Response, dumps, loads
    from armproxy.audit import records
    from armproxy.audit.redaction import Redactor
    from armproxy.engine.replies import with_notes
    from armproxy.operations.tracker import Tracker
    from armproxy.protocol.callers import caller_of
    from armproxy.protocol.documents import TooLargeError, UnreadableError
    from armproxy.protocol.lookups import lookup_for
    from armproxy.stacks import StateError
    from armproxy.transport import addresses, links
    from armproxy.transport.access import Access
    from armproxy_rules.graph_application.ownership import file_of
    from armproxy_rules.pim import templates, times
    from armproxy_rules.pim.access import KINDS
    from armproxy_rules.templates.modules import UntouchableError
    from armproxy_rules.templates.skips import without_skips
    from tests.rules.graph_application.support import parse_state

WRITE = Request("PUT", "/subscriptions/s/providers/A.B/c/d?api-version=2020-01-01")
GUID = "aaaaaaaa-0000-4000-8000-000000000001"


def documents(data):
    try:
        strict = json.loads(data.decode(), parse_constant=int)
    except (ValueError, RecursionError):
        with suppress(UnreadableError):
            loads(data)
        return
    # A long integer is read as a float that keeps its digits, so compare what is written.
    with suppress(TooLargeError, TypeError):
        assert json.loads(dumps(loads(data))) == strict


def paths(data):
    path = "/" + data.decode(errors="surrogateescape")
    GraphPath.parse(path)
    request = Request("PUT", path)
    dumps(records.call_fields("x", request) | records.reply_fields(request, None))
    Redactor([request])(path)
    resource = request.resource
    if resource and path.isascii() and not any("/" in s or "\\" in s for s in resource.segments):
        assert ResourceId.parse(resource.path) == resource


def replies(data):
    for status in (200, 400):
        response = Response(status, body=data)
        if response.error:
            dumps(records.error_fields(response.error, Redactor([Request("PUT", "/", body=data)])))
        with_notes(response, ["note"])
        links.pointed_at("localhost:1", WRITE, response)


def headers(data):
    text = data.decode("latin-1")
    dumps(vars(caller_of(text)))
    Access("password").accepts(text)
    with suppress(ValueError):
        host, port = addresses.split_authority(text)
        assert host.isprintable()
        addresses.bypasses(text.split(), host, port)
    response = Response(202, headers=Headers(((b"Location", data), (b"Retry-After", data))))
    Tracker(print).begin(WRITE, response, None, 0)
    if request := lookup_for(WRITE, text):
        assert request.host.endswith(WRITE.host)
        assert request.target.isprintable()
        assert " " not in request.target


def states(data):
    """The input is a whole state, and then the attributes of each kind of resource."""
    terraform = (
        b'{"version":4,"resources":[{"mode":"managed","type":"azuread_application%b","name":"n",'
        b'"instances":[{"attributes":{"id":"/applications/%b",%b}}]}]}'
    )
    kinds = (b"", b"_api_access", b"_redirect_uris", b"_app_role", b"_optional_claims")
    for state in (data, *(terraform % (kind, GUID.encode(), data) for kind in kinds)):
        with suppress(StateError):
            parse_state(file_of(parse_state(state).resources))


def templates(data):
    name, _, condition = data.decode("latin-1").partition("\0")
    times.after(times.moment(name) or 0, condition)
    for type_name, kind in KINDS.items():
        template = {"resources": [{"type": type_name, "name": name, "condition": condition}]}
        may_read_pim(template)
        without_skips(template)
        with suppress(UntouchableError):
            edited = templates.with_skips(template, {kind: [GUID]})
            assert without_skips(edited) == template


if __name__ == "__main__":
    target = globals()[sys.argv.pop(1)]
    atheris.Setup(sys.argv, target)
    atheris.Fuzz()
