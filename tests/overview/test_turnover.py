from datetime import timedelta
from types import SimpleNamespace

import pytest

from hotseat.controller.activity.turnover import Turnover
from hotseat.model.instances import Phase
from hotseat.model.keys import Key, SeatKey
from hotseat.model.values import now
from hotseat.reconcile.cache import Cache
from hotseat.wire.gossip import Decision

SEAT = SeatKey(Key("default", "app"), "acme")


def instance(phase):
    claim = SimpleNamespace(seat=SEAT, ticket=None, by="me")
    return SimpleNamespace(claim=claim, alive_in=lambda asked: asked is phase)


@pytest.mark.parametrize(("minutes", "expected"), [(1, [{"Reaped": 1}]), (60, [])])
def test_an_end_that_another_controller_tells_of_counts_from_when_it_happened(minutes, expected):
    instances, reclaims = Cache(), []
    world = SimpleNamespace(
        on_event=[],
        instances=instances,
        of_seat=instances.index(lambda each: each.claim.seat),
        serving=lambda seat: [*instances],
    )
    turnover = Turnover(world, "me", lambda _, tally: reclaims.append(tally.reclaims), print)
    turnover.start()

    turnover.heard(Decision(SEAT, now() - timedelta(minutes=minutes), "Reaped", "it was idle"))
    for phase in (Phase.WARM, Phase.SERVING):
        instances.put("next", instance(phase))

    assert reclaims == expected
