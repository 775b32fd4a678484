"""A full pool asks the routers for all loads many times a second, so repeats must be known."""

from time import monotonic

from hotseat.controller.loads import Loads
from hotseat.model.keys import Key, SeatKey
from hotseat.wire.gossip import Relayed
from hotseat.wire.messages import SeatLoad

SEAT = SeatKey(Key("default", "app"), "acme")


def test_a_load_is_news_unless_it_repeats_its_routers_last_and_was_not_refused():
    loads, heard = Loads("me"), []
    loads.on_load.append(lambda _, is_news: heard.append(is_news))

    def is_news(queued, router="a"):
        load = SeatLoad(key=SEAT, queued=queued, running={}, idle_seconds=monotonic())
        loads.put("me", Relayed(router=router, load=load, server="me"))
        return heard.pop()

    assert [is_news(1), is_news(1), is_news(1, "b"), is_news(2)] == [True, False, True, True]
    loads.note_refusal(SEAT)
    assert [is_news(2), is_news(2)] == [True, False]
