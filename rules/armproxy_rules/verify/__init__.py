"""The assumptions behind the built-in rules, which `armproxy verify` checks on a tenant.

Each check hands Azure's reply to the code of the rule that relies on it.
"""

from armproxy_rules.verify import busy_parents, deployments, pim, storage_sync, untestable

ASSUMPTIONS = (
    *pim.REQUESTS,
    *deployments.ASSUMPTIONS,
    *busy_parents.ASSUMPTIONS,
    *storage_sync.ASSUMPTIONS,
    # Last, since the deployments need the grant and Azure keeps a new one for five minutes.
    *pim.REMOVAL,
    *untestable.ASSUMPTIONS,
)
