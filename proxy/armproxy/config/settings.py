"""The keys of `armproxy.toml`."""

import hashlib
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

import msgspec

from armproxy.api import Service
from armproxy.protocol.clouds import CLOUDS, Hosts
from armproxy.toml_rules.table import RuleTable

# A checkout can hold a file that its user never read, so these need `--config`.
TRUSTED_KEYS = (
    "upstream_proxy",
    "upstream_ca",
    "arm_hosts",
    "graph_hosts",
    "rule_files",
    "credential",
    "cloud",
    "endpoint_names",
    "audit_log_max_mb",
    "audit_log_keep",
)

Credential = Literal["environment", "workload-identity", "managed-identity", "azure-cli", "default"]


@dataclass(frozen=True)
class Settings:
    """The keys of `armproxy.toml`."""

    mode: Literal["enforce", "observe"] = "enforce"
    """observe records what the rules would do, and changes nothing."""
    audit_log: str = "armproxy-audit.jsonl"
    """The file to append records to. With serve, "-" is standard output."""
    require_audit: bool = False
    """Refuse writes while the audit log cannot be written."""
    error_messages: bool = True
    """Log Azure's error messages, redacted."""
    upstream_proxy: str | None = field(default=None, repr=False)
    """The URL of an upstream proxy. Without it, HTTPS_PROXY is used."""
    upstream_ca: str | None = None
    """A PEM file of additional root CAs to trust for upstream connections."""
    arm_hosts: tuple[str, ...] = ()
    """More hosts to decrypt as Azure Resource Manager."""
    graph_hosts: tuple[str, ...] = ()
    """More hosts to decrypt as Microsoft Graph."""
    cloud: Literal["public", "usgovernment", "china", "bleu", "delos"] = "public"
    """The cloud behind the endpoint listener and the credential."""
    endpoint_names: tuple[str, ...] = ()
    """More names for the endpoint listener's certificate."""
    follow: Annotated[float, msgspec.Meta(ge=0)] = 0
    """Seconds to go on polling open operations at the end."""
    credential: Credential | None = None
    """The azure-identity credential that polls an operation once its token has expired."""
    fail_on_failed_operation: bool = False
    """Exit with 1 if an operation failed."""
    require_traffic: bool = False
    """Exit with 1 if no Azure call came through."""
    rule_files: tuple[str, ...] = ()
    """Python files with rules of your own."""
    rules: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Each rule's settings, under its ID."""
    custom_rule: tuple[RuleTable, ...] = field(default=(), repr=False)
    """Rules of your own that need no Python."""
    audit_log_max_mb: Annotated[float, msgspec.Meta(ge=0)] = 0
    """Begin a new log when it would pass this many megabytes. With 0 it grows without end."""
    audit_log_keep: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 5
    """How many earlier logs to keep beside it, as FILE.1 and so on. Older ones are deleted."""
    metrics: bool = True
    """With serve, answer GET /metrics on the listener."""
    addresses: bool = True
    """With run, read Terraform's state at the end, and log the address of each write."""
    read_only: bool = False
    """Refuse every call that could change something."""
    protect: tuple[str, ...] = ()
    """Resource IDs and Graph objects that no call may delete. * matches any text."""

    @property
    def hosts(self) -> Hosts:
        arm = {host.lower(): Service.ARM for host in self.arm_hosts}
        return Hosts(arm | {host.lower(): Service.GRAPH for host in self.graph_hosts})

    @property
    def needed_hosts(self) -> list[str]:
        """The hosts that a CA must permit to be of use with these settings."""
        clouds = (c for name, c in CLOUDS.items() if name == self.cloud or not c.optional)
        return sorted({*(host for cloud in clouds for host in cloud.hosts), *self.hosts.extra})

    @property
    def digest(self) -> str:
        """A hash of all but what can hold a password: the upstream proxy, and rules' values."""
        custom = tuple(
            msgspec.structs.replace(
                rule, set=dict.fromkeys(rule.set), set_if_absent=dict.fromkeys(rule.set_if_absent)
            )
            for rule in self.custom_rule
        )
        public = replace(self, upstream_proxy=None, custom_rule=custom)
        encoded = msgspec.json.encode(public, order="sorted")
        return hashlib.sha256(encoded).hexdigest()[:16]
