"""What a client can set out to do: how it builds its write, and whether the change holds."""

from collections.abc import Callable
from dataclasses import dataclass

from armproxy import thaw, value_at, with_value, without
from armproxy.simulator.services.graph_applications import GraphApplications
from armproxy.testing import GRAPH, GROUP
from tests.rules import test_storage_sync as sync
from tests.rules.faults import ASSIGNMENTS, IDENTITY, assignment
from tests.rules.pim import kit as pim

NETWORK = f"{GROUP}/providers/Microsoft.Network/virtualNetworks/hub"
PLAN = f"{GROUP}/providers/Microsoft.Web/serverfarms/plan"
SITES = f"{GROUP}/providers/Microsoft.Web/sites"
APPLICATION_ID = "0a0a0a0a-0000-4000-8000-00000000000a"
APPLICATION = f"{GRAPH}/v1.0/applications/{APPLICATION_ID}"
SECURITY_GROUP = f"{GROUP}/providers/Microsoft.Network/networkSecurityGroups/g"
SERVER = f"{GROUP}/providers/Microsoft.DBforPostgreSQL/flexibleServers/db"
AUTOMATION = f"{GROUP}/providers/Microsoft.Automation/automationAccounts/a"
NETAPP = f"{GROUP}/providers/Microsoft.NetApp/netAppAccounts/n"
POOL = f"{NETAPP}/capacityPools/p"
OLD = ("old0", "old1", "old2")


@dataclass
class Change:
    label: str
    method: str
    url: str
    holds: Callable
    build: Callable = lambda *read: None
    reads: tuple = ()
    shows_at: tuple = ()
    """The resources whose reads show it, if that is not only its own URL."""
    is_entry: bool = False
    """Whether it adds an entry to a list or a map."""
    makes: str = ""
    """What its client makes first, so that the change meets that object's lag."""
    count: Callable = None
    """For an action that must not run twice, how often it has."""


def populate(azure):
    marks = {"marks": dict.fromkeys(OLD, "set")}
    for path in (NETWORK, PLAN, SECURITY_GROUP):
        azure.resources.put(path, {"etag": '"0"'})
    for name in "ab":
        azure.resources.put(f"{NETWORK}/subnets/{name}", {"etag": '"0"', "properties": marks})
        azure.resources.put(f"{SECURITY_GROUP}/securityRules/{name}", {"properties": marks})
        azure.resources.put(f"{SITES}/{name}", {"properties": {"serverFarmId": PLAN}})
        azure.resources.put(f"{SITES}/{name}/config/appsettings", {})
    for path in (SERVER, f"{SERVER}/configurations/a", f"{SERVER}/configurations/b", IDENTITY):
        azure.resources.put(path, {})
    for path in (sync.SERVICE, sync.SYNC_GROUP, AUTOMATION, NETAPP, POOL):
        azure.resources.put(path, {})
    azure.resources.put(sync.ENDPOINT, {"properties": sync.SETTINGS})
    azure.service(GraphApplications).create(
        {"id": APPLICATION_ID, "keyCredentials": [{"keyId": n, "displayName": n} for n in OLD]}
        | _permissions(OLD)
    )


def _stored(url, pointer=""):
    return lambda azure: value_at(azure.resources.get(url), pointer) is not None


def _marking(label, method, url, pointer, build=None, reads=None):
    build = build or (lambda read: with_value(read, pointer, "set"))
    return Change(label, method, url, _stored(url, pointer), build, reads or (url,))


def _deletion(url):
    return Change(f"delete {url[-9:]}", "DELETE", url, lambda a: not a.resources.get(url))


def _creation(label, url, body, parent=None):
    shown = (url, parent) if parent else ()
    return Change(label, "PUT", url, _stored(url), lambda: body, shows_at=shown, is_entry=True)


