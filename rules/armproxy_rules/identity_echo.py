"""Rule `identity-echo`."""

from collections.abc import Mapping
from dataclasses import dataclass

from armproxy import Context, Decisions, Match, Request, Rewrite, Rule
from armproxy_rules.tables import check_pointers, is_one_of

_IDENTITIES = "/identity/userAssignedIdentities"


@dataclass(frozen=True)
class Settings:
    paths: tuple[str, ...] = ()
    """More places at which a body maps identity IDs to their read-only details."""
    skip_types: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        check_pointers("paths", self.paths)


class IdentityEcho(Rule):
    """A PUT that echoes a user-assigned identity's details fails with InvalidIdentityValues.

    A client that reads, edits and writes a resource sends back the principalId and clientId that
    Azure put under identity.userAssignedIdentities. The rule empties each of those objects. The
    identities themselves stay, and so does a null, which removes one. It also drops an empty map
    beside a type of identity that can have none.
    """

    id = "identity-echo"
    settings_type = Settings

    def __init__(self, settings: Settings | None = None) -> None:
        super().__init__(settings)
        self._paths = (_IDENTITIES, *self.settings.paths)
        words = {path.rpartition("/")[2] for path in self._paths}
        self.match = Match(methods={"PUT"}, body_contains=words, request_body=False)

    async def on_request(self, request: Request, context: Context) -> Decisions:
        if is_one_of(request.type, self.settings.skip_types):
            return None
        kinds = request.text("/identity/type").lower()
        if request.get(_IDENTITIES) == {} and kinds and "userassigned" not in kinds:
            return Rewrite(request.without(_IDENTITIES), "Azure refuses an empty identity map.")
        emptied = request
        for path in self._paths:
            identities = request.get(path)
            if isinstance(identities, Mapping):
                bare: dict[str, object] = {
                    k: {} if isinstance(v, Mapping) else v for k, v in identities.items()
                }
                if bare != identities:
                    emptied = emptied.with_value(path, bare)
        if emptied is request:
            return None
        return Rewrite(emptied, "Azure refuses the read-only details of a user-assigned identity.")
