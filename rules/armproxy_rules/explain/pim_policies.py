"""A role's PIM policy refuses a request, in the same words in ARM and in Graph."""

from armproxy import AzureError

CODE = "roleassignmentrequestpolicyvalidationfailed"
_FIXES = {
    "ExpirationRule": "give an end that is within the longest time that the policy allows",
    "JustificationRule": "give a justification",
    "TicketingRule": "give a ticket number and system",
    "MfaRule": "sign in with multi-factor authentication",
    "EligibilityRule": "the principal must first be eligible for the role",
    "AuthenticationContextRule": "sign in again with the policy's authentication context",
}


def advice_on(error: AzureError) -> str | None:
    if error.code.lower() != CODE:
        return None
    fixes = [f"{rule}: {fix}." for rule, fix in _FIXES.items() if rule in error.message]
    opening = "The role's PIM policy at this scope refuses the request."
    return " ".join((opening, *fixes, "The policy stands in the role's settings in PIM."))