def network_changes(pick, token):
    subnet = f"{NETWORK}/subnets/{pick('aab')}"
    new, old = f"{NETWORK}/subnets/{token}", f"/properties/marks/{pick(OLD)}"

    def only_tags(read):
        return {"tags": {**read.get("tags", {}), token: "set"}}

    return [
        *[_marking(f"mark {subnet[-9:]}", "PUT", subnet, f"/properties/marks/{token}")] * 3,
        Change(
            f"unmark {subnet[-9:]} {old[-4:]}",
            "PUT",
            subnet,
            lambda azure: not _stored(subnet, old)(azure),
            lambda read: without(read, old),
            (subnet,),
        ),
        *[_creation("new subnet", new, {"properties": {}}, NETWORK)] * 3,
        _deletion(subnet),
        _marking("whole network", "PUT", NETWORK, f"/properties/marks/{token}"),
        _marking("network's tags", "PATCH", NETWORK, f"/tags/{token}", only_tags),
    ]


def kept_changes(pick, token):
    """A network's PUT that was built from no read, so that child-loss keeps its subnets."""
    mark = f"/properties/marks/{token}"
    body = with_value({"location": "here"}, mark, "set")
    again = Change("network again", "PUT", NETWORK, _stored(NETWORK, mark), lambda: body)
    return [*network_changes(pick, token), *[again] * 4]


def repeated_changes(pick, token):
    """Azure refuses a second job schedule of one name, and an account just after its pool."""
    schedule, asked = f"{AUTOMATION}/jobSchedules/{pick('ab')}", {"runbook": {"name": "r"}}
    return [
        *[_creation(f"schedule {schedule[-1]}", schedule, {"properties": asked})] * 2,
        *map(_deletion, (schedule, POOL, NETAPP, NETAPP)),
        _creation("pool", POOL, {"properties": {}}, NETAPP),
    ]


def site_changes(pick, token):
    site, new = f"{SITES}/{pick('aab')}", f"{SITES}/{token}"
    settings = f"{site}/config/appsettings"

    def whole_site(read, read_settings):
        listed = [{"name": k, "value": v} for k, v in read_settings["properties"].items()]
        marked = with_value(read, f"/properties/marks/{token}", "set")
        return with_value(marked, "/properties/siteConfig/appSettings", listed)

    on_plan = {"properties": {"serverFarmId": PLAN}}
    mark = f"/properties/marks/{token}"
    return [
        *[_marking(f"mark {site[-7:]}", "PUT", site, mark, whole_site, (site, settings))] * 2,
        _marking(f"setting of {site[-7:]}", "PUT", settings, f"/properties/{token}"),
        *[_creation("new site", new, on_plan)] * 2,
        _deletion(site),
    ]


def _permissions(ids):
    accesses = [{"id": one, "type": "Role"} for one in ids]
    return {"requiredResourceAccess": [{"resourceAppId": "api", "resourceAccess": accesses}]}


def _granted(application):
    return [one["id"] for one in application["requiredResourceAccess"][0]["resourceAccess"]]


def application_changes(pick, token):
    def stored(azure):
        return azure.service(GraphApplications).documents[APPLICATION_ID]

    def has_key(azure):
        return any(key["displayName"] == token for key in stored(azure)["keyCredentials"])

    def patch(label, holds, build):
        return Change(label, "PATCH", APPLICATION, holds, build, (APPLICATION,))

    old, key = pick(OLD), {"keyId": token, "displayName": token}
    return [
        patch(
            "grant",
            lambda azure: token in _granted(stored(azure)),
            lambda read: _permissions([*_granted(read), token]),
        ),
        patch(
            f"revoke {old}",
            lambda azure: old not in _granted(stored(azure)),
            lambda read: _permissions([one for one in _granted(read) if one != old]),
        ),
        patch(
            "list of keys",
            has_key,
            lambda read: {"keyCredentials": [*thaw(read["keyCredentials"]), key]},
        ),
        Change(
            "addKey",
            "POST",
            f"{APPLICATION}/addKey",
            has_key,
            lambda: {"keyCredential": key},
            count=lambda azure: [k["displayName"] for k in stored(azure)["keyCredentials"]].count(
                token
            ),
        ),
    ]


