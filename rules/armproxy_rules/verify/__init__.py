"""The beliefs behind the built-in rules, which `armproxy verify` checks on a tenant.

Each check hands Azure's reply to the code of the rule that relies on it.
"""

from armproxy_rules.verify import busy_parents, deployments, pim, storage_sync, untestable

BELIEFS = (
    *pim.REQUESTS,
    *deployments.BELIEFS,
    *busy_parents.BELIEFS,
    *storage_sync.BELIEFS,
    # Last, since the deployments need the grant and Azure keeps a new one for five minutes.
    *pim.REMOVAL,
    *untestable.BELIEFS,
)
