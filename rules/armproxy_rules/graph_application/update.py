"""One try at a whole-object PATCH: the lookup, the decision, and what Graph's reply means."""

from collections.abc import Hashable
from datetime import datetime

from armproxy import Context, Decision, LookupFailedError, Note, Refuse, Request, Response, Rewrite
from armproxy_rules.graph_application import wording
from armproxy_rules.graph_application.entries import Contents, Entry, contents_of, entries_of
from armproxy_rules.graph_application.history import RECENT, History
from armproxy_rules.graph_application.knowledge import Knowledge, Settings
from armproxy_rules.graph_application.lookups import application_url, look_up
from armproxy_rules.graph_application.merge import Merge, merge


class Update:
    def __init__(
        self,
        request: Request,
        context: Context,
        history: History,
        known: Knowledge,
        sender: Hashable,
    ) -> None:
        self._request = request
        self._context = context
        self._history = history
        self._known = known
        self._asked = contents_of(request.json)
        self._switched_off = history.switched_off_by(sender, context.monotonic())
        self._merged = Merge(request.json)

    async def decide(self, settings: Settings) -> list[Decision]:
        notes = wording.state_warning(self._known)
        at_stake = self._left_out(list(self._known.owners))
        at_stake = [
            e for e in at_stake if not self._history.rules_out(e, self._context.monotonic())
        ]
        must_know = bool(at_stake) or settings.unexplained != "warn" or self._is_blind(settings)
        try:
            found = await look_up(application_url(self._request), self._context, patient=must_know)
        except LookupFailedError as error:
            problem = f"The application could not be read. {error}"
            if must_know:
                stake = wording.names(at_stake) or "entries that no state explains"
                reason = f"{problem} Sent as it is, this update could remove {stake}."
                return [*notes, self._refusal(reason, "at_stake", at_stake)]
            self._history.sending(self._asked)
            unnamed = Note(f"{problem} What this update removes cannot be named.")
            return [*notes, unnamed]
        if self._known.is_absent and _is_new_from_template(found, self._context.now()):
            self._known.is_blind = False
        return self._merge(contents_of(found.json), settings)

    def conclude(self, sent: Contents, response: Response, tally: wording.Tally) -> list[Note]:
        if not response.ok:
            return wording.left_disabled(self._switched_off)
        self._history.wrote_whole(
            self._asked, sent, self._merged.explained, self._context.monotonic()
        )
        tally.add(self._merged, self._known)
        return []

    def _is_blind(self, settings: Settings) -> bool:
        return settings.without_state == "refuse" and self._known.is_blind

    def _merge(self, looked_up: Contents, settings: Settings) -> list[Decision]:
        history, known, now = self._history, self._known, self._context.monotonic()
        merged = self._merged = merge(
            self._request.json,
            history.held(looked_up, now),
            known.owners,
            explained=known.explained,
            switched_off=self._switched_off,
            keep_unexplained=lambda entry: known.keeps(entry, settings.unexplained),
            api_version=self._request.api_version or "",
        )
        # Even an entry that one state explains can be another's, copied there by a refresh.
        if (removed := merged.unexplained + merged.explained) and self._is_blind(settings):
            return [self._refusal(wording.blind_refusal(known, removed), "at_stake", removed)]
        warning = wording.state_warning(known)
        if merged.unexplained and settings.unexplained == "refuse":
            reason = wording.unexplained_refusal(merged.unexplained)
            return [*warning, self._refusal(reason, "unexplained", merged.unexplained)]
        history.sending(contents_of(merged.body))
        overruled = [
            entry
            for entry in self._left_out(list(entries_of(looked_up)))
            if history.rules_out(entry, now)
        ]
        returning = [entry for entry in entries_of(self._asked) if history.was_removed(entry, now)]
        notes = [
            *warning,
            *wording.note(
                "No state explains the removal of {}.", "unexplained", merged.unexplained
            ),
            *wording.note("Not kept, since a recent PATCH left it out: {}.", "not_kept", overruled),
            *wording.note(
                "This update brings back what a PATCH just removed: {}. Unless it is declared "
                "inline, the cause is ignore_changes, and it must be removed again.",
                "brought_back",
                returning,
            ),
            *wording.note(
                "Kept, but disabled before this update, and left so: {}.",
                "left_disabled",
                merged.still_off,
            ),
        ]
        if not merged.kept:
            return [*notes]
        request = self._request.with_json(merged.body)
        details = wording.kept_details(merged)
        return [*notes, Rewrite(request, wording.kept_reason(merged), details=details)]

    def _left_out(self, entries: list[Entry]) -> list[Entry]:
        asked = self._asked
        return [e for e in entries if e.collection in asked and e.key not in asked[e.collection]]

    def _refusal(self, reason: str, detail: str, entries: list[Entry]) -> Refuse:
        details = {detail: list(map(wording.fields_of, entries))}
        for note in wording.left_disabled(self._switched_off):
            reason, details = f"{reason} {note.reason}", {**details, **note.details}
        return Refuse(reason, details=details)


def early_refusal(
    disabled: list[Entry],
    held: list[Entry],
    known: Knowledge,
    settings: Settings,
    *,
    is_refreshed: bool,
) -> Refuse | None:
    """For the PATCH that disables roles or scopes, if the update after it would be refused.

    A standalone resource sends the same PATCH for its own entry, and no update follows that one.
    """
    unowned = [entry for entry in held if entry not in known.owners]
    unexplained = [entry for entry in unowned if entry not in known.explained]
    may_be_update = is_refreshed or any(entry not in known.owners for entry in disabled)
    if settings.without_state == "refuse" and known.is_blind and may_be_update and unowned:
        reason, detail, entries = wording.blind_refusal(known, unowned), "at_stake", unowned
    elif settings.unexplained == "refuse" and known.planned is not None and unexplained:
        reason, detail, entries = (
            wording.unexplained_refusal(unexplained),
            "unexplained",
            unexplained,
        )
    else:
        return None
    details = {detail: list(map(wording.fields_of, entries))}
    return Refuse(f"{reason} No role or scope was disabled.", details=details)


def _is_new_from_template(application: Response, now: float) -> bool:
    """The provider updates such an application as part of creating it, before any state has it."""
    try:
        age = now - datetime.fromisoformat(application.text("/createdDateTime")).timestamp()
    except ValueError:
        return False
    return bool(application.text("/applicationTemplateId")) and age < RECENT