def security_changes(pick, token):
    rule, new = (f"{SECURITY_GROUP}/securityRules/{name}" for name in (pick("ab"), token))
    subnet, link = f"{NETWORK}/subnets/{pick('ab')}", "/properties/networkSecurityGroup"
    endpoint = f"{GROUP}/providers/Microsoft.Network/privateEndpoints/{token}"
    return [
        _marking(f"mark {rule[-7:]}", "PUT", rule, f"/properties/marks/{token}"),
        *[_creation("new rule", new, {"properties": {}}, SECURITY_GROUP)] * 2,
        *[_marking("whole group", "PUT", SECURITY_GROUP, f"/properties/marks/{token}")] * 3,
        _deletion(rule),
        _marking(
            "link", "PUT", subnet, link, lambda r: with_value(r, link, {"id": SECURITY_GROUP})
        ),
        _marking(f"mark {subnet[-9:]}", "PUT", subnet, f"/properties/marks/{token}"),
        _creation("endpoint", endpoint, {"properties": {"subnet": {"id": subnet}}}),
    ]


def server_changes(pick, token):
    """Their writes wait before their first send."""
    setting = f"{SERVER}/configurations/{pick('aab')}"
    new = f"{SERVER}/configurations/{token}"
    return [
        *[_marking(f"mark {setting[-7:]}", "PUT", setting, f"/properties/{token}")] * 3,
        _creation("new setting", new, {"properties": {}}),
        _deletion(setting),
    ]


def rewritten_changes(pick, token):
    """Rules rewrite these, or answer them."""
    site, space = f"{SITES}/{pick('aab')}", "/properties/volumeFreeSpacePercent"
    echo = {"type": "UserAssigned", "userAssignedIdentities": {IDENTITY: {"principalId": "p"}}}
    percent = 30 + int(token[3:])

    def echoing(read):
        return {**with_value(read, f"/properties/marks/{token}", "set"), "identity": echo}

    def has_percent(azure):
        return value_at(azure.resources.get(sync.ENDPOINT), space) == percent

    def with_percent(read):
        return {"properties": sync.SETTINGS | {"volumeFreeSpacePercent": percent}}

    grant, granting = pim.url(pick((1, 2))), pim.deployment(pim.declared(3))
    return [
        *[_marking(f"echo {site[-7:]}", "PUT", site, f"/properties/marks/{token}", echoing)] * 2,
        *[Change("free space", "PUT", sync.ENDPOINT, has_percent, with_percent, (sync.ENDPOINT,))]
        * 2,
        Change("PIM request", "PUT", grant, bool, lambda: {"properties": pim.asking()}),
        Change("PIM template", "PUT", pim.deployment_url(), bool, lambda: granting),
    ]


def lagging_changes(pick, token):
    thing = f"{GROUP}/providers/Contoso.Novel/things/{pick('ab')}"
    identity, grant = f"{IDENTITY}-{token}", f"{GROUP}/{ASSIGNMENTS}/{pim.name(int(token[3:]))}"
    part, mark = f"{thing}/parts/{pick('ab')}", f"/properties/{token}"

    def granting(made):
        return assignment(value_at(made, "/properties/principalId"))[2]

    def marked(made):
        return with_value({}, mark, "set")

    return [
        Change("new part", "PUT", part, _stored(part, mark), marked, makes=thing),
        Change("new role", "PUT", grant, _stored(grant), granting, makes=identity),
        _marking(f"mark {part[-9:]}", "PUT", part, mark),
        _deletion(thing),
    ]


FAMILIES = (network_changes, network_changes, site_changes, application_changes)
MORE_FAMILIES = (
    *FAMILIES,
    security_changes,
    server_changes,
    rewritten_changes,
    lagging_changes,
    kept_changes,
    repeated_changes,
)
