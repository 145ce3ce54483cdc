"""The whole catalog is walked, and its generator is tried on small sources."""

import re
import subprocess
import sys

import pytest

from armproxy import Request, effects
from armproxy.protocol import catalog
from armproxy.testing import GROUP
from scripts.catalog import bicep, merging, sdk
from scripts.catalog.sdk_models import Models

TYPES = {name: catalog.type_of(name) for name in catalog.type_names()}
# Evidence that the generator does not use: it goes by the verbs that read.
WRITING_VERB = re.compile(
    "add|approve|assign|attach(?!ed)|cancel|create|deallocate|delete|deploy|detach|disable|enable"
    "|failover|install|migrate|move|patch|power|purge|reboot|redeploy|regenerate|register|reimage"
    "|remove|renew|reset|restart|restore|resume|revoke|rotate|run|scale|set|start|stop|suspend"
    "|swap|sync|trigger|unregister|update|upgrade|upload"
)


def path_of(kind, name="x"):
    namespace, *types = kind.split("/")
    return "/".join([f"{GROUP}/providers/{namespace}", *(f"{one}/{name}" for one in types)])


def post(kind, action, name="x"):
    return Request("POST", f"{path_of(kind, name)}/{action.replace('*', 'x')}")


def actions(table):
    return [(kind, action) for kind, entry in TYPES.items() for action in getattr(entry, table)]


def test_no_writing_operation_passes_as_a_read():
    reviewed = catalog.reviewed
    writing = [one for one in actions("writes") if "/".join(one) not in reviewed("reads")]
    writing += [one for one in actions("reads") if "/".join(one) in reviewed("writes")]
    assert len(writing) > 1000
    for name in ("x", "list", "listKeys"):
        assert [one for one in writing if effects.only_reads(post(*one, name))] == []


def test_nothing_that_is_named_with_a_writing_verb_passes():
    named = [one for one in actions("reads") + actions("writes") if WRITING_VERB.match(one[1])]
    assert len(named) > 500
    passing = {"/".join(one) for one in named if effects.only_reads(post(*one))}
    assert passing == set()


def test_no_other_method_passes_on_any_type():
    for kind in TYPES:
        for method in ("PUT", "PATCH", "DELETE"):
            assert not effects.only_reads(Request(method, path_of(kind, "list")))


def test_every_reading_action_passes():
    reading = [one for one in actions("reads") if "/".join(one) not in catalog.reviewed("writes")]
    reading += [one for one in actions("writes") if "/".join(one) in catalog.reviewed("reads")]
    assert len(reading) > 800
    assert [one for one in reading if not effects.only_reads(post(*one))] == []


def test_every_reviewed_entry_has_a_source_and_names_something_known():
    known = {"/".join(one) for one in actions("reads") + actions("writes")}
    for table in ("reads", "writes", "deletes_nothing"):
        assert set(catalog.reviewed(table)) - known <= {"microsoft.resources/validateresources"}
        assert all(catalog.reviewed(table).values())
    for table in ("owners", "hosts", "purges", "children", "read_only"):
        assert all(entry["source"] for entry in catalog.reviewed(table).values())
    for kind, fields in catalog.reviewed("wiped").items():
        for at, entry in fields.items():
            field = catalog.body_of(kind)
            for step in at.lower().split("/")[1:]:
                field = field.members[step]
            assert entry["source"]
            assert not field.is_read_only


def test_it_knows_what_clients_accept_and_what_azure_sets():
    schedules = "Microsoft.Automation/automationAccounts/jobSchedules"
    subnets = "Microsoft.Network/virtualNetworks/subnets"
    assert effects.accepted_statuses(schedules) == (201,)
    assert effects.is_read_only(subnets, "/properties/ipConfigurations/0/id")
    assert not effects.is_read_only(subnets, "/properties/serviceEndpointPolicies")
    server = catalog.body_of("Microsoft.Sql/servers").member("properties")
    assert server.member("administratorLoginPassword").is_secret


def test_what_is_not_listed_gets_the_cautious_answer():
    kind = "Contoso.Novel/things"
    assert not effects.is_known_type(kind)
    assert not effects.only_reads(post(kind, "getReady"))
    assert not effects.is_read_only(kind, "/properties/status")
    assert effects.accepted_statuses(kind) == ()


def test_a_run_that_asks_nothing_reads_nothing():
    program = (
        "import armproxy.app, armproxy.testing as t, armproxy.protocol.catalog as c\n"
        "t.default_rules()\n"
        "print(c._types.cache_info().currsize, c._reviewed.cache_info().currsize)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["0"] * 2


def ref(at):
    return {"$ref": f"#/{at}"}


def object_type(**members):
    listed = {name: {"type": ref(at), "flags": flags} for name, (at, flags) in members.items()}
    return {"$type": "ObjectType", "properties": listed}


BICEP = [
    {"$type": "StringType"},
    object_type(size=(0, 0)),
    object_type(name=(0, 0), properties=(1, 0)),
    {"$type": "ArrayType", "itemType": ref(2)},
    object_type(state=(0, 2), adminPassword=(0, 0), pieces=(3, 0), managedResourceGroupId=(0, 0)),
    object_type(properties=(4, 0)),
    {"$type": "ResourceType", "name": "A.B/widgets@2024-01-01", "body": ref(5)},
    {"$type": "ResourceType", "name": "A.B/widgets/parts@2024-01-01", "body": ref(2)},
    {"$type": "ResourceFunctionType", "resourceType": "A.B/widgets", "name": "listKeys"},
]
MODELS = """
class Widget(Model):
    _validation = {"age": {"readonly": True}}
    _attribute_map = {"age": {"key": "properties.age", "type": "int"}}
"""
OPERATIONS = """
def build_create_request():
    _url = "/subscriptions/{s}/providers/A.B/widgets/{name}"
    return HttpRequest(method="PUT", version="2025-01-01")
def build_spin_request():
    _url = "/subscriptions/{s}/providers/A.B/widgets/{name}/spin"
    return HttpRequest(method="POST")
class Operations:
    def create(self, body: _models.Widget):
        build_create_request()
        if response.status_code not in [201]: ...
    def spin(self):
        build_spin_request()
"""


@pytest.mark.parametrize("order", [1, -1])
def test_the_generator_merges_both_sources_in_any_order(order):
    found = [*bicep.read_types(BICEP), *sdk.read_operations(OPERATIONS, Models([MODELS]))]
    widgets = merging.as_json(merging.merge(found[::order])).splitlines()[1]
    assert widgets == (
        b'"a.b/widgets":{"name":"A.B/widgets","version":"2025-01-01","statuses":[201],'
        b'"reads":["listkeys"],"writes":["spin"],"children":{"parts":"pieces"},'
        b'"owned_groups":["/properties/managedResourceGroupId"],"fields":{"properties":{'
        b'"adminPassword":"s","age":"r","managedResourceGroupId":"",'
        b'"pieces":{"":"l","name":"","properties":{"size":""}},"state":"r"}}},'
    )
