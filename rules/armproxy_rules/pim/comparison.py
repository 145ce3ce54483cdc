"""Whether the access that a request asks for is in place. Pure, and the only place that decides.

A request is satisfied only by a Direct schedule that has not ended, at exactly its scope, with the
same principal, role and condition and an equivalent start and expiration, and only while nothing
says that the listing which shows that schedule is out of date.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from armproxy_rules.pim.documents import (
    EDITS,
    GRANTED,
    REMOVE,
    Intent,
    PastRequest,
    Removal,
    Schedule,
)
from armproxy_rules.pim.times import NEVER, after, ending, length, stamp

TOLERANCE = 300
"""Seconds by which Azure's times creep while it works, and by which clocks may differ."""
_WITHOUT_EFFECT = {
    "admindenied",
    "canceled",
    "denied",
    "failed",
    "failedasresourceislocked",
    "invalid",
    "timedout",
}


class State(Enum):
    """Of several verdicts on one request, the first in this order is reported."""

    SATISFIED = auto()
    DIFFERENT = auto()
    REMOVED = auto()
    UNSETTLED = auto()
    """A later listing may say otherwise."""
    INDIRECT = auto()
    MISSING = auto()


@dataclass(frozen=True)
class Verdict:
    state: State
    text: str
    """Goes on from "The access", and holds nothing but dates and durations."""
    schedule: Schedule | None = None
    """Set only when the request is satisfied."""


@dataclass(frozen=True)
class Evidence:
    schedules: Sequence[Schedule] = ()
    requests: Sequence[PastRequest] = ()
    removals: Sequence[Removal] = ()


def compare(intent: Intent, evidence: Evidence, now: float) -> Verdict:
    log = [request for request in evidence.requests if request.access == intent.access]
    schedules = [schedule for schedule in evidence.schedules if schedule.access == intent.access]
    verdicts = [
        _outdated(schedule, log, evidence.removals) or _against(intent, schedule, now)
        for schedule in schedules
    ]
    absent = _absent(intent, log, now)
    best = min(verdicts, key=lambda verdict: verdict.state.value, default=absent)
    # A listing that still shows what was removed may not yet show what was granted after it.
    is_listed = any(schedule.request_name == intent.name for schedule in schedules)
    if best.state is State.REMOVED and absent.state is State.UNSETTLED and not is_listed:
        return absent
    return best


def _absent(intent: Intent, log: Sequence[PastRequest], now: float) -> Verdict:
    effective = (r for r in log if r.status not in _WITHOUT_EFFECT and r.type.startswith("admin"))
    latest = max(effective, key=lambda r: (r.created, r.type == REMOVE), default=None)
    if latest and latest.type == REMOVE:
        return _removed(latest)
    own = next((request for request in log if request.name == intent.name), None)
    if own is None:
        return Verdict(State.MISSING, "has no direct schedule at this scope")
    if own.status in _WITHOUT_EFFECT:
        return Verdict(State.DIFFERENT, "was never granted: its request was refused or canceled")
    if own.status not in GRANTED:
        return Verdict(State.UNSETTLED, "is still pending")
    if own.created < now - TOLERANCE:
        return Verdict(State.REMOVED, "was granted, but has ended or was removed since")
    return Verdict(State.UNSETTLED, "was just requested, but Azure lists no schedule for it yet")


def _removed(removal: PastRequest) -> Verdict:
    when = "" if removal.created == NEVER else f" on {stamp(removal.created)}"
    return Verdict(State.REMOVED, f"was revoked{when}")


