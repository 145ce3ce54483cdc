import pytest

from armproxy.simulator import SUBSCRIPTION, Azure, SkippingClock, token_for
from armproxy.simulator.services.busy_parents import BusyParents
from armproxy.verify import wording
from armproxy.verify.connection import Connection
from armproxy.verify.runner import Runner
from armproxy.verify.scratch import new_group
from armproxy.verify.tenant import Tenant
from armproxy_rules.verify import ASSUMPTIONS


class Trial:
    """The runner in front of the simulator, with no sockets and no real waits."""

    def __init__(self):
        self.azure = Azure(SkippingClock())
        self.azure.service(BusyParents).enabled = True
        self.group = new_group(SUBSCRIPTION)
        self.token_life = 3600
        self.runner = None
        self.said = []

    def alter(self, when, change):
        """Let `change(request, below)` answer the calls for which `when(request)` is true."""
        self.azure.intercepts.append(lambda r, below: change(r, below) if when(r) else below(r))

    @property
    def group_exists(self):
        return self.azure.resources.get(self.group) is not None

    async def run(self, *names, assumptions=ASSUMPTIONS):
        clock = self.azure.clock

        async def token():
            return token_for(clock.now() + self.token_life)

        async def send(request, hold=None, abandoned=None):
            await clock.alarm(0.05)
            return self.azure.handle(request)

        def say(text, level="info", **fields):
            self.said.append(text)

        connection = Connection("management.azure.com", send, token, clock, say)
        await connection.log_in()
        chosen = [assumption for assumption in assumptions if not names or assumption.id in names]
        self.runner = Runner(chosen, Tenant(connection, self.group, "westus2"), {}, say)
        self.results = await self.runner.run()
        self.text = wording.result(self.results, "public")
        return {assumption.id: (verdict, seen) for assumption, verdict, seen in self.results.rows}


@pytest.fixture
def trial():
    return Trial()
