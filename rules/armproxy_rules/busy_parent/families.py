"""The resources whose writes are queued, and the errors that mean busy or permanent for them."""

from dataclasses import dataclass

from armproxy import Request, Response, effects
from armproxy_rules.tables import Symptom, check_pointers, mentions, parsed_id, texts_at

_MAX_PARENTS = 20


WRITES = ("PUT", "PATCH", "DELETE", "POST")
_ABSENT = object()


@dataclass(frozen=True, kw_only=True)
class Family(Symptom):
    """`codes` are the errors that mean busy, after which the write is safe to send again."""

    name: str
    methods: tuple[str, ...] = ("PUT", "PATCH", "DELETE")
    parent: str | None = None
    """The type of the thing that is busy. Without one, writes are resent but never queued."""
    parent_from: tuple[str, ...] = ()
    """Where a body names the parent, or something below it."""
    wait_first: tuple[str, ...] = ()
    """Types that Azure accepts under a busy parent and then fails, so that no refusal warns."""
    collections: tuple[str, ...] = ()
    """Where the parent's own body holds children, if the proxy cannot tell that by itself."""
    unless_message_contains: tuple[str, ...] = ()
    """Words which show that the error will last."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_pointers("parent_from", self.parent_from)
        check_pointers("collections", self.collections)
        if not self.methods or any(method.upper() not in WRITES for method in self.methods):
            raise ValueError(f"methods are one or more of {', '.join(WRITES)}")
        if self.parent is None and (self.parent_from or self.collections):
            raise ValueError("parent_from and collections need a parent")
        if self.parent is not None and ("/" in self.parent) != (self.service == "arm"):
            raise ValueError("parent is an ARM type or, for Graph, a collection")

    def covers(self, request: Request) -> bool:
        return request.method in map(str.upper, self.methods) and super().covers(request)

    def shows_in(self, response: Response) -> bool:
        return super().shows_in(response) and not self.is_permanent(response)

    def is_permanent(self, response: Response) -> bool:
        return mentions(response, self.unless_message_contains)

    def could_delete_children(self, request: Request) -> bool:
        """Whether the write, if it came late, would undo what another did meanwhile."""
        if not self.collections or request.type != (self.parent or "").lower():
            return False
        if effects.has_etag(request):
            return False
        if request.method == "PATCH":
            carried = (request.get(path, _ABSENT) is not _ABSENT for path in self.collections)
            return request.document is None or any(carried)
        # On many API versions a PUT that leaves a collection out empties it.
        return request.method == "PUT"


_NETWORKS = "Microsoft.Network/virtualNetworks"
_NETWORK_BUSY = (
    "AnotherOperationInProgress",
    "RetryableErrorDueToAnotherOperation",
    "ReferencedResourceNotProvisioned",
)
# ReferencedResourceNotProvisioned also reports a resource that stays broken until someone acts.
_NETWORK_BROKEN = ("is in Failed state",)
_IDENTITIES = "Microsoft.ManagedIdentity/userAssignedIdentities"
_AI_ACCOUNTS = "Microsoft.CognitiveServices/accounts"
_POSTGRESQL = "Microsoft.DBforPostgreSQL/flexibleServers"
_MYSQL = "Microsoft.DBforMySQL/flexibleServers"
_SERVER_BUSY = ("ServerBusy", "ServerIsBusy")
_PLANS = "Microsoft.Web/serverfarms"
_SQL = "Microsoft.Sql/servers"
_COSMOS_DB = "Microsoft.DocumentDB/databaseAccounts"
_EVENT_HUBS = "Microsoft.EventHub/namespaces"
_REDIS = "Microsoft.Cache/redis"


def _network(name: str, kind: str, *children: str) -> Family:
    parent = f"Microsoft.Network/{kind}"
    return Family(
        name=name,
        types=(parent, *(f"{parent}/{child}" for child in children)),
        parent=parent,
        codes=_NETWORK_BUSY,
        unless_message_contains=_NETWORK_BROKEN,
    )


FAMILIES = (
    Family(
        name="virtual-network",
        types=(_NETWORKS, f"{_NETWORKS}/*", "Microsoft.Network/privateEndpoints"),
        parent=_NETWORKS,
        parent_from=("/properties/subnet/id", "/properties/remoteVirtualNetwork/id"),
        wait_first=("Microsoft.Network/privateEndpoints",),
        codes=_NETWORK_BUSY,
        unless_message_contains=_NETWORK_BROKEN,
    ),
    _network("network-security-group", "networkSecurityGroups", "securityRules"),
    _network("route-table", "routeTables", "routes"),
    _network("load-balancer", "loadBalancers", "*"),
    _network("firewall", "azureFirewalls"),
    _network("firewall-policy", "firewallPolicies", "ruleCollectionGroups"),
    _network("flow-log", "networkWatchers", "flowLogs"),
    # Azure creates many of these in one network at once, so a queue would only slow them down.
    Family(
        name="network-interface",
        types=("Microsoft.Network/networkInterfaces",),
        codes=_NETWORK_BUSY,
        unless_message_contains=_NETWORK_BROKEN,
    ),
    Family(
        name="federated-credential",
        types=(f"{_IDENTITIES}/federatedIdentityCredentials",),
        parent=_IDENTITIES,
        codes=("ConcurrentFederatedIdentityCredentialsWritesForSingleManagedIdentity",),
    ),
    Family(
        name="ai-deployment",
        types=(_AI_ACCOUNTS, f"{_AI_ACCOUNTS}/deployments"),
        parent=_AI_ACCOUNTS,
        codes=("RequestConflict",),
        message_contains=("Another operation is being performed",),
    ),
    Family(
        name="app-service-plan",
        types=(_PLANS, "Microsoft.Web/sites", "Microsoft.Web/sites/slots"),
        parent=_PLANS,
        parent_from=("/properties/serverFarmId",),
        codes=("429",),
        message_contains=('"59206"', "Cannot acquire exclusive lock"),
    ),
    Family(
        name="postgresql",
        types=(_POSTGRESQL, f"{_POSTGRESQL}/*"),
        methods=WRITES,
        parent=_POSTGRESQL,
        wait_first=("*",),
        codes=_SERVER_BUSY,
    ),
    # Its settings can be written side by side.
    Family(name="mysql", types=(_MYSQL, f"{_MYSQL}/*"), methods=WRITES, codes=_SERVER_BUSY),
    Family(
        name="redis",
        types=(_REDIS, f"{_REDIS}/accessPolic*", f"{_REDIS}/linkedServers"),
        parent=_REDIS,
        wait_first=("*",),
        codes=("Conflict",),
        message_contains=("is busy processing",),
    ),
    # Databases are made side by side, so only the server's own settings are queued.
    Family(
        name="sql-server",
        types=(f"{_SQL}/advancedThreatProtectionSettings", f"{_SQL}/securityAlertPolicies"),
        parent=_SQL,
        codes=("ServerAdvancedThreatProtectionInProgress", "ServerSecurityAlertPolicyInProgress"),
    ),
    Family(
        name="event-hubs",
        types=(_EVENT_HUBS, f"{_EVENT_HUBS}/networkRuleSets"),
        parent=_EVENT_HUBS,
        codes=("NamespaceInTransition",),
    ),
    Family(
        name="cosmos-db-role",
        types=(f"{_COSMOS_DB}/sqlRole*",),
        parent=_COSMOS_DB,
        codes=("PreconditionFailed",),
        message_contains=("exclusive lock",),
    ),
    Family(
        name="graph-application",
        service="graph",
        types=("applications",),
        methods=WRITES,
        parent="applications",
        codes=("Directory_ConcurrencyViolation",),
    ),
)


def keys_of(family: Family, request: Request) -> list[str]:
    if family.parent is None:
        return []
    if path := request.graph:
        # The rule graph-application queues on the same key.
        has_id = path.key and path.key_name == "id"
        return [f"graph-{path.collection.removesuffix('s')}/{path.key}"] if has_id else []
    named = texts_at(request.json, family.parent_from) if family.parent_from else []
    resources = filter(None, [request.resource, *map(parsed_id, named[:_MAX_PARENTS])])
    lineage = (above for resource in resources for above in resource.lineage())
    parent = family.parent.lower()
    return sorted({above.key for above in lineage if above.name and above.type.lower() == parent})
