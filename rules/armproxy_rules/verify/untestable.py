"""Assumptions that have no check. They are listed so that a result never reads as complete."""

from armproxy_rules.verify.assumption import Assumption

ASSUMPTIONS = (
    Assumption(
        "pim-purge",
        "A schedule outlives its request, whose name then gets RoleAssignmentExists.",
        "Azure purges a request only after about 45 days.",
    ),
    Assumption(
        "pim-other-requests",
        "A future start, an AdminUpdate and an access condition are stored as the rules expect.",
        "The checks make only one plain grant.",
    ),
    Assumption(
        "replication",
        "New principals and scopes replicate within the time that the rules wait.",
        "It needs a grant to somebody else, or objects outside the scratch group.",
    ),
    Assumption(
        "graph-application",
        "Microsoft Graph updates an application's roles and claims as the rule expects.",
        "An application lies outside the scratch group.",
    ),
    Assumption(
        "already-exists",
        "A deployment's operations show each refusal, and a skipped resource can still be read.",
        "It would need a service that refuses a repeat, such as Automation.",
    ),
    Assumption(
        "identity-echo",
        "No provider has a writable field under userAssignedIdentities.",
        "It would need a resource of every provider.",
    ),
    Assumption(
        "throttling",
        "SubscriptionRequestsThrottled means ARM's own limit.",
        "Reaching the limit would hold up your other work.",
    ),
)
