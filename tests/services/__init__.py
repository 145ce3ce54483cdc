"""Parts of the simulated Azure that only tests need. Importing one adds it to every `Azure`."""

from tests.services import (
    administrative_units,
    api_management,
    cosmos_db,
    management_groups,
    policy_definitions,
    provider_operations,
    unusual_operations,
)

__all__ = [
    "administrative_units",
    "api_management",
    "cosmos_db",
    "management_groups",
    "policy_definitions",
    "provider_operations",
    "unusual_operations",
]