def _outdated(
    schedule: Schedule, log: Sequence[PastRequest], removals: Sequence[Removal]
) -> Verdict | None:
    for request in log:
        if request.name == schedule.request_name:
            if request.status in (*_WITHOUT_EFFECT, "revoked", "pendingrevocation"):
                return Verdict(State.REMOVED, "was canceled or revoked")
        elif request.status not in _WITHOUT_EFFECT:
            if request.type == REMOVE and request.created >= schedule.created:
                return _removed(request)
            if request.type in EDITS and request.created > schedule.updated:
                return Verdict(State.UNSETTLED, "has a later change that is not listed yet")
    recorded = {request.name for request in log}
    for removal in removals:
        if not removal.ends(schedule.access, schedule.request_name):
            continue
        if removal.edits and removal.name == schedule.request_name:
            continue
        if removal.seen == NEVER:
            return Verdict(State.REMOVED, "may be removed by this same deployment")
        # Once Azure lists a removal, its own clock and outcome have decided above.
        if removal.name not in recorded and schedule.created < removal.seen + TOLERANCE:
            what = "a change" if removal.edits else "a removal"
            text = f"is listed, but {what} passed through this proxy at {stamp(removal.seen)}"
            return Verdict(State.UNSETTLED, text)
    return None


def _against(intent: Intent, schedule: Schedule, now: float) -> Verdict:
    start, end = schedule.start, schedule.end
    if not schedule.is_direct:
        return Verdict(State.INDIRECT, "exists only by inheritance or through a group")
    if schedule.is_activated:
        return Verdict(State.INDIRECT, "exists only as an activation")
    if start is None or end is None:
        return Verdict(State.DIFFERENT, "exists, but its dates cannot be read")
    if end <= now:
        return Verdict(State.REMOVED, f"ended on {stamp(end)}")
    if "revo" in schedule.status:
        return Verdict(State.REMOVED, "was revoked")
    # Granted is how Azure holds access whose start is still to come.
    if schedule.status != "provisioned" and not (schedule.status == "granted" and start > now):
        return Verdict(State.UNSETTLED, "exists, but is pending or has failed")
    differences = [
        _start_difference(intent, start, now, waiting=schedule.status == "granted"),
        _end_difference(intent, start, end),
        _condition_difference(intent, schedule),
    ]
    if any(differences):
        return Verdict(State.DIFFERENT, "exists, but " + ". It ".join(filter(None, differences)))
    if intent.is_update and schedule.request_name != intent.name:
        # Such an update restarts the clock, so it asks for more than is there.
        return Verdict(State.DIFFERENT, "exists, but this AdminUpdate is not what set it")
    return Verdict(State.SATISFIED, ending(end), schedule)


def _start_difference(intent: Intent, start: float, now: float, *, waiting: bool) -> str:
    asked = intent.start
    if asked is not None and abs(start - asked) <= TOLERANCE:
        return ""
    has_begun = not waiting and start <= now + TOLERANCE
    if asked is None or abs(asked - now) <= TOLERANCE:
        return "" if has_begun else f"starts {stamp(start)}; you asked for now"
    # Azure moves a past start forward, never back. With a duration, a later start is a later end.
    ends_no_earlier = start > asked or not intent.duration
    if has_begun and asked < now and ends_no_earlier:
        return ""
    return f"starts {stamp(start)}; you asked for {stamp(asked)}"


def _end_difference(intent: Intent, start: float, end: float) -> str:
    wanted = after(start, intent.duration) if intent.duration else intent.end
    if wanted is not None and (
        wanted == end or abs(wanted - end) <= min(TOLERANCE, (end - start) / 10)
    ):
        return ""
    if intent.duration:
        found = "is permanent" if end == NEVER else f"lasts {length(end - start)} and {ending(end)}"
        return f"{found}; you asked for {intent.duration}"
    asked = "no expiration" if intent.end == NEVER else stamp(intent.end)
    return f"{ending(end)}; you asked for {asked}"


def _condition_difference(intent: Intent, schedule: Schedule) -> str:
    if intent.condition == schedule.condition:
        return ""
    if intent.condition and schedule.condition:
        return "has another access condition than you asked for"
    if intent.condition:
        return "has no access condition; you asked for one"
    return "has an access condition; you asked for none"
