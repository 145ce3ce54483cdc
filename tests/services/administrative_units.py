"""Graph's administrative units, which beta also serves outside `directory`."""

import re

from armproxy.api import Request, Response
from armproxy.simulator.azure import Handler, Simulated


class AdministrativeUnits(Simulated):
    """Gives the layers below one path for both."""

    order = 30

    def handle(self, request: Request, below: Handler) -> Response:
        path = request.graph
        if path and (path.collection, path.key) == ("directory", "administrativeunits"):
            target = re.sub("(?i)/directory/", "/", request.target, count=1)
            return below(request.with_target(target))
        return below(request)
