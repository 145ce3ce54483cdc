"""What a data plane holds. It is stored below its owner, and so lasts and goes with that."""

from dataclasses import dataclass
from typing import Any

from armproxy.api import Request, Response
from armproxy.simulator.azure import NOT_IMITATED
from armproxy.simulator.resources import Resources


@dataclass(frozen=True)
class Contents:
    resources: Resources
    owner: str

    def __getitem__(self, path: str) -> Any:
        return self._all.get(path.lower())

    def __setitem__(self, path: str, value: Any) -> None:
        self._all[path.lower()] = value

    def delete(self, path: str) -> None:
        """With all below it."""
        for key in [key for key in self._all if f"{key}/".startswith(f"{path.lower()}/")]:
            del self._all[key]

    @property
    def _all(self) -> dict[str, Any]:
        place = f"{self.owner}/dataPlane/contents"
        stored = self.resources.get(place) or self.resources.put(place, {"contents": {}})
        return dict.setdefault(stored, "contents", {})


def not_imitated(request: Request) -> Response:
    message = f"{NOT_IMITATED} {request.method} {request.host}{request.path}."
    return Response.of_error(400, "NotSimulated", message)
