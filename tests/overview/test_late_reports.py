import asyncio

from hotseat.controller.routers import Routers
from hotseat.model.keys import Key
from hotseat.wire.messages import Report
from hotseat.wire.tallies import Tally

KEY = Key("default", "again")


class SlowLink:
    """Its reports come when the test says."""

    def __init__(self):
        self.updates, self.reports = asyncio.Queue(), asyncio.Queue()
        self.send = self.updates.put_nowait

    async def receive(self, _):
        return await self.reports.get()


def test_a_report_from_before_a_deletion_is_not_counted_for_the_next_function_of_that_name():
    async def counted():
        routers, link, added = Routers(*[lambda *_: None] * 3), SlowLink(), []
        routers.on_counted.append(lambda _, tally: added.append(tally.refused))
        talk = asyncio.create_task(routers.converse("router", link))
        await link.updates.get()
        versions = []
        for policy in ("first", None, "second"):
            routers.publish_function(KEY, policy)
            versions.append((await link.updates.get()).version)
        link.reports.put_nowait(Report(seen=versions[0], tallies=[(KEY, Tally(refused=7))]))
        last = Report(seen=versions[2], tallies=[(KEY, Tally(refused=1))], goodbye=True)
        link.reports.put_nowait(last)
        await talk
        return added

    assert asyncio.run(counted()) == [1]
